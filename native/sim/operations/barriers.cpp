// The barriers of a workgroup and of a cluster, and named barriers. None waits for any counter.
//
// A barrier completes when it has as many signals as members. It then sets one flag in each of its waves, which the
// wave's next wait clears. So a wave that has not waited by the time that the barrier completes again misses a round.
#include "operations/barriers.h"

#include "decode/catalog.h"
#include "machine/machine.h"

namespace sim {
namespace {

constexpr i32 WORKGROUP_BARRIER = -1, CLUSTER_BARRIER = -3, NO_BARRIER = 0;

Wave::BarrierState& state_of(Wave& wave, BarrierKind kind) { return wave.barriers[static_cast<u32>(kind)]; }

void notify(Wave& wave, BarrierKind kind, const Barrier& barrier) {
    if (wave.ended) return;
    Wave::BarrierState& state = state_of(wave, kind);
    state.complete = true;
    state.clock.join(barrier.signalled);
    if (std::exchange(state.blocked, false)) wave.machine->make_runnable(wave);
}

void complete_if_due(Workgroup& group, i32 id, Barrier& barrier) {
    if (!barrier.signals || barrier.signals < barrier.members) return;
    if (id == CLUSTER_BARRIER) {
        for (Workgroup& member : group.cluster->groups) {
            member.has_signalled = false;
            for (Wave& wave : member.waves) notify(wave, BarrierKind::cluster, barrier);
        }
    } else if (id == WORKGROUP_BARRIER) {
        for (Wave& wave : group.waves) {
            wave.has_signalled = false;
            notify(wave, BarrierKind::workgroup, barrier);
        }
    } else {
        for (Wave& wave : group.waves) {
            if (wave.joined_barrier == id) notify(wave, BarrierKind::named, barrier);
        }
    }
    barrier.signals = 0;
    barrier.signalled = {};
}

Barrier& barrier_with(const Wave& wave, i32 id) {
    if (id == WORKGROUP_BARRIER) return wave.group->barrier;
    if (id == CLUSTER_BARRIER) return wave.group->cluster->barrier;
    if (id < 1 || id > static_cast<i32>(NAMED_BARRIERS)) not_modelled(wave, "the barrier " + std::to_string(id));
    return wave.group->named_barriers[id - 1];
}

// A constant id, or M0, which also holds the number of members for a named barrier.
struct BarrierOperand {
    explicit BarrierOperand(Decoding& op) : source(op.scalar(0)), is_constant(op.is_constant(0)) {}

    [[nodiscard]] i32 id(const Registers& wave) const { return static_cast<i32>(source.read32(wave) << 26) >> 26; }
    [[nodiscard]] u32 members(const Registers& wave) const {
        return is_constant ? 0 : source.read32(wave) >> 16 & 0x7F;
    }

    ScalarSource source;
    bool is_constant;
};

Action signal(Decoding& op) {
    return
        [operand = BarrierOperand(op), tells_first = op.instruction.opcode.ends_with("isfirst")](Registers& registers) {
            Wave& wave = wave_of(registers);
            const i32 id = operand.id(wave);
            if (id == NO_BARRIER) return;
            Barrier& barrier = barrier_with(wave, id);
            if (tells_first) {
                wave.sgprs[SCC] = barrier.signals == 0;
                issue(new_operation(wave), nullptr);
            }
            if (id > 0 && operand.members(wave)) barrier.members = operand.members(wave);
            if (id == WORKGROUP_BARRIER) wave.has_signalled = true;
            if (id == CLUSTER_BARRIER) wave.group->has_signalled = true;
            wave.signals++;
            wave.last_issued = 0;
            barrier.signals++;
            RaceDetector::release(wave, barrier.signalled);
            complete_if_due(*wave.group, id, barrier);
        };
}

// A wait with any id that is not negative is for the named barrier that the wave has joined.
Action wait(Decoding& op) {
    const auto id = static_cast<i16>(op.operand(0).value);
    if (id < 0 && id != WORKGROUP_BARRIER && id != CLUSTER_BARRIER) op.unsupported("the barrier " + std::to_string(id));
    const BarrierKind kind = id >= 0                 ? BarrierKind::named
                             : id == CLUSTER_BARRIER ? BarrierKind::cluster
                                                     : BarrierKind::workgroup;
    return [kind](Registers& registers) {
        Wave& wave = wave_of(registers);
        Wave::BarrierState& state = state_of(wave, kind);
        // A workgroup of one wave has no barrier.
        const bool has_none = kind == BarrierKind::workgroup ? wave.group->waves.size() == 1
                                                             : kind == BarrierKind::named && !wave.joined_barrier;
        if (state.complete || has_none) {
            state.complete = false;
            wave.clock.join(std::exchange(state.clock, {}));
            wave.barriers_passed++;
            return;
        }
        state.blocked = true;
        wave.repeat_instruction();
        wave.machine->suspend(wave);
    };
}

Action initialise(Decoding& op) {
    return [operand = BarrierOperand(op)](Registers& registers) {
        Wave& wave = wave_of(registers);
        if (operand.id(wave) <= 0) return;
        barrier_with(wave, operand.id(wave)) = {wave.sgprs[M0] >> 16 & 0x7F, 0, {}};
    };
}

Action join(Decoding& op) {
    return [operand = BarrierOperand(op)](Registers& registers) {
        Wave& wave = wave_of(registers);
        const i32 id = operand.id(wave);
        if (id < 0 || id > static_cast<i32>(NAMED_BARRIERS)) not_modelled(wave, "the barrier " + std::to_string(id));
        if (std::exchange(wave.joined_barrier, id) != id) state_of(wave, BarrierKind::named) = {};
    };
}

Action leave(Decoding& /*op*/) {
    return [](Registers& registers) {
        Wave& wave = wave_of(registers);
        const i32 id = std::exchange(wave.joined_barrier, NO_BARRIER);
        if (id == NO_BARRIER) return;
        Barrier& barrier = barrier_with(wave, id);
        barrier.members -= barrier.members != 0;
        wave.sgprs[SCC] = barrier.members == 0;
        complete_if_due(*wave.group, id, barrier);
    };
}

} // namespace

void leave_barriers(Wave& wave) {
    Workgroup& group = *wave.group;
    const bool is_last = group.barrier.members == 1;
    group.barrier.members--;
    Barrier& barrier = is_last ? group.cluster->barrier : group.barrier;
    barrier.members -= is_last;
    if (!barrier.members) return;
    barrier.signals -= is_last ? group.has_signalled : wave.has_signalled;
    RaceDetector::release(wave, barrier.signalled);
    complete_if_due(group, is_last ? CLUSTER_BARRIER : WORKGROUP_BARRIER, barrier);
}

void add_barriers(Table& table) {
    table.start_family("Barriers");
    table.add("s_barrier_signal", &signal);
    table.add("s_barrier_signal_isfirst", &signal);
    table.add("s_barrier_wait", &wait);
    table.add("s_barrier_init", &initialise);
    table.add("s_barrier_join", &join);
    table.add("s_barrier_leave", &leave);
}

} // namespace sim
