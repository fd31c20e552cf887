// Streams, and the order in which their work runs.
//
// Work runs whole, at a seeded moment between its call and the synchronisation that covers it. It runs inside one of
// the program's own calls, so the order depends on the seed and not on the clock.
#pragma once

#include "random.h"

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace hip {

struct Work {
    std::function<void()> action;
    std::function<bool()> condition; // If there is one, the work waits for it.
    bool is_host_function = false;   // It runs on a thread of its own, as it may block.
    bool is_launch = false;

    std::vector<std::shared_ptr<Work>> after;
    bool started = false, done = false, awaited = false;
    u64 time = 0; // When it ends, in simulated nanoseconds. Until it is done, the earliest that it can start.
};

using WorkPointer = std::shared_ptr<Work>; // Null stands for work that is done.

struct Stream {
    unsigned flags = 0;
    int priority = 0;
    WorkPointer last;
};

struct Event {
    unsigned flags = 0;
    WorkPointer marker; // Null until it is recorded.
};

class Scheduler {
public:
    // Every method is called with `mutex` held, and those that wait release it meanwhile.
    explicit Scheduler(std::mutex& mutex) : mutex_(mutex) {}

    void reseed(u64 seed);
    void forget_parents_work();

    Stream& stream(hipStream_t handle);
    hipStream_t add_stream(unsigned flags, int priority);
    void remove_stream(hipStream_t handle);
    Event& event(hipEvent_t handle);
    hipEvent_t add_event(unsigned flags);
    void remove_event(hipEvent_t handle);

    // Nothing runs until one of the calls below.
    WorkPointer enqueue(Stream& stream, Work work);
    WorkPointer end_of(Stream& stream); // Work that is done once synchronising with the stream would return.
    void run_some();
    bool poll(const WorkPointer& work); // Whether it is done. Polling often enough gets it done.
    void finish(const WorkPointer& work);
    void finish_all();
    void run_all_that_can();

    [[nodiscard]] bool is_idle() const { return pending_.empty(); }
    [[nodiscard]] bool has_other_launch_ready() const;

    void note_activity() { activity_++; } // The program is not idle.
    // Makes the running work last longer. Simulated time counts work, so that it replays.
    void spend(u64 nanoseconds) { spent_ += nanoseconds; }

private:
    [[nodiscard]] bool has_ended(const WorkPointer& work) const;
    bool run_one(bool prefer_awaited);
    void run(const WorkPointer& work);
    void run_host_function(const WorkPointer& work);
    void complete(Work& work);
    void mark_awaited(const Work& target);
    void pause(std::chrono::microseconds time);
    void watch();

    std::mutex& mutex_;
    Random random_;
    u32 eagerness_ = 0; // The chance, in percent, that work runs before it must.
    Stream null_stream_;
    std::map<hipStream_t, Stream> streams_;
    std::map<hipEvent_t, Event> events_;
    u64 last_handle_ = 0x1000;
    std::vector<WorkPointer> pending_;                // In the order of their calls.
    u64 spent_ = 0, host_time_ = 0, device_time_ = 0; // The host catches up with the device by waiting or polling.
    u64 activity_ = 0;
    bool is_watched_ = false;
};

} // namespace hip
