// The many ways to ask for a launch.
#include "launch.h"

#include <utility>

using namespace hip;

namespace {

// A stack, because an argument of one <<<>>> may launch another kernel.
std::vector<Launch>& call_configurations() {
    thread_local std::vector<Launch> stack;
    return stack;
}

// The compiler's code for <<<>>> pops a configuration, launches, and throws the status away.
thread_local bool is_status_discarded = false;

void note_refusal(Runtime& runtime, const std::string& kernel, const Launch& launch, const Failure& failure) {
    const bool has_work = launch.grid.x && launch.grid.y && launch.grid.z; // An empty input gives an empty grid.
    const bool is_reported = failure.kind != EventKind::none || runtime.fault != hipSuccess;
    if (!has_work || is_reported || std::exchange(thread_errors().has_unread_refusal, true)) return;
    runtime.report.set_unread_refusal(kernel, hipGetErrorName(failure.status));
}

hipError_t launch_kernel(const void* kernel, const Launch& launch) {
    const bool is_unchecked = std::exchange(is_status_discarded, false);
    return api([&](Runtime& runtime) {
        Function* function = nullptr;
        try {
            function = &runtime.modules.kernel(kernel);
            submit_launch(runtime, *function, launch, hipErrorInvalidConfiguration);
        } catch (const Failure& failure) {
            if (is_unchecked) note_refusal(runtime, function ? function->name : "", launch, failure);
            throw;
        }
    });
}

hipError_t launch_function(hipFunction_t function, const Launch& launch) {
    return api([&](Runtime& runtime) {
        submit_launch(runtime, runtime.modules.function(function), launch, hipErrorInvalidValue);
    });
}

hipError_t refuse() {
    return api([](Runtime&) { fail(hipErrorInvalidValue); });
}

// The other attributes only tune performance.
Launch with_attributes(Launch launch, const hipLaunchAttribute* attributes, unsigned count) {
    for (unsigned n = 0; attributes && n < count; n++) {
        const hipLaunchAttributeValue& value = attributes[n].val;
        if (attributes[n].id == hipLaunchAttributeCooperative) launch.is_cooperative = value.cooperative != 0;
        if (attributes[n].id == hipLaunchAttributeClusterDimension) {
            launch.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
        }
    }
    return launch;
}

template <class Submit>
hipError_t between_events(hipEvent_t start, hipEvent_t stop, hipStream_t stream, Submit submit) {
    hipError_t status = start ? hipEventRecord(start, stream) : hipSuccess;
    if (status == hipSuccess) status = submit();
    return status == hipSuccess && stop ? hipEventRecord(stop, stream) : status;
}

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the compiler calls these by name.
hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, hipStream_t stream) {
    call_configurations().push_back({grid, block, shared, stream});
    return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, hipStream_t* stream) {
    if (call_configurations().empty()) return hipErrorMissingConfiguration;
    const Launch launch = call_configurations().back();
    call_configurations().pop_back();
    *grid = launch.grid;
    *block = launch.block;
    *shared = launch.shared_bytes;
    *stream = launch.stream;
    is_status_discarded = true;
    return hipSuccess;
}
// NOLINTEND(bugprone-reserved-identifier)

hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                           hipStream_t stream) {
    return launch_kernel(kernel, {grid, block, shared, stream, arguments});
}

hipError_t hipLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, unsigned shared,
                                      hipStream_t stream) {
    return launch_kernel(kernel, {grid, block, shared, stream, arguments, nullptr, true});
}

hipError_t hipLaunchKernelExC(const hipLaunchConfig_t* config, const void* kernel, void** arguments) {
    if (!config) return refuse();
    const Launch launch{config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream, arguments};
    return launch_kernel(kernel, with_attributes(launch, config->attrs, config->numAttrs));
}

hipError_t hipExtLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                              hipStream_t stream, hipEvent_t start, hipEvent_t stop, int /*flags*/) {
    return between_events(start, stop, stream,
                          [&] { return hipLaunchKernel(kernel, grid, block, arguments, shared, stream); });
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                 hipStream_t stream, void** arguments, void** extra) {
    const dim3 grid(grid_x, grid_y, grid_z), block(block_x, block_y, block_z);
    return launch_function(function, {grid, block, shared, stream, arguments, extra});
}

hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                            unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                            hipStream_t stream, void** arguments) {
    const dim3 grid(grid_x, grid_y, grid_z), block(block_x, block_y, block_z);
    return launch_function(function, {grid, block, shared, stream, arguments, nullptr, true});
}

hipError_t hipDrvLaunchKernelEx(const HIP_LAUNCH_CONFIG* config, hipFunction_t function, void** arguments,
                                void** extra) {
    if (!config) return refuse();
    const dim3 grid(config->gridDimX, config->gridDimY, config->gridDimZ);
    const dim3 block(config->blockDimX, config->blockDimY, config->blockDimZ);
    const Launch launch{grid, block, config->sharedMemBytes, config->hStream, arguments, extra};
    return launch_function(function, with_attributes(launch, config->attrs, config->numAttrs));
}

hipError_t hipExtModuleLaunchKernel(hipFunction_t function, uint32_t threads_x, uint32_t threads_y, uint32_t threads_z,
                                    uint32_t block_x, uint32_t block_y, uint32_t block_z, size_t shared,
                                    hipStream_t stream, void** arguments, void** extra, hipEvent_t start,
                                    hipEvent_t stop, uint32_t /*flags*/) {
    if (!block_x || !block_y || !block_z) return refuse();
    if (threads_x % block_x || threads_y % block_y || threads_z % block_z) {
        return api([](Runtime&) { not_modelled("a grid whose last workgroups are partial"); });
    }
    const dim3 grid(threads_x / block_x, threads_y / block_y, threads_z / block_z), block(block_x, block_y, block_z);
    return between_events(start, stop, stream,
                          [&] { return launch_function(function, {grid, block, shared, stream, arguments, extra}); });
}

// Older headers declare it as a C++ function.
HIP_ENTRY decltype(hipExtModuleLaunchKernel) mangled_module_launch __asm__(
    "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j")
    __attribute__((alias("hipExtModuleLaunchKernel")));
