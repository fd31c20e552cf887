// The state of the process's one simulated GPU, and what every call of the API goes through.
#pragma once

#include "dump.h"
#include "hostcall.h"
#include "modules.h"
#include "scheduler.h"
#include "settings.h"

namespace hip {

class Runtime {
public:
    static Runtime& instance(); // It is never destroyed, as a program's static destructors may call HIP.

    void begin_call();
    WorkPointer submit(Stream& stream, Work work); // The work may run before this returns.
    // These throw the fault of any launch that has run.
    void wait_for(const WorkPointer& work);
    void wait_for_all();
    void check_for_fault();

    Origin origin(const std::string& kernel = {}) { return report.origin_of_call(test, kernel); }
    void note(const Failure& failure, const Origin& origin);
    void note_launch_failure(const Failure& failure, const Origin& origin);
    void clear_fault() { fault = unclaimed_ = hipSuccess; }

    std::mutex mutex;
    sim_device* device = sim_device_create();
    Settings settings;
    Report report;
    Memory memory{device};
    Modules modules{device, memory, report};
    Scheduler scheduler{mutex};
    Hostcall hostcall{device};
    LaunchDumper dumper;

    std::string test; // The pytest test that is running.
    std::string last_test_with_launch;
    Random launch_seeds;
    hipError_t fault = hipSuccess; // After a kernel's fault, every call returns it, and no more work runs.
    std::string last_message;

private:
    Runtime();
    void start_test(std::string_view name, u64 seed);
    static void at_exit(int status, void* unused);

    bool has_begun_ = false;
    u64 seed_ = 0;
    hipError_t unclaimed_ = hipSuccess; // A launch could not be simulated. The next synchronisation says so, once.
};

// Refers to a lambda without copying it, which keeps the hundreds of entry points small and quick to compile.
class Body {
public:
    template <class Lambda>
    Body(const Lambda& lambda)
        : lambda_(&lambda),
          call_([](const void* self, Runtime& runtime) { (*static_cast<const Lambda*>(self))(runtime); }) {}

    void operator()(Runtime& runtime) const { call_(lambda_, runtime); }

private:
    const void* lambda_;
    void (*call_)(const void*, Runtime&);
};

// Runs the body of an entry point under the lock, and returns its status. After a fault it returns that instead.
hipError_t api(Body body) noexcept;
hipError_t api_despite_fault(Body body) noexcept;
// For what the compiler calls as a program loads and unloads, which is no use of the GPU.
void registration(Body body) noexcept;

struct ThreadErrors {
    hipError_t last_failure = hipSuccess, last_status = hipSuccess;
    bool has_unread_refusal = false; // A <<<>>> was refused, which the program can learn only from the last error.
};

ThreadErrors& thread_errors();

inline void require_device(int device) { require(device == 0, hipErrorInvalidDevice); }

} // namespace hip

// Marks an entry point that the shipped headers do not declare.
#define HIP_ENTRY extern "C" __attribute__((visibility("default")))
