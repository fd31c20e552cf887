// The host's side of hostcall, the protocol by which kernels print. ROCm's device library and our headers speak it.
#pragma once

#include "failure.h"

#include <regress_sim.h>

#include <map>
#include <vector>

namespace hip {

class Hostcall {
public:
    explicit Hostcall(sim_device* device) : device_(device) {}

    u64 prepare(); // Before each launch. Returns the address of the buffer.
    bool serve();  // Answers the waiting packets, and returns whether there were any.
    void after_fault() { is_clean_ = false; }

    // Since `prepare`.
    std::string failed_assertion;
    u32 unknown_service = 0;

private:
    struct Shared;

    void receive(u64 (&row)[8]);

    sim_device* device_;
    Shared* shared_ = nullptr;
    bool is_clean_ = false;
    std::map<u64, std::vector<u64>> messages_; // Those that have begun, by id.
    u64 next_id_ = 0;
};

// What printf makes of these words: a format, and then its arguments. Strings are inline, padded to whole words.
std::string formatted(const u64* words, size_t count);

} // namespace hip
