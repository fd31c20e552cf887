// The kernels of the runner contract. Each case launches 32 work-items, unless it says otherwise.
#include <hip/hip_runtime.h>

extern "C" __global__ void add(const int *values, int *results, int amount, int count) {
  if (threadIdx.x < count) results[threadIdx.x] = values[threadIdx.x] + amount;
}

struct Pair { int first, second; };

// A struct that starts on a 4-byte boundary, and padding after the narrow values.
extern "C" __global__ void echo(int word, Pair pair, char byte, long long wide, short half, float real, int *results) {
  int all[] = {word, pair.first, pair.second, byte, (int)wide, (int)(wide >> 32), half, (int)(real * 4)};
  for (int i = 0; i < 8; i++) results[i] = all[i];
}

// For a grid of 2 x 3 x 2 and a block of 4 x 2 x 3. The values pass through dynamic LDS.
extern "C" __global__ void reverse(int *results) {
  extern __shared__ int shared[];
  int size = blockDim.x * blockDim.y * blockDim.z;
  int item = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int start = ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * size;
  shared[item] = start + item;
  __syncthreads();
  results[start + item] = shared[size - 1 - item];
}

extern "C" __global__ void consume(int *values, int *results) {
  results[threadIdx.x] += values[threadIdx.x];
  values[threadIdx.x] = -1;
}

__device__ int launches[32];

extern "C" __global__ void count_launches(int *results) { results[threadIdx.x] = ++launches[threadIdx.x]; }

extern "C" __global__ void stray(int *results, long long index) { results[index] = 1; }

extern "C" __global__ void spin(volatile int *results) {
  while (results[0] == 0) {}
}
