#include "json.h"

#include <cstdio>

namespace hip {
namespace {

std::string json_string(const std::string& text) {
    std::string result = "\"";
    for (const unsigned char each : text) {
        char escape[8];
        if (each < ' ' || each == '"' || each == '\\') {
            result.append(escape, std::snprintf(escape, sizeof escape, "\\u%04x", each));
        } else {
            result += static_cast<char>(each);
        }
    }
    return result + '"';
}

} // namespace

std::string raw_field(const char* name, const std::string& json) { return std::string(",\"") + name + "\":" + json; }
std::string field(const char* name, const std::string& text) { return raw_field(name, json_string(text)); }
std::string field(const char* name, u64 number) { return raw_field(name, std::to_string(number)); }
std::string object(const std::string& fields) { return "{" + fields.substr(1) + "}"; }

std::string triple_field(const char* name, const u32 (&numbers)[3]) {
    const auto& [x, y, z] = numbers;
    return raw_field(name, "[" + std::to_string(x) + "," + std::to_string(y) + "," + std::to_string(z) + "]");
}

} // namespace hip
