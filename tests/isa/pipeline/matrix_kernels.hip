// Each matrix instruction of the target, in the ways that kernels depend on one, and the other sources of hazards.
#include <hip/hip_runtime.h>

template <class T, int count> using V = T __attribute__((ext_vector_type(count)));
using half = _Float16;
namespace vectors {  // HIP has its own float4 and the like, which the builtins do not take.

template <class To, class From> __device__ To from_bits(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

// A loop of products, a result that feeds the next product, arithmetic on results, and a branch.
#define MATRIX(name, A, B, C, ...)                                                                  \
  extern "C" __global__ __launch_bounds__(64) void name(const A* as, const B* bs, C* cs, int n) {   \
    const int t = threadIdx.x;                                                                      \
    auto product = [t](A a, B b, C c) { return __builtin_amdgcn_##name(__VA_ARGS__); };             \
    C sums = cs[t], other = {};                                                                     \
    for (int i = 0; i < n; ++i) {                                                                   \
      sums = product(as[64 * i + t], bs[64 * i + t], sums);                                         \
      other = product(from_bits<A>(sums), bs[t], other + sums);                                     \
      if (i & 2) cs[64 * i + t] = other;                                                            \
    }                                                                                               \
    C twice = product(as[t], bs[t + 1], product(as[t + 1], bs[t], sums));                           \
    cs[t + 64] = twice * product(as[t + 2], bs[t + 2], other);                                      \
    cs[t] = other;                                                                                  \
  }
#define OF(T, count) using T##count = V<T, count>;
OF(float, 2) OF(float, 4) OF(float, 8) OF(float, 16) OF(float, 32) OF(double, 4) OF(short, 2) OF(short, 4)
OF(int, 2) OF(int, 4) OF(int, 8) OF(int, 16) OF(half, 2) OF(half, 4) OF(half, 8) OF(half, 16) OF(half, 32)

#if __gfx1250__
MATRIX(wmma_f32_16x16x32_f16, half16, half16, float8, 0, a, 0, b, 0, c, 0, 0)
MATRIX(wmma_f16_16x16x32_f16, half16, half16, half8, 0, a, 0, b, 0, c, 0, 0)
MATRIX(wmma_f32_16x16x4_f32, float2, float2, float8, 0, a, 0, b, 0, c, 0, 0)
MATRIX(wmma_f32_16x16x64_fp8_fp8, int8, int8, float8, a, b, 0, c, 0, 0)
MATRIX(wmma_f32_16x16x128_fp8_bf8, int16, int16, float8, a, b, 0, c, 0, 0)
MATRIX(wmma_i32_16x16x64_iu8, int8, int8, int8, 0, a, 0, b, c, 0, 0)
MATRIX(wmma_f32_16x16x128_f8f6f4, int16, int16, float8, 4, a, 4, b, 0, c)
MATRIX(wmma_scale_f32_16x16x128_f8f6f4, int16, int16, float8, 0, a, 2, b, 0, c, 0, 0, t, 0, 0, t, 0, 0)
MATRIX(wmma_f32_32x16x128_f4, int16, int8, float16, a, b, 0, c)
MATRIX(swmmac_f32_16x16x64_f16, half16, half32, float8, 0, a, 0, b, c, t, 0, 0)
#else
MATRIX(mfma_f32_4x4x1f32, float, float, float4, a, b, c, 0, 0, 0)
MATRIX(mfma_f32_16x16x4f32, float, float, float4, a, b, c, 0, 0, 0)
MATRIX(mfma_f32_32x32x2f32, float, float, float16, a, b, c, 0, 0, 0)
MATRIX(mfma_f32_4x4x4f16, half4, half4, float4, a, b, c, 0, 0, 0)
MATRIX(mfma_f32_16x16x4f16, half4, half4, float16, a, b, c, 0, 0, 0)
MATRIX(mfma_f32_32x32x4f16, half4, half4, float32, a, b, c, 0, 0, 0)
MATRIX(mfma_f32_16x16x16f16, half4, half4, float4, a, b, c, 0, 0, 0)
MATRIX(mfma_f32_32x32x8bf16_1k, short4, short4, float16, a, b, c, 0, 0, 0)
MATRIX(mfma_i32_16x16x32_i8, long, long, int4, a, b, c, 0, 0, 0)
MATRIX(mfma_f32_32x32x16_fp8_fp8, long, long, float16, a, b, c, 0, 0, 0)
MATRIX(mfma_f64_4x4x4f64, double, double, double, a, b, c, 0, 0, 0)
MATRIX(mfma_f64_16x16x4f64, double, double, double4, a, b, c, 0, 0, 0)
MATRIX(smfmac_f32_16x16x32_f16, half4, half8, float4, a, b, c, t, 0, 0)
MATRIX(smfmac_f32_32x32x16_f16, half4, half8, float16, a, b, c, t, 0, 0)
#endif
#if __gfx950__
MATRIX(mfma_f32_16x16x32_f16, half8, half8, float4, a, b, c, 0, 0, 0)
MATRIX(mfma_f32_32x32x16_f16, half8, half8, float16, a, b, c, 0, 0, 0)
MATRIX(mfma_scale_f32_16x16x128_f8f6f4, int8, int8, float4, a, b, c, 4, 2, 0, t, 0, t)
MATRIX(mfma_scale_f32_32x32x64_f8f6f4, int8, int8, float16, a, b, c, 0, 4, 0, t, 0, t)
#endif

extern "C" __global__ void across_lanes(int* values, int lane) {
  int x = values[threadIdx.x];
  x += __builtin_amdgcn_update_dpp(0, x * 3, 0x111, 15, 15, true);
  x ^= __builtin_amdgcn_update_dpp(x, x + lane, 0x112, 15, 5, false);
  x += __builtin_amdgcn_readlane(x * x, __builtin_amdgcn_readfirstlane(x) & 31);
#if __gfx950__
  x += __builtin_amdgcn_permlane32_swap(x, x + 1, false, false)[0];
#endif
  values[__builtin_amdgcn_readfirstlane(x)] = x;
}

extern "C" __global__ void narrow_floats(half2* halves, float* floats, int* bytes) {
  const int t = threadIdx.x;
  float x = __builtin_amdgcn_exp2f(floats[t]) * __builtin_amdgcn_rcpf(floats[t + 64]);
  half2 pair = {half(1) / halves[t].x, __builtin_elementwise_sqrt(halves[t].y)};
#if !__gfx1250__
  x = __builtin_amdgcn_fdot2(pair, halves[t + 64], __builtin_amdgcn_fdot2(pair, pair, x, false), false) * x;
#endif
  const int packed = __builtin_amdgcn_cvt_pk_fp8_f32(x, x + 1, bytes[t], true);
  bytes[t] = __builtin_amdgcn_cvt_sr_fp8_f32(x, t, packed, 2) + 1;
  halves[t] = pair * pair;
}

extern "C" __global__ void stores_and_atomics(int4* wide, int* counts, int n) {
  const int t = threadIdx.x;
  int4 value = wide[t];
  for (int i = 0; i < n; ++i, value = value * 3 + i) {
    wide[64 * i + t] = value;
    value.x += __hip_atomic_fetch_add(counts + t, value.y, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    wide[99 * i + t] = value + 1;
  }
}
}  // namespace vectors
