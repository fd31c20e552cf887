import pytest

WMMA = "v_wmma_f32_16x16x32_f16 v[8:15], v[16:23], v[24:31], v[8:15];"
MFMA = "v_mfma_f32_16x16x16_f16 v[8:11], v[16:17], v[24:25], v[8:11];"
SOME = "v_cmp_gt_u32 vcc_lo, s3, v0;"
IF = f"{SOME} s_and_saveexec_b32 s4, vcc_lo;"
SPILL = "v_writelane_b32 v40, s4, 3; scratch_store_b32 off, v40, s33; s_mov_b32 s4, 0; v_mov_b32 v40, 0;"
RELOAD = "scratch_load_b32 v41, off, s33; s_wait_loadcnt 0;"


def finding(certainty):
    return [("matrix-under-narrowed-exec", certainty)] if certainty else []


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        (IF, "possible"),
        (f"{SOME} s_mov_b32 exec_lo, vcc_lo;", "possible"),
        (f"{SOME} s_and_b32 exec_lo, exec_lo, vcc_lo;", "possible"),
        ("v_cmpx_gt_u32 s3, v0;", "possible"),
        ("s_bfm_b32 exec_lo, s3, 0;", "possible"),
        ("s_mov_b32 exec_lo, 0xffff;", "certain"),
        ("v_and_b32 v1, 31, v0; v_cmpx_gt_u32 16, v1;", "certain"),
        ("v_cmpx_gt_u32 64, v0;", "possible"),  # Whole waves.
        ("v_cmpx_gt_u32 65, v0;", "certain"),
        (f"{IF} s_or_b32 exec_lo, exec_lo, s4;", None),
        (f"{IF} s_mov_b32 exec_lo, -1;", None),
        (f"{IF} s_or_b32 exec_lo, exec_lo, s5;", "possible"),
        (f"{IF} s_lshr_b32 s4, s4, 1; s_or_b32 exec_lo, exec_lo, s4;", "possible"),
        (f"{IF} s_and_saveexec_b32 s5, s6; s_or_b32 exec_lo, exec_lo, s5;", "possible"),
        (f"{IF} s_xor_b32 s4, exec_lo, s4; s_and_not1_saveexec_b32 s4, s4;", "possible"),
        (f"{IF} s_xor_b32 s4, exec_lo, s4; s_and_not1_saveexec_b32 s4, s4; s_or_b32 exec_lo, exec_lo, s4;", None),
        (
            f"{IF} {SPILL} {RELOAD} v_readlane_b32 s5, v41, 3; s_mov_b32 exec_lo, s5;",
            None,
        ),
        (f"{IF} {SPILL} v_readlane_b32 s5, v40, 3; s_mov_b32 exec_lo, s5;", "possible"),
        ("s_not_b32 exec_lo, exec_lo; v_mov_b32 v1, 0; s_not_b32 exec_lo, exec_lo;", None),
        (f"s_cbranch_scc1 .Lpast; {IF} .Lpast:", "possible"),
        (f"{IF} s_barrier_signal -1; s_barrier_wait -1;", "possible"),
    ],
)
def test_exec_is_followed_however_it_changes(found, before, expected):
    assert found(before + WMMA) == finding(expected)


def test_a_loop_that_lanes_leave_narrows_its_later_turns(found):
    loop = f"s_mov_b32 s4, 0; .Ltop: {{}} {SOME} s_or_b32 s4, vcc_lo, s4; s_and_not1_b32 exec_lo, exec_lo, s4;"
    loop += "s_cbranch_execnz .Ltop; s_or_b32 exec_lo, exec_lo, s4; {}"
    assert found(loop.format(WMMA, "")) == finding("possible")
    assert found(loop.format("", WMMA)) == []


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("s_mov_b32 exec_hi, 0;", "certain"),
        ("s_mov_b64 s[4:5], exec; s_mov_b64 exec, s[6:7]; s_mov_b32 exec_lo, s4;", "possible"),
        ("s_mov_b64 s[4:5], exec; s_mov_b64 exec, s[6:7]; s_or_b64 exec, exec, s[4:5];", None),
    ],
)
def test_both_halves_of_a_wave64_count(found, before, expected):
    assert found(before + MFMA, "gfx950") == finding(expected)
