// D = A * B + C on one 16 x 16 tile, by one BF16 WMMA, in the form with an f32 and with a bf16 result.
// A is [16][32], B is stored by columns as [16][32], and C and D are [16][16].
#include <hip/hip_runtime.h>

template <class T, int count> using Vector = T __attribute__((ext_vector_type(count)));

constexpr int kTile = 16, kDepth = 32;

// A lane holds half of one row of A, or of one column of B: two runs of 8 that lie 16 apart.
__device__ Vector<__bf16, 16> load_operand(const __bf16* matrix) {
  const __bf16* run = matrix + threadIdx.x % kTile * kDepth + threadIdx.x / kTile * 8;
  Vector<__bf16, 16> fragment;
  for (int i = 0; i < 16; ++i) fragment[i] = run[i / 8 * 16 + i % 8];
  return fragment;
}

// A lane holds 8 rows of one column of C and of D.
__device__ int result_index(int i) {
  return (threadIdx.x / kTile * 8 + i) * kTile + threadIdx.x % kTile;
}

extern "C" __global__ __launch_bounds__(32) void wmma(const __bf16* a, const __bf16* b,
                                                      const float* c, float* d) {
  Vector<float, 8> addend;
  for (int i = 0; i < 8; ++i) addend[i] = c[result_index(i)];
#if BF16_RESULT
  auto result = __builtin_amdgcn_wmma_bf16f32_16x16x32_bf16(
      false, load_operand(a), false, load_operand(b), 0, addend, false, false);
#else
  auto result = __builtin_amdgcn_wmma_f32_16x16x32_bf16(
      false, load_operand(a), false, load_operand(b), 0, addend, false, false);
#endif
  for (int i = 0; i < 8; ++i) d[result_index(i)] = result[i];
}
