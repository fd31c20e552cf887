// VOPD: two lanewise instructions that issue together.
#include "instructions/families.h"

namespace sim::SIM_WIDTH {
namespace {

constexpr std::string_view PREFIX = "v_dual_";

// What may follow the prefix. Each half does what the plain instruction of that name does.
constexpr auto NAMES = std::to_array<std::string_view>({
    "mov_b32",     "cndmask_b32",      "and_b32",     "bitop2_b32",  "add_nc_u32",  "sub_nc_u32",  "min_i32",
    "max_i32",     "lshlrev_b32",      "lshrrev_b32", "ashrrev_i32", "add_f32",     "sub_f32",     "subrev_f32",
    "mul_f32",     "mul_dx9_zero_f32", "fma_f32",     "fmac_f32",    "fmaak_f32",   "fmamk_f32",   "min_num_f32",
    "max_num_f32", "add_f64",          "mul_f64",     "fma_f64",     "min_num_f64", "max_num_f64",
});

using Halves = std::array<Lanewise, NAMES.size()>;

Computation plan_half(const Halves& halves, Decoding& op) {
    const std::string_view opcode = op.instruction.opcode;
    for (std::size_t n = 0; n < NAMES.size(); n++) {
        if (opcode.starts_with(PREFIX) && opcode.substr(PREFIX.size()) == NAMES[n]) return halves[n].plan(op);
    }
    not_modelled(std::string(opcode));
}

} // namespace

void add_dual(Catalog& catalog) {
    Halves halves;
    for (std::size_t n = 0; n < NAMES.size(); n++) {
        const bool has_plain_form = NAMES[n] != "bitop2_b32";
        halves[n] = catalog.find(spelled(has_plain_form ? "v_T" : "v_dual_T", NAMES[n]));
    }
    catalog.table.add("v_dual", [halves](Decoding& op) {
        if (op.dual == nullptr) op.unsupported("a single half");
        return together(plan_half(halves, op), plan_half(halves, *op.dual));
    });
}

} // namespace sim::SIM_WIDTH
