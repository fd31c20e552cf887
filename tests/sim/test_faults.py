"""A kernel's fault is a crash or a timeout. What the simulator lacks is an error that names it."""

import numpy as np
import pytest

from regress.runners.sim.attempt import attempt
from regress.sim.settings import Settings
from tests.sim import harness
from tests.sim.assembly import Snippets
from tests.sim.harness import Out

FAULTS = {
    "v_prng_b32 v1, v1": ("error", "does not model v_prng_b32"),
    ".long 0xffffffff": ("error", "cannot decode the word 0xffffffff"),
    "v_mul_f32 v1, v1, v2 mul:2": ("error", "an output multiplier"),
    "v_cvt_i32_f32 v1, v1 clamp": ("error", "the modifier clamp of v_cvt_i32_f32"),
    "s_round_mode 1; v_add_f32 v1, v1, v2": ("error", "a rounding mode other than to nearest even of v_add_f32"),
    "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 27, 1), 1": ("error", "the MODE bits 0x8000000"),
    "s_mov_b32 s4, 0x1000; s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 2), s4": ("error", "effect on the VGPR banks"),
    "s_getreg_b32 s4, hwreg(HW_REG_WAVE_HW_ID1)": ("error", "the register HW_REG_WAVE_HW_ID1"),
    "v_permlane_up_b32 v1, v2, 1, 12": ("error", "a width of 12"),
    "v_permlane_xor_b32 v1, v2, 8, 8": ("error", "a mask beyond the width"),
    "s_mov_b32 exec_lo, 1; v_permlane_down_b32 v1, v2, 1, 32": ("error", "a read from an inactive lane"),
    "s_barrier_signal -2": ("error", "the barrier -2"),
    "buffer_load_b32 v1, v0, s[4:7], null idxen": ("error", "the modifier idxen"),
    "global_load_b32 v1, v0, s[2:3] offset:900": ("crash", "byte 1024 of arg0, which has 1024"),
    "global_store_b32 v0, v1, s[2:3] offset:-4": ("crash", "byte -4 of arg0"),
    "s_mov_b64 s[4:5], 0; s_load_b32 s6, s[4:5], 0": ("crash", "read outside every buffer"),
    "global_store_b32 v1, v1, s[0:1]": ("crash", "write to read-only memory"),
    "ds_load_b32 v1, v0 offset:1000": ("crash", "read outside the workgroup's LDS"),
    "v_mov_b32 v1, -4; ds_store_b32 v1, v1": ("crash", "write outside the workgroup's LDS"),
    "scratch_load_b32 v1, off, off": ("crash", "outside the lane's scratch"),
    "v_mov_b32 v40, 0": ("crash", "a register that the kernel did not ask for"),
    "s_set_pc_i64 s[2:3]": ("crash", "where no instruction starts"),
    "s_trap 2": ("crash", "trapped"),
    "s_barrier_wait -1": ("timeout", "deadlock"),
    "s_branch -1": ("timeout", "endless loop"),
    "s_add_co_u32 s4, s4, 1; s_branch -2": ("timeout", "the budget is 100,000;"),
}
SNIPPETS = Snippets({body: body for body in FAULTS}, threads=64)
ONE_WAVE = Snippets({body: body for body in FAULTS})

SOURCE = """
extern "C" __global__ void last_goes_first(int* flag, int* done) {
  if (blockIdx.x == gridDim.x - 1) __hip_atomic_store(flag, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  while (!__hip_atomic_load(flag, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)) {}
  done[blockIdx.x] = 1;
}
extern "C" __global__ void locked(int* lock, int* count) {
  if (threadIdx.x % 32) return;
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  *count += 1;
  __threadfence();
  atomicExch(lock, 0);
}
extern "C" __global__ void half_leave(int* out) {
  __shared__ int held;
  if (threadIdx.x >= 64) return;
  if (threadIdx.x == 63) held = 7;
  __syncthreads();
  out[threadIdx.x] = held;
}
extern "C" __global__ void stages(int* out) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = 1;
  __syncthreads();
  *out = staged[0];
}
extern "C" __global__ void delays(int* out) {
  for (const long start = __builtin_readcyclecounter(); __builtin_readcyclecounter() - start < 100'000'000;) {}
  for (const long start = __builtin_readsteadycounter(); __builtin_readsteadycounter() - start < 100'000'000;) {}
  *out = 1;
}
extern "C" __global__ void calls_the_host(int* out) {
  *out = **(int**)((char*)__builtin_amdgcn_implicitarg_ptr() + 80);
}
extern "C" __global__ __attribute__((cluster_dims(2, 1, 1))) void clustered(int* out) { out[blockIdx.x] = 1; }
"""


def launch(entry, *args, **shape):
    program = harness.build(SOURCE)
    return program, harness.workload(program, entry, args, **shape)


def integers(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("body", FAULTS)
def test_a_fault_is_named_with_its_instruction(body):
    outcome, words = FAULTS[body]
    snippets = SNIPPETS if "barrier" in body else ONE_WAVE
    program, work = snippets.launch(body)
    program.settings = Settings(instruction_budget=100_000)
    result = attempt(program, work, 0, 60)
    assert result.outcome == outcome
    assert words in result.message
    assert "of workgroup (0, 0, 0)" in result.message


def test_a_wave_that_has_ended_is_not_waited_for():
    assert harness.failures(*launch("half_leave", Out(integers(*[7] * 64)), block=128), 10) == []


def test_workgroups_that_spin_make_room_for_the_one_that_they_wait_for():
    assert harness.failures(*launch("last_goes_first", integers(0), Out(integers(*[1] * 140)), grid=140), 2) == []


def test_a_loop_that_waits_for_a_clock_ends():
    assert harness.failures(*launch("delays", Out(integers(1))), 3) == []


def test_a_lock_passes_between_workgroups():
    assert harness.failures(*launch("locked", integers(0), Out(integers(6), integers(0)), grid=3, block=64), 20) == []


def test_a_lock_that_nobody_frees_ends_long_before_the_time_limit():
    result = attempt(*launch("locked", integers(1), Out(integers(0), integers(0)), block=64), 0, 600)
    assert (result.outcome, result.message[:12]) == ("timeout", "endless loop")


def test_a_launch_that_is_merely_too_large_is_no_hit():
    result = attempt(*launch("half_leave", Out(integers(*[7] * 64)), grid=10**8, block=64), 0, 0.1)
    assert result.outcome == "error"
    assert "the simulator ran out of time" in result.message


def test_the_clock_never_gives_a_hit():
    program, work = ONE_WAVE.launch("s_add_co_u32 s4, s4, 1; s_branch -2")
    program.settings = Settings(instruction_budget=10**15)
    result = attempt(program, work, 0, 0.05)
    assert (result.outcome, result.message[:29]) == ("error", "the simulator ran out of time")


def test_what_the_runtime_would_provide_is_refused():
    result = attempt(*launch("calls_the_host", Out(integers(1, 1)), grid=2), 0, 60)
    assert result.outcome == "error"
    assert "printf" in result.message


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ({"grid": 3}, "its kernel: a grid of (3, 1, 1) does not divide into clusters of (2, 1, 1)"),
        ({"grid": 4, "cluster": 4}, "its kernel: it was compiled for clusters of (2, 1, 1), not (4, 1, 1)"),
        ({"grid": 2, "block": 2048}, "a gfx1250: a block has at most 1,024 threads"),
        ({"grid": 2, "shared_bytes": 400_000}, "a gfx1250: it needs 400,000 bytes of LDS, and there are 327,680"),
    ],
)
def test_a_launch_that_does_not_fit_is_an_error(shape, words):
    result = attempt(*launch("clustered", Out(integers(1, 1)), **shape), 0, 60)
    assert (result.outcome, result.message) == ("error", f"the launch does not fit {words}")


def test_a_launch_with_no_lds_for_a_kernel_that_uses_it_is_an_error():
    result = attempt(*launch("stages", Out(integers(1))), 0, 60)
    assert result.outcome == "error"
    assert "it uses LDS, and the launch gives it none; set `shared_bytes`" in result.message
