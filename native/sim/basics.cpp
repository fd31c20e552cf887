#include "basics.h"

#include <array>
#include <charconv>

namespace sim {

void fail(Fault::Kind kind, const std::string& message) { throw Fault{kind, message}; }

void crash(const std::string& message) { fail(Fault::Kind::crash, message); }

void not_modelled(const std::string& what) { fail(Fault::Kind::unsupported, "the simulator does not model " + what); }

void misfit(const std::string& why) { fail(Fault::Kind::bad_request, "the launch does not fit its kernel: " + why); }

std::string grouped(u64 value) {
    std::string digits = std::to_string(value);
    for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
    return digits;
}

std::string hex(u64 value) {
    std::array<char, 16> digits{};
    return "0x" + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value, 16).ptr);
}

} // namespace sim
