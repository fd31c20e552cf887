"""HIP's calls behave as its reference says."""

import sys

import pytest

from tests.runtime.running import scenarios_in

SOUND = [(source, name) for source in ("calls.hip", "groups.hip") for name in scenarios_in(source)]

MODULE = """
extern "C" __device__ int offset = 100;
extern "C" __global__ void shift(int* values, short more) { values[threadIdx.x] += offset + more; }
"""
WITH_HIP_PYTHON = """
import ctypes, sys
import numpy as np
from rocm.bindings import hip

def call(name, *arguments):
    status, *results = getattr(hip, name)(*arguments)
    assert status == hip.hipError_t.hipSuccess, (name, status)
    return results[0] if results else None

module = call("hipModuleLoad", sys.argv[1])
values, pointer = np.arange(3, dtype=np.int32), call("hipMalloc", 12)
call("hipMemcpyHtoD", pointer, values, 12)
call("hipMemsetD32", call("hipModuleGetGlobal", module, "offset"), 200, 1)
arguments = [ctypes.c_void_p(int(pointer)), ctypes.c_short(30)]
shift = call("hipModuleGetFunction", module, "shift")
call("hipModuleLaunchKernel", shift, 1, 1, 1, 3, 1, 1, 0, None, [ctypes.addressof(each) for each in arguments], None)
call("hipMemcpyDtoH", values, pointer, 12)
print(values.tolist(), call("hipGetDeviceProperties", 0).gcnArchName)
refusals = [hip.hipModuleGetFunction(module, "absent"), hip.hipModuleLoad("/absent"), hip.hipModuleLoadData(b"text")]
call("hipModuleUnload", module)
print(*(status.name for status, *_ in [*refusals, hip.hipModuleGetFunction(module, "shift")]))
"""


@pytest.mark.parametrize(("source", "scenario"), SOUND)
def test_a_sound_program_passes_under_every_seed(program, simulate, source, scenario):
    for seed in range(2 if "polls" in scenario else 8):
        ran = simulate(program(source), scenario, seed=seed)
        assert (ran.status, ran.output, ran.events) == (0, "", []), seed


def test_a_kernel_prints_what_the_c_library_prints(program, simulate):
    on_host, on_device = simulate(program("events.hip"), "formats").output.splitlines()
    assert on_device == on_host


@pytest.mark.parametrize("level", ["-O3", "-O0"])
def test_every_lane_of_every_wave_gets_its_line(program, simulate, level):
    expected = sorted(f"{block}.{thread}" for block in range(3) for thread in range(0, 70, 5))
    for seed in range(4):
        ran = simulate(program("events.hip", level), "places", seed=seed)
        assert (sorted(ran.output.split()), ran.events) == (expected, [])


def test_hip_python_loads_and_launches_a_module(compile_kernel, simulate, tmp_path):
    (tmp_path / "module.hsaco").write_bytes(compile_kernel(MODULE))
    ran = simulate(sys.executable, "-c", WITH_HIP_PYTHON, tmp_path / "module.hsaco")
    assert ran.output.splitlines() == [
        "[230, 231, 232] gfx1250",
        "hipErrorNotFound hipErrorFileNotFound hipErrorInvalidImage hipErrorInvalidHandle",
    ]
    assert (ran.report.launches, ran.events) == (1, [])
