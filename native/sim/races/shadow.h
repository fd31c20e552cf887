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
        if (!(cell.bytes & bytes)) return;
        if (!(cell.flags & Mark::SPLIT)) return function(cell);
        for (const Mark& part : splits_[cell.number]) {
            if (part.bytes & bytes) function(part);
        }
    }

    // Within one dword a mark replaces that of another operation, even if their bytes differ.
    [[gnu::always_inline]] void record(Mark& cell, const Mark& mark, u16 bytes) {
        if (cell.bytes & ~bytes || cell.flags & Mark::SPLIT) return record_beside(cell, mark, bytes);
        cell = mark;
        cell.bytes = bytes;
    }

    // Counts a read. Global memory that is read over and over, and never written, is an input and not worth watching.
    bool is_only_an_input(u64 bytes) {
        constexpr u64 PASSES = 2, LEAST_CELLS = 1 << 16;
        return !planes_[WRITES] && (bytes_read_ += bytes) / CELL_BYTES > PASSES * cells_ + LEAST_CELLS;
    }

    const u32 read_planes;

private:
    void record_beside(Mark& cell, const Mark& mark, u16 bytes);
    bool split(Mark& cell);

    u64 cells_, bytes_read_ = 0;
    std::array<ZeroedArray<Mark>, 1 + MOST_READ_PLANES> planes_;
    std::vector<std::array<Mark, 4>> splits_;
    std::vector<u32> unused_splits_;
};

} // namespace sim
