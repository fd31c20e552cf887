// C = A * B, where A is bf16 and B is quantised: each `group` values down a column of B share one
// E8M0 scale. One wave makes a 16 x 16 tile of C. It scales a slice of B into LDS as bf16, and
// multiplies from there.
//
// B_TYPE is fp4, fp8 or bf16. With MENDED=0 the kernel has two faults, each marked below.
#include <hip/hip_runtime.h>

template <class T, int count> using Vector = T __attribute__((ext_vector_type(count)));
using Eight = Vector<__bf16, 8>;

enum class Type { fp4, fp8, bf16 };
constexpr Type kType = Type::B_TYPE;
constexpr int kBits = kType == Type::fp4 ? 4 : kType == Type::fp8 ? 8 : 16;
constexpr int kTile = 16, kDepth = 32;

// The bits of B's element number `index`.
__device__ unsigned code_at(const uint8_t* b, int index) {
  if (kType == Type::fp4) return b[index / 2] >> index % 2 * 4 & 15;
  if (kType == Type::fp8) return b[index];
  return reinterpret_cast<const uint16_t*>(b)[index];
}

// The conversion takes its scale from lane (own lane % 16) + 16 * kHalf. For fp4, the lower
// 16 lanes read byte 0 of that register and the upper ones byte 1; for fp8 all read byte 0.
template <int kHalf> __device__ Eight convert(Vector<unsigned, 4> codes, unsigned scale) {
  if (kType == Type::fp4) return __builtin_amdgcn_cvt_scale_pk8_bf16_fp4(codes.x, scale, kHalf);
  return __builtin_amdgcn_cvt_scale_pk8_bf16_fp8(codes.xy, scale, kHalf);
}

__device__ Eight dequantise(Vector<unsigned, 4> codes, unsigned scale) {
  if (kType == Type::bf16) return __builtin_bit_cast(Eight, codes) * __bf16(ldexpf(1, scale - 127));
#if MENDED
  scale |= scale << 8;
  return threadIdx.x < 16 ? convert<0>(codes, scale) : convert<1>(codes, scale);
#else
  // First fault: this assumes that each lane reads byte 0 of its own register. For fp4 the upper
  // lanes get 2^-127. For fp8 they get the scale of the lane 16 below, which here is the same one.
  return convert<0>(codes, scale);
#endif
}

extern "C" __global__ __launch_bounds__(32) void scaled_gemm(
    const __bf16* a, const uint8_t* b, const uint8_t* scales, float* c, int depth, int group,
    int a_by_columns, int b_by_columns) {
  __shared__ Eight slice[kTile][kDepth / 8];
  const int rows = gridDim.y * kTile, columns = gridDim.x * kTile;
  const int a_down = a_by_columns ? 1 : depth, a_across = a_by_columns ? rows : 1;
  const int b_down = b_by_columns ? 1 : columns, b_across = b_by_columns ? depth : 1;
  const int top = blockIdx.y * kTile, left = blockIdx.x * kTile;
  const int line = threadIdx.x % kTile, half = threadIdx.x / kTile;

  // Each lane scales 16 values of one column. Where B is wide and stored by columns, neighbouring
  // lanes share a column, so that they read neighbouring bytes.
  const bool in_pairs = kBits == 16 && b_by_columns;
  const int column = in_pairs ? threadIdx.x / 2 : line;
  const int first = 16 * (in_pairs ? threadIdx.x % 2 : half);
  // Second fault: the scales are spread over the lanes in the usual pattern even where B is not.
  const int scale_column = MENDED ? column : line;

  Vector<float, 8> sums = {};
  for (int start = 0; start < depth; start += kDepth) {
    unsigned scale = scales[start / group * columns + left + scale_column];
    for (int run = first; run < first + 16; run += 8) {
      Vector<unsigned, 4> codes = {};
      for (int i = 0; i < 8; ++i) {
        unsigned code = code_at(b, (start + run + i) * b_down + (left + column) * b_across);
        codes[i * kBits / 32] |= code << i * kBits % 32;
      }
      slice[column][run / 8] = dequantise(codes, scale);
    }
    __syncthreads();

    Vector<__bf16, 16> a_fragment, b_fragment;
    for (int i = 0; i < 16; ++i) {
      int k = start + i / 8 * 16 + half * 8 + i % 8;
      a_fragment[i] = a[(top + line) * a_down + k * a_across];
    }
    b_fragment.lo = slice[line][half];
    b_fragment.hi = slice[line][half + 2];
    sums = __builtin_amdgcn_wmma_f32_16x16x32_bf16(false, a_fragment, false, b_fragment, 0, sums,
                                                   false, false);
    __syncthreads();
  }
  for (int i = 0; i < 8; ++i) c[(top + half * 8 + i) * columns + left + line] = sums[i];
}
