// Loads, stores, asynchronous copies and cache control.
#include "decode/catalog.h"
#include "machine/machine.h"
#include "operations/addressing.h"
#include "operations/effects.h"

namespace sim {
namespace {

using Effect = Operation::Effect;

void load_whole(Operation& operation) {
    read_accesses(operation);
    deliver(operation);
}

// Extends a narrow value to `Kept`, and shifts it. gfx1250 has ECC on its registers, so it cannot keep the other half
// of a register on a d16 load, and zeroes it.
template <class Loaded, class Kept = u32, u32 SHIFT = 0>
void load_narrow(Operation& operation) {
    read_accesses(operation);
    for (u32& value : operation.data[0].lanes) value = u32{static_cast<Kept>(static_cast<Loaded>(value))} << SHIFT;
    deliver(operation);
}

// Each lane fetches from its own address. Of n elements, lane L then takes element L % n from each of n lanes.
template <u32 BITS, u32 ROWS, u32 (*SOURCE_LANE)(u32 lane, u32 number)>
void load_transposed(Operation& operation) {
    constexpr u32 PER_ROW = 32 / BITS, COUNT = ROWS * PER_ROW;
    read_accesses(operation);
    Row* registers = &operation.wave->vgprs[operation.first_register];
    for (u32 lane = 0; lane < LANES; lane++) {
        const Row& fetched = operation.data[lane % COUNT / PER_ROW];
        for (u32 row = 0; row < ROWS; row++) {
            u32 word = 0;
            for (u32 part = 0; part < PER_ROW; part++) {
                const u32 element = fetched[SOURCE_LANE(lane, row * PER_ROW + part)] >> lane % PER_ROW * BITS;
                word |= (element & ((1U << BITS) - 1)) << part * BITS;
            }
            registers[row][lane] = word;
        }
    }
}

u32 in_eights(u32 lane, u32 number) { return lane / 8 * 8 + number; }
u32 in_fours_by_turns(u32 lane, u32 number) { return lane / 16 * 16 + lane / 8 % 2 * 4 + number % 4 + number / 4 * 8; }
u32 in_eights_by_turns(u32 lane, u32 number) { return lane / 16 * 8 + number % 8 + number / 8 * 16; }

Addressing addressing(Decoding& op, Space space, u32 size, bool writes, u32 pair_stride) {
    const u32 position = writes ? 0 : 1;
    if (space == Space::buffer) return Addressing::buffer(op, size, writes);
    if (space != Space::lds) return Addressing::pointer(op, space, position, 2, size, writes);
    Addressing lds = pair_stride ? Addressing::lds_pair(op, position, size, writes, pair_stride)
                                 : Addressing::lds(op, position, size, writes);
    return writes ? lds.dropping_far_lanes() : lds;
}

struct Load {
    Space space;
    u32 size;
    Effect effect = load_whole;
    u32 pair_stride = 0;
    bool needs_whole_wave = false;

    Action operator()(Decoding& op) const {
        const u32 registers = (size + 3) / 4 * (pair_stride ? 2 : 1), first = op.vgpr_destination(0, registers);
        return [*this, registers, first, where = addressing(op, space, size, false, pair_stride)](Registers& wave) {
            if (needs_whole_wave && wave.exec() && wave.exec() != ALL_LANES) not_modelled(wave, "a partial EXEC mask");
            where.issue_with(wave_of(wave), effect, [&](Operation& operation) {
                operation.first_register = first;
                operation.registers = registers;
            });
        };
    }
};

struct Store {
    Space space;
    u32 size;
    bool high_half = false;
    u32 pair_stride = 0;

    Action operator()(Decoding& op) const {
        const u32 rows = (size + 3) / 4;
        const u32 first =
            space == Space::buffer ? op.vgpr_source(0, Bank::dst, rows) : op.vgpr_source(1, Bank::src1, rows);
        const u32 second = pair_stride ? op.vgpr_source(2, Bank::src2, rows) : 0;
        return [*this, rows, first, second, where = addressing(op, space, size, true, pair_stride)](Registers& wave) {
            where.issue_with(wave_of(wave), write_accesses, [&](Operation& operation) {
                for (u32 row = 0; row < rows; row++) {
                    operation.data[row] = wave.vgprs[first + row];
                    if (pair_stride) operation.data[rows + row] = wave.vgprs[second + row];
                }
                for (u32 lane = 0; high_half && lane < LANES; lane++) operation.data[0][lane] >>= 16;
            });
        };
    }
};

void copy(Operation& operation) {
    read_accesses(operation);
    write_accesses(operation);
}

struct AsyncCopy {
    u32 size;
    bool to_lds;

    Action operator()(Decoding& op) const {
        const Addressing lds = to_lds ? Addressing::lds(op, 0, size, true, Bank::dst).dropping_lanes_outside()
                                      : Addressing::lds(op, 1, size, false, Bank::src1);
        const Addressing global = Addressing::pointer(op, Space::global, to_lds ? 1 : 0, 2, size, !to_lds);
        return [lds, global](Registers& wave) {
            Operation& operation = new_operation(wave_of(wave));
            lds.locate(operation);
            global.locate(operation);
            issue(operation, operation.lanes ? copy : nullptr);
        };
    }
};

// The dwords of a scalar load take the place of lanes.
template <class Loaded>
void load_scalars(Operation& operation) {
    read_accesses(operation);
    u32* registers = &operation.wave->sgprs[operation.first_register - RegisterUses::FIRST_SGPR];
    for (u32 word = 0; word < operation.registers; word++) {
        registers[word] = static_cast<u32>(static_cast<Loaded>(operation.data[0][word]));
    }
}

struct ScalarLoad {
    u32 size;
    Effect effect;
    bool from_buffer;

    Action operator()(Decoding& op) const {
        const u32 words = (size + 3) / 4, first = op.sgprs(0, words, true), base = op.sgprs(1, from_buffer ? 4 : 2);
        // An immediate is signed, and never scaled.
        const bool is_immediate = op.operand(2).kind == Operand::Kind::integer;
        const auto offset = static_cast<u64>(is_immediate ? op.operand(2).value : op.number("offset"));
        const ScalarSource index = is_immediate ? ScalarSource{} : op.scalar(2);
        const u64 scale = op.flag("scale_offset") ? size : 1;
        return [*this, words, first, base, offset, index, scale](Registers& registers) {
            Wave& wave = wave_of(registers);
            Operation& operation = new_operation(wave);
            operation.first_register = RegisterUses::FIRST_SGPR + first;
            operation.registers = words;
            const BufferExtent extent = from_buffer
                                            ? buffer_extent(wave, base)
                                            : BufferExtent{wave.sgprs[base] | u64{wave.sgprs[base + 1]} << 32, 0};
            const u64 unit = std::min(size, 4U), start = index.read32(wave) * scale + offset;
            u64 addresses[LANES] = {};
            u32 inside = 0;
            for (u32 word = 0; word < words; word++) {
                const u64 at = start + unit * word;
                addresses[word] = (extent.base + at) & ~(unit - 1);
                operation.data[0][word] = 0;
                inside |= static_cast<u32>(!from_buffer || (at < extent.size && at + unit <= extent.size)) << word;
            }
            add_global_accesses(operation, addresses, inside, static_cast<u32>(unit), false);
            issue(operation, effect);
        };
    }
};

// Memory is always current, so there is nothing to write back. The instruction still holds a slot.
Action control_cache(Decoding& op) {
    return [invalidates = op.instruction.opcode.ends_with("inv")](Registers& registers) {
        Wave& wave = wave_of(registers);
        issue(new_operation(wave), nullptr);
        if (!invalidates || wave.step->scope == Scope::workgroup) return;
        wave.machine->caches.invalidate_vector(*wave.group, wave.step->scope);
        if (wave.machine->races) RaceDetector::invalidated(wave);
    };
}

struct Form {
    const char* name;
    u32 size;
    Effect load = load_whole;
};

constexpr Form WHOLE[] = {{"b32", 4}, {"b64", 8}, {"b96", 12}, {"b128", 16}};
constexpr Form NARROW[] = {{"u8", 1}, {"i8", 1, load_narrow<i8>}, {"u16", 2}, {"i16", 2, load_narrow<i16>}};

void add_loads_and_stores(Table& table, const std::string& prefix, Space space) {
    const std::string load = prefix + "_load_", store = prefix + "_store_";
    for (const Form& form : WHOLE) {
        table.add(load + form.name, Load{space, form.size});
        table.add(store + form.name, Store{space, form.size});
    }
    for (const Form& form : NARROW) table.add(load + form.name, Load{space, form.size, form.load});
    // LDS instructions name the half last.
    const auto name = [&](const std::string& form, const std::string& half) {
        return space == Space::lds ? form + "_" + half : half + "_" + form;
    };
    const char* sixteen_bits = space == Space::lds ? "u16" : "b16";
    table.add(load + name("u8", "d16"), Load{space, 1});
    table.add(load + name("i8", "d16"), Load{space, 1, load_narrow<i8, u16>});
    table.add(load + name(sixteen_bits, "d16"), Load{space, 2});
    table.add(load + name("u8", "d16_hi"), Load{space, 1, load_narrow<u8, u16, 16>});
    table.add(load + name("i8", "d16_hi"), Load{space, 1, load_narrow<i8, u16, 16>});
    table.add(load + name(sixteen_bits, "d16_hi"), Load{space, 2, load_narrow<u16, u16, 16>});
    for (const Form& form : {Form{"b8", 1}, Form{"b16", 2}}) {
        table.add(store + form.name, Store{space, form.size});
        table.add(store + name(form.name, "d16_hi"), Store{space, form.size, true});
    }
}

void add_lds_pairs(Table& table) {
    for (const auto& [name, stride] : {std::pair{"2addr_", 1U}, std::pair{"2addr_stride64_", 64U}}) {
        for (const Form& form : {WHOLE[0], WHOLE[1]}) {
            table.add(std::string("ds_load_") + name + form.name, Load{Space::lds, form.size, load_whole, stride});
            table.add(std::string("ds_store_") + name + form.name, Store{Space::lds, form.size, false, stride});
        }
    }
}

// Each workgroup of a multicast asks for the data itself, and gets it in answer to its own request. So the `cluster_`
// forms differ from the `global_` ones only in timing.
void add_copies_and_multicasts(Table& table) {
    for (const Form& form : {Form{"b8", 1}, WHOLE[0], WHOLE[1], WHOLE[3]}) {
        table.add(std::string("global_load_async_to_lds_") + form.name, AsyncCopy{form.size, true});
        table.add(std::string("cluster_load_async_to_lds_") + form.name, AsyncCopy{form.size, true});
        table.add(std::string("global_store_async_from_lds_") + form.name, AsyncCopy{form.size, false});
        if (form.size > 1) table.add(std::string("cluster_load_") + form.name, Load{Space::global, form.size});
    }
}

void add_scalar_loads(Table& table, const std::string& prefix, bool from_buffer) {
    for (const u32 size : {4, 8, 12, 16, 32, 64}) {
        table.add(prefix + "b" + std::to_string(8 * size), ScalarLoad{size, load_scalars<u32>, from_buffer});
    }
    table.add(prefix + "u8", ScalarLoad{1, load_scalars<u32>, from_buffer});
    table.add(prefix + "i8", ScalarLoad{1, load_scalars<i8>, from_buffer});
    table.add(prefix + "u16", ScalarLoad{2, load_scalars<u32>, from_buffer});
    table.add(prefix + "i16", ScalarLoad{2, load_scalars<i16>, from_buffer});
}

} // namespace

void add_transfers(Table& table) {
    table.start_family("Loads, stores, asynchronous copies and cache control");
    add_loads_and_stores(table, "ds", Space::lds);
    add_loads_and_stores(table, "global", Space::global);
    add_loads_and_stores(table, "scratch", Space::scratch);
    add_loads_and_stores(table, "flat", Space::flat);
    add_loads_and_stores(table, "buffer", Space::buffer);
    add_lds_pairs(table);
    add_copies_and_multicasts(table);
    add_scalar_loads(table, "s_load_", false);
    add_scalar_loads(table, "s_buffer_load_", true);
    for (const char* name : {"global_inv", "global_wb", "global_wbinv"}) table.add(name, &control_cache);
    table.add("s_dcache_inv", [](Decoding&) -> Action {
        return [](Registers& wave) { wave_of(wave).machine->caches.invalidate_scalar(*wave_of(wave).group); };
    });

    // The 6-bit forms and the global 4-bit one are left out: their lane maps are not established.
    table.start_family("Transposing loads");
    table.add("ds_load_tr16_b128", Load{Space::lds, 16, load_transposed<16, 4, in_eights>, 0, true});
    table.add("ds_load_tr8_b64", Load{Space::lds, 8, load_transposed<8, 2, in_fours_by_turns>, 0, true});
    table.add("ds_load_tr4_b64", Load{Space::lds, 8, load_transposed<4, 2, in_eights_by_turns>, 0, true});
    table.add("global_load_tr16_b128", Load{Space::global, 16, load_transposed<16, 4, in_eights>, 0, true});
    table.add("global_load_tr8_b64", Load{Space::global, 8, load_transposed<8, 2, in_eights>, 0, true});
}

} // namespace sim
