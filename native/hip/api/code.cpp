// Fat binaries, modules, their symbols, and questions about their kernels.
#include "launch.h"

#include <algorithm>
#include <cstring>

using namespace hip;

namespace {

hipFuncAttributes attributes_of(const sim_kernel& kernel) {
    hipFuncAttributes attributes{};
    attributes.binaryVersion = attributes.ptxVersion = 125;
    attributes.localSizeBytes = kernel.scratch_bytes;
    attributes.sharedSizeBytes = kernel.lds_bytes;
    attributes.maxDynamicSharedSizeBytes = static_cast<int>(LDS_BYTES - kernel.lds_bytes);
    attributes.maxThreadsPerBlock = static_cast<int>(kernel.max_block);
    attributes.numRegs = static_cast<int>(kernel.vgprs);
    return attributes;
}

size_t attribute_of(const hipFuncAttributes& all, hipFunction_attribute attribute) {
    switch (attribute) {
    case HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return all.maxThreadsPerBlock;
    case HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return all.sharedSizeBytes;
    case HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return all.localSizeBytes;
    case HIP_FUNC_ATTRIBUTE_NUM_REGS: return all.numRegs;
    case HIP_FUNC_ATTRIBUTE_PTX_VERSION:
    case HIP_FUNC_ATTRIBUTE_BINARY_VERSION: return all.binaryVersion;
    case HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return all.maxDynamicSharedSizeBytes;
    case HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
    case HIP_FUNC_ATTRIBUTE_CACHE_MODE_CA:
    case HIP_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return 0;
    default: not_modelled("hipFuncGetAttribute for attribute " + std::to_string(attribute));
    }
}

hipError_t accept_kernel(const void* kernel) {
    return api([&](Runtime& runtime) { runtime.modules.kernel(kernel); });
}

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the compiler calls these by name.
HIP_ENTRY void* __hipRegisterFatBinary(const void* wrapper) {
    void* module = nullptr;
    registration([&](Runtime& runtime) { module = &runtime.modules.add_fat_binary(wrapper); });
    return module;
}

HIP_ENTRY void __hipUnregisterFatBinary(void* module) {
    registration([&](Runtime& runtime) {
        runtime.scheduler.run_all_that_can();
        // Work that is stuck behind a host function may still need the module.
        if (runtime.scheduler.is_idle()) runtime.modules.remove(runtime.modules.module(module));
    });
}

// The compiler passes more arguments to these three, which the real library ignores too.
HIP_ENTRY void __hipRegisterFunction(Module* module, const void* host_stub, const char* /*unused*/, const char* name) {
    registration([&](Runtime& runtime) { runtime.modules.add_kernel(*module, host_stub, name); });
}

HIP_ENTRY void __hipRegisterVar(Module* module, const void* on_host, const char* /*unused*/, const char* name) {
    registration([&](Runtime& runtime) { runtime.modules.add_variable(on_host, {module, name}); });
}

HIP_ENTRY void __hipRegisterManagedVar(Module* module, void** pointer, const void* initial, const char* name,
                                       size_t bytes) {
    registration([&](Runtime& runtime) {
        *pointer = runtime.memory.allocate(name, bytes, Allocation::Kind::managed, Memory::MANAGED_VARIABLE);
        if (bytes) std::memcpy(*pointer, initial, bytes);
        runtime.modules.add_variable(*pointer, {module, name, *pointer});
    });
}

// Declaring a texture or a surface is no use of one. Binding it is what is reported.
HIP_ENTRY void __hipRegisterTexture() {}
HIP_ENTRY void __hipRegisterSurface() {}
// NOLINTEND(bugprone-reserved-identifier)

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
    return api([&](Runtime& runtime) {
        require(module != nullptr);
        *module = reinterpret_cast<hipModule_t>(&runtime.modules.add_image(image_at(image)));
    });
}

hipError_t hipModuleLoad(hipModule_t* module, const char* path) {
    return api([&](Runtime& runtime) {
        require(module && path);
        const auto image = read_file(path);
        if (!image) fail(hipErrorFileNotFound);
        *module = reinterpret_cast<hipModule_t>(&runtime.modules.add_image(*image));
    });
}

hipError_t hipModuleLoadDataEx(hipModule_t* module, const void* image, unsigned /*count*/, hipJitOption* /*options*/,
                               void** /*values*/) {
    return hipModuleLoadData(module, image);
}

hipError_t hipModuleLoadFatBinary(hipModule_t* module, const void* image) { return hipModuleLoadData(module, image); }

hipError_t hipModuleUnload(hipModule_t module) {
    return api([&](Runtime& runtime) {
        runtime.wait_for_all();
        runtime.modules.remove(runtime.modules.module(module));
    });
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
    return api([&](Runtime& runtime) {
        Function& found = runtime.modules.function_named(runtime.modules.module(module), name);
        checked(function) = reinterpret_cast<hipFunction_t>(&found);
    });
}

hipError_t hipModuleGetGlobal(hipDeviceptr_t* pointer, size_t* bytes, hipModule_t module, const char* name) {
    return api([&](Runtime& runtime) {
        const Allocation& found =
            runtime.modules.variable_named(runtime.modules.module(module), &checked(name), hipErrorNotFound);
        if (pointer) *pointer = found.start;
        if (bytes) *bytes = found.size;
    });
}

hipError_t hipGetSymbolAddress(void** pointer, const void* symbol) {
    return api([&](Runtime& runtime) { checked(pointer) = runtime.modules.variable(symbol).start; });
}

hipError_t hipGetSymbolSize(size_t* bytes, const void* symbol) {
    return api([&](Runtime& runtime) { checked(bytes) = runtime.modules.variable(symbol).size; });
}

hipError_t hipGetFuncBySymbol(hipFunction_t* function, const void* kernel) {
    return api([&](Runtime& runtime) {
        checked(function) = reinterpret_cast<hipFunction_t>(&runtime.modules.kernel(kernel));
    });
}

hipError_t hipFuncGetAttributes(hipFuncAttributes* attributes, const void* kernel) {
    return api([&](Runtime& runtime) { checked(attributes) = attributes_of(*runtime.modules.kernel(kernel).kernel); });
}

hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attribute, hipFunction_t function) {
    return api([&](Runtime& runtime) {
        const hipFuncAttributes all = attributes_of(*runtime.modules.function(function).kernel);
        checked(value) = static_cast<int>(attribute_of(all, attribute));
    });
}

// On AMD's GPUs these are hints.
hipError_t hipFuncSetAttribute(const void* kernel, hipFuncAttribute, int /*value*/) { return accept_kernel(kernel); }
hipError_t hipFuncSetCacheConfig(const void* kernel, hipFuncCache_t /*config*/) { return accept_kernel(kernel); }
hipError_t hipFuncSetSharedMemConfig(const void* kernel, hipSharedMemConfig /*config*/) {
    return accept_kernel(kernel);
}

const char* hipKernelNameRefByPtr(const void* kernel, hipStream_t /*stream*/) {
    const char* name = nullptr;
    api([&](Runtime& runtime) { name = runtime.modules.kernel(kernel).name.c_str(); });
    return name;
}

const char* hipKernelNameRef(hipFunction_t function) { return hipKernelNameRefByPtr(function, nullptr); }

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
    return api([&](Runtime& runtime) {
        require(blocks && threads > 0);
        *blocks = static_cast<int>(blocks_per_unit(*runtime.modules.kernel(kernel).kernel, threads, shared));
    });
}

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel, int threads,
                                                                 size_t shared, unsigned /*flags*/) {
    return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared);
}

// The largest block of those that keep the most threads on the device.
hipError_t hipOccupancyMaxPotentialBlockSize(int* blocks, int* threads, const void* kernel, size_t shared, int limit) {
    return api([&](Runtime& runtime) {
        const sim_kernel& code = *runtime.modules.kernel(kernel).kernel;
        const u32 largest = limit > 0 ? std::min<u32>(limit, code.max_block) : code.max_block;
        u32 best = largest;
        for (u32 size = largest / WAVE_LANES * WAVE_LANES; size; size -= WAVE_LANES) {
            if (size * blocks_per_unit(code, size, shared) > best * blocks_per_unit(code, best, shared)) best = size;
        }
        checked(threads) = static_cast<int>(best);
        checked(blocks) = static_cast<int>(COMPUTE_UNITS * blocks_per_unit(code, best, shared));
    });
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, hipFunction_t function, int threads,
                                                              size_t shared) {
    return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared);
}

hipError_t hipModuleOccupancyMaxPotentialBlockSize(int* blocks, int* threads, hipFunction_t function, size_t shared,
                                                   int limit) {
    return hipOccupancyMaxPotentialBlockSize(blocks, threads, function, shared, limit);
}
