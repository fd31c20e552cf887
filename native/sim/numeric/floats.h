// Floating-point arithmetic with the hardware's conventions.
//
// Only operations that IEEE 754 defines to the bit are taken from the host, so every host gives the same numbers.
// IEEE 754 leaves the bits of a NaN open, and whoever stores a result must choose them.
#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include "basics.h"

namespace sim::SIM_WIDTH {

using f32 = float;
using f64 = double;

constexpr u32 bits_of(f32 value) { return std::bit_cast<u32>(value); }
constexpr u64 bits_of(f64 value) { return std::bit_cast<u64>(value); }
constexpr f32 float_of(u32 bits) { return std::bit_cast<f32>(bits); }
constexpr f64 float_of(u64 bits) { return std::bit_cast<f64>(bits); }

template <class T>
using BitsOf = decltype(bits_of(T{}));

template <class T>
inline constexpr int MANTISSA_BITS = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int BIAS = std::numeric_limits<T>::max_exponent - 1;
template <class T>
inline constexpr T SMALLEST_NORMAL = std::numeric_limits<T>::min();

// These three are bit patterns.
template <class T>
inline constexpr BitsOf<T> SIGN_BIT = bits_of(-T{});
template <class T>
inline constexpr BitsOf<T> INFINITY_BITS = bits_of(std::numeric_limits<T>::infinity());
template <class T>
inline constexpr BitsOf<T> NAN_BITS = INFINITY_BITS<T> | (BitsOf<T>{1} << (MANTISSA_BITS<T> - 1));

// `exponent` must give a normal number.
template <class T>
constexpr T power_of_two(int exponent) {
    return float_of(static_cast<BitsOf<T>>(exponent + BIAS<T>) << MANTISSA_BITS<T>);
}

template <class T>
int biased_exponent(T value) {
    return static_cast<int>((bits_of(value) & ~SIGN_BIT<T>) >> MANTISSA_BITS<T>);
}

template <class T>
struct SplitFloat {
    T mantissa;
    i32 exponent;
};

// As C's frexp, with an exponent of 0 for an infinity or a NaN.
template <class T>
SplitFloat<T> split_float(T value) {
    SplitFloat<T> parts{value, 0};
    if (std::isfinite(value)) parts.mantissa = std::frexp(value, &parts.exponent);
    return parts;
}

// The same NaN on every host.
template <class T>
T canonical(T value) {
    return std::isnan(value) ? float_of(NAN_BITS<T>) : value;
}

// A subnormal becomes a zero of its sign.
template <class T>
T flushed(T value) {
    return std::abs(value) < SMALLEST_NORMAL<T> ? std::copysign(T{0}, value) : value;
}

// Between 0 and 1. A NaN gives 0.
template <class T>
T clamped(T value) {
    const T positive = value > 0 ? value : 0;
    return positive < 1 ? positive : 1;
}

// IEEE minimum: a NaN wins, and -0 is below +0.
template <class T>
T minimum(T a, T b) {
    const T of_equals = float_of(bits_of(a) | bits_of(b));
    const T of_others = (a < b) | std::isnan(a) ? a : b;
    return a == b ? of_equals : of_others;
}

template <class T>
T maximum(T a, T b) {
    return -minimum(-a, -b);
}

// IEEE minimumNumber: a number wins over a NaN.
template <class T>
T min_num(T a, T b) {
    const T of_equals = float_of(bits_of(a) | bits_of(b));
    const T of_others = (a < b) | std::isnan(b) ? a : b;
    return a == b ? of_equals : of_others;
}

template <class T>
T max_num(T a, T b) {
    return -min_num(-a, -b);
}

// Towards zero and saturating, with 0 for a NaN. The integer has at most 32 bits.
template <class Integer>
Integer to_integer(f64 value) {
    constexpr f64 LOWEST = std::numeric_limits<Integer>::min();
    constexpr f64 HIGHEST = std::numeric_limits<Integer>::max();
    const f64 number = std::isnan(value) ? 0 : value;
    const f64 raised = number > LOWEST ? number : LOWEST;
    return static_cast<Integer>(raised < HIGHEST ? raised : HIGHEST);
}

// Of the two f32 neighbours of an inexact value, the odd one. Rounding that to a narrower format is then as
// correct as rounding the value itself.
inline f32 round_to_odd(f64 value) {
    const auto nearest = static_cast<f32>(value);
    const f64 excess = std::abs(f64{nearest}) - std::abs(value);
    const u32 towards_zero = bits_of(nearest) - (excess > 0 ? 1 : 0);
    return float_of(towards_zero | (std::abs(excess) > 0 ? 1 : 0));
}

// a * b + c, rounded to odd. The product is exact in f64, and Knuth's two-sum finds what the sum loses.
inline f64 fma_to_odd(f32 a, f32 b, f32 c) {
    const f64 product = f64{a} * b;
    const f64 total = product + c;
    const f64 share = total - product;
    const f64 error = (product - (total - share)) + (c - share);
    const u64 towards_zero = bits_of(total) - (error * total < 0 ? 1 : 0);
    return float_of(towards_zero | (std::abs(error) > 0 ? 1 : 0));
}

} // namespace sim::SIM_WIDTH
