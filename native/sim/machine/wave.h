// The state of a wave, of the workgroup that it shares LDS with, and of that workgroup's cluster.
#pragma once

#include "machine/module.h"
#include "machine/operation.h"

namespace sim {

class Machine;
struct Workgroup;
struct Cluster;

constexpr u64 NEVER = ~u64{0};

enum class BarrierKind : u8 { workgroup, cluster, named };
constexpr u32 BARRIER_KINDS = 3, NAMED_BARRIERS = 16;

struct Barrier {
    u32 members = 0, signals = 0;
    Clock signalled; // What the waves that have signalled knew.
};

// The operations that hold a slot in a counter, oldest first.
struct CounterQueue {
    Operation *oldest = nullptr, *newest = nullptr;
    u32 size = 0;
};

// The operations on a path that have not taken effect, oldest first.
struct PendingList {
    Operation *oldest = nullptr, *newest = nullptr;
    u32 writers = 0;
};

struct Wave : Registers {
    static constexpr u32 REGISTER_WORDS = (MOST_VGPRS + SCALAR_REGISTERS) / 64 + 2; // One is spare.

    Line* next = nullptr;
    const Step* step = nullptr; // The one that it is executing.
    u32 mode = 0;
    u32 inert_mode = 0;     // The bits of MODE that change no value.
    bool ends_turn = false; // Set by an instruction.
    bool stalled = false;   // It has given way at the wait that is next.
    bool ended = false;
    u32 pace = 0, usual_pace = 0;
    u32 runnable_place = 0;
    u64 executed = 0;

    Machine* machine = nullptr;
    Workgroup* group = nullptr;
    u32 number = 0; // In its workgroup.
    u32 serial = 0; // In the launch.

    // A bit for each register that a load has been issued into and not retired, and how many such loads there are.
    u32 loads = 0;
    std::array<u64, REGISTER_WORDS> loading{};

    std::array<CounterQueue, COUNTERS> counters;
    std::array<PendingList, PATHS> pending;
    u64 next_due = NEVER; // No pending operation is due before this.
    u32 issued = 0;
    u32 last_issued = 0; // The number of its latest operation, unless it has signalled a barrier since.
    Progress retired{};
    Clock clock;

    struct BarrierState {
        bool complete = false, blocked = false;
        Clock clock;
    };
    std::array<BarrierState, BARRIER_KINDS> barriers;
    bool has_signalled = false; // The workgroup's barrier, in this round.
    i32 joined_barrier = 0;     // A named one, from 1.
    u32 signals = 0, barriers_passed = 0;

    Region* scratch_region = nullptr; // Null until it is first used.

    [[nodiscard]] bool is_blocked() const { return barriers[0].blocked || barriers[1].blocked || barriers[2].blocked; }
    Region& scratch();
    void repeat_instruction(); // Ends its turn, and has it start the next with the same instruction.
    [[nodiscard]] std::string describe() const;
};

struct Workgroup {
    Cluster* cluster = nullptr;
    Triple position{};
    u32 serial = 0; // In the launch.
    u32 place_in_cluster = 0;
    std::vector<Wave> waves;
    u64 clock = 0; // The instructions that its waves have executed.
    u64 next_due = NEVER;
    Region lds;
    Barrier barrier;            // Its members are the waves that have not ended.
    bool has_signalled = false; // The cluster's barrier, in this round.
    std::array<Barrier, NAMED_BARRIERS> named_barriers;
    std::vector<Clock> released; // What has been released through its flags, by their addresses.
    // When its caches were last invalidated, by the clock of `Caches`.
    u64 invalidated_for_cluster = 0, invalidated_for_device = 0, invalidated_scalar = 0;

    // The memory behind its registers, LDS and scratch, which the next workgroup takes over.
    std::vector<Row> vgprs;
    std::vector<u32> lds_words;
    struct Scratch {
        std::vector<u32> words;
        Region region;
    };
    std::vector<Scratch> scratch;
};

// A launch with no clusters has one workgroup in each.
struct Cluster {
    u32 serial = 0;
    u32 first_wave = 0; // The serial number of its first wave.
    std::vector<Workgroup> groups;
    Barrier barrier; // Its members are the workgroups that are running.
};

inline Wave& wave_of(Registers& registers) { return static_cast<Wave&>(registers); }

std::string describe(const Triple& position);

} // namespace sim
