#include "instructions/fragments.h"

namespace sim::SIM_WIDTH {
namespace {

template <Format format>
void read_elements(const Row* __restrict registers, u32 element, Row& __restrict values) {
    const ElementReader<format.width()> codes(registers, element);
#pragma GCC ivdep
    for (u32 lane = 0; lane < LANES; lane++) values[lane] = bits_of(decode<format>(codes[lane]));
}

template <Format format>
void write_elements(const Row& __restrict values, bool saturate, u32 element, Row* __restrict registers) {
    constexpr u32 WIDTH = format.width();
    const u32 first = element * WIDTH / 32;
    const u32 shift = element * WIDTH % 32;
    const u32 kept = (1U << shift) - 1;
    Row codes;
    transform(values, codes, [=](u32 bits) { return encode<format>(float_of(bits), saturate); });
#pragma GCC unroll 4
    for (u32 lane = 0; lane < LANES; lane++)
        registers[first][lane] = (registers[first][lane] & kept) | (codes[lane] << shift);
    if (32 % WIDTH != 0 && shift + WIDTH > 32)
        transform(codes, registers[first + 1], [=](u32 code) { return code >> (32 - shift); });
}

template <Format format>
constexpr ElementFormat entry(std::string_view name) {
    if constexpr (format.is_signed) return {name, format.width(), read_elements<format>, write_elements<format>};
    return {name, format.width(), read_elements<format>, nullptr};
}

constexpr std::array FORMATS = {entry<F32>("f32"),   entry<F16>("f16"),  entry<BF16>("bf16"), entry<FP8>("fp8"),
                                entry<BF8>("bf8"),   entry<FP6>("fp6"),  entry<BF6>("bf6"),   entry<FP4>("fp4"),
                                entry<E8M0>("e8m0"), entry<E5M3>("e5m3")};

} // namespace

const ElementFormat& element_format(std::string_view name) {
    for (const ElementFormat& format : FORMATS) {
        if (format.name == name) return format;
    }
    not_modelled("the format " + std::string(name));
}

} // namespace sim::SIM_WIDTH
