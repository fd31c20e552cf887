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
    Row codes;
    for (u32 lane = 0; lane < LANES; lane++) codes[lane] = encode<format>(float_of(values[lane]), saturate);
    for (u32 lane = 0; lane < LANES; lane++) registers[first][lane] |= codes[lane] << shift;
    if (shift + WIDTH <= 32) return;
    for (u32 lane = 0; lane < LANES; lane++) registers[first + 1][lane] |= (codes[lane] >> 1) >> (31 - shift);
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
