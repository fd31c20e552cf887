// How a call fails. The API's entry points turn a thrown Failure into their status.
#pragma once

#include <hip/detail/api_calls.h>

#include <cstdint>
#include <string>

namespace hip {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

// What regress is told, besides the status that the program gets. regress/hip_runtime/report.py explains each.
enum class EventKind : std::uint8_t { none, race, crash, hang, not_modelled, error, machine };

struct Failure {
    hipError_t status = hipSuccess;
    EventKind kind = EventKind::none;
    std::string message;
};

[[noreturn]] void fail(hipError_t status, EventKind kind = EventKind::none, const std::string& message = {});
[[noreturn]] void not_modelled(const std::string& what);

inline void require(bool condition, hipError_t status = hipErrorInvalidValue) {
    if (!condition) fail(status);
}

// What a pointer argument refers to.
template <class T>
T& checked(T* pointer) {
    require(pointer != nullptr);
    return *pointer;
}

inline u64 address_of(const void* pointer) { return reinterpret_cast<u64>(pointer); }
inline char* pointer_to(u64 address) { return reinterpret_cast<char*>(address); }

} // namespace hip
