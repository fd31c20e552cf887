// The floating-point formats of up to 32 bits, and conversions between each of them and f32.
// The functions have no branches that a compiler cannot turn into selects, so loops over lanes vectorise.
#pragma once

#include "numeric/floats.h"

namespace sim::SIM_WIDTH {

// A binary float with IEEE's subnormals. Its `specials` highest codes are NaN, the first perhaps infinity.
struct Format {
    int exponent_bits;
    int mantissa_bits;
    u32 specials = 0;
    bool has_infinity = false;
    bool is_signed = true;

    [[nodiscard]] constexpr int width() const { return (is_signed ? 1 : 0) + exponent_bits + mantissa_bits; }
    [[nodiscard]] constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
    [[nodiscard]] constexpr u32 sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }
    [[nodiscard]] constexpr u32 largest_code() const { return sign_bit() - 1 - specials; }
    constexpr bool operator==(const Format&) const = default;
};

inline constexpr Format F32{8, 23, 1U << 23, true};
inline constexpr Format F16{5, 10, 1U << 10, true};
inline constexpr Format BF16{8, 7, 1U << 7, true};
inline constexpr Format FP8{4, 3, 1};
inline constexpr Format BF8{5, 2, 1U << 2, true};
inline constexpr Format FP6{2, 3};
inline constexpr Format BF6{3, 2};
inline constexpr Format FP4{2, 1};
inline constexpr Format E5M3{5, 3, 1, false, false};
inline constexpr Format E8M0{8, 0, 1, false, false};

// The value of the code in the low bits of `word`. Higher bits are ignored.
template <Format format>
inline f32 decode(u32 word) {
    constexpr int SHIFT = 23 - format.mantissa_bits;
    if constexpr (format == E8M0) { // It has no zero: its lowest code is 2^-127.
        const u32 code = word & 0xFF;
        return float_of(code == 0xFF ? NAN_BITS<f32> : (code == 0 ? 1U << 22 : code << 23));
    } else if constexpr (format.exponent_bits == 8) {
        return float_of(word << SHIFT);
    } else {
        const u32 fields = (word << SHIFT) & ((format.sign_bit() - 1) << SHIFT);
        const f32 as_normal = float_of(fields + (u32{127 - format.bias()} << 23));
        // A subnormal has no leading one. This finds its value with no subnormal f32, which some hosts are slow at.
        const f32 as_subnormal = as_normal + as_normal - power_of_two<f32>(1 - format.bias());
        u32 bits = bits_of(as_subnormal < as_normal ? as_subnormal : as_normal);
        if constexpr (format.specials > 0) {
            const bool is_special = static_cast<i32>(fields) > static_cast<i32>(format.largest_code() << SHIFT);
            bits |= is_special ? INFINITY_BITS<f32> : 0;
        }
        return float_of(format.is_signed ? bits | ((word << (32 - format.width())) & SIGN_BIT<f32>) : bits);
    }
}

// The nearest code, ties to even, as if the format went on for ever. `size` is the bits of a positive f32.
template <Format format>
inline u32 nearest_code(u32 size) {
    constexpr int SHIFT = 23 - format.mantissa_bits;
    const u32 rebiased = size - (u32{127 - format.bias()} << 23);
    const u32 normal = (rebiased + (1U << (SHIFT - 1)) - 1 + ((rebiased >> SHIFT) & 1)) >> SHIFT;
    if constexpr (format.exponent_bits == 8) return normal;
    // The last place of this number is the format's smallest subnormal, so the host's addition does the rounding.
    constexpr f32 ALIGNER = power_of_two<f32>(1 - format.bias() + SHIFT);
    const u32 subnormal = bits_of(float_of(size) + ALIGNER) - bits_of(ALIGNER);
    return size < bits_of(power_of_two<f32>(1 - format.bias())) ? subnormal : normal;
}

// Rounds to nearest even. Overflow gives infinity, or NaN in a format without one. With `saturate`, or in a
// format with neither, it gives the largest number, but an infinity stays one wherever it can.
template <Format format>
inline u32 encode(f32 value, bool saturate = false) {
    if constexpr (format == F32) {
        return bits_of(value);
    } else {
        const u32 size = bits_of(value) & ~SIGN_BIT<f32>;
        const bool may_overflow =
            (format.specials > 0 && !saturate) | (format.has_infinity && size == INFINITY_BITS<f32>);
        const u32 limit = format.largest_code() + (may_overflow ? 1 : 0);
        const u32 nearest = nearest_code<format>(size);
        u32 code = nearest < limit ? nearest : limit;
        if constexpr (format.specials > 0) {
            const u32 payload = (size >> (23 - format.mantissa_bits)) & (format.specials - 1);
            code = size > INFINITY_BITS<f32> ? (format.largest_code() + 1) | (format.specials / 2) | payload : code;
        }
        return code | ((bits_of(value) >> 31) << (format.width() - 1));
    }
}

inline u32 f16_towards_zero(f32 value) {
    const u32 nearest = encode<F16>(value);
    return std::abs(decode<F16>(nearest)) > std::abs(value) ? nearest - 1 : nearest;
}

} // namespace sim::SIM_WIDTH
