#include "races/detector.h"

#include <cstring>

namespace sim {
namespace {

constexpr u32 GLOBAL_READ_PLANES = 2;
constexpr std::size_t MOST_RACES = 64; // Pairs of instructions.
// Flags whose addresses agree modulo this many qwords share a clock. One more serves accesses to several addresses.
constexpr u32 FLAG_CLOCKS = 64;

bool is_tracked(const Region& region) {
    return region.kind == Region::Kind::lds || region.kind == Region::Kind::global;
}

bool is_only_an_input(const Region& region, u64 bytes) {
    return region.kind == Region::Kind::global && region.shadow && region.shadow->is_only_an_input(bytes);
}

// Whether any of these lanes of an access touches these bytes of a cell.
[[gnu::noinline]] bool touches(const Access& access, u32 lanes, u64 cell, u16 bytes) {
    bool found = false;
    for_each_lane(lanes, [&](u32 lane) {
        for_each_cell(access.offsets[lane], access.size,
                      [&](u64 own_cell, u16 own_bytes) { found |= own_cell == cell && own_bytes & bytes; });
    });
    return found;
}

const char* action_of(const Mark& mark, bool writes) {
    return mark.flags & Mark::UPDATE ? "updates" : writes ? "writes" : "reads";
}

} // namespace

// Checks the bytes that one operation touches in one region, and leaves its mark on them.
class RaceDetector::Check {
public:
    Check(RaceDetector& detector, const Operation& operation, Region& region, bool writes, u8 flags)
        : detector_(detector), operation_(operation), region_(region), shadow_(detector.shadow_of(region)),
          known_(operation.clock.entries()), first_wave_(operation.wave->group->cluster->first_wave),
          waves_(detector.waves_per_cluster_), writes_(writes),
          mark_{operation.wave->serial,
                operation.number,
                operation.step->line->number & (Code::MOST_LINES - 1),
                operation.barriers_passed & 0xFF,
                0,
                operation.stream,
                flags},
          own_plane_(shadow_.plane(writes ? Shadow::WRITES : 1 + mark_.wave % shadow_.read_planes)),
          write_plane_(shadow_.plane_if_used(Shadow::WRITES)) {
        for (u32 plane = 1; writes && plane <= shadow_.read_planes; plane++) {
            if (const Mark* marks = shadow_.plane_if_used(plane)) read_planes_[read_plane_count_++] = marks;
        }
    }

    [[gnu::always_inline]] void read(u64 cell, u16 bytes) {
        if (write_plane_) {
            shadow_.visit(write_plane_[cell], bytes, [&](const Mark& write) {
                if (!is_ordered(write) && !(write.flags & Mark::DUPLICATE)) report(write, true, cell, bytes);
            });
        }
        shadow_.record(own_plane_[cell], mark_, bytes);
    }

    template <class IsUnchanged>
    [[gnu::always_inline]] void write(u64 cell, u16 bytes, IsUnchanged is_unchanged) {
        bool is_duplicate = false;
        shadow_.visit(own_plane_[cell], bytes, [&](const Mark& write) {
            if (is_ordered(write)) {
                // A further lane of an operation that was itself a duplicate.
                is_duplicate |=
                    write.flags & Mark::DUPLICATE && write.number == mark_.number && write.wave == mark_.wave;
            } else if (!((write.flags | mark_.flags) & Mark::UPDATE) && is_unchanged(write.bytes & bytes)) {
                is_duplicate = true;
            } else {
                report(write, true, cell, bytes);
            }
        });
        if (is_duplicate) {
            Mark duplicate = mark_;
            duplicate.flags |= Mark::DUPLICATE;
            shadow_.record(own_plane_[cell], duplicate, bytes);
            return;
        }
        for (u32 plane = 0; plane < read_plane_count_; plane++) {
            shadow_.visit(read_planes_[plane][cell], bytes, [&](const Mark& read) {
                if (!is_ordered(read)) report(read, false, cell, bytes);
            });
        }
        shadow_.record(own_plane_[cell], mark_, bytes);
    }

private:
    [[nodiscard, gnu::always_inline]] bool is_ordered(const Mark& earlier) const {
        const u32 wave = earlier.wave - first_wave_;
        if (wave < waves_ && earlier.number <= known_[wave * STREAMS + earlier.stream]) return true;
        if (earlier.flags & mark_.flags & Mark::ATOMIC) return true;
        if (earlier.wave == mark_.wave) {
            const Path path = path_of(earlier.stream);
            return earlier.number <= operation_.retired[earlier.stream] || earlier.number == mark_.number ||
                   (path == path_of(mark_.stream) && path != Path::async);
        }
        if (region_.kind == Region::Kind::lds)
            return wave >= waves_; // A mark of the workgroup that had this LDS before.
        return is_ordered_by_flag(earlier);
    }

    [[nodiscard, gnu::noinline]] bool is_ordered_by_flag(const Mark& earlier) const {
        if (earlier.wave / detector_.waves_per_group_ == mark_.wave / detector_.waves_per_group_) return false;
        const bool reads_vector_cache = !writes_ && !(mark_.flags & Mark::ATOMIC) && operation_.counter != Counter::km;
        const Clock::Moment needed = reads_vector_cache ? Clock::INVALIDATED : Clock::ACQUIRED;
        return detector_.is_published(earlier, operation_.clock.moment(needed));
    }

    [[gnu::noinline]] void report(const Mark& earlier, bool earlier_writes, u64 cell, u16 bytes) const {
        const bool in_one_group = earlier.wave / detector_.waves_per_group_ == mark_.wave / detector_.waves_per_group_;
        const bool overtook = earlier.wave == mark_.wave
                                  ? mark_.number < earlier.number
                                  : in_one_group && static_cast<i8>(earlier.barriers - mark_.barriers) > 0;
        Race* race = detector_.entry_for(earlier.line, mark_.line, overtook);
        if (!race) return;
        *race = {
            .space = region_.kind == Region::Kind::lds ? Race::Space::lds : Race::Space::global,
            .name = region_.name,
            .offset = cell * CELL_BYTES + std::countr_zero(static_cast<u32>(earlier.bytes & bytes)),
            .first = {earlier.wave, earlier.line, action_of(earlier, earlier_writes)},
            .second = {mark_.wave, mark_.line, action_of(mark_, writes_)},
            .overtook = overtook,
        };
    }

    RaceDetector& detector_;
    const Operation& operation_;
    const Region& region_;
    Shadow& shadow_;
    const u32* const known_;
    const u32 first_wave_, waves_;
    const bool writes_;
    const Mark mark_;
    Mark* const own_plane_;
    const Mark* const write_plane_;
    std::array<const Mark*, Shadow::MOST_READ_PLANES> read_planes_{};
    u32 read_plane_count_ = 0;
};

RaceDetector::RaceDetector(const Dispatch& dispatch)
    : first_clock(dispatch.waves_per_group * dispatch.groups_per_cluster), code_(*dispatch.kernel.code),
      waves_per_group_(dispatch.waves_per_group), waves_per_cluster_(waves_per_group_ * dispatch.groups_per_cluster) {}

RaceDetector::~RaceDetector() {
    for (Region* region : global_regions_) region->shadow = nullptr;
}

[[gnu::noinline]] Shadow& RaceDetector::shadow_of(Region& region) {
    if (region.shadow) return *region.shadow;
    const bool is_lds = region.kind == Region::Kind::lds;
    if (!is_lds) global_regions_.push_back(&region);
    const u32 planes = is_lds ? std::min(waves_per_group_, Shadow::MOST_READ_PLANES) : GLOBAL_READ_PLANES;
    return *(region.shadow = &shadows_.emplace_back(region.size, planes));
}

[[gnu::flatten]] void RaceDetector::read(const Operation& operation, const Access& access) {
    if (!is_tracked(*access.region)) return;
    const bool polls = operation.step->line->polls, is_scoped = operation.step->scope != Scope::workgroup;
    if (!polls && !is_only_an_input(*access.region, u64{access.size} * LANES)) {
        Check check(*this, operation, *access.region, false, is_scoped ? Mark::ATOMIC : 0);
        for_each_cell(access, [&](u64 cell, u16 bytes) { check.read(cell, bytes); });
    }
    if (polls || is_scoped) acquire(operation, access);
}

[[gnu::flatten]] void RaceDetector::write(const Operation& operation, const Access& access, u32 unchanged, Role role) {
    if (!is_tracked(*access.region)) return;
    const bool updates = role != Role::plain, is_atomic = updates || operation.step->scope != Scope::workgroup;
    if (role != Role::lock) {
        const u8 flags = (is_atomic ? Mark::ATOMIC : 0) | (updates ? Mark::UPDATE : 0);
        Check check(*this, operation, *access.region, true, flags);
        for_each_cell(access, [&](u64 cell, u16 bytes) {
            check.write(cell, bytes,
                        [&](u16 shared) { return !touches(access, access.lanes & ~unchanged, cell, shared); });
        });
    }
    if (updates && operation.registers) acquire(operation, access);
    // Within a workgroup an atomic store is the same instruction as any other store.
    if (code_.acquires && (is_atomic || access.has_one_address())) release(operation, access, is_atomic);
}

[[gnu::flatten]] void RaceDetector::read(const Operation& operation, Region& region, u64 offset, u64 size) {
    if (!is_tracked(region) || is_only_an_input(region, size)) return;
    Check check(*this, operation, region, false, 0);
    for_each_cell(offset, size, [&](u64 cell, u16 bytes) { check.read(cell, bytes); });
}

[[gnu::flatten]] void RaceDetector::write(const Operation& operation, Region& region, u64 offset, u64 size,
                                          const u8* values) {
    if (!is_tracked(region)) return;
    Check check(*this, operation, region, true, 0);
    for_each_cell(offset, size, [&](u64 cell, u16 bytes) {
        check.write(cell, bytes, [&](u16 shared) {
            bool is_unchanged = true;
            for_each_lane(shared, [&](u32 byte) {
                const u64 at = cell * CELL_BYTES + byte;
                is_unchanged &= region.bytes[at] == (values ? values[at - offset] : 0);
            });
            return is_unchanged;
        });
    });
}

void RaceDetector::release(const Wave& wave, Clock& clock) {
    if (!wave.clock) return;
    clock.join(wave.clock);
    clock.advance(wave.serial - wave.group->cluster->first_wave, wave.retired);
}

[[gnu::noinline]] void RaceDetector::release(const Operation& operation, const Access& access, bool is_atomic) {
    const Wave& wave = *operation.wave;
    const Path path = path_of(operation.stream);
    Progress progress = operation.retired;
    if (path == Path::lds || path == Path::tensor || operation.follows_its_stream) {
        progress[operation.stream] = operation.number;
    }
    const auto release_to = [&](Clock& clock) {
        clock.join(operation.clock);
        clock.advance(wave.serial - wave.group->cluster->first_wave, progress);
    };
    wave.group->released.resize(FLAG_CLOCKS + 1);
    release_to(wave.group->released[access.has_one_address() ? access.low / 8 % FLAG_CLOCKS : FLAG_CLOCKS]);

    if (access.region->kind == Region::Kind::lds || !is_atomic) return;
    const auto [published, is_first] = published_.try_emplace(wave.group->cluster->serial);
    if (is_first) published->second.since = ++moment_;
    release_to(published->second.clock);
}

[[gnu::noinline]] void RaceDetector::acquire(const Operation& operation, const Access& access) {
    Wave& wave = *operation.wave;
    const std::vector<Clock>& released = wave.group->released;
    if (!released.empty() && access.has_one_address()) {
        wave.clock.join(released[access.low / 8 % FLAG_CLOCKS]);
        wave.clock.join(released[FLAG_CLOCKS]);
    } else {
        for (const Clock& clock : released) wave.clock.join(clock);
    }
    if (access.region->kind != Region::Kind::lds) wave.clock.advance(Clock::ACQUIRED, moment_);
}

void RaceDetector::invalidated(Wave& wave) {
    wave.clock.advance(Clock::INVALIDATED, wave.clock.moment(Clock::ACQUIRED));
}

// Between clusters all flags count as one, which can only hide a race.
bool RaceDetector::is_published(const Mark& mark, u32 moment) const {
    const auto published = published_.find(mark.wave / waves_per_cluster_);
    return published != published_.end() && published->second.since <= moment &&
           mark.number <= published->second.clock.entries()[mark.wave % waves_per_cluster_ * STREAMS + mark.stream];
}

// Null if that pair of instructions has been reported as tellingly already, or there is no room for it.
Race* RaceDetector::entry_for(u32 first_line, u32 second_line, bool overtook) {
    for (Race& race : found) {
        if (std::minmax(race.first.line, race.second.line) != std::minmax(first_line, second_line)) continue;
        return overtook && !race.overtook ? &race : nullptr;
    }
    return found.size() < MOST_RACES ? &found.emplace_back() : nullptr;
}

} // namespace sim
