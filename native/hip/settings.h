// What regress asks of the runtime through the environment. regress/hip_runtime/environment.py sets it.
#pragma once

#include "failure.h"

#include <cstdlib>

namespace hip {

inline std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value ? value : "";
}

inline u64 numeric_variable(const char* name) { return std::strtoull(variable(name).c_str(), nullptr, 10); }

struct Settings {
    u64 instruction_budget = numeric_variable("REGRESS_HIP_BUDGET");
    bool accumulates_one_by_one = variable("REGRESS_HIP_ACCUMULATE") == "one-by-one";
    bool races_are_hits = numeric_variable("REGRESS_HIP_RACES") != 0;
    bool blocking = numeric_variable("HIP_LAUNCH_BLOCKING") != 0;
};

} // namespace hip
