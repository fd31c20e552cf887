// Sound uses of cooperative groups and clusters. Each must pass under every seed.
#include "scenarios.h"

#include <hip/hip_cooperative_groups.h>

namespace cg = cooperative_groups;

__global__ void rotate_across_blocks(int* values) {
  cg::grid_group grid = cg::this_grid();
  for (int round = 0; round < 3; ++round) {
    const int next = values[(grid.thread_rank() + 64) % grid.size()];
    grid.sync();
    values[grid.thread_rank()] = next;
    grid.sync();
  }
}

__global__ void sum_tiles(int* out) {
  auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  int sum = threadIdx.x;
  for (int step = 8; step; step /= 2) sum += tile.shfl_down(sum, step);
  const int odd_lanes = tile.ballot(threadIdx.x & 1);
  if (tile.thread_rank() == 0) out[tile.meta_group_rank()] = sum + odd_lanes;
  if (threadIdx.x % 3 == 0 && threadIdx.x < 32) {
    cg::coalesced_group active = cg::coalesced_threads();
    const int third = active.shfl(int(threadIdx.x), 2);
    if (active.thread_rank() == 4) out[4] = 10000 * active.size() + 100 * threadIdx.x + third;
  }
}

__global__ void place_in_cluster(int* out) { out[blockIdx.x] = __builtin_amdgcn_cluster_workgroup_id_x(); }

SCENARIO(grid_barrier) {
  Ints initial(256), expected(256);
  for (int n = 0; n < 256; ++n) initial[n] = n, expected[n] = (n + 192) % 256;
  int* values = on_device(initial);
  void* arguments[] = {&values};
  OK(hipLaunchCooperativeKernel(rotate_across_blocks, 4, 64, arguments, 0, nullptr));
  CHECK(on_host(values, 256) == expected);
  CHECK(hipLaunchCooperativeKernel(rotate_across_blocks, 1 << 20, 64, arguments, 0, nullptr) ==
        hipErrorCooperativeLaunchTooLarge);
}

SCENARIO(tiles) {
  int* out = on_device(Ints(5));
  sum_tiles<<<1, 64>>>(out);
  CHECK(on_host(out, 5) == Ints{120 + 0xaaaa, 376 + 0xaaaa, 632 + 0xaaaa, 888 + 0xaaaa, 111206});
}

SCENARIO(clusters) {
  int* out = on_device(Ints(6));
  hipLaunchAttribute cluster{hipLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {3, 1, 1};
  const hipLaunchConfig_t config{6, 1, 0, nullptr, &cluster, 1};
  OK(hipLaunchKernelEx(&config, place_in_cluster, out));
  CHECK(on_host(out, 6) == Ints{0, 1, 2, 0, 1, 2});
}
