// The number types, and the ways in which a launch ends early.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

// For a loop over lanes in code that is compiled once. The function must not throw, which GCC 12 gets wrong for clones.
#if defined(__x86_64__) && defined(__GLIBC__)
#define SIM_WITH_AVX2_CLONE __attribute__((target_clones("avx2", "default")))
#else
#define SIM_WITH_AVX2_CLONE
#endif

namespace sim {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;

constexpr u32 LANES = 32;
constexpr u32 ALL_LANES = 0xFFFF'FFFF;

// The message names the fault. The machine adds the instruction and the wave, where there is one.
struct Fault {
    enum class Kind : u8 {
        crash,       // The kernel's fault.
        hang,        // The kernel's fault: it cannot end, or it used up its budget of instructions.
        unsupported, // The simulator cannot say what the hardware would do.
        bad_request, // Such as a launch that does not fit its kernel.
        bad_record,  // The decoded code object is damaged.
        out_of_time,
    };
    Kind kind;
    std::string message;
};

[[noreturn]] void fail(Fault::Kind kind, const std::string& message);
[[noreturn]] void crash(const std::string& message);
[[noreturn]] void not_modelled(const std::string& what); // "the simulator does not model <what>"
[[noreturn]] void misfit(const std::string& why);        // "the launch does not fit its kernel: <why>"

std::string hex(u64 value);     // With "0x".
std::string grouped(u64 value); // With commas between the thousands.

} // namespace sim
