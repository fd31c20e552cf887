// The product of a 16 x K and a K x 16 matrix, which is where a kernel with matrix instructions spends its time.
#pragma once

#include "machine/registers.h"
#include "numeric/floats.h"

#include <array>

namespace sim::SIM_WIDTH {

constexpr u32 SIDE = 16;
constexpr u32 MOST_DEPTH = 128;

struct alignas(64) Line : std::array<f32, SIDE> {};

using Factor = std::array<Line, MOST_DEPTH>; // For each K, a column of A or a row of B.

// A 16 x 16 matrix of f32 as eight registers hold it: the upper 16 lanes have the last eight rows.
constexpr u32 TILE_REGISTERS = SIDE / 2;
using Tile = std::array<Row, TILE_REGISTERS>;

// Adds the products to `sums` in the order of K. Each product and each sum is rounded to f32.
// `are_exact` promises that no product needs rounding, so that a fused multiply-add gives the same bits.
void add_products(const Factor& a, const Factor& b, u32 depth, bool are_exact, Tile& sums);

// The same with a scale for each line's block of `block_depth` values, where a value times its scale may overflow
// although the product does not.
void add_scaled_products(const Factor& a, const Line* a_scales, const Factor& b, const Line* b_scales, u32 block_depth,
                         Tile& sums);

} // namespace sim::SIM_WIDTH
