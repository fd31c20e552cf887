#include "instructions/operands.h"

#include "numeric/formats.h"

namespace sim::SIM_WIDTH {
namespace {

constexpr u32 KEEPS_SUBNORMAL_SOURCES = 1, KEEPS_SUBNORMAL_RESULTS = 2;

// MODE has one pair of bits for f32, and one for f16 and f64. Subnormals of bf16 are always kept.
bool flushes(const Decoding& op, Type type, u32 keeping_bit) {
    const u32 kept = op.mode >> (type == Type::f32 ? 4 : 6);
    return is_float(type) && type != Type::bf16 && (kept & keeping_bit) == 0;
}

// Turns subnormals into zeros of their sign. An f16 is still in its own format here.
void flush(Type type, RowPair& rows) {
    if (type == Type::f64) {
        for (u32 lane = 0; lane < LANES; lane++)
            set_lane(rows.data(), lane, flushed(lane_value<f64>(rows.data(), lane)));
        return;
    }
    const u32 exponent = type == Type::f16 ? F16.largest_code() + 1 : INFINITY_BITS<f32>;
    const u32 sign = 1U << (bits_in(type) - 1);
    transform(rows[0], rows[0], [=](u32 bits) { return (bits & exponent) == 0 ? bits & sign : bits; });
}

} // namespace

bool keeps_subnormal_results(const Decoding& op, Type type) { return !flushes(op, type, KEEPS_SUBNORMAL_RESULTS); }

void require_default_rounding(const Decoding& op, Type type) {
    const u32 rounding = (op.mode >> (type == Type::f32 ? 0 : 2)) & 3;
    if (rounding != 0) op.unsupported("a rounding mode other than to nearest even");
    if (type == Type::f16 && (op.mode & MODE_FP16_OVERFLOW) != 0) op.unsupported("the mode FP16_OVFL");
}

bool runs_on_whole_wave(const Registers& wave) {
    if (wave.exec() != ALL_LANES && wave.exec() != 0) not_modelled(wave, "a partial EXEC mask");
    return wave.exec() != 0;
}

VectorSource::VectorSource(Decoding& op, u32 position, Type type, Bank bank, u32 part)
    : type_(type), is_vgpr_(op.is_vgpr(position)), flushes_(flushes(op, type, KEEPS_SUBNORMAL_SOURCES)) {
    const u32 bits = bits_in(type);
    if (is_vgpr_) {
        const u32 skipped = bits == 32 ? part : 0;
        vgpr_ = op.vgpr_source(position, bank, bits == 64 ? 2 : 1 + skipped) + skipped;
    } else {
        scalar_ = op.scalar(position, type); // Both halves of a packed f32 instruction read the same dword.
    }
    high_half_ = bits == 16 && ((is_vgpr_ && op.high_half(position)) || part != 0);
    if (is_float(type) || type == Type::b16 || type == Type::b32) signs_ = op.signs(position);
    needs_conversion_ = bits == 16 || flushes_ || signs_.neg || signs_.abs;
}

void VectorSource::negate() {
    signs_.neg = !signs_.neg;
    needs_conversion_ = true;
}

const Row* VectorSource::converted(const Row* rows, RowPair& space) const {
    const u32 width = bits_in(type_) == 16 ? 16 : 32;
    const u32 shift = high_half_ ? 16 : 0;
    const u32 sign = 1U << (width - 1);
    const u32 kept = (sign - 1) | (signs_.abs ? 0 : sign);
    const u32 flipped = signs_.neg ? sign : 0;
    const u32 top = bits_in(type_) == 64 ? 1 : 0;
    if (top == 1) transform(rows[0], space[0], [](u32 bits) { return bits; });
    transform(rows[top], space[top], [=](u32 bits) { return ((bits >> shift) & kept) ^ flipped; });
    if (flushes_) flush(type_, space);

    Row& row = space[0];
    if (type_ == Type::f16) transform(row, row, [](u32 bits) { return bits_of(decode<F16>(bits)); });
    if (type_ == Type::bf16) transform(row, row, [](u32 bits) { return bits_of(decode<BF16>(bits)); });
    if (type_ == Type::i16) transform(row, row, [](u32 bits) { return (bits ^ 0x8000) - 0x8000; });
    return space.data();
}

VectorDestination::VectorDestination(Decoding& op, u32 position, Type type, u32 part, Bank bank)
    : type_(type), is_vgpr_(op.is_vgpr(position)), flushes_(!keeps_subnormal_results(op, type)) {
    const u32 bits = bits_in(type);
    if (is_vgpr_) {
        const u32 skipped = bits == 32 ? part : 0;
        vgpr_ = op.vgpr_destination(position, bits == 64 ? 2 : 1 + skipped, bank) + skipped;
        high_half_ = bits == 16 && (op.high_half(position) || part != 0);
    } else {
        scalar_ = op.scalar_destination(position);
    }
    if (is_float(type) && type != Type::bf16) require_default_rounding(op, type);
    takes_bits_ = is_vgpr_ && bits != 16 && !flushes_;
}

void VectorDestination::write_converted(Registers& wave, RowPair& values, u32 lanes) const {
    Row& row = values[0];
    if (type_ == Type::f16) transform(row, row, [](u32 bits) { return encode<F16>(float_of(bits)); });
    if (type_ == Type::bf16) transform(row, row, [](u32 bits) { return encode<BF16>(float_of(bits)); });
    if (flushes_) flush(type_, values);
    if (!is_vgpr_) {
        scalar_.write32(wave, bits_in(type_) == 16 ? row[0] & 0xFFFF : row[0]);
        return;
    }
    Row* target = wave.vgprs + vgpr_;
    if (bits_in(type_) == 16) { // The other half keeps its bits.
        const u32 shift = high_half_ ? 16 : 0;
        const u32 half = 0xFFFFU << shift;
#pragma GCC ivdep
        for (u32 lane = 0; lane < LANES; lane++) row[lane] = ((row[lane] << shift) & half) | (target[0][lane] & ~half);
    }
    copy_lanes(target[0], row, lanes);
    if (bits_in(type_) == 64) copy_lanes(target[1], values[1], lanes);
}

} // namespace sim::SIM_WIDTH
