// A double-buffered LDS pipeline. The waves read one buffer while asynchronous copies fill the other.
//
// DRAIN=0 waits only for the copies before each barrier. A wave's read of a buffer may then still be pending
// when its neighbour, past the barrier, starts to refill that buffer. DRAIN=1 waits for the reads too.
// SYNCTHREADS=1 leaves that to __syncthreads(), whose fence does the same.
#include <hip/hip_runtime.h>

constexpr int THREADS = 128;

using Quad = int __attribute__((ext_vector_type(4)));
using FloatQuad = float __attribute__((ext_vector_type(4)));

__device__ void wait_for_lds(short still_pending) __asm("llvm.amdgcn.s.wait.dscnt");

__device__ inline void copy_async(const Quad* from, Quad* to) {
  __builtin_amdgcn_global_load_async_to_lds_b128(
      (__attribute__((address_space(1))) Quad*)from, (__attribute__((address_space(3))) Quad*)to, 0, 0);
}

__device__ inline void end_stage() {
#if DRAIN
  wait_for_lds(0);
#endif
  __builtin_amdgcn_s_wait_asynccnt(0);
#if SYNCTHREADS
  __syncthreads();
#else
  __builtin_amdgcn_s_barrier();
#endif
}

// Each thread sums, over its workgroup's `count` tiles, the four values that the next thread copied.
extern "C" __global__ __launch_bounds__(THREADS) void pipeline(const Quad* tiles_in, FloatQuad* sums, int count) {
  __shared__ Quad buffers[2][THREADS];
  const int thread = threadIdx.x;
  const Quad* mine = tiles_in + blockIdx.x * count * THREADS + thread;

  copy_async(mine, &buffers[0][thread]);
  end_stage();
  Quad sum = 0, held = 0;
#pragma nounroll
  for (int tile = 0; tile < count; ++tile) {
    // As in a GEMM, what was read in one stage is used in the next, so the compiler waits for it only here.
    sum += held & 0xffff;
    asm volatile("" : "+v"(sum));
    if (tile + 1 < count) copy_async(mine + (tile + 1) * THREADS, &buffers[(tile + 1) & 1][thread]);
    held = buffers[tile & 1][(thread + 1) % THREADS];
    end_stage();
  }
  sums[blockIdx.x * THREADS + thread] = __builtin_convertvector(sum + (held & 0xffff), FloatQuad);
}
