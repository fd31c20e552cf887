// Streams, events and host functions.
#include "runtime.h"

#include <algorithm>

using namespace hip;

namespace {

constexpr int LEAST_PRIORITY = 1, GREATEST_PRIORITY = -1;

void require_done(Runtime& runtime, const WorkPointer& work) {
    const bool is_done = runtime.scheduler.poll(work);
    runtime.check_for_fault();
    require(is_done, hipErrorNotReady);
}

template <class T>
hipError_t wait_for_value(hipStream_t stream, void* pointer, T value, unsigned comparison, T mask) {
    return api([&](Runtime& runtime) {
        require(runtime.memory.holding(pointer) && comparison <= hipStreamWaitValueNor);
        const auto condition = [=, &runtime] {
            if (runtime.fault != hipSuccess || !runtime.memory.holding(pointer)) return true;
            const T seen = __atomic_load_n(static_cast<T*>(pointer), __ATOMIC_ACQUIRE) & mask;
            switch (comparison) {
            case hipStreamWaitValueGte: return seen >= value;
            case hipStreamWaitValueEq: return seen == value;
            case hipStreamWaitValueAnd: return (seen & value) != 0;
            default: return (~(seen | value) & mask) != 0;
            }
        };
        runtime.submit(runtime.scheduler.stream(stream), {.condition = condition});
    });
}

template <class T>
hipError_t write_value(hipStream_t stream, void* pointer, T value) {
    return api([&](Runtime& runtime) {
        require(runtime.memory.holding(pointer) != nullptr);
        const auto action = [=, &runtime] {
            if (runtime.memory.holding(pointer)) __atomic_store_n(static_cast<T*>(pointer), value, __ATOMIC_RELEASE);
        };
        runtime.submit(runtime.scheduler.stream(stream), {.action = action});
    });
}

} // namespace

hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority) {
    return api([&](Runtime& runtime) {
        require(stream && (flags == hipStreamDefault || flags == hipStreamNonBlocking));
        *stream = runtime.scheduler.add_stream(flags, std::clamp(priority, GREATEST_PRIORITY, LEAST_PRIORITY));
    });
}

hipError_t hipStreamCreate(hipStream_t* stream) { return hipStreamCreateWithPriority(stream, hipStreamDefault, 0); }

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
    return hipStreamCreateWithPriority(stream, flags, 0);
}

hipError_t hipStreamDestroy(hipStream_t stream) {
    return api([&](Runtime& runtime) { runtime.scheduler.remove_stream(stream); });
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
    return api([&](Runtime& runtime) { runtime.wait_for(runtime.scheduler.end_of(runtime.scheduler.stream(stream))); });
}

hipError_t hipStreamQuery(hipStream_t stream) {
    return api(
        [&](Runtime& runtime) { require_done(runtime, runtime.scheduler.end_of(runtime.scheduler.stream(stream))); });
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
    return api([&](Runtime& runtime) {
        require(flags == 0);
        runtime.submit(runtime.scheduler.stream(stream), {.after = {runtime.scheduler.event(event).marker}});
    });
}

hipError_t hipStreamGetFlags(hipStream_t stream, unsigned* flags) {
    return api([&](Runtime& runtime) { checked(flags) = runtime.scheduler.stream(stream).flags; });
}

hipError_t hipStreamGetPriority(hipStream_t stream, int* priority) {
    return api([&](Runtime& runtime) { checked(priority) = runtime.scheduler.stream(stream).priority; });
}

hipError_t hipStreamGetDevice(hipStream_t stream, hipDevice_t* device) {
    return api([&](Runtime& runtime) {
        runtime.scheduler.stream(stream);
        checked(device) = 0;
    });
}

HIP_ENTRY int hipGetStreamDeviceId(hipStream_t /*stream*/) { return 0; }

hipError_t hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
    return api([&](Runtime&) {
        if (least) *least = LEAST_PRIORITY;
        if (greatest) *greatest = GREATEST_PRIORITY;
    });
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void* data, unsigned flags) {
    return api([&](Runtime& runtime) {
        require(callback && flags == 0);
        const auto action = [=] { callback(stream, api([](Runtime&) {}), data); };
        runtime.submit(runtime.scheduler.stream(stream), {.action = action, .is_host_function = true});
    });
}

hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t function, void* data) {
    return api([&](Runtime& runtime) {
        require(function != nullptr);
        runtime.submit(runtime.scheduler.stream(stream), {.action = [=] { function(data); }, .is_host_function = true});
    });
}

hipError_t hipStreamWaitValue32(hipStream_t stream, void* pointer, uint32_t value, unsigned flags, uint32_t mask) {
    return wait_for_value(stream, pointer, value, flags, mask);
}

hipError_t hipStreamWaitValue64(hipStream_t stream, void* pointer, uint64_t value, unsigned flags, uint64_t mask) {
    return wait_for_value(stream, pointer, value, flags, mask);
}

hipError_t hipStreamWriteValue32(hipStream_t stream, void* pointer, uint32_t value, unsigned /*flags*/) {
    return write_value(stream, pointer, value);
}

hipError_t hipStreamWriteValue64(hipStream_t stream, void* pointer, uint64_t value, unsigned /*flags*/) {
    return write_value(stream, pointer, value);
}

// Libraries ask this before they launch. No capture can have begun.
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
    return api([&](Runtime& runtime) {
        runtime.scheduler.stream(stream);
        checked(status) = hipStreamCaptureStatusNone;
    });
}

hipError_t hipStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status, unsigned long long* /*id*/) {
    return hipStreamIsCapturing(stream, status);
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
    return api([&](Runtime& runtime) {
        constexpr unsigned KNOWN = hipEventBlockingSync | hipEventDisableTiming | hipEventInterprocess |
                                   hipEventDisableSystemFence | hipEventReleaseToDevice | hipEventReleaseToSystem;
        require(event && !(flags & ~KNOWN));
        require(!(flags & hipEventInterprocess) || (flags & hipEventDisableTiming));
        require(!(flags & hipEventReleaseToDevice) || !(flags & hipEventReleaseToSystem));
        *event = runtime.scheduler.add_event(flags);
    });
}

hipError_t hipEventCreate(hipEvent_t* event) { return hipEventCreateWithFlags(event, hipEventDefault); }

hipError_t hipEventDestroy(hipEvent_t event) {
    return api([&](Runtime& runtime) { runtime.scheduler.remove_event(event); });
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    return api([&](Runtime& runtime) {
        runtime.scheduler.event(event);
        const WorkPointer marker = runtime.submit(runtime.scheduler.stream(stream), {});
        runtime.scheduler.event(event).marker = marker;
    });
}

hipError_t hipEventRecordWithFlags(hipEvent_t event, hipStream_t stream, unsigned /*flags*/) {
    return hipEventRecord(event, stream);
}

hipError_t hipEventSynchronize(hipEvent_t event) {
    return api([&](Runtime& runtime) { runtime.wait_for(WorkPointer(runtime.scheduler.event(event).marker)); });
}

hipError_t hipEventQuery(hipEvent_t event) {
    return api([&](Runtime& runtime) { require_done(runtime, WorkPointer(runtime.scheduler.event(event).marker)); });
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
    return api([&](Runtime& runtime) {
        float& result = checked(milliseconds);
        const Event first = runtime.scheduler.event(start), second = runtime.scheduler.event(stop);
        require(first.marker && second.marker && !((first.flags | second.flags) & hipEventDisableTiming),
                hipErrorInvalidHandle);
        require_done(runtime, first.marker);
        require_done(runtime, second.marker);
        const auto nanoseconds = static_cast<std::int64_t>(second.marker->time - first.marker->time);
        result = static_cast<float>(nanoseconds) / 1e6F;
    });
}
