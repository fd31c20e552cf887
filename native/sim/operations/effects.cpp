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

// Four dwords: those of one lane in memory, or one register of four lanes.
using Quad = u32 __attribute__((vector_size(16)));
using Square = std::array<Quad, 4>;

Quad quad_at(const void* bytes) {
    Quad quad;
    std::memcpy(&quad, bytes, sizeof quad);
    return quad;
}

Square transposed(Quad a, Quad b, Quad c, Quad d) {
    const Quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5), ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
    const Quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5), cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
    return {__builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5), __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7),
            __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5),
            __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7)};
}

// The widest accesses of a whole wave carry most of the data of a matrix kernel.
void read_quads(Row* rows, const u8* bytes, const u64* offsets) {
    for (u32 lane = 0; lane < LANES; lane += 4, offsets += 4) {
        const Square square = transposed(quad_at(bytes + offsets[0]), quad_at(bytes + offsets[1]),
                                         quad_at(bytes + offsets[2]), quad_at(bytes + offsets[3]));
#pragma GCC unroll 4
        for (u32 row = 0; row < 4; row++) std::memcpy(&rows[row][lane], &square[row], sizeof(Quad));
    }
}

u32 write_quads(const Row* rows, u8* bytes, const u64* offsets) {
    u32 unchanged = 0;
    for (u32 lane = 0; lane < LANES; lane += 4) {
        const Square square = transposed(quad_at(&rows[0][lane]), quad_at(&rows[1][lane]), quad_at(&rows[2][lane]),
                                         quad_at(&rows[3][lane]));
#pragma GCC unroll 4
        for (u32 n = 0; n < 4; n++) {
            u8* place = bytes + offsets[lane + n];
            const auto differences = std::bit_cast<std::array<u64, 2>>(quad_at(place) ^ square[n]);
            std::memcpy(place, &square[n], sizeof(Quad));
            unchanged |= static_cast<u32>((differences[0] | differences[1]) == 0) << (lane + n);
        }
    }
    return unchanged;
}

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
    if (SIZE == sizeof(Quad) && access.lanes == ALL_LANES) return read_quads(rows, bytes, access.offsets);
    const auto read_lanes = [&](auto offset_of) {
        for_each_lane(access.lanes, [&](u32 lane) {
            Value<SIZE> value;
            value.load(bytes + offset_of(lane));
            value.put(rows, lane);
        });
    };
    if (access.lanes == ALL_LANES && access.is_contiguous) {
        read_lanes([low = access.low](u32 lane) { return low + u64{lane} * SIZE; }); // This one is vectorised.
    } else {
        read_lanes([&](u32 lane) { return access.offsets[lane]; });
    }
}

// Returns the lanes that changed nothing.
template <u32 SIZE>
u32 write(const Operation& operation, const Access& access) {
    constexpr u32 WORD_BYTES = std::min(SIZE, 4U), WORD_BITS = ~0U >> (32 - 8 * WORD_BYTES);
    const Row* rows = &operation.data[access.first_row];
    u8* bytes = access.region->bytes;
    if (SIZE == sizeof(Quad) && access.lanes == ALL_LANES) return write_quads(rows, bytes, access.offsets);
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
