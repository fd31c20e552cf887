// The product of kernels/mfma_convergence.hip, inside a kernel that also scales its operands, keeps row statistics
// in LDS and applies an activation. Clang 22 sinks the MFMA under the last branch.
#include <hip/hip_runtime.h>

template <class T, int count> using Vector = T __attribute__((ext_vector_type(count)));

__device__ inline float activation(float x) { return x * (0.5f + x * (0.3989f - x * x * (0.0665f - x * x * 0.00997f))); }

extern "C" __global__ __launch_bounds__(64) void fused_product(
    const Vector<int, 8>* __restrict a, const Vector<int, 8>* __restrict b, const float* __restrict rows,
    const float* __restrict bias, float* __restrict statistics, Vector<float, 4>* __restrict sums, int width, int lanes) {
  __shared__ float partial[64];
  const int lane = threadIdx.x;
  float largest = 0, total = 0;
  for (int column = 0; column < width; column += 8) {
#pragma unroll
    for (int step = 0; step < 8; ++step) {
      const float value = activation(rows[(blockIdx.x * 64 + lane) * width + column + step] + bias[column + step]);
      largest = __builtin_fmaxf(largest, __builtin_fabsf(value));
      total += value * value;
    }
  }
#pragma unroll
  for (int distance = 32; distance; distance /= 2) {
    partial[lane] = largest;
    __syncthreads();
    largest = __builtin_fmaxf(largest, partial[lane ^ distance]);
    __syncthreads();
  }
  statistics[blockIdx.x * 64 + lane] = total / (largest + 1);

  Vector<int, 8> left = a[lane], right = b[lane];
#pragma unroll
  for (int word = 0; word < 8; ++word) {
    left[word] = (left[word] & 0x7f7f7f7f) ^ (right[7 - word] >> word & 0x01010101);
    right[word] += left[word] * (word + lane);
  }
  const int scale = __builtin_bit_cast(int, largest) >> 23 & 0xff;
  Vector<float, 4> product =
      __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(left, right, Vector<float, 4>{}, 0, 0, 0, scale, 0, 254 - scale);
  if (lane < lanes) {
#pragma unroll
    for (int row = 0; row < 4; ++row) product[row] = activation(product[row] + bias[row]);
    sums[blockIdx.x * 64 + lane] = product;
  }
}
