// Uses something from every part of the shipped headers, the way that ordinary kernels do.
#include <hip/hip_runtime.h>
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>

static_assert(sizeof(float3) == 12 && alignof(float3) == 4 && alignof(float4) == 16);
static_assert(sizeof(half) == 2 && alignof(half2) == 4 && sizeof(__hip_bfloat162) == 4);
static_assert(make_int2(1, 2).y == 2 && dim3(4).z == 1);

__constant__ float weights[2] = {1, 2};
__device__ __noinline__ float twice(float x) { return x * weights[1]; }

template <class Half, class Pair> __device__ __forceinline__ void halves(Half* one, Pair* two) {
  Half sum = 0;
  sum += one[1] * one[2] - hexp(one[3]) / __hmax(one[4], Half(1.5f));
  one[0] = sum > one[5] ? __hfma(sum, -sum, __shfl_xor(sum, 1)) : Half(sum * 2.0f);
  two[0] = __hfma2(two[1], two[2] + two[3], h2sqrt(__habs2(two[4])));
  atomicAdd(one, one[6]);
  atomicAdd(two, two[5]);
}

__global__ void __launch_bounds__(256, 2) everything(float4* vectors, half* h, half2* h2,
    __hip_bfloat16* b, __hip_bfloat162* b2, unsigned* words, uint64_t* longs, double* doubles) {
  extern __shared__ __align__(16) float shared[];
  const dim3 thread = threadIdx;
  const size_t index = (blockIdx.y * gridDim.x + hipBlockIdx_x) * blockDim.x + thread.x;
  float x = shared[threadIdx.x] = twice(__ldg(&vectors[index]).x);
  __syncthreads();
  for (int step = warpSize / 2; step; step /= 2) x = max(x, __shfl_down(x, step));
  vectors[index] = 2 * vectors[index] + make_float4(expf(x), __logf(x), std::tanh(x), min(x, FLT_MAX));
  halves(h, h2);
  halves(b, b2);
  h2[9] = __floats2half2_rn(__half2float(h[9]), __bfloat162float(__float2bfloat16(x)));
  atomicInc(words, __popcll(__ballot(x > 0)) + __syncthreads_or(__any(isnan(x))));
  __threadfence();
  atomicCAS(longs, __umul64hi(longs[1], index), __shfl_up_sync(~0ull, longs[2], 1));
  atomicAdd(doubles, pow(doubles[1], 2) + sqrt(2) + log(doubles[2]));
}
