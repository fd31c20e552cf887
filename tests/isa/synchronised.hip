// Kernels that are right, written as people write them. Each must be clean at every optimisation level.
#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>

extern "C" __global__ void reduce(const float* in, float* out, int n) {
  __shared__ float partial[256];
  const int t = threadIdx.x, i = blockIdx.x * 256 + t;
  partial[t] = i < n ? in[i] : 0;
  __syncthreads();
  for (int stride = 128; stride > 0; stride /= 2) {
    if (t < stride) partial[t] += partial[t + stride];
    __syncthreads();
  }
  if (t == 0) atomicAdd(out, partial[0]);
}

extern "C" __global__ void tiled_gemm(const __half* a, const __half* b, float* c, int n) {
  __shared__ __half left[16][16], right[16][17];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int k = 0; k < n; k += 16) {
    left[y][x] = a[row * n + k + x];
    right[y][x] = b[(k + y) * n + column];
    __syncthreads();
    for (int j = 0; j < 16; ++j) sum += __half2float(left[y][j]) * __half2float(right[j][x]);
    __syncthreads();
  }
  c[row * n + column] = sum;
}

__device__ __attribute__((noinline)) int exchange(int* shared, int value, int distance) {
  shared[threadIdx.x] = value;
  __syncthreads();
  const int other = int(threadIdx.x) >= distance ? shared[threadIdx.x - distance] : 0;
  __syncthreads();
  return other;
}

__device__ __attribute__((noinline)) int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

extern "C" __global__ void scan_with_calls(int* values) {
  extern __shared__ int shared[];
  int value = fibonacci(values[threadIdx.x]);
  for (int distance = 1; distance < int(blockDim.x); distance *= 2) value += exchange(shared, value, distance);
  values[threadIdx.x] = value;
}

extern "C" __global__ void histogram(const unsigned char* in, unsigned* bins, int n) {
  __shared__ unsigned counts[256];
  for (int i = threadIdx.x; i < 256; i += blockDim.x) counts[i] = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) atomicAdd(&counts[in[i]], 1u);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += blockDim.x) bins[i] = counts[i] + __shfl_xor(counts[i], 1);
}

#if __gfx1250__
using Operand = _Float16 __attribute__((ext_vector_type(16)));
using Sums = float __attribute__((ext_vector_type(8)));
#define MULTIPLY(a, b, c) __builtin_amdgcn_wmma_f32_16x16x32_f16(false, a, false, b, 0, c, false, false)
#elif __gfx1201__
using Operand = _Float16 __attribute__((ext_vector_type(8)));
using Sums = float __attribute__((ext_vector_type(8)));
#define MULTIPLY(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c)
#else
using Operand = _Float16 __attribute__((ext_vector_type(4)));
using Sums = float __attribute__((ext_vector_type(4)));
#define MULTIPLY(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#endif

__device__ __attribute__((noinline)) int clamped(int value, int most) {
  while (value > most) value -= most;
  return value;
}

// EXEC is narrowed in every way that compilers have, and is whole again by the time of the product.
extern "C" __global__ void product_after_branches(const Operand* a, const int* lengths, Sums* c, int n) {
  __shared__ Operand tile[128];
  const int t = threadIdx.x;
  Operand mine = {};
  if (t < n) {
    for (int i = 0; i < lengths[t]; ++i) {
      if (lengths[i] < 0) break;
      if (lengths[i] & t) mine += a[i];
      else c[i][0] = clamped(i, n);
    }
  } else {
    mine = a[lengths[t - n]];
  }
  tile[t] = mine;
  __syncthreads();
  c[t] = MULTIPLY(tile[t], tile[127 - t], c[t]);
}

extern "C" __global__ void product_in_a_loop(const Operand* a, Sums* c, int n) {
  __shared__ Operand tile[128];
  const int t = threadIdx.x;
  Sums sums = {};
  for (int k = 0; k < n; ++k) {
    tile[t] = t + k < n ? a[k * 128 + t] : Operand{};
    __syncthreads();
    sums = MULTIPLY(tile[t], tile[127 - t], sums);
    __syncthreads();
  }
  c[t] = sums;
}
