// Allocating, freeing and describing memory.
#include "runtime.h"

using namespace hip;

namespace {

using AllocationKind = Allocation::Kind;

constexpr size_t PITCH_ALIGNMENT = 256;

hipError_t allocate(const char* call, void** pointer, size_t bytes, AllocationKind kind, unsigned flags = 0) {
    return api([&](Runtime& runtime) {
        checked(pointer) = nullptr;
        *pointer = runtime.memory.allocate(call, bytes, kind, flags);
    });
}

void require_allocated(const Runtime& runtime, const void* pointer) {
    const Allocation* found = runtime.memory.starting_at(pointer);
    require(found && found->kind != AllocationKind::registered && found->kind != AllocationKind::variable);
}

const Allocation& allocation_at(const Runtime& runtime, const void* pointer,
                                hipError_t if_none = hipErrorInvalidValue) {
    const Allocation* found = runtime.memory.holding(pointer);
    if (!found) fail(if_none);
    return *found;
}

hipMemoryType memory_type(const Allocation& allocation) {
    if (allocation.kind == AllocationKind::managed) return hipMemoryTypeManaged;
    return allocation.is_on_host() ? hipMemoryTypeHost : hipMemoryTypeDevice;
}

template <class T>
void put(void* place, T value) {
    checked(static_cast<T*>(place)) = value;
}

hipMemPool_t default_pool() {
    static char pool;
    return reinterpret_cast<hipMemPool_t>(&pool);
}

} // namespace

hipError_t hipMalloc(void** pointer, size_t bytes) {
    return allocate(__func__, pointer, bytes, AllocationKind::device);
}

hipError_t hipExtMallocWithFlags(void** pointer, size_t bytes, unsigned flags) {
    return allocate(__func__, pointer, bytes, AllocationKind::device, flags);
}

hipError_t hipMalloc3D(hipPitchedPtr* pointer, hipExtent extent) {
    return api([&](Runtime& runtime) {
        const size_t pitch = (extent.width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT * PITCH_ALIGNMENT;
        size_t bytes = 0;
        require(pitch >= extent.width && !__builtin_mul_overflow(pitch, extent.height, &bytes) &&
                !__builtin_mul_overflow(bytes, extent.depth, &bytes));
        hipPitchedPtr& result = checked(pointer);
        result = {runtime.memory.allocate("pitched", bytes, AllocationKind::device), pitch, extent.width,
                  extent.height};
    });
}

hipError_t hipMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
    hipPitchedPtr result{};
    const hipError_t status = hipMalloc3D(pointer && pitch ? &result : nullptr, {width, height, 1});
    if (pointer) *pointer = result.ptr;
    if (pitch) *pitch = result.pitch;
    return status;
}

hipError_t hipMallocManaged(void** pointer, size_t bytes, unsigned flags) {
    const bool is_valid = bytes && (flags == hipMemAttachGlobal || flags == hipMemAttachHost);
    return allocate(__func__, is_valid ? pointer : nullptr, bytes, AllocationKind::managed, flags);
}

hipError_t hipMallocAsync(void** pointer, size_t bytes, hipStream_t stream) {
    return hipMallocFromPoolAsync(pointer, bytes, default_pool(), stream);
}

hipError_t hipMallocFromPoolAsync(void** pointer, size_t bytes, hipMemPool_t pool, hipStream_t stream) {
    return api([&](Runtime& runtime) {
        require(pointer && pool == default_pool());
        runtime.scheduler.stream(stream);
        *pointer = runtime.memory.allocate("hipMallocAsync", bytes, AllocationKind::device);
    });
}

hipError_t hipHostMalloc(void** pointer, size_t bytes, unsigned flags) {
    return allocate(__func__, pointer, bytes, AllocationKind::pinned, flags);
}

hipError_t hipHostAlloc(void** pointer, size_t bytes, unsigned flags) { return hipHostMalloc(pointer, bytes, flags); }
hipError_t hipMallocHost(void** pointer, size_t bytes) { return hipHostMalloc(pointer, bytes, 0); }
HIP_ENTRY hipError_t hipMemAllocHost(void** pointer, size_t bytes) { return hipHostMalloc(pointer, bytes, 0); }

HIP_ENTRY hipError_t hipExtHostAlloc(void** pointer, size_t bytes, unsigned flags) {
    return hipHostMalloc(pointer, bytes, flags);
}

// Freeing waits for the whole device.
hipError_t hipFree(void* pointer) {
    return api([&](Runtime& runtime) {
        if (!pointer) return;
        require_allocated(runtime, pointer);
        runtime.wait_for_all();
        runtime.memory.release(pointer);
    });
}

hipError_t hipHostFree(void* pointer) { return hipFree(pointer); }
hipError_t hipFreeHost(void* pointer) { return hipFree(pointer); }

hipError_t hipFreeAsync(void* pointer, hipStream_t stream) {
    return api([&](Runtime& runtime) {
        Stream& queue = runtime.scheduler.stream(stream);
        if (!pointer) return;
        require_allocated(runtime, pointer);
        runtime.submit(queue, {.action = [&runtime, pointer] { runtime.memory.release(pointer); }});
    });
}

hipError_t hipHostRegister(void* pointer, size_t bytes, unsigned flags) {
    return api([&](Runtime& runtime) {
        require(pointer && bytes);
        require(runtime.memory.add_registered("registered host memory", pointer, bytes, flags),
                hipErrorHostMemoryAlreadyRegistered);
    });
}

hipError_t hipHostUnregister(void* pointer) {
    return api([&](Runtime& runtime) {
        require(pointer != nullptr);
        const Allocation* found = runtime.memory.starting_at(pointer);
        require(found && found->kind == AllocationKind::registered, hipErrorHostMemoryNotRegistered);
        runtime.wait_for_all();
        runtime.memory.release(pointer);
    });
}

hipError_t hipHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
    return api([&](Runtime& runtime) {
        allocation_at(runtime, on_host);
        checked(on_device) = on_host;
    });
}

hipError_t hipHostGetFlags(unsigned* flags, void* pointer) {
    return api([&](Runtime& runtime) {
        require(allocation_at(runtime, pointer).is_on_host());
        checked(flags) = allocation_at(runtime, pointer).flags;
    });
}

hipError_t hipMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
    return api([&](Runtime& runtime) {
        if (free_bytes) *free_bytes = runtime.memory.free_bytes();
        if (total_bytes) *total_bytes = DEVICE_MEMORY_BYTES;
    });
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t* start, size_t* bytes, hipDeviceptr_t pointer) {
    return api([&](Runtime& runtime) {
        const Allocation& found = allocation_at(runtime, pointer, hipErrorNotFound);
        if (start) *start = found.start;
        if (bytes) *bytes = found.size;
    });
}

hipError_t hipMemPtrGetInfo(void* pointer, size_t* bytes) {
    return api([&](Runtime& runtime) { checked(bytes) = pointer ? allocation_at(runtime, pointer).size : 0; });
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
    return api([&](Runtime& runtime) {
        constexpr int NO_DEVICE = -2;
        checked(attributes) = {hipMemoryTypeUnregistered, NO_DEVICE, nullptr, nullptr, 0, 0};
        const Allocation* found = runtime.memory.holding(pointer);
        if (!found) return;
        void* address = const_cast<void*>(pointer);
        *attributes = {memory_type(*found),
                       0,
                       address,
                       found->is_on_device() ? nullptr : address,
                       found->kind == AllocationKind::managed,
                       found->flags};
    });
}

hipError_t hipPointerGetAttribute(void* value, hipPointer_attribute attribute, hipDeviceptr_t pointer) {
    return api([&](Runtime& runtime) {
        const Allocation& found = allocation_at(runtime, pointer);
        switch (attribute) {
        case HIP_POINTER_ATTRIBUTE_MEMORY_TYPE: return put(value, memory_type(found));
        case HIP_POINTER_ATTRIBUTE_HOST_POINTER: require(!found.is_on_device()); [[fallthrough]];
        case HIP_POINTER_ATTRIBUTE_DEVICE_POINTER: return put(value, pointer);
        case HIP_POINTER_ATTRIBUTE_IS_MANAGED: return put(value, found.kind == AllocationKind::managed);
        case HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return put(value, 0);
        case HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR: return put(value, found.start);
        case HIP_POINTER_ATTRIBUTE_RANGE_SIZE: return put(value, found.size);
        case HIP_POINTER_ATTRIBUTE_MAPPED: return put(value, true);
        default: not_modelled("hipPointerGetAttribute for attribute " + std::to_string(attribute));
        }
    });
}

// Memory has one home here, so advice about where it should be changes nothing.
hipError_t hipMemAdvise(const void* pointer, size_t bytes, hipMemoryAdvise /*advice*/, int device) {
    return api([&](Runtime& runtime) {
        require(bytes && bytes <= allocation_at(runtime, pointer).bytes_from(pointer));
        if (device != hipCpuDeviceId) require_device(device);
    });
}

hipError_t hipMemPrefetchAsync(const void* pointer, size_t bytes, int device, hipStream_t /*stream*/) {
    return hipMemAdvise(pointer, bytes, hipMemAdviseSetPreferredLocation, device);
}

hipError_t hipStreamAttachMemAsync(hipStream_t /*stream*/, void* pointer, size_t /*bytes*/, unsigned /*flags*/) {
    return api([&](Runtime& runtime) { allocation_at(runtime, pointer); });
}

hipError_t hipDeviceGetDefaultMemPool(hipMemPool_t* pool, int device) {
    return api([&](Runtime&) {
        require_device(device);
        checked(pool) = default_pool();
    });
}

hipError_t hipDeviceGetMemPool(hipMemPool_t* pool, int device) { return hipDeviceGetDefaultMemPool(pool, device); }

// The pool keeps nothing that has been freed, so there is nothing to tune or trim.
hipError_t hipMemPoolSetAttribute(hipMemPool_t pool, hipMemPoolAttr /*attribute*/, void* value) {
    return api([&](Runtime&) { require(pool == default_pool() && value); });
}

hipError_t hipMemPoolTrimTo(hipMemPool_t pool, size_t /*bytes*/) {
    return api([&](Runtime&) { require(pool == default_pool()); });
}
