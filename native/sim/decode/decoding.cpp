#include "decode/decoding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

namespace sim {
namespace {

using Kind = Operand::Kind;

std::optional<u64> named_constant(std::string_view name) {
    if (name == "src_shared_base") return LDS_APERTURE << APERTURE_SHIFT;
    if (name == "src_shared_limit") return LDS_APERTURE << APERTURE_SHIFT | 0xFFFF'FFFF;
    if (name == "src_flat_scratch_base_lo") return SCRATCH_APERTURE << APERTURE_SHIFT;
    if (name == "src_flat_scratch_base_hi") return SCRATCH_APERTURE << (APERTURE_SHIFT - 32);
    if (name == "null") return 0;
    return std::nullopt;
}

// An inline constant has the format of its operand. A 16-bit integer gets the low half of the f32.
u64 inline_float(double value, Type type) {
    const bool is_inverse_two_pi = std::abs(value - 0.159) < 0.001;
    if (bits_in(type) == 64) return std::bit_cast<u64>(is_inverse_two_pi ? 0.15915494309189532 : value);
    const u32 single = std::bit_cast<u32>(static_cast<float>(value));
    if (type == Type::bf16) return single >> 16;
    if (type != Type::f16 || single == 0) return single;
    // The inline constants are normal numbers, and only 1 / (2 pi) has to be rounded.
    return (single >> 16 & 0x8000) | ((((single + 0x1000) >> 13 & 0x3FFFF) - ((127 - 15) << 10)) & 0x7FFF);
}

} // namespace

Decoding::Decoding(const Instruction& decoded, u32 mode_bits, u32 vgpr_count, Settings chosen, RegisterUses& uses)
    : instruction(decoded), mode(mode_bits), vgprs(vgpr_count), settings(chosen), uses_(uses) {
    for (u32 n = 0; n < decoded.modifier_count; n++) {
        const std::string_view name = decoded.modifiers[n].name;
        const bool is_cache_hint = name == "th" || name == "nv";
        if (!is_cache_hint) unread_modifiers_ |= 1U << n;
    }
    for (u32 n = 0; n < decoded.operand_count; n++) {
        const Operand& each = decoded.operands[n];
        if (each.neg || each.abs || each.sext) unread_signs_ |= 1U << n;
        if (each.high) unread_halves_ |= 1U << n;
    }
}

const Operand& Decoding::operand(u32 position) const {
    if (position >= operand_count()) unsupported("a form with " + std::to_string(operand_count()) + " operands");
    return instruction.operands[position];
}

const Modifier* Decoding::modifier(std::string_view name) {
    for (u32 n = 0; n < instruction.modifier_count; n++) {
        if (instruction.modifiers[n].name != name) continue;
        unread_modifiers_ &= ~(1U << n);
        return &instruction.modifiers[n];
    }
    return nullptr;
}

i64 Decoding::number(std::string_view name, i64 otherwise) {
    const Modifier* found = modifier(name);
    return found ? found->values[0] : otherwise;
}

u32 Decoding::bit_list(std::string_view name, u32 otherwise) {
    const Modifier* found = modifier(name);
    if (!found) return otherwise;
    u32 bits = 0;
    for (u32 n = 0; n < found->count; n++) bits |= static_cast<u32>(found->values[n] != 0) << n;
    return bits;
}

Signs Decoding::signs(u32 position) {
    const Operand& found = operand(position);
    if (!found.sext) unread_signs_ &= ~(1U << position);
    return {found.neg, found.abs};
}

bool Decoding::high_half(u32 position) {
    const bool high = operand(position).high;
    unread_halves_ &= ~(1U << position);
    return high;
}

u32 Decoding::vgpr(u32 position, Bank bank, u32 count, bool written) {
    const Operand& found = operand(position);
    if (found.kind != Kind::vgpr || found.count < count) {
        unsupported(std::string(found.text) + " as operand " + std::to_string(position));
    }
    const u32 selected = bank == Bank::none ? 0 : mode >> (MODE_BANK_SHIFT + 2 * static_cast<u32>(bank)) & 3;
    const u32 first = found.index + 256 * selected;
    if (first + found.count > vgprs) {
        crash("use of a register that the kernel did not ask for\nv" + std::to_string(first + found.count - 1) +
              ", where it has " + std::to_string(vgprs));
    }
    note_use(first, count, written);
    return first;
}

u32 Decoding::sgprs(u32 position, u32 count, bool written) {
    const Operand& found = operand(position);
    const bool covers_null = found.index <= NULL_REGISTER && NULL_REGISTER < found.index + count;
    if (found.kind != Kind::sgpr || found.index + count > SCC || covers_null) {
        unsupported("the operand " + std::string(found.text));
    }
    note_use(RegisterUses::FIRST_SGPR + found.index, count, written);
    return found.index;
}

bool Decoding::is_constant(u32 position) const {
    const Operand& found = operand(position);
    return found.kind == Kind::integer || found.kind == Kind::floating || named_constant(found.text);
}

u64 Decoding::constant(u32 position, Type type) const {
    const Operand& found = operand(position);
    if (found.kind == Kind::floating) return inline_float(found.real, type);
    const u64 value = named_constant(found.text).value_or(static_cast<u64>(found.value));
    if (bits_in(type) < 64) return static_cast<u32>(value);
    if (!found.text.starts_with("0x") || value >> 32) return value;
    // The listing shows 32 bits of a 64-bit operand. The encoding tells which they are.
    const u32 words = instruction.word_count;
    if (words >= 2 && instruction.words[words - 2] == value && instruction.words[words - 1] == 0) return value;
    if (type == Type::f64) return value << 32;
    if (value >> 31) unsupported("a 32-bit literal with its top bit set in a 64-bit operand");
    return value;
}

ScalarSource Decoding::scalar(u32 position, Type type) {
    if (is_constant(position)) return {.constant = constant(position, type)};
    if (operand(position).text == "src_scc") return implicit_source(SCC);
    const bool wide = bits_in(type) == 64;
    const u32 first = sgprs(position, wide ? 2 : 1);
    return {.low = static_cast<u16>(first), .high = static_cast<u16>(wide ? first + 1 : ZERO)};
}

ScalarSource Decoding::implicit_source(u32 place) {
    note_use(RegisterUses::FIRST_SGPR + place, 1, false);
    return {.low = static_cast<u16>(place)};
}

ScalarDestination Decoding::scalar_destination(u32 position, u32 bits) {
    if (operand(position).text == "null") return {};
    const u32 first = sgprs(position, bits == 64 ? 2 : 1, true);
    const bool has_high_half = bits == 64 && first != EXEC; // A wave of 32 lanes has no use for that of EXEC.
    return {static_cast<u16>(first), static_cast<u16>(has_high_half ? first + 1 : DISCARDED)};
}

void Decoding::note_use(u32 first, u32 count, bool written) {
    const auto same = [&](RegisterUses::Run run) {
        return run.first == first && run.count == count && run.written == written;
    };
    if (std::any_of(uses_.runs.begin(), uses_.runs.begin() + uses_.count, same)) return;
    if (uses_.count == uses_.runs.size()) unsupported("so many registers");
    uses_.runs[uses_.count++] = {static_cast<u16>(first), static_cast<u8>(count), written};
}

void Decoding::unsupported(const std::string& what) const {
    not_modelled(what + " of " + std::string(instruction.opcode));
}

void Decoding::check_all_read() const {
    if (unread_modifiers_) {
        unsupported("the modifier " + std::string(instruction.modifiers[std::countr_zero(unread_modifiers_)].name));
    }
    if (unread_signs_) unsupported("a source modifier on operand " + std::to_string(std::countr_zero(unread_signs_)));
    if (unread_halves_) unsupported("the high half as operand " + std::to_string(std::countr_zero(unread_halves_)));
}

} // namespace sim
