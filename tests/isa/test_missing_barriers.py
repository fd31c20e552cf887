import pytest

from tests.isa.assembly import MEMORY_RULES, reports_of
from tests.isa.test_lds_rules import AGAIN, BARRIER, READ, START

STORE = "ds_store_b32 v1, v0;"
SYNC = f"s_wait_dscnt 0; {BARRIER}"
FIRST_WAVE = "v_readfirstlane_b32 s4, v0; s_cmp_lt_u32 s4, 32;"
BY_V9 = f"v_readfirstlane_b32 s4, v9; s_cmp_lt_u32 s4, 32; s_cbranch_scc1 .Lother; {READ} s_endpgm; .Lother: {STORE}"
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
        (f"v_dual_mov_b32 v8, v0 :: v_dual_mov_b32 v9, s2; {BY_V9}", None),
        (f"v_dual_mov_b32 v9, s2 :: v_dual_mov_b32 v8, v0; {BY_V9}", None),
        (f"v_dual_mov_b32 v8, s2 :: v_dual_mov_b32 v9, v0; {BY_V9}", "possible"),
        (f"v_mov_b32 v9, v0; v_fma_mixhi_f16 v9, s2, s2, s2; {BY_V9}", "possible"),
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
    assert (right.status, right.not_checked) == ("clean", [])
    looping = roles(f".Ltop: {SYNC} {READ} {SYNC} {AGAIN} {SYNC}", f"{STORE} {SYNC} {SYNC}")
    assert (looping.status, "loop or branch separately" in looping.unknowns[0]) == ("unknown", True)
    apart = roles(f".Ltop: {SYNC} {READ} {SYNC} {AGAIN} {SYNC}", f"ds_store_b32 v1, v0 offset:8192; {SYNC} {SYNC}")
    assert apart.status == "clean"


@pytest.mark.parametrize("second", [READ, "ds_store_b32 v2, v0", "ds_add_u32 v2, v0"])
def test_an_address_that_depends_on_data_leaves_the_kernel_unknown_unless_a_barrier_is_between(check, second):
    start = f"{START} global_load_b32 v2, v1, s[0:1]; s_wait_loadcnt 0; {STORE}"
    report = check(f"{start} {second}")
    assert report.status == "unknown"
    assert "depends on what global_load_b32 at" in report.unknowns[0]
    assert check(f"{start} {SYNC} {second}").status == "clean"


def test_a_flat_access_counts_only_where_the_kernel_makes_a_flat_pointer_to_lds(check):
    body = f"{START} {{}} {STORE} flat_load_b32 v4, v[6:7]".format
    assert check(body("")).status == "clean"
    to_lds = "s_mov_b64 s[4:5], src_shared_base;"
    assert "is a flat pointer" in check(body(to_lds)).unknowns[0]
    unoptimised = check(body(f"{to_lds} s_mov_b64 s[6:7], src_private_base;"))
    assert (unoptimised.status, "-O0" in unoptimised.not_checked[0]) == ("clean", True)


def test_one_store_that_several_waves_run_on_the_same_bytes_is_listed_as_not_checked(check):
    assert (
        "store the same value" in check(f"v_mov_b32 v1, 0; {STORE} {SYNC} ds_load_b32 v4, v1; {STORE}").not_checked[0]
    )


@pytest.mark.parametrize(("arch", "until", "hazards"), [("gfx1250", 32, 0), ("gfx1250", 64, 1), ("gfx942", 64, 0)])
def test_a_reduction_may_drop_its_barriers_only_within_one_wave(compile_kernel, llvm, arch, until, hazards):
    data = compile_kernel(REDUCE, f"-DUNTIL={until}", "-DBOUNDS=__launch_bounds__(256)", arch=arch)
    [report] = reports_of(data, llvm(22).objdump, MEMORY_RULES)
    assert ([each.rule for each in report.findings], report.not_checked) == (["lds-missing-barrier"] * hazards, [])


@pytest.mark.parametrize("arch", ["gfx1250", "gfx942"])
@pytest.mark.parametrize("array", ["__shared__ float partial[256]", "extern __shared__ float partial[]"])
def test_a_reduction_over_blockdim_is_told_from_its_racy_twin(compile_kernel, llvm, arch, array):
    source = REDUCE.replace("__shared__ float partial[256]", array).replace("= 128", "= blockDim.x / 2")
    right, racy = (
        reports_of(compile_kernel(source, f"-DUNTIL={until}", "-DBOUNDS=", arch=arch), llvm(22).objdump, MEMORY_RULES)[
            0
        ]
        for until in (0, 1024)
    )
    assert (right.status, any("blockDim.x" in note for note in right.notes)) == ("clean", True)
    assert {finding.rule for finding in racy.findings} == {"lds-missing-barrier"}


def test_a_kernel_without_bounds_has_no_more_waves_than_its_arrays_have_room_for(compile_kernel, llvm):
    source = """
        __global__ void k(volatile int* data) {
          __shared__ int a[64], b[64];
          a[threadIdx.x] = data[0], b[threadIdx.x] = data[1];
          __syncthreads();
          data[threadIdx.x] = a[63 - threadIdx.x] + b[threadIdx.x ^ 1];
        }"""
    [report] = reports_of(compile_kernel(source, arch="gfx942"), llvm(22).objdump, MEMORY_RULES)
    assert (report.status, report.not_checked, "has room for" in report.notes[0]) == ("clean", [], True)


def test_dynamic_lds_after_a_static_variable_does_not_limit_the_workgroup(compile_kernel, llvm):
    source = """
        __global__ void k(int* data) {
          __shared__ int first;
          extern __shared__ int staged[];
          if (threadIdx.x == 0) first = data[0];
          __syncthreads();
          staged[threadIdx.x] = first;
          asm volatile("" ::: "memory");
          data[threadIdx.x] = staged[threadIdx.x ^ 32];
        }"""
    [report] = reports_of(compile_kernel(source), llvm(22).objdump, MEMORY_RULES)
    assert [finding.rule for finding in report.findings] == ["lds-missing-barrier"]


def test_an_address_may_come_from_the_reversed_bits_of_the_waves_number(found):
    place = "s_bfe_u32 s4, ttmp8, 0x50019; s_brev_b32 s4, s4; s_lshr_b32 s4, s4, 20; v_and_b32 v1, 31, v0;"
    own = f"{place} v_lshl_add_u32 v1, v1, 2, s4; {STORE}"
    assert found(f"{own} ds_load_b32 v4, v1 offset:512") == []
    assert found(f"{own} ds_load_b32 v4, v1 offset:1024") == [("lds-missing-barrier", "certain")]
