// The operands of vector instructions, with their source modifiers, halves and denormal modes.
//
// Between reading and writing, a value of 16 or 32 bits is one row, and one of 64 bits is two. A 16-bit integer is
// extended to 32 bits, and an f16 or bf16 is an f32, so the loops for 32 bits serve 16 as well.
#pragma once

#include "decode/decoding.h"
#include "numeric/floats.h"

#include <array>

namespace sim::SIM_WIDTH {

constexpr u32 HALF_WAVE = LANES / 2;

using RowPair = std::array<Row, 2>;

// A table, since not every host can shift each element of a vector by its own amount.
inline constexpr Row LANE_BITS = [] {
    Row bits{};
    for (u32 lane = 0; lane < LANES; lane++) bits.lanes[lane] = 1U << lane;
    return bits;
}();

inline bool has_lane(u32 mask, u32 lane) { return (mask & LANE_BITS.lanes[lane]) != 0; }

template <class T>
T lane_value(const Row* rows, u32 lane) {
    if constexpr (sizeof(T) == 8) {
        return std::bit_cast<T>(rows[0][lane] | (u64{rows[1][lane]} << 32));
    } else {
        return std::bit_cast<T>(rows[0][lane]);
    }
}

template <class T>
void set_lane(Row* rows, u32 lane, T value) {
    if constexpr (sizeof(T) == 8) {
        rows[0][lane] = static_cast<u32>(std::bit_cast<u64>(value));
        rows[1][lane] = static_cast<u32>(std::bit_cast<u64>(value) >> 32);
    } else {
        rows[0][lane] = std::bit_cast<u32>(value);
    }
}

inline void fill(Row& row, u32 value) {
#pragma GCC unroll 4
    for (u32& lane : row.lanes) lane = value;
}

// `to` may be `from`.
template <class Function>
void transform(const Row& from, Row& to, Function function) {
#pragma GCC ivdep
#pragma GCC unroll 4
    for (u32 lane = 0; lane < LANES; lane++) to[lane] = function(from[lane]);
}

// The two rows must be different ones.
inline void copy_lanes(Row& __restrict to, const Row& __restrict from, u32 lanes) {
    if (lanes == ALL_LANES) {
#pragma GCC unroll 4
        for (u32 lane = 0; lane < LANES; lane++) to[lane] = from[lane];
        return;
    }
    for (u32 lane = 0; lane < LANES; lane++) {
        const u32 chosen = has_lane(lanes, lane) ? ~0U : 0;
        to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
    }
}

// The bank of an instruction's first, second or third source.
constexpr Bank source_bank(u32 number) { return static_cast<Bank>(static_cast<u32>(Bank::src0) + number); }

bool keeps_subnormal_results(const Decoding& op, Type type);
void require_default_rounding(const Decoding& op, Type type);

// False where no lane is active: compilers may let an instruction run then, expecting no effect.
bool runs_on_whole_wave(const Registers& wave);

class VectorSource {
public:
    VectorSource() = default;
    // `part` picks the high half of a register, or the second register of a packed f32 operand.
    VectorSource(Decoding& op, u32 position, Type type, Bank bank, u32 part = 0);

    void negate();
    [[nodiscard]] Type type() const { return type_; }

    // The values lie in the registers themselves where they can, and otherwise in `space`.
    const Row* read(const Registers& wave, RowPair& space) const {
        const Row* rows = wave.vgprs + vgpr_;
        if (!is_vgpr_) {
            fill(space[0], scalar_.read32(wave));
            if (bits_in(type_) == 64) fill(space[1], static_cast<u32>(scalar_.read64(wave) >> 32));
            rows = space.data();
        }
        return needs_conversion_ ? converted(rows, space) : rows;
    }

private:
    const Row* converted(const Row* rows, RowPair& space) const;

    ScalarSource scalar_;
    u16 vgpr_ = 0;
    Type type_ = Type::u32;
    bool is_vgpr_ = false;
    bool needs_conversion_ = false;
    bool high_half_ = false;
    bool flushes_ = false;
    Signs signs_{};
};

class VectorDestination {
public:
    VectorDestination() = default;
    VectorDestination(Decoding& op, u32 position, Type type, u32 part = 0, Bank bank = Bank::dst);

    // `values` may be changed. An SGPR takes those of the first lane, whichever lanes are active.
    void write(Registers& wave, RowPair& values, u32 lanes) const {
        if (takes_bits_ && bits_in(type_) == 32) {
            copy_lanes(wave.vgprs[vgpr_], values[0], lanes);
        } else {
            write_converted(wave, values, lanes);
        }
    }

    // Whether it is whole VGPRs, which take the bits as they are. Results for all lanes can go straight to `rows`.
    [[nodiscard]] bool takes_bits() const { return takes_bits_; }
    [[nodiscard]] Row* rows(Registers& wave) const { return wave.vgprs + vgpr_; }

private:
    void write_converted(Registers& wave, RowPair& values, u32 lanes) const;

    ScalarDestination scalar_;
    u16 vgpr_ = 0;
    Type type_ = Type::u32;
    bool is_vgpr_ = false;
    bool takes_bits_ = false;
    bool high_half_ = false;
    bool flushes_ = false;
};

} // namespace sim::SIM_WIDTH
