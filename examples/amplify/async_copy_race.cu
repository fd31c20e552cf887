// The LDS race on an NVIDIA GPU (sm_80 or later): a double-buffered pipeline whose next asynchronous copy
// can overwrite a buffer that a slower warp is still reading.
//
//   async_copy_race BLOCKS THREADS TILES MENDED

#include <cuda_pipeline.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int kTile = 2048;     // Elements.
constexpr int kLaunches = 200;  // Starting CUDA costs far more than a launch, so one process counts many.

__device__ void start_copy(unsigned* buffer, const unsigned* tile) {
  for (int i = 4 * threadIdx.x; i < kTile; i += 4 * blockDim.x) __pipeline_memcpy_async(buffer + i, tile + i, 16);
  __pipeline_commit();
}

// Each warp sums every tile, and so reads what the other warps copied.
__global__ void pipeline(const unsigned* tiles, unsigned* sums, int count, bool mended) {
  __shared__ __align__(16) unsigned buffers[2][kTile];
  unsigned sum = 0;
  start_copy(buffers[0], tiles);
  for (int tile = 0; tile < count; ++tile) {
    if (mended) __syncthreads();  // Every warp has finished reading the buffer that is filled next.
    start_copy(buffers[(tile + 1) % 2], tiles + (tile + 1) % count * kTile);
    __pipeline_wait_prior(1);
    __syncthreads();
    for (int i = threadIdx.x % 32; i < kTile; i += 32) sum += buffers[tile % 2][i];
  }
  __pipeline_wait_prior(0);
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::printf("CUDA cannot run this: %s\n", cudaGetErrorString(error));
  std::exit(2);
}

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fprintf(stderr, "usage: %s BLOCKS THREADS TILES MENDED\n", argv[0]);
    return 2;
  }
  const int blocks = std::atoi(argv[1]), threads = std::atoi(argv[2]), count = std::atoi(argv[3]);
  const bool mended = std::atoi(argv[4]);

  std::vector<unsigned> tiles(count * kTile), sums(blocks * threads), expected(32);
  for (size_t i = 0; i < tiles.size(); ++i) expected[i % 32] += tiles[i] = std::rand();
  const size_t tile_bytes = tiles.size() * sizeof(unsigned), sum_bytes = sums.size() * sizeof(unsigned);
  unsigned *device_tiles, *device_sums;
  check(cudaMalloc(&device_tiles, tile_bytes));
  check(cudaMalloc(&device_sums, sum_bytes));
  check(cudaMemcpy(device_tiles, tiles.data(), tile_bytes, cudaMemcpyHostToDevice));

  int wrong_launches = 0;
  for (int launch = 0; launch < kLaunches; ++launch) {
    check(cudaMemset(device_sums, 0xff, sum_bytes));
    pipeline<<<blocks, threads>>>(device_tiles, device_sums, count, mended);
    check(cudaGetLastError());
    check(cudaMemcpy(sums.data(), device_sums, sum_bytes, cudaMemcpyDeviceToHost));
    bool wrong = false;
    for (size_t i = 0; i < sums.size(); ++i) wrong |= sums[i] != expected[i % 32];
    wrong_launches += wrong;
  }
  std::printf("%d of %d launches gave wrong sums\n", wrong_launches, kLaunches);
  return wrong_launches != 0;
}
