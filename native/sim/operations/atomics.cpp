// Atomics on LDS and global memory. Lanes that share an address take their turns from the lowest up, and nothing comes
// between them.
#include "decode/catalog.h"
#include "machine/machine.h"
#include "numeric/floats.h"
#include "numeric/formats.h"
#include "operations/addressing.h"
#include "operations/effects.h"

#include <cstring>

namespace sim {
namespace {

using namespace SIM_WIDTH;
using Update = Operation::Update;

template <class Bits>
Bits bits_at(const Row* rows, u32 lane) {
    if constexpr (sizeof(Bits) == 8) return rows[0][lane] | u64{rows[1][lane]} << 32;
    return rows[0][lane];
}

// Leaves what each lane found in the operation's data.
template <class Bits, Role ROLE>
void update_memory(Operation& operation) {
    constexpr u32 ROWS = sizeof(Bits) / 4;
    Machine& machine = *operation.wave->machine;
    for (const Access& access : operation.accesses) {
        machine.caches.before_write(operation, access);
        for_each_lane(access.lanes, [&](u32 lane) {
            u8* place = access.region->bytes + access.offsets[lane];
            Bits old = 0;
            std::memcpy(&old, place, sizeof old);
            const Bits compared = ROLE == Role::lock ? bits_at<Bits>(&operation.data[ROWS], lane) : 0;
            const auto updated =
                static_cast<Bits>(operation.update(old, bits_at<Bits>(operation.data, lane), compared));
            std::memcpy(place, &updated, sizeof updated);
            machine.changes += updated != old;
            for (u32 row = 0; row < ROWS; row++) operation.data[row][lane] = static_cast<u32>(u64{old} >> 32 * row);
        });
        if (machine.races) machine.races->write(operation, access, 0, ROLE);
    }
    deliver(operation);
}

template <class T>
using Raw = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class T>
T as(u64 bits) {
    return std::bit_cast<T>(static_cast<Raw<T>>(bits));
}

// The update of a `Function` from the old value and the data to the new value, all of type T.
template <class T, class Function>
Update update_of(Function /*stateless*/) {
    return [](u64 old, u64 data, u64) -> u64 {
        return std::bit_cast<Raw<T>>(static_cast<T>(Function{}(as<T>(old), as<T>(data))));
    };
}

template <Format FORMAT>
u64 add_pairs(u64 old, u64 data, u64 /*compared*/) {
    const auto sum = [&](u32 shift) {
        const float total = decode<FORMAT>(old >> shift & 0xFFFF) + decode<FORMAT>(data >> shift & 0xFFFF);
        return u64{encode<FORMAT>(canonical(total))};
    };
    return sum(0) | sum(16) << 16;
}

// A barrier object holds the arrivals that it still needs, less one, in bits 28:0, a phase in 31:29, and the count that
// each phase starts with in 47:32. Counting below zero borrows from the phase.
u64 arrive(u64 old, u64 arrivals, u64 /*compared*/) {
    constexpr u32 COUNT = (1U << 29) - 1, BELOW_ZERO = 1U << 28;
    u32 state = static_cast<u32>(old - arrivals);
    if (state & BELOW_ZERO) state = (state & ~COUNT) | (old >> 32 & 0xFFFF);
    return old >> 32 << 32 | state;
}

u64 arrive_once(u64 old, u64 /*data*/, u64 /*compared*/) { return arrive(old, 1, 0); }

struct Atomic {
    Update update;
    u32 size;
    u32 operands = 1;
    bool is_lock = false;
    Space space = Space::lds;
    bool returns_in_lds = false;

    [[nodiscard]] Operation::Effect effect() const {
        if (is_lock) return size == 8 ? update_memory<u64, Role::lock> : update_memory<u32, Role::lock>;
        return size == 8 ? update_memory<u64, Role::update> : update_memory<u32, Role::update>;
    }

    [[nodiscard]] Addressing addressing(Decoding& op, u32 first) const {
        if (space == Space::lds) return Addressing::lds(op, first, size, true);
        if (space == Space::buffer) return Addressing::buffer(op, size, true, true);
        return Addressing::pointer(op, space, first, first + 2, size, true);
    }

    [[nodiscard]] u32 source(Decoding& op, u32 first, u32 number) const {
        const u32 rows = size / 4;
        if (space == Space::lds) return op.vgpr_source(first + 1 + number, number ? Bank::src2 : Bank::src1, rows);
        const bool in_buffer = space == Space::buffer;
        return op.vgpr_source(in_buffer ? 0 : first + 1, in_buffer ? Bank::dst : Bank::src1, rows * operands) +
               number * rows;
    }

    Action operator()(Decoding& op) const {
        const bool returns = space == Space::lds ? returns_in_lds : op.instruction.slots[0].counter == Counter::load;
        const u32 rows = size / 4, result = returns ? op.vgpr_destination(0, rows) : 0, first = returns ? 1 : 0;
        std::array<u32, 2> sources{};
        for (u32 number = 0; number < operands; number++) sources[number] = source(op, first, number);
        return [*this, returns, rows, result, sources, where = addressing(op, first)](Registers& wave) {
            where.issue_with(wave_of(wave), effect(), [&](Operation& operation) {
                operation.update = update;
                operation.follows_its_stream = operation.counter == Counter::async;
                operation.first_register = result;
                operation.registers = returns ? rows : 0;
                for (u32 row = 0; row < rows * operands; row++) {
                    operation.data[row] = wave.vgprs[sources[row / rows] + row % rows];
                }
            });
        };
    }
};

class Atomics {
public:
    explicit Atomics(Table& table) : table_(table) {}

    template <class T, class Function>
    void add(const std::string& name, const std::string& type, Function function) {
        add(name, name, type, {update_of<T>(function), sizeof(T)});
    }

    void add(const std::string& name, const std::string& name_in_lds, const std::string& type, Atomic atomic) {
        if (name != "swap") table_.add("ds_" + name_in_lds + "_" + type, atomic);
        atomic.returns_in_lds = true;
        table_.add("ds_" + name_in_lds + "_rtn_" + type, atomic);
        const std::string ending = "_atomic_" + name + "_" + type;
        for (const auto& [prefix, space] :
             {std::pair{"global", Space::global}, std::pair{"flat", Space::flat}, std::pair{"buffer", Space::buffer}}) {
            atomic.space = space;
            table_.add(prefix + ending, atomic);
        }
    }

private:
    Table& table_;
};

template <class U, class I, class F>
void add_of_width(Atomics& atomics, const std::string& bits) {
    const std::string u = "u" + bits, i = "i" + bits, f = "f" + bits, b = "b" + bits;
    atomics.add<U>("add", u, [](U old, U data) { return old + data; });
    atomics.add<U>("sub", u, [](U old, U data) { return old - data; });
    atomics.add<U>("inc", u, [](U old, U limit) { return old >= limit ? 0 : old + 1; });
    atomics.add<U>("dec", u, [](U old, U limit) { return old == 0 || old > limit ? limit : old - 1; });
    atomics.add<U>("min", u, [](U old, U data) { return old < data ? old : data; });
    atomics.add<U>("max", u, [](U old, U data) { return old > data ? old : data; });
    atomics.add<I>("min", i, [](I old, I data) { return old < data ? old : data; });
    atomics.add<I>("max", i, [](I old, I data) { return old > data ? old : data; });
    atomics.add<U>("and", b, [](U old, U data) { return old & data; });
    atomics.add<U>("or", b, [](U old, U data) { return old | data; });
    atomics.add<U>("xor", b, [](U old, U data) { return old ^ data; });
    atomics.add<F>("add", f, [](F old, F data) { return canonical(old + data); });
    atomics.add<F>("min_num", f, [](F old, F data) { return min_num(old, data); });
    atomics.add<F>("max_num", f, [](F old, F data) { return max_num(old, data); });
    atomics.add("swap", "storexchg", b, {[](u64, u64 data, u64) { return data; }, sizeof(U), 1, true});
    atomics.add("cmpswap", "cmpstore", b,
                {[](u64 old, u64 data, u64 compared) { return old == compared ? data : old; }, sizeof(U), 2, true});
}

} // namespace

void arrive_at_barrier_object(Operation& operation) {
    operation.update = arrive_once;
    update_memory<u64, Role::update>(operation);
}

void add_atomics(Table& table) {
    table.start_family("Atomics on LDS and global memory, and barrier objects in LDS");
    Atomics atomics(table);
    add_of_width<u32, i32, float>(atomics, "32");
    add_of_width<u64, i64, double>(atomics, "64");
    atomics.add<u32>("cond_sub", "u32", [](u32 old, u32 data) { return old >= data ? old - data : old; });
    atomics.add<u32>("sub_clamp", "u32", [](u32 old, u32 data) { return old >= data ? old - data : 0; });
    atomics.add("pk_add", "pk_add", "f16", {add_pairs<F16>, 4});
    atomics.add("pk_add", "pk_add", "bf16", {add_pairs<BF16>, 4});
    table.add("ds_atomic_barrier_arrive_rtn_b64", Atomic{.update = arrive, .size = 8, .returns_in_lds = true});
    table.add("ds_atomic_async_barrier_arrive_b64", Atomic{.update = arrive_once, .size = 8, .operands = 0});
}

} // namespace sim
