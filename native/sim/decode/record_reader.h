// Reads the records of regress/sim/records.py: MessagePack with nothing but arrays, numbers, texts and bytes.
#pragma once

#include "basics.h"
#include "decode/instruction.h"

#include <string_view>

namespace sim {

constexpr u32 RECORD_FORMAT = 1;

// Anything unexpected is a fault of the kind `bad_record`.
class RecordReader {
public:
    explicit RecordReader(std::string_view bytes) : rest_(bytes) {}

    void header(u32 fields); // An array of the format's number and that many more fields.
    void fields(u32 count);
    u32 list(u64 longest = ~0U);
    i64 integer();
    u64 natural(u64 largest);
    u32 word() { return static_cast<u32>(natural(~0U)); }
    bool flag() { return natural(1) != 0; }
    double real();
    std::string_view bytes(); // Or a text.

private:
    std::string_view take(u64 size);
    u64 big_endian(u32 size);

    std::string_view rest_;
};

[[noreturn]] void damaged_record();

Instruction read_instruction(RecordReader& reader, u64 address);

} // namespace sim
