// The last write to each byte of a region, and its last reads.
#pragma once

#include "machine/memory.h"
#include "machine/zeroed_array.h"

#include <array>

namespace sim {

// Which operation touched some bytes of a cell.
struct alignas(16) Mark {
    // The bits of `flags`.
    static constexpr u8 ATOMIC = 1;    // It races only with accesses that are not.
    static constexpr u8 UPDATE = 2;    // It both read and wrote.
    static constexpr u8 DUPLICATE = 4; // Another wave stored the same value, so a reader may have waited for either.
    static constexpr u8 SPLIT = 8; // It stands for four marks, one for each dword, and `number` says where they are.

    u32 wave;   // Its serial number in the launch.
    u32 number; // Of the operation in its wave.
    u32 line : 24;
    u32 barriers : 8; // How many the wave had passed.
    u16 bytes;
    u8 stream;
    u8 flags;
};

// A region has one plane of marks for writes, and several for reads, among which the waves are dealt.
class Shadow {
public:
    static constexpr u32 WRITES = 0, MOST_READ_PLANES = 8;

    Shadow(u64 bytes, u32 planes) : read_planes(planes), cells_(bytes / CELL_BYTES + 1) {}

    [[nodiscard]] Mark* plane_if_used(u32 number) const { return planes_[number].get(); }
    Mark* plane(u32 number) {
        if (!planes_[number]) planes_[number] = ZeroedArray<Mark>(cells_);
        return planes_[number].get();
    }

    // Calls `function` with each mark of the cell that covers any of these bytes.
    template <class Function>
    [[gnu::always_inline]] void visit(const Mark& cell, u16 bytes, Function function) const {
        if (!(cell.flags & Mark::SPLIT)) {
            if (cell.bytes & bytes) function(cell);
            return;
        }
        for (u32 left = bytes; left;) {
            const u32 dword = static_cast<u32>(std::countr_zero(left)) / 4;
            const Mark& part = splits_[cell.number][dword];
            if (part.bytes & bytes) function(part);
            left &= ~dword_bytes(dword);
        }
    }

    // Within one dword a mark replaces that of another operation, even if their bytes differ.
    [[gnu::always_inline]] void record(Mark& cell, const Mark& mark, u16 bytes) {
        if (cell.flags & Mark::SPLIT) {
            record_in_parts(cell, mark, bytes);
        } else if (!(cell.bytes & ~bytes)) {
            cell = mark;
            cell.bytes = bytes;
        } else if (same_operation(cell, mark)) {
            cell.bytes |= bytes;
        } else {
            split(cell, mark, bytes);
        }
    }

    const u32 read_planes;

private:
    static constexpr u32 dword_bytes(u32 dword) { return 0xFU << 4 * dword; }
    static bool same_operation(const Mark& one, const Mark& other) {
        return one.number == other.number && one.wave == other.wave && one.flags == other.flags;
    }

    void split(Mark& cell, const Mark& mark, u16 bytes);

    void record_in_parts(const Mark& cell, const Mark& mark, u16 bytes) {
        for (u32 left = bytes; left;) {
            const u32 dword = static_cast<u32>(std::countr_zero(left)) / 4;
            Mark& part = splits_[cell.number][dword];
            const u32 kept = same_operation(part, mark) ? part.bytes : 0;
            part = mark;
            part.bytes = static_cast<u16>(kept | (bytes & dword_bytes(dword)));
            left &= ~dword_bytes(dword);
        }
    }

    u64 cells_;
    std::array<ZeroedArray<Mark>, 1 + MOST_READ_PLANES> planes_;
    std::vector<std::array<Mark, 4>> splits_;
};

inline void Shadow::split(Mark& cell, const Mark& mark, u16 bytes) {
    constexpr std::size_t MOST_SPLITS = 1 << 20; // 64 MiB. Past that, older marks are forgotten.
    if (splits_.size() == MOST_SPLITS) {
        cell = mark;
        cell.bytes = bytes;
        return;
    }
    std::array<Mark, 4>& parts = splits_.emplace_back();
    for (u32 dword = 0; dword < 4; dword++) {
        parts[dword] = cell;
        parts[dword].bytes &= dword_bytes(dword);
    }
    cell.flags = Mark::SPLIT;
    cell.number = static_cast<u32>(splits_.size() - 1);
    record_in_parts(cell, mark, bytes);
}

} // namespace sim
