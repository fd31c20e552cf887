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
