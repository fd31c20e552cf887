// Data-parallel primitives: modifiers that take an instruction's first source from another lane.
#pragma once

#include "instructions/operands.h"

namespace sim::SIM_WIDTH {

// For each lane, the lane that it reads.
using LaneMap = std::array<u8, LANES>;

// The lanes whose source is in `lanes`.
u32 lanes_that_read(const LaneMap& sources, u32 lanes);

// Each lane in `lanes` gets the value of its source, and the others get 0. The two rows must be different ones.
void gather(const Row& from, const LaneMap& sources, u32 lanes, Row& to);

class Dpp {
public:
    explicit Dpp(Decoding& op);

    [[nodiscard]] bool is_present() const { return is_present_; }
    [[nodiscard]] u32 lanes_with_a_source(u32 exec) const {
        return reads_inactive_ ? in_row_ : in_row_ & lanes_that_read(sources_, exec);
    }
    [[nodiscard]] u32 written_lanes(u32 exec, u32 valid) const {
        return exec & enabled_ & (invalid_is_zero_ ? ALL_LANES : valid);
    }
    void move(const Row& from, Row& to, u32 valid) const { gather(from, sources_, valid, to); }

private:
    LaneMap sources_{};
    u32 in_row_ = 0;  // The lanes whose source lies in their own row of 16.
    u32 enabled_ = 0; // By `row_mask` and `bank_mask`.
    bool is_present_ = false;
    bool invalid_is_zero_ = false;
    bool reads_inactive_ = false;
};

} // namespace sim::SIM_WIDTH
