// Sums tiles through a ring of N buffers. It is right with SLACK=0. With SLACK=1 it reads a tile that may not be there.
// INDEX chooses how the ring is indexed: 0 by a remainder, 1 by an index that wraps, 2 by a remainder that the code
// after the loop takes of the number of tiles.
#include <hip/hip_runtime.h>
#define GLOBAL(p) (__attribute__((address_space(1))) int*)(p)
#define LDS(p) (__attribute__((address_space(3))) int*)(p)

template <int Count> __device__ void wait_then_barrier() {
#if __gfx1250__
  asm volatile("s_wait_dscnt 0" : : : "memory");
  __builtin_amdgcn_s_wait_asynccnt(Count);
#else
  asm volatile("s_waitcnt vmcnt(%0) lgkmcnt(0)" : : "n"(Count) : "memory");
#endif
  __builtin_amdgcn_s_barrier();
  asm volatile("" ::: "memory");
}

__device__ void copy(const int* from, int* tile) {
#if __gfx1250__
  __builtin_amdgcn_global_load_async_to_lds_b32(GLOBAL(from + threadIdx.x), LDS(tile + threadIdx.x), 0, 0);
#else  // The compiler would wait for a copy that it knows of. The wave's address goes in M0.
  const int address = __builtin_amdgcn_readfirstlane((int)(size_t)LDS(tile + threadIdx.x));
  asm volatile("s_mov_b32 m0, %1\ns_nop 0\nglobal_load_lds_dword %0, off" : : "v"(from + threadIdx.x), "s"(address) : "memory");
#endif
}

extern "C" __global__ __launch_bounds__(128) void ring(const int* in, int* out, int tiles) {
  __shared__ int buffers[N][128];
  if (tiles < N) return;
#pragma unroll
  for (int i = 0; i < N - 1; ++i) copy(in + i * 128, buffers[i]);
  int sum = 0, read = 0, write = N - 1;
  for (int i = 0; i < tiles - (N - 1); ++i) {
    wait_then_barrier<N - 2 + SLACK>();
    copy(in + (i + N - 1) * 128, buffers[INDEX == 1 ? write : (i + N - 1) % N]);
    sum += buffers[INDEX == 1 ? read : i % N][127 - threadIdx.x];
    write = read;
    read = read + 1 == N ? 0 : read + 1;
  }
  if (INDEX == 2) {
    wait_then_barrier<N - 2>();
    sum += buffers[(tiles - (N - 1)) % N][127 - threadIdx.x];
  }
  wait_then_barrier<0>();
  out[threadIdx.x] = sum;
}
