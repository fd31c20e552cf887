// __hip_bfloat16 and __hip_bfloat162, with their operators, conversions and maths.
#pragma once

#pragma push_macro("T")  // See hip_runtime.h.
#undef T

#include "detail/float16.h"

__REGRESS_HALF_TYPES(__hip_bfloat16, __hip_bfloat162, __bf16, bfloat16, bfloat162)

#pragma pop_macro("T")
