"""Launches that do not fit their kernel, shared buffers, and where wrong elements lie."""

import struct

import numpy as np
import pytest
from msgspec.structs import replace

from regress.errors import InputError
from regress.isa.code_object import read_code_object
from regress.suite.data import make_workload
from regress.suite.judging import judge
from regress.suite.loading import load_cases
from regress.suite.workload import Buffer, Workload

SOURCE = """
extern "C" __global__ __launch_bounds__(128) void three(float* x, float* y, float* z) { *z = *x + *y; }
extern "C" __global__ __attribute__((cluster_dims(2, 1, 1))) void paired(float* x) { *x = 1; }
"""
X = '{ name = "x", dtype = "float32", shape = [4], init = "arange", output = true }'
Y = '{ name = "y", dtype = "float32", shape = [4] }'
SHARED = f'[{{ name = "z", same_as = "x" }}, {Y}, {X}]'


@pytest.fixture
def workload(tmp_path, compile_kernel):
    code = read_code_object(compile_kernel(SOURCE), "k.hip")
    (tmp_path / "k.hip").write_text(SOURCE)
    (tmp_path / "r.py").write_text("def f(x, z): return x + z")

    def make(entry="three", from_triton=False, **keys):
        keys = {"entry": f'"{entry}"', "grid": 4, "block": 128, "args": SHARED} | keys
        lines = "".join(f"{key} = {value}\n" for key, value in keys.items())
        (tmp_path / "s.toml").write_text(f'kernels.k.source = "k.hip"\n[[cases]]\nname = "c"\nkernel = "k"\n{lines}')
        kernels = tuple(replace(kernel, from_triton=from_triton) for kernel in code.kernels)
        return make_workload(load_cases([tmp_path / "s.toml"])[0], replace(code, kernels=kernels))

    return make


def test_two_arguments_share_a_buffer_and_a_reference_sees_both(workload):
    made = workload(reference='"r.py:f"')
    assert [buffer.name for buffer in made.buffers] == ["y", "x"]
    assert made.kernarg_with([0x1000, 0x2000]) == struct.pack("<3Q", 0x2000, 0x1000, 0x2000)
    assert made.buffers[1].expected == struct.pack("<4f", 0, 2, 4, 6)


def test_the_cluster_comes_from_the_case_or_else_from_the_kernel(workload):
    assert workload().cluster == (1, 1, 1)
    assert workload(cluster=[2, 2], grid=[4, 2]).cluster == (2, 2, 1)
    assert workload("paired", args=f"[{X}]").cluster == (2, 1, 1)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"args": SHARED.replace('as = "x"', 'as = "xx"')}, "no argument named 'xx' has a buffer of its own; did you"),
        ({"args": SHARED.replace('as = "x"', 'as = "z"')}, "no argument named 'z' has a buffer of its own"),
        ({"args": SHARED.replace('as = "x"', 'as = "x", output = true')}, "put the other keys on 'x'"),
        ({"cluster": [4, 8]}, "32 workgroups are more than a cluster's 16"),
        ({"cluster": 3}, "[4, 1, 1] is not a whole number of clusters of [3, 1, 1]"),
        ({"entry": "paired", "args": f"[{X}]", "grid": 3}, "not a whole number of clusters of [2, 1, 1]"),
        ({"entry": "paired", "args": f"[{X}]", "cluster": 4}, "paired was compiled for [2, 1, 1]"),
        ({"from_triton": True, "block": 64}, "Triton compiled for num_warps = 4; use block = [128]"),
        ({"from_triton": True, "args": f"[{X}]"}, "Triton adds two hidden pointers"),
        ({"args": f"[{X}]"}, "list one for each"),
        ({"reference": '"~\\u0000:f"'}, "NUL character"),
        ({"reference": f'"{"a/" * 3000}r.py:f"'}, "there is no file"),
    ],
)
def test_a_launch_that_does_not_fit_is_refused(workload, keys, said):
    with pytest.raises(InputError) as caught:
        workload(**keys)
    assert said in str(caught.value)


def test_a_hip_kernel_may_have_fewer_work_items_than_its_bound(workload):
    assert workload(block=64).block == (64, 1, 1)


@pytest.mark.parametrize(
    ("shape", "wrong", "ending"),
    [
        ((64, 64), np.s_[0:16, 32:48], "; they lie in rows 0 to 15, columns 32 to 47"),
        ((64, 64), np.s_[7], "; they lie in row 7, all columns"),
        ((1, 64), np.s_[:, 3:40:4], "; they lie in 1 of every 4 columns from 3 to 39"),
        ((256,), np.arange(256) % 32 >= 16, "; they lie in 16 of every 32 elements from 16 to 255"),
        ((99,), np.r_[0:8, 20, 90:99], "; they lie in elements 0 to 7 and 20 and 90 to 98"),
        ((99,), np.r_[1:8, 20, 25, 50], "; they lie in 10 of the elements from 1 to 50"),
        ((3, 8, 8), np.s_[2, 4:], "; they lie in axis 0 index 2, rows 4 to 7, all columns"),
        ((16, 16), np.eye(16, dtype=bool), ""),
        ((64, 64), np.s_[0, :8], ""),
    ],
)
def test_a_mismatch_says_where_the_wrong_elements_lie(shape, wrong, ending):
    actual = np.zeros(shape, "int32")
    buffer = Buffer("c", "int32", shape, actual.tobytes(), 0, output=True, expected=actual.tobytes())
    actual[wrong] = 5
    result = judge(Workload("k", (1, 1, 1), (32, 1, 1), 0, bytes(8), (buffer,)), {"c": actual.tobytes()})
    assert result.message.splitlines()[0].endswith(f"the largest error is 5{ending}")
