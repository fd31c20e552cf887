// The builders of all instructions, at the vector width that was chosen for this host.
#pragma once

#include "decode/decoding.h"

namespace sim {

const Builder* find_builder(std::string_view opcode); // Null if the instruction is not modelled.
const char* vector_width();
const char* opcode_listing();

// The families of native/sim/operations, which need the machine and are compiled once.
void add_atomics(Table& table);
void add_barriers(Table& table);
void add_control(Table& table);
void add_tensor_moves(Table& table);
void add_transfers(Table& table);

} // namespace sim
