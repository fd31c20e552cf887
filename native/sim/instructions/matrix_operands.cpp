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

bool ScaleSource::read(const Registers& wave, u32 slice, Scales& scales) const {
    constexpr f32 LARGEST_SAFE = 0x1p112F; // No value reaches 2^16.
    RowPair space;
    const Row* bytes = registers(wave, space);
    u32 too_large = 0;
    for (u32 block = 0; block < blocks_; block++) {
        Row values;
        format_->read(bytes, block, values);
        const u32* of_half = &values[(half_ + slice) * SIDE];
#pragma GCC ivdep
        for (u32 line = 0; line < SIDE; line++) {
            scales[block][line] = float_of(of_half[line]);
            too_large |= float_of(of_half[line]) > LARGEST_SAFE ? 1 : 0;
        }
    }
    return too_large == 0;
}

const ElementFormat& result_format(Type type) {
    if (type == Type::f16) return element_format("f16");
    return element_format(type == Type::bf16 ? "bf16" : "f32");
}

AddendSource::AddendSource(Decoding& op, Type type, u32 slices)
    : format_(&result_format(type)), is_vgpr_(!op.is_constant(1 + C)) {
    if (is_vgpr_) {
        vgpr_ = op.vgpr_source(1 + C, Bank::src2, slices * RESULT_ELEMENTS * format_->width / 32);
    } else {
        constant_ = op.scalar(1 + C, type).constant;
    }
    if (!is_float(type)) return;
    if (is_listed(op, "neg_hi", C)) kept_ = ~SIGN_BIT<f32>;
    if (is_listed(op, "neg_lo", C)) flipped_ = SIGN_BIT<f32>;
}

void AddendSource::read(const Registers& wave, u32 slice, u32 element, Row& __restrict values) const {
    if (is_vgpr_) {
        format_->read(wave.vgprs + vgpr_, slice * RESULT_ELEMENTS + element, values);
    } else {
        Row constants;
        fill(constants, constant_);
        format_->read(&constants, 0, values);
    }
    for (u32& bits : values.lanes) bits = (bits & kept_) ^ flipped_;
}

} // namespace sim::SIM_WIDTH
