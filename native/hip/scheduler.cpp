#include "scheduler.h"

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

namespace hip {
namespace {

using namespace std::chrono_literals;

constexpr u32 EAGERNESS[] = {0, 30, 70, 100};
constexpr size_t MOST_PENDING = 64;
constexpr u64 NANOSECONDS_OF_WORK = 1000, NANOSECONDS_OF_POLL = 10'000;
// After this long, a host function is taken to be blocked, and a program that submits nothing to be waiting for memory
// to change. It is long, so that the machine's load does not decide what a seed gives.
constexpr auto PATIENCE = 250ms;
constexpr auto POLL = 50us; // Nothing announces that the host has changed a value in memory.

bool is_done(const WorkPointer& work) { return !work || work->done; }

bool is_ready(const Work& work) {
    return !work.started && std::ranges::all_of(work.after, is_done) && (!work.condition || work.condition());
}

// The program's signals go to its own threads.
void start_thread(std::function<void()> function) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread(std::move(function)).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

} // namespace

void Scheduler::reseed(u64 seed) {
    random_ = Random(seed);
    eagerness_ = EAGERNESS[random_.below(std::size(EAGERNESS))];
}

void Scheduler::forget_parents_work() {
    while (!pending_.empty()) complete(*WorkPointer(pending_.front()));
    is_watched_ = false;
}

Stream& Scheduler::stream(hipStream_t handle) {
    if (!handle || handle == hipStreamLegacy) return null_stream_;
    if (handle == hipStreamPerThread) {
        thread_local hipStream_t own = add_stream(hipStreamDefault, 0);
        handle = own;
    }
    const auto found = streams_.find(handle);
    require(found != streams_.end(), hipErrorContextIsDestroyed);
    return found->second;
}

// Handles are numbers that are never used twice, so a stale one is always refused.
hipStream_t Scheduler::add_stream(unsigned flags, int priority) {
    auto* handle = reinterpret_cast<hipStream_t>(pointer_to(last_handle_ += 16));
    streams_[handle] = {flags, priority, nullptr};
    return handle;
}

void Scheduler::remove_stream(hipStream_t handle) {
    require(handle && handle != hipStreamLegacy && handle != hipStreamPerThread, hipErrorInvalidHandle);
    finish(stream(handle).last);
    streams_.erase(handle);
}

Event& Scheduler::event(hipEvent_t handle) {
    const auto found = events_.find(handle);
    require(found != events_.end(), hipErrorInvalidHandle);
    return found->second;
}

hipEvent_t Scheduler::add_event(unsigned flags) {
    auto* handle = reinterpret_cast<hipEvent_t>(pointer_to(last_handle_ += 16));
    events_[handle] = {flags, nullptr};
    return handle;
}

void Scheduler::remove_event(hipEvent_t handle) { require(events_.erase(handle) == 1, hipErrorInvalidHandle); }

// The null stream waits for every blocking stream, and they wait for it.
WorkPointer Scheduler::enqueue(Stream& stream, Work work) {
    work.after.push_back(stream.last);
    if (&stream == &null_stream_) {
        for (const auto& [handle, other] : streams_) {
            if (other.flags != hipStreamNonBlocking) work.after.push_back(other.last);
        }
    } else if (stream.flags != hipStreamNonBlocking) {
        work.after.push_back(null_stream_.last);
    }
    std::erase_if(work.after, [&](const WorkPointer& earlier) { return has_ended(earlier); });
    work.time = host_time_;
    note_activity();
    return stream.last = pending_.emplace_back(std::make_shared<Work>(std::move(work)));
}

WorkPointer Scheduler::end_of(Stream& stream) {
    if (&stream != &null_stream_) return stream.last;
    const auto is_busy = [&](const auto& each) {
        return each.second.flags != hipStreamNonBlocking && !has_ended(each.second.last);
    };
    return std::ranges::any_of(streams_, is_busy) ? enqueue(stream, {}) : stream.last;
}

void Scheduler::run_some() {
    while ((pending_.size() > MOST_PENDING || random_.chance(eagerness_)) && run_one(false)) {
    }
    if (is_watched_ || (pending_.empty() && device_time_ <= host_time_ + NANOSECONDS_OF_POLL)) return;
    is_watched_ = true;
    start_thread([this] { watch(); });
}

bool Scheduler::poll(const WorkPointer& work) {
    run_some();
    if (!is_done(work) && random_.chance(50)) {
        mark_awaited(*work);
        while (!work->done && run_one(true)) {
        }
    }
    if (is_done(work) && !has_ended(work)) host_time_ += NANOSECONDS_OF_POLL + ((work->time - host_time_) / 8);
    return has_ended(work);
}

// A long kernel runs at once here. It still looks busy to the first polls, as programs expect of it.
bool Scheduler::has_ended(const WorkPointer& work) const { return !work || (work->done && work->time <= host_time_); }

void Scheduler::finish(const WorkPointer& work) {
    const WorkPointer target = work; // NOLINT(performance-unnecessary-copy-initialization): `work` may be reassigned.
    while (!is_done(target)) {
        mark_awaited(*target);
        if (!run_one(true)) pause(POLL);
    }
    if (target) host_time_ = std::max(host_time_, target->time);
    run_some();
}

void Scheduler::finish_all() {
    for (const WorkPointer& work : std::vector(pending_)) {
        while (!work->done) {
            if (!run_one(false)) pause(POLL);
        }
    }
    host_time_ = std::max(host_time_, device_time_);
}

void Scheduler::run_all_that_can() {
    while (run_one(false)) {
    }
    host_time_ = std::max(host_time_, device_time_);
}

bool Scheduler::has_other_launch_ready() const {
    return std::ranges::any_of(pending_, [](const WorkPointer& work) { return work->is_launch && is_ready(*work); });
}

// Other work may be what meets an awaited condition, so it runs when no awaited work can.
bool Scheduler::run_one(bool prefer_awaited) {
    std::vector<WorkPointer> ready;
    for (const WorkPointer& work : pending_) {
        if (is_ready(*work)) ready.push_back(work);
    }
    if (ready.empty()) return false;
    const auto is_awaited = [](const WorkPointer& work) { return work->awaited; };
    if (prefer_awaited && std::ranges::any_of(ready, is_awaited) && !random_.chance(eagerness_)) {
        std::erase_if(ready, std::not_fn(is_awaited));
    }
    run(ready[random_.below(ready.size())]);
    return true;
}

void Scheduler::run(const WorkPointer& work) {
    work->started = true;
    if (work->is_host_function) return run_host_function(work);
    if (work->action) work->action();
    complete(*work);
}

void Scheduler::run_host_function(const WorkPointer& work) {
    start_thread([this, work] {
        work->action();
        const std::lock_guard lock(mutex_);
        complete(*work);
    });
    const auto deadline = std::chrono::steady_clock::now() + PATIENCE;
    while (!work->done && std::chrono::steady_clock::now() < deadline) pause(POLL);
}

void Scheduler::complete(Work& work) {
    work.done = true;
    for (const WorkPointer& earlier : work.after) work.time = std::max(work.time, earlier->time);
    work.time += NANOSECONDS_OF_WORK + std::exchange(spent_, 0);
    device_time_ = std::max(device_time_, work.time);
    work.after.clear();
    work.action = nullptr;
    note_activity();
    std::erase_if(pending_, is_done);
}

void Scheduler::mark_awaited(const Work& target) {
    for (const WorkPointer& work : pending_) work->awaited = work.get() == &target;
    for (size_t place = pending_.size(); place--;) {
        if (!pending_[place]->awaited) continue;
        for (const WorkPointer& earlier : pending_[place]->after) earlier->awaited = true;
    }
}

void Scheduler::pause(std::chrono::microseconds time) {
    mutex_.unlock();
    std::this_thread::sleep_for(time);
    mutex_.lock();
}

// Runs the work of a program that waits for it without calling HIP, as by polling pinned memory.
void Scheduler::watch() {
    const std::lock_guard lock(mutex_);
    for (u64 seen = activity_;; seen = activity_) {
        pause(PATIENCE);
        if (seen == activity_) run_all_that_can();
    }
}

} // namespace hip
