#include "numeric/tiles.h"

namespace sim::SIM_WIDTH {
namespace {

#if defined(__AVX512F__)
constexpr u32 VECTOR_FLOATS = 16;
#elif defined(__AVX2__)
constexpr u32 VECTOR_FLOATS = 8;
#else
constexpr u32 VECTOR_FLOATS = 4;
#endif

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
constexpr bool HOST_HAS_FMA = true;
#else
constexpr bool HOST_HAS_FMA = false;
#endif

using Vector = f32 __attribute__((vector_size(sizeof(f32) * VECTOR_FLOATS)));
constexpr u32 VECTORS_IN_LINE = SIDE / VECTOR_FLOATS;

// Eight sums at a time hide the latency of an addition, and leave registers for the factors.
constexpr u32 SUMS_AT_ONCE = 8;
constexpr u32 REGISTERS_AT_ONCE = SUMS_AT_ONCE * VECTOR_FLOATS / LANES;

template <bool fused>
Vector multiply_add(f32 a, Vector b, Vector sum) {
    if constexpr (!fused) return sum + a * b;
    Vector result;
#pragma GCC unroll 16
    for (u32 n = 0; n < VECTOR_FLOATS; n++) result[n] = std::fma(a, b[n], sum[n]);
    return result;
}

template <bool fused>
void add_products(const Factor& a, const Factor& b, u32 depth, Tile& sums) {
    for (u32 first = 0; first < TILE_REGISTERS; first += REGISTERS_AT_ONCE) {
        auto* stored = reinterpret_cast<Vector*>(&sums[first]);
        Vector held[SUMS_AT_ONCE];
#pragma GCC unroll 8
        for (u32 n = 0; n < SUMS_AT_ONCE; n++) held[n] = stored[n];
#pragma GCC unroll 2
        for (std::size_t k = 0; k < depth; k++) {
            const f32* of_a = &a[k][first];
            const auto* of_b = reinterpret_cast<const Vector*>(&b[k]);
#pragma GCC unroll 8
            for (u32 n = 0; n < SUMS_AT_ONCE; n++) {
                const u32 line = n / VECTORS_IN_LINE;
                held[n] =
                    multiply_add<fused>(of_a[line / 2 + line % 2 * TILE_REGISTERS], of_b[n % VECTORS_IN_LINE], held[n]);
            }
        }
#pragma GCC unroll 8
        for (u32 n = 0; n < SUMS_AT_ONCE; n++) stored[n] = held[n];
    }
}

} // namespace

void add_products(const Factor& a, const Factor& b, u32 depth, bool are_exact, Tile& sums) {
    (are_exact ? add_products<HOST_HAS_FMA> : add_products<false>)(a, b, depth, sums);
}

void add_scaled_products(const Factor& a, const Line* a_scales, const Factor& b, const Line* b_scales, u32 block_depth,
                         Tile& sums) {
    for (u32 k = 0; k < MOST_DEPTH; k++) {
        std::array<f64, SIDE> of_b;
        for (u32 column = 0; column < SIDE; column++)
            of_b[column] = f64{b[k][column]} * b_scales[k / block_depth][column];
        for (u32 row = 0; row < SIDE; row++) {
            const f64 of_a = f64{a[k][row]} * a_scales[k / block_depth][row];
            auto* line = reinterpret_cast<f32*>(&sums[row % TILE_REGISTERS][row / TILE_REGISTERS * SIDE]);
            for (u32 column = 0; column < SIDE; column++) line[column] += static_cast<f32>(of_a * of_b[column]);
        }
    }
}

} // namespace sim::SIM_WIDTH
