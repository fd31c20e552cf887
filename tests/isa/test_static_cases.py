"""Static cases in suites, through the command line and through the runner."""

import pytest
from msgspec.structs import replace

from regress.cache import store_blob
from regress.errors import InputError
from regress.isa.diff import excerpt, listing_diff, plain_listing
from regress.isa.disassembly import disassemble
from regress.isa.findings import static_evidence
from regress.isa.measures import trend_of
from regress.model import Case, Device, Kernel, Limit, Request, StaticCheck, Turn, Waiver
from regress.resources import shipped
from regress.runners.isa.runner import IsaRunner
from tests.isa.assembly import kernel_source

SUITES = shipped("suites")
RACY = "ds_load_b32 v1, v0; ds_load_b32 v2, v0; s_barrier_signal -1; s_barrier_wait -1; ds_store_b32 v0, v0"
UNDECODED = ".long 0xffffffff"
RULE = "lds-read-at-barrier"
# Each instance of a template has a section of its own, with zeros before it.
CALLERS = """
    __device__ __attribute__((noinline)) int twice(int x) { return 2 * x; }
    __device__ __attribute__((noinline)) int thrice(int x) { return 3 * x; }
    __global__ void first(int* x) { *x = twice(*x); }
    __global__ void second(int* x) { *x = 1; }
    template <int N> __global__ void other(int* x) { *x = thrice(*x) + N; }
    template __global__ void other<1>(int*);
    template __global__ void other<2>(int*);"""


@pytest.fixture(scope="module")
def run(compile_kernel, llvm):
    artifacts = {}

    def attempt(body, toolchain=None, **keys):
        if body not in artifacts:
            data = compile_kernel(body) if body is CALLERS else compile_kernel(kernel_source(body), suffix=".s")
            artifacts[body] = store_blob(data)
        case = Case("suite::case", StaticCheck(Kernel("k.s"), **keys))
        request = IsaRunner().prepare(Request(case, toolchain or llvm(22), "isa", {"artifact": artifacts[body]}))
        [result] = IsaRunner().run(request, Turn(0, Device("here")))
        return result

    return attempt


def test_the_gate_rejects_the_compiler_that_sinks_the_mfma_and_accepts_the_fix(regress):
    suite = SUITES / "mfma-convergence.toml"
    worse = regress("gate", suite, "--baseline", "llvm@23", "--candidate", "llvm@22", "--json")
    assert worse.code == 1
    messages = " ".join(finding["message"] for row in worse.json["results"] for finding in row["new_findings"])
    for shape in ("16x16x128", "32x32x64"):
        assert f"v_mfma_scale_f32_{shape}_f8f6f4 can execute with some lanes off, after s_and_saveexec" in messages
    better = regress("gate", suite, "--baseline", "llvm@22", "--candidate", "llvm@23", "--json")
    assert (better.code, [row["kind"] for row in better.json["results"]]) == (0, ["fixed", "fixed", "unchanged"])


def test_the_shipped_static_cases_tell_broken_from_fixed(regress):
    suites = [SUITES / "lds-drain.toml", SUITES / "barrier-placement.toml"]
    done = regress("run", *suites, "-k", "not pipeline", "--toolchain", "llvm@22", "--toolchain", "llvm@23", "--json")
    assert (done.code, len(done.json["results"])) == (0, 8)
    assert {(row["case"].partition("::")[2], row["verdict"], row["runs"]) for row in done.json["results"]} == {
        ("static[drain=0]", "fail", 1),
        ("static[drain=1]", "pass", 1),
        ("hidden", "pass", 1),
        ("pinned", "fail", 1),
    }


def test_a_finding_keeps_its_name_when_addresses_registers_and_counts_change(run):
    one, other = run(RACY), run(f"s_nop 0; ds_load_b64 v[8:9], v0; {RACY.replace('v1', 'v5')}")
    [first], [second] = one.evidence["findings"], other.evidence["findings"]
    assert (one.outcome, first["key"]) == ("fail", second["key"])
    assert one.message.splitlines()[0] == other.message.splitlines()[0]
    assert first["address"] != second["address"]


@pytest.mark.parametrize(
    ("waiver", "outcome"),
    [
        (Waiver(RULE, "on purpose"), "pass"),
        (Waiver(RULE, "on purpose", match="ds_store_b32"), "pass"),
        (Waiver(RULE, "on purpose", match="^possible"), "fail"),
        (Waiver("lds-write-at-barrier", "on purpose"), "fail"),
    ],
)
def test_a_waiver_excuses_only_what_it_matches(run, waiver, outcome):
    result = run(RACY, waive=(waiver,))
    assert (result.outcome, bool(result.evidence["findings"][0]["waived"])) == (outcome, outcome == "pass")


@pytest.mark.parametrize(
    ("limits", "fault"),
    [
        ({"reads": Limit(2, 2), "lds_bytes": Limit(max=16384)}, None),
        ({"reads": Limit(max=1)}, "reads is 2, and the most allowed is 1"),
        ({"vgprs": Limit(min=300)}, "vgprs is 256, and the least allowed is 300"),
        ({"lds_bytes": Limit(min=1 << 20)}, "the least allowed is 1,048,576"),
        ({"loop1_barrier1_between": Limit(max=4)}, "there is no loop1_barrier1_between"),
    ],
)
def test_limits(run, limits, fault):
    result = run(RACY, rules=(), counts={"reads": "^ds_load"}, limits=limits)
    assert (result.outcome, result.metrics["reads"]) == ("fail" if fault else "pass", 2)
    assert (fault or "") in result.message


@pytest.mark.parametrize("ported", [False, True])
def test_filecheck(run, llvm, ported):
    toolchain = replace(llvm(22), filecheck=None) if ported else llvm(22)
    patterns = "CHECK-LABEL: k:\nCHECK-COUNT-2: ds_load_b32 v{{[0-9]+}}, v0\nCHECK-NEXT: %s\n"
    assert run(RACY, toolchain, rules=(), filecheck=patterns % "s_barrier_signal").outcome == "pass"
    result = run(RACY, toolchain, rules=(), filecheck=patterns % "s_wait_dscnt")
    assert (result.outcome, result.message.splitlines()[0]) == (
        "fail",
        "filecheck: `CHECK-NEXT: s_wait_dscnt` does not hold",
    )
    with pytest.raises(InputError, match=r"check\.filecheck: "):
        run(RACY, toolchain, filecheck="CHECK: {{unclosed")


def test_an_unknown_kernel_is_an_error_unless_only_its_resources_are_asked_about(run):
    for keys in (
        {},
        {"rules": (), "limits": {"instructions": Limit(max=9)}},
        {"rules": (), "filecheck": "CHECK-NOT: x"},
    ):
        result = run(UNDECODED, **keys)
        assert (result.outcome, result.machine_fault) == ("error", False)
        assert "cannot decode 0xFFFFFFFF" in result.message
    assert run(UNDECODED, rules=(), limits={"vgprs": Limit(max=256)}).outcome == "pass"


@pytest.mark.parametrize(("limit", "outcome"), [(Limit(min=2), "error"), (Limit(max=0), "fail")])
def test_a_count_in_code_that_is_partly_followed_is_a_lower_bound(run, limit, outcome):
    body = "ds_load_b32 v1, v0; s_swap_pc_i64 s[30:31], s[0:1]"
    assert run(body, rules=(), counts={"reads": "^ds_load"}, limits={"reads": limit}).outcome == outcome


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rules": ("lds-read-at-barier",)}, f"did you mean '{RULE}'"),
        ({"waive": (Waiver(RULE, " "),)}, "has no reason"),
        ({"limits": {"vgpr": Limit(max=1)}}, "did you mean 'vgprs'"),
        ({"limits": {"vgprs": Limit()}}, "give `min`, `max` or both"),
        ({"limits": {"vgprs": Limit(2, 1)}}, "`min` is above `max`"),
        ({"counts": {"vgprs": "v_"}}, "is taken"),
        ({"rules": ()}, "checks nothing"),
        ({"entry": "j"}, "no kernel is named 'j'"),
    ],
)
def test_a_check_that_could_never_fail_is_refused(run, keys, message):
    with pytest.raises(InputError, match=message):
        run(RACY, **keys)


def test_the_diff_shows_changes_and_not_what_they_moved(compile_kernel, llvm):
    body = "s_cbranch_scc1 .Lfar; {} s_get_pc_i64 s[4:5]; s_add_nc_u64 s[4:5], s[4:5], k@rel64+4; .Lfar: s_nop 1"
    before, after = (
        disassemble(compile_kernel(kernel_source(body.format(added)), suffix=".s"), "gfx1250", llvm(22).objdump)
        for added in ("", "s_wait_dscnt 0;")
    )
    assert [line for line in listing_diff(before, after, "k").splitlines()[2:] if line[0] in "+-"] == [
        "+\ts_wait_dscnt 0x0"
    ]
    assert listing_diff(before, before) == ""


def test_an_excerpt_prefers_waits_to_arithmetic_and_ignores_renamed_registers():
    old = ["ds_load_b32 v1, v0", "s_wait_dscnt 0x0", "s_barrier_signal -1", "v_add_f32_e32 v2, v1, v1"]
    new = ["ds_load_b32 v7, v0", "s_barrier_signal -1", "v_mul_f32_e32 v2, 2.0, v7"]

    def diff(old, new):
        return "\n".join(["--- a", "+++ b", "@@", *(f"-\t{line}" for line in old), *(f"+\t{line}" for line in new)])

    assert excerpt(diff(old, new)) == ("-\ts_wait_dscnt 0x0", 6)
    assert excerpt(diff(old[3:], new[2:])) == (f"-\t{old[3]}\n+\t{new[2]}", 0)
    assert excerpt(diff(old[:1], new[:1]), max_lines=1) == (f"-\t{old[0]}", 1)


def test_evidence_that_a_release_stored_loads_as_records(run):
    released = {"rule": RULE, "certainty": "certain", "address": 8, "message": "m", "kernel": "k", "key": "r:k:dscnt"}
    released |= {"summary": "s", "cure": "", "source": "", "context": "", "waived": ""}
    [finding] = static_evidence({"findings": [released], "unknown": []}).findings
    assert (finding.key, finding.places) == ("r:k:dscnt", 1)
    assert static_evidence(run(RACY).evidence).findings[0].rule == RULE
    assert static_evidence({"findings": 3}).findings == ()


@pytest.mark.parametrize("arch", ["gfx1250", "gfx1201", "gfx950"])
def test_an_entry_narrows_the_listing_to_its_kernel_and_what_it_may_call(compile_kernel, llvm, arch):
    listing = disassemble(compile_kernel(CALLERS, arch=arch), arch, llvm(22).objdump)
    first, second = (plain_listing(listing, entry) for entry in ("first", "second"))
    assert [line for line in first if line.startswith("_Z")] == ["_Z5twicei:", "_Z5firstPi:", "_Z6thricei:"]
    assert sum(line.endswith("<offset>") for line in first) == (1 if arch == "gfx1250" else 2)
    assert [line for line in second if line.startswith("_Z")] == ["_Z6secondPi:"]
    assert second[-1] == "\ts_endpgm"


def test_filecheck_sees_only_the_entry_and_what_it_calls(run):
    patterns = "CHECK: _Z5twicei:\nCHECK: _Z5firstPi:\nCHECK-NOT: _Z"
    assert run(CALLERS, entry="first", rules=(), filecheck=patterns).outcome == "pass"
    assert run(CALLERS, entry="second", rules=(), filecheck="CHECK: s_swap_pc").outcome == "fail"


def test_only_kernels_that_share_a_plain_name_go_by_their_mangled_ones(run):
    result = run(CALLERS, rules=(), limits={"lds_bytes": Limit(min=1)})
    names = ["first", "second", "_Z5otherILi1EEvPi", "_Z5otherILi2EEvPi"]
    assert [line.partition(",")[0] for line in result.message.splitlines()[1:]] == names
    assert [name for name in result.metrics if name.endswith(".vgprs")] == [f"{name}.vgprs" for name in names]


def test_more_spills_are_worse_and_more_instructions_only_different():
    assert (trend_of("gemm.vgpr_spills").better, trend_of("instructions").better) == ("lower", None)


TRANSPOSE = """
    #include <hip/hip_runtime.h>
    extern "C" __global__ void k(int* data) {
      __shared__ int tile[16][16];
      tile[threadIdx.y][threadIdx.x] = data[threadIdx.x];
      asm volatile("" ::: "memory");
      data[threadIdx.x] = tile[ROW][COLUMN];
    }"""


@pytest.mark.parametrize(
    ("row", "column", "keys", "outcome"),
    [
        ("y", "x", "check = {}", "error"),
        ("y", "x", "block = [16, 16]\ncheck = {}", "pass"),
        ("x", "y", "block = [16, 16]\ncheck = {}", "fail"),
        ("y", "x", "check.waive = [{WAIVER}]", "pass"),
        ("x", "y", "block = [16, 16]\ncheck.waive = [{WAIVER}]", "fail"),
    ],
)
def test_a_block_or_a_waiver_decides_a_case_that_is_unknown(regress, tmp_path, row, column, keys, outcome):
    waiver = 'rule = "lds-missing-barrier", match = "lds-missing-barrier:unknown", reason = "..."'
    (tmp_path / "k.hip").write_text(
        TRANSPOSE.replace("ROW", f"threadIdx.{row}").replace("COLUMN", f"threadIdx.{column}")
    )
    suite = tmp_path / "suite.toml"
    suite.write_text(
        f'[kernels.k]\nsource = "k.hip"\n[[cases]]\nname = "k"\nkernel = "k"\n{keys.replace("WAIVER", waiver)}'
    )
    ran = regress("run", suite, "--toolchain", "llvm@22", "--json")
    assert [each["verdict"] for each in ran.json["results"]] == [outcome]
    assert (waiver in str(ran.json)) == (outcome == "error")
