// Floating-point arithmetic and conversions, vector and scalar.
//
// An f16 or bf16 result is computed in f32 and then rounded again. For a sum or a product that gives the correctly
// rounded result, since f32 has more than twice their digits. Other results are first rounded to odd.
#include "instructions/families.h"
#include "numeric/division.h"
#include "numeric/formats.h"
#include "numeric/transcendentals.h"

namespace sim::SIM_WIDTH {
namespace {

// f32 serves for f16 too.
template <class T>
void add_basics(Catalog& catalog, std::string_view types) {
    catalog.add("v_floor_T", "T = T", [](T a) { return std::floor(a); }, types);
    catalog.add("v_ceil_T", "T = T", [](T a) { return std::ceil(a); }, types);
    catalog.add("v_trunc_T", "T = T", [](T a) { return std::trunc(a); }, types);
    catalog.add("v_rndne_T", "T = T", [](T a) { return std::nearbyint(a); }, types);
    catalog.add("v_add_T", "T = T T", [](T a, T b) { return a + b; }, types);
    catalog.add("v_mul_T", "T = T T", [](T a, T b) { return a * b; }, types);
    catalog.add("v_min_num_T", "T = T T", [](T a, T b) { return min_num(a, b); }, types);
    catalog.add("v_max_num_T", "T = T T", [](T a, T b) { return max_num(a, b); }, types);
    catalog.add("v_minimum_T", "T = T T", [](T a, T b) { return minimum(a, b); }, types);
    catalog.add("v_maximum_T", "T = T T", [](T a, T b) { return maximum(a, b); }, types);
    catalog.add("v_frexp_mant_T", "T = T", [](T a) { return split_float(a).mantissa; }, types);
}

f32 median(f32 a, f32 b, f32 c) {
    const f32 ordered = max_num(min_num(a, b), min_num(max_num(a, b), c));
    return std::isunordered(a, b) | std::isnan(c) ? min_num(min_num(a, b), c) : ordered;
}

void add_below_f64(Catalog& catalog) {
    const auto add = [&](std::string_view opcode, const Arithmetic& arithmetic) {
        catalog.add(opcode, "T = T T T", arithmetic, "f16 f32");
    };
    add("v_med3_num_T", [](f32 a, f32 b, f32 c) { return median(a, b, c); });
    add("v_min3_num_T", [](f32 a, f32 b, f32 c) { return min_num(min_num(a, b), c); });
    add("v_max3_num_T", [](f32 a, f32 b, f32 c) { return max_num(max_num(a, b), c); });
    add("v_minmax_num_T", [](f32 a, f32 b, f32 c) { return max_num(min_num(a, b), c); });
    add("v_maxmin_num_T", [](f32 a, f32 b, f32 c) { return min_num(max_num(a, b), c); });
    add("v_minimum3_T", [](f32 a, f32 b, f32 c) { return minimum(minimum(a, b), c); });
    add("v_maximum3_T", [](f32 a, f32 b, f32 c) { return maximum(maximum(a, b), c); });
    add("v_minimummaximum_T", [](f32 a, f32 b, f32 c) { return maximum(minimum(a, b), c); });
    add("v_maximumminimum_T", [](f32 a, f32 b, f32 c) { return minimum(maximum(a, b), c); });
    catalog.add("v_sub_T", "T = T T", [](f32 a, f32 b) { return a - b; }, "f16 f32");
    catalog.add("v_subrev_T", "T = T T", [](f32 a, f32 b) { return b - a; }, "f16 f32");
    catalog.add("v_mul_dx9_zero_f32", "f32 = f32 f32", [](f32 a, f32 b) { return (a == 0) | (b == 0) ? 0 : a * b; });
}

void add_fused(Catalog& catalog, std::string_view type, const Arithmetic& fma) {
    for (const std::string_view opcode : {"v_fma_T", "v_fmaak_T", "v_fmamk_T"})
        catalog.add(opcode, "T = T T T", fma, type);
    catalog.add("v_fmac_T", "T = T T acc", fma, type);
}

// `limit` is the largest number below 1 in the result's format.
template <class T>
T fraction(T value, T limit) {
    const T rest = value - std::floor(value);
    return rest > limit ? limit : rest;
}

f32 scaled(f32 value, i32 exponent) {
    constexpr i32 BEYOND_F32 = 400;
    return static_cast<f32>(value * power_of_two<f64>(larger(-BEYOND_F32, smaller(exponent, BEYOND_F32))));
}

void add_exponents(Catalog& catalog) {
    catalog.add("v_fract_f16", "f16 = f16", [](f32 a) { return fraction(a, 1 - 0x1p-11F); });
    catalog.add("v_fract_f32", "f32 = f32", [](f32 a) { return fraction(a, 1 - 0x1p-24F); });
    catalog.add("v_fract_f64", "f64 = f64", [](f64 a) { return fraction(a, 1 - 0x1p-53); });
    catalog.add("v_ldexp_fT", "fT = fT iT", [](f32 a, i32 n) { return scaled(a, n); }, "16 32");
    catalog.add("v_ldexp_f64", "f64 = f64 i32", [](f64 a, i32 n) { return std::scalbn(a, n); });
    catalog.add("v_frexp_exp_iT_fT", "iT = fT", [](f32 a) { return split_float(a).exponent; }, "16 32");
    catalog.add("v_frexp_exp_i32_f64", "i32 = f64", [](f64 a) { return split_float(a).exponent; });
}

template <class T>
void add_division(Catalog& catalog, std::string_view type) {
    catalog.add("v_div_scale_T", "T mask = T T T", [](T a, T b, T c) { return division_scale(a, b, c); }, type);
    catalog.add("v_div_fmas_T", "T = T T T mask", [](T a, T b, T c, bool d) { return division_fma(a, b, c, d); }, type);
    catalog.add("v_div_fixup_T", "T = T T T", [](T a, T b, T c) { return division_fixup(a, b, c); }, type);
}

// The hardware is within an ulp or so, and this is the nearest value. In f32 it knows no subnormals.
template <f64 (*function)(f64)>
void add_approximation(Catalog& catalog, std::string_view opcode) {
    catalog.add(opcode, "T = T", [](f32 a) { return flushed(static_cast<f32>(function(flushed(a)))); }, "f32");
    catalog.add(opcode, "T = T", [](f32 a) { return round_to_odd(function(a)); }, "f16 bf16");
}

f64 reciprocal(f64 value) { return 1 / value; }
f64 square_root(f64 value) { return std::sqrt(value); }
f64 reciprocal_root(f64 value) { return 1 / std::sqrt(value); }

void add_approximations(Catalog& catalog) {
    add_approximation<reciprocal>(catalog, "v_rcp_T");
    add_approximation<square_root>(catalog, "v_sqrt_T");
    add_approximation<reciprocal_root>(catalog, "v_rsq_T");
    add_approximation<exp_base_2>(catalog, "v_exp_T");
    add_approximation<log_base_2>(catalog, "v_log_T");
    add_approximation<hyperbolic_tangent>(catalog, "v_tanh_T");
    add_approximation<sine_of_turns>(catalog, "v_sin_T");
    add_approximation<cosine_of_turns>(catalog, "v_cos_T");
    catalog.add("v_rcp_f64", "f64 = f64", [](f64 a) { return reciprocal(a); });
    catalog.add("v_sqrt_f64", "f64 = f64", [](f64 a) { return square_root(a); });
    catalog.add("v_rsq_f64", "f64 = f64", [](f64 a) { return reciprocal_root(a); });
    catalog.table.add("v_rcp_iflag_f32", catalog.find("v_rcp_f32"));
}

void add_conversions(Catalog& catalog) {
    const Arithmetic unchanged = [](f32 a) { return a; }; // Reading and writing do the conversion.
    catalog.add("v_cvt_f32_T", "f32 = T", unchanged, "f16 bf16");
    catalog.add("v_cvt_f16_f32", "f16 = f32", unchanged);
    catalog.add("v_cvt_f32_f64", "f32 = f64", [](f64 a) { return static_cast<f32>(a); });
    catalog.add("v_cvt_f64_f32", "f64 = f32", [](f32 a) { return f64{a}; });
    catalog.add("v_cvt_fT_iT", "fT = iT", [](i32 a) { return static_cast<f32>(a); }, "16 32");
    catalog.add("v_cvt_fT_uT", "fT = uT", [](u32 a) { return static_cast<f32>(a); }, "16 32");
    catalog.add("v_cvt_f64_i32", "f64 = i32", [](i32 a) { return static_cast<f64>(a); });
    catalog.add("v_cvt_f64_u32", "f64 = u32", [](u32 a) { return static_cast<f64>(a); });
    catalog.add("v_cvt_i16_f16", "i16 = f16", [](f32 a) { return i32{to_integer<i16>(a)}; });
    catalog.add("v_cvt_u16_f16", "u16 = f16", [](f32 a) { return u32{to_integer<u16>(a)}; });
    catalog.add("v_cvt_i32_f32", "i32 = f32", [](f32 a) { return to_integer<i32>(a); });
    catalog.add("v_cvt_u32_f32", "u32 = f32", [](f32 a) { return to_integer<u32>(a); });
    catalog.add("v_cvt_i32_f64", "i32 = f64", [](f64 a) { return to_integer<i32>(a); });
    catalog.add("v_cvt_u32_f64", "u32 = f64", [](f64 a) { return to_integer<u32>(a); });
    catalog.add("v_cvt_floor_i32_f32", "i32 = f32", [](f32 a) { return to_integer<i32>(std::floor(a)); });
    catalog.add("v_cvt_nearest_i32_f32", "i32 = f32", [](f32 a) { return to_integer<i32>(std::floor(a + 0.5F)); });
    catalog.add("v_cvt_f32_ubyte0", "f32 = u32", [](i32 a) { return static_cast<f32>(a & 0xFF); });
    catalog.add("v_cvt_f32_ubyte1", "f32 = u32", [](i32 a) { return static_cast<f32>((a >> 8) & 0xFF); });
    catalog.add("v_cvt_f32_ubyte2", "f32 = u32", [](i32 a) { return static_cast<f32>((a >> 16) & 0xFF); });
    catalog.add("v_cvt_f32_ubyte3", "f32 = u32", [](i32 a) { return static_cast<f32>((a >> 24) & 0xFF); });
    catalog.add("s_cvt_hi_f32_f16", "f32 = u32", [](u32 a) { return decode<F16>(a >> 16); });
}

u32 clamp_flag(Decoding& op) { return op.flag("clamp") ? 1 : 0; }

u32 clamp_flag_under_default_modes(Decoding& op) {
    require_default_rounding(op, Type::f16);
    if (!keeps_subnormal_results(op, Type::f16)) op.unsupported("the flushing of f16 results");
    return clamp_flag(op);
}

// 0 and 1 are exact in any format, so `clamp` may come before the rounding.
template <class Narrow>
Arithmetic float_pair(Narrow /*narrow*/, Arithmetic::OptionReader clamps) {
    const auto pack = [](f32 a, f32 b, Option clamp) {
        const auto half = [=](f32 value) { return Narrow{}(clamp.bits != 0 ? clamped(value) : value); };
        return pair_of(half(a), half(b));
    };
    return {pack, clamps};
}

void add_pairs(Catalog& catalog) {
    const std::string_view pair = "u32 = f32 f32";
    catalog.add("v_cvt_pk_f16_f32", pair,
                float_pair([](f32 a) { return encode<F16>(a); }, clamp_flag_under_default_modes));
    catalog.add("v_cvt_pk_bf16_f32", pair, float_pair([](f32 a) { return encode<BF16>(a); }, clamp_flag));
    catalog.add("v_cvt_pk_rtz_f16_f32", pair, float_pair([](f32 a) { return f16_towards_zero(a); }, clamp_flag));
    catalog.add("v_cvt_pk_i16_f32", pair, [](f32 a, f32 b) { return pair_of(to_integer<i16>(a), to_integer<i16>(b)); });
    catalog.add("v_cvt_pk_u16_f32", pair, [](f32 a, f32 b) { return pair_of(to_integer<u16>(a), to_integer<u16>(b)); });
    catalog.add("v_pack_b32_f16", "u32 = f16 f16",
                [](f32 a, f32 b) { return pair_of(encode<F16>(a), encode<F16>(b)); });
}

// The builder of `v_fma_mix*`. `op_sel_hi` says that a source has 16 bits, and `op_sel` then which half it is.
struct MixedFma {
    Lanewise fma; // With the type of the result.
    Type narrow;
    u32 result_half;

    Action operator()(Decoding& op) const {
        Computation computation(op, fma.signature, fma.arithmetic);
        const u32 narrow_sources = op.bit_list("op_sel_hi");
        const u32 high_halves = op.bit_list("op_sel") & narrow_sources;
        for (u32 n = 0; n < MOST_SOURCES; n++) {
            const Type type = ((narrow_sources >> n) & 1) != 0 ? narrow : Type::f32;
            u32 half = (high_halves >> n) & 1;
            if (type == Type::bf16 && op.operand(1 + n).kind == Operand::Kind::floating) {
                // Here an inline constant is an f32, whose high half is the bf16.
                if (half == 0) op.unsupported("the low half of an inline constant");
                half = 0;
            }
            computation.sources[n] = {op, 1 + n, type, source_bank(n), half};
        }
        computation.destination = {op, 0, fma.signature.value, result_half};
        return computation;
    }
};

void add_mixed(Catalog& catalog) {
    const auto add = [&](std::string_view opcode, Type result, Type narrow, u32 result_half) {
        MixedFma builder{catalog.find("v_fma_f32"), narrow, result_half};
        builder.fma.signature.value = result;
        catalog.table.add(opcode, builder);
    };
    add("v_fma_mix_f32", Type::f32, Type::f16, 0);
    add("v_fma_mixlo_f16", Type::f16, Type::f16, 0);
    add("v_fma_mixhi_f16", Type::f16, Type::f16, 1);
    add("v_fma_mix_f32_bf16", Type::f32, Type::bf16, 0);
    add("v_fma_mixlo_bf16", Type::bf16, Type::bf16, 0);
    add("v_fma_mixhi_bf16", Type::bf16, Type::bf16, 1);
}

// These compute what the vector instruction of the same name does, into an SGPR.
void add_scalar_forms(Catalog& catalog) {
    const auto add = [&](std::string_view scalar, std::string_view vector, std::string_view names) {
        for_each_word(names, [&](std::string_view name) {
            catalog.table.add(spelled(scalar, name), catalog.find(spelled(vector, name)));
        });
    };
    const std::string_view basics = "add sub mul fmac min_num max_num minimum maximum floor ceil trunc rndne";
    add("s_T_f16", "v_T_f16", basics);
    add("s_T_f32", "v_T_f32", basics);
    add("s_T_f32", "v_T_f32", "fmaak fmamk");
    add("s_cvt_T", "v_cvt_T", "f32_i32 f32_u32 i32_f32 u32_f32 f16_f32 f32_f16 pk_rtz_f16_f32");
    add("v_s_T_f16", "v_T_f16", "exp log rcp rsq sqrt");
    add("v_s_T_f32", "v_T_f32", "exp log rcp rsq sqrt");
}

} // namespace

void add_floating(Catalog& catalog) {
    catalog.table.start_family("Floating-point arithmetic and conversions, vector and scalar");
    add_basics<f32>(catalog, "f16 f32");
    add_basics<f64>(catalog, "f64");
    add_below_f64(catalog);
    add_fused(catalog, "f16", [](f32 a, f32 b, f32 c) { return round_to_odd(fma_to_odd(a, b, c)); });
    add_fused(catalog, "f32", [](f32 a, f32 b, f32 c) { return std::fma(a, b, c); });
    add_fused(catalog, "f64", [](f64 a, f64 b, f64 c) { return std::fma(a, b, c); });
    add_exponents(catalog);
    add_division<f32>(catalog, "f32");
    add_division<f64>(catalog, "f64");
    catalog.add("v_div_fixup_f16", "f16 = f16 f16 f16",
                [](f32 a, f32 b, f32 c) { return division_fixup_of_f16(a, b, c); });
    add_approximations(catalog);
    add_conversions(catalog);
    add_pairs(catalog);
    add_mixed(catalog);
    add_scalar_forms(catalog);
}

} // namespace sim::SIM_WIDTH
