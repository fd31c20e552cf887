// C = A * B on microscaled operands: each 32 values along K share one E8M0 scale. A is stored by
// rows and B by columns, both packed. Four waves make a 32 x 32 tile of C. While they read one
// slice of K from LDS, async copies bring the next into a second buffer.
//
// TYPE is fp8, fp6, bf6 or fp4. With DRAIN=0 the barrier waits for the copies only, so a wave can
// pass it with reads still pending on the buffer that the other waves are about to overwrite.
#include <hip/hip_runtime.h>

template <class T, int count> using Vector = T __attribute__((ext_vector_type(count)));
using Chunk = Vector<int, 4>;  // What one lane copies at a time.

enum Format { fp8, bf8, fp6, bf6, fp4 };  // Numbered as the instruction numbers them.
constexpr Format kFormat = TYPE;
constexpr int kBits = kFormat == fp4 ? 4 : kFormat >= fp6 ? 6 : 8;
constexpr int kThreads = 128, kTile = 32, kDepth = 128;

// A line is one row of A or one column of B, within a slice. A's lines come first.
constexpr int kLineWords = kDepth * kBits / 32, kLineChunks = kLineWords / 4;
struct alignas(Chunk) Slice {
  int lines[2 * kTile][kLineWords];
};

struct Operand {
  Vector<int, 16> values;
  int scales;
};

__device__ void start_copies(Slice& slice, const Chunk* a, const Chunk* b, int step, int steps) {
  for (int first = 0; first < 2 * kTile * kLineChunks; first += kThreads) {
    int line = (first + threadIdx.x) / kLineChunks, chunk = (first + threadIdx.x) % kLineChunks;
    const Chunk* from = (line < kTile ? a : b) + (line % kTile * steps + step) * kLineChunks + chunk;
    __builtin_amdgcn_global_load_async_to_lds_b128(
        (__attribute__((address_space(1))) Chunk*)from,
        (__attribute__((address_space(3))) Chunk*)&slice.lines[line][4 * chunk], 0, 0);
  }
}

// The two halves of a wave take turns along a line: 16 values each in fp8, and 32 in the others.
__device__ Operand read_operand(const int* line, int half, int scales) {
  constexpr int kRunWords = (kBits == 8 ? 16 : 32) * kBits / 32;
  Operand operand = {{}, scales};
  for (int i = 0; i < kLineWords / 2; ++i)
    operand.values[i] = line[(i / kRunWords * 2 + half) * kRunWords + i % kRunWords];
  return operand;
}

__device__ Vector<float, 8> multiply(Operand a, Operand b, Vector<float, 8> sums) {
  return __builtin_amdgcn_wmma_scale_f32_16x16x128_f8f6f4(
      kFormat, a.values, kFormat, b.values, 0, sums, 0, 0, a.scales, 0, 0, b.scales, false, false);
}

__device__ void pipeline_barrier() {
  if (DRAIN) asm volatile("s_wait_dscnt 0" ::: "memory");
  asm volatile("s_wait_asynccnt 0" ::: "memory");
  __builtin_amdgcn_s_barrier();
  asm volatile("" ::: "memory");
}

extern "C" __global__ __launch_bounds__(kThreads) void mx_gemm(
    const Chunk* a, const Chunk* b, const int* a_scales, const int* b_scales, float* c, int depth) {
  __shared__ Slice slices[2];
  const int steps = depth / kDepth, top = blockIdx.y * kTile, left = blockIdx.x * kTile;
  const int wave = threadIdx.x / 32, half = threadIdx.x / 16 % 2;
  const int row = wave / 2 * 16 + threadIdx.x % 16, column = wave % 2 * 16 + threadIdx.x % 16;
  a += top * steps * kLineChunks, a_scales += (top + row) * steps;
  b += left * steps * kLineChunks, b_scales += (left + column) * steps;

  Operand a_operand = {}, b_operand = {};
  Vector<float, 8> sums = {};
  start_copies(slices[0], a, b, 0, steps);
#pragma nounroll
  for (int step = 0; step < steps; ++step) {
    pipeline_barrier();
    if (step + 1 < steps) start_copies(slices[(step + 1) % 2], a, b, step + 1, steps);
    // The operands are those of the step before, so the compiler's own wait for them lands here,
    // after the barrier.
    sums = multiply(a_operand, b_operand, sums);
    a_operand = read_operand(slices[step % 2].lines[row], half, a_scales[step]);
    b_operand = read_operand(slices[step % 2].lines[kTile + column], half, b_scales[step]);
  }
  sums = multiply(a_operand, b_operand, sums);

  for (int i = 0; i < 8; ++i)
    c[(top + wave / 2 * 16 + half * 8 + i) * gridDim.x * kTile + left + column] = sums[i];
}
