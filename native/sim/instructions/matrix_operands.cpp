#include "instructions/matrix_operands.h"

#include "numeric/integers.h"

namespace sim::SIM_WIDTH {
namespace {

// How many consecutive values of K a lane holds, before the lane 16 above it holds as many.
constexpr u32 run_length(u32 width) {
    if (width == 32) return 2;
    return width >= 8 ? 128 / width : 32;
}

template <u32 width, f32 (*value_of)(u32)>
void read_factor(const Row* __restrict registers, u32 depth, const Line* __restrict scales, u32 block_depth,
                 Factor& __restrict factor) {
    constexpr u32 RUN = run_length(width);
    const int block_shift = std::countr_zero(block_depth);
    for (u32 element = 0; element < depth / 2; element++) {
        const ElementReader<width> codes(registers, element);
#pragma GCC unroll 2
        for (u32 half = 0; half < 2; half++) {
            const u32 k = (element / RUN * 2 + half) * RUN + element % RUN;
            const Line& scale = scales[k >> block_shift];
#pragma GCC ivdep
#pragma GCC unroll 4
            for (u32 line = 0; line < SIDE; line++) factor[k][line] = value_of(codes[half * SIDE + line]) * scale[line];
        }
    }
}

f32 signed_byte(u32 word) { return static_cast<f32>(sign_extended(word, 8)); }
f32 unsigned_byte(u32 word) { return static_cast<f32>(static_cast<i32>(word & 0xFF)); }

struct FactorFormat {
    std::string_view name;
    u32 width;
    FactorSource::Reader read;
};

template <Format format>
constexpr FactorFormat entry(std::string_view name) {
    return {name, format.width(), read_factor<format.width(), decode<format>>};
}

constexpr std::array FACTOR_FORMATS = {
    entry<F32>("f32"),
    entry<F16>("f16"),
    entry<BF16>("bf16"),
    entry<FP8>("fp8"),
    entry<BF8>("bf8"),
    entry<FP6>("fp6"),
    entry<BF6>("bf6"),
    entry<FP4>("fp4"),
    FactorFormat{"i8", 8, read_factor<8, signed_byte>},
    FactorFormat{"u8", 8, read_factor<8, unsigned_byte>},
};

bool is_listed(Decoding& op, std::string_view modifier, MatrixSource source) {
    return ((op.bit_list(modifier) >> source) & 1) != 0;
}

} // namespace

FactorSource::FactorSource(Decoding& op, MatrixSource source, std::string_view format, u32 depth, u32 slices)
    : depth_(depth) {
    for (const FactorFormat& known : FACTOR_FORMATS) {
        if (known.name != format) continue;
        read_ = known.read;
        slice_registers_ = depth * known.width / 64;
    }
    const Operand& operand = op.operand(1 + source);
    if (read_ == nullptr || operand.count != slices * slice_registers_) {
        op.unsupported(std::string(operand.text).append(" as ").append(format).append(" values"));
    }
    first_ = op.vgpr_source(1 + source, source_bank(source), operand.count);
}

ScaleSource::ScaleSource(Decoding& op, MatrixSource source, const ElementFormat& format, u32 blocks, u32 slices)
    : format_(&format), blocks_(blocks), is_vgpr_(op.is_vgpr(4 + source)) {
    const u32 position = 4 + source;
    if (slices == 1) { // Two slices take their scales from both halves.
        const Modifier* row = op.modifier(source == A ? "matrix_a_scale" : "matrix_b_scale");
        half_ = row != nullptr && row->text == "MATRIX_SCALE_ROW1" ? 1 : 0;
    }
    if (is_vgpr_) {
        vgpr_ = op.vgpr_source(position, Bank::none, blocks / 4);
        return;
    }
    scalar_ = op.scalar(position, blocks == 8 ? Type::u64 : Type::u32);
    if (op.operand(position).kind == Operand::Kind::integer && scalar_.constant == 0) { // It means "no scale".
        constexpr u64 E8M0_ONES = 0x7F7F'7F7F'7F7F'7F7F;
        format_ = &element_format("e8m0");
        scalar_.constant = E8M0_ONES;
    }
}

// Which of a scalar's bytes count is not known, so they must be equal.
const Row* ScaleSource::registers(const Registers& wave, RowPair& space) const {
    if (is_vgpr_) return wave.vgprs + vgpr_;
    const u32 word = scalar_.read32(wave);
    const u32 last_word = blocks_ == 8 ? scalar_.read64(wave) >> 32 : word;
    if (word == 0 || word != std::rotl(word, 8) || word != last_word) {
        not_modelled(wave, "a scale outside VGPRs that is zero, or has unequal bytes,");
    }
    for (Row& row : space) fill(row, word);
    return space.data();
}

ScaleRange ScaleSource::read(const Registers& wave, u32 slice, Scales& scales) const {
    RowPair space;
    const Row* bytes = registers(wave, space);
    u32 is_extreme = 0;
    u32 is_huge = 0;
    for (u32 block = 0; block < blocks_; block++) {
        Row values;
        format_->read(bytes, block, values);
        const u32* of_half = &values[(half_ + slice) * SIDE];
#pragma GCC ivdep
        for (u32 line = 0; line < SIDE; line++) {
            const f32 scale = float_of(of_half[line]);
            scales[block][line] = scale;
            is_extreme |= (scale > 0x1p40F) | ((scale > 0) & (scale < 0x1p-40F)) ? 1 : 0;
            is_huge |= scale > 0x1p112F ? 1 : 0;
        }
    }
    if (is_huge != 0) return ScaleRange::huge;
    return is_extreme != 0 ? ScaleRange::extreme : ScaleRange::moderate;
}

const ElementFormat& result_format(Type type) {
    if (type == Type::f16) return element_format("f16");
    return element_format(type == Type::bf16 ? "bf16" : "f32");
}

AddendSource::AddendSource(Decoding& op, Type type, u32 slices)
    : format_(&result_format(type)), is_vgpr_(!op.is_constant(1 + C)) {
    if (is_vgpr_) {
        vgpr_ = op.vgpr_source(1 + C, Bank::src2, slices * TILE_REGISTERS * format_->width / 32);
    } else {
        constant_ = op.scalar(1 + C, type).constant;
    }
    if (!is_float(type)) return;
    if (is_listed(op, "neg_hi", C)) kept_ = ~SIGN_BIT<f32>;
    if (is_listed(op, "neg_lo", C)) flipped_ = SIGN_BIT<f32>;
}

const Row* AddendSource::read(const Registers& wave, u32 slice, Tile& space) const {
    const u32 first = slice * TILE_REGISTERS;
    if (is_vgpr_ && format_->width == 32 && kept_ == ~0U && flipped_ == 0) return wave.vgprs + vgpr_ + first;
    Row constants;
    fill(constants, constant_);
    for (u32 n = 0; n < TILE_REGISTERS; n++) {
        format_->read(is_vgpr_ ? wave.vgprs + vgpr_ : &constants, is_vgpr_ ? first + n : 0, space[n]);
        transform(space[n], space[n], [kept = kept_, flipped = flipped_](u32 bits) { return (bits & kept) ^ flipped; });
    }
    return space.data();
}

} // namespace sim::SIM_WIDTH
