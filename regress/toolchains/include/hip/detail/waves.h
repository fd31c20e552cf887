// Barriers, votes and shuffles, for waves of 32 and of 64 lanes.
#pragma once

#include "atomics.h"
#include "base.h"
#include "indices.h"

#if defined(__GFX9__)
static constexpr int warpSize = 64;
#elif defined(__gfx1250__) || defined(__gfx1251__) || !defined(__HIP_DEVICE_COMPILE__)
static constexpr int warpSize = 32;
#else
// These chips run either size, and no macro tells which one the flags chose.
static constexpr __device__ struct {
  __device__ __attribute__((always_inline)) operator int() const {
    return __builtin_amdgcn_wavefrontsize();
  }
} warpSize{};
#endif

__REGRESS_DEVICE unsigned __lane_id() {
  unsigned in_low_half = __builtin_amdgcn_mbcnt_lo(~0u, 0);
  return warpSize == 32 ? in_low_half : __builtin_amdgcn_mbcnt_hi(~0u, in_low_half);
}

__REGRESS_DEVICE void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

__REGRESS_DEVICE void __syncwarp(unsigned long long = ~0ull) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

__REGRESS_DEVICE unsigned long long __ballot(int vote) { return __builtin_amdgcn_ballot_w64(vote); }
__REGRESS_DEVICE unsigned long long __activemask() { return __ballot(1); }
__REGRESS_DEVICE int __any(int vote) { return __ballot(vote) != 0; }
__REGRESS_DEVICE int __all(int vote) { return __ballot(!vote) == 0; }

__REGRESS_DEVICE unsigned long long __ballot_sync(unsigned long long lanes, int vote) {
  return __ballot(vote) & lanes;
}
__REGRESS_DEVICE int __any_sync(unsigned long long lanes, int vote) {
  return __ballot_sync(lanes, vote) != 0;
}
__REGRESS_DEVICE int __all_sync(unsigned long long lanes, int vote) {
  return __ballot_sync(lanes, !vote) == 0;
}

__REGRESS_DEVICE int __syncthreads_count(int vote) {
  __shared__ int votes;
  votes = 0;
  __syncthreads();
  if (vote) atomicAdd_block(&votes, 1);
  __syncthreads();
  int count = votes;
  __syncthreads();  // The next call clears the count.
  return count;
}
__REGRESS_DEVICE int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
__REGRESS_DEVICE int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }

namespace __regress {

template <class T> __REGRESS_DEVICE T from_lane(T value, int lane) {
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(lane * 4, word);
  __builtin_memcpy(&value, words, sizeof(T));
  return value;
}

}  // namespace __regress

// `width` splits the wave into groups. A lane whose source is outside its group keeps its value.
template <class T> __REGRESS_DEVICE T __shfl(T value, int source, int width = warpSize) {
  return __regress::from_lane(value, (__lane_id() & -width) + (source & (width - 1)));
}
template <class T> __REGRESS_DEVICE T __shfl_up(T value, unsigned delta, int width = warpSize) {
  unsigned lane = __lane_id();
  return __regress::from_lane(value, (lane & (width - 1)) < delta ? lane : lane - delta);
}
template <class T> __REGRESS_DEVICE T __shfl_down(T value, unsigned delta, int width = warpSize) {
  unsigned lane = __lane_id();
  return __regress::from_lane(value, (lane & (width - 1)) + delta < width ? lane + delta : lane);
}
template <class T> __REGRESS_DEVICE T __shfl_xor(T value, int flip, int width = warpSize) {
  int lane = __lane_id();
  return __regress::from_lane(value, (lane ^ flip) < (lane & -width) + width ? lane ^ flip : lane);
}

// A wave's lanes run in lockstep, so the mask of lanes that must take part changes nothing.
#define __REGRESS_SYNC_SHUFFLE(name)                                                             \
  template <class T>                                                                             \
  __REGRESS_DEVICE T name##_sync(unsigned long long, T value, int which, int width = warpSize) { \
    return name(value, which, width);                                                            \
  }
__REGRESS_SYNC_SHUFFLE(__shfl)
__REGRESS_SYNC_SHUFFLE(__shfl_up)
__REGRESS_SYNC_SHUFFLE(__shfl_down)
__REGRESS_SYNC_SHUFFLE(__shfl_xor)
#undef __REGRESS_SYNC_SHUFFLE
