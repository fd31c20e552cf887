#include "operations/effects.h"

#include "machine/machine.h"

#include <cstring>

namespace sim {
namespace {

// The bytes of one lane.
template <u32 SIZE>
struct Value {
    static constexpr u32 WORDS = (SIZE + 3) / 4;
    u32 words[WORDS] = {};

    void load(const u8* bytes) { std::memcpy(words, bytes, SIZE); }
    void put(Row* rows, u32 lane) const {
        for (u32 word = 0; word < WORDS; word++) rows[word][lane] = words[word];
    }
};

template <u32 SIZE>
void read(Operation& operation, const Access& access) {
    Region& region = *access.region;
    Row* rows = &operation.data[access.first_row];
    Caches& caches = operation.wave->machine->caches;
    const u8* bytes = region.bytes;
    if (caches.may_be_old(operation, region)) {
        return for_each_lane(access.lanes, [&](u32 lane) {
            Value<SIZE> value;
            value.load(bytes + access.offsets[lane]);
            caches.after_read(operation, region, access.offsets[lane], SIZE, reinterpret_cast<u8*>(value.words));
            value.put(rows, lane);
        });
    }
    for_each_lane(access.lanes, [&](u32 lane) {
        Value<SIZE> value;
        value.load(bytes + access.offsets[lane]);
        value.put(rows, lane);
    });
}

// Returns the lanes that changed nothing.
template <u32 SIZE>
u32 write(const Operation& operation, const Access& access) {
    constexpr u32 WORD_BYTES = std::min(SIZE, 4U), WORD_BITS = ~0U >> (32 - 8 * WORD_BYTES);
    const Row* rows = &operation.data[access.first_row];
    u8* bytes = access.region->bytes;
    u32 unchanged = 0;
    for_each_lane(access.lanes, [&](u32 lane) {
        u8* place = bytes + access.offsets[lane];
        u32 differences = 0;
        for (u32 word = 0; word < Value<SIZE>::WORDS; word++, place += 4) {
            const u32 value = rows[word][lane];
            u32 old = 0;
            std::memcpy(&old, place, WORD_BYTES);
            std::memcpy(place, &value, WORD_BYTES);
            differences |= (old ^ value) & WORD_BITS;
        }
        unchanged |= static_cast<u32>(differences == 0) << lane;
    });
    return unchanged;
}

template <class Function>
auto with_size(u32 size, Function function) {
    switch (size) {
    case 1: return function.template operator()<1>();
    case 2: return function.template operator()<2>();
    case 4: return function.template operator()<4>();
    case 8: return function.template operator()<8>();
    case 12: return function.template operator()<12>();
    default: return function.template operator()<16>();
    }
}

} // namespace

void read_accesses(Operation& operation) {
    Machine& machine = *operation.wave->machine;
    for (const Access& access : operation.accesses) {
        if (access.writes) continue;
        with_size(access.size, [&]<u32 SIZE> { read<SIZE>(operation, access); });
        if (machine.races) machine.races->read(operation, access);
    }
}

void write_accesses(Operation& operation) {
    Machine& machine = *operation.wave->machine;
    for (const Access& access : operation.accesses) {
        if (!access.writes) continue;
        machine.caches.before_write(operation, access);
        const u32 unchanged = with_size(access.size, [&]<u32 SIZE> { return write<SIZE>(operation, access); });
        machine.changes += unchanged != access.lanes;
        if (machine.races) machine.races->write(operation, access, unchanged);
    }
}

void deliver(Operation& operation) {
    Row* registers = &operation.wave->vgprs[operation.first_register];
    for (u32 row = 0; row < operation.registers; row++) {
        if (operation.lanes == ALL_LANES) {
            registers[row] = operation.data[row];
        } else {
            for_each_lane(operation.lanes, [&](u32 lane) { registers[row][lane] = operation.data[row][lane]; });
        }
    }
}

void write_when_complete(Registers& wave, u32 vgpr, const Row& values) {
    Operation& operation = new_operation(wave_of(wave));
    operation.data[0] = values;
    operation.first_register = vgpr;
    operation.registers = 1;
    issue(operation, deliver);
}

} // namespace sim
