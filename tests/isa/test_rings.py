"""Pipelines that keep copies in flight across barriers, as compilers emit them."""

from pathlib import Path

import pytest

from tests.isa.assembly import MEMORY_RULES, reports_of

RING = Path(__file__).with_name("ring.hip")
BY_REMAINDER, BY_WRAPPING, WITH_EPILOGUE = range(3)
STAGED = """
    #define GLOBAL(p) (__attribute__((address_space(1))) int*)(p)
    #define LDS(p) (__attribute__((address_space(3))) int*)(p)
    __global__ __launch_bounds__(64) void k(const int* in, int* out, int stage) {
      __shared__ int buffer[128];
      const int t = threadIdx.x;
      buffer[t] = buffer[t + 64] = 0;
      __syncthreads();
      int* mine = &buffer[stage * 64 + t];
      __builtin_amdgcn_global_load_async_to_lds_b32(GLOBAL(in + t), LDS(mine), 0, 0);
      if (WAIT) __builtin_amdgcn_s_wait_asynccnt(0);
      asm volatile("" ::: "memory");
      out[t] = *mine;
      __builtin_amdgcn_s_wait_asynccnt(0);
    }"""


@pytest.fixture(scope="module")
def report(compile_kernel, llvm):
    def run(source, arch="gfx1250", **macros):
        data = compile_kernel(source, *(f"-D{name}={value}" for name, value in macros.items()), arch=arch)
        return reports_of(data, llvm(22).objdump, MEMORY_RULES)[0]

    return run


@pytest.mark.parametrize(
    ("arch", "length", "index"),
    [
        *(("gfx1250", length, BY_REMAINDER) for length in (3, 6, 7, 8)),
        *(("gfx1250", length, BY_WRAPPING) for length in (3, 8)),
        *(("gfx1250", length, WITH_EPILOGUE) for length in (4, 5)),
        ("gfx942", 3, BY_REMAINDER),
        ("gfx950", 4, BY_WRAPPING),
    ],
)
def test_a_ring_is_clean_and_its_twin_with_one_more_copy_in_flight_is_not(report, arch, length, index):
    assert report(RING, arch, N=length, INDEX=index, SLACK=0).findings == []
    finding = report(RING, arch, N=length, INDEX=index, SLACK=1).findings[0]
    wait = f"s_wait_asynccnt {length - 2}" if arch == "gfx1250" else f"s_waitcnt vmcnt({length - 2})"
    assert (finding.rule, finding.certainty) == ("lds-write-at-barrier", "certain")
    assert finding.fixes[0].instruction == wait


def test_a_ring_that_is_too_long_to_follow_has_another_key_than_its_racy_twin(report):
    right, racy = (report(RING, N=11, INDEX=BY_REMAINDER, SLACK=slack).findings for slack in (0, 1))
    assert {finding.certainty for finding in right} == {"possible"}
    assert all(finding.doubt for finding in right)
    assert {finding.key for finding in racy} - {finding.key for finding in right}


def test_a_buffer_that_an_argument_chooses_still_needs_its_wait(report):
    assert [(each.rule, each.certainty) for each in report(STAGED, WAIT=0).findings] == [
        ("lds-use-before-wait", "certain")
    ]
    assert report(STAGED, WAIT=1).findings == []
