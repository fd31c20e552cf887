// HIP's host API, for C++. docs/hip-runtime.md says what it covers.
#pragma once

#include "detail/api_calls.h"
#include "hip_version.h"

inline hipExtent make_hipExtent(size_t width, size_t height, size_t depth) { return {width, height, depth}; }
inline hipPos make_hipPos(size_t x, size_t y, size_t z) { return {x, y, z}; }
inline hipPitchedPtr make_hipPitchedPtr(void* pointer, size_t pitch, size_t width, size_t height) {
  return {pointer, pitch, width, height};
}

// These take a pointer to any type.
template <class _T> hipError_t hipMalloc(_T** pointer, size_t bytes) { return hipMalloc((void**)pointer, bytes); }
template <class _T> hipError_t hipMallocPitch(_T** pointer, size_t* pitch, size_t width, size_t height) {
  return hipMallocPitch((void**)pointer, pitch, width, height);
}
template <class _T> hipError_t hipMallocManaged(_T** pointer, size_t bytes, unsigned flags = hipMemAttachGlobal) {
  return hipMallocManaged((void**)pointer, bytes, flags);
}
template <class _T> hipError_t hipMallocAsync(_T** pointer, size_t bytes, hipStream_t stream) {
  return hipMallocAsync((void**)pointer, bytes, stream);
}
template <class _T> hipError_t hipHostMalloc(_T** pointer, size_t bytes, unsigned flags = hipHostMallocDefault) {
  return hipHostMalloc((void**)pointer, bytes, flags);
}
template <class _T> hipError_t hipHostAlloc(_T** pointer, size_t bytes, unsigned flags = hipHostAllocDefault) {
  return hipHostAlloc((void**)pointer, bytes, flags);
}

// These take the variable itself.
template <class _T> hipError_t hipGetSymbolAddress(void** pointer, const _T& symbol) {
  return hipGetSymbolAddress(pointer, (const void*)&symbol);
}
template <class _T> hipError_t hipGetSymbolSize(size_t* bytes, const _T& symbol) {
  return hipGetSymbolSize(bytes, (const void*)&symbol);
}
template <class _T>
hipError_t hipMemcpyToSymbol(const _T& symbol, const void* from, size_t bytes, size_t offset = 0,
                             hipMemcpyKind kind = hipMemcpyHostToDevice) {
  return hipMemcpyToSymbol((const void*)&symbol, from, bytes, offset, kind);
}
template <class _T>
hipError_t hipMemcpyFromSymbol(void* to, const _T& symbol, size_t bytes, size_t offset = 0,
                               hipMemcpyKind kind = hipMemcpyDeviceToHost) {
  return hipMemcpyFromSymbol(to, (const void*)&symbol, bytes, offset, kind);
}
template <class _T>
hipError_t hipMemcpyToSymbolAsync(const _T& symbol, const void* from, size_t bytes, size_t offset, hipMemcpyKind kind,
                                  hipStream_t stream = nullptr) {
  return hipMemcpyToSymbolAsync((const void*)&symbol, from, bytes, offset, kind, stream);
}
template <class _T>
hipError_t hipMemcpyFromSymbolAsync(void* to, const _T& symbol, size_t bytes, size_t offset, hipMemcpyKind kind,
                                    hipStream_t stream = nullptr) {
  return hipMemcpyFromSymbolAsync(to, (const void*)&symbol, bytes, offset, kind, stream);
}

// These take the kernel itself.
template <class _Kernel>
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, _Kernel kernel, int threads, size_t shared) {
  return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (const void*)kernel, threads, shared);
}
template <class _Kernel>
hipError_t hipOccupancyMaxPotentialBlockSize(int* blocks, int* threads, _Kernel kernel, size_t shared = 0,
                                             int limit = 0) {
  return hipOccupancyMaxPotentialBlockSize(blocks, threads, (const void*)kernel, shared, limit);
}
template <class _Kernel>
hipError_t hipLaunchCooperativeKernel(_Kernel kernel, dim3 grid, dim3 block, void** arguments, unsigned shared,
                                      hipStream_t stream) {
  return hipLaunchCooperativeKernel((const void*)kernel, grid, block, arguments, shared, stream);
}
template <class... _Parameters, class... _Arguments>
hipError_t hipLaunchKernelEx(const hipLaunchConfig_t* config, void (*kernel)(_Parameters...), _Arguments&&... given) {
  return [&](_Parameters... converted) {
    void* arguments[] = {(void*)&converted..., nullptr};
    return hipLaunchKernelExC(config, (const void*)kernel, arguments);
  }(static_cast<_Arguments&&>(given)...);
}

#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define __REGRESS_LAUNCH(kernel, grid, block, shared, stream, ...) \
  do { kernel<<<(grid), (block), (shared), (stream)>>>(__VA_ARGS__); } while (0)
#define hipLaunchKernelGGL(kernel, ...) __REGRESS_LAUNCH((kernel), __VA_ARGS__)
