// The one device: its properties, its settings and its context.
#include "launch.h"

#include <hip/hip_version.h>

#include <climits>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>

using namespace hip;

namespace {

constexpr unsigned ATTRIBUTES_END = 20'000, SCHEDULING_FLAGS = 7;

// These change nothing in the simulator. They are kept so that a program reads back what it set.
struct DeviceSettings {
    unsigned flags = hipDeviceScheduleAuto;
    size_t limits[3] = {1024, 1 << 20, 8 << 20}; // By hipLimit_t.
    hipFuncCache_t cache = hipFuncCachePreferNone;
} device_settings;

size_t& limit_named(hipLimit_t limit) {
    require(static_cast<size_t>(limit) < std::size(device_settings.limits), hipErrorUnsupportedLimit);
    return device_settings.limits[limit];
}

hipCtx_t only_context() { return reinterpret_cast<hipCtx_t>(&device_settings); }

hipDeviceProp_t device_properties() {
    hipDeviceProp_t all{};
    std::snprintf(all.name, sizeof all.name, "Simulated gfx1250");
    std::snprintf(all.gcnArchName, sizeof all.gcnArchName, "gfx1250");
    std::memset(all.uuid.bytes, '0', sizeof all.uuid.bytes);
    all.major = 12;
    all.minor = 5;
    all.asicRevision = 1;
    all.pciDomainID = 0xFFFF;
    all.totalGlobalMem = DEVICE_MEMORY_BYTES;
    all.totalConstMem = all.memPitch = INT_MAX;
    all.sharedMemPerBlock = all.sharedMemPerBlockOptin = LDS_BYTES;
    all.sharedMemPerMultiprocessor = all.maxSharedMemoryPerMultiProcessor = LDS_BYTES;
    all.regsPerBlock = all.regsPerMultiprocessor = VGPRS_PER_UNIT * WAVE_LANES;
    all.warpSize = WAVE_LANES;
    all.maxThreadsPerBlock = all.maxThreadsDim[0] = all.maxThreadsDim[1] = all.maxThreadsDim[2] = MOST_THREADS;
    all.maxGridSize[0] = INT_MAX;
    all.maxGridSize[1] = all.maxGridSize[2] = MOST_BLOCKS_IN_Y_OR_Z;
    all.multiProcessorCount = COMPUTE_UNITS;
    all.maxThreadsPerMultiProcessor = WAVES_PER_UNIT * WAVE_LANES;
    all.maxBlocksPerMultiProcessor = MOST_BLOCKS_PER_UNIT;
    all.textureAlignment = all.texturePitchAlignment = 256;
    // Nothing is timed, but programs divide by these.
    all.clockRate = all.memoryClockRate = all.clockInstructionRate = 1'000'000;
    all.memoryBusWidth = 8192;
    all.l2CacheSize = 4 << 20;
    for (int* feature : {&all.deviceOverlap, &all.canMapHostMemory, &all.concurrentKernels, &all.asyncEngineCount,
                         &all.unifiedAddressing, &all.streamPrioritiesSupported, &all.globalL1CacheSupported,
                         &all.localL1CacheSupported, &all.managedMemory, &all.hostNativeAtomicSupported,
                         &all.concurrentManagedAccess, &all.canUseHostPointerForRegisteredMem, &all.cooperativeLaunch,
                         &all.hostRegisterSupported, &all.memoryPoolsSupported, &all.clusterLaunch, &all.isLargeBar}) {
        *feature = 1;
    }
    all.arch = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 0};
    return all;
}

// Any other attribute is about a feature that the device lacks, such as images.
size_t attribute_value(hipDeviceAttribute_t attribute) {
    const hipDeviceProp_t all = device_properties();
    switch (attribute) {
    case hipDeviceAttributeAsicRevision: return all.asicRevision;
    case hipDeviceAttributeComputeCapabilityMajor: return all.major;
    case hipDeviceAttributeComputeCapabilityMinor: return all.minor;
    case hipDeviceAttributePciDomainId: return all.pciDomainID;
    case hipDeviceAttributeWarpSize: return all.warpSize;
    case hipDeviceAttributeL2CacheSize: return all.l2CacheSize;
    case hipDeviceAttributeMemoryBusWidth: return all.memoryBusWidth;
    case hipDeviceAttributeMaxBlocksPerMultiProcessor: return all.maxBlocksPerMultiProcessor;
    case hipDeviceAttributeMaxThreadsPerMultiProcessor: return all.maxThreadsPerMultiProcessor;
    case hipDeviceAttributeMaxAvailableVgprsPerThread: return 1024;
    case hipDeviceAttributeMultiprocessorCount:
    case hipDeviceAttributePhysicalMultiProcessorCount: return all.multiProcessorCount;
    case hipDeviceAttributeMaxThreadsPerBlock:
    case hipDeviceAttributeMaxBlockDimX:
    case hipDeviceAttributeMaxBlockDimY:
    case hipDeviceAttributeMaxBlockDimZ: return all.maxThreadsPerBlock;
    case hipDeviceAttributeMaxGridDimY:
    case hipDeviceAttributeMaxGridDimZ: return all.maxGridSize[1];
    case hipDeviceAttributeMaxGridDimX:
    case hipDeviceAttributeMaxPitch:
    case hipDeviceAttributeTotalConstantMemory:
    case hipDeviceAttributeTotalGlobalMem: return INT_MAX;
    case hipDeviceAttributeMaxRegistersPerBlock:
    case hipDeviceAttributeMaxRegistersPerMultiprocessor: return all.regsPerBlock;
    case hipDeviceAttributeMaxSharedMemoryPerBlock:
    case hipDeviceAttributeSharedMemPerBlockOptin:
    case hipDeviceAttributeSharedMemPerMultiprocessor:
    case hipDeviceAttributeMaxSharedMemoryPerMultiprocessor: return all.sharedMemPerBlock;
    case hipDeviceAttributeTextureAlignment:
    case hipDeviceAttributeTexturePitchAlignment: return all.textureAlignment;
    case hipDeviceAttributeClockRate:
    case hipDeviceAttributeMemoryClockRate:
    case hipDeviceAttributeClockInstructionRate:
    case hipDeviceAttributeWallClockRate: return all.clockRate;
    case hipDeviceAttributeAsyncEngineCount:
    case hipDeviceAttributeCanMapHostMemory:
    case hipDeviceAttributeCanUseHostPointerForRegisteredMem:
    case hipDeviceAttributeCanUseStreamWaitValue:
    case hipDeviceAttributeConcurrentKernels:
    case hipDeviceAttributeConcurrentManagedAccess:
    case hipDeviceAttributeCooperativeLaunch:
    case hipDeviceAttributeDeviceOverlap:
    case hipDeviceAttributeFineGrainSupport:
    case hipDeviceAttributeGlobalL1CacheSupported:
    case hipDeviceAttributeHostNativeAtomicSupported:
    case hipDeviceAttributeHostRegisterSupported:
    case hipDeviceAttributeIsLargeBar:
    case hipDeviceAttributeLocalL1CacheSupported:
    case hipDeviceAttributeManagedMemory:
    case hipDeviceAttributeMemoryPoolsSupported:
    case hipDeviceAttributeNumberOfXccs:
    case hipDeviceAttributeStreamPrioritiesSupported:
    case hipDeviceAttributeUnifiedAddressing: return 1;
    default: return 0;
    }
}

// A call that only gives a value about a device.
template <class T>
hipError_t answer(T* place, std::type_identity_t<T> value, int device = 0) {
    return api([&](Runtime&) {
        T& result = checked(place);
        require_device(device);
        result = value;
    });
}

hipError_t answer_with_text(char* place, int length, const char* text, int device) {
    return api([&](Runtime&) {
        require(place && length > 0);
        require_device(device);
        std::snprintf(place, length, "%s", text);
    });
}

hipError_t accept_device(int device) {
    return api([&](Runtime&) { require_device(device); });
}

} // namespace

hipError_t hipInit(unsigned flags) {
    return api([&](Runtime&) { require(flags == 0); });
}

hipError_t hipDriverGetVersion(int* version) { return answer(version, HIP_VERSION); }
hipError_t hipRuntimeGetVersion(int* version) { return answer(version, HIP_VERSION); }
hipError_t hipGetDeviceCount(int* count) { return answer(count, 1); }
hipError_t hipGetDevice(int* device) { return answer(device, 0); }
hipError_t hipSetDevice(int device) { return accept_device(device); }
hipError_t hipDeviceGet(hipDevice_t* device, int ordinal) { return answer(device, 0, ordinal); }
hipError_t hipDeviceGetUuid(hipUUID* uuid, hipDevice_t device) {
    return answer(uuid, device_properties().uuid, device);
}
hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t device) { return answer(bytes, DEVICE_MEMORY_BYTES, device); }

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
    return answer(properties, device_properties(), device);
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
    return api([&](Runtime&) {
        require(value && static_cast<unsigned>(attribute) < ATTRIBUTES_END);
        require_device(device);
        *value = static_cast<int>(attribute_value(attribute));
    });
}

hipError_t hipDeviceGetName(char* name, int length, hipDevice_t device) {
    return answer_with_text(name, length, device_properties().name, device);
}

hipError_t hipDeviceGetPCIBusId(char* id, int length, int device) {
    return answer_with_text(id, length, "ffff:00:00.0", device);
}

hipError_t hipDeviceComputeCapability(int* major, int* minor, hipDevice_t device) {
    const hipError_t status = answer(major, device_properties().major, device);
    return status == hipSuccess ? answer(minor, device_properties().minor) : status;
}

hipError_t hipDeviceSynchronize() {
    return api([](Runtime& runtime) { runtime.wait_for_all(); });
}

hipError_t hipDeviceReset() {
    return api_despite_fault([](Runtime& runtime) {
        runtime.scheduler.finish_all();
        runtime.memory.release_all_but_managed_variables();
        runtime.modules.reset_variables();
        runtime.clear_fault();
        device_settings = {};
        thread_errors() = {};
    });
}

hipError_t hipSetDeviceFlags(unsigned flags) {
    return api([&](Runtime&) { device_settings.flags = flags & SCHEDULING_FLAGS; });
}

hipError_t hipGetDeviceFlags(unsigned* flags) {
    return api([&](Runtime&) { checked(flags) = device_settings.flags; });
}

hipError_t hipDeviceSetLimit(hipLimit_t limit, size_t value) {
    return api([&](Runtime&) { limit_named(limit) = value; });
}

hipError_t hipDeviceGetLimit(size_t* value, hipLimit_t limit) {
    return api([&](Runtime&) { checked(value) = limit_named(limit); });
}

hipError_t hipDeviceSetCacheConfig(hipFuncCache_t config) {
    return api([&](Runtime&) { device_settings.cache = config; });
}

hipError_t hipDeviceGetCacheConfig(hipFuncCache_t* config) {
    return api([&](Runtime&) { checked(config) = device_settings.cache; });
}

hipError_t hipDeviceSetSharedMemConfig(hipSharedMemConfig /*config*/) { return accept_device(0); }
hipError_t hipDeviceGetSharedMemConfig(hipSharedMemConfig* config) {
    return answer(config, hipSharedMemBankSizeFourByte);
}

// A device is not its own peer, and there is no other.
hipError_t hipDeviceCanAccessPeer(int* can, int device, int peer) { return answer(can, 0, device | peer); }
hipError_t hipDeviceEnablePeerAccess(int /*peer*/, unsigned /*flags*/) { return accept_device(-1); }
hipError_t hipDeviceDisablePeerAccess(int /*peer*/) { return accept_device(-1); }

hipError_t hipCtxCreate(hipCtx_t* context, unsigned /*flags*/, hipDevice_t device) {
    return answer(context, only_context(), device);
}

hipError_t hipCtxDestroy(hipCtx_t context) {
    return api([&](Runtime&) { require(context == only_context()); });
}

hipError_t hipCtxSetCurrent(hipCtx_t context) {
    return api([&](Runtime&) { require(!context || context == only_context(), hipErrorInvalidContext); });
}

hipError_t hipCtxGetCurrent(hipCtx_t* context) { return answer(context, only_context()); }
HIP_ENTRY hipError_t hipCtxPushCurrent(hipCtx_t context) { return hipCtxSetCurrent(context); }
HIP_ENTRY hipError_t hipCtxPopCurrent(hipCtx_t* context) {
    return context ? hipCtxGetCurrent(context) : accept_device(0);
}
hipError_t hipCtxGetDevice(hipDevice_t* device) { return answer(device, 0); }
hipError_t hipDevicePrimaryCtxRetain(hipCtx_t* context, hipDevice_t device) { return hipCtxCreate(context, 0, device); }
hipError_t hipDevicePrimaryCtxRelease(hipDevice_t device) { return accept_device(device); }

hipError_t hipGetProcAddress(const char* name, void** address, int version, uint64_t /*flags*/,
                             hipDriverProcAddressQueryResult* result) {
    // The loader has a lock of its own, under which libraries register their kernels. So ours must not be held here.
    std::string symbol = name ? name : "";
    if (version >= 600 && (symbol == "hipGetDeviceProperties" || symbol == "hipChooseDevice")) symbol += "R0600";
    Dl_info self{};
    dladdr(&device_settings, &self);
    void* library = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    void* found = library && symbol.starts_with("hip") ? dlsym(library, symbol.c_str()) : nullptr;
    if (result) *result = found ? HIP_GET_PROC_ADDRESS_SUCCESS : HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return api_despite_fault([&](Runtime&) {
        checked(address) = found;
        require(found != nullptr);
    });
}
