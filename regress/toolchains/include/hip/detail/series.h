// The functions that ROCm takes from its device library, as series in double precision.
// They are short rather than fast, and their last bits need not be the library's.
#pragma once

#include "base.h"

namespace __regress::series {

constexpr double pi = 0x1.921fb54442d18p+1;
constexpr double ln2 = 0x1.62e42fefa39efp-1, ln2_rest = 0x1.abc9e3b39803fp-56;
constexpr double infinity = __builtin_inf(), not_a_number = __builtin_nan("");

// Past this angle the reduction to one quadrant is not accurate, so the result is NaN.
constexpr double largest_angle = 1e14;

#define __REGRESS_SERIES static __device__ inline double

// A `_near_zero` function is accurate only for small arguments, so its callers reduce them first.
__REGRESS_SERIES expm1_near_zero(double x) {
  double sum = 1;
  for (int n = 14; n > 1; --n) sum = __builtin_fma(x * (1.0 / n), sum, 1);
  return x * sum;
}

// x + square * x / 3 + square^2 * x / 5 + ... is atanh(x) if square is x^2, and atan(x) if -x^2.
__REGRESS_SERIES odd_powers_near_zero(double x, double square) {
  double sum = 0;
  for (int n = 25; n > 1; n -= 2) sum = square * (1.0 / n + sum);
  return __builtin_fma(x, sum, x);
}

// Computes e^(power + rest), where `rest` is the rounding error of `power`.
__REGRESS_SERIES exp(double power, double rest = 0) {
  if (!(__builtin_fabs(power) < 800)) return power < 0 ? 0 : power + infinity;
  double twos = __builtin_rint(power / ln2);
  double left = __builtin_fma(-twos, ln2, power) + __builtin_fma(-twos, ln2_rest, rest);
  return __builtin_ldexp(1 + expm1_near_zero(left), int(twos));
}
__REGRESS_SERIES exp_of_product(double x, double factor, double factor_rest) {
  double power = x * factor;
  return exp(power, __builtin_fma(x, factor, -power) + x * factor_rest);
}
__REGRESS_SERIES exp2(double x) { return exp_of_product(x, ln2, ln2_rest); }
__REGRESS_SERIES exp10(double x) { return exp_of_product(x, 0x1.26bb1bbb55516p+1, -0x1.f48ad494ea3e9p-53); }
__REGRESS_SERIES expm1(double x) { return __builtin_fabs(x) < 0.4 ? expm1_near_zero(x) : exp(x) - 1; }

// The logarithm of x / 2^twos. It sets `twos` so that this fraction is near 1.
__REGRESS_SERIES log_of_fraction(double x, int& twos) {
  twos = 0;
  if (!(x > 0 && x < infinity)) return x == 0 ? -infinity : x < 0 ? not_a_number : x;
  double fraction = __builtin_frexp(x, &twos);
  if (fraction < 0.7071) fraction *= 2, --twos;
  double ratio = (fraction - 1) / (fraction + 1);
  return 2 * odd_powers_near_zero(ratio, ratio * ratio);
}
__REGRESS_SERIES log(double x) {
  int twos;
  double small = log_of_fraction(x, twos);
  return __builtin_fma(twos, ln2, small + twos * ln2_rest);
}
__REGRESS_SERIES log2(double x) {
  int twos;
  double small = log_of_fraction(x, twos);
  return twos + small / ln2;
}
__REGRESS_SERIES log10(double x) { return log(x) * 0x1.bcb7b1526e50ep-2; }
__REGRESS_SERIES log1p(double x) {
  double sum = 1 + x;
  return sum == 1 || sum == infinity ? x : log(sum) * (x / (sum - 1));
}

__REGRESS_SERIES pow(double x, double y) {
  bool whole = __builtin_trunc(y) == y;
  if (whole && y >= 0 && y <= 64) {  // By squaring, so that pow(10, 2) is exactly 100.
    double product = 1;
    for (int left = y; left; left >>= 1, x *= x) product *= (left & 1) ? x : 1;
    return product;
  }
  if (x < 0 && x > -infinity && !whole) return not_a_number;
  double size = __builtin_fabs(x) == 1 ? 1 : exp2(y * log2(__builtin_fabs(x)));
  return whole && __builtin_trunc(y / 2) != y / 2 ? __builtin_copysign(size, x) : size;
}
__REGRESS_SERIES cbrt(double x) {
  if (x == 0 || !__builtin_isfinite(x)) return x;
  double root = __builtin_copysign(exp(log(__builtin_fabs(x)) / 3), x);
  return root - (root - x / (root * root)) / 3;
}
__REGRESS_SERIES hypot(double x, double y) {
  if (__builtin_isinf(x) || __builtin_isinf(y)) return infinity;
  int twos;
  __builtin_frexp(__builtin_fmax(__builtin_fabs(x), __builtin_fabs(y)), &twos);
  x = __builtin_ldexp(x, -twos), y = __builtin_ldexp(y, -twos);
  return __builtin_ldexp(__builtin_sqrt(x * x + y * y), twos);
}

// sin(x + quarter_turns * pi / 2)
__REGRESS_SERIES sin(double x, int quarter_turns = 0) {
  if (!(__builtin_fabs(x) <= largest_angle)) return not_a_number;
  if (x == 0 && quarter_turns == 0) return x;
  double turns = __builtin_rint(x * (2 / pi));
  x = __builtin_fma(-turns, pi / 2, x);
  x = __builtin_fma(-turns, 0x1.1a62633145c07p-54, x);
  x = __builtin_fma(-turns, -0x1.f1976b7ed8fbcp-110, x);
  int quadrant = quarter_turns + int(turns - 4 * __builtin_floor(turns / 4));
  bool cosine = quadrant & 1;
  double sum = 1;
  for (int n = 18; n > 0; n -= 2)
    sum = 1 - sum * x * x * (cosine ? 1.0 / (n * (n - 1)) : 1.0 / (n * (n + 1)));
  return ((quadrant & 2) ? -sum : sum) * (cosine ? 1 : x);
}
__REGRESS_SERIES cos(double x) { return sin(x, 1); }
__REGRESS_SERIES tan(double x) { return sin(x) / cos(x); }

__REGRESS_SERIES atan2(double y, double x) {
  double rise = __builtin_fabs(y), run = __builtin_fabs(x);
  double slope = rise == run ? (rise == 0 ? 0.0 : 1.0) : (rise < run ? rise / run : run / rise);
  double angle = slope;
  if (slope > 1e-9) {
    for (int halving = 0; halving < 2; ++halving) slope /= 1 + __builtin_sqrt(1 + slope * slope);
    angle = 4 * odd_powers_near_zero(slope, -slope * slope);
  }
  if (rise > run) angle = pi / 2 - angle;
  return __builtin_copysign(__builtin_signbit(x) ? pi - angle : angle, y);
}
__REGRESS_SERIES atan(double x) { return atan2(x, 1); }
__REGRESS_SERIES asin(double x) { return atan2(x, __builtin_sqrt((1 - x) * (1 + x))); }
__REGRESS_SERIES acos(double x) { return atan2(__builtin_sqrt((1 - x) * (1 + x)), x); }

__REGRESS_SERIES cosh(double x) {
  double root = exp(__builtin_fabs(x) / 2);  // exp(x) overflows a little before cosh(x) does.
  return root / 2 * root + 0.5 / root / root;
}
__REGRESS_SERIES tanh(double x) {
  double shrunk = expm1(-2 * __builtin_fabs(x));
  return __builtin_copysign(shrunk / (shrunk + 2), x);
}
__REGRESS_SERIES sinh(double x) { return tanh(x) * cosh(x); }

__REGRESS_SERIES erf_near_zero(double x) {
  double sum = 1;
  for (int n = 45; n > 1; n -= 2) sum = 1 + sum * x * x * (2.0 / n);
  return x * (0x1.20dd750429b6dp+0 * sum * exp(-x * x));
}
__REGRESS_SERIES erfc_far_from_zero(double x) {
  double fraction = x;
  for (int n = 120; n > 0; --n) fraction = x + 0.5 * n / fraction;
  return 0x1.20dd750429b6dp-1 * exp_of_product(-x, x, 0) / fraction;
}
__REGRESS_SERIES erf(double x) {
  double size = __builtin_fabs(x);
  return size < 1.25 ? erf_near_zero(x) : __builtin_copysign(1 - erfc_far_from_zero(size), x);
}
__REGRESS_SERIES erfc(double x) { return x < 1.25 ? 1 - erf(x) : erfc_far_from_zero(x); }

#undef __REGRESS_SERIES

}  // namespace __regress::series
