#include "decode/record_reader.h"

#include <bit>

namespace sim {
namespace {

// MessagePack's tags. Each of the last five is the first of a run, whose sizes double.
constexpr u64 SHORT_ARRAY = 0x90, SHORT_TEXT = 0xA0, NIL = 0xC0, FALSE = 0xC2, TRUE = 0xC3, FLOAT64 = 0xCB;
constexpr u64 NEGATIVE = 0xE0, BYTES8 = 0xC4, UNSIGNED8 = 0xCC, SIGNED8 = 0xD0, TEXT8 = 0xD9, ARRAY16 = 0xDC;

Operand read_operand(RecordReader& reader) {
    reader.fields(10);
    return {
        .kind = static_cast<Operand::Kind>(reader.natural(static_cast<u64>(Operand::Kind::name))),
        .text = reader.bytes(),
        .index = static_cast<u32>(reader.natural(1023)),
        .count = static_cast<u32>(reader.natural(32)),
        .value = reader.integer(),
        .real = reader.real(),
        .high = reader.flag(),
        .neg = reader.flag(),
        .abs = reader.flag(),
        .sext = reader.flag(),
    };
}

Modifier read_modifier(RecordReader& reader) {
    reader.fields(3);
    Modifier modifier{.name = reader.bytes(), .text = reader.bytes()};
    modifier.count = reader.list(modifier.values.size());
    for (u32 n = 0; n < modifier.count; n++) modifier.values[n] = reader.integer();
    return modifier;
}

Slot read_slot(RecordReader& reader) {
    reader.fields(2);
    return {static_cast<Counter>(reader.natural(COUNTERS - 1)), static_cast<u8>(reader.natural(2))};
}

template <class Array, class Read>
u32 read_list(RecordReader& reader, Array& items, Read read) {
    const u32 count = reader.list(items.size());
    for (u32 n = 0; n < count; n++) items[n] = read(reader);
    return count;
}

} // namespace

void damaged_record() {
    fail(Fault::Kind::bad_record, "the decoded code object is damaged, or is from another version of regress");
}

std::string_view RecordReader::take(u64 size) {
    if (size > rest_.size()) damaged_record();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
}

u64 RecordReader::big_endian(u32 size) {
    u64 value = 0;
    for (const char byte : take(size)) value = value << 8 | static_cast<u8>(byte);
    return value;
}

void RecordReader::header(u32 count) {
    fields(1 + count);
    if (word() != RECORD_FORMAT) damaged_record();
}

void RecordReader::fields(u32 count) {
    if (list() != count) damaged_record();
}

u32 RecordReader::list(u64 longest) {
    const u64 tag = big_endian(1);
    if (tag - SHORT_ARRAY >= 16 && tag - ARRAY16 >= 2) damaged_record();
    const u64 length = tag < ARRAY16 ? tag - SHORT_ARRAY : big_endian(2U << (tag - ARRAY16));
    if (length > longest || length > rest_.size()) damaged_record();
    return static_cast<u32>(length);
}

i64 RecordReader::integer() {
    const u64 tag = big_endian(1);
    if (tag < 0x80 || tag >= NEGATIVE) return static_cast<i8>(tag);
    if (tag == FALSE || tag == TRUE) return tag == TRUE;
    if (tag - UNSIGNED8 < 4) return static_cast<i64>(big_endian(1U << (tag - UNSIGNED8)));
    if (tag - SIGNED8 >= 4) damaged_record();
    const u32 size = 1U << (tag - SIGNED8), unused = 64 - 8 * size;
    return static_cast<i64>(big_endian(size) << unused) >> unused;
}

u64 RecordReader::natural(u64 largest) {
    const auto value = static_cast<u64>(integer());
    if (value > largest) damaged_record();
    return value;
}

double RecordReader::real() {
    if (big_endian(1) != FLOAT64) damaged_record();
    return std::bit_cast<double>(big_endian(8));
}

std::string_view RecordReader::bytes() {
    const u64 tag = big_endian(1);
    if (tag >= SHORT_TEXT && tag < NIL) return take(tag - SHORT_TEXT);
    if (tag - TEXT8 < 3) return take(big_endian(1U << (tag - TEXT8)));
    if (tag - BYTES8 >= 3) damaged_record();
    return take(big_endian(1U << (tag - BYTES8)));
}

Instruction read_instruction(RecordReader& reader, u64 address) {
    Instruction read;
    read.address = address;
    reader.fields(7);
    read.opcode = reader.bytes();
    read.word_count = read_list(reader, read.words, [](RecordReader& from) { return from.word(); });
    read.operand_count = read_list(reader, read.operands, read_operand);
    read.modifier_count = read_list(reader, read.modifiers, read_modifier);
    read.slot_count = read_list(reader, read.slots, read_slot);
    reader.fields(COUNTERS);
    for (u8& wait : read.waits) wait = static_cast<u8>(reader.natural(Instruction::NO_WAIT));
    read.target = reader.integer();
    return read;
}

} // namespace sim
