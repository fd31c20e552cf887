// Where a memory instruction's lanes point: LDS, global, scratch, flat and buffer addressing.
#pragma once

#include "machine/wave.h"

namespace sim {

enum class Space : u8 { lds, global, scratch, flat, buffer };

// The address operands of one instruction. The functions that make one take the positions of those operands.
class Addressing {
public:
    static Addressing lds(Decoding& op, u32 position, u32 size, bool writes, Bank bank = Bank::src0);
    // Two elements for each lane, whose offsets count in steps of `stride` elements.
    static Addressing lds_pair(Decoding& op, u32 position, u32 size, bool writes, u32 stride);
    // A pair of VGPRs, or a pair of SGPRs and a signed VGPR; for scratch, an optional one of each.
    static Addressing pointer(Decoding& op, Space space, u32 vector, u32 scalar, u32 size, bool writes);
    // Each dword is checked against the buffer's size on its own, unless the access is `whole`.
    static Addressing buffer(Decoding& op, u32 size, bool writes, bool whole = false);

    // Issues the instruction, with `prepare` filling in its data or registers. A flat one is two operations: one for
    // its lanes in memory, and one for those in LDS. Both read their registers before either can write any.
    template <class Prepare>
    void issue_with(Wave& wave, Operation::Effect effect, Prepare prepare) const {
        std::array<Operation*, 2> operations{};
        const u32 count = space_ == Space::flat ? 2 : 1;
        for (u32 slot = 0; slot < count; slot++) {
            operations[slot] = &new_operation(wave, slot);
            prepare(*operations[slot]);
            locate(*operations[slot]);
        }
        for (u32 slot = 0; slot < count; slot++) issue(*operations[slot], operations[slot]->lanes ? effect : nullptr);
    }

    // Adds the accesses of the operation's lanes, and takes out the lanes that turn out to do nothing.
    void locate(Operation& operation) const;

    Addressing& dropping_lanes_outside() { return masking_ = Masking::outside, *this; }
    Addressing& dropping_far_lanes() { return masking_ = Masking::far, *this; }

private:
    static constexpr u32 NO_VGPR = ~0U;
    // Compilers mask a lane of an LDS write by aiming it outside. For a store, Triton aims it near 2^31; an overrun,
    // or a negative index, is not as far.
    enum class Masking : u8 { none, far, outside };

    Addressing(Space space, u32 size, bool writes) : space_(space), size_(size), writes_(writes) {}

    void locate_in_lds(Operation& operation) const;
    void locate_in_scratch(Operation& operation) const;
    void locate_flat(Operation& operation) const;
    void locate_in_buffer(Operation& operation) const;
    void global_addresses(const Wave& wave, u64* addresses) const;

    Space space_;
    u32 size_;
    bool writes_;
    Masking masking_ = Masking::none;
    bool is_pair_ = false, is_whole_ = false, has_base_ = false;
    u32 vgpr_ = NO_VGPR;
    ScalarSource base_;
    u64 offset_ = 0, second_offset_ = 0;
    u32 scale_ = 1;
    u32 descriptor_ = 0; // The first of a buffer's SGPRs.
};

struct BufferExtent {
    u64 base, size;
};
BufferExtent buffer_extent(const Wave& wave, u32 descriptor);

// Adds one access for each region that the lanes point into.
void add_global_accesses(Operation& operation, const u64* addresses, u32 lanes, u32 size, bool writes,
                         u32 first_row = 0);
// Adds one access, or crashes the kernel.
void add_lds_access(Operation& operation, const u32* addresses, u32 lanes, u32 size, bool writes, u32 first_row = 0);
[[noreturn]] void outside_lds(const Wave& wave, u64 address, u64 size, bool writes);

} // namespace sim
