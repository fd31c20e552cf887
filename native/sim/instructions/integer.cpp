// Vector integer and bit arithmetic.
#include "instructions/families.h"

namespace sim::SIM_WIDTH {
namespace {

template <class T>
T median(T a, T b, T c) {
    return larger(smaller(a, b), smaller(larger(a, b), c));
}

// `T` has 32 bits, and serves for the 16-bit type too.
template <class T>
void add_ordering(Catalog& catalog, std::string_view both_types, std::string_view type) {
    catalog.add("v_min_T", "T = T T", [](T a, T b) { return smaller(a, b); }, both_types);
    catalog.add("v_max_T", "T = T T", [](T a, T b) { return larger(a, b); }, both_types);
    catalog.add("v_min3_T", "T = T T T", [](T a, T b, T c) { return smaller(smaller(a, b), c); }, both_types);
    catalog.add("v_max3_T", "T = T T T", [](T a, T b, T c) { return larger(larger(a, b), c); }, both_types);
    catalog.add("v_med3_T", "T = T T T", [](T a, T b, T c) { return median(a, b, c); }, both_types);
    catalog.add("v_minmax_T", "T = T T T", [](T a, T b, T c) { return larger(smaller(a, b), c); }, type);
    catalog.add("v_maxmin_T", "T = T T T", [](T a, T b, T c) { return smaller(larger(a, b), c); }, type);
    catalog.add("v_add_min_T", "T = T T T", [](T a, T b, T c) { return smaller<T>(saturating_add<T>(a, b), c); }, type);
    catalog.add("v_add_max_T", "T = T T T", [](T a, T b, T c) { return larger<T>(saturating_add<T>(a, b), c); }, type);
}

template <class T>
void add_ordering_of_64_bits(Catalog& catalog, std::string_view type) {
    catalog.add("v_min_T", "T = T T", [](T a, T b) { return smaller(a, b); }, type);
    catalog.add("v_max_T", "T = T T", [](T a, T b) { return larger(a, b); }, type);
}

// The carry is worked out in 32 bits, which vectorises better than a wider sum.
Flagged<u32> sum_with_carry(u32 a, u32 b, bool carry) {
    const u32 sum = a + b + (carry ? 1 : 0);
    return {sum, (((a & b) | ((a | b) & ~sum)) >> 31) != 0};
}

Flagged<u32> difference_with_borrow(u32 a, u32 b, bool borrow) {
    const u32 difference = a - b - (borrow ? 1 : 0);
    return {difference, (((~a & b) | ((~a | b) & difference)) >> 31) != 0};
}

// Under `clamp`, a lane that carries gets `limit`.
template <u32 limit, class Function>
Arithmetic carrying(Function function) {
    Arithmetic arithmetic(function);
    arithmetic.saturating_loop = each_lane([](u32 a, u32 b) {
        const Flagged<u32> result = Function{}(a, b);
        return Flagged<u32>{result.flag ? limit : result.value, result.flag};
    });
    return arithmetic;
}

// `Lane` is what holds a `T` in a row, and `Exact` holds any sum of two.
template <class T, class Lane, class Exact>
void add_sums_of(Catalog& catalog, std::string_view type) {
    catalog.add("v_add_nc_T", "T = T T", clampable<T>([](Lane a, Lane b) { return Exact{a} + b; }), type);
    catalog.add("v_sub_nc_T", "T = T T", clampable<T>([](Lane a, Lane b) { return Exact{a} - b; }), type);
}

void add_sums(Catalog& catalog) {
    add_sums_of<u16, i32, i32>(catalog, "u16");
    add_sums_of<i16, i32, i32>(catalog, "i16");
    add_sums_of<u32, u32, i64>(catalog, "u32");
    add_sums_of<i32, i32, i64>(catalog, "i32");
    add_sums_of<u64, u64, i128>(catalog, "u64");
    catalog.add("v_subrev_nc_u32", "u32 = u32 u32", clampable<u32>([](u32 a, u32 b) { return i64{b} - a; }));
    const std::string_view carry_out = "u32 mask = u32 u32";
    catalog.add("v_add_co_u32", carry_out, carrying<~0U>([](u32 a, u32 b) { return sum_with_carry(a, b, false); }));
    catalog.add("v_sub_co_u32", carry_out,
                carrying<0>([](u32 a, u32 b) { return difference_with_borrow(a, b, false); }));
    catalog.add("v_subrev_co_u32", carry_out,
                carrying<0>([](u32 a, u32 b) { return difference_with_borrow(b, a, false); }));
    const std::string_view carry_in = "u32 mask = u32 u32 mask";
    catalog.add("v_add_co_ci_u32", carry_in, [](u32 a, u32 b, bool c) { return sum_with_carry(a, b, c); });
    catalog.add("v_sub_co_ci_u32", carry_in, [](u32 a, u32 b, bool c) { return difference_with_borrow(a, b, c); });
    catalog.add("v_subrev_co_ci_u32", carry_in, [](u32 a, u32 b, bool c) { return difference_with_borrow(b, a, c); });
    catalog.add("v_add3_u32", "u32 = u32 u32 u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
    catalog.add("v_xad_u32", "u32 = u32 u32 u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
}

// The flag is bit 64 of the exact result.
Flagged<u64> with_bit_64(i128 exact) { return {static_cast<u64>(exact), ((exact >> 64) & 1) != 0}; }

// `T` is u32 or i32.
template <class T>
void add_products_of(Catalog& catalog, std::string_view sign) {
    using Half = std::conditional_t<std::is_signed_v<T>, i16, u16>;
    using Wide = std::conditional_t<std::is_signed_v<T>, i64, u64>;
    static constexpr auto OF_24_BITS = [](T a, T b) { return Wide{bit_field(a, 0, 24)} * bit_field(b, 0, 24); };
    static constexpr auto MAD = [](T a, T b, T c) { return Wide{a} * b + c; };
    static constexpr auto WIDE_MAD = [](T a, T b, Wide c) { return i128{Wide{a} * b} + c; };
    const auto add = [&](std::string_view opcode, std::string_view signature, const Arithmetic& arithmetic) {
        catalog.add(opcode, signature, arithmetic, sign);
    };
    add("v_mul_T32_T24", "T32 = T32 T32", clampable<T>(OF_24_BITS));
    add("v_mul_hi_T32_T24", "T32 = T32 T32", [](T a, T b) { return static_cast<T>(OF_24_BITS(a, b) >> 32); });
    add("v_mad_T32_T24", "T32 = T32 T32 T32", clampable<T>([](T a, T b, T c) { return OF_24_BITS(a, b) + c; }));
    add("v_mul_hi_T32", "T32 = T32 T32", [](T a, T b) { return static_cast<T>((Wide{a} * b) >> 32); });
    add("v_mad_T16", "T16 = T16 T16 T16", clampable<Half>(MAD));
    add("v_mad_T32_T16", "T32 = T16 T16 T32", clampable<T>(MAD));
    add("v_mad_nc_T64_T32", "T64 = T32 T32 T64", clampable<Wide>(WIDE_MAD));
    add("v_mad_co_T64_T32", "T64 mask = T32 T32 T64", [](T a, T b, Wide c) { return with_bit_64(WIDE_MAD(a, b, c)); });
}

void add_products(Catalog& catalog) {
    add_products_of<u32>(catalog, "u");
    add_products_of<i32>(catalog, "i");
    catalog.add("v_mul_lo_T", "T = T T", [](u32 a, u32 b) { return a * b; }, "u16 u32");
    catalog.add("v_mul_u64", "u64 = u64 u64", [](u64 a, u64 b) { return a * b; });
    catalog.add("v_mad_u32", "u32 = u32 u32 u32", [](u32 a, u32 b, u32 c) { return a * b + c; });
}

// `U` is what holds the value in a lane.
template <class U, u32 bits>
void add_shifts_of(Catalog& catalog, std::string_view size) {
    using I = std::make_signed_t<U>;
    const std::string count = bits == 16 ? "u16" : "u32";
    catalog.add("v_lshlrev_bT", "uT = " + count + " uT", [](u32 n, U a) { return a << (n % bits); }, size);
    catalog.add("v_lshrrev_bT", "uT = " + count + " uT", [](u32 n, U a) { return a >> (n % bits); }, size);
    catalog.add("v_ashrrev_iT", "iT = " + count + " iT", [](u32 n, I a) { return a >> (n % bits); }, size);
}

// The 32 bits from `shift` on, which is below 32.
u32 funnel(u32 high, u32 low, u32 shift) { return (low >> shift) | ((high << 1) << (31 - shift)); }

void add_shifts(Catalog& catalog) {
    add_shifts_of<u32, 16>(catalog, "16");
    add_shifts_of<u32, 32>(catalog, "32");
    add_shifts_of<u64, 64>(catalog, "64");
    const std::string_view three = "u32 = u32 u32 u32";
    catalog.add("v_lshl_add_u32", three, [](u32 a, u32 n, u32 c) { return (a << (n & 31)) + c; });
    catalog.add("v_lshl_add_u64", "u64 = u64 u32 u64", [](u64 a, u32 n, u64 c) { return (a << (n & 7)) + c; });
    catalog.add("v_lshl_or_b32", three, [](u32 a, u32 n, u32 c) { return (a << (n & 31)) | c; });
    catalog.add("v_add_lshl_u32", three, [](u32 a, u32 b, u32 n) { return (a + b) << (n & 31); });
    catalog.add("v_alignbit_b32", three, [](u32 a, u32 b, u32 n) { return funnel(a, b, n & 31); });
    catalog.add("v_alignbyte_b32", three, [](u32 a, u32 b, u32 n) { return funnel(a, b, 8 * (n & 3)); });
    catalog.add("v_bfe_u32", three, [](u32 a, u32 at, u32 width) { return bit_field(a, at & 31, width & 31); });
    catalog.add("v_bfe_i32", three, [](i32 a, u32 at, u32 width) { return bit_field(a, at & 31, width & 31); });
    catalog.add("v_bfm_b32", "u32 = u32 u32", [](u32 width, u32 at) { return bit_mask<u32>(width, at); });
}

u32 select_bits(u32 chosen, u32 a, u32 b) { return b ^ (chosen & (a ^ b)); }

// Each bit of the result is bit 4a + 2b + c of the table.
u32 look_up(Option table, u32 a, u32 b, u32 c) {
    const auto entry = [=](u32 row) { return 0 - ((table.bits >> row) & 1); };
    const auto by_c = [=](u32 row) { return select_bits(c, entry(row + 1), entry(row)); };
    return select_bits(a, select_bits(b, by_c(6), by_c(4)), select_bits(b, by_c(2), by_c(0)));
}

u32 truth_table(Decoding& op) { return op.number("bitop3"); }

// Selectors 0 to 7 pick a byte, 8 to 11 the sign of an odd one, 12 gives 0 and the rest 0xff.
u32 permuted_byte(u32 high, u32 low, u32 selectors, u32 place) {
    const u32 selector = bit_field(selectors, 8 * place, 8);
    const u32 is_byte = selector < 8 ? ~0U : 0;
    const u32 byte = select_bits(is_byte, selector, 2 * selector + 1);
    const u32 picked = select_bits(0 - bit_field(byte, 2, 1), high, low) >> (8 * (byte & 3));
    const u32 sign = 0 - bit_field(picked, 7, 1);
    const u32 constant = (selector < 12 ? sign : 0) | (selector > 12 ? ~0U : 0);
    return (select_bits(is_byte, picked, constant) & 0xFF) << (8 * place);
}

void add_logic(Catalog& catalog) {
    const std::string_view three = "u32 = u32 u32 u32";
    catalog.add("v_mov_T", "T = T", [](u32 a) { return a; }, "b16 b32");
    catalog.add("v_mov_b64", "u64 = u64", [](u64 a) { return a; });
    catalog.add("v_cndmask_bT", "uT = bT bT mask", [](u32 a, u32 b, bool second) { return second ? b : a; }, "16 32");
    catalog.add("v_not_bT", "uT = uT", [](u32 a) { return ~a; }, "16 32");
    catalog.add("v_and_bT", "uT = uT uT", [](u32 a, u32 b) { return a & b; }, "16 32");
    catalog.add("v_or_bT", "uT = uT uT", [](u32 a, u32 b) { return a | b; }, "16 32");
    catalog.add("v_xor_bT", "uT = uT uT", [](u32 a, u32 b) { return a ^ b; }, "16 32");
    catalog.add("v_xnor_b32", "u32 = u32 u32", [](u32 a, u32 b) { return ~(a ^ b); });
    catalog.add("v_or3_b32", three, [](u32 a, u32 b, u32 c) { return a | b | c; });
    catalog.add("v_xor3_b32", three, [](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
    catalog.add("v_and_or_b32", three, [](u32 a, u32 b, u32 c) { return (a & b) | c; });
    catalog.add("v_bfi_b32", three, [](u32 chosen, u32 a, u32 b) { return select_bits(chosen, a, b); });
    const auto of_three = [](u32 a, u32 b, u32 c, Option table) { return look_up(table, a, b, c); };
    const auto of_two = [](u32 a, u32 b, Option table) { return look_up(table, a, b, 0); };
    catalog.add("v_bitop3_bT", "uT = uT uT uT", {of_three, truth_table}, "16 32");
    catalog.add("v_dual_bitop2_b32", "u32 = u32 u32", {of_two, truth_table});
    catalog.add("v_perm_b32", three, [](u32 high, u32 low, u32 selectors) {
        const auto byte = [=](u32 place) { return permuted_byte(high, low, selectors, place); };
        return byte(0) | byte(1) | byte(2) | byte(3);
    });
}

// Counted in parallel, since most hosts have no vector instruction for it.
u32 ones_in(u32 bits) {
    bits -= (bits >> 1) & 0x5555'5555;
    bits = (bits & 0x3333'3333) + ((bits >> 2) & 0x3333'3333);
    bits = (bits + (bits >> 4)) & 0x0F0F'0F0F;
    bits += bits >> 8;
    return (bits + (bits >> 16)) & 63;
}

void add_counts(Catalog& catalog) {
    catalog.add("v_bfrev_b32", "u32 = u32", [](u32 a) { return reversed(a); });
    catalog.add("v_bcnt_u32_b32", "u32 = u32 u32", [](u32 a, u32 b) { return ones_in(a) + b; });
    catalog.add("v_mbcnt_lo_u32_b32", "u32 = u32 u32",
                [](u32 a, u32 b, LaneBit own) { return ones_in(a & (own.bit - 1)) + b; });
    catalog.add("v_mbcnt_hi_u32_b32", "u32 = u32 u32", [](u32, u32 b) { return b; });
    catalog.add("v_clz_i32_u32", "i32 = u32", [](u32 a) { return leading_zeros(a); });
    catalog.add("v_ctz_i32_b32", "i32 = u32", [](u32 a) { return trailing_zeros(a); });
    catalog.add("v_cls_i32", "i32 = i32", [](i32 a) { return leading_signs(a); });
}

template <u32 width>
i64 sum_of_differences(u32 a, u32 b, u32 c) {
    u32 sum = 0;
    for (u32 at = 0; at < 32; at += width) {
        sum += larger(bit_field(a, at, width), bit_field(b, at, width)) -
               smaller(bit_field(a, at, width), bit_field(b, at, width));
    }
    return i64{sum} + c;
}

// Bits 0 and 1 of `signs` say that the elements of `a` and `b` are signed.
template <u32 width>
i32 dot_product(u32 a, u32 b, Option signs) {
    const auto element = [](u32 word, u32 at, u32 is_signed) {
        const u32 sign = is_signed << (width - 1);
        return static_cast<i32>((bit_field(word, at, width) ^ sign) - sign);
    };
    i32 sum = 0;
#pragma GCC unroll 8
    for (u32 at = 0; at < 32; at += width)
        sum += element(a, at, signs.bits & 1) * element(b, at, (signs.bits >> 1) & 1);
    return sum;
}

template <u32 width>
void add_dot_products(Catalog& catalog, std::string_view of_unsigned, std::string_view of_either) {
    const auto plain = [](u32 a, u32 b, u32 c) { return i64{dot_product<width>(a, b, {})} + c; };
    const auto mixed = [](u32 a, u32 b, i32 c, Option signs) { return i64{dot_product<width>(a, b, signs)} + c; };
    const auto signed_sources = [](Decoding& op) { return op.bit_list("neg_lo"); };
    catalog.add(of_unsigned, "u32 = u32 u32 u32", clampable<u32>(plain));
    catalog.add(of_either, "i32 = u32 u32 i32", clampable<i32>(mixed, signed_sources));
}

// Two values, each saturated to a `T`, side by side.
template <class T, class Source>
u32 pack(Source low, Source high) {
    return pair_of(saturated<T>(low), saturated<T>(high), BITS<T>);
}

void add_elementwise(Catalog& catalog) {
    const std::string_view three = "u32 = u32 u32 u32";
    catalog.add("v_sad_u8", three, clampable<u32>([](u32 a, u32 b, u32 c) { return sum_of_differences<8>(a, b, c); }));
    catalog.add("v_sad_u16", three,
                clampable<u32>([](u32 a, u32 b, u32 c) { return sum_of_differences<16>(a, b, c); }));
    catalog.add("v_sad_u32", three,
                clampable<u32>([](u32 a, u32 b, u32 c) { return sum_of_differences<32>(a, b, c); }));
    add_dot_products<8>(catalog, "v_dot4_u32_u8", "v_dot4_i32_iu8");
    add_dot_products<4>(catalog, "v_dot8_u32_u4", "v_dot8_i32_iu4");
    catalog.add("v_cvt_T32_T16", "T32 = T16", [](u32 a) { return a; }, "i u");
    catalog.add("v_cvt_pk_u16_u32", "u32 = u32 u32", [](u32 a, u32 b) { return pack<u16>(a, b); });
    catalog.add("v_cvt_pk_i16_i32", "u32 = i32 i32", [](i32 a, i32 b) { return pack<i16>(a, b); });
    catalog.add("v_sat_pk_u8_i16", "u16 = i32", [](i32 a) { return pack<u8>(bit_field(a, 0, 16), a >> 16); });
    const std::string_view shifted = "u16 = i32 i32 u32";
    catalog.add("v_ashr_pk_i8_i32", shifted,
                [](i32 a, i32 b, u32 n) { return pack<i8>(a >> (n & 31), b >> (n & 31)); });
    catalog.add("v_ashr_pk_u8_i32", shifted,
                [](i32 a, i32 b, u32 n) { return pack<u8>(a >> (n & 31), b >> (n & 31)); });
}

} // namespace

void add_integer(Catalog& catalog) {
    catalog.table.start_family("Vector integer and bit arithmetic");
    add_ordering<u32>(catalog, "u16 u32", "u32");
    add_ordering<i32>(catalog, "i16 i32", "i32");
    add_ordering_of_64_bits<u64>(catalog, "u64");
    add_ordering_of_64_bits<i64>(catalog, "i64");
    add_sums(catalog);
    add_products(catalog);
    add_shifts(catalog);
    add_logic(catalog);
    add_counts(catalog);
    add_elementwise(catalog);
}

} // namespace sim::SIM_WIDTH
