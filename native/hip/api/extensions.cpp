// Entry points that the real library lacks. They let Python run kernels on CPU tensors, which wait for nothing.
#include "runtime.h"

#include <utility>

using namespace hip;

// Kernels reach these bytes at their own address. Messages call them `name`.
HIP_ENTRY hipError_t regressMapMemory(void* start, size_t bytes, const char* name) {
    return api_despite_fault([&](Runtime& runtime) {
        require(start && bytes && name && runtime.memory.add_registered(name, start, bytes, 0));
    });
}

HIP_ENTRY hipError_t regressUnmapMemory(void* start) {
    return api_despite_fault([&](Runtime& runtime) {
        require(checked(runtime.memory.starting_at(start)).kind == Allocation::Kind::registered);
        runtime.scheduler.finish_all();
        runtime.memory.release(start);
    });
}

// While it is on, every call completes before it returns, and a launch returns its own fault.
HIP_ENTRY void regressSetBlocking(int on) {
    api_despite_fault([&](Runtime& runtime) { runtime.settings.blocking = on != 0; });
}

// For what Python's side does not model.
HIP_ENTRY void regressReportNotModelled(const char* message) {
    api_despite_fault([&](Runtime& runtime) {
        runtime.note({hipErrorNotSupported, EventKind::not_modelled, &checked(message)}, runtime.origin());
    });
}

// The message of the last event that was no race, or null. The device works again afterwards.
HIP_ENTRY const char* regressTakeFault() {
    thread_local std::string message;
    api_despite_fault([](Runtime& runtime) {
        message = std::exchange(runtime.last_message, {});
        runtime.clear_fault();
        thread_errors() = {};
    });
    return message.empty() ? nullptr : message.c_str();
}
