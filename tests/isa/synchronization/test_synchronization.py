from pathlib import Path

import pytest

from regress.isa.synchronization.rules import synchronization_rules
from tests.isa.assembly import reports_of
from tests.isa.pipeline.snippets import checked

RULES = synchronization_rules()
SIGNAL, WAIT = "s_barrier_signal -1;", "s_barrier_wait -1;"
BARRIER = SIGNAL + WAIT
IN_FIRST_WAVE = "v_readfirstlane_b32 s8, v0; s_cmp_lg_u32 s8, 0; s_cbranch_scc1 .Lothers; {}; .Lothers:;".format
FIRST_WAVE_SIGNALS = IN_FIRST_WAVE("s_barrier_signal -3")
CLUSTER_WAIT = "s_barrier_wait -3;"
NAMED = "s_mov_b32 m0, 0x20001; s_barrier_init m0;"
MULTICAST = "s_mov_b32 m0, 3; cluster_load_async_to_lds_b32 v0, v0, s[0:1];"
TENSOR = "s_load_b128 s[4:7], s[0:1], 0; s_load_b256 s[12:19], s[0:1], 16; s_mov_b32 s12, {};".format  # Its mask.
TENSOR_LOAD = "tensor_load_to_lds s[4:7], s[12:19];"
ARRIVE = "ds_atomic_async_barrier_arrive_b64 v0;"
SCALAR_POLL = ".Lpoll:; s_load_b32 s4, s[0:1], 0; s_wait_kmcnt 0; s_cmp_eq_u32 s4, 0; s_cbranch_scc1 .Lpoll;"
POLL = (
    "v_mov_b32 v1, 0; v_mov_b32 v3, 1; .Lpoll:; global_load_b32 v2, v1, s[0:1] {}; s_wait_loadcnt 0;"
    "v_cmp_eq_u32 vcc_lo, 0, v2; s_cbranch_vccnz .Lpoll;"
).format
SOUND_POLL = POLL("scope:SCOPE_DEV")
RAISE = "global_store_b32 v1, v3, s[0:1] scope:SCOPE_DEV"
PUBLISH = "global_store_b32 v0, v0, s[0:1] scope:SCOPE_DEV;"


@pytest.mark.parametrize(("arch", "version"), [("gfx1250", 22), ("gfx1250", 23), ("gfx942", 23)])
def test_flags_in_compiled_kernels(arch, version, compile_kernel, llvm):
    data = compile_kernel(Path(__file__).with_name("flags.hip"), arch=arch, version=version)
    reports = reports_of(data, llvm(version).objdump, RULES)
    assert len(reports) == 15
    assert {report.name: {each.rule for each in report.findings} for report in reports if report.findings} == {
        "polls_narrowly": {"poll-of-cached-flag"},
        "does_not_acquire": {"flag-without-acquire"},
        "does_not_release": {"flag-before-data"},
        "waits_in_one_wave": {"flag-before-data"},
        "last_does_not_acquire": {"flag-without-acquire"},
        "last_does_not_release": {"flag-before-data"},
    }


WITH_FIXES = [
    (SCALAR_POLL, ["scalar"]),
    (POLL("scope:SCOPE_SE"), ["scope:unproved"]),
    (f"{SOUND_POLL} global_load_b32 v4, v0, s[0:1]", ["acquire"]),
    (f"{SOUND_POLL} global_store_b32 v0, v0, s[0:1]; s_wait_storecnt 0; {RAISE}", ["release"]),
    (f"{SOUND_POLL}{PUBLISH} s_wait_loadcnt 0; {RAISE}", ["wait"]),
    (f"{SOUND_POLL}{PUBLISH}{BARRIER} s_wait_storecnt 0; {RAISE}", ["barrier"]),
    (WAIT, ["wait-without-signal"]),
    (BARRIER + WAIT, ["wait-without-signal"]),
    (SIGNAL + BARRIER, ["workgroup-signalled-twice"]),
    (f"ds_store_b32 v0, v0; {ARRIVE}", ["object-not-initialised:unproved"]),
    (f".Lloop:; {FIRST_WAVE_SIGNALS}{CLUSTER_WAIT} s_cbranch_vccz .Lloop", ["cluster-overtaken:unproved"]),
    (f"{NAMED} s_barrier_signal 1; s_barrier_wait 1", ["named-not-joined"]),
    (f"{NAMED} s_barrier_join 1; s_barrier_leave; s_barrier_signal 1; s_barrier_wait 1", ["named-not-joined"]),
]

OTHERS = [
    (f"s_cbranch_scc1 .Lskip; {SIGNAL} .Lskip:; {WAIT}", ["wait-without-signal:unproved"]),
    (f".Lloop:; {SIGNAL} s_nop 0; {WAIT} s_cbranch_scc1 .Lloop", []),
    (f".Lloop:; {BARRIER}{FIRST_WAVE_SIGNALS}{CLUSTER_WAIT} s_cbranch_vccz .Lloop", []),
    (
        f".Lloop:; {WAIT}{FIRST_WAVE_SIGNALS}{SIGNAL}{CLUSTER_WAIT} s_cbranch_vccz .Lloop",
        ["cluster-overtaken:unproved", "wait-without-signal:unproved"],
    ),
    (IN_FIRST_WAVE("s_barrier_signal -3; s_barrier_signal -3") + CLUSTER_WAIT, ["cluster-signalled-twice"]),
    (f"s_barrier_signal -3; {CLUSTER_WAIT}", ["cluster-signalled-by-all:unproved"]),
    (f"s_barrier_signal_isfirst -1; {WAIT} s_cbranch_scc0 .La; s_barrier_signal -3; .La:; {CLUSTER_WAIT}", []),
    (CLUSTER_WAIT, ["cluster-never-signalled"]),
    (f"{NAMED} s_barrier_join 1; s_barrier_signal 1; s_barrier_wait 1", []),
    (f"{NAMED} s_barrier_join 1; s_barrier_wait 1", ["named-never-signalled"]),
    ("s_barrier_join 1; s_barrier_signal 1; s_barrier_wait 1", ["named-not-initialised"]),
    (ARRIVE, ["object-not-initialised"]),
    (f"ds_load_b32 v1, v0; {BARRIER}{MULTICAST}", ["refill:unproved"]),
    (f"ds_load_b32 v1, v0; {BARRIER}{FIRST_WAVE_SIGNALS}{CLUSTER_WAIT}{MULTICAST}", []),
    (f"ds_load_b32 v1, v0; {BARRIER}{MULTICAST.replace('m0, 3', 'm0, 0')}", []),
    (f"{MULTICAST}{BARRIER} ds_load_b32 v1, v0", []),
    (TENSOR_LOAD, ["tensor"]),
    ("global_prefetch_b8 v[0:1], off", ["global"]),
    ("s_load_b32 s4, s[8:9], 0", ["s"]),
    ("v_lshlrev_b64 v[2:3], 32, v[0:1]; global_load_b32 v4, v[2:3], off", []),
    ("v_lshlrev_b32 v1, 2, v5; ds_load_b32 v2, v1", ["ds"]),
    ("s_cbranch_scc1 .Lskip; v_mov_b32 v1, 0; .Lskip:; ds_load_b32 v2, v1", []),
    ("v_mad_nc_u64_u32 v[2:3], v0, 4, v[0:1]; ds_store_b32 v2, v9; global_store_b32 v0, v9, s[0:1]", []),
]


@pytest.fixture(scope="module")
def snippets():
    bodies = [body for body, _ in WITH_FIXES + OTHERS]
    return dict(zip(bodies, checked(bodies, RULES), strict=True))


@pytest.mark.parametrize(("body", "subjects"), WITH_FIXES + OTHERS)
def test_findings(body, subjects, snippets):
    assert snippets[body].subjects == subjects


def test_each_fix_closes_its_finding(snippets):
    fixed = checked([snippets[body].fixed() for body, _ in WITH_FIXES], RULES)
    assert [each.subjects for each in fixed] == [[]] * len(WITH_FIXES)


def test_one_wave_needs_no_workgroup_barrier():
    assert checked([WAIT], RULES, block=32)[0].subjects == []


def test_a_tensor_load_with_a_mask_is_a_multicast():
    cluster = FIRST_WAVE_SIGNALS + CLUSTER_WAIT
    rows = (3, ""), (3, cluster), (0, ""), ("s2", ""), ("s2", f"{cluster} ds_load_b32 v1, v0; {BARRIER}")
    bodies = [f"{TENSOR(mask)} ds_load_b32 v1, v0; {BARRIER}{between}{TENSOR_LOAD}" for mask, between in rows]
    assert [each.subjects for each in checked(bodies, RULES)] == [["refill:unproved"], [], [], [], ["refill:unproved"]]
