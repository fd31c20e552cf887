// Kernels that depend on how they are loaded and started.
#include <hip/hip_runtime.h>

extern "C" __global__ void indices(unsigned* out) {
  const unsigned group = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  unsigned* mine = out + 3 * (group * blockDim.x * blockDim.y * blockDim.z + thread);
  mine[0] = threadIdx.x + 10 * threadIdx.y + 100 * threadIdx.z;
  mine[1] = blockIdx.x + 10 * blockIdx.y + 100 * blockIdx.z;
  mine[2] = __builtin_amdgcn_grid_size_y() + 100 * gridDim.z;
}

__device__ int primes[4] = {2, 3, 5, 7};
__device__ int* chosen = &primes[2];
__device__ int untouched[32];

extern "C" __global__ void variables(int* out) {
  untouched[threadIdx.x] += *chosen + primes[threadIdx.x % 4];
  out[threadIdx.x] = untouched[threadIdx.x];
}

extern "C" __global__ void scalars(double* out, char a, long b, short c, double d, float e) {
  out[threadIdx.x] = a + b + c + d + e;
}

// One flat instruction, whose lanes point into LDS, scratch and global memory.
extern "C" __global__ void apertures(int* values) {
  __shared__ int shared[32];
  const int t = threadIdx.x;
  int own = 2000 + t;
  shared[t] = 1000 + t;
  int* pointer = t % 3 == 0 ? &shared[t] : t % 3 == 1 ? &own : &values[t];
  asm volatile("" : "+v"(pointer));
  *pointer *= 2;
  values[t] += shared[t] + own;
}

extern "C" __global__ void atomics(const int* values, int* whole, float* real, unsigned long long* wide) {
  const int value = values[blockIdx.x * blockDim.x + threadIdx.x], slot = value & 1;
  atomicAdd(&whole[slot], value);
  atomicMin(&whole[2 + slot], value);
  atomicMax(&whole[4 + slot], value);
  atomicXor(&whole[6 + slot], value);
  atomicInc((unsigned*)&whole[8], 9);
  atomicAdd(&real[slot], float(value));
  atomicAdd(&wide[slot], (unsigned long long)value << 30);
  for (int seen = 0, found; (found = atomicCAS(&whole[9], seen, seen + 3)) != seen;) seen = found;
}

#ifdef REGISTERS
// Holds more values at once than 256 registers can.
extern "C" __global__ __launch_bounds__(32) void crowded(const float* values, float* out) {
  float held[REGISTERS];
#pragma unroll
  for (int i = 0; i < REGISTERS; ++i) held[i] = values[i * 32 + threadIdx.x];
  __builtin_amdgcn_sched_barrier(0);
#pragma unroll
  for (int i = 0; i < REGISTERS; ++i)
    out[i * 32 + threadIdx.x] = held[i] * held[REGISTERS - 1 - i] + held[i * 7 % REGISTERS] * 3.0f;
}
#endif

#ifdef QUADS
// Its first vector result goes to a high register.
using Quad = float __attribute__((ext_vector_type(4)));
extern "C" __global__ __launch_bounds__(32) void crowded_loop(Quad* data, int turns) {
  __shared__ Quad shared[32];
  Quad held[QUADS];
#pragma unroll
  for (int i = 0; i < QUADS; ++i) held[i] = data[i * 32 + threadIdx.x];
  for (int turn = 0; turn < turns; ++turn) {
    shared[threadIdx.x] = held[0];
    held[0] += shared[threadIdx.x ^ turn];
#pragma unroll
    for (int i = 0; i < QUADS; ++i) held[i] += held[(i + 7) % QUADS];
  }
#pragma unroll
  for (int i = 0; i < QUADS; ++i) data[i * 32 + threadIdx.x] = held[i];
}
#endif

extern "C" __global__ void quotients(const float* a, const float* b, float* single, const double* c,
                                     const double* d, double* wide) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  single[2 * i] = a[i] / b[i];
  single[2 * i + 1] = sqrtf(a[i]);
  wide[2 * i] = c[i] / d[i];
  wide[2 * i + 1] = sqrt(c[i]);
}
