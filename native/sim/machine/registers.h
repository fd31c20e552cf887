// The registers of a wave: all that an arithmetic instruction sees of the machine.
#pragma once

#include "basics.h"

namespace sim {

// Places in `Registers::sgprs`. Those below 128 are the operands' own codes.
constexpr u32 VCC = 106, TTMP0 = 108, NULL_REGISTER = 124, M0 = 125, EXEC = 126;
constexpr u32 SCC = 128;       // 0 or 1.
constexpr u32 ZERO = 129;      // Never written.
constexpr u32 DISCARDED = 130; // Never read.
constexpr u32 SCALAR_REGISTERS = 131;
constexpr u32 MOST_VGPRS = 1024;

// Where flat addresses mean scratch or LDS. Compiled code tells them apart by the top six bits.
constexpr u32 APERTURE_SHIFT = 58;
constexpr u64 SCRATCH_APERTURE = 1, LDS_APERTURE = 2;

// One VGPR of all lanes. The core is compiled without strict aliasing, so a row may be read as floats.
struct alignas(64) Row {
    u32 lanes[LANES];

    u32& operator[](std::size_t lane) { return lanes[lane]; }
    const u32& operator[](std::size_t lane) const { return lanes[lane]; }
};

struct Registers {
    Row* vgprs = nullptr; // As many as `Decoding::vgprs`. A pair holds its low halves in the first row.
    u32 sgprs[SCALAR_REGISTERS] = {};

    [[nodiscard]] u32 exec() const { return sgprs[EXEC]; }
};

// A run of one or two SGPRs, SCC or a constant.
struct ScalarSource {
    u64 constant = 0;
    u16 low = ZERO, high = ZERO;

    [[nodiscard]] u32 read32(const Registers& wave) const { return wave.sgprs[low] | static_cast<u32>(constant); }
    [[nodiscard]] u64 read64(const Registers& wave) const {
        return wave.sgprs[low] | u64{wave.sgprs[high]} << 32 | constant;
    }
};

struct ScalarDestination {
    u16 low = DISCARDED, high = DISCARDED;

    void write32(Registers& wave, u32 value) const { wave.sgprs[low] = value; }
    void write64(Registers& wave, u64 value) const {
        wave.sgprs[low] = static_cast<u32>(value);
        wave.sgprs[high] = static_cast<u32>(value >> 32);
    }
};

// Ends the launch with "the simulator does not model <what> of <the opcode that the wave is executing>".
[[noreturn]] void not_modelled(const Registers& wave, const std::string& what);

// For an instruction such as `ds_bpermute_b32`, which touches no memory but takes a slot in its counter: the lanes
// that are active now get their values at some moment before the wait that covers it.
void write_when_complete(Registers& wave, u32 vgpr, const Row& values);

} // namespace sim
