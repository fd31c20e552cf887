// Conversions to and from 8-, 6- and 4-bit floats, with and without a scale.
#include "instructions/dpp.h"
#include "instructions/families.h"
#include "instructions/fragments.h"

namespace sim::SIM_WIDTH {
namespace {

bool saturates(const Decoding& op) { return (op.mode & MODE_FP16_OVERFLOW) != 0; }

// An E8M0 scale that comes from lane L % 16 of the half of the wave that `scale_sel` names, and not from lane L.
class SharedScale {
public:
    SharedScale(Decoding& op, u32 element_width) : words_(op, 2, Type::u32, Bank::src1), is_per_lane_(op.is_vgpr(2)) {
        // By `scale_sel / 2`: which byte the lower and the upper 16 lanes use.
        using Bytes = std::array<std::array<u8, 2>, 4>;
        constexpr Bytes FOR_8_BITS = {{{0, 0}, {2, 2}, {1, 1}, {3, 3}}};
        constexpr Bytes BELOW_8_BITS = {{{0, 1}, {2, 3}, {0, 2}, {1, 3}}};
        const u64 selector = op.number("scale_sel");
        if (selector > 7) op.unsupported("a scale_sel above 7");
        bytes_ = (element_width == 8 ? FOR_8_BITS : BELOW_8_BITS)[selector / 2];
        for (u32 lane = 0; lane < LANES; lane++) lanes_[lane] = lane % HALF_WAVE + HALF_WAVE * (selector % 2);
    }

    void read(const Registers& wave, std::array<f64, LANES>& factors) const {
        if (is_per_lane_ && (wave.exec() & ~lanes_that_read(lanes_, wave.exec())) != 0) {
            not_modelled(wave, "a scale that comes from an inactive lane");
        }
        RowPair space;
        const Row& words = *words_.read(wave, space);
        for (u32 lane = 0; lane < LANES; lane++)
            factors[lane] = decode<E8M0>(words[lanes_[lane]] >> (8 * bytes_[lane / HALF_WAVE]));
    }

private:
    VectorSource words_;
    LaneMap lanes_{};
    std::array<u8, 2> bytes_{};
    bool is_per_lane_;
};

// The lane's own f32 scale, which divides.
class OwnScale {
public:
    OwnScale(Decoding& op, u32 /*element_width*/) : scales_(op, 2, Type::b32, Bank::src1) {}

    void read(const Registers& wave, std::array<f64, LANES>& factors) const {
        RowPair space;
        const Row& scales = *scales_.read(wave, space);
        for (u32 lane = 0; lane < LANES; lane++) {
            const u32 bits = scales[lane];
            const bool is_e8m0 = bits < INFINITY_BITS<f32> && bits == bits_of(decode<E8M0>(bits >> MANTISSA_BITS<f32>));
            if (has_lane(wave.exec(), lane) && !is_e8m0)
                not_modelled(wave, "a scale that is not a power of two from 2^-127 up");
            factors[lane] = 1 / f64{float_of(bits)};
        }
    }

private:
    VectorSource scales_;
};

// The product is exact in f64, so the result is rounded once. A NaN takes the sign of the value.
template <bool is_final>
void multiply(Row& __restrict values, const std::array<f64, LANES>& __restrict factors) {
    for (u32 lane = 0; lane < LANES; lane++) {
        const f64 product = float_of(values[lane]) * factors[lane];
        const f32 rounded = is_final ? static_cast<f32>(product) : round_to_odd(product);
        values[lane] = std::isnan(rounded) ? NAN_BITS<f32> | (values[lane] & SIGN_BIT<f32>) : bits_of(rounded);
    }
}

// The builder of a conversion of 8 or 16 elements in each lane.
template <class Scale>
struct ScaledConversion {
    static constexpr u32 MOST_REGISTERS = 16;

    const ElementFormat* from;
    const ElementFormat* to;
    u32 count;

    Action operator()(Decoding& op) const {
        const u32 source = op.vgpr_source(1, Bank::src0, count * from->width / 32);
        const u32 result_registers = count * to->width / 32;
        const u32 target = op.vgpr_destination(0, result_registers);
        const bool saturate = saturates(op) && to->name != "bf16";
        return [=, *this, scale = Scale(op, from->width)](Registers& wave) {
            std::array<f64, LANES> factors;
            scale.read(wave, factors);
            std::array<Row, MOST_REGISTERS> result;
            for (u32 n = 0; n < result_registers; n++) fill(result[n], 0);

            for (u32 element = 0; element < count; element++) {
                Row values;
                from->read(wave.vgprs + source, element, values);
                (to->width == 32 ? multiply<true> : multiply<false>)(values, factors);
                to->write(values, saturate, element, result.data());
            }
            for (u32 n = 0; n < result_registers; n++) copy_lanes(wave.vgprs[target + n], result[n], wave.exec());
        };
    }
};

void add_scaled(Table& table, const ElementFormat& narrow, const ElementFormat& wide) {
    const u32 count = narrow.width == 6 ? 16 : 8;
    const auto opcode = [&](std::string prefix, const ElementFormat& to, const ElementFormat& from) {
        return prefix.append(std::to_string(count)).append("_").append(to.name).append("_").append(from.name);
    };
    table.add(opcode("v_cvt_scale_pk", wide, narrow), ScaledConversion<SharedScale>{&narrow, &wide, count});
    table.add(opcode("v_cvt_scalef32_pk", narrow, wide), ScaledConversion<OwnScale>{&wide, &narrow, count});
}

constexpr u32 READS_E5M3 = 32;

u32 byte_shift(Decoding& op) { return 8 * (op.number("byte_sel") & 3); }

// `clamp` on `v_cvt_f32_fp8` selects unsigned E5M3 in place of fp8.
u32 byte_shift_and_format(Decoding& op) { return byte_shift(op) | (op.flag("clamp") ? READS_E5M3 : 0); }

template <Format format>
void add_unscaled(Catalog& catalog, std::string_view name) {
    const auto add = [&](std::string_view opcode, std::string_view signature, const Arithmetic& arithmetic) {
        catalog.add(opcode, signature, arithmetic, name);
    };
    static constexpr auto TO_F16 = [](u32 code) { return encode<F16>(decode<format>(code)); };
    static constexpr auto NARROWED = [](f32 low, f32 high, Option saturate) {
        return pair_of(encode<format>(low, saturate.bits != 0), encode<format>(high, saturate.bits != 0), 8);
    };
    const auto to_f32 = [](u32 a, Option option) {
        const u32 code = a >> (option.bits % READS_E5M3);
        return option.bits >= READS_E5M3 ? decode<E5M3>(code) : decode<format>(code);
    };
    const auto of_f16 = [](u32 a, Option saturate) { return NARROWED(decode<F16>(a), decode<F16>(a >> 16), saturate); };
    const auto saturation = [](Decoding& op) { return saturates(op) ? 1U : 0U; };
    add("v_cvt_f32_T", "u32 = u32", {to_f32, format == FP8 ? byte_shift_and_format : byte_shift});
    add("v_cvt_f16_T", "u16 = u32", {[](u32 a, Option shift) { return TO_F16(a >> shift.bits); }, byte_shift});
    add("v_cvt_pk_f32_T", "u64 = u16",
        [](u32 a) { return bits_of(decode<format>(a)) | (u64{bits_of(decode<format>(a >> 8))} << 32); });
    add("v_cvt_pk_f16_T", "u32 = u16", [](u32 a) { return pair_of(TO_F16(a), TO_F16(a >> 8)); });
    add("v_cvt_pk_T_f32", "u16 = b32 b32", {NARROWED, saturation});
    add("v_cvt_pk_T_f16", "u16 = u32", {of_f16, saturation});
}

} // namespace

void add_microscale(Catalog& catalog) {
    catalog.table.start_family("Conversions to and from 8-, 6- and 4-bit floats, with and without a scale");
    for (const std::string_view narrow : {"fp8", "bf8", "fp6", "bf6", "fp4"}) {
        for (const std::string_view wide : {"f32", "f16", "bf16"})
            add_scaled(catalog.table, element_format(narrow), element_format(wide));
    }
    add_unscaled<FP8>(catalog, "fp8");
    add_unscaled<BF8>(catalog, "bf8");
}

} // namespace sim::SIM_WIDTH
