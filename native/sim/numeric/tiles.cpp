#include "numeric/tiles.h"

namespace sim::SIM_WIDTH {
namespace {

#if defined(__AVX512F__)
constexpr u32 VECTOR_BYTES = 64;
#elif defined(__AVX2__)
constexpr u32 VECTOR_BYTES = 32;
#else
constexpr u32 VECTOR_BYTES = 16;
#endif

using Vector = f32 __attribute__((vector_size(VECTOR_BYTES)));
constexpr u32 VECTORS_IN_LINE = sizeof(Line) / sizeof(Vector);

// Eight sums at a time hide the latency of an addition, and leave registers for the factors.
constexpr u32 SUMS_AT_ONCE = 8;
constexpr u32 ROWS_AT_ONCE = SUMS_AT_ONCE / VECTORS_IN_LINE;

} // namespace

void add_products(const Factor& a, const Factor& b, u32 depth, Tile& sums) {
    for (u32 top = 0; top < SIDE; top += ROWS_AT_ONCE) {
        auto* stored = reinterpret_cast<Vector*>(&sums[top]);
        Vector held[SUMS_AT_ONCE];
#pragma GCC unroll 8
        for (u32 n = 0; n < SUMS_AT_ONCE; n++) held[n] = stored[n];
        for (std::size_t k = 0; k < depth; k++) {
            const f32* column = &a[k][top];
            const auto* row = reinterpret_cast<const Vector*>(&b[k]);
#pragma GCC unroll 8
            for (u32 n = 0; n < SUMS_AT_ONCE; n++) held[n] += column[n / VECTORS_IN_LINE] * row[n % VECTORS_IN_LINE];
        }
#pragma GCC unroll 8
        for (u32 n = 0; n < SUMS_AT_ONCE; n++) stored[n] = held[n];
    }
}

void add_scaled_products(const Factor& a, const Line* a_scales, const Factor& b, const Line* b_scales, u32 block_depth,
                         Tile& sums) {
    for (u32 k = 0; k < MOST_DEPTH; k++) {
        std::array<f64, SIDE> of_b;
        for (u32 column = 0; column < SIDE; column++)
            of_b[column] = f64{b[k][column]} * b_scales[k / block_depth][column];
        for (u32 row = 0; row < SIDE; row++) {
            const f64 of_a = f64{a[k][row]} * a_scales[k / block_depth][row];
            for (u32 column = 0; column < SIDE; column++) sums[row][column] += static_cast<f32>(of_a * of_b[column]);
        }
    }
}

} // namespace sim::SIM_WIDTH
