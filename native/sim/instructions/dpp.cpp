#include "instructions/dpp.h"

namespace sim::SIM_WIDTH {
namespace {

using Values = decltype(Modifier::values);

struct Control {
    std::string_view name;
    u64 (*source)(u64 position, const Values& values); // A position in the row. One above 15 is invalid.
};

constexpr std::array<Control, 9> CONTROLS = {{
    {"quad_perm", [](u64 position, const Values& chosen) { return (position & 12) + chosen[position & 3]; }},
    {"dpp8", [](u64 position, const Values& chosen) { return (position & 8) + chosen[position & 7]; }},
    {"row_shl", [](u64 position, const Values& count) { return position + count[0]; }},
    {"row_shr", [](u64 position, const Values& count) { return position - count[0]; }},
    {"row_ror", [](u64 position, const Values& count) { return (position - count[0]) % HALF_WAVE; }},
    {"row_mirror", [](u64 position, const Values&) { return position ^ 15; }},
    {"row_half_mirror", [](u64 position, const Values&) { return position ^ 7; }},
    {"row_share", [](u64, const Values& shared) { return static_cast<u64>(shared[0]); }},
    {"row_xmask", [](u64 position, const Values& bits) { return position ^ bits[0]; }},
}};

} // namespace

u32 lanes_that_read(const LaneMap& sources, u32 lanes) {
    if (lanes == ALL_LANES) return ALL_LANES;
    u32 readers = 0;
    for (u32 lane = 0; lane < LANES; lane++) readers |= ((lanes >> sources[lane]) & 1) << lane;
    return readers;
}

void gather(const Row& __restrict from, const LaneMap& sources, u32 lanes, Row& __restrict to) {
    for (u32 lane = 0; lane < LANES; lane++) to[lane] = from[sources[lane]] & (has_lane(lanes, lane) ? ~0U : 0);
}

Dpp::Dpp(Decoding& op) {
    for (const Control& control : CONTROLS) {
        const Modifier* modifier = op.modifier(control.name);
        if (modifier == nullptr) continue;
        const i64 rows = op.number("row_mask", 15);
        const i64 banks = op.number("bank_mask", 15);
        for (u32 lane = 0; lane < LANES; lane++) {
            const u32 position = lane % HALF_WAVE;
            const u64 source = control.source(position, modifier->values);
            sources_[lane] = lane - position + source % HALF_WAVE;
            if (source < HALF_WAVE) in_row_ |= 1U << lane;
            if (((rows >> (lane / HALF_WAVE)) & (banks >> (position / 4)) & 1) != 0) enabled_ |= 1U << lane;
        }
        is_present_ = true;
        invalid_is_zero_ = op.flag("bound_ctrl") || control.name == "dpp8";
        reads_inactive_ = op.flag("fi");
        return;
    }
}

} // namespace sim::SIM_WIDTH
