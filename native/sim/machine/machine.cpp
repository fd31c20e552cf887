#include "machine/machine.h"

#include <chrono>
#include <cstring>

namespace sim {
namespace {

// The waves that run at a time, and the bytes of their registers, LDS and scratch. The first pair is enough for
// workgroups to meet. More start if all of those spin, up to the second, which bounds the memory of a launch.
constexpr u64 USUAL_WAVES = 128, USUAL_BYTES = 16 << 20;
constexpr u64 MOST_WAVES = 4096, MOST_BYTES = 128 << 20;
// Once a launch has started this many waves, the rest run a few at a time, so that their state fits the host's cache.
constexpr u64 LONG_LAUNCH_WAVES = 512, FEW_WAVES = 8;
constexpr u64 CHECK_INTERVAL = 20'000; // Instructions between looks at the time, and for waves that spin.
constexpr u32 LONGEST_SPIN = 200;      // Instructions. A longer endless loop, or one that counts, runs into the budget.

// All of a wave that decides what it does next.
class Snapshot {
public:
    Snapshot(const Wave& wave, u32 vgprs)
        : vgprs_(wave.vgprs, wave.vgprs + vgprs), registers_(wave), mode_(wave.mode), signals_(wave.signals) {}

    [[nodiscard]] bool matches(const Wave& wave) const {
        return mode_ == wave.mode && signals_ == wave.signals && std::ranges::equal(registers_.sgprs, wave.sgprs) &&
               std::memcmp(vgprs_.data(), wave.vgprs, vgprs_.size() * sizeof(Row)) == 0;
    }

private:
    std::vector<Row> vgprs_;
    Registers registers_;
    u32 mode_, signals_;
};

bool uses_a_loading_register(const Wave& wave, const Step& step) {
    u64 used = 0;
    for (const Step::UsedWord& each : step.used_words) used |= wave.loading[each.word] & each.bits;
    return used != 0;
}

} // namespace

void OperationPool::take_all_back() {
    if (free_.size() == all_.size()) return;
    free_.clear();
    for (Operation& operation : all_) free_.push_back(&operation);
}

Machine::Machine(AddressSpace& address_space, OperationPool& pool, Module& module, const sim_launch& launch)
    : memory(address_space), operations(pool), dispatch(address_space, module, launch), code(*dispatch.kernel.code),
      schedule(launch.seed), caches(schedule.stale_vector_cache && dispatch.clusters * dispatch.groups_per_cluster > 1,
                                    schedule.stale_scalar_cache, dispatch.groups_per_cluster),
      budget_(launch.instruction_budget ? launch.instruction_budget : u64{SIM_DEFAULT_BUDGET}),
      seconds_(launch.seconds), entry_(&code.line_at(dispatch.kernel.entry)),
      room_(clusters_within(USUAL_WAVES, USUAL_BYTES)) {
    code.use_settings({.accumulate_one_by_one = (launch.flags & SIM_ACCUMULATE_ONE_BY_ONE) != 0});
    if (!(launch.flags & SIM_NO_RACE_DETECTION)) races.emplace(dispatch);
    if (launch.flags & SIM_COOPERATIVE) {
        room_ = clusters_within(MOST_WAVES, MOST_BYTES);
        needs_room_ = true;
        if (dispatch.clusters > room_) {
            fail(Fault::Kind::bad_request, "the cooperative launch is too large: at most " +
                                               grouped(room_ * dispatch.groups_per_cluster) +
                                               " workgroups of this kernel can be resident");
        }
    }
}

u64 Machine::clusters_within(u64 waves, u64 bytes) const {
    const u64 lane_bytes = dispatch.scratch_bytes + u64{4} * dispatch.kernel.vgprs();
    const u64 group_bytes = dispatch.lds_bytes + u64{dispatch.waves_per_group} * LANES * lane_bytes;
    return std::max<u64>(2,
                         std::min(waves / dispatch.waves_per_group, bytes / group_bytes) / dispatch.groups_per_cluster);
}

void Machine::run() {
    const auto started = std::chrono::steady_clock::now();
    start_clusters();
    while (run_until(executed + CHECK_INTERVAL), !runnable_.empty()) {
        check_spinning();
        const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started;
        if (seconds_ <= 0 || elapsed.count() <= seconds_ || runnable_.empty()) continue;
        const u64 done = started_ - (clusters_.size() - finished_.size());
        fail(Fault::Kind::out_of_time, "the simulator ran out of time; make the launch smaller or raise `timeout`\n" +
                                           grouped(done * dispatch.groups_per_cluster) + " of " +
                                           grouped(dispatch.clusters * dispatch.groups_per_cluster) +
                                           " workgroups had finished, after " + grouped(executed) + " instructions");
    }
    if (finished_.size() < clusters_.size()) hang("deadlock: every wave waits at a barrier that cannot complete");
}

void Machine::start_clusters() {
    const u64 started_waves = started_ * dispatch.groups_per_cluster * dispatch.waves_per_group;
    if (started_waves >= LONG_LAUNCH_WAVES && !needs_room_) room_ = clusters_within(FEW_WAVES, USUAL_BYTES);
    while (started_ < dispatch.clusters && clusters_.size() - finished_.size() < room_) {
        if (finished_.empty()) finished_.push_back(&clusters_.emplace_back());
        Cluster& cluster = *finished_.back();
        finished_.pop_back();
        start(cluster);
    }
}

void Machine::start(Cluster& cluster) {
    const u64 waves = u64{dispatch.groups_per_cluster} * dispatch.waves_per_group;
    if ((started_ + 1) * waves >> 32) not_modelled("a launch of more than 4,294,967,295 waves");
    cluster.serial = static_cast<u32>(started_++);
    cluster.first_wave = static_cast<u32>(cluster.serial * waves);
    cluster.barrier = {dispatch.groups_per_cluster, 0, {}};
    cluster.groups.resize(dispatch.groups_per_cluster);
    for (u32 place = 0; place < dispatch.groups_per_cluster; place++) {
        Workgroup& group = cluster.groups[place];
        group.cluster = &cluster;
        group.place_in_cluster = place;
        group.serial = cluster.serial * dispatch.groups_per_cluster + place;
        start(group);
    }
}

void Machine::start(Workgroup& group) {
    const u32 waves = dispatch.waves_per_group, vgprs = dispatch.kernel.vgprs();
    group.position = dispatch.position_of(group.serial);
    group.clock = group.invalidated_for_cluster = group.invalidated_for_device = group.invalidated_scalar = 0;
    group.next_due = NEVER;
    group.barrier = {waves, 0, {}};
    group.has_signalled = false;
    group.named_barriers = {};
    group.released.clear();
    group.lds_words.assign((dispatch.lds_bytes + 3) / 4, schedule.garbage);
    group.lds.bytes = reinterpret_cast<u8*>(group.lds_words.data());
    group.lds.size = dispatch.lds_bytes;
    group.lds.kind = Region::Kind::lds;
    Row unwritten;
    std::ranges::fill(unwritten.lanes, schedule.garbage);
    group.vgprs.assign(std::size_t{waves} * vgprs, unwritten);
    if (dispatch.scratch_bytes) group.scratch.resize(waves);
    group.waves.clear();
    group.waves.resize(waves);
    for (u32 number = 0; number < waves; number++) {
        Wave& wave = group.waves[number];
        wave.machine = this;
        wave.group = &group;
        wave.number = number;
        wave.serial = group.serial * waves + number;
        wave.vgprs = &group.vgprs[std::size_t{number} * vgprs];
        std::fill_n(wave.sgprs, SCC, schedule.garbage);
        wave.next = entry_;
        wave.pace = wave.usual_pace = schedule.pace();
        if (races) wave.clock = races->first_clock;
        dispatch.set_entry_registers(wave);
        make_runnable(wave);
    }
}

void Machine::make_runnable(Wave& wave) {
    wave.runnable_place = static_cast<u32>(runnable_.size());
    runnable_.push_back(&wave);
    changes++;
}

void Machine::suspend(Wave& wave) {
    runnable_.back()->runnable_place = wave.runnable_place;
    runnable_[wave.runnable_place] = runnable_.back();
    runnable_.pop_back();
    wave.ends_turn = true;
    changes++;
}

bool Machine::serve_host() {
    const bool changed = dispatch.services.serve && dispatch.services.serve(dispatch.services.context);
    changes += changed;
    return changed;
}

void Machine::run_until(u64 instructions) {
    while (!runnable_.empty() && executed < instructions) {
        Wave& wave = *runnable_[schedule.below(static_cast<u32>(runnable_.size()))];
        if (schedule.happens(wave.pace)) give_turn(wave, schedule.turn());
    }
}

void Machine::give_turn(Wave& wave, u32 length) {
    Workgroup& group = *wave.group;
    Line* line = wave.next;
    u32 count = 0;
    try {
        if (group.next_due <= group.clock) apply_due(group);
        if (wave.executed >= budget_) {
            fail(Fault::Kind::hang, "a wave did not end within its budget of instructions\nthe budget is " +
                                        grouped(budget_) + "; the sim setting `instruction_budget` changes it");
        }
        wave.ends_turn = false;
        while (count < length && !wave.ends_turn) {
            count++;
            line = wave.next++;
            line->covered |= Line::REACHED;
            const Step& step = code.step(*line, wave.mode);
            wave.step = &step;
            if (wave.loads && races && uses_a_loading_register(wave, step)) races->check_registers(wave);
            step.action(wave);
        }
    } catch (Fault& fault) {
        executed += count;
        fault.message += "\nin " + wave.describe() + ", " + line->describe();
        throw;
    }
    wave.executed += count;
    group.clock += count;
    executed += count;
    if (wave.ended && !group.cluster->barrier.members) {
        finished_.push_back(group.cluster);
        start_clusters();
    }
}

// Ends a launch whose waves all come back to the same state, having changed nothing.
void Machine::check_spinning() {
    const u64 before = changes;
    const auto all_spin = [&] {
        for (std::size_t place = 0; place < runnable_.size() && changes == before; place++) {
            if (!spins(*runnable_[place])) return false;
        }
        return changes == before;
    };
    if (!all_spin()) return;
    for (Cluster& cluster : clusters_) {
        for (Workgroup& group : cluster.groups) std::ranges::for_each(group.waves, apply_all);
    }
    if (changes != before || serve_host()) return;
    const u64 most = clusters_within(MOST_WAVES, MOST_BYTES);
    if (started_ == dispatch.clusters || room_ >= most) {
        hang("endless loop: every wave that can run repeats itself and changes nothing");
    }
    room_ = std::min(2 * std::max<u64>(room_, clusters_.size() - finished_.size()), most);
    needs_room_ = true;
    start_clusters();
}

bool Machine::spins(Wave& wave) {
    const u64 before = changes;
    apply_all(wave);
    const Line* start = wave.next;
    const Snapshot snapshot(wave, dispatch.kernel.vgprs());
    for (u32 tried = 0; tried < LONGEST_SPIN; tried++) {
        give_turn(wave, 1);
        if (changes != before) return false;
        if (wave.next != start || wave.stalled) continue;
        apply_all(wave);
        if (snapshot.matches(wave)) return true;
    }
    return false;
}

void Machine::hang(const std::string& message) const {
    const Wave* first = nullptr;
    for (const Cluster& cluster : clusters_) {
        for (const Workgroup& group : cluster.groups) {
            for (const Wave& wave : group.waves) {
                const bool is_stuck = !wave.ended && (runnable_.empty() || !wave.is_blocked());
                if (is_stuck && (!first || wave.serial < first->serial)) first = &wave;
            }
        }
    }
    fail(Fault::Kind::hang, first ? message + "\nin " + first->describe() + ", " + first->next->describe() : message);
}

} // namespace sim
