// The three steps that compilers build a correctly rounded division from.
#pragma once

#include "numeric/formats.h"
#include "numeric/integers.h"

namespace sim::SIM_WIDTH {

template <class T>
inline constexpr int DIVISION_STEP = sizeof(T) == 4 ? 64 : 128;

// Scales `value`, which is one of the other two, so that refining their quotient meets no subnormal.
// The flag says that the quotient is then off by one step, which `division_fma` takes back.
template <class T>
Flagged<T> division_scale(T value, T denominator, T numerator) {
    const T raised = value * power_of_two<T>(DIVISION_STEP<T>);
    const T lowered = value * power_of_two<T>(-DIVISION_STEP<T>);
    const bool huge_quotient = biased_exponent(numerator) - biased_exponent(denominator) >= (BIAS<T> + 1) * 3 / 4;
    const bool tiny_quotient = std::abs(numerator / denominator) < SMALLEST_NORMAL<T>;
    const bool huge_denominator = std::abs(denominator) > 1 / SMALLEST_NORMAL<T>;
    if (numerator == 0 || denominator == 0) return {float_of(NAN_BITS<T>), false};
    if (huge_quotient) return {value == denominator ? raised : value, true};
    if (std::abs(denominator) < SMALLEST_NORMAL<T>) return {raised, false};
    if (huge_denominator && tiny_quotient) return {value == denominator ? lowered : value, true};
    if (huge_denominator) return {lowered, false};
    if (tiny_quotient) return {value == numerator ? raised : value, true};
    return {biased_exponent(numerator) <= MANTISSA_BITS<T> + 1 ? raised : value, false};
}

// (a * b + c) * 2^exponent, rounded once.
inline f32 scaled_fma(f32 a, f32 b, f32 c, int exponent) {
    return static_cast<f32>(fma_to_odd(a, b, c) * power_of_two<f64>(exponent));
}

inline f64 scaled_fma(f64 a, f64 b, f64 c, int exponent) {
    const f64 sum = std::fma(a, b, c);
    const f64 scale = power_of_two<f64>(exponent);
    if (std::isinf(sum) && exponent < 0) { // The sum may be in range once it is scaled.
        return std::abs(a) > std::abs(b) ? std::fma(a * scale, b, c * scale) : std::fma(a, b * scale, c * scale);
    }
    // A subnormal result is rounded twice. That goes wrong only where the first rounding made a tie.
    const f64 result = sum * scale;
    const f64 lost = sum - result / scale;
    const f64 half_of_last_place = std::numeric_limits<f64>::denorm_min() / scale / 2;
    const f64 error = std::fma(a, b, c - sum);
    const bool is_false_tie = std::abs(lost) == half_of_last_place && error != 0 && (error > 0) == (lost > 0);
    return is_false_tie ? (sum + lost) * scale : result;
}

template <class T>
T division_fma(T a, T b, T quotient, bool was_scaled) {
    if (!was_scaled) return std::fma(a, b, quotient);
    return scaled_fma(a, b, quotient, std::abs(quotient) >= 2 ? DIVISION_STEP<T> : -DIVISION_STEP<T>);
}

// Deals with the special cases, and the sign. Otherwise the quotient stays as it was computed.
// From `overflow` on, the result's format rounds to infinity.
template <class T>
T division_fixup(T quotient, T denominator, T numerator, bool underflows, T overflow) {
    const T plain = numerator / denominator;
    const bool has_special_operand =
        !std::isfinite(numerator) | !std::isfinite(denominator) | (numerator == 0) | (denominator == 0);
    const bool overflows = (std::abs(plain) >= overflow) & !std::isfinite(quotient);
    return has_special_operand | underflows | overflows ? plain : std::copysign(quotient, plain);
}

template <class T>
T division_fixup(T quotient, T denominator, T numerator) {
    const bool underflows = biased_exponent(denominator) - biased_exponent(numerator) > BIAS<T> + MANTISSA_BITS<T>;
    return division_fixup(quotient, denominator, numerator, underflows, float_of(INFINITY_BITS<T>));
}

inline f32 division_fixup_of_f16(f32 quotient, f32 denominator, f32 numerator) {
    const auto exponent = [](f32 value) { return larger(biased_exponent(value) - BIAS<f32> + F16.bias(), 0); };
    const bool underflows = exponent(denominator) - exponent(numerator) > F16.bias() + F16.mantissa_bits;
    return division_fixup(quotient, denominator, numerator, underflows, 65520.0F);
}

} // namespace sim::SIM_WIDTH
