import pytest

from tests.isa.assembly import MEMORY_RULES, reports_of
from tests.isa.test_lds_rules import AGAIN, BARRIER, READ, START

STORE = "ds_store_b32 v1, v0;"
SYNC = f"s_wait_dscnt 0; {BARRIER}"
FIRST_WAVE = "v_readfirstlane_b32 s4, v0; s_cmp_lt_u32 s4, 32;"
REDUCE = """
    __global__ BOUNDS void reduce(const float* in, float* out) {
      __shared__ float partial[256];
      const int t = threadIdx.x;
      partial[t] = in[t];
      __syncthreads();
      _Pragma("nounroll") for (int stride = 128; stride > 0; stride /= 2) {
        if (t < stride) partial[t] += partial[t + stride];
        if (stride > UNTIL) __syncthreads();
        asm volatile("" ::: "memory");
      }
      if (t == 0) *out = partial[0];
    }"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{STORE} {READ}", "certain"),
        (f"{READ} {STORE}", "certain"),
        (f"{STORE} s_wait_dscnt 0; {READ}", "certain"),
        (f"{STORE} ds_store_b32 v2, v0", "certain"),
        (f"{STORE} {SYNC} {READ}", None),
        (f"{STORE} ds_load_b32 v4, v1", None),  # Each wave reads what it wrote itself.
        (f"{STORE} ds_load_b32 v4, v2 offset:4", None),
        ("ds_add_u32 v1, v0; ds_add_u32 v2, v0", None),
        (f"{STORE} s_wait_dscnt 0; s_barrier_signal -1; {READ} s_barrier_wait -1", "certain"),
        (f"s_barrier_signal -1; {STORE} s_wait_dscnt 0; s_barrier_wait -1; {READ}", "certain"),
        (f".Ltop: {STORE} {SYNC} {READ} s_wait_dscnt 0; {AGAIN}", "certain"),
        (f".Ltop: {STORE} {SYNC} {READ} {SYNC} {AGAIN}", None),
        (f"{STORE} s_cmp_eq_u32 s2, 0; s_cbranch_scc1 .Lskip; {SYNC} .Lskip: {READ}", "possible"),
        (f"{STORE} s_cmp_eq_u32 s2, 0; s_cbranch_scc1 .La; {SYNC} .La: s_cbranch_scc1 .Lb; {READ} .Lb:", None),
        (f"v_cmpx_gt_u32 s2, v0; {STORE} s_mov_b32 exec_lo, -1; {READ}", "possible"),
        (f"v_add_nc_u32 v1, s2, v1; v_add_nc_u32 v2, s2, v2; {STORE} {READ}", "certain"),
        (f"{FIRST_WAVE} s_cbranch_scc1 .Lother; {READ} s_endpgm; .Lother: {STORE}", "possible"),
        (f"{FIRST_WAVE} s_cbranch_scc1 .Lother; {READ} s_branch .Lon; .Lother: {STORE} .Lon: {SYNC}", "possible"),
        (f"s_cmp_eq_u32 s2, 0; s_cbranch_scc1 .Lother; {READ} s_endpgm; .Lother: {STORE}", None),
    ],
)
def test_two_waves_need_a_barrier_between_a_write_and_another_access(found, body, expected):
    assert found(START + body) == ([("lds-missing-barrier", expected)] if expected else [])


@pytest.mark.parametrize("arch", ["gfx1250", "gfx942"])
def test_the_fix_closes_it(check, arch):
    load, store = ("ds_load_b32", "ds_store_b32") if arch == "gfx1250" else ("ds_read_b32", "ds_write_b32")
    body = f"v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 0x100, v1; {store} v1, v0; {{}}; {load} v4, v2"
    [finding] = check(body.format(""), arch).findings
    [fix] = finding.fixes
    assert (fix.address, check(body.format(fix.instruction), arch).findings) == (finding.address, [])


def test_waves_with_barriers_of_their_own_are_compared_round_by_round_until_they_loop(check):
    def roles(consumer, producer):
        return check(f"{START} {FIRST_WAVE} s_cbranch_scc1 .Lproducer; {consumer} s_endpgm; .Lproducer: {producer}")

    assert roles(f"{SYNC} {READ} {SYNC}", f"{SYNC} {STORE} {SYNC}").findings[0].rule == "lds-missing-barrier"
    right = roles(f"{SYNC} {READ} {SYNC}", f"{STORE} {SYNC} {SYNC}")
    assert (right.findings, right.not_checked) == ([], [])
    looping = roles(f".Ltop: {SYNC} {READ} {SYNC} {AGAIN} {SYNC}", f"{STORE} {SYNC} {SYNC}")
    assert "loop or branch separately" in looping.not_checked[0]


def test_an_address_that_depends_on_data_is_said_to_be_unchecked(check):
    report = check(f"{START} global_load_b32 v2, v1, s[0:1]; s_wait_loadcnt 0; {STORE} {READ}")
    assert report.status == "clean"
    assert report.not_checked == [
        "missing barriers between LDS accesses whose addresses depend on data or could not be worked out"
    ]


@pytest.mark.parametrize(("arch", "until", "hazards"), [("gfx1250", 32, 0), ("gfx1250", 64, 1), ("gfx942", 64, 0)])
def test_a_reduction_may_drop_its_barriers_only_within_one_wave(compile_kernel, llvm, arch, until, hazards):
    data = compile_kernel(REDUCE, f"-DUNTIL={until}", "-DBOUNDS=__launch_bounds__(256)", arch=arch)
    [report] = reports_of(data, llvm(22).objdump, MEMORY_RULES)
    assert ([each.rule for each in report.findings], report.not_checked) == (["lds-missing-barrier"] * hazards, [])


def test_a_kernel_without_bounds_whose_arrays_fit_one_wave_is_not_taken_to_have_two(compile_kernel, llvm):
    source = """
        __global__ void k(volatile int* data) {
          __shared__ int a[64], b[64];
          a[threadIdx.x] = data[0], b[threadIdx.x] = data[1];
          __syncthreads();
          data[threadIdx.x] = a[63 - threadIdx.x] + b[threadIdx.x ^ 1];
        }"""
    [report] = reports_of(compile_kernel(source, arch="gfx942"), llvm(22).objdump, MEMORY_RULES)
    assert (report.status, "--block" in report.not_checked[0]) == ("clean", True)
