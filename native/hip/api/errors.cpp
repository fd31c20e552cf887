// The last error of each thread, and the names of statuses.
#include "runtime.h"

#include <utility>

using namespace hip;

namespace {

struct StatusText {
    hipError_t status;
    const char *name, *description;
};

// The descriptions are the real library's, which programs and log readers search for.
#define STATUS(name, description) {hipError##name, "hipError" #name, description}
constexpr StatusText STATUS_TEXTS[] = {
    {hipSuccess, "hipSuccess", "no error"},
    STATUS(InvalidValue, "invalid argument"),
    STATUS(OutOfMemory, "out of memory"),
    STATUS(NotInitialized, "initialization error"),
    STATUS(Deinitialized, "driver shutting down"),
    STATUS(InvalidConfiguration, "invalid configuration argument"),
    STATUS(InvalidPitchValue, "invalid pitch argument"),
    STATUS(InvalidSymbol, "invalid device symbol"),
    STATUS(InvalidDevicePointer, "invalid device pointer"),
    STATUS(InvalidMemcpyDirection, "invalid copy direction for memcpy"),
    STATUS(InsufficientDriver, "driver version is insufficient for runtime version"),
    STATUS(MissingConfiguration, "__global__ function call is not configured"),
    STATUS(InvalidDeviceFunction, "invalid device function"),
    STATUS(NoDevice, "no ROCm-capable device is detected"),
    STATUS(InvalidDevice, "invalid device ordinal"),
    STATUS(InvalidImage, "device kernel image is invalid"),
    STATUS(InvalidContext, "invalid device context"),
    STATUS(NoBinaryForGpu, "no kernel image is available for execution on the device"),
    STATUS(ECCNotCorrectable, "uncorrectable ECC error encountered"),
    STATUS(UnsupportedLimit, "limit is not supported on this architecture"),
    STATUS(InvalidKernelFile, "invalid kernel file"),
    STATUS(FileNotFound, "file not found"),
    STATUS(SharedObjectInitFailed, "shared object initialization failed"),
    STATUS(InvalidHandle, "invalid resource handle"),
    STATUS(NotFound, "named symbol not found"),
    STATUS(NotReady, "device not ready"),
    STATUS(IllegalAddress, "an illegal memory access was encountered"),
    STATUS(LaunchOutOfResources, "too many resources requested for launch"),
    STATUS(LaunchTimeOut, "the launch timed out and was terminated"),
    STATUS(PeerAccessAlreadyEnabled, "peer access is already enabled"),
    STATUS(PeerAccessNotEnabled, "peer access has not been enabled"),
    STATUS(ContextIsDestroyed, "context is destroyed"),
    STATUS(Assert, "device-side assert triggered"),
    STATUS(HostMemoryAlreadyRegistered, "part or all of the requested memory range is already mapped"),
    STATUS(HostMemoryNotRegistered, "pointer does not correspond to a registered memory region"),
    STATUS(LaunchFailure, "unspecified launch failure"),
    STATUS(CooperativeLaunchTooLarge, "too many blocks in cooperative launch"),
    STATUS(NotSupported, "operation not supported"),
    STATUS(Unknown, "unknown error"),
};
#undef STATUS

const StatusText& text_of(hipError_t status) {
    for (const StatusText& each : STATUS_TEXTS) {
        if (each.status == status) return each;
    }
    return std::end(STATUS_TEXTS)[-1];
}

hipError_t give_text(hipError_t status, const char* StatusText::* which, const char** text) {
    if (!text || text_of(status).status != status) return hipErrorInvalidValue;
    *text = text_of(status).*which;
    return hipSuccess;
}

void note_error_read() {
    if (!std::exchange(thread_errors().has_unread_refusal, false)) return;
    registration([](Runtime& runtime) { runtime.report.set_unread_refusal("", ""); });
}

} // namespace

// As in HIP 7, a failure is kept until it is read, whatever succeeds in between.
hipError_t hipPeekAtLastError() {
    api([](Runtime& runtime) { runtime.scheduler.run_some(); });
    note_error_read();
    return thread_errors().last_failure;
}

hipError_t hipGetLastError() {
    hipPeekAtLastError();
    return std::exchange(thread_errors().last_failure, hipSuccess);
}

HIP_ENTRY hipError_t hipExtGetLastError() {
    if (thread_errors().last_status != hipSuccess) note_error_read();
    return std::exchange(thread_errors().last_status, hipSuccess);
}

const char* hipGetErrorName(hipError_t status) { return text_of(status).name; }
const char* hipGetErrorString(hipError_t status) { return text_of(status).description; }

hipError_t hipDrvGetErrorName(hipError_t status, const char** name) {
    return give_text(status, &StatusText::name, name);
}

hipError_t hipDrvGetErrorString(hipError_t status, const char** text) {
    return give_text(status, &StatusText::description, text);
}
