// Macros that define the classes and functions of both __half and __hip_bfloat16.
#pragma once

#include "../hip_runtime.h"

// Operators take two 16-bit numbers. With any other operand, the 16-bit one becomes a float.
#define __REGRESS_FOR(Half) template <class T, __regress::enable_if_t<__is_same(T, Half)> = 0>

#define __REGRESS_HALF_ARITHMETIC(Half, Pair, op, name)                                             \
  __REGRESS_FOR(Half) __REGRESS_HOST_DEVICE T operator op(T a, T b) { return a.data op b.data; }    \
  __REGRESS_HOST_DEVICE Half& operator op##=(Half& a, Half b) { return a = a op b; }                \
  __REGRESS_HOST_DEVICE Pair operator op(Pair a, Pair b) { return Pair(a.packed() op b.packed()); } \
  __REGRESS_HOST_DEVICE Pair& operator op##=(Pair& a, Pair b) { return a = a op b; }                \
  __REGRESS_DEVICE Half __h##name(Half a, Half b) { return a op b; }                                \
  __REGRESS_DEVICE Pair __h##name##2(Pair a, Pair b) { return a op b; }

#define __REGRESS_HALF_COMPARISON(Half, Pair, name, test)                                         \
  __REGRESS_DEVICE bool __h##name(Half a, Half b) { return test; }                                \
  __REGRESS_DEVICE Pair __h##name##2(Pair a, Pair b) {                                            \
    return {__h##name(a.x, b.x), __h##name(a.y, b.y)};                                            \
  }                                                                                               \
  __REGRESS_DEVICE bool __hb##name##2(Pair a, Pair b) {                                           \
    return __h##name(a.x, b.x) && __h##name(a.y, b.y);                                            \
  }

#define __REGRESS_HALF_FUNCTION(Half, Pair, name, value)                      \
  __REGRESS_DEVICE Half h##name(Half a) { float x = a; return value; }        \
  __REGRESS_DEVICE Pair h2##name(Pair a) { return {h##name(a.x), h##name(a.y)}; }

// Native is the compiler's own type. `word` and `pair_word` are used in names such as __half2float.
#define __REGRESS_HALF_TYPES(Half, Pair, Native, word, pair_word)                                 \
  struct Half##_raw { unsigned short x; };                                                        \
  struct Half {                                                                                   \
    Native data;                                                                                  \
    Half() = default;                                                                             \
    template <class T, __regress::enable_if_t<__is_arithmetic(T)> = 0>                            \
    __REGRESS_MEMBER constexpr Half(T value) : data(Native(value)) {}                             \
    __REGRESS_MEMBER Half(Half##_raw raw) : data(__builtin_bit_cast(Native, raw)) {}              \
    __REGRESS_MEMBER constexpr operator float() const { return data; }                            \
    __REGRESS_MEMBER operator Half##_raw() const { return __builtin_bit_cast(Half##_raw, data); } \
  };                                                                                              \
  struct alignas(4) Pair {                                                                        \
    using Packed = Native __attribute__((ext_vector_type(2)));                                    \
    Half x, y;                                                                                    \
    Pair() = default;                                                                             \
    __REGRESS_MEMBER constexpr Pair(Half x, Half y) : x(x), y(y) {}                               \
    __REGRESS_MEMBER explicit Pair(Packed both) : x(Native(both.x)), y(Native(both.y)) {}         \
    __REGRESS_MEMBER Packed packed() const { return {x.data, y.data}; }                           \
  };                                                                                              \
                                                                                                  \
  __REGRESS_HALF_ARITHMETIC(Half, Pair, +, add)                                                   \
  __REGRESS_HALF_ARITHMETIC(Half, Pair, -, sub)                                                   \
  __REGRESS_HALF_ARITHMETIC(Half, Pair, *, mul)                                                   \
  __REGRESS_HALF_ARITHMETIC(Half, Pair, /, div)                                                   \
  __REGRESS_HOST_DEVICE Half operator-(Half a) { return -a.data; }                                \
  __REGRESS_HOST_DEVICE Pair operator-(Pair a) { return Pair(-a.packed()); }                      \
  __REGRESS_HOST_DEVICE bool operator==(Pair a, Pair b) { return a.x == b.x && a.y == b.y; }      \
  __REGRESS_HOST_DEVICE bool operator!=(Pair a, Pair b) { return !(a == b); }                     \
  __REGRESS_HALF_COMPARISON(Half, Pair, eq, a == b)                                               \
  __REGRESS_HALF_COMPARISON(Half, Pair, ne, a < b || a > b)                                       \
  __REGRESS_HALF_COMPARISON(Half, Pair, lt, a < b)                                                \
  __REGRESS_HALF_COMPARISON(Half, Pair, le, a <= b)                                               \
  __REGRESS_HALF_COMPARISON(Half, Pair, gt, a > b)                                                \
  __REGRESS_HALF_COMPARISON(Half, Pair, ge, a >= b)                                               \
                                                                                                  \
  __REGRESS_DEVICE Pair __h2div(Pair a, Pair b) { return a / b; }                                 \
  __REGRESS_DEVICE Half __hneg(Half a) { return -a; }                                             \
  __REGRESS_DEVICE Pair __hneg2(Pair a) { return -a; }                                            \
  __REGRESS_DEVICE Half __habs(Half a) { return __builtin_elementwise_abs(a.data); }              \
  __REGRESS_DEVICE Pair __habs2(Pair a) { return {__habs(a.x), __habs(a.y)}; }                    \
  __REGRESS_DEVICE Half __hmin(Half a, Half b) { return fminf(a, b); }                            \
  __REGRESS_DEVICE Half __hmax(Half a, Half b) { return fmaxf(a, b); }                            \
  __REGRESS_DEVICE Pair __hmin2(Pair a, Pair b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }  \
  __REGRESS_DEVICE Pair __hmax2(Pair a, Pair b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }  \
  __REGRESS_DEVICE Half __hfma(Half a, Half b, Half c) {                                          \
    return __builtin_elementwise_fma(a.data, b.data, c.data);                                     \
  }                                                                                               \
  __REGRESS_DEVICE Pair __hfma2(Pair a, Pair b, Pair c) {                                         \
    return Pair(__builtin_elementwise_fma(a.packed(), b.packed(), c.packed()));                   \
  }                                                                                               \
  __REGRESS_DEVICE bool __hisnan(Half a) { return __builtin_isnan(float(a)); }                    \
  __REGRESS_DEVICE bool __hisinf(Half a) { return __builtin_isinf(float(a)); }                    \
  __REGRESS_HALF_FUNCTION(Half, Pair, sqrt, sqrtf(x))                                             \
  __REGRESS_HALF_FUNCTION(Half, Pair, rsqrt, rsqrtf(x))                                           \
  __REGRESS_HALF_FUNCTION(Half, Pair, rcp, 1 / x)                                                 \
  __REGRESS_HALF_FUNCTION(Half, Pair, exp, expf(x))                                               \
  __REGRESS_HALF_FUNCTION(Half, Pair, exp2, exp2f(x))                                             \
  __REGRESS_HALF_FUNCTION(Half, Pair, exp10, exp10f(x))                                           \
  __REGRESS_HALF_FUNCTION(Half, Pair, log, logf(x))                                               \
  __REGRESS_HALF_FUNCTION(Half, Pair, log2, log2f(x))                                             \
  __REGRESS_HALF_FUNCTION(Half, Pair, log10, log10f(x))                                           \
  __REGRESS_HALF_FUNCTION(Half, Pair, sin, sinf(x))                                               \
  __REGRESS_HALF_FUNCTION(Half, Pair, cos, cosf(x))                                               \
  __REGRESS_HALF_FUNCTION(Half, Pair, floor, floorf(x))                                           \
  __REGRESS_HALF_FUNCTION(Half, Pair, ceil, ceilf(x))                                             \
  __REGRESS_HALF_FUNCTION(Half, Pair, trunc, truncf(x))                                           \
  __REGRESS_HALF_FUNCTION(Half, Pair, rint, rintf(x))                                             \
                                                                                                  \
  __REGRESS_HOST_DEVICE Half __float2##word(float x) { return x; }                                \
  __REGRESS_HOST_DEVICE Half __float2##word##_rn(float x) { return x; }                           \
  __REGRESS_HOST_DEVICE Half __double2##word(double x) { return x; }                              \
  __REGRESS_HOST_DEVICE Half __int2##word##_rn(int x) { return x; }                               \
  __REGRESS_HOST_DEVICE Half __uint2##word##_rn(unsigned x) { return x; }                         \
  __REGRESS_HOST_DEVICE float __##word##2float(Half a) { return a; }                              \
  __REGRESS_DEVICE int __##word##2int_rn(Half a) { return rintf(a); }                             \
  __REGRESS_DEVICE int __##word##2int_rz(Half a) { return float(a); }                             \
  __REGRESS_HOST_DEVICE short __##word##_as_short(Half a) { return Half##_raw(a).x; }             \
  __REGRESS_HOST_DEVICE ushort __##word##_as_ushort(Half a) { return Half##_raw(a).x; }           \
  __REGRESS_HOST_DEVICE Half __short_as_##word(short bits) { return Half##_raw{ushort(bits)}; }   \
  __REGRESS_HOST_DEVICE Half __ushort_as_##word(ushort bits) { return Half##_raw{bits}; }         \
  __REGRESS_HOST_DEVICE Pair make_##pair_word(Half x, Half y) { return {x, y}; }                  \
  __REGRESS_HOST_DEVICE Pair __halves2##pair_word(Half x, Half y) { return {x, y}; }              \
  __REGRESS_HOST_DEVICE Pair __##word##2##pair_word(Half both) { return {both, both}; }           \
  __REGRESS_HOST_DEVICE Pair __float2##pair_word##_rn(float both) { return {both, both}; }        \
  __REGRESS_HOST_DEVICE Pair __floats2##pair_word##_rn(float x, float y) { return {x, y}; }       \
  __REGRESS_HOST_DEVICE Pair __float22##pair_word##_rn(float2 a) { return {a.x, a.y}; }           \
  __REGRESS_HOST_DEVICE float2 __##pair_word##2float2(Pair a) { return {a.x, a.y}; }              \
  __REGRESS_HOST_DEVICE Half __low2##word(Pair a) { return a.x; }                                 \
  __REGRESS_HOST_DEVICE Half __high2##word(Pair a) { return a.y; }                                \
  __REGRESS_HOST_DEVICE float __low2float(Pair a) { return a.x; }                                 \
  __REGRESS_HOST_DEVICE float __high2float(Pair a) { return a.y; }                                \
  __REGRESS_HOST_DEVICE Pair __low2##pair_word(Pair a) { return {a.x, a.x}; }                     \
  __REGRESS_HOST_DEVICE Pair __high2##pair_word(Pair a) { return {a.y, a.y}; }                    \
  __REGRESS_HOST_DEVICE Pair __lows2##pair_word(Pair a, Pair b) { return {a.x, b.x}; }            \
  __REGRESS_HOST_DEVICE Pair __highs2##pair_word(Pair a, Pair b) { return {a.y, b.y}; }           \
  __REGRESS_HOST_DEVICE Pair __lowhigh2highlow(Pair a) { return {a.y, a.x}; }                     \
                                                                                                  \
  __REGRESS_DEVICE Half atomicAdd(Half* address, Half value) {                                    \
    return atomicAdd(&address->data, value.data);                                                 \
  }                                                                                               \
  /* HIP promises atomicity for each half of a pair, not for the two together. */                 \
  __REGRESS_DEVICE Pair atomicAdd(Pair* address, Pair value) {                                    \
    return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};                    \
  }                                                                                               \
  __REGRESS_DEVICE Half unsafeAtomicAdd(Half* address, Half a) { return atomicAdd(address, a); }  \
  __REGRESS_DEVICE Pair unsafeAtomicAdd(Pair* address, Pair a) { return atomicAdd(address, a); }
