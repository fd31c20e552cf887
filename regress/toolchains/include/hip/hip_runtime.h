// HIP's API, written with clang's builtins, for toolchains that have no HIP headers. It needs no device library.
// docs/matrix-instructions.md lists what it covers on the device, and docs/hip-runtime.md on the host.
#pragma once

// A kernel built with -DT=float must not rename these headers' template parameter.
#pragma push_macro("T")
#undef T

// Kernels on their own are compiled without the host's side, which would take several times as long.
#if defined(REGRESS_WHOLE_PROGRAM) || !defined(__HIP_DEVICE_COMPILE__)
#define __REGRESS_WITH_HOST
// ROCm's header includes these, and programs rely on that.
#include <algorithm>
#include <cassert>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <math.h>
#include <stdlib.h>

#include "hip_runtime_api.h"
#endif

#ifdef __HIP__
#include "detail/base.h"

#include "detail/atomics.h"
#include "detail/indices.h"
#include "detail/integers.h"
#include "detail/math.h"
#include "detail/vectors.h"
#include "detail/waves.h"

#ifdef __REGRESS_WITH_HOST
#include "detail/printing.h"

__device__ inline void* operator new(size_t, void* place) noexcept { return place; }
#else
// The assert macro of the host's <assert.h> calls this. A kernel on its own has no runtime to print for it.
[[noreturn]] __REGRESS_DEVICE void __assert_fail(const char*, const char*, unsigned, const char*) { __builtin_trap(); }
#endif
#endif

#pragma pop_macro("T")
