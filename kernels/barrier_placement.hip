// The main loop of an mxf4 GEMM, with its barrier in one of two places. Both give the same results.
//
// HIDDEN=1 signals as soon as the wave is done with LDS, and waits after most of the WMMAs, which cover the time
// that the other waves take to arrive. HIDDEN=0 leaves signal and wait at the end, with nothing to cover them.
#include <hip/hip_runtime.h>

template <class T, int count> using Vector = T __attribute__((ext_vector_type(count)));
using Fragment = Vector<int, 8>;  // A lane's 64 fp4 values of one 16 x 128 tile.
using Sums = Vector<float, 8>;

constexpr int kThreads = 128, kWaves = kThreads / 32, kFp4 = 4;

__device__ inline Sums multiply(Fragment a, Fragment b, int a_scales, int b_scales, Sums sums) {
  auto widened = [](Fragment part) {
    return __builtin_shufflevector(part, part, 0, 1, 2, 3, 4, 5, 6, 7, -1, -1, -1, -1, -1, -1, -1, -1);
  };
  return __builtin_amdgcn_wmma_scale_f32_16x16x128_f8f6f4(
      kFp4, widened(a), kFp4, widened(b), 0, sums, 0, 0, a_scales, 0, 0, b_scales, false, false);
}

// The scheduling barriers keep each half where the source has it.
__device__ inline void signal_barrier() {
  __builtin_amdgcn_sched_barrier(0);
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier_signal(-1);
  __builtin_amdgcn_sched_barrier(0);
}

__device__ inline void wait_for_barrier() {
  __builtin_amdgcn_sched_barrier(0);
  __builtin_amdgcn_s_barrier_wait(-1);
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
  __builtin_amdgcn_sched_barrier(0);
}

// Each wave multiplies two tiles of A by the four tiles of B that the workgroup shares through LDS.
// `b` has `steps` + 1 slices, since the last step fetches ahead like the others.
extern "C" __global__ __launch_bounds__(kThreads) void mxf4_loop(
    const Fragment* __restrict a, const Fragment* __restrict b, const int2* __restrict scales,
    Sums* __restrict c, int steps) {
  __shared__ Fragment slices[2][kThreads];
  const int thread = threadIdx.x, lane = thread % 32;
  const int2 scale = scales[thread];
  Sums sums[2][kWaves] = {};

  slices[0][thread] = b[thread];
  __syncthreads();
#pragma nounroll
  for (int step = 0; step < steps; ++step) {
    const Fragment upper = a[2 * step * kThreads + thread], lower = a[(2 * step + 1) * kThreads + thread];
    Fragment shared[kWaves];
    for (int tile = 0; tile < kWaves; ++tile) shared[tile] = slices[step & 1][tile * 32 + lane];
    slices[~step & 1][thread] = b[(step + 1) * kThreads + thread];

    for (int tile = 0; tile < kWaves; ++tile) {
      if (HIDDEN && tile == 1) signal_barrier();
      if (HIDDEN && tile == 3) wait_for_barrier();
      sums[0][tile] = multiply(upper, shared[tile], scale.x, scale.y, sums[0][tile]);
      sums[1][tile] = multiply(lower, shared[tile], scale.x, scale.y, sums[1][tile]);
    }
    if (!HIDDEN) signal_barrier(), wait_for_barrier();
  }
  for (int tile = 0; tile < 2 * kWaves; ++tile) c[tile * kThreads + thread] = sums[tile / kWaves][tile % kWaves];
}
