// Launch bounds, and the few C library functions that kernels call.
#pragma once

#include "qualifiers.h"

#define __REGRESS_THIRD(first, second, third, ...) third
#define __REGRESS_BOUND_THREADS(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define __REGRESS_BOUND_WAVES(threads, waves) \
  __attribute__((amdgpu_flat_work_group_size(1, threads), amdgpu_waves_per_eu(waves)))
#define __launch_bounds__(...) \
  __REGRESS_THIRD(__VA_ARGS__, __REGRESS_BOUND_WAVES, __REGRESS_BOUND_THREADS, )(__VA_ARGS__)

#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];

// Inlined even at -O0, so that a barrier or a shuffle is never hidden behind a call.
#define __REGRESS_DEVICE static __device__ __forceinline__
#define __REGRESS_HOST_DEVICE __host__ __device__ __forceinline__

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

namespace __regress {

// Keeps a parameter out of template deduction, so that atomicAdd(floats, 1) converts the 1.
template <class T> struct identity { using type = T; };
template <class T> using identity_t = typename identity<T>::type;

template <bool condition, class T> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool condition, class T = int> using enable_if_t = typename enable_if<condition, T>::type;

}  // namespace __regress

__REGRESS_DEVICE void* memcpy(void* to, const void* from, size_t bytes) {
  return __builtin_memcpy(to, from, bytes);
}
__REGRESS_DEVICE void* memset(void* to, int value, size_t bytes) {
  return __builtin_memset(to, value, bytes);
}
template <class T> __REGRESS_DEVICE T __ldg(const T* address) { return *address; }

[[noreturn]] __REGRESS_DEVICE void __trap() { __builtin_trap(); }
[[noreturn]] __REGRESS_DEVICE void abort() { __builtin_trap(); }
// The vtable of an abstract class points to this.
extern "C" __device__ inline void __cxa_pure_virtual() { __builtin_trap(); }

#ifndef assert
#ifdef NDEBUG
#define assert(...) void(0)
#else
#define assert(...) ((__VA_ARGS__) ? void(0) : __builtin_trap())
#endif
#endif
#ifndef NULL
#define NULL __null
#endif

__REGRESS_DEVICE long long clock64() { return __builtin_readcyclecounter(); }
__REGRESS_DEVICE long long clock() { return clock64(); }
__REGRESS_DEVICE long long wall_clock64() { return __builtin_readsteadycounter(); }
