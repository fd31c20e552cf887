// Checks a launch as HIP does, queues it, and runs it on the simulator.
#pragma once

#include "runtime.h"

namespace hip {

// A real gfx1250 has more units. A grid that fills these is one that the simulator can keep resident.
constexpr u32 COMPUTE_UNITS = 64, WAVE_LANES = 32, WAVES_PER_UNIT = 64, MOST_BLOCKS_PER_UNIT = 32;
constexpr u32 MOST_THREADS = 1024, LDS_BYTES = 320 << 10, VGPRS_PER_UNIT = 4096;
constexpr u32 MOST_BLOCKS_IN_Y_OR_Z = 1 << 16;

struct Launch {
    dim3 grid, block;
    size_t shared_bytes = 0;
    hipStream_t stream = nullptr;
    void** arguments = nullptr; // The address of each.
    void** extra = nullptr;     // Or else all of them in one buffer.
    bool is_cooperative = false;
    dim3 cluster{0, 0, 0};
};

// A module's launch and a program's own have different statuses for a shape that no kernel can have.
void submit_launch(Runtime& runtime, Function& function, const Launch& launch, hipError_t if_misshapen);

// How many of its workgroups one compute unit of a real gfx1250 holds at a time.
u32 blocks_per_unit(const sim_kernel& kernel, u64 threads, u64 shared_bytes);

} // namespace hip
