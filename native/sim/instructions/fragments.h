// Operands that are a run of VGPRs holding packed elements. A lane's registers are one little-endian bit string.
#pragma once

#include "instructions/operands.h"
#include "numeric/formats.h"

namespace sim::SIM_WIDTH {

// Gives one element of each lane in the low bits of a word. The bits above it mean nothing.
template <u32 width>
class ElementReader {
public:
    ElementReader(const Row* registers, u32 element)
        : first_(registers[element * width / 32]), last_(registers[(element * width + width - 1) / 32]),
          shift_(element * width % 32) {}

    u32 operator[](u32 lane) const {
        if constexpr (32 % width == 0) return first_[lane] >> shift_;
        return (first_[lane] >> shift_) | ((last_[lane] << 1) << (31 - shift_));
    }

private:
    const Row& first_;
    const Row& last_; // The next register, where the element lies across two.
    u32 shift_;
};

// A format that is chosen at run time.
struct ElementFormat {
    std::string_view name;
    u32 width;
    // The value of one element of each lane.
    void (*read)(const Row* registers, u32 element, Row& values);
    // Rounds each lane's value, and puts it in as that element. Elements must be written in order, from 0.
    void (*write)(const Row& values, bool saturate, u32 element, Row* registers);
};

// By the name that opcodes use, or `e8m0` or `e5m3`. Those two cannot be written.
const ElementFormat& element_format(std::string_view name);

} // namespace sim::SIM_WIDTH
