// The operands of a WMMA. Lane L holds part of row L % 16 of A, and part of column L % 16 of B, C and D.
#pragma once

#include "instructions/fragments.h"
#include "numeric/tiles.h"

namespace sim::SIM_WIDTH {

// The places of the sources in `neg_lo` and `neg_hi`. Their operands come one later, after D.
enum MatrixSource : u8 { A, B, C };

constexpr u32 MOST_SCALE_BLOCKS = 8;
using Scales = std::array<Line, MOST_SCALE_BLOCKS>; // For each block of K.

// A or B. A `slice` is 16 rows, of which the A of a 32 x 16 instruction has two.
class FactorSource {
public:
    // `format` is the name of a float format, `i8` or `u8`.
    FactorSource(Decoding& op, MatrixSource source, std::string_view format, u32 depth, u32 slices);

    // Each value is multiplied by the scale of its line and block.
    void read(const Registers& wave, u32 slice, const Line* scales, u32 block_depth, Factor& factor) const {
        read_(wave.vgprs + first_ + slice * slice_registers_, depth_, scales, block_depth, factor);
    }

    using Reader = void (*)(const Row* registers, u32 depth, const Line* scales, u32 block_depth, Factor& factor);

private:
    Reader read_ = nullptr;
    u32 first_ = 0;
    u32 slice_registers_ = 0;
    u32 depth_;
};

// How far scales are from 1. The values that they multiply lie between 2^-16 and 2^16, and have few digits.
enum class ScaleRange : u8 {
    moderate, // The product of two scaled values is exact in f32.
    extreme,  // One scaled value is.
    huge,     // A scaled value may overflow.
};

// The scales of A or B: a byte for each block of K, from one half of the wave.
class ScaleSource {
public:
    ScaleSource() = default;
    ScaleSource(Decoding& op, MatrixSource source, const ElementFormat& format, u32 blocks, u32 slices);

    ScaleRange read(const Registers& wave, u32 slice, Scales& scales) const;

private:
    const Row* registers(const Registers& wave, RowPair& space) const;

    const ElementFormat* format_ = nullptr;
    ScalarSource scalar_;
    u32 vgpr_ = 0;
    u32 blocks_ = 0;
    u32 half_ = 0;
    bool is_vgpr_ = false;
};

// C, as the bits of an f32 or an i32.
class AddendSource {
public:
    AddendSource(Decoding& op, Type type, u32 slices);

    // The values lie in the registers themselves where they can, and otherwise in `space`.
    const Row* read(const Registers& wave, u32 slice, Tile& space) const;

private:
    const ElementFormat* format_;
    u32 vgpr_ = 0;
    u32 constant_ = 0;
    u32 kept_ = ~0U;  // `neg_hi` takes the absolute value,
    u32 flipped_ = 0; // and `neg_lo` then negates.
    bool is_vgpr_;
};

// The format in which a C or D of this type is read and written. An i32 passes through as the bits of an f32.
const ElementFormat& result_format(Type type);

} // namespace sim::SIM_WIDTH
