// The common math functions. They use the compiler's builtins where it can lower them, or series.h.
#pragma once

#include "base.h"
#include "series.h"

// Each function gets both C names (sin, sinf) and C++'s overloads. They are put in `std` too, since
// the host's versions would call a library. Integer arguments are converted to double.
#define __REGRESS_MATH_1(name, of_float, of_double)                \
  __REGRESS_DEVICE float name##f(float x) { return of_float; }     \
  __REGRESS_DEVICE float name(float x) { return name##f(x); }      \
  __REGRESS_DEVICE double name(double x) { return of_double; }     \
  template <class T, __regress::enable_if_t<__is_integral(T)> = 0> \
  __REGRESS_DEVICE double name(T x) { return name(double(x)); }    \
  namespace std { using ::name; }

#define __REGRESS_MATH_2(name, of_float, of_double)                                   \
  __REGRESS_DEVICE float name##f(float x, float y) { return of_float; }               \
  __REGRESS_DEVICE float name(float x, float y) { return name##f(x, y); }             \
  __REGRESS_DEVICE double name(double x, double y) { return of_double; }              \
  template <class T, class Other,                                                     \
            __regress::enable_if_t<__is_arithmetic(T) && __is_arithmetic(Other)> = 0> \
  __REGRESS_DEVICE double name(T x, Other y) { return name(double(x), double(y)); }   \
  namespace std { using ::name; }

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
__REGRESS_BUILTIN_2(fmod)
__REGRESS_BUILTIN_2(fmin)
__REGRESS_BUILTIN_2(fmax)
__REGRESS_BUILTIN_2(copysign)
__REGRESS_MATH_1(rsqrt, 1 / __builtin_sqrtf(x), 1 / __builtin_sqrt(x))
__REGRESS_MATH_2(fdim, x <= y ? 0 : x - y, x <= y ? 0 : x - y)

// The compiler lowers these for float only.
#define __REGRESS_BUILTIN_FOR_FLOAT(name) \
  __REGRESS_MATH_1(name, __builtin_##name##f(x), __regress::series::name(x))
__REGRESS_BUILTIN_FOR_FLOAT(exp)
__REGRESS_BUILTIN_FOR_FLOAT(exp2)
__REGRESS_BUILTIN_FOR_FLOAT(exp10)
__REGRESS_BUILTIN_FOR_FLOAT(log)
__REGRESS_BUILTIN_FOR_FLOAT(log2)
__REGRESS_BUILTIN_FOR_FLOAT(log10)

#define __REGRESS_SERIES_1(name) \
  __REGRESS_MATH_1(name, __regress::series::name(x), __regress::series::name(x))
#define __REGRESS_SERIES_2(name) \
  __REGRESS_MATH_2(name, __regress::series::name(x, y), __regress::series::name(x, y))
__REGRESS_SERIES_1(expm1)
__REGRESS_SERIES_1(log1p)
__REGRESS_SERIES_1(cbrt)
__REGRESS_SERIES_1(sin)
__REGRESS_SERIES_1(cos)
__REGRESS_SERIES_1(tan)
__REGRESS_SERIES_1(asin)
__REGRESS_SERIES_1(acos)
__REGRESS_SERIES_1(atan)
__REGRESS_SERIES_1(sinh)
__REGRESS_SERIES_1(cosh)
__REGRESS_SERIES_1(tanh)
__REGRESS_SERIES_1(erf)
__REGRESS_SERIES_1(erfc)
__REGRESS_SERIES_2(pow)
__REGRESS_SERIES_2(hypot)
__REGRESS_SERIES_2(atan2)

// `f` is the suffix of C's name: "f" for float, and nothing for double.
#define __REGRESS_OTHER_SIGNATURES(T, f)                                                         \
  __REGRESS_DEVICE T fma##f(T x, T y, T z) { return __builtin_fma##f(x, y, z); }                 \
  __REGRESS_DEVICE T ldexp##f(T x, int twos) { return __builtin_ldexp##f(x, twos); }             \
  __REGRESS_DEVICE T scalbn##f(T x, int twos) { return __builtin_ldexp##f(x, twos); }            \
  __REGRESS_DEVICE T frexp##f(T x, int* twos) { return __builtin_frexp##f(x, twos); }            \
  __REGRESS_DEVICE long lrint##f(T x) { return rint(x); }                                        \
  __REGRESS_DEVICE long lround##f(T x) { return round(x); }                                      \
  __REGRESS_DEVICE void sincos##f(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); } \
  __REGRESS_DEVICE T abs(T x) { return fabs(x); }                                                \
  __REGRESS_DEVICE bool isnan(T x) { return __builtin_isnan(x); }                                \
  __REGRESS_DEVICE bool isinf(T x) { return __builtin_isinf(x); }                                \
  __REGRESS_DEVICE bool isfinite(T x) { return __builtin_isfinite(x); }                          \
  __REGRESS_DEVICE bool signbit(T x) { return __builtin_signbit(x); }
__REGRESS_OTHER_SIGNATURES(float, f)
__REGRESS_OTHER_SIGNATURES(double, )
__REGRESS_DEVICE float fma(float x, float y, float z) { return fmaf(x, y, z); }
__REGRESS_DEVICE float ldexp(float x, int twos) { return ldexpf(x, twos); }
__REGRESS_DEVICE float frexp(float x, int* twos) { return frexpf(x, twos); }

// The fast forms: one approximate instruction each.
__REGRESS_DEVICE float __expf(float x) { return __builtin_amdgcn_exp2f(x * 0x1.715476p+0f); }
__REGRESS_DEVICE float __exp10f(float x) { return __builtin_amdgcn_exp2f(x * 0x1.a934f0p+1f); }
__REGRESS_DEVICE float __log2f(float x) { return __builtin_amdgcn_logf(x); }
__REGRESS_DEVICE float __logf(float x) { return __log2f(x) * 0x1.62e430p-1f; }
__REGRESS_DEVICE float __log10f(float x) { return __log2f(x) * 0x1.344136p-2f; }
__REGRESS_DEVICE float __powf(float x, float y) { return __builtin_amdgcn_exp2f(y * __log2f(x)); }
__REGRESS_DEVICE float __sinf(float x) { return __builtin_amdgcn_sinf(x * 0x1.45f306p-3f); }
__REGRESS_DEVICE float __cosf(float x) { return __builtin_amdgcn_cosf(x * 0x1.45f306p-3f); }
__REGRESS_DEVICE void __sincosf(float x, float* sine, float* cosine) { *sine = __sinf(x), *cosine = __cosf(x); }
__REGRESS_DEVICE float __fdividef(float x, float y) { return x * __builtin_amdgcn_rcpf(y); }
__REGRESS_DEVICE float __frsqrt_rn(float x) { return __builtin_amdgcn_rsqf(x); }
__REGRESS_DEVICE float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

// These round once each, so the compiler may not fuse them with their neighbours.
#define __REGRESS_ROUNDED(T, name, op) \
  __REGRESS_DEVICE T name(T x, T y) { _Pragma("clang fp contract(off)") return x op y; }
#define __REGRESS_ROUNDED_FORMS(T, letter)                            \
  __REGRESS_ROUNDED(T, __##letter##add_rn, +)                         \
  __REGRESS_ROUNDED(T, __##letter##sub_rn, -)                         \
  __REGRESS_ROUNDED(T, __##letter##mul_rn, *)                         \
  __REGRESS_ROUNDED(T, __##letter##div_rn, /)                         \
  __REGRESS_DEVICE T __##letter##rcp_rn(T x) { return 1 / x; }        \
  __REGRESS_DEVICE T __##letter##sqrt_rn(T x) { return sqrt(x); }
__REGRESS_ROUNDED_FORMS(float, f)
__REGRESS_ROUNDED_FORMS(double, d)
__REGRESS_DEVICE float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
__REGRESS_DEVICE double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define __REGRESS_CONVERSIONS(Float, name, Integer)                                \
  __REGRESS_DEVICE Integer __##Float##2##name##_rn(Float x) { return rint(x); }    \
  __REGRESS_DEVICE Integer __##Float##2##name##_rz(Float x) { return x; }          \
  __REGRESS_DEVICE Integer __##Float##2##name##_rd(Float x) { return floor(x); }   \
  __REGRESS_DEVICE Integer __##Float##2##name##_ru(Float x) { return ceil(x); }    \
  __REGRESS_DEVICE Float __##name##2##Float##_rn(Integer x) { return x; }
__REGRESS_CONVERSIONS(float, int, int)
__REGRESS_CONVERSIONS(float, uint, unsigned)
__REGRESS_CONVERSIONS(float, ll, long long)
__REGRESS_CONVERSIONS(double, int, int)
__REGRESS_CONVERSIONS(double, ll, long long)
__REGRESS_DEVICE float __double2float_rn(double x) { return x; }

// ROCm's header includes the host's headers, so kernels use these macros without including them.
#ifndef INFINITY
#define INFINITY (__builtin_inff())
#endif
#ifndef NAN
#define NAN (__builtin_nanf(""))
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif
#ifndef M_SQRT2
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define M_2_SQRTPI 1.12837916709551257390
#define M_LOG2E 1.4426950408889634074
#define M_LN2 0.69314718055994530942
#endif
#ifndef FLT_MAX
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define DBL_MAX __DBL_MAX__
#endif
#ifndef INT_MAX
#define INT_MAX __INT_MAX__
#define INT_MIN (-__INT_MAX__ - 1)
#define UINT_MAX (__INT_MAX__ * 2U + 1U)
#endif
