// Every choice that the ISA leaves open, drawn from one seed.
//
// A seed first draws a profile: how long the operations of each counter stay pending, how long a wave runs before
// another gets a turn, whether some waves lag, and whether caches keep old values. Races need opposite extremes (a
// late read and an early write, or the reverse), so no single profile would find them all. Nothing here sees an
// address or a value.
#pragma once

#include "decode/instruction.h"

namespace sim {

class Schedule {
public:
    // Chances are out of CERTAIN.
    static constexpr u32 CERTAIN = 20;
    static constexpr u32 LAGGING_PACE = 1; // The chance that a lagging wave takes a turn that it is offered.

    explicit Schedule(u64 seed) : state_(seed) {
        state_ = next(); // So that neighbouring seeds do not walk the same sequence.
        // In instructions of the operation's workgroup. The longest outlasts nearly any wait, and is still finite, so
        // that a store which nobody waits for reaches a wave that spins on it.
        for (u32& latency : latencies_) latency = one_of<6>({0, 0, 8, 64, 20'000, 20'000});
        longest_turn_ = one_of<4>({6, 24, 100, 2'000});
        stall_chance_ = one_of<3>({CERTAIN / 10, CERTAIN / 2, CERTAIN});
        lag_chance_ = one_of<2>({0, CERTAIN / 4});
        stale_vector_cache = happens(CERTAIN / 2);
        stale_scalar_cache = happens(CERTAIN / 2);
        garbage = 0x7FF8'7FC0 | below(8) << 16;
        garbage |= below(64);
    }

    u32 below(u32 limit) { return static_cast<u32>((next() >> 32) * limit >> 32); }
    bool happens(u32 chance) { return chance == CERTAIN || below(CERTAIN) < chance; }

    u32 latency(Counter counter) {
        const u32 longest = latencies_[static_cast<u32>(counter)];
        return longest ? 1 + below(longest) : 0;
    }
    u32 turn() { return 1 + below(longest_turn_); }
    bool stalls() { return happens(stall_chance_); } // Whether a wait for something pending lets others run first.
    u32 pace() { return happens(lag_chance_) ? LAGGING_PACE : CERTAIN; }

    u32 garbage = 0; // Unwritten registers and LDS: a NaN in every float format, and another one for each seed.
    bool stale_vector_cache = false, stale_scalar_cache = false;

private:
    // SplitMix64.
    u64 next() {
        u64 bits = state_ += 0x9E37'79B9'7F4A'7C15;
        bits = (bits ^ bits >> 30) * 0xBF58'476D'1CE4'E5B9;
        bits = (bits ^ bits >> 27) * 0x94D0'49BB'1331'11EB;
        return bits ^ bits >> 31;
    }

    template <u32 COUNT>
    u32 one_of(const std::array<u32, COUNT>& choices) {
        return choices[below(COUNT)];
    }

    u64 state_;
    std::array<u32, COUNTERS> latencies_{};
    u32 longest_turn_ = 0, stall_chance_ = 0, lag_chance_ = 0;
};

} // namespace sim
