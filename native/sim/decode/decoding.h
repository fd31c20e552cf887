// What the builder of an instruction gets, and the table that builders are entered in.
//
// A builder runs once for each instruction and value of MODE, when a wave first reaches it. It checks the operands
// and returns an action, which runs each time that a wave executes the instruction:
//
//     table.add("s_not_b32", [](Decoding& op) -> Action {
//         return [from = op.scalar(1), to = op.scalar_destination(0)](Registers& wave) {
//             to.write32(wave, ~from.read32(wave));
//         };
//     });
//
// Records are not trusted, so every register number must come from `Decoding`, which checks its range. A modifier,
// sign or `.h` that the builder did not ask for makes the instruction an error.
#pragma once

#include "decode/closure.h"
#include "decode/instruction.h"
#include "machine/registers.h"

namespace sim {

// The fields of `s_set_vgpr_msb`, in the order in which they lie in MODE.
enum class Bank : u8 { dst, src0, src1, src2, none };
constexpr u32 MODE_BANK_SHIFT = 12;
constexpr u32 MODE_FP16_OVERFLOW = 1U << 23;

// An operand's type. `b16` and `b32` are bits whose sign a source modifier may change.
enum class Type : u8 { u16, i16, b16, f16, bf16, u32, i32, b32, f32, u64, i64, f64 };

constexpr u32 bits_in(Type type) { return type >= Type::u64 ? 64 : type >= Type::u32 ? 32 : 16; }
constexpr bool is_float(Type type) {
    return type == Type::f16 || type == Type::bf16 || type == Type::f32 || type == Type::f64;
}

struct Settings {
    bool accumulate_one_by_one = false; // A WMMA adds each product to C, and not their sum.
};

// The registers that an instruction uses, for finding one that is used while a load into it is pending.
struct RegisterUses {
    static constexpr u32 FIRST_SGPR = MOST_VGPRS; // Scalar registers are numbered after the vector ones.
    struct Run {
        u16 first;
        u8 count;
        bool written;
    };
    std::array<Run, 16> runs{};
    u32 count = 0;
};

struct Signs {
    bool neg, abs;
};

class Decoding {
public:
    Decoding(const Instruction& decoded, u32 mode_bits, u32 vgpr_count, Settings chosen, RegisterUses& uses);

    const Instruction& instruction;
    const u32 mode;  // The MODE register.
    const u32 vgprs; // How many the kernel has.
    const Settings settings;
    Decoding* dual = nullptr; // The second half of a VOPD pair. Pairs go to the builder named "v_dual".

    [[nodiscard]] u32 operand_count() const { return instruction.operand_count; }
    [[nodiscard]] const Operand& operand(u32 position) const;
    [[nodiscard]] bool is_vgpr(u32 position) const { return operand(position).kind == Operand::Kind::vgpr; }

    // Asking for any of these says that it is modelled.
    const Modifier* modifier(std::string_view name); // Null if it is absent.
    i64 number(std::string_view name, i64 otherwise = 0);
    bool flag(std::string_view name) { return number(name) != 0; }
    u32 bit_list(std::string_view name, u32 otherwise = 0); // `op_sel:[0,1,1]` is 0b110.
    Signs signs(u32 position);
    bool high_half(u32 position);
    void ignore_modifiers() { unread_modifiers_ = 0; }

    // The number of the first of `count` VGPRs, which the operand must have, in the bank that MODE selects.
    u32 vgpr_source(u32 position, Bank bank, u32 count = 1) { return vgpr(position, bank, count, false); }
    u32 vgpr_destination(u32 position, u32 count = 1, Bank bank = Bank::dst) {
        return vgpr(position, bank, count, true);
    }

    // SGPRs, SCC or a constant. A 16-bit type gives 32 bits, and an inline float has the type's format.
    ScalarSource scalar(u32 position, Type type = Type::u32);
    ScalarDestination scalar_destination(u32 position, u32 bits = 32);
    u32 sgprs(u32 position, u32 count, bool written = false); // The place of the first in `Registers::sgprs`.
    ScalarSource implicit_source(u32 place);                  // VCC or SCC, where the listing does not name it.
    [[nodiscard]] bool is_constant(u32 position) const;       // If so, `scalar(...).constant` is its value.

    [[noreturn]] void unsupported(const std::string& what) const; // "...does not model <what> of <opcode>"
    void check_all_read() const;

private:
    u32 vgpr(u32 position, Bank bank, u32 count, bool written);
    [[nodiscard]] u64 constant(u32 position, Type type) const;
    void note_use(u32 first, u32 count, bool written);

    RegisterUses& uses_;
    u32 unread_modifiers_ = 0, unread_signs_ = 0, unread_halves_ = 0; // A bit for each.
};

using Action = Closure<void(Registers&)>;
using Builder = Closure<Action(Decoding&)>;

class Table {
public:
    virtual ~Table() = default;
    virtual void start_family(std::string_view title) = 0; // The heading of the next entries in docs/simulator.md.
    virtual void add(std::string_view opcode, Builder builder) = 0;
};

// native/sim/instructions is compiled once for each vector width, into the namespace that SIM_WIDTH names.
namespace baseline {
void add_arithmetic(Table& table);
}
namespace avx2 {
void add_arithmetic(Table& table);
}
namespace avx512 {
void add_arithmetic(Table& table);
}

} // namespace sim
