// HIP's device API, written with clang's builtins, for toolchains that have no HIP headers.
// It needs no device library and no host header. docs/matrix-instructions.md lists what it covers.
#pragma once

// A kernel built with -DT=float must not rename these headers' template parameter.
#pragma push_macro("T")
#undef T

#include "detail/base.h"

#include "detail/atomics.h"
#include "detail/indices.h"
#include "detail/integers.h"
#include "detail/math.h"
#include "detail/vectors.h"
#include "detail/waves.h"

#pragma pop_macro("T")
