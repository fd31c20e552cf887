#include "machine/operation.h"

#include "machine/machine.h"

namespace sim {
namespace {

constexpr u32 index(Counter counter) { return static_cast<u32>(counter); }

// The most that a counter holds. A full one stalls issue.
constexpr u32 limit(Counter counter) { return counter == Counter::km ? 31 : 63; }

PendingList& pending_list(const Operation& operation) {
    return operation.wave->pending[static_cast<u32>(path_of(operation.stream))];
}

bool conflict(const Operation& first, const Operation& second) {
    if (!first.writes && !second.writes) return false;
    for (const Access& one : first.accesses) {
        for (const Access& other : second.accesses) {
            if (one.overlaps(other)) return true;
        }
    }
    return false;
}

bool must_precede(const Operation& earlier, const Operation& later) {
    switch (path_of(later.stream)) {
    case Path::ordinary: return conflict(earlier, later);
    case Path::async: return later.follows_its_stream && earlier.stream == later.stream;
    default: return true;
    }
}

void apply(Operation& operation) { // NOLINT(misc-no-recursion): no deeper than the counters are long.
    if (!operation.effect) return;
    PendingList& list = pending_list(operation);
    const Path path = path_of(operation.stream);
    const bool is_free = path == Path::async ? !operation.follows_its_stream : path == Path::ordinary && !list.writers;
    for (Operation* earlier = list.oldest; !is_free && earlier != &operation;) {
        Operation& candidate = *std::exchange(earlier, earlier->later);
        if (must_precede(candidate, operation)) apply(candidate);
    }
    (operation.earlier ? operation.earlier->later : list.oldest) = operation.later;
    (operation.later ? operation.later->earlier : list.newest) = operation.earlier;
    list.writers -= operation.writes;
    std::exchange(operation.effect, nullptr)(operation);
}

void apply_in_order_of_due(std::vector<Operation*>& operations) {
    std::ranges::sort(operations, {}, [](const Operation* each) {
        return std::pair(each->due, u64{each->wave->serial} << 32 | each->number);
    });
    for (Operation* operation : operations) apply(*operation);
}

void mark_loading(const Operation& load, bool loading) {
    const u32 shift = load.first_register % 64;
    const u64 run = (u64{1} << load.registers) - 1;
    u64* words = &load.wave->loading[load.first_register / 64];
    for (const u64 bits : {run << shift, run >> 1 >> (63 - shift)}) {
        *words = loading ? *words | bits : *words & ~bits;
        words++;
    }
}

void remove_from_counter(CounterQueue& queue, Operation& operation) {
    Operation* previous = nullptr;
    for (Operation* each = queue.oldest; each != &operation; each = each->next_in_counter) previous = each;
    (previous ? previous->next_in_counter : queue.oldest) = operation.next_in_counter;
    if (queue.newest == &operation) queue.newest = previous;
    queue.size--;
}

// The oldest of any one stream. Those that have taken effect come first, so that the wait proves the least.
Operation& next_to_complete(Wave& wave, Counter counter) {
    std::array<Operation*, 64> oldest{}, applied{};
    u32 oldest_count = 0, applied_count = 0, seen_streams = 0;
    for (Operation* each = wave.counters[index(counter)].oldest; each; each = each->next_in_counter) {
        if (counter != Counter::km && seen_streams >> each->stream & 1) continue;
        seen_streams |= 1U << each->stream;
        oldest[oldest_count++] = each;
        if (!each->effect) applied[applied_count++] = each;
    }
    Schedule& schedule = wave.machine->schedule;
    return applied_count ? *applied[schedule.below(applied_count)] : *oldest[schedule.below(oldest_count)];
}

void finish(Operation& operation) {
    Wave& wave = *operation.wave;
    apply(operation);
    if (operation.counter != Counter::km) {
        wave.retired[operation.stream] = std::max(wave.retired[operation.stream], operation.number);
    } else if (!wave.counters[index(Counter::km)].size) {
        wave.retired[operation.stream] = wave.issued;
    }
    if (operation.registers && wave.machine->races) {
        // With two loads into one register this ends the watch for both, which may miss a race and invents none.
        mark_loading(operation, false);
        wave.loads--;
    }
    operation.clock = {};
    wave.machine->operations.give_back(operation);
}

} // namespace

Operation& new_operation(Wave& wave, u32 slot_number) {
    if (slot_number >= wave.step->slot_count) not_modelled(wave, "the wait counter");
    const Slot slot = wave.step->slots[slot_number];
    CounterQueue& queue = wave.counters[index(slot.counter)];
    if (queue.size == limit(slot.counter)) retire(wave, slot.counter, queue.size - 1);
    Operation& operation = wave.machine->operations.take();
    operation.wave = &wave;
    operation.step = wave.step;
    operation.effect = nullptr;
    operation.due = 0;
    operation.number = wave.last_issued = ++wave.issued;
    operation.counter = slot.counter;
    operation.stream = slot.counter == Counter::async && slot.stream == 2 ? ASYNC_STORE_STREAM : index(slot.counter);
    operation.writes = operation.follows_its_stream = false;
    operation.lanes = wave.exec();
    operation.registers = 0;
    operation.next_in_counter = nullptr;
    operation.accesses.clear();
    operation.clock = wave.clock;
    operation.retired = wave.retired;
    operation.barriers_passed = wave.barriers_passed;
    (queue.newest ? queue.newest->next_in_counter : queue.oldest) = &operation;
    queue.newest = &operation;
    queue.size++;
    return operation;
}

void issue(Operation& operation, Operation::Effect effect) {
    Wave& wave = *operation.wave;
    if (!effect) {
        operation.registers = 0;
        return;
    }
    if (operation.registers && wave.machine->races) {
        mark_loading(operation, true);
        wave.loads++;
    }
    operation.effect = effect;
    PendingList& list = pending_list(operation);
    operation.earlier = list.newest;
    operation.later = nullptr;
    (list.newest ? list.newest->later : list.oldest) = &operation;
    list.newest = &operation;
    list.writers += operation.writes;
    if (const u32 latency = wave.machine->schedule.latency(operation.counter)) {
        operation.due = wave.group->clock + latency;
        wave.next_due = std::min(wave.next_due, operation.due);
        wave.group->next_due = std::min(wave.group->next_due, operation.due);
    } else {
        apply(operation);
    }
}

void retire(Wave& wave, Counter counter, u32 remaining) {
    CounterQueue& queue = wave.counters[index(counter)];
    if (queue.size <= remaining) return;
    const bool in_any_order = remaining && (counter == Counter::km || counter == Counter::async);
    std::vector<Operation*>& copies = wave.machine->due_operations;
    copies.clear();
    while (queue.size > remaining) {
        Operation& operation = in_any_order ? next_to_complete(wave, counter) : *queue.oldest;
        remove_from_counter(queue, operation);
        if (counter == Counter::async) {
            copies.push_back(&operation); // Those that one wait covers may still write in any order.
        } else {
            finish(operation);
        }
    }
    if (copies.empty()) return;
    apply_in_order_of_due(copies);
    for (Operation* copy : copies) finish(*copy);
}

void retire_all(Wave& wave) {
    for (u32 counter = 0; counter < COUNTERS; counter++) retire(wave, static_cast<Counter>(counter), 0);
}

bool must_wait(const Wave& wave, Counter counter, u32 remaining) {
    return wave.counters[index(counter)].size > remaining &&
           wave.pending[static_cast<u32>(path_of(index(counter)))].oldest;
}

bool overtake_oldest(Wave& wave, bool only_stores) {
    std::vector<Operation*>& pending = wave.machine->due_operations;
    pending.clear();
    for (const PendingList& list : wave.pending) {
        for (Operation* each = list.oldest; each; each = each->later) {
            if (!only_stores || each->counter == Counter::store) pending.push_back(each);
        }
    }
    if (pending.empty()) return false;
    const Operation& oldest = **std::ranges::min_element(pending, {}, &Operation::number);
    if (oldest.number == wave.last_issued) return false;
    std::erase_if(pending, [due = oldest.due](const Operation* each) { return each->due >= due; });
    apply_in_order_of_due(pending);
    return true;
}

void apply_all(Wave& wave) {
    for (const PendingList& list : wave.pending) {
        while (list.oldest) apply(*list.oldest);
    }
}

void apply_due(Workgroup& group) {
    std::vector<Operation*>& due = group.waves.front().machine->due_operations;
    due.clear();
    group.next_due = NEVER;
    for (Wave& wave : group.waves) {
        if (wave.next_due <= group.clock) {
            wave.next_due = NEVER;
            for (const PendingList& list : wave.pending) {
                for (Operation* each = list.oldest; each; each = each->later) {
                    if (each->due <= group.clock) {
                        due.push_back(each);
                    } else {
                        wave.next_due = std::min(wave.next_due, each->due);
                    }
                }
            }
        }
        group.next_due = std::min(group.next_due, wave.next_due);
    }
    apply_in_order_of_due(due);
}

} // namespace sim
