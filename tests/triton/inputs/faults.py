"""Tests that go wrong in each way that only the simulator can tell, between tests that are sound."""

import contextlib

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def fill(out):
    tl.store(out + tl.arange(0, 64), 1.0)


@triton.jit
def unknown_instruction(out):
    tl.store(out, tl.inline_asm_elementwise("s_sendmsg_rtn_b32 $0, 0x85", "=s", [], tl.int32, False, 1))


def test_overrun():
    fill[(1,)](torch.empty(48, device="cuda"))


def test_overrun_that_is_caught():
    with contextlib.suppress(RuntimeError):
        fill[(1,)](torch.empty(48, device="cuda"))


def test_sound():
    fill[(1,)](out := torch.empty(64, device="cuda"))
    assert out.sum() == 64


@pytest.mark.xfail(reason="an xfail must not hide what was never simulated")
def test_unknown_instruction():
    unknown_instruction[(1,)](torch.empty(1, dtype=torch.int32, device="cuda"))


def test_graph():
    with contextlib.suppress(RuntimeError):
        torch.cuda.CUDAGraph()


def test_operator_that_the_cpu_lacks():
    torch.ones(4, device="cuda").to(torch.float8_e4m3fn).cumsum(0)
