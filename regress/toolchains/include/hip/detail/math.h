// The maths that the compiler can lower by itself, with no device library.
#pragma once

#include "base.h"

// Each function has C's two names and C++'s overload for float. Integer arguments mean double.
#define __REGRESS_MATH_1(name, of_float, of_double)                             \
  __REGRESS_DEVICE float name##f(float x) { return of_float; }                  \
  __REGRESS_DEVICE float name(float x) { return name##f(x); }                   \
  __REGRESS_DEVICE double name(double x) { return of_double; }                  \
  template <class T, __regress::only_if<__is_integral(T)> = 0>                  \
  __REGRESS_DEVICE double name(T x) { return name(double(x)); }

#define __REGRESS_MATH_2(name, of_float, of_double)                             \
  __REGRESS_DEVICE float name##f(float x, float y) { return of_float; }         \
  __REGRESS_DEVICE float name(float x, float y) { return name##f(x, y); }       \
  __REGRESS_DEVICE double name(double x, double y) { return of_double; }        \
  template <class X, class Y, __regress::only_if<__is_arithmetic(X) && __is_arithmetic(Y)> = 0> \
  __REGRESS_DEVICE double name(X x, Y y) { return name(double(x), double(y)); }

#define __REGRESS_BUILTIN_1(name) __REGRESS_MATH_1(name, __builtin_##name##f(x), __builtin_##name(x))
#define __REGRESS_BUILTIN_2(name) \
  __REGRESS_MATH_2(name, __builtin_##name##f(x, y), __builtin_##name(x, y))

__REGRESS_BUILTIN_1(fabs)
__REGRESS_BUILTIN_1(sqrt)
__REGRESS_BUILTIN_1(floor)
__REGRESS_BUILTIN_1(ceil)
__REGRESS_BUILTIN_1(trunc)
__REGRESS_BUILTIN_1(round)
__REGRESS_BUILTIN_1(rint)
__REGRESS_BUILTIN_1(nearbyint)
__REGRESS_BUILTIN_2(fmin)
__REGRESS_BUILTIN_2(fmax)
__REGRESS_BUILTIN_2(copysign)
__REGRESS_MATH_1(rsqrt, 1 / __builtin_sqrtf(x), 1 / __builtin_sqrt(x))
__REGRESS_MATH_2(fdim, x <= y ? 0 : x - y, x <= y ? 0 : x - y)

__REGRESS_DEVICE float expf(float x) { return __builtin_expf(x); }
__REGRESS_DEVICE float logf(float x) { return __builtin_logf(x); }
__REGRESS_DEVICE float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
