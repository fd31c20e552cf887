// Kernels that synchronise through flags, scopes, clusters and barrier objects. `sound` false takes a step out of each.
#include <hip/hip_runtime.h>

#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out, int* work, bool sound)
#define LDS(type, pointer) (__attribute__((address_space(3))) type*)(pointer)
#define GLOBAL(type, pointer) (__attribute__((address_space(1))) type*)(pointer)
#define AGENT __HIP_MEMORY_SCOPE_AGENT
#define WORKGROUP __HIP_MEMORY_SCOPE_WORKGROUP

__device__ int lane() { return threadIdx.x % 32; }
__device__ void keep_order() { asm volatile("" ::: "memory"); }

// The first of two workgroups passes `in` to the second through `work`.
__device__ bool publishes(const int* in, int* work) {
  if (blockIdx.x) return false;
  work[lane()] = in[lane()];
  __hip_atomic_store(work + 64, 1, __ATOMIC_RELEASE, AGENT);
  return true;
}

KERNEL(no_invalidate) {
  if (publishes(in, work)) return;
  while (!__hip_atomic_load(work + 64, __ATOMIC_RELAXED, AGENT)) {}
  if (sound) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  keep_order();
  out[lane()] = work[lane()];
}

KERNEL(narrow_poll) {
  if (publishes(in, work)) return;
  if (sound) {
    while (!__hip_atomic_load(work + 64, __ATOMIC_ACQUIRE, AGENT)) {}
  } else {
    while (!__hip_atomic_load(work + 64 + threadIdx.y, __ATOMIC_ACQUIRE, WORKGROUP)) {}
  }
  out[lane()] = work[lane()];
}

KERNEL(scalar_poll) {
  if (publishes(in, work)) return;
  for (int seen = 0; !seen;) {
    if (sound) asm volatile("s_dcache_inv");
    asm volatile("s_load_b32 %0, %1, 0x100\ns_wait_kmcnt 0" : "=&s"(seen) : "s"(work) : "memory");
  }
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  out[lane()] = work[lane()];
}

// A uniform address, for which the compiler may choose a scalar load.
KERNEL(uniform_read) {
  if (publishes(in, work)) return;
  if (sound) {
    while (!__hip_atomic_load(work + 64, __ATOMIC_ACQUIRE, AGENT)) {}
  }
  out[lane()] = in[lane()] + work[3] - in[3];
}

// The last workgroup to count itself in adds up the parts of all.
KERNEL(last_one_sums) {
  __shared__ bool is_last;
  if (threadIdx.x < 32) work[32 * blockIdx.x + lane()] = blockIdx.x ? 0 : in[lane()];
  if (sound) __threadfence();
  __builtin_amdgcn_s_barrier();
  if (threadIdx.x == 63) is_last = atomicAdd(work + 128, 1) == gridDim.x - 1;
  __syncthreads();
  if (!is_last || threadIdx.x >= 32) return;
  __threadfence();
  out[lane()] = work[lane()] + work[32 + lane()] + work[64 + lane()];
}

KERNEL(flag_in_lds) {
  __shared__ int flag, held[32];
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (threadIdx.x < 32) {
    held[lane()] = in[lane()];
    __hip_atomic_store(&flag, 1, __ATOMIC_RELEASE, WORKGROUP);
    return;
  }
  while (sound && !__hip_atomic_load(&flag, __ATOMIC_ACQUIRE, WORKGROUP)) __builtin_amdgcn_s_sleep(1);
  out[lane()] = held[lane()];
}

KERNEL(compare_and_swap_loop) {
  int* sum = out + lane();
  const int part = blockIdx.x ? 0x5a5a5a5b : in[lane()];  // The output starts as 0xa5a5a5a5.
  if (!sound) return void(*sum += part);
  for (int old = *sum, found; (found = atomicCAS(sum, old, old + part)) != old;) old = found;
}

KERNEL(same_value) {
  __shared__ int held[32];
  held[lane()] = in[lane()] + (sound ? 0 : threadIdx.x / 32);
  __syncthreads();
  out[lane()] = held[lane()];
}

// Each wave writes its own byte of each dword.
KERNEL(neighbouring_bytes) {
  __shared__ unsigned char held[32][4];
  held[lane()][threadIdx.x / 32] = in[lane()] >> threadIdx.x / 32 * 8;
  if (sound) __syncthreads();
  keep_order();
  if (threadIdx.x < 32) out[lane()] = *(int*)held[lane()];
}

KERNEL(cluster_barrier) {
  if (__builtin_amdgcn_cluster_workgroup_flat_id() == 1 && threadIdx.x < 32) work[lane()] = in[lane()];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "cluster");
  if (sound) __builtin_amdgcn_s_cluster_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "cluster");
  if (blockIdx.x == 0 && threadIdx.x >= 32) out[lane()] = work[lane()];
}

// Of three waves, the first and the last meet at a named barrier.
KERNEL(named_barrier) {
  __shared__ int held[32];
  const int wave = __builtin_amdgcn_readfirstlane(threadIdx.x / 32);
  if (wave == 1) return;
  asm volatile("s_barrier_join 2");
  if (wave == 0) held[lane()] = in[lane()];
  asm volatile("s_wait_dscnt 0\ns_mov_b32 m0, 0x20002\ns_barrier_signal m0" ::: "memory");
  if (sound) asm volatile("s_barrier_wait 1" ::: "memory");
  if (wave == 2) out[lane()] = held[lane()];
}

// The first wave copies into LDS and never waits. The copy arrives at a barrier object, whose phase the second polls.
template <bool by_async_copy>
__device__ void hand_over_by_barrier_object(const int* in, int* out, bool sound) {
  __shared__ long barrier;
  __shared__ int held[32];
  if (threadIdx.x == 0) barrier = 31L << 32 | 31;
  __syncthreads();
  if (threadIdx.x < 32 && by_async_copy) {
    __builtin_amdgcn_global_load_async_to_lds_b32(GLOBAL(int, in + lane()), LDS(int, held + lane()), 0, 0);
    __builtin_amdgcn_ds_atomic_async_barrier_arrive_b64(LDS(long, &barrier));
  } else if (threadIdx.x < 32) {
    held[lane()] = in[lane()];
    keep_order();
    __builtin_amdgcn_ds_atomic_barrier_arrive_rtn_b64(LDS(long, &barrier), 1);
  } else {
    while (sound && !(__hip_atomic_load(&barrier, __ATOMIC_RELAXED, WORKGROUP) >> 29 & 1)) {}
    keep_order();
    out[lane()] = held[lane()];
  }
}
KERNEL(barrier_object) { hand_over_by_barrier_object<false>(in, out, sound); }
KERNEL(async_barrier_object) { hand_over_by_barrier_object<true>(in, out, sound); }

extern "C" __global__ void cluster_ids(int* out) {
  out += 4 * (blockIdx.y * gridDim.x + blockIdx.x);
  out[0] = __builtin_amdgcn_cluster_id_x();
  out[1] = __builtin_amdgcn_cluster_id_y();
  out[2] = __builtin_amdgcn_cluster_workgroup_flat_id();
  out[3] = __builtin_amdgcn_cluster_workgroup_max_flat_id();
}
