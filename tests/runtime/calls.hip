// Sound uses of HIP, with the results and statuses that its reference gives. Each must pass under every seed.
#include "scenarios.h"

#include <atomic>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

__device__ int counter = 5;
__constant__ int table[4];
__managed__ int both_sides = 7;

__global__ void use_variables() { counter += table[2], both_sides += 1; }
__global__ void __launch_bounds__(64) bounded() {}

__global__ void count_to(volatile int* value, int limit) { while (*value < limit) *value = *value + 1; }

struct Mixed { char small; double wide; };
__global__ void mixed(char first, Mixed second, short third, int* out) {
  *out = first + second.small + int(second.wide) + third;
}

__global__ void reverse_in_dynamic_lds(int* values) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

SCENARIO(device) {
  int count, value;
  hipDeviceProp_t properties;
  OK(hipGetDeviceCount(&count));
  OK(hipGetDeviceProperties(&properties, 0));
  CHECK(count == 1 && std::string(properties.gcnArchName) == "gfx1250" && properties.warpSize == 32);
  OK(hipDeviceGetAttribute(&value, hipDeviceAttributeMaxSharedMemoryPerBlock, 0));
  CHECK(value == 320 * 1024 && value == properties.sharedMemPerBlock);
  CHECK(hipSetDevice(1) == hipErrorInvalidDevice);
  CHECK(hipGetDeviceCount(nullptr) == hipErrorInvalidValue);
  size_t limit;
  OK(hipDeviceSetLimit(hipLimitStackSize, 4096));
  OK(hipDeviceGetLimit(&limit, hipLimitStackSize));
  CHECK(limit == 4096);
}

SCENARIO(last_error) {
  CHECK(hipSetDevice(3) == hipErrorInvalidDevice);
  OK(hipSetDevice(0));
  std::thread([] { OK(hipGetLastError()); }).join();
  CHECK(hipPeekAtLastError() == hipErrorInvalidDevice && hipGetLastError() == hipErrorInvalidDevice);
  OK(hipGetLastError());
  CHECK(std::string(hipGetErrorName(hipErrorInvalidDevice)) == "hipErrorInvalidDevice");
  CHECK(std::string(hipGetErrorString(hipErrorOutOfMemory)) == "out of memory");
}

SCENARIO(allocation) {
  void* pointer = &pointer;
  OK(hipMalloc(&pointer, 0));
  CHECK(pointer == nullptr);
  OK(hipFree(nullptr));
  CHECK(hipMalloc(&pointer, size_t(1) << 50) == hipErrorOutOfMemory);
  size_t before, after, total, size;
  OK(hipMemGetInfo(&before, &total));
  int* values = on_device(Ints(256));
  OK(hipMemGetInfo(&after, &total));
  CHECK(before - after >= 1024 && uintptr_t(values) % 256 == 0);
  OK(hipMemGetAddressRange(&pointer, &size, values + 9));
  CHECK(pointer == values && size == 1024);
  CHECK(hipFree(values + 1) == hipErrorInvalidValue);
  OK(hipFree(values));
  CHECK(hipFree(values) == hipErrorInvalidValue);
}

SCENARIO(kinds_of_memory) {
  const auto type_of = [](void* pointer) {
    hipPointerAttribute_t attributes;
    OK(hipPointerGetAttributes(&attributes, pointer));
    return attributes.type;
  };
  int *host = pinned(1), *managed, *pooled, own = 3;
  OK(hipMallocManaged(&managed, 4));
  OK(hipMallocAsync(&pooled, 4, nullptr));
  *managed = 2;
  CHECK(type_of(host) == hipMemoryTypeHost && type_of(managed) == hipMemoryTypeManaged);
  CHECK(type_of(pooled) == hipMemoryTypeDevice && type_of(&own) == hipMemoryTypeUnregistered);
  OK(hipHostRegister(&own, 4, hipHostRegisterDefault));
  CHECK(hipHostRegister(&own, 4, hipHostRegisterDefault) == hipErrorHostMemoryAlreadyRegistered);
  for (int* each : {host, managed, &own, pooled}) twice<<<1, 1>>>(each);
  OK(hipFreeAsync(pooled, nullptr));
  OK(hipDeviceSynchronize());
  CHECK(*host == 2 && *managed == 4 && own == 6);
  OK(hipHostUnregister(&own));
  CHECK(hipHostUnregister(&own) == hipErrorHostMemoryNotRegistered);
  OK(hipHostFree(host));
}

SCENARIO(copies_and_fills) {
  int *first = on_device({1, 2, 3, 4}), *second = on_device({0, 0, 0, 0}), five[5];
  OK(hipMemcpy(second + 1, first, 8, hipMemcpyDefault));
  OK(hipMemsetD32(first + 1, 9, 3));
  OK(hipMemset(second + 3, 1, 2));
  CHECK(on_host(first, 4) == Ints{1, 9, 9, 9} && on_host(second, 4) == Ints{0, 1, 2, 0x101});
  CHECK(hipMemcpy(five, first, sizeof five, hipMemcpyDeviceToHost) == hipErrorInvalidValue);
  CHECK(hipMemset(first + 1, 0, 16) == hipErrorInvalidValue);
  CHECK(hipMemcpy(nullptr, first, 4, hipMemcpyDeviceToHost) == hipErrorInvalidValue);
  OK(hipFree(first));
  CHECK(hipMemcpy(second, first, 4, hipMemcpyDeviceToDevice) == hipErrorInvalidValue);
}

SCENARIO(pitched_copies) {
  char text[] = "abcdefghijkl", back[] = "....";
  hipPitchedPtr box;
  OK(hipMalloc3D(&box, make_hipExtent(3, 2, 2)));
  OK(hipMemcpy2D(box.ptr, box.pitch, text, 3, 3, 4, hipMemcpyHostToDevice));
  OK(hipMemset2D((char*)box.ptr + 2, box.pitch, '-', 1, 2));
  hipMemcpy3DParms copy{};
  copy.srcPtr = box, copy.srcPos = make_hipPos(1, 1, 0), copy.extent = make_hipExtent(2, 1, 2);
  copy.dstPtr = make_hipPitchedPtr(back, 2, 2, 1), copy.kind = hipMemcpyDeviceToHost;
  OK(hipMemcpy3D(&copy));
  CHECK(std::string(back) == "e-kl");
  CHECK(hipMemcpy2D(box.ptr, box.pitch, text, 2, 3, 2, hipMemcpyHostToDevice) == hipErrorInvalidPitchValue);
}

SCENARIO(variables) {
  int ten = 10, result, *address;
  size_t size;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(table), &ten, 4, 8));
  CHECK(both_sides++ == 7);
  use_variables<<<1, 1>>>();
  OK(hipMemcpyFromSymbol(&result, HIP_SYMBOL(counter), 4));
  CHECK(result == 15 && both_sides == 9);
  OK(hipGetSymbolSize(&size, HIP_SYMBOL(table)));
  OK(hipGetSymbolAddress((void**)&address, HIP_SYMBOL(counter)));
  twice<<<1, 1>>>(address);
  CHECK(size == 16 && on_host(address, 1) == Ints{30});
  CHECK(hipMemcpyToSymbol(HIP_SYMBOL(table), &ten, 4, 14) == hipErrorInvalidValue);
  CHECK(hipMemcpyToSymbol(HIP_SYMBOL(result), &ten, 4) == hipErrorInvalidSymbol);
  OK(hipDeviceReset());
  OK(hipMemcpyFromSymbol(&result, HIP_SYMBOL(counter), 4));
  CHECK(result == 5);
}

SCENARIO(launches) {
  int* values = on_device({1, 2, 3});
  hipLaunchKernelGGL(reverse_in_dynamic_lds, 1, 3, 12, 0, values);
  mixed<<<1, 1>>>(1, {20, 300.0}, 4000, values + 1);
  CHECK(on_host(values, 3) == Ints{3, 4321, 1});
  twice<<<1, 2048>>>(values);
  CHECK(hipGetLastError() == hipErrorInvalidConfiguration);
  twice<<<0, 1>>>(values);
  CHECK(hipGetLastError() == hipErrorInvalidConfiguration);
  twice<<<1, 1, 1 << 20>>>(values);
  CHECK(hipGetLastError() == hipErrorInvalidValue);
  bounded<<<1, 128>>>();
  CHECK(hipGetLastError() == hipErrorLaunchFailure);
  CHECK(hipLaunchKernel(values, 1, 1, nullptr, 0, nullptr) == hipErrorInvalidDeviceFunction);
  int blocks, threads;
  OK(hipOccupancyMaxPotentialBlockSize(&blocks, &threads, bounded));
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, twice, 64, 100 * 1024));
  CHECK(threads == 64 && blocks == 3);
}

SCENARIO(streams_that_wait_for_each_other) {
  int* value = on_device({1});
  hipStream_t first = new_stream(), second = new_stream(), blocking = new_stream(hipStreamDefault);
  hipEvent_t event;
  OK(hipEventCreate(&event));
  add<<<1, 1, 0, first>>>(value, 2);
  OK(hipEventRecord(event, first));
  OK(hipStreamWaitEvent(second, event, 0));
  twice<<<1, 1, 0, second>>>(value);
  while (hipStreamQuery(second) == hipErrorNotReady) {}
  add<<<1, 1>>>(value, 1);
  twice<<<1, 1, 0, blocking>>>(value);
  CHECK(on_host(value, 1) == Ints{14});
  OK(hipGetLastError());
  OK(hipStreamDestroy(first));
  CHECK(hipStreamSynchronize(first) == hipErrorContextIsDestroyed);
}

SCENARIO(a_long_kernel_is_not_ready_at_once) {
  hipStream_t busy = new_stream(hipStreamDefault), idle = new_stream();
  int* value = pinned(0);
  count_to<<<1, 1, 0, busy>>>(value, 10000);
  CHECK(hipStreamQuery(busy) == hipErrorNotReady && hipStreamQuery(nullptr) == hipErrorNotReady);
  OK(hipStreamQuery(idle));
  while (hipStreamQuery(nullptr) == hipErrorNotReady) {}
  OK(hipStreamQuery(busy));
  CHECK(*value == 10000);
}

SCENARIO(events) {
  hipEvent_t start, stop, untimed;
  float milliseconds;
  OK(hipEventCreate(&start));
  OK(hipEventCreate(&stop));
  OK(hipEventCreateWithFlags(&untimed, hipEventDisableTiming));
  OK(hipEventQuery(start));
  CHECK(hipEventElapsedTime(&milliseconds, start, stop) == hipErrorInvalidHandle);
  int* value = pinned(4);
  OK(hipEventRecord(start));
  twice<<<1, 1>>>(value);
  OK(hipEventRecord(untimed));
  OK(hipEventRecord(stop));
  OK(hipEventSynchronize(stop));
  OK(hipEventElapsedTime(&milliseconds, start, stop));
  CHECK(*value == 8 && milliseconds > 0);
  CHECK(hipEventElapsedTime(&milliseconds, start, untimed) == hipErrorInvalidHandle);
}

SCENARIO(host_functions_and_values) {
  int *value = pinned(1), *gate = pinned(0);
  hipStream_t stream = new_stream();
  OK(hipStreamWaitValue32(stream, gate, 1, hipStreamWaitValueEq, ~0u));
  twice<<<1, 1, 0, stream>>>(value);
  OK(hipLaunchHostFunc(stream, [](void* data) { *(int*)data += 1; }, value));
  twice<<<1, 1, 0, stream>>>(value);
  OK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t status, void* data) { *(int*)data += 1 + status; }, value, 0));
  CHECK(hipStreamQuery(stream) == hipErrorNotReady && *value == 1);
  OK(hipStreamWriteValue32(new_stream(), gate, 1, 0));
  OK(hipStreamSynchronize(stream));
  CHECK(*value == 7);
}

SCENARIO(a_host_function_that_blocks_and_a_host_that_polls) {
  static std::atomic<bool> is_released;
  volatile int* value = pinned(1);
  OK(hipLaunchHostFunc(nullptr, [](void*) { while (!is_released) usleep(100); }, nullptr));
  twice<<<1, 1>>>((int*)value);
  CHECK(*value == 1);
  is_released = true;
  while (*value != 2) usleep(100);
}

SCENARIO(several_threads) {
  std::vector<std::thread> threads;
  for (int number = 0; number < 4; ++number) {
    threads.emplace_back([=] {
      int* value = pinned(0);
      for (int round = 0; round < 100; ++round) add<<<1, 1, 0, hipStreamPerThread>>>(value, number);
      OK(hipStreamSynchronize(hipStreamPerThread));
      CHECK(*value == 100 * number);
    });
  }
  for (std::thread& each : threads) each.join();
}

SCENARIO(forking) {
  int *value = on_device({1}), status;
  twice<<<1, 1>>>(value);
  OK(hipDeviceSynchronize());
  const bool is_child = fork() == 0;
  add<<<1, 1>>>(value, is_child ? 10 : 20);
  CHECK(on_host(value, 1) == Ints{is_child ? 12 : 22});
  if (!is_child) CHECK(wait(&status) > 0 && status == 0 && wait(&status) == -1);
}
