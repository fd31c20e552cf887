// Branches, calls, waits and modes.
#include "decode/catalog.h"
#include "machine/machine.h"
#include "operations/barriers.h"

namespace sim {
namespace {

constexpr u32 HW_REG_MODE = 1, HW_REG_SCHED_MODE = 26, HW_REG_IB_STS2 = 28;
constexpr u32 MODE_BANKS = 0xFF << MODE_BANK_SHIFT;
constexpr u32 MODE_MODELLED = 0xFF | MODE_BANKS | MODE_FP16_OVERFLOW;
constexpr u32 MODE_INERT = 3U << 24; // Prefetching of scalar data, and the replay of page faults.
constexpr u32 MESSAGE_INTERRUPT = 1, MESSAGE_DEALLOC_VGPRS = 3, MESSAGE_GET_REALTIME = 0x83;
constexpr i64 DEBUG_TRAP = 3;
constexpr u64 SLEEP_INSTRUCTIONS = 500; // How far a sleep moves its workgroup's clock, so that polling is cheap.

Action nothing(Decoding& op) {
    op.ignore_modifiers();
    return [](Registers&) {};
}

void jump(Wave& wave, u64 address) { wave.next = &wave.machine->code.line_at(address); }

// Branches if the register is, or is not, zero.
struct Branch {
    u32 place;
    bool if_zero;

    Action operator()(Decoding& op) const {
        return [*this, tested = op.implicit_source(place), target = op.instruction.target](Registers& registers) {
            Wave& wave = wave_of(registers);
            Line& line = *wave.step->line;
            if ((tested.read32(wave) == 0) != if_zero) {
                line.covered |= Line::FELL_THROUGH;
                return;
            }
            line.covered |= Line::BRANCHED;
            if (!line.target) line.target = &wave.machine->code.line_at(static_cast<u64>(target));
            wave.next = line.target;
        };
    }
};

// Saves the next address in operand 0, goes to the address in its last operand, or both.
struct Jump {
    bool links, jumps;

    Action operator()(Decoding& op) const {
        const ScalarDestination link = links ? op.scalar_destination(0, 64) : ScalarDestination{};
        const i64 direct = op.instruction.target;
        const ScalarSource pointer = jumps && direct < 0 ? op.scalar(links ? 1 : 0, Type::u64) : ScalarSource{};
        return [*this, link, direct, pointer](Registers& registers) {
            Wave& wave = wave_of(registers);
            const u64 base = wave.machine->dispatch.image_base;
            if (jumps) jump(wave, direct < 0 ? pointer.read64(wave) - base : static_cast<u64>(direct));
            link.write64(wave, base + wave.step->line->end);
        };
    }
};

Action add_to_pc(Decoding& op) {
    return [distance = op.scalar(0, Type::i64)](Registers& wave) {
        jump(wave_of(wave), wave_of(wave).step->line->end + distance.read64(wave));
    };
}

// Lets other waves see a flag ahead of the data stored before it, which draining both at once would hide.
bool lingers(Wave& wave, bool only_stores) {
    const bool overtook = !wave.stalled && overtake_oldest(wave, only_stores);
    wave.pace = overtook ? Schedule::LAGGING_PACE : wave.usual_pace;
    return overtook;
}

void stall(Wave& wave) {
    wave.stalled = true;
    wave.repeat_instruction();
}

Action wait(Decoding& op) {
    struct Wait {
        Counter counter;
        u8 remaining;
    };
    std::array<Wait, COUNTERS> waits{};
    u32 count = 0;
    for (u32 counter = 0; counter < COUNTERS; counter++) {
        const u8 remaining = op.instruction.waits[counter];
        if (remaining != Instruction::NO_WAIT) waits[count++] = {static_cast<Counter>(counter), remaining};
    }
    const bool drains_stores = op.instruction.waits[static_cast<u32>(Counter::store)] == 0;
    return [waits, count, drains_stores](Registers& registers) {
        Wave& wave = wave_of(registers);
        if (drains_stores && lingers(wave, true)) return stall(wave);
        for (u32 n = 0; n < count && !wave.stalled; n++) {
            if (must_wait(wave, waits[n].counter, waits[n].remaining) && wave.machine->schedule.stalls()) {
                return stall(wave);
            }
        }
        wave.stalled = false;
        for (u32 n = 0; n < count; n++) retire(wave, waits[n].counter, waits[n].remaining);
    };
}

Action end_program(Decoding& /*op*/) {
    return [](Registers& registers) {
        Wave& wave = wave_of(registers);
        if (lingers(wave, false)) return stall(wave);
        retire_all(wave);
        wave.ended = true;
        wave.machine->suspend(wave);
        leave_barriers(wave);
    };
}

Action sleep(Decoding& /*op*/) {
    return [](Registers& wave) {
        wave_of(wave).group->clock += SLEEP_INSTRUCTIONS;
        wave_of(wave).ends_turn = true;
    };
}

// Some bits of a hardware register.
struct HardwareField {
    explicit HardwareField(u32 word)
        : id(word & 63), shift(word >> 6 & 31), mask(static_cast<u32>(((u64{2} << (word >> 11 & 31)) - 1) << shift)) {}

    u32 id, shift, mask;
};

[[noreturn]] void refuse_register(const Decoding& op, u32 position) {
    std::string_view text = op.operand(position).text;
    text = text.substr(text.find('(') + 1);
    op.unsupported("the register " + std::string(text.substr(0, text.find_first_of(",)"))));
}

// Bits 9:6 are not zero in a cluster, and 24:21 are the workgroup's place in it.
u32 cluster_status(const Wave& wave) {
    if (!wave.machine->dispatch.is_clustered) return 0;
    return (1 + wave.group->cluster->serial % 15) << 6 | wave.group->place_in_cluster << 21;
}

Action get_register(Decoding& op) {
    const HardwareField field(op.instruction.words[0]);
    if (field.id != HW_REG_MODE && field.id != HW_REG_IB_STS2) refuse_register(op, 1);
    return [field, result = op.scalar_destination(0)](Registers& registers) {
        const Wave& wave = wave_of(registers);
        const u32 value = field.id == HW_REG_MODE ? wave.mode | wave.inert_mode : cluster_status(wave);
        result.write32(registers, (value & field.mask) >> field.shift);
    };
}

Action set_register(Decoding& op) {
    const HardwareField field(op.instruction.words[0]);
    if (field.id == HW_REG_SCHED_MODE) return nothing(op);
    if (field.id != HW_REG_MODE) refuse_register(op, 0);
    return [field, source = op.scalar(1), is_immediate = op.is_constant(1)](Registers& registers) {
        Wave& wave = wave_of(registers);
        const u32 value = source.read32(wave);
        const u32 mode = ((wave.mode | wave.inert_mode) & ~field.mask) | (value << field.shift & field.mask);
        if (const u32 unknown = mode & ~MODE_MODELLED & ~MODE_INERT)
            not_modelled(wave, "the MODE bits " + hex(unknown));
        // gfx1250 takes the banks from the unshifted immediate, whichever bits it names, and clang 22 relies on that.
        // Whether it does so from a register too is not known.
        if (!is_immediate && (mode ^ value) & MODE_BANKS) not_modelled(wave, "the effect on the VGPR banks");
        wave.mode = (mode & MODE_MODELLED & ~MODE_BANKS) | (value & MODE_BANKS);
        wave.inert_mode = mode & MODE_INERT;
    };
}

Action set_mode(const Decoding& op, u32 field, u32 bits) {
    return [mode = (op.mode & ~field) | (bits & field)](Registers& wave) { wave_of(wave).mode = mode; };
}

u32 immediate_byte(const Decoding& op) { return op.instruction.words[0] & 0xFF; }

Action send_message(Decoding& op) {
    if (immediate_byte(op) == MESSAGE_DEALLOC_VGPRS) return nothing(op);
    if (immediate_byte(op) != MESSAGE_INTERRUPT) op.unsupported("the message " + std::string(op.operand(0).text));
    return [](Registers& registers) {
        Wave& wave = wave_of(registers);
        if (!wave.machine->dispatch.services.serve) not_modelled(wave, "an interrupt, with no host to serve it,");
        apply_all(wave);
        wave.machine->serve_host();
    };
}

// Time is not modelled. The clocks only advance, and fast enough for a loop that waits on one to end soon.
Action read_clock(Decoding& op) {
    constexpr u64 TICKS_PER_INSTRUCTION = 1000;
    const bool is_message = op.instruction.opcode.starts_with("s_sendmsg");
    if (is_message && immediate_byte(op) != MESSAGE_GET_REALTIME) {
        op.unsupported("the message " + std::string(op.operand(1).text));
    }
    return [is_message, result = op.scalar_destination(0, 64)](Registers& wave) {
        Machine& machine = *wave_of(wave).machine;
        machine.changes++;
        result.write64(wave, (machine.executed + ++machine.clock_reads) * TICKS_PER_INSTRUCTION);
        if (is_message) issue(new_operation(wave_of(wave)), nullptr);
    };
}

Action trap(Decoding& op) {
    if (op.operand(0).value == DEBUG_TRAP) return nothing(op);
    return [](Registers& wave) {
        apply_all(wave_of(wave)); // It may have left a message for the host.
        crash("the kernel trapped, as on a failed assertion");
    };
}

void add_branches(Table& table) {
    table.add("s_branch", Branch{ZERO, true});
    for (const auto& [name, place] : {std::pair{"s_cbranch_vcc", VCC}, std::pair{"s_cbranch_exec", EXEC}}) {
        table.add(std::string(name) + "z", Branch{place, true});
        table.add(std::string(name) + "nz", Branch{place, false});
    }
    table.add("s_cbranch_scc0", Branch{SCC, true});
    table.add("s_cbranch_scc1", Branch{SCC, false});
    table.add("s_get_pc_i64", Jump{.links = true, .jumps = false});
    table.add("s_set_pc_i64", Jump{.links = false, .jumps = true});
    table.add("s_swap_pc_i64", Jump{.links = true, .jumps = true});
    table.add("s_call_i64", Jump{.links = true, .jumps = true});
    table.add("s_add_pc_i64", &add_to_pc);
    table.add("s_endpgm", &end_program);
    table.add("s_code_end", [](Decoding&) -> Action { crash("execution ran past the end of the code"); });
    table.add("s_trap", &trap);
}

void add_modes(Table& table) {
    table.add("s_getreg_b32", &get_register);
    table.add("s_setreg_b32", &set_register);
    table.add("s_setreg_imm32_b32", &set_register);
    table.add("s_round_mode", [](Decoding& op) { return set_mode(op, 0x0F, immediate_byte(op)); });
    table.add("s_denorm_mode", [](Decoding& op) { return set_mode(op, 0xF0, immediate_byte(op) << 4); });
    table.add("s_set_vgpr_msb", [](Decoding& op) {
        const u32 banks = immediate_byte(op);
        return set_mode(op, MODE_BANKS, (banks << 2 | banks >> 6) << MODE_BANK_SHIFT);
    });
}

} // namespace

void add_control(Table& table) {
    table.start_family("Branches, calls, waits and modes");
    add_branches(table);
    add_modes(table);
    for (const char* counters : {"loadcnt", "storecnt", "dscnt", "kmcnt", "asynccnt", "tensorcnt", "loadcnt_dscnt",
                                 "storecnt_dscnt", "idle"}) {
        table.add(std::string("s_wait_") + counters, &wait);
    }
    table.add("s_sleep", &sleep);
    table.add("s_sleep_var", &sleep);
    table.add("s_sendmsg", &send_message);
    table.add("s_sendmsg_rtn_b64", &read_clock);
    table.add("s_get_shader_cycles_u64", &read_clock);
    // These bear only on timing and page faults.
    for (const char* name : {"s_nop", "v_nop", "s_delay_alu", "s_wait_alu", "s_clause", "s_wait_xcnt", "s_setprio",
                             "s_setprio_inc_wg", "s_wakeup", "s_wakeup_barrier", "s_version", "s_icache_inv",
                             "s_prefetch_inst", "s_prefetch_inst_pc_rel", "s_prefetch_data", "s_prefetch_data_pc_rel",
                             "s_buffer_prefetch_data", "global_prefetch_b8", "flat_prefetch_b8"}) {
        table.add(name, &nothing);
    }
}

} // namespace sim
