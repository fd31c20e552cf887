// Old values that a workgroup's caches may still hold.
//
// Each workgroup has a vector cache, which its own writes keep current, and a scalar cache, which nothing does. Either
// may have fetched any byte since it was last invalidated. So a load that does not go past the cache may see the value
// from before a write that is later than that invalidation. Memory is always current, and this keeps those old values.
#pragma once

#include "machine/wave.h"

#include <deque>

namespace sim {

// For one region. Cells share its entries, and one that is pushed out is like a line that was evicted.
class OldValues {
public:
    struct Entry {
        u64 cell;
        u64 written_at;
        u32 workgroup; // The serial number of the writer.
        u16 bytes;
        u8 values[CELL_BYTES];
    };

    explicit OldValues(Region& region);
    OldValues(const OldValues&) = delete;
    OldValues& operator=(const OldValues&) = delete;
    ~OldValues() { region_.old_values = nullptr; }

    Entry& entry(u64 cell) { return entries_[cell & last_entry_]; }
    void remember(u64 cell, u16 bytes, u32 writer, u64 now);

private:
    Region& region_;
    u64 last_entry_;
    ZeroedArray<Entry> entries_;
};

class Caches {
public:
    Caches(bool stale_vector, bool stale_scalar, u32 groups_per_cluster)
        : stale_vector_(stale_vector), stale_scalar_(stale_scalar), groups_per_cluster_(groups_per_cluster) {}

    void before_write(const Operation& operation, const Access& access);
    void before_write(const Operation& operation, Region& region, u64 offset, u64 size);
    [[nodiscard]] bool may_be_old(const Operation& load, const Region& region) const {
        return region.old_values && (stale_vector_ || load.counter == Counter::km);
    }
    // `loaded` holds the current bytes, of which some may become old ones.
    void after_read(const Operation& operation, Region& region, u64 offset, u64 size, u8* loaded);
    void invalidate_vector(Workgroup& group, Scope scope) const;
    void invalidate_scalar(Workgroup& group) const { group.invalidated_scalar = now_; }

    const Line* stale_load = nullptr; // The last that saw an old value.

private:
    OldValues* start_write(Region& region); // Null if nothing in the region can become old.
    [[nodiscard]] bool sees_old(const Operation& load, const OldValues::Entry& entry) const;

    bool stale_vector_, stale_scalar_;
    u32 groups_per_cluster_;
    u64 now_ = 1; // Counts writes.
    std::deque<OldValues> old_values_;
};

} // namespace sim
