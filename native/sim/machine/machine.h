// Runs a launch to its end: starts workgroups as there is room, and gives their waves turns.
#pragma once

#include "machine/caches.h"
#include "machine/dispatch.h"
#include "machine/schedule.h"
#include "races/detector.h"

#include <optional>

namespace sim {

// Raise it whenever a seed may give other bits than before. tests/sim/test_model_version.py notices that.
constexpr u32 MODEL_VERSION = 2;

// Operations are large and short-lived, so a device keeps them from one launch to the next.
class OperationPool {
public:
    Operation& take() {
        if (free_.empty()) return all_.emplace_back();
        Operation* operation = free_.back();
        free_.pop_back();
        return *operation;
    }
    void give_back(Operation& operation) { free_.push_back(&operation); }
    void take_all_back();

private:
    std::deque<Operation> all_;
    std::vector<Operation*> free_;
};

// The same module, launch, memory and seed give the same run, bit for bit.
class Machine {
public:
    Machine(AddressSpace& address_space, OperationPool& pool, Module& module, const sim_launch& launch);
    Machine(const Machine&) = delete;
    Machine& operator=(const Machine&) = delete;
    ~Machine() { operations.take_all_back(); }

    void run(); // Throws a `Fault` where the kernel does not reach its end.

    void make_runnable(Wave& wave);
    void suspend(Wave& wave);
    bool serve_host(); // Whether the host changed anything.

    AddressSpace& memory;
    OperationPool& operations;
    Dispatch dispatch;
    Code& code;
    Schedule schedule;
    Caches caches;
    std::optional<RaceDetector> races;
    u64 executed = 0;
    u64 clock_reads = 0;
    u64 changes = 0; // Counts whatever could end a spin: writes that changed memory, and waves that start or stop.
    std::vector<Operation*> due_operations; // Room to sort them in.

private:
    [[nodiscard]] u64 clusters_within(u64 waves, u64 bytes) const;
    void start_clusters();
    void start(Cluster& cluster);
    void start(Workgroup& group);
    void run_until(u64 instructions);
    void give_turn(Wave& wave, u32 length);
    void check_spinning();
    bool spins(Wave& wave);
    [[noreturn]] void hang(const std::string& message) const;

    u64 budget_;
    double seconds_;
    Line* entry_;
    u64 started_ = 0;         // Clusters.
    u64 room_ = 0;            // How many may be running.
    bool needs_room_ = false; // Workgroups wait for each other, so the room must not shrink.
    std::deque<Cluster> clusters_;
    std::vector<Cluster*> finished_;
    std::vector<Wave*> runnable_;
};

} // namespace sim
