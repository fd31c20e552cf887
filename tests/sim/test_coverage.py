"""A pass says which barriers, copies and loops it never reached."""

import numpy as np
import pytest

from regress.runners.sim.attempt import attempt
from tests.sim import harness
from tests.sim.assembly import Snippets

SOURCE = """
extern "C" __global__ void staged(int* data, int steps, bool copies) {
  __shared__ int held[64];
  int step = 0;
#pragma nounroll
  do {
    data[64 * step + threadIdx.x] = step;
    asm volatile("");
  } while (++step < steps);
  if (!copies) return;
  __builtin_amdgcn_global_load_async_to_lds_b32((__attribute__((address_space(1))) int*)data + threadIdx.x,
                                                (__attribute__((address_space(3))) int*)held + threadIdx.x, 0, 0);
  __builtin_amdgcn_s_wait_asynccnt(0);
  __syncthreads();
  data[threadIdx.x] = held[63 - threadIdx.x];
}
"""


def coverage(steps, copies):
    program, zeros = harness.build(SOURCE), np.zeros((2, 64), np.int32)
    expected = zeros + np.arange(2, dtype=np.int32)[:, None] * (steps > 1)
    work = harness.workload(program, "staged", [harness.Out(expected, zeros), np.int32(steps), np.bool_(copies)], 1, 64)
    return attempt(program, work, 0, 60).evidence["coverage"]


@pytest.mark.parametrize(
    ("steps", "copies", "kinds"), [(2, True, []), (1, True, ["loop"]), (2, False, ["copy", "barrier"])]
)
def test_what_was_never_reached_is_listed(steps, copies, kinds):
    found = coverage(steps, copies)
    assert [place["kind"] for place in found["unreached"]] == kinds
    assert (found["reached"] == found["instructions"]) == copies


def test_instructions_are_counted_for_each_wave_and_once_in_the_kernel():
    snippets = Snippets({"skips": "s_branch 2; s_nop 0; s_nop 0"}, threads=64)
    program, work = snippets.launch("skips", [0] * 4)
    own = [each for each in program.instructions.values() if each.opcode != "s_code_end"]
    for seed in range(10):
        found = attempt(program, work, seed, 60).evidence["coverage"]
        assert (found["instructions"], found["reached"], found["executed"]) == (
            len(own),
            len(own) - 2,
            2 * len(own) - 4,
        )
