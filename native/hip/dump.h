// Saves launches with the memory that they start from, so that regress can replay each on its own.
#pragma once

#include "memory.h"
#include "report.h"

namespace hip {

// If $REGRESS_HIP_DUMP names a folder, writes PID-NUMBER.bin there, with the bytes of every allocation, and then
// PID-NUMBER.json. $REGRESS_HIP_DUMP_KERNEL limits that to one kernel.
class LaunchDumper {
public:
    void dump(const sim_launch& launch, Report& report, const Memory& memory);

private:
    u64 launches_ = 0, bytes_ = 0;
};

} // namespace hip
