// A double-buffered loop that is synchronised by __syncthreads() alone, and is correct as written.
//
// No LDS access is pending when the barrier is first reached: only the loop's back edge brings any. Clang 22 and
// 23 then leave out the fence's s_wait_dscnt before the barrier's signal. DRAIN=1 writes that wait by hand.
#include <hip/hip_runtime.h>

constexpr int THREADS = 128;

__device__ void wait_for_lds(short still_pending) __asm("llvm.amdgcn.s.wait.dscnt");

// In each round every thread passes a value on to the thread before it, which adds it up one round later.
extern "C" __global__ __launch_bounds__(THREADS) void relay(const int* values, int* sums, int rounds) {
  __shared__ int buffers[2][THREADS];
  const int thread = threadIdx.x, value = values[thread] & 0xffff;

  buffers[0][thread] = value;
  __syncthreads();
  int sum = 0, held = 0;
#pragma nounroll
  for (int round = 0; round < rounds; ++round) {
#if DRAIN
    wait_for_lds(0);
#endif
    __syncthreads();
    sum += held & 0xfffff;
    held = buffers[round & 1][(thread + 1) % THREADS];
    buffers[(round + 1) & 1][thread] = value + round + 1;
  }
  sums[thread] = sum + (held & 0xfffff);
}
