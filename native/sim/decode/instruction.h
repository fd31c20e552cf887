// One instruction, as regress/sim/records.py writes it. The texts point into the record.
#pragma once

#include "basics.h"

#include <array>
#include <string_view>

namespace sim {

struct Operand {
    enum class Kind : u8 {
        vgpr,
        sgpr,     // Also VCC, EXEC, M0, `null` and the trap registers: `index` is the operand's code.
        integer,  // `value`, as printed: "-1" is -1, and "0xffffffff" is 4294967295.
        floating, // `real`.
        name,     // Anything else, such as `off`, `src_scc` or `hwreg(...)`.
    };
    Kind kind = Kind::name;
    std::string_view text; // Without negation, absolute value and half.
    u32 index = 0;         // The first register, before its bank is added.
    u32 count = 1;
    i64 value = 0;
    double real = 0;
    bool high = false; // `.h`
    bool neg = false;
    bool abs = false;
    bool sext = false;
};

// `clamp` has the value 1, `offset:16` has 16, `op_sel:[0,1]` has two values, and `th:TH_LOAD_NT` only a text.
struct Modifier {
    std::string_view name;
    std::string_view text;
    std::array<i64, 8> values{};
    u32 count = 0;
};

enum class Counter : u8 { load, store, ds, km, async, tensor };
constexpr u32 COUNTERS = 6;

// A place in a wait counter. Operations of one stream complete in order; stream 0 completes in any order.
struct Slot {
    Counter counter = Counter::load;
    u8 stream = 0;
};

struct Instruction {
    static constexpr u32 MOST_OPERANDS = 8, MOST_MODIFIERS = 12, MOST_WORDS = 5;
    static constexpr u8 NO_WAIT = 0xFF;

    u64 address = 0;
    std::string_view opcode; // Without `_e32`, `_e64` or `_dpp`.
    std::array<u32, MOST_WORDS> words{};
    u32 word_count = 0;
    std::array<Operand, MOST_OPERANDS> operands;
    u32 operand_count = 0;
    std::array<Modifier, MOST_MODIFIERS> modifiers;
    u32 modifier_count = 0;
    std::array<Slot, 2> slots; // A flat instruction has two.
    u32 slot_count = 0;
    std::array<u8, COUNTERS> waits{}; // How many operations of each counter may remain after it, or NO_WAIT.
    i64 target = -1;                  // Where a direct branch goes.
};

} // namespace sim
