"""Each row of the tables. The distances and counts expected here are LLVM's."""

import re
from functools import cache

import pytest

from tests.isa.pipeline.mutation import RULES
from tests.isa.pipeline.snippets import checked

REPLAY = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1;"
EXPERT = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2;"
STORE, LOAD = "global_store_b32 v0, v1, s[0:1];", "global_load_b32 v2, v3, s[0:1];"
OVERWRITE = "s_wait_xcnt 0; v_mov_b32 v1, 0"
WMMA = "v_wmma_f32_16x16x32_bf16 v[16:23], v[8:15], v[24:31], v[32:39];"
FP8_WMMA = "v_wmma_f32_16x16x64_fp8_fp8 v[16:23], v[8:15], v[24:31], 0;"
SPARSE = "v_swmmac_f32_16x16x64_f16 v[16:23], v[8:15], v[24:39], v7;"
ARRIVE = "ds_atomic_async_barrier_arrive_b64 v5;"
VA_VDST, VM_VSRC = "s_wait_alu depctr_va_vdst({})".format, "s_wait_alu depctr_vm_vsrc({})".format


def v_nops(count):
    return "; ".join(["v_nop"] * count)


GFX1250 = [
    (f"{REPLAY}{STORE} v_mov_b32 v1, 0", "vector-access", "s_wait_xcnt 0"),
    (f"{REPLAY}{STORE}{LOAD} s_mov_b32 s1, 0", "vector-access", "s_wait_xcnt 0"),
    (f"{REPLAY}{STORE}{LOAD} v_mov_b32 v0, 0", "vector-access", "s_wait_xcnt 1"),
    (f"{REPLAY}{STORE}{LOAD} s_wait_xcnt 2; ds_load_b32 v0, v9", "vector-access", "s_wait_xcnt 1"),
    (f"{REPLAY}{LOAD}{STORE} s_wait_loadcnt 0; v_mov_b32 v1, 0", "vector-access:unproved", "s_wait_xcnt 0"),
    (f"{REPLAY}{STORE} v_cmpx_eq_u32 0, v4", "vector-access", "s_wait_xcnt 0"),
    (f"{STORE} s_mov_b32 exec_lo, 1", "vector-access:unproved", "s_wait_xcnt 0"),
    (f"{REPLAY}{LOAD} global_atomic_add_u32 v0, v1, s[0:1]", "atomic", "s_wait_xcnt 0"),
    (f"{REPLAY} s_load_b32 s4, s[0:1], 0; s_load_b64 s[0:1], s[2:3], 0", "scalar-load", "s_wait_xcnt 0"),
    (f"{EXPERT} v_mov_b32 v1, 0; {STORE}", "valu-result", VA_VDST(0)),
    (f"{EXPERT} v_mov_b32 v1, 0; v_mov_b32 v4, 0; v_exp_f32 v5, v6; {STORE}", "valu-result:unproved", VA_VDST(1)),
    (f"{EXPERT} v_mov_b32 v1, 0; v_cvt_f64_i32 v[4:5], v6; {STORE}", "valu-result:unproved", VA_VDST(1)),
    (f"{EXPERT} v_exp_f32 v1, v6; v_mov_b32 v4, 0; {VA_VDST(1)}; {STORE}", "valu-result:unproved", VA_VDST(0)),
    (f"{EXPERT} v_cvt_f32_f64 v1, v[6:7]; v_mov_b32 v4, 0; {STORE}", "valu-result:unproved", VA_VDST(0)),
    (f"{EXPERT} v_exp_f32 v1, v6; {WMMA} v_mov_b32 v4, 0; {STORE}", "valu-result:unproved", VA_VDST(2)),
    (f"{EXPERT}{WMMA} v_mov_b32 v4, 0; ds_store_b32 v0, v16", "valu-result:unproved", VA_VDST(0)),
    (f"{EXPERT} v_mov_b32 v4, v2; {LOAD}", "valu-source", VA_VDST(0)),
    (f"{EXPERT} ds_store_b32 v0, v1; v_mov_b32 v1, 0", "memory-source", VM_VSRC(0)),
    (f"{EXPERT} ds_store_b32 v0, v1; {LOAD} {VM_VSRC(1)}; v_mov_b32 v1, 0", "memory-source:unproved", VM_VSRC(0)),
    (f"{EXPERT}{STORE}{LOAD}{OVERWRITE}", "memory-source:unproved", VM_VSRC(1)),
    (f"{EXPERT}{STORE} buffer_load_b32 v2, off, s[4:7], s8; {OVERWRITE}", "memory-source:unproved", VM_VSRC(0)),
    (f"{EXPERT}{STORE}{OVERWRITE}", "memory-source:unproved", VM_VSRC(0)),
    (f"{WMMA} v_add_f32 v1, v16, v2", "wmma-result", v_nops(4)),
    (f"{WMMA} s_nop 7; v_mov_b32 v1, 0; v_mov_b32 v23, 0", "wmma-result", v_nops(3)),
    (f"{WMMA} v_dual_mov_b32 v0, 0 :: v_dual_mov_b32 v9, 0", "wmma-source", v_nops(4)),
    (f"{WMMA} v_mov_b32 v39, 0", "wmma-source", v_nops(4)),
    (f"{WMMA} v_wmma_f32_16x16x32_bf16 v[40:47], v[16:23], v[8:15], 0", "wmma-result", v_nops(5)),
    ("v_wmma_i32_16x16x64_iu8 v[16:23], v[8:15], v[24:31], 0; v_mov_b32 v1, v16", "wmma-result", v_nops(8)),
    (f"{SPARSE} v_mov_b32 v7, 0", "wmma-source", v_nops(2)),
    (f"{FP8_WMMA} v_mov_b32 v1, v16", "wmma-result", v_nops(4)),
    (f"{FP8_WMMA} v_nop; v_mov_b32 v1, v16", "wmma-result:unproved", v_nops(3)),
    (f".Lloop:; v_mov_b32 v1, v16; {WMMA} s_cbranch_scc1 .Lloop", "wmma-result:unproved", v_nops(4)),
    (f"{WMMA} s_cbranch_scc1 .Lend_; {v_nops(4)}; .Lend_:; v_mov_b32 v1, v16", "wmma-result:unproved", v_nops(4)),
    ("v_exp_f32 v1, v2; s_nop 3; v_add_f32 v3, v1, v1", "transcendental-result", "v_nop"),
    ("v_exp_f32 v1, v2; v_mov_b32 v2, 0", "transcendental-source", "v_nop"),
    ("v_exp_f16 v1.h, v2.l; v_mov_b16 v3.l, v1.h", "transcendental-result", "v_nop"),
    ("s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0; s_set_vgpr_msb 0x40", "vgpr-msb", "s_nop 0"),
    (
        "s_mov_b32 s103, 0; s_mov_b32 s4, 0; s_mov_b32 s5, src_flat_scratch_base_hi",
        "flat-scratch-base",
        "s_wait_alu depctr_sa_sdst(0) depctr_va_sdst(0)",
    ),
    ("v_rcp_f32 v1, v2; s_getreg_b32 s4, hwreg(HW_REG_WAVE_EXCP_FLAG_USER)", "status-register", "s_wait_alu 0"),
    (f"{LOAD}{ARRIVE}", "async-barrier", VM_VSRC(0)),
    (f"{ARRIVE} v_mov_b32 v5, 0", "async-barrier", VM_VSRC(0)),
]

SOUND_GFX1250 = [
    f"{REPLAY}{STORE} s_cbranch_scc1 .Lnext; .Lnext:; v_mov_b32 v1, 0",
    f"{REPLAY}{STORE} s_set_vgpr_msb 0; v_mov_b32 v1, 0",
    f"{REPLAY}{STORE}{LOAD} s_wait_storecnt 0; s_wait_loadcnt 0; v_mov_b32 v3, 0",
    f"{REPLAY}{STORE} global_load_b32 v1, v3, s[0:1]",
    f"{REPLAY} s_load_b64 s[0:1], s[0:1], 0; s_wait_kmcnt 0; s_mov_b32 s0, 0",
    f"{REPLAY} s_load_b32 s4, s[2:3], 0; {LOAD} s_mov_b32 s2, 0",
    f"{REPLAY} global_store_b16 v0, v1, s[0:1]; v_mov_b16 v1.h, 0",
    f"{EXPERT} v_mov_b32 v1, 0; s_setreg_imm32_b32 hwreg(26, 0, 2), 0; v_mov_b32 v0, 0; {STORE}",
    f"{EXPERT} v_exp_f32 v1, v6; v_nop; v_mov_b32 v4, v1; {VA_VDST(0)}; {STORE}",
    f"{EXPERT} ds_load_b32 v1, v0; s_wait_dscnt 0; v_mov_b32 v0, 0",
    f"{WMMA} v_wmma_f32_16x16x32_bf16 v[16:23], v[8:15], v[24:31], v[16:23]",
    f"{WMMA} v_mov_b32 v1, v8; ds_store_b32 v0, v16",
    f"{WMMA}{VA_VDST(0)}; v_mov_b32 v1, v16",
    "v_wmma_f32_16x16x4_f32 v[16:23], v[8:9], v[10:11], 0; v_mov_b32 v1, v16",
    "v_exp_f32 v1, v2; v_log_f32 v2, v1",
    "v_exp_f16 v1.h, v2.l; v_mov_b16 v2.h, v1.l",
    "s_mov_b32 s102, 0;" + "s_mov_b32 s4, 0;" * 10 + "s_mov_b64 s[4:5], src_flat_scratch_base_lo",
]

MFMA4 = "v_mfma_f32_16x16x16_f16 v[16:19], v[8:9], v[10:11], v[20:23];"
MFMA16 = "v_mfma_f32_32x32x64_f8f6f4 v[16:31], v[4:11], v[4:11], 0"
DGEMM = "v_mfma_f64_16x16x4_f64 v[16:23], v[8:9], v[10:11], 0;"
WIDE_STORE = "buffer_store_dwordx4 v[4:7], v0, s[4:7], {} offen; v_mov_b32 v5, 0".format

GFX9 = [
    ("gfx942", f"{MFMA4} v_mov_b32 v1, v16", "mfma-result", "s_nop 6"),
    ("gfx950", f"{MFMA4} v_mov_b32 v1, v16", "mfma-result", "s_nop 7"),
    ("gfx950", f"{MFMA16}; v_mov_b32 v1, v31", "mfma-result", "s_nop 15; s_nop 3"),
    ("gfx950", f"{MFMA16}; s_nop 15; s_nop 2; v_mov_b32 v1, v31", "mfma-result", "s_nop 3"),
    (
        "gfx950",
        "v_mfma_f32_32x32x64_f8f6f4 v[16:31], v[4:7], v[4:7], 0 cbsz:4 blgp:4; ds_write_b32 v0, v16",
        "mfma-result",
        "s_nop 11",
    ),
    ("gfx942", "v_mfma_f32_16x16x4_f32 a[0:3], v1, v2, 0; v_accvgpr_read_b32 v1, a0", "mfma-result", "s_nop 9"),
    ("gfx942", f"{MFMA4} v_mfma_f32_16x16x16_f16 v[24:27], v[16:17], v[10:11], 0", "mfma-result", "s_nop 6"),
    ("gfx942", f"{MFMA4} v_mfma_f32_16x16x16_f16 v[24:27], v[8:9], v[10:11], v[18:21]", "mfma-result", "s_nop 4"),
    ("gfx942", f"{MFMA4} v_mfma_f32_16x16x16_bf16 v[16:19], v[8:9], v[10:11], v[16:19]", "mfma-result", "s_nop 4"),
    ("gfx942", f"{MFMA4} s_barrier; v_mov_b32 v16, 0", "mfma-result:unproved", "s_nop 5"),
    ("gfx942", f"{MFMA4} v_mov_b32 v20, 0", "mfma-source", "s_nop 2"),
    ("gfx942", f"{DGEMM} v_mov_b32 v1, v16", "mfma-result", "s_nop 10"),
    ("gfx942", f"{DGEMM} global_store_dword v0, v16, s[0:1]", "mfma-result", "s_nop 15; s_nop 1"),
    ("gfx942", f"{DGEMM} v_fma_f64 v[0:1], v[2:3], v[2:3], v[2:3]", "f64-mfma", "s_nop 1"),
    ("gfx942", f"v_mov_b32 v8, 0; {MFMA4}", "vgpr", "s_nop 1"),
    ("gfx942", "v_mov_b32 v1, 0; v_mov_b32_dpp v2, v1 row_shr:1", "vgpr", "s_nop 1"),
    ("gfx942", "v_mov_b32 v2, 0; v_mov_b32_dpp v2, v1 row_shr:1", "dpp-other-operand:unproved", "s_nop 1"),
    ("gfx942", "v_mov_b32 v1, 0; v_readfirstlane_b32 s4, v1", "vgpr", "s_nop 0"),
    ("gfx950", "v_mov_b32 v1, 0; v_permlane32_swap_b32 v1, v2", "vgpr", "s_nop 1"),
    ("gfx942", "v_readfirstlane_b32 s1, v0; global_load_dword v1, v0, s[0:1]", "sgpr", "s_nop 4"),
    ("gfx942", "v_readfirstlane_b32 s4, v0; v_readlane_b32 s5, v1, s4", "sgpr", "s_nop 3"),
    ("gfx942", "v_readfirstlane_b32 s4, v0; v_mov_b32 v1, s4", "sgpr", "s_nop 1"),
    ("gfx942", "v_cmp_eq_u32 vcc, 0, v0; v_div_fmas_f32 v1, v2, v3, v4", "sgpr", "s_nop 3"),
    ("gfx942", "v_cmp_eq_u32 vcc, 0, v0; v_cndmask_b32 v1, v2, v3, vcc", "lane-mask:unproved", "s_nop 1"),
    ("gfx942", "v_cmpx_eq_u32 vcc, 0, v0; v_mov_b32_dpp v2, v1 row_shr:1", "sgpr", "s_nop 4"),
    ("gfx942", f"v_cmpx_eq_u32 vcc, 0, v0; {MFMA4}", "sgpr", "s_nop 3"),
    ("gfx942", "v_dot2_f32_f16 v1, v2, v3, v4; v_mov_b32 v5, v1", "dot", "s_nop 2"),
    ("gfx942", "v_exp_f32 v1, v2; v_mov_b32 v3, v1", "transcendental", "s_nop 0"),
    ("gfx942", "v_mov_b32_sdwa v1, v2 dst_sel:WORD_1; v_mov_b32 v3, v1", "partial-result", "s_nop 0"),
    ("gfx942", "v_cvt_pk_fp8_f32 v1, v2, v3 op_sel:[0,0,1]; v_mov_b32 v3, v1", "partial-result", "s_nop 0"),
    ("gfx942", WIDE_STORE("0"), "store-data", "s_nop 1"),
    ("gfx950", WIDE_STORE("s8"), "store-data", "s_nop 0"),
    (
        "gfx942",
        "s_setreg_b32 hwreg(HW_REG_MODE), s4; s_getreg_b32 s5, hwreg(HW_REG_MODE)",
        "hardware-register",
        "s_nop 1",
    ),
    ("gfx942", "s_mov_b32 m0, 0; global_load_lds_dword v0, s[0:1]", "m0", "s_nop 0"),
    ("gfx942", "s_load_dword s4, s[0:1], 0; s_load_dword s0, s[2:3], 0", "clause:unproved", "s_nop 0"),
    ("gfx942", "flat_load_dword v1, v[2:3]; flat_store_dword v[2:3], v0", "clause-store:unproved", "s_nop 0"),
    ("gfx942:xnack+", "global_load_dword v1, v0, s[0:1]; global_load_dword v2, v2, s[0:1]", "clause", "s_nop 0"),
    ("gfx942:xnack+", "global_load_dword v2, v2, s[0:1]; global_load_dword v1, v0, s[0:1]", "clause", "s_nop 0"),
    ("gfx942:xnack+", "flat_store_dword v[2:3], v0; flat_load_dword v2, v[4:5]", "store-source:unproved", "s_nop 0"),
]

SOUND_GFX9 = [
    ("gfx942", f"{MFMA4} v_mfma_f32_16x16x16_f16 v[16:19], v[8:9], v[10:11], v[16:19]"),
    ("gfx942", "v_dot2_f32_f16 v1, v2, v3, v1; v_dot2_f32_f16 v1, v2, v3, v1"),
    ("gfx942", "v_readfirstlane_b32 s4, v0; s_and_b32 s4, s4, 1; v_mov_b32 v1, s4"),
    ("gfx942", "global_store_dwordx2 v0, v[4:5], s[0:1]; v_mov_b32 v5, 0"),
    ("gfx942:xnack-", "s_load_dword s4, s[0:1], 0; s_load_dword s0, s[2:3], 0"),
]


def weaker(fix):
    """One spacer fewer, or a wait for one more."""
    if fix.endswith(("v_nop", "s_nop 0")):
        return fix.rpartition(";")[0]
    if fix == "s_wait_alu 0":
        return "s_wait_alu 1"
    return re.sub(r"\d+(?=\)?$)", lambda count: str(int(count[0]) + (-1 if "s_nop" in fix else 1)), fix)


HAZARDS = [("gfx1250", *row) for row in GFX1250] + GFX9
SOUND = [("gfx1250", body) for body in SOUND_GFX1250] + SOUND_GFX9


@cache
def snippets(arch):
    """Each body of that target: as it is, with its fixes, and with weaker ones."""
    bodies = [row[1] for row in HAZARDS + SOUND if row[0] == arch]
    found = checked(bodies, RULES, arch)
    fixed = checked([each.fixed() for each in found], RULES, arch)
    nearly = checked([each.fixed(weaker) for each in found], RULES, arch)
    return dict(zip(bodies, zip(found, fixed, nearly, strict=True), strict=True))


@pytest.mark.parametrize(("arch", "body", "subject", "fix"), HAZARDS)
def test_a_hazard_is_found_and_its_fix_is_the_least_that_closes_it(arch, body, subject, fix):
    found, fixed, nearly_fixed = snippets(arch)[body]
    assert found.subjects == [subject]
    assert [each.instruction for each in found.fixes] == [fix]
    assert found.report.findings[0].certainty == ("possible" if subject.endswith(":unproved") else "certain")
    assert fixed.subjects == []
    assert nearly_fixed.subjects


@pytest.mark.parametrize(("arch", "body"), SOUND)
def test_sound_code_has_no_finding(arch, body):
    assert snippets(arch)[body][0].subjects == []


def test_a_finding_shows_its_path_and_folds_its_repeats():
    body = f"{WMMA} s_branch .Lfar; s_nop 0; .Lfar:; v_mov_b32 v1, v16; {WMMA} v_mov_b32 v2, v17"
    [snippet] = checked([body], RULES)
    [finding] = snippet.report.findings
    wmma, branch, _, use, _, repeat, _ = snippet.addresses
    assert (finding.path, finding.repeats) == ((wmma, branch, use), (repeat,))
    assert f"uses v16, the result of v_wmma_f32_16x16x32_bf16 at {wmma:#x}" in finding.message
    assert checked([snippet.fixed()], RULES)[0].subjects == []


def test_a_wait_that_falls_short_is_changed_and_not_doubled():
    [snippet] = checked([f"{REPLAY}{STORE}{LOAD} s_wait_xcnt 2; v_mov_b32 v0, 0"], RULES)
    assert [fix.replaces for fix in snippet.fixes] == [True]


def test_code_of_a_newer_llvm_is_held_to_its_shorter_distances():
    bodies = [
        f"{FP8_WMMA} v_nop; v_mov_b32 v1, v16",
        f"{EXPERT}{WMMA} v_mov_b32 v4, 0; {VA_VDST(1)}; ds_store_b32 v0, v16",
        f"{FP8_WMMA} v_mov_b32 v1, v16",
    ]
    newer = checked(bodies, RULES, functions='.ident "clang version 24.0.0git"')
    assert [bool(each.subjects) for each in checked(bodies, RULES)] == [True, True, True]
    assert [[fix.instruction for fix in each.fixes] for each in newer] == [[], [], ["v_nop"]]


def test_a_missing_entry_prologue_is_noted_and_fails_nothing():
    bodies = ["s_nop 0", "global_wb; v_nop", "s_mov_b64 s[4:5], 0; v_nop; global_prefetch_b8 v0, s[4:5]"]
    reports = [each.report for each in checked(bodies, RULES)]
    assert [(report.status, len(report.notes)) for report in reports] == [("clean", 1), ("clean", 0), ("clean", 0)]


def test_a_target_with_no_table_is_listed_as_not_checked():
    assert checked(["s_nop 0"], RULES, "gfx1201")[0].report.not_checked == ["pipeline hazards on gfx1201"]
