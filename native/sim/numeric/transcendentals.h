// The transcendental functions, as series in f64, because the last bits of libm's differ from host to host.
// Their arguments come from f32 or narrower formats. Their error is a few ulp of f64.
#pragma once

#include <array>
#include <numbers>

#include "numeric/floats.h"

namespace sim::SIM_WIDTH {

// The sum of coefficient(n) * x^n, for n below `terms`.
template <int terms, f64 (*coefficient)(int)>
inline f64 series(f64 x) {
    static constexpr auto COEFFICIENTS = [] {
        std::array<f64, terms> coefficients{};
        for (int n = 0; n < terms; ++n) coefficients[n] = coefficient(n);
        return coefficients;
    }();
    f64 sum = COEFFICIENTS[terms - 1];
#pragma GCC unroll 16
    for (int n = terms - 2; n >= 0; --n) sum = sum * x + COEFFICIENTS[n];
    return sum;
}

constexpr f64 factorial(int n) {
    f64 product = 1;
    for (int factor = 2; factor <= n; ++factor) product *= factor;
    return product;
}

constexpr f64 expm1_coefficient(int n) { return 1 / factorial(n + 1); }
constexpr f64 atanh_coefficient(int n) { return 1.0 / (2 * n + 1); }
constexpr f64 sine_coefficient(int n) { return (n % 2 == 0 ? 1 : -1) / factorial(2 * n + 1); }

// 2^x is scale * (1 + excess). The parts are kept apart so that 2^x - 1 loses nothing near zero.
struct Power {
    f64 scale;
    f64 excess;
};

inline Power split_exp2(f64 x) {
    constexpr f64 BEYOND_F32 = 200;
    constexpr f64 ROUNDER = 0x1.8p52; // Adding it leaves the nearest integer in the low bits.
    const f64 raised = x < -BEYOND_F32 ? -BEYOND_F32 : x;
    const f64 limited = raised > BEYOND_F32 ? BEYOND_F32 : raised;
    const f64 shifted = limited + ROUNDER;
    const f64 rest = (limited - (shifted - ROUNDER)) * std::numbers::ln2;
    const f64 scale = float_of((bits_of(shifted) + BIAS<f64>) << MANTISSA_BITS<f64>);
    return {scale, rest * series<13, expm1_coefficient>(rest)};
}

inline f64 exp_base_2(f64 x) {
    const Power power = split_exp2(x);
    return power.scale * (1 + power.excess);
}

inline f64 hyperbolic_tangent(f64 x) {
    const Power power = split_exp2(2 * std::numbers::log2e * std::abs(x));
    const f64 less_one = power.scale * power.excess + (power.scale - 1);
    return std::copysign(less_one / (less_one + 2), x);
}

inline f64 log_base_2(f64 x) {
    // x is 2^exponent * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
    const u64 field = (bits_of(x) + bits_of(1.0) - bits_of(std::numbers::sqrt2 / 2)) >> MANTISSA_BITS<f64>;
    const f64 mantissa = float_of(bits_of(x) - ((field - BIAS<f64>) << MANTISSA_BITS<f64>));
    const f64 exponent = float_of(bits_of(0x1p52) | field) - (0x1p52 + BIAS<f64>);
    const f64 ratio = (mantissa - 1) / (mantissa + 1);
    const f64 usual = exponent + 2 * std::numbers::log2e * ratio * series<11, atanh_coefficient>(ratio * ratio);
    const f64 infinity = float_of(INFINITY_BITS<f64>);
    const f64 of_positive = x == infinity ? infinity : usual;
    const f64 of_others = x == 0 ? -infinity : float_of(NAN_BITS<f64>);
    return x > 0 ? of_positive : of_others;
}

// The angle is folded first, so that whole and half turns give an exact zero.
inline f64 sine_of_turns(f64 turns) {
    const f64 part = turns - std::nearbyint(turns);
    const f64 folded = std::abs(part) > 0.25 ? std::copysign(0.5, part) - part : part;
    const f64 angle = 2 * std::numbers::pi * folded;
    return turns == 0 ? turns : angle * series<11, sine_coefficient>(angle * angle);
}

inline f64 cosine_of_turns(f64 turns) { return sine_of_turns(turns - std::floor(turns) + 0.25); }

} // namespace sim::SIM_WIDTH
