// Packed arithmetic.
//
// Each instruction computes two results, as the plain one would. `op_sel` and `neg_lo` say which half of each source
// the low result takes, and with what sign. `op_sel_hi` and `neg_hi` say so for the high one.
#include "instructions/families.h"

namespace sim::SIM_WIDTH {
namespace {

struct Packed {
    Lanewise plain;

    Action operator()(Decoding& op) const { return together(plan_half(op, 0), plan_half(op, 1)); }

    [[nodiscard]] Computation plan_half(Decoding& op, u32 half) const {
        const Signature& signature = plain.signature;
        const u32 parts = half == 0 ? op.bit_list("op_sel") : op.bit_list("op_sel_hi", 0b111);
        const u32 negated = op.bit_list(half == 0 ? "neg_lo" : "neg_hi");
        Computation computation(op, signature, plain.arithmetic);
        for (u32 n = 0; n < signature.source_count; n++) {
            const Type type = signature.sources[n];
            if (signature.accumulates && n + 1 == signature.source_count) {
                computation.sources[n] = {op, 0, type, Bank::dst, half};
                continue;
            }
            // The one short form, `v_pk_fmac_f16`, has an inline constant in both halves.
            const bool is_repeated = op.instruction.word_count == 1 && op.is_constant(1 + n);
            computation.sources[n] = {op, 1 + n, type, source_bank(n), is_repeated ? 0 : (parts >> n) & 1};
            if (((negated >> n) & 1) == 0) continue;
            if (!is_float(type)) op.unsupported("the negation of an integer operand");
            computation.sources[n].negate();
        }
        computation.destination = {op, 0, signature.value, half};
        return computation;
    }
};

template <class T>
void add_sum_then_ordering(Table& table, std::string_view type) {
    const Signature signature(spelled("T = T T T", type));
    const Arithmetic least = [](i32 a, i32 b, i32 c) { return smaller<i32>(saturating_add<T>(a, b), c); };
    const Arithmetic most = [](i32 a, i32 b, i32 c) { return larger<i32>(saturating_add<T>(a, b), c); };
    table.add(spelled("v_pk_add_min_T", type), Packed{{signature, least}});
    table.add(spelled("v_pk_add_max_T", type), Packed{{signature, most}});
}

} // namespace

void add_packed(Catalog& catalog) {
    Table& table = catalog.table;
    table.start_family("Packed arithmetic");
    const auto add = [&](std::string_view packed, std::string_view plain, std::string_view names) {
        for_each_word(names, [&](std::string_view name) {
            table.add(spelled(packed, name), Packed{catalog.find(spelled(plain, name))});
        });
    };
    add("v_pk_T_f32", "v_T_f32", "add mul fma");
    add("v_pk_T_f16", "v_T_f16",
        "add mul fma fmac min_num max_num minimum maximum min3_num max3_num minimum3 maximum3");
    add("v_pk_T_u16", "v_T_u16", "mul_lo mad min max min3 max3");
    add("v_pk_T_i16", "v_T_i16", "ashrrev mad min max min3 max3");
    add("v_pk_T_b16", "v_T_b16", "lshlrev lshrrev");
    add("v_pk_add_T", "v_add_nc_T", "u16 i16");
    add("v_pk_sub_T", "v_sub_nc_T", "u16 i16");
    add_sum_then_ordering<u16>(table, "u16");
    add_sum_then_ordering<i16>(table, "i16");
    // There is no plain arithmetic in bf16, and that of f16 does not depend on its format.
    for_each_word("add mul fma min_num max_num", [&](std::string_view name) {
        Lanewise plain = catalog.find(spelled("v_T_f16", name));
        plain.signature.value = Type::bf16;
        plain.signature.sources.fill(Type::bf16);
        table.add(spelled("v_pk_T_bf16", name), Packed{plain});
    });
}

} // namespace sim::SIM_WIDTH
