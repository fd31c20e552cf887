#include "machine/caches.h"

#include <cstring>

namespace sim {

constexpr u64 MOST_ENTRIES = 1 << 14;

OldValues::OldValues(Region& region)
    : region_(region), last_entry_(std::min(std::bit_ceil(region.size / CELL_BYTES + 1), MOST_ENTRIES) - 1),
      entries_(last_entry_ + 1) {
    region.old_values = this;
}

inline void OldValues::remember(u64 cell, u16 bytes, u32 writer, u64 now) {
    Entry& old = entry(cell);
    // Further bytes of one writer keep the moment of its first, so they are never old for longer than they may be.
    if (old.cell == cell && old.workgroup == writer && old.bytes && !(old.bytes & bytes)) {
        old.bytes |= bytes;
        return;
    }
    old = {cell, now, writer, bytes, {}};
    const u64 start = cell * CELL_BYTES;
    if (region_.holds(start, CELL_BYTES)) {
        std::memcpy(old.values, region_.bytes + start, CELL_BYTES);
    } else {
        std::memcpy(old.values, region_.bytes + start, region_.size - start);
    }
}

OldValues* Caches::start_write(Region& region) {
    if (region.kind != Region::Kind::global || !(stale_vector_ || stale_scalar_)) return nullptr;
    now_++;
    return region.old_values ? region.old_values : &old_values_.emplace_back(region);
}

void Caches::before_write(const Operation& operation, const Access& access) {
    OldValues* old = start_write(*access.region);
    if (!old) return;
    const u32 writer = operation.wave->group->serial;
    for_each_cell(access, [&](u64 cell, u16 bytes) { old->remember(cell, bytes, writer, now_); });
}

void Caches::before_write(const Operation& operation, Region& region, u64 offset, u64 size) {
    OldValues* old = start_write(region);
    if (!old) return;
    const u32 writer = operation.wave->group->serial;
    for_each_cell(offset, size, [&](u64 cell, u16 bytes) { old->remember(cell, bytes, writer, now_); });
}

bool Caches::sees_old(const Operation& load, const OldValues::Entry& entry) const {
    const Workgroup& group = *load.wave->group;
    const bool same_cluster = entry.workgroup / groups_per_cluster_ == group.cluster->serial;
    if (load.step->scope >= (same_cluster ? Scope::cluster : Scope::device)) return false;
    if (load.counter == Counter::km) return stale_scalar_ && entry.written_at > group.invalidated_scalar;
    const u64 invalidated = same_cluster ? group.invalidated_for_cluster : group.invalidated_for_device;
    return stale_vector_ && entry.workgroup != group.serial && entry.written_at > invalidated;
}

void Caches::after_read(const Operation& operation, Region& region, u64 offset, u64 size, u8* loaded) {
    for_each_cell(offset, size, [&](u64 cell, u16 bytes) {
        OldValues::Entry& entry = region.old_values->entry(cell);
        if (entry.cell != cell || !(entry.bytes & bytes)) return;
        if (!sees_old(operation, entry)) {
            // Whoever has seen the new value through a wider scope must not see the old one afterwards.
            if (operation.step->scope != Scope::workgroup) entry.bytes = 0;
            return;
        }
        for_each_lane(entry.bytes & bytes, [&](u32 byte) {
            u8& value = loaded[cell * CELL_BYTES + byte - offset];
            if (value != entry.values[byte]) stale_load = operation.step->line;
            value = entry.values[byte];
        });
    });
}

void Caches::invalidate_vector(Workgroup& group, Scope scope) const {
    if (scope >= Scope::cluster) group.invalidated_for_cluster = now_;
    if (scope >= Scope::device) group.invalidated_for_device = now_;
}

} // namespace sim
