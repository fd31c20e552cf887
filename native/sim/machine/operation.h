// A memory operation between its issue and the wait that covers it.
//
// It captures its addresses, its data and EXEC at issue, and takes effect at one later moment: when the schedule says,
// or when a wait needs it, whichever is first. It holds its slot in a counter until a wait, or a full counter, retires
// it. Counters report completion in order, but that does not order the effects.
#pragma once

#include "decode/code.h"
#include "machine/memory.h"
#include "races/clock.h"

namespace sim {

struct Wave;

// What orders two operations of one wave that take the same path. Nothing orders two paths.
enum class Path : u8 {
    ordinary, // Program order, between accesses that overlap and of which one writes.
    lds,      // Program order.
    tensor,   // Program order.
    async,    // Nothing.
};
constexpr u32 PATHS = 4;

constexpr Path path_of(u32 stream) {
    constexpr std::array<Path, STREAMS> paths{Path::ordinary, Path::ordinary, Path::lds,   Path::ordinary,
                                              Path::async,    Path::tensor,   Path::async, Path::async};
    return paths[stream];
}

// Consecutive bytes that a tensor instruction moves. With no region, they lie outside the tensor.
struct TensorRun {
    Region* region;
    u64 offset;
    u32 lds_offset, size;
};

struct Operation {
    using Effect = void (*)(Operation&);
    using Update = u64 (*)(u64 old, u64 data, u64 compared);

    Row data[4]; // What it stores, or has loaded, laid out as in registers.

    Wave* wave = nullptr;
    const Step* step = nullptr;
    Effect effect = nullptr; // Null once it has taken effect.
    Update update = nullptr; // Of an atomic.
    u64 due = 0;             // By its workgroup's clock.
    u32 number = 0;          // In its wave, from 1.
    Counter counter = Counter::load;
    u8 stream = 0;
    bool writes = false;
    bool follows_its_stream = false; // It takes effect after all earlier operations of its stream, whatever its path.
    u32 lanes = 0;

    // The registers that it loads, numbered as in `RegisterUses`.
    u32 first_register = 0, registers = 0;

    Operation* next_in_counter = nullptr;
    Operation *earlier = nullptr, *later = nullptr; // On its path, among those that have not taken effect.

    std::vector<Access> accesses;
    std::vector<TensorRun> runs;

    // What its wave knew at issue.
    Clock clock;
    Progress retired{};
    u32 barriers_passed = 0;
};

// Takes a slot in the counter of the instruction that the wave is executing, first waiting if the counter is full. The
// caller fills the operation in, and issues it.
Operation& new_operation(Wave& wave, u32 slot = 0);
// Has `effect`, which may be null, called at some moment before the operation is retired.
void issue(Operation& operation, Operation::Effect effect);

// Completes operations until only `remaining` hold a slot.
void retire(Wave& wave, Counter counter, u32 remaining);
void retire_all(Wave& wave);
// Whether a wait for `remaining` could find something that has not taken effect.
bool must_wait(const Wave& wave, Counter counter, u32 remaining);
// Whether the wave has gone on past a pending store, or past any pending operation. If so, those that are due before
// that one take effect.
bool overtake_oldest(Wave& wave, bool only_stores);
void apply_all(Wave& wave);

struct Workgroup;
void apply_due(Workgroup& group);

} // namespace sim
