// AMD's launches that record events.
#pragma once

#include "hip_runtime.h"

template <class... _Parameters, class... _Arguments>
void hipExtLaunchKernelGGL(void (*kernel)(_Parameters...), dim3 grid, dim3 block, uint32_t shared, hipStream_t stream,
                           hipEvent_t start, hipEvent_t stop, uint32_t flags, _Arguments... given) {
  [&](_Parameters... converted) {
    void* arguments[] = {(void*)&converted..., nullptr};
    hipExtLaunchKernel((const void*)kernel, grid, block, arguments, shared, stream, start, stop, flags);
  }(given...);
}
