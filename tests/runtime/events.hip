// Programs that print, that go wrong, or that ask for what is not modelled. Few of them check anything themselves.
#include "scenarios.h"

#include <cassert>
#include <csignal>
#include <unistd.h>

#define FORMAT "%d|%5u|%-4x|%lld|%.2f|%e|%c|%s|%.*s|%*d|100%%|%hhd|%p|%s\n"
#define VALUES -3, 7u, 255, -(1ll << 40), 1.5f, 1e100, 'c', "exactly8", 2, "cut", 4, 1, 300, (void*)16, ""

__global__ void print_formats() { printf(FORMAT, VALUES); }
__global__ void print_places() { if (threadIdx.x % 5 == 0) printf("%d.%d\n", blockIdx.x, threadIdx.x); }
__global__ void insist(int* value) { assert(*value == 1); }
__global__ void spin(volatile int* flag) { while (!*flag) {} }
__global__ void count_to(volatile int* value, int limit) { while (*value < limit) *value = *value + 1; }

__global__ void lacks_a_barrier(int* values) {
  __shared__ int staged[128];
  staged[threadIdx.x] = threadIdx.x;
  __builtin_amdgcn_wave_barrier();
  values[threadIdx.x] = staged[127 - threadIdx.x];
}

static void print_value(const int* value) { printf("%d\n", *value); }

SCENARIO(formats) {
  printf(FORMAT, VALUES);
  print_formats<<<1, 1>>>();
}

SCENARIO(places) { print_places<<<3, 70>>>(); }

SCENARIO(assertion) {
  insist<<<1, 1>>>(on_device({0}));
  CHECK(hipDeviceSynchronize() == hipErrorAssert);
}

SCENARIO(stray_write_that_nothing_waits_for) { twice<<<1, 3>>>(on_device({1, 2})); }

SCENARIO(use_after_free) {
  int* value = on_device({1});
  OK(hipFree(value));
  twice<<<1, 1>>>(value);
  CHECK(hipDeviceSynchronize() == hipErrorIllegalAddress && hipMalloc(&value, 4) == hipErrorIllegalAddress);
  CHECK(hipGetLastError() == hipErrorIllegalAddress && hipGetLastError() == hipErrorIllegalAddress);
  raise(SIGKILL);
}

SCENARIO(spin_on_device_memory) { spin<<<1, 1>>>(on_device({0})); }

SCENARIO(spin_on_host_memory) {
  spin<<<1, 1>>>(pinned(0));
  CHECK(hipDeviceSynchronize() == hipErrorNotSupported);
  OK(hipDeviceSynchronize());
}

SCENARIO(long_kernel) { count_to<<<1, 1>>>(on_device({0}), 1 << 30); }

SCENARIO(graph) {
  for (int n = 0; n < 3; ++n) CHECK(hipStreamBeginCapture(nullptr, hipStreamCaptureModeGlobal) == hipErrorNotSupported);
}

SCENARIO(race_in_two_tests) {
  int* values = on_device(Ints(128));
  for (const char* test : {"first", "second"}) {
    printf("start %s\n", test);
    for (int n = 0; n < 5; ++n) lacks_a_barrier<<<1, 128>>>(values);
    OK(hipDeviceSynchronize());
  }
}

SCENARIO(race_that_a_later_test_waits_for) {
  printf("start first\n");
  lacks_a_barrier<<<1, 128>>>(on_device(Ints(128)));
  printf("start second\n");
  OK(hipDeviceSynchronize());
}

// Each of these prints 2 if the work happens in the order of its calls.
SCENARIO(missing_synchronisation) {
  int* value = pinned(1);
  twice<<<1, 1>>>(value);
  print_value(value);
}

SCENARIO(missing_event) {
  int* value = pinned(0);
  add<<<1, 1, 0, new_stream()>>>(value, 1);
  twice<<<1, 1, 0, new_stream()>>>(value);
  OK(hipDeviceSynchronize());
  print_value(value);
}

SCENARIO(source_reused_too_soon) {
  int *source = pinned(2), *target = on_device({0});
  OK(hipMemcpyAsync(target, source, 4, hipMemcpyHostToDevice, nullptr));
  *source = 3;
  print_value(on_host(target, 1).data());
}

SCENARIO(memset_before_a_nonblocking_stream) {
  int* value = on_device({9});
  OK(hipMemset(value, 0, 4));
  add<<<1, 1, 0, new_stream()>>>(value, 2);
  OK(hipDeviceSynchronize());
  print_value(on_host(value, 1).data());
}
