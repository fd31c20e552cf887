// Integer intrinsics, min and max, and the casts between numbers and their bits.
#pragma once

#include "base.h"

__REGRESS_DEVICE unsigned __popc(unsigned x) { return __builtin_popcount(x); }
__REGRESS_DEVICE unsigned __popcll(uint64_t x) { return __builtin_popcountll(x); }
__REGRESS_DEVICE int __clz(int x) { return __builtin_clzg(unsigned(x), 32); }
__REGRESS_DEVICE int __clzll(long long x) { return __builtin_clzg(uint64_t(x), 64); }
__REGRESS_DEVICE unsigned __ffs(int x) { return __builtin_ffs(x); }
__REGRESS_DEVICE unsigned __ffsll(long long x) { return __builtin_ffsll(x); }
__REGRESS_DEVICE unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
__REGRESS_DEVICE unsigned long long __brevll(uint64_t x) { return __builtin_bitreverse64(x); }

__REGRESS_DEVICE unsigned __bitextract_u32(unsigned x, unsigned first, unsigned width) {
  return __builtin_amdgcn_ubfe(x, first, width);
}

__REGRESS_DEVICE int __mulhi(int x, int y) { return (int64_t(x) * y) >> 32; }
__REGRESS_DEVICE unsigned __umulhi(unsigned x, unsigned y) { return (uint64_t(x) * y) >> 32; }
__REGRESS_DEVICE long long __mul64hi(int64_t x, int64_t y) { return (__int128_t(x) * y) >> 64; }
__REGRESS_DEVICE unsigned long long __umul64hi(uint64_t x, uint64_t y) {
  return (__uint128_t(x) * y) >> 64;
}
__REGRESS_DEVICE int __mul24(unsigned x, unsigned y) {
  return unsigned(int(x << 8) >> 8) * unsigned(int(y << 8) >> 8);
}
__REGRESS_DEVICE unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }

__REGRESS_DEVICE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (((uint64_t(high) << 32) | low) << (shift & 31)) >> 32;
}
__REGRESS_DEVICE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return ((uint64_t(high) << 32) | low) >> (shift & 31);
}
__REGRESS_DEVICE unsigned __byte_perm(unsigned low, unsigned high, unsigned nibbles) {
  unsigned bytes = (nibbles & 7) | ((nibbles & 0x70) << 4) | ((nibbles & 0x700) << 8) |
                   ((nibbles & 0x7000) << 12);
  return __builtin_amdgcn_perm(high, low, bytes);
}

__REGRESS_DEVICE int abs(int x) { return __builtin_abs(x); }
__REGRESS_DEVICE long abs(long x) { return __builtin_labs(x); }
__REGRESS_DEVICE long long abs(long long x) { return __builtin_llabs(x); }
__REGRESS_DEVICE long labs(long x) { return __builtin_labs(x); }
__REGRESS_DEVICE long long llabs(long long x) { return __builtin_llabs(x); }

// Mixed arguments are converted to their common type. If one float is NaN, the result is the other.
#define __REGRESS_MIN_MAX(name, comparison)                                                  \
  template <class T, class Other, class Common = decltype(T() + Other())>                    \
  __REGRESS_HOST_DEVICE Common name(T a, Other b) {                                          \
    if constexpr (__is_same(Common, float)) return __builtin_f##name##f(a, b);               \
    else if constexpr (__is_same(Common, double)) return __builtin_f##name(a, b);            \
    else return Common(a) comparison Common(b) ? Common(a) : Common(b);                      \
  }
__REGRESS_MIN_MAX(min, <)
__REGRESS_MIN_MAX(max, >)
#undef __REGRESS_MIN_MAX

#define __REGRESS_BIT_CAST(name, From, To) \
  __REGRESS_DEVICE To name(From x) { return __builtin_bit_cast(To, x); }
__REGRESS_BIT_CAST(__float_as_int, float, int)
__REGRESS_BIT_CAST(__float_as_uint, float, unsigned)
__REGRESS_BIT_CAST(__int_as_float, int, float)
__REGRESS_BIT_CAST(__uint_as_float, unsigned, float)
__REGRESS_BIT_CAST(__double_as_longlong, double, long long)
__REGRESS_BIT_CAST(__longlong_as_double, long long, double)
#undef __REGRESS_BIT_CAST

__REGRESS_DEVICE int __double2loint(double x) { return __double_as_longlong(x); }
__REGRESS_DEVICE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
__REGRESS_DEVICE double __hiloint2double(unsigned high, unsigned low) {
  return __longlong_as_double((uint64_t(high) << 32) | low);
}
