// Matrix multiply-accumulate (WMMA): D = A * B + C.
#include "instructions/families.h"
#include "instructions/matrix_operands.h"

namespace sim::SIM_WIDTH {
namespace {

constexpr u32 MOST_SLICES = 2;

constexpr Scales UNIT_SCALES = [] {
    Scales scales{};
    for (Line& line : scales) line.fill(1);
    return scales;
}();

struct Shape {
    u32 depth;
    Type result = Type::f32;
    Type addend = result;
    u32 scale_blocks = 0; // How many scales each row and column has.
    u32 slices = 1;       // Of 16 rows each.
};

template <class Function>
void combine(Tile& __restrict sums, const Row* __restrict c, Function function) {
    for (u32 n = 0; n < TILE_REGISTERS; n++) {
#pragma GCC unroll 4
        for (u32 lane = 0; lane < LANES; lane++) sums[n][lane] = function(sums[n][lane], c[n][lane]);
    }
}

class Wmma {
public:
    Wmma(Decoding& op, const Shape& shape, std::string_view a_format, std::string_view b_format)
        : shape_(shape), a_(op, A, a_format, shape.depth, shape.slices), b_(op, B, b_format, shape.depth, 1),
          c_(op, shape.addend, shape.slices), result_format_(&result_format(shape.result)),
          target_(op.vgpr_destination(0, shape.slices * TILE_REGISTERS * result_format_->width / 32)),
          has_exact_products_(a_format != "f32" && a_format != "bf16"), one_by_one_(op.settings.accumulate_one_by_one),
          saturates_(shape.result == Type::i32 && op.flag("clamp")) {
        op.modifier("matrix_a_reuse"); // These two are hints, which change no value.
        op.modifier("matrix_b_reuse");
        // LLVM 22 lets the first two entries negate A and B, but those bits have since been reserved.
        const bool negates_a_factor = ((op.bit_list("neg_lo") | op.bit_list("neg_hi")) & 0b11) != 0;
        if (is_float(shape.result) && negates_a_factor) op.unsupported("a negation of A or B");
        if (bits_in(shape.result) == 16 && (op.mode & MODE_FP16_OVERFLOW) != 0) op.unsupported("the mode FP16_OVFL");
    }

    // D may overlap any source, so nothing is written before everything is read.
    void operator()(Registers& wave) const {
        if (!runs_on_whole_wave(wave)) return;
        std::array<Tile, MOST_SLICES> results;
        for (u32 slice = 0; slice < shape_.slices; slice++) compute(wave, slice, results[slice]);
        Row* target = wave.vgprs + target_;
        for (u32 n = 0; n < shape_.slices * TILE_REGISTERS; n++) {
            const Row& values = results[n / TILE_REGISTERS][n % TILE_REGISTERS];
            result_format_->write(values, false, n, target);
        }
    }

    ScaleSource a_scales;
    ScaleSource b_scales;

private:
    void compute(const Registers& wave, u32 slice, Tile& sums) const {
        Tile space;
        const Row* c = c_.read(wave, slice, space);
        const bool is_integer = shape_.result == Type::i32;
        const bool starts_from_c = one_by_one_ && !is_integer;
        if (starts_from_c) {
            combine(sums, c, [](u32, u32 addend) { return addend; });
        } else {
            for (Row& row : sums) fill(row, bits_of(-0.0F));
        }
        multiply(wave, slice, sums);
        if (is_integer) { // The sum of the products is below 2^24, and so is exact in f32.
            combine(sums, c, [saturates = saturates_](u32 sum, u32 addend) {
                const i64 exact = i64{static_cast<i32>(float_of(sum))} + static_cast<i32>(addend);
                return static_cast<u32>(saturates ? saturated<i32>(exact) : exact);
            });
        } else if (starts_from_c) {
            combine(sums, c, [](u32 sum, u32) { return bits_of(canonical(float_of(sum))); });
        } else {
            combine(sums, c, [](u32 sum, u32 addend) { return bits_of(canonical(float_of(sum) + float_of(addend))); });
        }
    }

    void multiply(const Registers& wave, u32 slice, Tile& sums) const {
        const bool is_scaled = shape_.scale_blocks != 0;
        const u32 block_depth = is_scaled ? MOST_DEPTH / shape_.scale_blocks : MOST_DEPTH;
        Scales of_a;
        Scales of_b;
        const ScaleRange range =
            is_scaled ? larger(a_scales.read(wave, slice, of_a), b_scales.read(wave, 0, of_b)) : ScaleRange::moderate;
        const bool scales_first = is_scaled && range != ScaleRange::huge;
        Factor a;
        Factor b;
        a_.read(wave, slice, (scales_first ? of_a : UNIT_SCALES).data(), block_depth, a);
        b_.read(wave, 0, (scales_first ? of_b : UNIT_SCALES).data(), block_depth, b);
        if (range == ScaleRange::huge) {
            add_scaled_products(a, of_a.data(), b, of_b.data(), block_depth, sums);
        } else {
            add_products(a, b, shape_.depth, has_exact_products_ && range == ScaleRange::moderate, sums);
        }
    }

    Shape shape_;
    FactorSource a_;
    FactorSource b_;
    AddendSource c_;
    const ElementFormat* result_format_;
    u32 target_;
    bool has_exact_products_; // Those of bf16 may overflow or underflow.
    bool one_by_one_;
    bool saturates_;
};

struct NamedFormat {
    std::string_view in_listing;
    std::string_view name;
};

// The first of each is the default.
constexpr auto VALUE_FORMATS = std::to_array<NamedFormat>({{"MATRIX_FMT_FP8", "fp8"},
                                                           {"MATRIX_FMT_BF8", "bf8"},
                                                           {"MATRIX_FMT_FP6", "fp6"},
                                                           {"MATRIX_FMT_BF6", "bf6"},
                                                           {"MATRIX_FMT_FP4", "fp4"}});
constexpr auto SCALE_FORMATS = std::to_array<NamedFormat>(
    {{"MATRIX_SCALE_FMT_E8", "e8m0"}, {"MATRIX_SCALE_FMT_E5M3", "e5m3"}, {"MATRIX_SCALE_FMT_E4M3", "fp8"}});

template <class Formats>
std::string_view chosen_format(Decoding& op, std::string_view modifier_name, const Formats& formats) {
    const Modifier* modifier = op.modifier(modifier_name);
    for (const NamedFormat& format : formats) {
        if (modifier == nullptr || modifier->text == format.in_listing) return format.name;
    }
    op.unsupported("a reserved format");
}

// The builder of a WMMA of floats. Where a format is empty, a modifier chooses it.
struct FloatWmma {
    Shape shape;
    std::string_view a_format;
    std::string_view b_format;

    Action operator()(Decoding& op) const {
        const std::string_view a = a_format.empty() ? chosen_format(op, "matrix_a_fmt", VALUE_FORMATS) : a_format;
        const std::string_view b = b_format.empty() ? chosen_format(op, "matrix_b_fmt", VALUE_FORMATS) : b_format;
        Wmma wmma(op, shape, a, b);
        if (shape.scale_blocks == 0) return wmma;
        const std::string_view a_scales = chosen_format(op, "matrix_a_scale_fmt", SCALE_FORMATS);
        const std::string_view b_scales = chosen_format(op, "matrix_b_scale_fmt", SCALE_FORMATS);
        // As in LLVM 23's assembler, only fp4 may have a scale other than E8M0, and two fp4s must agree on it.
        const bool each_is_allowed = (a == "fp4" || a_scales == "e8m0") && (b == "fp4" || b_scales == "e8m0");
        if (!each_is_allowed || (a == b && a_scales != b_scales))
            op.unsupported("that combination of value and scale formats");
        wmma.a_scales = {op, A, element_format(a_scales), shape.scale_blocks, shape.slices};
        wmma.b_scales = {op, B, element_format(b_scales), shape.scale_blocks, 1};
        return wmma;
    }
};

// Here `neg_lo` says which factors are signed.
Action integer_wmma(Decoding& op) {
    const auto format = [&](MatrixSource source) { return ((op.bit_list("neg_lo") >> source) & 1) != 0 ? "i8" : "u8"; };
    return Wmma(op, {64, Type::i32}, format(A), format(B));
}

void add_8_bit_floats(Table& table, std::string_view prefix, const Shape& shape) {
    for (const std::string_view a : {"fp8", "bf8"}) {
        for (const std::string_view b : {"fp8", "bf8"})
            table.add(std::string(prefix).append(a).append("_").append(b), FloatWmma{shape, a, b});
    }
}

} // namespace

void add_matrix(Table& table) {
    table.start_family("Matrix multiply-accumulate (WMMA)");
    table.add("v_wmma_f32_16x16x4_f32", FloatWmma{{4}, "f32", "f32"});
    table.add("v_wmma_f32_16x16x32_f16", FloatWmma{{32}, "f16", "f16"});
    table.add("v_wmma_f16_16x16x32_f16", FloatWmma{{32, Type::f16}, "f16", "f16"});
    table.add("v_wmma_f32_16x16x32_bf16", FloatWmma{{32}, "bf16", "bf16"});
    table.add("v_wmma_bf16_16x16x32_bf16", FloatWmma{{32, Type::bf16}, "bf16", "bf16"});
    table.add("v_wmma_bf16f32_16x16x32_bf16", FloatWmma{{32, Type::bf16, Type::f32}, "bf16", "bf16"});
    add_8_bit_floats(table, "v_wmma_f32_16x16x64_", {64});
    add_8_bit_floats(table, "v_wmma_f16_16x16x64_", {64, Type::f16});
    add_8_bit_floats(table, "v_wmma_f32_16x16x128_", {128});
    add_8_bit_floats(table, "v_wmma_f16_16x16x128_", {128, Type::f16});
    table.add("v_wmma_f32_16x16x128_f8f6f4", FloatWmma{{128}, "", ""});
    table.add("v_wmma_scale_f32_16x16x128_f8f6f4", FloatWmma{{.depth = 128, .scale_blocks = 4}, "", ""});
    table.add("v_wmma_scale16_f32_16x16x128_f8f6f4", FloatWmma{{.depth = 128, .scale_blocks = 8}, "", ""});
    table.add("v_wmma_f32_32x16x128_f4", FloatWmma{{.depth = 128, .slices = 2}, "fp4", "fp4"});
    table.add("v_wmma_scale_f32_32x16x128_f4", FloatWmma{{.depth = 128, .scale_blocks = 4, .slices = 2}, "fp4", "fp4"});
    table.add("v_wmma_scale16_f32_32x16x128_f4",
              FloatWmma{{.depth = 128, .scale_blocks = 8, .slices = 2}, "fp4", "fp4"});
    table.add("v_wmma_i32_16x16x64_iu8", &integer_wmma);
}

} // namespace sim::SIM_WIDTH
