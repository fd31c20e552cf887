// -fgpu-default-stream=per-thread turns calls into these, for which the null stream is the thread's own.
#include "runtime.h"

namespace {

hipStream_t or_own(hipStream_t stream) { return stream ? stream : hipStreamPerThread; }

} // namespace

HIP_ENTRY hipError_t hipStreamSynchronize_spt(hipStream_t stream) { return hipStreamSynchronize(or_own(stream)); }
HIP_ENTRY hipError_t hipStreamQuery_spt(hipStream_t stream) { return hipStreamQuery(or_own(stream)); }

HIP_ENTRY hipError_t hipStreamWaitEvent_spt(hipStream_t stream, hipEvent_t event, unsigned flags) {
    return hipStreamWaitEvent(or_own(stream), event, flags);
}

HIP_ENTRY hipError_t hipEventRecord_spt(hipEvent_t event, hipStream_t stream) {
    return hipEventRecord(event, or_own(stream));
}

HIP_ENTRY hipError_t hipMemcpyAsync_spt(void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                                        hipStream_t stream) {
    return hipMemcpyAsync(to, from, bytes, kind, or_own(stream));
}

HIP_ENTRY hipError_t hipMemsetAsync_spt(void* to, int value, size_t bytes, hipStream_t stream) {
    return hipMemsetAsync(to, value, bytes, or_own(stream));
}

HIP_ENTRY hipError_t hipLaunchKernel_spt(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                                         hipStream_t stream) {
    return hipLaunchKernel(kernel, grid, block, arguments, shared, or_own(stream));
}
