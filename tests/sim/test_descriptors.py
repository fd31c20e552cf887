"""Accesses through descriptors: a buffer's range check, and tensor gathers, scatters and arrivals."""

import numpy as np
import pytest

from tests.sim import harness
from tests.sim.assembly import Snippets

ROWS = np.arange(1, 129, dtype=np.uint32).reshape(4, 32)
LANES = np.arange(32)

# s[4:7] describes the first 200 bytes of the buffer.
BUFFER = "s_mov_b32 s4, s2; s_or_b32 s5, s3, 72 << 25; s_mov_b32 s6, 1; s_mov_b32 s7, 0; s_mov_b32 s8, 128"
ANSWERS = {
    f"{BUFFER}; buffer_load_b32 v1, v0, s[4:7], s8 offen; s_wait_idle": np.where(LANES < 18, ROWS[1], 0),
    f"{BUFFER}; buffer_store_b32 v4, v0, s[4:7], s8 offen; global_load_b32 v1, v0, s[2:3] offset:128; s_wait_idle": (
        np.where(LANES < 18, ROWS[3], ROWS[1])
    ),
    f"{BUFFER}; s_buffer_load_b64 s[10:11], s[4:7], s8 offset:68; s_wait_idle; v_add_nc_u32 v1, s10, s11": ROWS[1, 17],
    "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 24, 1), 1; s_getreg_b32 s4, hwreg(HW_REG_WAVE_MODE, 24, 2);"
    "v_mov_b32 v1, s4": 1,
    "global_load_d16_b16 v1, v0, s[2:3] offset:128; s_wait_idle; v_lshrrev_b32 v1, 16, v1": 0,
    "s_mov_b32 m0, 3; cluster_load_b32 v1, v0, s[2:3] offset:256; s_wait_idle": ROWS[2],
}


def tensor(opcode, indexes=(), index_bits=32, flags=0):
    """The buffer as four rows of 32 dwords. It moves the rows with these indexes, or else the first row."""
    gathers = (1 << 31 | (index_bits == 32) << 30) if indexes else 0
    shape = 2 << 16 | flags | 1000 // 8 << 32 | 32 << 48 | 4 << 80 | 32 << 112 | len(indexes) << 128 | 32 << 160
    rows = sum(index << index_bits * number for number, index in enumerate(indexes))
    words = np.frombuffer(shape.to_bytes(32, "little") + rows.to_bytes(32, "little"), np.uint32)
    moves = "".join(f"s_mov_b32 s{8 + number}, {word};" for number, word in enumerate(words))
    return (
        f"s_mov_b32 s4, {1 | gathers}; s_mov_b32 s5, 0; s_mov_b32 s6, s2; s_or_b32 s7, s3, 1 << 31; {moves}"
        f"{opcode} s[4:7], s[8:15], s[16:19], s[20:23]"
    )


def lds_rows(first):
    return ";".join(f"ds_load_b32 v{1 + row}, v0 offset:{128 * (first + row)}" for row in range(3)) + "; s_wait_idle"


INDEXES = (0, 0, 1, 0, 2, 9, 3)  # Row 9 is outside the tensor.
POLL = "ds_load_b32 v2, v6; s_wait_dscnt 0; v_cmp_eq_u32 vcc_lo, 0, v2; s_cbranch_vccnz -5"
TENSORS = {
    **{bits: f"{tensor('tensor_load_to_lds', INDEXES, bits)}; s_wait_idle; {lds_rows(4)}" for bits in (16, 32)},
    "scatter": "ds_store_b32 v0, v1; ds_store_b32 v0, v2 offset:128; ds_store_b32 v0, v3 offset:256; s_wait_idle;"
    f"{tensor('tensor_store_from_lds', (3, 9, 0))}; s_wait_idle",
    "arrival": "v_mov_b64 v[8:9], 0; v_mov_b32 v6, 1000; ds_store_b64 v6, v[8:9]; s_wait_idle;"
    f"{tensor('tensor_load_to_lds', (2,), flags=1 << 18)}; {POLL}; ds_load_b32 v1, v0; s_wait_dscnt 0",
}
SNIPPETS = Snippets({body: body for body in ANSWERS} | TENSORS)


@pytest.mark.parametrize("body", ANSWERS)
def test_instruction(body):
    assert (SNIPPETS.registers(body, ROWS)[0] == ANSWERS[body]).all()


@pytest.mark.parametrize("index_bits", [16, 32])
def test_a_gather_loads_its_rows_and_zeros_for_one_outside(index_bits):
    assert (SNIPPETS.registers(index_bits, ROWS)[:3] == [ROWS[2], 0 * LANES, ROWS[3]]).all()


def test_a_scatter_stores_its_rows_and_skips_one_outside():
    [after] = harness.buffers_after(*SNIPPETS.launch("scatter", ROWS))
    assert (after[:4] == ROWS[[2, 1, 2, 0]]).all()


def test_a_tensor_load_arrives_at_its_barrier_object_after_its_data():
    for seed in range(30):
        data, state, *_ = SNIPPETS.registers("arrival", ROWS, seed)
        assert (data == ROWS[2]).all()
        assert (state == 7 << 29).all()  # The phase counts down.
    assert not any("races" in result.evidence for result in harness.results(*SNIPPETS.launch("arrival", ROWS), 30))
