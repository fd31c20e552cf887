// One scaled matrix product whose result only the first `lanes` lanes store.
//
// Every lane supplies a part of both operands, so the product has to run before the branch. A compiler that does not
// know the instruction to be convergent sinks it to its only use, where the other lanes are off.
//
// SHAPE is mfma_16x16x128 or mfma_32x32x64 on gfx950, or wmma_16x16x128 on gfx1250.
#include <hip/hip_runtime.h>

template <class T, int count> using Vector = T __attribute__((ext_vector_type(count)));

#if __gfx950__
struct mfma_16x16x128 {
  using Operand = Vector<int, 8>;
  using Sums = Vector<float, 4>;
  __device__ static Sums multiply(Operand a, Operand b, int a_scale, int b_scale) {
    return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a, b, Sums{}, 0, 0, 0, a_scale, 0, b_scale);
  }
};

struct mfma_32x32x64 {
  using Operand = Vector<int, 8>;
  using Sums = Vector<float, 16>;
  __device__ static Sums multiply(Operand a, Operand b, int a_scale, int b_scale) {
    return __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(a, b, Sums{}, 0, 0, 0, a_scale, 0, b_scale);
  }
};
#else
struct wmma_16x16x128 {
  using Operand = Vector<int, 16>;
  using Sums = Vector<float, 8>;
  __device__ static Sums multiply(Operand a, Operand b, int a_scale, int b_scale) {
    return __builtin_amdgcn_wmma_scale_f32_16x16x128_f8f6f4(
        0, a, 0, b, 0, Sums{}, 0, 0, a_scale, 0, 0, b_scale, false, false);
  }
};
#endif

extern "C" __global__ __launch_bounds__(64) void scaled_product(
    const SHAPE::Operand* __restrict a, const SHAPE::Operand* __restrict b, const int* __restrict a_scales,
    const int* __restrict b_scales, SHAPE::Sums* __restrict sums, int lanes) {
  const int lane = threadIdx.x;
  const SHAPE::Sums product = SHAPE::multiply(a[lane], b[lane], a_scales[lane], b_scales[lane]);
  if (lane < lanes) sums[lane] = product;
}
