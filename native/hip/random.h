// Seeded choices, which are the same on every host.
#pragma once

#include "failure.h"

namespace hip {

// SplitMix64.
class Random {
public:
    explicit Random(u64 seed = 0) : state_(seed) {}

    u64 next() {
        u64 bits = state_ += 0x9E37'79B9'7F4A'7C15;
        bits = (bits ^ (bits >> 30)) * 0xBF58'476D'1CE4'E5B9;
        bits = (bits ^ (bits >> 27)) * 0x94D0'49BB'1331'11EB;
        return bits ^ (bits >> 31);
    }

    u64 below(u64 limit) { return next() % limit; }
    bool chance(u32 percent) { return below(100) < percent; }
    void absorb(const std::string& text) {
        for (const char each : text) state_ = next() + static_cast<unsigned char>(each);
    }

private:
    u64 state_;
};

} // namespace hip
