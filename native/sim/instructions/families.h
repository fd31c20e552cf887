// The families of register-to-register instructions. Each has a file of its name.
#pragma once

#include "instructions/lanewise.h"

namespace sim::SIM_WIDTH {

void add_scalar(Table& table);
void add_integer(Catalog& catalog);
void add_floating(Catalog& catalog);
void add_comparisons(Catalog& catalog);
void add_packed(Catalog& catalog); // After the integer and floating ones, which it is made from.
void add_dual(Catalog& catalog);   // Likewise.
void add_lanes(Table& table);
void add_matrix(Table& table);
void add_microscale(Catalog& catalog);

} // namespace sim::SIM_WIDTH
