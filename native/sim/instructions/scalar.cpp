// Scalar integer arithmetic, comparisons and changes of EXEC.
//
// An instruction is a function of its sources. It returns a value, a `Flagged` one whose flag goes to SCC, or, if it
// has no destination, only SCC.
#include "instructions/families.h"

namespace sim::SIM_WIDTH {
namespace {

// Sources that the listing does not name in their turn.
struct Scc {
    u32 value;
};
struct Immediate { // The signed 16 bits in the instruction.
    i32 value;
};
template <class T>
struct Old { // What the destination held.
    T value;
};

enum class SourceKind : u8 { bits32, bits64, scc, immediate, old32, old64 };

template <class T>
constexpr SourceKind kind_of() {
    if (std::is_same_v<T, Scc>) return SourceKind::scc;
    if (std::is_same_v<T, Immediate>) return SourceKind::immediate;
    if (std::is_class_v<T>) return sizeof(T) == 8 ? SourceKind::old64 : SourceKind::old32;
    return sizeof(T) == 8 ? SourceKind::bits64 : SourceKind::bits32;
}

template <class T>
constexpr u32 RESULT_BITS = std::is_same_v<T, bool> ? 0 : BITS<T>;
template <class T>
constexpr u32 RESULT_BITS<Flagged<T>> = BITS<T>;

struct Operands {
    std::array<ScalarSource, 3> sources;
    ScalarDestination destination;
};

ScalarSource source_of(Decoding& op, u32 position, SourceKind kind) {
    switch (kind) {
    case SourceKind::scc: return op.implicit_source(SCC);
    case SourceKind::immediate: return {.constant = static_cast<u32>(sign_extended(op.instruction.words[0], 16))};
    case SourceKind::old32: return op.scalar(0);
    case SourceKind::old64: return op.scalar(0, Type::u64);
    default: return op.scalar(position, kind == SourceKind::bits64 ? Type::u64 : Type::u32);
    }
}

Operands operands_of(Decoding& op, u32 result_bits, std::initializer_list<SourceKind> kinds) {
    Operands operands;
    const u32 first = result_bits == 0 ? 0 : 1;
    u32 number = 0;
    for (const SourceKind kind : kinds) {
        operands.sources.at(number) = source_of(op, first + number, kind);
        number++;
    }
    if (result_bits != 0) operands.destination = op.scalar_destination(0, result_bits);
    return operands;
}

template <class T>
T read(const Registers& wave, const ScalarSource& source) {
    if constexpr (sizeof(T) == 8) {
        return std::bit_cast<T>(source.read64(wave));
    } else {
        return std::bit_cast<T>(source.read32(wave));
    }
}

template <class T>
void write(Registers& wave, ScalarDestination destination, T result) {
    if constexpr (std::is_same_v<T, bool>) {
        wave.sgprs[SCC] = result ? 1 : 0;
    } else if constexpr (std::is_class_v<T>) {
        write(wave, destination, result.flag);
        write(wave, destination, result.value);
    } else if constexpr (sizeof(T) == 8) {
        destination.write64(wave, result);
    } else {
        destination.write32(wave, result);
    }
}

template <class Function, class Result, class... Parameters, std::size_t... sources>
Action build(Decoding& op, Result (Function::* /*call*/)(Parameters...) const,
             std::index_sequence<sources...> /*order*/) {
    return [operands = operands_of(op, RESULT_BITS<Result>, {kind_of<Parameters>()...})](Registers& wave) {
        write(wave, operands.destination, Function{}(read<Parameters>(wave, operands.sources[sources])...));
    };
}

template <class Function, class Result, class... Parameters>
Action build(Decoding& op, Result (Function::*call)(Parameters...) const) {
    return build(op, call, std::index_sequence_for<Parameters...>{});
}

// Enters instructions whose opcodes have `suffix` in place of T.
struct Family {
    Table& table;
    std::string_view suffix;

    __attribute__((noinline)) void add_builder(std::string_view opcode, Action (*builder)(Decoding&)) const {
        table.add(spelled(opcode, suffix), builder);
    }

    template <class Function>
    void add(std::string_view opcode, Function /*function*/) const {
        add_builder(opcode, [](Decoding& op) { return build(op, &Function::operator()); });
    }
};

template <class T>
Flagged<T> nonzero(T value) {
    return {value, value != 0};
}

Flagged<u32> with_carry(u64 exact) { return {static_cast<u32>(exact), (exact >> 32) != 0}; }
Flagged<i32> with_overflow(i64 exact) { return {static_cast<i32>(exact), exact != static_cast<i32>(exact)}; }

template <class T>
Flagged<T> field(T value, u32 control) {
    return nonzero(bit_field(value, control % BITS<T>, smaller((control >> 16) & 127, BITS<T>)));
}

u32 absolute(i32 value) { return value < 0 ? 0 - static_cast<u32>(value) : value; }

u64 each_bit_twice(u32 value) {
    u64 doubled = 0;
    for (u32 bit = 0; bit < 32; bit++) doubled |= u64{(value >> bit) & 1} * 3 << (2 * bit);
    return doubled;
}

// Past the last SGPR, a source is s0.
template <class T>
Action move_from_relative(Decoding& op) {
    constexpr u32 COUNT = sizeof(T) / 4;
    return [first = op.sgprs(1, COUNT), distance = op.implicit_source(M0),
            to = op.scalar_destination(0, BITS<T>)](Registers& wave) {
        const u32 place = first + distance.read32(wave);
        const u16 low = place <= VCC - COUNT ? place : 0;
        write(wave, to, read<T>(wave, {.low = low, .high = static_cast<u16>(low + 1)}));
    };
}

// Past the last SGPR, a result is dropped.
template <class T>
Action move_to_relative(Decoding& op) {
    constexpr u32 COUNT = sizeof(T) / 4;
    const ScalarSource from = op.scalar(1, COUNT == 2 ? Type::u64 : Type::u32);
    return [first = op.sgprs(0, COUNT, true), distance = op.implicit_source(M0), from](Registers& wave) {
        const u32 place = first + distance.read32(wave);
        if (place > VCC - COUNT) return;
        write(wave, {static_cast<u16>(place), static_cast<u16>(place + 1)}, read<T>(wave, from));
    };
}

template <class U>
void add_bit_operations(const Family& family) {
    using I = std::make_signed_t<U>;
    constexpr u32 LAST = BITS<U> - 1;
    family.add("s_mov_bT", [](U a) { return a; });
    family.add("s_cmov_bT", [](U a, Old<U> old, Scc scc) { return scc.value != 0 ? a : old.value; });
    family.add("s_cselect_bT", [](U a, U b, Scc scc) { return scc.value != 0 ? a : b; });
    family.add("s_not_bT", [](U a) { return nonzero(~a); });
    family.add("s_and_bT", [](U a, U b) { return nonzero(a & b); });
    family.add("s_or_bT", [](U a, U b) { return nonzero(a | b); });
    family.add("s_xor_bT", [](U a, U b) { return nonzero(a ^ b); });
    family.add("s_nand_bT", [](U a, U b) { return nonzero(~(a & b)); });
    family.add("s_nor_bT", [](U a, U b) { return nonzero(~(a | b)); });
    family.add("s_xnor_bT", [](U a, U b) { return nonzero(~(a ^ b)); });
    family.add("s_and_not1_bT", [](U a, U b) { return nonzero(a & ~b); });
    family.add("s_or_not1_bT", [](U a, U b) { return nonzero(a | ~b); });
    family.add("s_lshl_bT", [](U a, u32 n) { return nonzero(a << (n & LAST)); });
    family.add("s_lshr_bT", [](U a, u32 n) { return nonzero(a >> (n & LAST)); });
    family.add("s_ashr_iT", [](I a, u32 n) { return nonzero(a >> (n & LAST)); });
    family.add("s_bfe_uT", [](U a, u32 control) { return field(a, control); });
    family.add("s_bfe_iT", [](I a, u32 control) { return field(a, control); });
    family.add("s_bfm_bT", [](u32 width, u32 offset) { return bit_mask<U>(width, offset); });
    family.add("s_brev_bT", [](U a) { return reversed(a); });
    family.add("s_bcnt0_i32_bT", [](U a) { return nonzero(std::popcount(~a)); });
    family.add("s_bcnt1_i32_bT", [](U a) { return nonzero(std::popcount(a)); });
    family.add("s_ctz_i32_bT", [](U a) { return trailing_zeros(a); });
    family.add("s_clz_i32_uT", [](U a) { return leading_zeros(a); });
    family.add("s_bitset0_bT", [](u32 n, Old<U> old) { return old.value & ~(U{1} << (n & LAST)); });
    family.add("s_bitset1_bT", [](u32 n, Old<U> old) { return old.value | (U{1} << (n & LAST)); });
    family.add("s_bitcmp0_bT", [](U a, u32 n) { return ((a >> (n & LAST)) & 1) == 0; });
    family.add("s_bitcmp1_bT", [](U a, u32 n) { return ((a >> (n & LAST)) & 1) != 0; });
    family.add("s_cmp_eq_uT", [](U a, U b) { return a == b; });
    family.add("s_cmp_lg_uT", [](U a, U b) { return a != b; });
    family.add_builder("s_movrels_bT", move_from_relative<U>);
    family.add_builder("s_movreld_bT", move_to_relative<U>);
}

template <class T>
void add_ordering(const Family& family) {
    family.add("s_cmp_lt_T", [](T a, T b) { return a < b; });
    family.add("s_cmp_le_T", [](T a, T b) { return a <= b; });
    family.add("s_cmp_gt_T", [](T a, T b) { return a > b; });
    family.add("s_cmp_ge_T", [](T a, T b) { return a >= b; });
    family.add("s_min_T", [](T a, T b) { return Flagged<T>{smaller(a, b), a < b}; });
    family.add("s_max_T", [](T a, T b) { return Flagged<T>{larger(a, b), a >= b}; });
}

void add_sums_and_products(const Family& family) {
    family.add("s_add_co_u32", [](u32 a, u32 b) { return with_carry(u64{a} + b); });
    family.add("s_sub_co_u32", [](u32 a, u32 b) { return with_carry(u64{a} - b); });
    family.add("s_add_co_i32", [](i32 a, i32 b) { return with_overflow(i64{a} + b); });
    family.add("s_sub_co_i32", [](i32 a, i32 b) { return with_overflow(i64{a} - b); });
    family.add("s_add_co_ci_u32", [](u32 a, u32 b, Scc carry) { return with_carry(u64{a} + b + carry.value); });
    family.add("s_sub_co_ci_u32", [](u32 a, u32 b, Scc borrow) { return with_carry(u64{a} - b - borrow.value); });
    family.add("s_lshl1_add_u32", [](u32 a, u32 b) { return with_carry((u64{a} << 1) + b); });
    family.add("s_lshl2_add_u32", [](u32 a, u32 b) { return with_carry((u64{a} << 2) + b); });
    family.add("s_lshl3_add_u32", [](u32 a, u32 b) { return with_carry((u64{a} << 3) + b); });
    family.add("s_lshl4_add_u32", [](u32 a, u32 b) { return with_carry((u64{a} << 4) + b); });
    family.add("s_add_nc_u64", [](u64 a, u64 b) { return a + b; });
    family.add("s_sub_nc_u64", [](u64 a, u64 b) { return a - b; });
    family.add("s_mul_i32", [](u32 a, u32 b) { return a * b; });
    family.add("s_mul_u64", [](u64 a, u64 b) { return a * b; });
    family.add("s_mul_hi_u32", [](u32 a, u32 b) { return static_cast<u32>((u64{a} * b) >> 32); });
    family.add("s_mul_hi_i32", [](i32 a, i32 b) { return static_cast<i32>((i64{a} * b) >> 32); });
    family.add("s_abs_i32", [](i32 a) { return nonzero(absolute(a)); });
    family.add("s_absdiff_i32", [](u32 a, u32 b) { return nonzero(absolute(static_cast<i32>(a - b))); });
    family.add("s_addk_co_i32", [](Immediate k, Old<i32> old) { return with_overflow(i64{k.value} + old.value); });
    family.add("s_mulk_i32", [](Immediate k, Old<u32> old) { return static_cast<u32>(k.value) * old.value; });
}

void add_others(const Family& family) {
    family.add("s_cmp_eq_i32", [](i32 a, i32 b) { return a == b; });
    family.add("s_cmp_lg_i32", [](i32 a, i32 b) { return a != b; });
    family.add("s_movk_i32", [](Immediate k) { return k.value; });
    family.add("s_cmovk_i32", [](Immediate k, Old<i32> old, Scc scc) { return scc.value != 0 ? k.value : old.value; });
    family.add("s_cls_i32", [](i32 a) { return leading_signs(a); });
    family.add("s_cls_i32_i64", [](i64 a) { return leading_signs(a); });
    family.add("s_sext_i32_i8", [](u32 a) { return sign_extended(a, 8); });
    family.add("s_sext_i32_i16", [](u32 a) { return sign_extended(a, 16); });
    family.add("s_bitreplicate_b64_b32", [](u32 a) { return each_bit_twice(a); });
    family.add("s_pack_ll_b32_b16", [](u32 a, u32 b) { return pair_of(a, b); });
    family.add("s_pack_lh_b32_b16", [](u32 a, u32 b) { return pair_of(a, b >> 16); });
    family.add("s_pack_hl_b32_b16", [](u32 a, u32 b) { return pair_of(a >> 16, b); });
    family.add("s_pack_hh_b32_b16", [](u32 a, u32 b) { return pair_of(a >> 16, b >> 16); });
}

// The builder of an instruction that computes EXEC from a source and EXEC.
struct ChangeExec {
    u32 (*function)(u32 source, u32 exec);
    bool saves_old; // Otherwise the destination gets the new EXEC too.

    Action operator()(Decoding& op) const {
        return [*this, from = op.scalar(1), to = op.scalar_destination(0)](Registers& wave) {
            const u32 exec = function(from.read32(wave), wave.exec());
            to.write32(wave, saves_old ? wave.exec() : exec);
            wave.sgprs[EXEC] = exec;
            wave.sgprs[SCC] = exec != 0 ? 1 : 0;
        };
    }
};

void add_changes_of_exec(Table& table) {
    const auto add = [&](std::string_view opcode, u32 (*function)(u32, u32)) {
        table.add(opcode, ChangeExec{function, opcode.ends_with("saveexec_b32")});
    };
    add("s_and_saveexec_b32", [](u32 a, u32 exec) { return a & exec; });
    add("s_or_saveexec_b32", [](u32 a, u32 exec) { return a | exec; });
    add("s_xor_saveexec_b32", [](u32 a, u32 exec) { return a ^ exec; });
    add("s_nand_saveexec_b32", [](u32 a, u32 exec) { return ~(a & exec); });
    add("s_nor_saveexec_b32", [](u32 a, u32 exec) { return ~(a | exec); });
    add("s_xnor_saveexec_b32", [](u32 a, u32 exec) { return ~(a ^ exec); });
    add("s_and_not0_saveexec_b32", [](u32 a, u32 exec) { return ~a & exec; });
    add("s_and_not1_saveexec_b32", [](u32 a, u32 exec) { return a & ~exec; });
    add("s_or_not0_saveexec_b32", [](u32 a, u32 exec) { return ~a | exec; });
    add("s_or_not1_saveexec_b32", [](u32 a, u32 exec) { return a | ~exec; });
    add("s_and_not0_wrexec_b32", [](u32 a, u32 exec) { return ~a & exec; });
    add("s_and_not1_wrexec_b32", [](u32 a, u32 exec) { return a & ~exec; });
}

} // namespace

void add_scalar(Table& table) {
    table.start_family("Scalar integer arithmetic, comparisons and changes of EXEC");
    add_bit_operations<u32>({table, "32"});
    add_bit_operations<u64>({table, "64"});
    add_ordering<u32>({table, "u32"});
    add_ordering<i32>({table, "i32"});
    add_sums_and_products({table, ""});
    add_others({table, ""});
    add_changes_of_exec(table);
}

} // namespace sim::SIM_WIDTH
