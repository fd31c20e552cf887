import pytest

LOAD = "global_load_b32 v1, v0, s[0:1];"
OTHER = "global_load_b32 v2, v0, s[0:1];"
USE = "v_add_f32 v3, v1, v1;"


def others(count):
    return "".join(f"global_load_b32 v{10 + n}, v0, s[0:1];" for n in range(count))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{LOAD} {USE}", "certain"),
        (f"{LOAD} s_wait_loadcnt 0; {USE}", None),
        (f"{LOAD} {OTHER} s_wait_loadcnt 1; {USE}", None),
        (f"{OTHER} {LOAD} s_wait_loadcnt 1; {USE}", "certain"),
        (f"{LOAD} global_store_b32 v0, v0, s[0:1]; s_wait_loadcnt 1; {USE}", "certain"),
        (f"{LOAD} global_inv; s_wait_loadcnt 1; {USE}", None),
        (f"{LOAD} {others(62)} {USE}", "certain"),
        (f"{LOAD} {others(63)} {USE}", None),  # The counter was full, so the oldest is done.
        (f"{LOAD} v_mov_b32 v1, 0", "certain"),
        (f"{LOAD} {LOAD}", "certain"),
        ("ds_load_b32 v1, v0; ds_load_b32 v1, v0", None),
        (f"{LOAD} v_dual_mov_b32 v2, v4 :: v_dual_mov_b32 v3, v1", "certain"),
        (f"{LOAD} global_load_async_to_lds_b32 v1, v0, s[0:1]", "certain"),
        (f"{LOAD} s_cbranch_scc1 .Luse; s_wait_loadcnt 0; .Luse: {USE}", "possible"),
        (f".Ltop: {USE} {LOAD} s_cbranch_scc1 .Ltop", "certain"),
        (f"flat_load_b32 v1, v[4:5]; s_wait_loadcnt 0; {USE}", "certain"),
        (f"global_atomic_add_u32 v1, v0, v0, s[0:1] th:TH_ATOMIC_RETURN; s_wait_storecnt 0; {USE}", "certain"),
        ("s_load_b32 s4, s[0:1], 0; s_load_b32 s5, s[0:1], 4; s_wait_kmcnt 1; v_mov_b32 v1, s4", "certain"),
        ("ds_load_b32 v1, v0; flat_load_b32 v1, v[2:3]", "certain"),
        ("s_barrier_signal_isfirst -1; s_barrier_wait -1; s_cselect_b32 s4, 1, 0", None),
        ("s_barrier_signal_isfirst -1; s_barrier_wait -3; s_cselect_b32 s4, 1, 0", "certain"),
        ("s_barrier_leave; s_cselect_b32 s4, 1, 0", "certain"),
        (f"s_set_vgpr_msb 0x40; {LOAD} s_set_vgpr_msb 0; {USE}", None),
        (f"s_set_vgpr_msb 0x40; {LOAD} s_set_vgpr_msb 0x04; s_branch .Luse; .Luse: {USE}", "certain"),
        (f"s_set_vgpr_msb 0x40; {LOAD} s_set_vgpr_msb 0x04; ds_store_addtid_b32 v1", "certain"),
        (f"s_set_vgpr_msb 0x40; {LOAD} s_set_vgpr_msb 0x04; global_store_addtid_b32 v1, s[0:1]", "certain"),
        (f"s_set_vgpr_msb 0x40; {LOAD} s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0x4000; {USE}", "certain"),
        (f"{LOAD} s_set_vgpr_msb 0x05; s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1; {USE}", "certain"),
        (f"{LOAD} s_set_vgpr_msb 0x05; s_setreg_imm32_b32 hwreg(HW_REG_WAVE_STATUS, 0, 1), 1; {USE}", None),
    ],
)
def test_a_load_needs_its_wait(found, body, expected):
    assert found(body) == ([("register-use-before-wait", expected)] if expected else [])


@pytest.mark.parametrize(("arch", "hazards"), [("gfx1201", 0), ("gfx1250", 1)])
def test_a_d16_load_writes_the_other_half_only_with_sram_ecc(found, arch, hazards):
    assert len(found("ds_load_u16_d16_hi v1, v0; ds_store_b16 v0, v1", arch, block=32)) == hazards
    assert len(found("ds_load_u16_d16_hi v1, v0; ds_store_b16_d16_hi v0, v1", arch, block=32)) == 1


def test_a_wait_on_a_long_path_keeps_a_finding_from_being_certain(check):
    detour = "".join(f"s_cbranch_scc1 .L{n}; s_nop 0; .L{n}:" for n in range(150))
    [finding] = check(f"{LOAD} s_cbranch_vccz .Luse; {detour} s_wait_loadcnt 0; .Luse: {USE}").findings
    assert (finding.certainty, len(finding.path)) == ("possible", 3)


@pytest.mark.parametrize(
    ("wait", "fix", "replaces"), [("", "s_wait_loadcnt 3", False), ("s_wait_loadcnt 4;", "s_wait_loadcnt 3", True)]
)
def test_the_fix_is_the_weakest_wait(check, wait, fix, replaces):
    [finding] = check(f"{LOAD} {others(3)} {wait} {USE}").findings
    assert [(each.instruction, each.replaces) for each in finding.fixes] == [(fix, replaces)]
    assert finding.fixes[0].address == finding.address - (4 if replaces else 0)
    assert check(f"{LOAD} {others(3)} {fix}; {USE}").status == "clean"


def test_repeats_of_one_cause_are_one_finding_with_a_fix_for_each(check):
    [finding] = check(f"{LOAD} {USE} s_wait_loadcnt 0;" * 5).findings
    assert (finding.places, len(finding.fixes)) == (5, 5)


def test_the_message_names_the_real_register(check):
    [finding] = check(f"s_set_vgpr_msb 0x85; {LOAD} s_set_vgpr_msb 0x02; {USE}").findings
    assert finding.message.startswith("v_add_f32 reads v513 while global_load_b32 at")


def test_a_buffer_atomic_reads_the_register_that_it_returns_in(found):
    body = "global_load_dword v1, v0, s[0:1]; buffer_atomic_add v1, v0, s[4:7], 0 offen sc0"
    assert found(body, "gfx950") == [("register-use-before-wait", "certain")]


def test_gfx9_counts_stores_with_loads_and_loads_into_agprs(found):
    body = "global_load_dword a1, v0, s[0:1]; global_store_dword v0, v0, s[0:1];"
    body += "s_waitcnt vmcnt({}); v_accvgpr_write_b32 a1, 0"
    assert found(body.format(1), "gfx950") == []
    assert found(body.format(2), "gfx950") == [("register-use-before-wait", "certain")]
