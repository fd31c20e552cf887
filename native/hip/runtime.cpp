#include "runtime.h"

#include <cstdio>
#include <pthread.h>
#include <unistd.h>
#include <utility>

namespace hip {
namespace {

// pytest sets it to the test's node id and its phase, such as " (call)".
std::string_view current_pytest_test() {
    const char* value = std::getenv("PYTEST_CURRENT_TEST");
    const std::string_view text = value ? value : "";
    return text.substr(0, text.rfind(" ("));
}

bool is_under_ctest() {
    return std::getenv("CTEST_INTERACTIVE_DEBUG_MODE") || std::getenv("DASHBOARD_TEST_FROM_CTEST");
}

hipError_t status_of(Runtime& runtime, Body body) noexcept {
    Failure failure;
    try {
        body(runtime);
    } catch (Failure& thrown) {
        failure = std::move(thrown);
    } catch (const std::exception& error) {
        failure = {hipErrorOutOfMemory, EventKind::machine, std::string("the HIP runtime failed: ") + error.what()};
    }
    if (failure.kind != EventKind::none) runtime.note(failure, runtime.origin());
    return failure.status;
}

} // namespace

Runtime& Runtime::instance() {
    static auto* const only = new Runtime;
    return *only;
}

// A forked child gets a copy of the device's memory, and a report of its own.
Runtime::Runtime() {
    const auto in_child = [] {
        Runtime& runtime = instance();
        runtime.report.forget_parents_file();
        runtime.modules.decoder.disconnect();
        runtime.modules.forget_use();
        runtime.scheduler.forget_parents_work();
        runtime.last_test_with_launch.clear();
        runtime.mutex.unlock();
    };
    pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); }, in_child);
    on_exit(at_exit, nullptr);
}

void Runtime::begin_call() {
    report.open();
    const std::string_view current = current_pytest_test();
    if (!has_begun_) settings = {};
    const u64 seed = numeric_variable("REGRESS_SEED"); // A test that is repeated in one process gets a new one.
    if (!has_begun_ || current != test || seed != seed_) start_test(current, seed);
    has_begun_ = true;
}

// Each test draws from its own seed, so that it behaves alone as it does among the others.
void Runtime::start_test(std::string_view name, u64 seed) {
    test = name;
    seed_ = seed;
    report.forget_repeats();
    launch_seeds = Random(seed);
    launch_seeds.absorb(test);
    scheduler.reseed(launch_seeds.next());
}

WorkPointer Runtime::submit(Stream& stream, Work work) {
    WorkPointer submitted = scheduler.enqueue(stream, std::move(work));
    if (settings.blocking) {
        wait_for(submitted);
    } else {
        scheduler.run_some();
    }
    return submitted;
}

void Runtime::wait_for(const WorkPointer& work) {
    scheduler.finish(work);
    check_for_fault();
}

void Runtime::wait_for_all() {
    scheduler.finish_all();
    check_for_fault();
}

void Runtime::check_for_fault() {
    if (fault != hipSuccess) fail(fault);
    if (unclaimed_ != hipSuccess) fail(std::exchange(unclaimed_, hipSuccess));
}

void Runtime::note(const Failure& failure, const Origin& origin) {
    report.open();
    report.add_failure(failure, origin);
    last_message = failure.message;
}

void Runtime::note_launch_failure(const Failure& failure, const Origin& origin) {
    note(failure, origin);
    const bool is_kernels_fault = failure.kind == EventKind::crash || failure.kind == EventKind::hang;
    (is_kernels_fault ? fault : unclaimed_) = failure.status;
}

// ctest hides the output of a test that passes, so one that had an event must not pass.
void Runtime::at_exit(int status, void* /*unused*/) {
    registration([&](Runtime& runtime) {
        runtime.scheduler.run_all_that_can();
        runtime.modules.report_all_use();
        const bool is_hit =
            runtime.report.has_failures || (runtime.report.has_races && runtime.settings.races_are_hits);
        if (status != 0 || !is_hit || !is_under_ctest()) return;
        std::fflush(nullptr);
        _exit(1);
    });
}

ThreadErrors& thread_errors() {
    thread_local ThreadErrors errors;
    return errors;
}

hipError_t api(Body body) noexcept {
    return api_despite_fault([&](Runtime& runtime) {
        require(runtime.fault == hipSuccess, runtime.fault);
        body(runtime);
    });
}

hipError_t api_despite_fault(Body body) noexcept {
    Runtime& runtime = Runtime::instance();
    const std::lock_guard lock(runtime.mutex);
    runtime.begin_call();
    const u64 busy_before = runtime.report.counters().busy_nanoseconds;
    const hipError_t status = thread_errors().last_status = status_of(runtime, body);
    // A seed must give the same order whether or not its code had to be decoded.
    if (runtime.report.counters().busy_nanoseconds != busy_before) runtime.scheduler.note_activity();
    if (status != hipSuccess && status != hipErrorNotReady) thread_errors().last_failure = status;
    return status;
}

void registration(Body body) noexcept {
    Runtime& runtime = Runtime::instance();
    const std::lock_guard lock(runtime.mutex);
    status_of(runtime, body);
}

} // namespace hip
