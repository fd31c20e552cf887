// Turns a function of one lane's values into a loop over the wave, which the compiler vectorises.
//
// A parameter of 32 or 64 bits takes a source, a `bool` the lane's bit of a mask, and an `Option` a modifier.
// The result is a value, a `bool` for the lane's bit of a mask, or a `Flagged` with both.
#pragma once

#include "instructions/operands.h"
#include "numeric/integers.h"

#include <utility>

namespace sim::SIM_WIDTH {

constexpr u32 MOST_SOURCES = 3; // Beside a mask.

struct Option {
    u32 bits;
};

struct LaneBit { // A one at the lane's own place.
    u32 bit;
};

struct Inputs {
    std::array<const Row*, MOST_SOURCES> rows;
    u32 mask;
    Option option;
};

// Writes the values, which may replace a source, and returns the mask.
using LaneLoop = u32 (*)(const Inputs& inputs, Row* values);

template <class T, std::size_t source>
T argument(const Inputs& inputs, u32 lane) {
    if constexpr (std::is_same_v<T, bool>) {
        return has_lane(inputs.mask, lane);
    } else if constexpr (std::is_same_v<T, Option>) {
        return inputs.option;
    } else if constexpr (std::is_same_v<T, LaneBit>) {
        return {LANE_BITS[lane]};
    } else {
        return lane_value<T>(std::get<source>(inputs.rows), lane);
    }
}

template <class Function, class Result, class... Parameters, std::size_t... sources>
constexpr LaneLoop loop_of(Result (Function::* /*call*/)(Parameters...) const,
                           std::index_sequence<sources...> /*order*/) {
    return [](const Inputs& given, Row* values) __attribute__((flatten)) {
        const Inputs inputs = given;
        u32 mask = 0;
#pragma GCC ivdep
        for (u32 lane = 0; lane < LANES; lane++) {
            Result result = Function{}(argument<Parameters, sources>(inputs, lane)...);
            if constexpr (std::is_same_v<Result, bool>) {
                mask |= LANE_BITS[lane] & (result ? ~0U : 0);
            } else if constexpr (std::is_arithmetic_v<Result>) {
                set_lane(values, lane, result);
            } else {
                set_lane(values, lane, result.value);
                mask |= LANE_BITS[lane] & (result.flag ? ~0U : 0);
            }
        }
        return mask;
    };
}

template <class Function, class Result, class... Parameters>
constexpr LaneLoop loop_of(Result (Function::*call)(Parameters...) const) {
    return loop_of(call, std::index_sequence_for<Parameters...>{});
}

// `Function` is a lambda that captures nothing.
template <class Function>
constexpr LaneLoop each_lane(Function /*function*/) {
    return loop_of(&Function::operator());
}

} // namespace sim::SIM_WIDTH
