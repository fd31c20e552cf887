from pathlib import Path

import pytest

from regress.isa.code_object import read_code_object

SOURCE = Path(__file__).with_name("headers.hip")
STRICT = ("-nostdinc", "-Wall", "-Werror")


@pytest.mark.parametrize(
    ("version", "arch", "flags", "wave_size"),
    [
        (22, "gfx1250", "-O0", 32),
        (23, "gfx1250", "-O2", 32),
        (22, "gfx1201", "-O1", 32),
        (22, "gfx1201", "-mwavefrontsize64", 64),
        (23, "gfx950", "-O1", 64),
        (22, "gfx942", "-std=c++20", 64),
    ],
)
def test_an_ordinary_kernel_builds_with_no_other_header(compile_kernel, version, arch, flags, wave_size):
    code = read_code_object(compile_kernel(SOURCE, *STRICT, flags, arch=arch, version=version), "headers")
    kernel = code.kernel("everything")
    assert (kernel.wave_size, kernel.max_block) == (wave_size, 256)
    assert kernel.name.startswith("_Z10everythingP15HIP_vector_typeIfLj4EEP6__half")  # As under ROCm.


def test_short_macros_assertions_and_abstract_classes(compile_kernel):
    source = """
    #include <hip/hip_fp16.h>
    #include <hip/hip_bf16.h>
    struct Base { __device__ virtual T get() = 0; };
    struct Sum : Base { __device__ T get() override { return A + B + W + X + Y + Z; } };
    __global__ void plain(T* out) {
      assert(out != NULL);
      *out = Sum().get() + FLT_EPSILON + M_LOG2E + UINT_MAX;
    }"""
    flags = ["-O0", "-DT=double", *(f"-D{name}=1" for name in "ABWXYZ")]
    assert read_code_object(compile_kernel(source, *STRICT, *flags), "plain").kernel("plain").name == "_Z5plainPd"


def test_the_hosts_headers_may_be_included_too(compile_kernel):
    source = """
    #include <algorithm>
    #include <cassert>
    #include <cfloat>
    #include <climits>
    #include <cmath>
    #include <cstdint>
    #include <cstring>
    __global__ void mixed(float* x, std::uint64_t n) {
      assert(n);
      x[0] = std::max(std::sin(x[1]), std::pow(x[2], x[3])) + std::abs(x[4]) + erf(x[5]) + FLT_MAX;
    }"""
    assert read_code_object(compile_kernel(source, "-Werror"), "mixed").kernel("mixed").kernarg_bytes >= 16
