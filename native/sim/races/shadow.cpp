#include "races/shadow.h"

namespace sim {
namespace {

constexpr std::size_t MOST_SPLITS = 1 << 20; // 64 MiB. Past that, older marks are forgotten.

constexpr u16 bytes_of_dword(u32 dword) { return static_cast<u16>(0xFU << 4 * dword); }

bool same_operation(const Mark& one, const Mark& other) {
    return one.number == other.number && one.wave == other.wave && one.flags == other.flags;
}

} // namespace

bool Shadow::split(Mark& cell) {
    if (unused_splits_.empty()) {
        if (splits_.size() == MOST_SPLITS) return false;
        unused_splits_.push_back(static_cast<u32>(splits_.size()));
        splits_.emplace_back();
    }
    std::array<Mark, 4>& parts = splits_[unused_splits_.back()];
    for (u32 dword = 0; dword < 4; dword++) {
        parts[dword] = cell;
        parts[dword].bytes = cell.bytes & bytes_of_dword(dword);
    }
    cell.flags = Mark::SPLIT;
    cell.number = unused_splits_.back();
    unused_splits_.pop_back();
    return true;
}

void Shadow::record_beside(Mark& cell, const Mark& mark, u16 bytes) {
    const bool is_split = cell.flags & Mark::SPLIT;
    if (is_split && bytes == WHOLE_CELL) {
        unused_splits_.push_back(cell.number);
    } else if (same_operation(cell, mark)) {
        bytes |= cell.bytes;
    } else if (is_split || split(cell)) {
        cell.bytes |= bytes;
        for (u32 left = bytes; left;) {
            const u32 dword = static_cast<u32>(std::countr_zero(left)) / 4;
            Mark& part = splits_[cell.number][dword];
            const u16 kept = same_operation(part, mark) ? part.bytes : 0;
            part = mark;
            part.bytes = kept | (bytes & bytes_of_dword(dword));
            left &= ~u32{bytes_of_dword(dword)};
        }
        return;
    }
    cell = mark;
    cell.bytes = bytes;
}

} // namespace sim
