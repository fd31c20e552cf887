// A program is a set of scenarios, and its argument names the one to run. One that returns has passed.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

inline std::map<std::string, void (*)()> scenarios;

#define SCENARIO(name)                                                  \
  static void name();                                                   \
  static const bool name##_is_listed = (scenarios[#name] = name, true); \
  static void name()

#define CHECK(...) ((__VA_ARGS__) ? void() : (printf("line %d: %s\n", __LINE__, #__VA_ARGS__), exit(1)))
#define OK(...) CHECK((__VA_ARGS__) == hipSuccess)

using Ints = std::vector<int>;

inline int* on_device(const Ints& values) {
  int* pointer;
  OK(hipMalloc(&pointer, values.size() * sizeof(int)));
  OK(hipMemcpy(pointer, values.data(), values.size() * sizeof(int), hipMemcpyHostToDevice));
  return pointer;
}

inline Ints on_host(const int* pointer, size_t count) {
  Ints values(count);
  OK(hipMemcpy(values.data(), pointer, count * sizeof(int), hipMemcpyDeviceToHost));
  return values;
}

inline int* pinned(int value) {
  int* pointer;
  OK(hipHostMalloc(&pointer, sizeof(int)));
  *pointer = value;
  return pointer;
}

inline hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, flags));
  return stream;
}

__global__ void add(int* values, int amount) { values[threadIdx.x] += amount; }
__global__ void twice(int* values) { values[threadIdx.x] *= 2; }

int main(int, char** arguments) { scenarios.at(arguments[1])(); }
