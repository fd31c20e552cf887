// __half and __half2, with their operators, conversions and maths.
#pragma once

#pragma push_macro("T")  // See hip_runtime.h.
#undef T

#include "detail/float16.h"

__REGRESS_HALF_TYPES(__half, __half2, _Float16, half, half2)

using half = __half;
using half2 = __half2;

#pragma pop_macro("T")
