// Memory that kernels can reach, and accesses whose addresses have been checked.
#pragma once

#include "basics.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace sim {

class Shadow;
class OldValues;

// Where the pointers to missing services of the runtime lead. Nothing is there, and that is not the kernel's fault.
constexpr u64 SERVICES_ADDRESS = 0x0380'0000'0000;

// Consecutive bytes: a buffer, a segment of a code object, a workgroup's LDS, or a wave's scratch.
struct Region {
    enum class Kind : u8 {
        global,
        constant,
        host_service, // Global memory that the host uses while the kernel runs.
        lds,
        scratch,
    };

    std::string name;
    u64 address = 0;
    u8* bytes = nullptr;
    u64 size = 0;
    Kind kind = Kind::global;
    // These belong to the launch that is running, which makes them when it needs them.
    Shadow* shadow = nullptr;
    OldValues* old_values = nullptr;

    [[nodiscard]] bool holds(u64 offset, u64 length) const { return length <= size && offset <= size - length; }
};

// `size` bytes for each of some lanes, in one region. Offsets are relative to the region, so that nothing in a
// launch depends on where its memory lies.
struct Access {
    Access() {} // NOLINT(modernize-use-equals-default): a vector must not spend time on zeroing the offsets.

    Region* region = nullptr;
    u32 lanes = 0;
    u32 size = 0;
    u32 first_row = 0; // Where its bytes lie in the operation's data.
    bool writes = false;
    bool is_contiguous = false; // Its lanes are consecutive, and each one's bytes follow those of the one before.
    bool is_aligned = false;    // All its lanes start at the start of a cell.
    u64 low = 0, high = 0;      // All bytes lie from `low` up to, and not including, `high`.
    u64 offsets[LANES];

    // Sets the lanes, their offsets from `start` and what follows from those. Whether all lie inside the region.
    bool aim(u32 active, const u32* addresses);
    bool aim(u32 active, const u64* addresses, u64 start = 0);
    [[nodiscard]] bool has_one_address() const { return high - low == size; }
    // May err towards true, which only keeps two accesses in program order.
    [[nodiscard]] bool overlaps(const Access& other) const;
};

template <class Function>
[[gnu::always_inline]] inline void for_each_lane(u32 lanes, Function function) {
    if (lanes == ALL_LANES) {
        for (u32 lane = 0; lane < LANES; lane++) function(lane);
    } else {
        for (; lanes; lanes &= lanes - 1) function(static_cast<u32>(std::countr_zero(lanes)));
    }
}

// Races and caches are tracked in aligned cells of this many bytes, with a bit for each byte.
constexpr u32 CELL_BYTES = 16, WHOLE_CELL = 0xFFFF;

// Calls `function(cell, bytes)` for each cell that holds some of the `size` bytes from `offset` on.
template <class Function>
[[gnu::always_inline]] inline void for_each_cell(u64 offset, u64 size, Function function) {
    u64 cell = offset / CELL_BYTES;
    u32 first = offset % CELL_BYTES;
    for (u64 left = first + size;; left -= CELL_BYTES, first = 0, cell++) {
        const u32 below_end = (1U << std::min<u64>(left, CELL_BYTES)) - 1;
        function(cell, static_cast<u16>(below_end >> first << first));
        if (left <= CELL_BYTES) return;
    }
}

// Calls `function(cell, bytes)` for the cells of an access. Neighbouring lanes that share a cell make one call.
template <class Function>
[[gnu::always_inline]] inline void for_each_cell(const Access& access, Function function) {
    if (access.size == CELL_BYTES && access.lanes == ALL_LANES && access.is_aligned) {
        for (const u64 offset : access.offsets) function(offset / CELL_BYTES, static_cast<u16>(WHOLE_CELL));
        return;
    }
    struct Piece {
        u64 cell;
        u32 bytes;
    };
    Piece pieces[2 * LANES + 1];
    u32 count = 0;
    if (access.is_contiguous || access.has_one_address()) {
        for_each_cell(access.low, access.high - access.low,
                      [&](u64 cell, u16 bytes) { pieces[++count] = {cell, bytes}; });
    } else {
        const u32 lane_bytes = (1U << access.size) - 1;
        Piece last{~u64{0}, 0};
        const auto add = [&](u64 cell, u32 bytes) {
            const bool is_new = cell != last.cell;
            count += is_new;
            pieces[count] = last = {cell, bytes | (is_new ? 0 : last.bytes)};
        };
        for (u32 left = access.lanes; left; left &= left - 1) {
            const u64 offset = access.offsets[std::countr_zero(left)];
            const u32 bytes = lane_bytes << offset % CELL_BYTES;
            add(offset / CELL_BYTES, bytes & WHOLE_CELL);
            if (bytes > WHOLE_CELL) add(offset / CELL_BYTES + 1, bytes >> CELL_BYTES);
        }
    }
    for (u32 n = 1; n <= count; n++) function(pieces[n].cell, static_cast<u16>(pieces[n].bytes));
}

// Global memory. It does not own its regions.
class AddressSpace {
public:
    void map(Region& region); // Refuses one that overlaps another.
    void unmap(const Region& region);
    // The region that holds all of these bytes. If there is none, or it cannot be written, the kernel crashes.
    [[nodiscard]] Region& holder(u64 address, u64 size, bool writes) const;

private:
    [[noreturn]] void stray(u64 address, u64 size, bool writes) const;

    std::vector<Region*> regions_; // By address.
};

} // namespace sim
