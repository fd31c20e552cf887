#include "instructions/lanewise.h"

#include "instructions/dpp.h"

namespace sim::SIM_WIDTH {
namespace {

using MaskResult = Signature::MaskResult;

// In the order of `Type`.
constexpr std::array<std::string_view, 12> TYPE_NAMES = {"u16", "i16", "b16", "f16", "bf16", "u32",
                                                         "i32", "b32", "f32", "u64", "i64",  "f64"};

Type type_named(std::string_view name) {
    u32 number = 0;
    while (TYPE_NAMES.at(number) != name) number++;
    return static_cast<Type>(number);
}

// Which sources `op_sel` takes from the high half of their register, and whether the result goes there.
struct Halves {
    u32 sources;
    u32 result;
};

Halves halves_of(Decoding& op, const Signature& signature) {
    const Modifier* selection = op.modifier("op_sel");
    if (selection == nullptr) return {0, 0};
    const u32 bits = op.bit_list("op_sel");
    const u32 source_places = signature.source_count + (signature.reads_mask ? 1 : 0);
    const bool omits_accumulator = signature.accumulates && selection->count == source_places;
    const u32 result = (bits >> (omits_accumulator ? source_places - 1 : source_places)) & 1;
    bool fits = result == 0 || (signature.has_value && bits_in(signature.value) == 16);
    for (u32 n = 0; n < source_places; n++) {
        const bool has_halves = n < signature.source_count && bits_in(signature.sources[n]) == 16;
        fits = fits && (has_halves || ((bits >> n) & 1) == 0);
    }
    if (!fits) op.unsupported("op_sel on an operand that is not of 16 bits");
    return {bits, result};
}

template <class T>
bool has_nan(const Row* values) {
    u32 found = 0;
#pragma GCC unroll 4
    for (u32 lane = 0; lane < LANES; lane++) found |= std::isnan(lane_value<T>(values, lane)) ? ~0U : 0;
    return found != 0;
}

// Each NaN in `values` takes the bits of the NaN that `source` has in its lane, if any, and is quiet.
template <class T>
void take_nans(const Row* __restrict source, Row* __restrict values) {
    for (u32 lane = 0; lane < LANES; lane++) {
        const T offered = lane_value<T>(source, lane);
        const T value = lane_value<T>(values, lane);
        const bool takes = std::isnan(offered) & std::isnan(value);
        set_lane(values, lane, takes ? bits_of(offered) | NAN_BITS<T> : bits_of(value));
    }
}

} // namespace

Signature::Signature(std::string_view text) {
    const std::size_t equals = text.find(" = ");
    for_each_word(text.substr(0, equals), [this](std::string_view word) {
        if (word == "mask") {
            mask_result = MaskResult::operand;
        } else if (word == "exec" || word == "scc") {
            mask_result = word == "exec" ? MaskResult::exec : MaskResult::scc;
        } else {
            has_value = true;
            value = type_named(word);
        }
    });
    for_each_word(text.substr(equals + 3), [this](std::string_view word) {
        reads_mask = word == "mask";
        accumulates = word == "acc";
        if (!reads_mask) sources.at(source_count++) = accumulates ? value : type_named(word);
    });
}

Computation::Computation(Decoding& op, const Signature& signature, const Arithmetic& arithmetic)
    : loop_(arithmetic.loop), source_count_(signature.source_count), has_value_(signature.has_value),
      writes_scc_(signature.mask_result == MaskResult::scc) {
    if (arithmetic.read_option != nullptr) option_ = {arithmetic.read_option(op)};
    if (arithmetic.saturating_loop != nullptr && op.flag("clamp")) loop_ = arithmetic.saturating_loop;
    if (!has_value_ || !is_float(signature.value)) return;
    float_bits_ = signature.value == Type::f64 ? 64 : 32;
    if (signature.mask_result != MaskResult::none) return;
    clamps_ = op.flag("clamp");
    multiplier_ = static_cast<f32>(op.number("mul", 1)) / static_cast<f32>(op.number("div", 1));
    // The hardware ignores the multiplier while it keeps subnormal results, and compilers then do not use it.
    if (multiplier_ != 1 && keeps_subnormal_results(op, signature.value)) {
        op.unsupported("an output multiplier while subnormals are kept");
    }
}

Inputs Computation::read(const Registers& wave, Spaces& spaces) const {
    Inputs inputs{{}, mask_source.read32(wave), option_};
    inputs.rows[0] = sources[0].read(wave, spaces[0]);
    if (source_count_ > 1) inputs.rows[1] = sources[1].read(wave, spaces[1]);
    if (source_count_ > 2) inputs.rows[2] = sources[2].read(wave, spaces[2]);
    return inputs;
}

void Computation::compute(const Inputs& inputs, Results& results) const {
    Row* values = results.values.data();
    results.mask = loop_(inputs, values);
    if (float_bits_ == 32 && (clamps_ || multiplier_ != 1 || has_nan<f32>(values))) finish_floats<f32>(inputs, values);
    if (float_bits_ == 64 && (clamps_ || multiplier_ != 1 || has_nan<f64>(values))) finish_floats<f64>(inputs, values);
}

// Applies the output modifiers, and gives each NaN bits that do not depend on the host: those of the first source
// that is a NaN of that width, or else the hardware's default.
template <class T>
__attribute__((noinline)) void Computation::finish_floats(const Inputs& inputs, Row* values) const {
    const T multiplier = multiplier_;
    const T zero = multiplier_ == 1 ? -T{0} : T{0}; // A multiplier turns -0 into +0.
    for (u32 lane = 0; lane < LANES; lane++) {
        const T value = lane_value<T>(values, lane) * multiplier + zero;
        set_lane(values, lane, std::isnan(value) ? SIGN_BIT<T> | NAN_BITS<T> : bits_of(value));
    }
    if (clamps_) {
        for (u32 lane = 0; lane < LANES; lane++) set_lane(values, lane, clamped(lane_value<T>(values, lane)));
    }
    for (u32 n = source_count_; n-- > 0;) {
        const Type type = sources[n].type();
        if (is_float(type) && (type == Type::f64) == (sizeof(T) == 8)) take_nans<T>(inputs.rows[n], values);
    }
}

void Computation::write(Registers& wave, Results& results, u32 lanes) const {
    if (has_value_) destination.write(wave, results.values, lanes);
    mask_destination.write32(wave, results.mask & (writes_scc_ ? 1 : lanes));
}

__attribute__((flatten)) void Computation::operator()(Registers& wave) const {
    Spaces spaces;
    const Inputs inputs = read(wave, spaces);
    if (float_bits_ == 0 && destination.takes_bits() && wave.exec() == ALL_LANES) {
        mask_destination.write32(wave, loop_(inputs, destination.rows(wave)));
        return;
    }
    Results results;
    compute(inputs, results);
    write(wave, results, wave.exec());
}

Action together(const Computation& first, const Computation& second) {
    return [first, second](Registers& wave) __attribute__((flatten)) {
        Computation::Spaces spaces;
        Results of_first;
        Results of_second;
        first.compute(first.read(wave, spaces), of_first);
        second.compute(second.read(wave, spaces), of_second);
        second.write(wave, of_second, wave.exec());
        first.write(wave, of_first, wave.exec());
    };
}

Computation Lanewise::plan(Decoding& op) const {
    const Halves halves = halves_of(op, signature);
    Computation computation(op, signature, arithmetic);
    u32 position = 0;
    if (signature.has_value) computation.destination = {op, position++, signature.value, halves.result};
    if (signature.mask_result == MaskResult::operand) computation.mask_destination = op.scalar_destination(position++);
    if (signature.mask_result == MaskResult::exec) computation.mask_destination = {.low = EXEC};
    if (signature.mask_result == MaskResult::scc) computation.mask_destination = {.low = SCC};
    for (u32 n = 0; n < signature.source_count; n++) {
        const Type type = signature.sources[n];
        if (signature.accumulates && n + 1 == signature.source_count) {
            computation.sources[n] = {op, 0, type, Bank::dst, halves.result};
        } else {
            computation.sources[n] = {op, position++, type, source_bank(n), (halves.sources >> n) & 1};
        }
    }
    if (signature.reads_mask) {
        computation.mask_source = position < op.operand_count() ? op.scalar(position) : op.implicit_source(VCC);
    }
    return computation;
}

Action Lanewise::operator()(Decoding& op) const {
    const Computation computation = plan(op);
    const Dpp dpp(op);
    if (!dpp.is_present()) return computation;
    if (signature.mask_result == MaskResult::exec) op.unsupported("the DPP form");
    const u32 row_count = bits_in(signature.sources[0]) == 64 ? 2 : 1;
    return [computation, dpp, row_count](Registers& wave) {
        Computation::Spaces spaces;
        Inputs inputs = computation.read(wave, spaces);
        const u32 valid = dpp.lanes_with_a_source(wave.exec());
        RowPair moved;
        for (u32 n = 0; n < row_count; n++) dpp.move(inputs.rows[0][n], moved[n], valid);
        inputs.rows[0] = moved.data();
        Results results;
        computation.compute(inputs, results);
        computation.write(wave, results, dpp.written_lanes(wave.exec(), valid));
    };
}

void Catalog::add(std::string_view opcode, std::string_view signature, const Arithmetic& arithmetic,
                  std::string_view types) {
    for_each_word(types, [&](std::string_view type) {
        entries_.push_front({spelled(opcode, type), {Signature(spelled(signature, type)), arithmetic}});
        table.add(entries_.front().opcode, entries_.front().lanewise);
    });
}

const Lanewise& Catalog::find(std::string_view opcode) const {
    for (const Entry& entry : entries_) {
        if (entry.opcode == opcode) return entry.lanewise;
    }
    not_modelled(std::string(opcode));
}

std::string spelled(std::string_view pattern, std::string_view word) {
    std::string text;
    for (const char& letter : pattern) text += letter == 'T' ? word : std::string_view(&letter, 1);
    return text;
}

} // namespace sim::SIM_WIDTH
