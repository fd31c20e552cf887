// Kernels as people write them. everyday.py has their launches and NumPy's answers.
#include <hip/hip_runtime.h>

extern "C" __global__ void reduction(const int* values, int* total, int count) {
  __shared__ int of_waves[32];
  int sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) sum += values[i];
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down(sum, distance);
  if (threadIdx.x % 32 == 0) of_waves[threadIdx.x / 32] = sum;
#ifndef NO_BARRIER
  __syncthreads();
#endif
  if (threadIdx.x < blockDim.x / 32) atomicAdd(total, of_waves[threadIdx.x]);
}

extern "C" __global__ void scan(const int* values, int* sums) {
  extern __shared__ int running[];
  const int t = threadIdx.x, at = blockIdx.x * blockDim.x + t;
  running[t] = values[at];
  __syncthreads();
  for (int distance = 1; distance < blockDim.x; distance *= 2) {
    const int before = t >= distance ? running[t - distance] : 0;
    __syncthreads();
    running[t] += before;
    __syncthreads();
  }
  sums[at] = running[t];
}

extern "C" __global__ void histogram(const unsigned char* values, unsigned* counts, int count) {
  __shared__ unsigned local[64];
  if (threadIdx.x < 64) local[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    atomicAdd(&local[values[i] / 4], 1u);
  __syncthreads();
  if (threadIdx.x < 64) atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

extern "C" __global__ void transpose(const float* from, float* to, int rows, int columns) {
  __shared__ float tile[16][17];
  const int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * 16, left = blockIdx.x * 16;
  if (top + y < rows && left + x < columns) tile[y][x] = from[(top + y) * columns + left + x];
  __syncthreads();
  if (left + y < columns && top + x < rows) to[(left + y) * rows + top + x] = tile[x][y];
}

extern "C" __global__ void sort(float* keys) {
  __shared__ float held[128];
  const unsigned t = threadIdx.x;
  held[t] = keys[blockIdx.x * 128 + t];
  __syncthreads();
  for (unsigned run = 2; run <= 128; run *= 2)
    for (unsigned distance = run / 2; distance > 0; distance /= 2) {
      const unsigned other = t ^ distance;
      if (other > t && (held[t] > held[other]) == ((t & run) == 0)) {
        const float mine = held[t];
        held[t] = held[other];
        held[other] = mine;
      }
      __syncthreads();
    }
  keys[blockIdx.x * 128 + t] = held[t];
}

__constant__ double WEIGHTS[2] = {0.25, 0.125};

extern "C" __global__ void stencil(const double* from, double* to, int size) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  const int z = blockIdx.z * blockDim.z + threadIdx.z;
  if (max(x, max(y, z)) >= size) return;
  const auto at = [&](int i, int j, int k) {
    return min(i, min(j, k)) < 0 || max(i, max(j, k)) >= size ? 0.0 : from[(k * size + j) * size + i];
  };
  const double around =
      at(x - 1, y, z) + at(x + 1, y, z) + at(x, y - 1, z) + at(x, y + 1, z) + at(x, y, z - 1) + at(x, y, z + 1);
  to[(z * size + y) * size + x] = WEIGHTS[0] * at(x, y, z) + WEIGHTS[1] * around;
}

extern "C" __global__ void gemm(const float* a, const float* b, float* c, int columns, int depth) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int start = 0; start < depth; start += 16) {
    a_tile[y][x] = a[row * depth + start + x];
    b_tile[y][x] = b[(start + y) * columns + column];
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  c[row * columns + column] = sum;
}

using Quad = int __attribute__((ext_vector_type(4)));
using GlobalQuad = __attribute__((address_space(1))) Quad;
using SharedQuad = __attribute__((address_space(3))) Quad;

// Reverses each workgroup's part, by asynchronous copies into LDS and out of it.
extern "C" __global__ void reversal(const Quad* from, Quad* to) {
  __shared__ Quad held[128];
  const int t = threadIdx.x, at = blockIdx.x * 128 + t;
  __builtin_amdgcn_global_load_async_to_lds_b128((GlobalQuad*)(from + at), (SharedQuad*)&held[t], 0, 0);
#ifndef NO_ASYNC_WAIT
  __builtin_amdgcn_s_wait_asynccnt(0);
#endif
  __syncthreads();
  __builtin_amdgcn_global_store_async_from_lds_b128((GlobalQuad*)(to + at), (SharedQuad*)&held[127 - t], 0, 0);
}
