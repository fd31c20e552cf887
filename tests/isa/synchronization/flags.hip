// Workgroup 0 publishes data and raises a flag, which the others wait for. Each kernel but the sound ones has one fault.
#include <hip/hip_runtime.h>

enum Fault { none, narrow_poll, no_acquire, no_release, one_wave_waits };
constexpr int agent = __HIP_MEMORY_SCOPE_AGENT;

template <Fault fault> __device__ void hand_over(int* flag, int* data, int* out) {
  const int t = threadIdx.x;
  if (blockIdx.x == 0) {
    if (fault == one_wave_waits) {
      __hip_atomic_store(data + t, out[t], __ATOMIC_RELAXED, agent);
      __builtin_amdgcn_s_barrier();
    } else {
      data[t] = out[t];
      __syncthreads();
    }
    if (t == 0) __hip_atomic_store(flag, 1, fault >= no_release ? __ATOMIC_RELAXED : __ATOMIC_RELEASE, agent);
    return;
  }
  while (!__hip_atomic_load(flag, __ATOMIC_RELAXED, fault == narrow_poll ? __HIP_MEMORY_SCOPE_WORKGROUP : agent)) {
    __builtin_amdgcn_s_sleep(1);
  }
  if (fault != no_acquire) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  out[t] = data[t];
}

#define KERNEL(name, fault) \
  extern "C" __global__ void name(int* flag, int* data, int* out) { hand_over<fault>(flag, data, out); }
KERNEL(sound, none)
KERNEL(polls_narrowly, narrow_poll)
KERNEL(does_not_acquire, no_acquire)
KERNEL(does_not_release, no_release)
KERNEL(waits_in_one_wave, one_wave_waits)

extern "C" __global__ void sound_lock(int* lock, int* data) {
  if (threadIdx.x == 0) {
    while (__hip_atomic_exchange(lock, 1, __ATOMIC_ACQUIRE, agent)) {}
    data[blockIdx.x % 4] += 1;
    __hip_atomic_store(lock, 0, __ATOMIC_RELEASE, agent);
  }
}

extern "C" __global__ void sound_timed_poll(volatile int* flag, int* data) {
  for (int tries = 0; tries < 100000 && !*flag; ++tries) {}
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  data[threadIdx.x] *= 2;
  *flag = 0;
}

extern "C" __global__ void sound_compare_and_swap(int* largest, const int* data) {
  int seen = *largest;
  while (!__hip_atomic_compare_exchange_strong(largest, &seen, seen * 3, __ATOMIC_RELAXED, __ATOMIC_RELAXED, agent)) {}
  largest[threadIdx.x + 1] = data[threadIdx.x];
}

extern "C" __global__ void sound_reloaded_bound(const int* count, int* out) {
  int sum = 0;
  for (int i = 0; i < count[threadIdx.x]; ++i) {
    sum = sum * 5 + i;
    asm volatile("" ::: "memory");
  }
  out[threadIdx.x] = sum;
}

// The workgroup that finds itself last adds up the results of all.
template <Fault fault> __device__ void sum_in_last(unsigned* done, int* partial, int* out) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = out[blockIdx.x];
    if (fault != no_release) __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    is_last = __hip_atomic_fetch_add(done, 1, __ATOMIC_RELAXED, agent) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  if (fault != no_acquire) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  atomicAdd(out, partial[threadIdx.x]);
}

extern "C" __global__ void sound_last(unsigned* done, int* partial, int* out) { sum_in_last<none>(done, partial, out); }
extern "C" __global__ void last_does_not_acquire(unsigned* done, int* partial, int* out) {
  sum_in_last<no_acquire>(done, partial, out);
}
extern "C" __global__ void last_does_not_release(unsigned* done, int* partial, int* out) {
  sum_in_last<no_release>(done, partial, out);
}

extern "C" __global__ void sound_work_queue(int* next, const int* in, int* out, int tiles) {
  for (int tile; (tile = atomicAdd(next, 1)) < tiles;) out[tile] = in[tile];
}

extern "C" __global__ void sound_append(int* count, int* list, const int* in) {
  list[threadIdx.x] = 0;
  const int slot = atomicAdd(count, 1);
  list[1024 + slot] = in[slot];
}

extern "C" __global__ void sound_reset_by_last(unsigned* done, int* out) {
  out[blockIdx.x] = 1;
  if (threadIdx.x == 0 && atomicAdd(done, 1) == gridDim.x - 1) *done = 0;
}
