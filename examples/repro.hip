// A race that gives a few wrong sums in some runs. Try it with no GPU: regress run repro.hip
//
// The waves read one LDS buffer while asynchronous copies fill the other. Before each barrier, the kernel waits only
// for the copies. A wave's read may then still be pending when its neighbour, past the barrier, refills that buffer.
// To fix it, wait for the reads too: regress run repro.hip --flags=-DDRAIN
#include <hip/hip_runtime.h>

#include <cstdio>
#include <vector>

constexpr int GROUPS = 2, THREADS = 128, TILES = 8;

using Quad = int __attribute__((ext_vector_type(4)));

__device__ void wait_for_lds(short still_pending) __asm("llvm.amdgcn.s.wait.dscnt");

__device__ inline void copy_async(const Quad* from, Quad* to) {
  __builtin_amdgcn_global_load_async_to_lds_b128(
      (__attribute__((address_space(1))) Quad*)from, (__attribute__((address_space(3))) Quad*)to, 0, 0);
}

__device__ inline void end_stage() {
#ifdef DRAIN
  wait_for_lds(0);
#endif
  __builtin_amdgcn_s_wait_asynccnt(0);
  __builtin_amdgcn_s_barrier();
}

// Each thread sums, over its workgroup's tiles, the values that the next thread copied.
__global__ __launch_bounds__(THREADS) void pipeline(const Quad* tiles, Quad* sums, int count) {
  __shared__ Quad buffers[2][THREADS];
  const int thread = threadIdx.x;
  const Quad* mine = tiles + blockIdx.x * count * THREADS + thread;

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
  sums[blockIdx.x * THREADS + thread] = sum + (held & 0xffff);
}

int main() {
  std::vector<Quad> tiles(GROUPS * TILES * THREADS), sums(GROUPS * THREADS);
  for (int i = 0; i < (int)tiles.size(); ++i) tiles[i] = Quad{i, i + 1, i + 2, i + 3};

  Quad *device_tiles, *device_sums;
  (void)hipMalloc(&device_tiles, tiles.size() * sizeof(Quad));
  (void)hipMalloc(&device_sums, sums.size() * sizeof(Quad));
  (void)hipMemcpy(device_tiles, tiles.data(), tiles.size() * sizeof(Quad), hipMemcpyHostToDevice);
  pipeline<<<GROUPS, THREADS>>>(device_tiles, device_sums, TILES);
  (void)hipMemcpy(sums.data(), device_sums, sums.size() * sizeof(Quad), hipMemcpyDeviceToHost);

  int wrong = 0;
  for (int i = 0; i < GROUPS * THREADS; ++i) {
    Quad expected = 0;
    for (int tile = 0; tile < TILES; ++tile) expected += tiles[(i / THREADS * TILES + tile) * THREADS + (i + 1) % THREADS];
    for (int part = 0; part < 4; ++part) wrong += sums[i][part] != expected[part];
  }
  std::printf("%d of %d sums are wrong\n", wrong, GROUPS * THREADS * 4);
  return wrong != 0;
}
