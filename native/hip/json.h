// Just enough to write JSON.
#pragma once

#include "failure.h"

namespace hip {

// Each of these is a field of an object, after a comma.
std::string raw_field(const char* name, const std::string& json);
std::string field(const char* name, const std::string& text);
std::string field(const char* name, u64 number);
std::string triple_field(const char* name, const u32 (&numbers)[3]);

std::string object(const std::string& fields);

} // namespace hip
