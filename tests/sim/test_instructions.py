"""Instructions that random C++ does not reach. Each answer is worked out for one lane, in plain Python."""

import ctypes
import ctypes.util

import numpy as np
import pytest

from tests.sim import harness
from tests.sim.assembly import Snippets

ROWS = np.random.default_rng(0).integers(0, 2**32, (4, 32), np.uint32)
A, B, C, D = ROWS.tolist()
EVEN = "s_mov_b32 exec_lo, 0x55555555;"
DPP = "v_mov_b32_dpp v1, v2"
LDS_DONE = "; s_wait_dscnt 0"
READ_BANKS = "s_getreg_b32 s4, hwreg(HW_REG_WAVE_MODE, 12, 8); s_set_vgpr_msb 0; v_mov_b32 v1, s4"
BUFFER = "s_mov_b32 s4, s2; s_or_b32 s5, s3, {0} << 25 & 0xffffffff; s_mov_b32 s6, {0} >> 7; s_mov_b32 s7, 0;"


def signed(value, bits=32):
    return value % 2**bits - (value >> bits - 1 & 1) * 2**bits


def bytes_of(value):
    return list(value.to_bytes(4, "little"))


# What lane n then holds in v1. A to D are what v1 to v4 held before.
ANSWERS = {
    f"{DPP} quad_perm:[2,0,3,3]": lambda n: B[n // 4 * 4 + (2, 0, 3, 3)[n % 4]],
    f"{DPP} row_shl:3": lambda n: B[n + 3] if n % 16 < 13 else A[n],
    f"{DPP} row_shr:2 bound_ctrl:1": lambda n: B[n - 2] if n % 16 >= 2 else 0,
    f"{DPP} row_ror:5": lambda n: B[n // 16 * 16 + (n - 5) % 16],
    f"{DPP} row_mirror": lambda n: B[n ^ 15],
    f"{DPP} row_half_mirror": lambda n: B[n ^ 7],
    f"{DPP} row_share:6 row_mask:2 bank_mask:5": lambda n: B[22] if n // 4 in (4, 6) else A[n],
    f"{DPP} dpp8:[7,6,5,4,3,2,1,1]": lambda n: B[n // 8 * 8 + max(7 - n % 8, 1)],
    f"{EVEN} {DPP} row_xmask:1": lambda n: A[n],
    f"{EVEN} {DPP} row_xmask:1 fi:1": lambda n: A[n] if n % 2 else B[n + 1],
    "v_sub_nc_u32_dpp v1, v2, v3 row_xmask:4": lambda n: B[n ^ 4] - C[n],
    "s_mov_b32 s4, 0x89abcdef; v_permlane16_b32 v1, v2, s4, 0x01234567": lambda n: B[n ^ 15],
    "s_mov_b32 s4, 0x76543210; v_permlanex16_b32 v1, v2, s4, 0xfedcba98": lambda n: B[n ^ 16],
    f"{EVEN} v_permlanex16_b32 v1, v2, -1, -1 op_sel:[1,0]": lambda n: A[n] if n % 2 else B[31 if n < 16 else 15],
    "v_permlane16_var_b32 v1, v2, v3": lambda n: B[n // 16 * 16 + C[n] % 16],
    "v_permlane16_swap_b32 v1, v2": lambda n: A[n] if n < 16 else B[n - 16],
    "v_permlane_bcast_b32 v1, v2, 11, 8": lambda n: B[n // 8 * 8 + 3],
    "v_permlane_up_b32 v1, v2, 3, 16": lambda n: B[n - 3 if n % 16 >= 3 else n],
    "v_permlane_down_b32 v1, v2, 5, 32": lambda n: B[n + 5 if n < 27 else n],
    f"{EVEN} v_permlane_xor_b32 v1, v2, 18, 32": lambda n: A[n] if n % 2 else B[n ^ 18],
    "v_readlane_b32 s4, v2, 9; v_writelane_b32 v1, s4, 20": lambda n: B[9] if n == 20 else A[n],
    "s_mov_b32 exec_lo, 0x300; v_readfirstlane_b32 s4, v2; v_mov_b32 v1, s4": lambda n: B[8] if n in (8, 9) else A[n],
    f"ds_bpermute_b32 v1, v3, v2 offset:8 {LDS_DONE}": lambda n: B[(C[n] + 8) // 4 % 32],
    f"{EVEN} ds_bpermute_b32 v1, v0, v2 offset:4 {LDS_DONE}": lambda n: A[n] if n % 2 else 0,
    f"ds_permute_b32 v1, v0, v2 offset:12 {LDS_DONE}": lambda n: B[(n - 3) % 32],
    f"ds_swizzle_b32 v1, v2 offset:swizzle(SWAP,4) {LDS_DONE}": lambda n: B[n ^ 4],
    f"ds_swizzle_b32 v1, v2 offset:swizzle(BROADCAST,8,3) {LDS_DONE}": lambda n: B[n // 8 * 8 + 3],
    f"ds_swizzle_b32 v1, v2 offset:swizzle(QUAD_PERM,1,1,0,2) {LDS_DONE}": lambda n: B[
        n // 4 * 4 + (1, 1, 0, 2)[n % 4]
    ],
    "v_swap_b32 v1, v3": lambda n: C[n],
    "v_dual_mov_b32 v2, v1 :: v_dual_mov_b32 v1, v2": lambda n: B[n],
    "s_mov_b32 m0, 2; v_movrels_b32 v1, v2": lambda n: D[n],
    "s_mov_b32 m0, 1; v_movreld_b32 v0, v3": lambda n: C[n],
    "s_mov_b32 s6, 41; s_mov_b32 m0, 2; s_movrels_b32 s8, s4; v_mov_b32 v1, s8": lambda n: 41,
    f"s_set_vgpr_msb 0x1b; {READ_BANKS}": lambda n: 0x6C,
    f"s_set_vgpr_msb 0x1b; s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 2, 2), 0x93000; {READ_BANKS}": lambda n: 0x93,
    "s_mov_b32 s4, 0; s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 4, 2), s4; v_add_f32 v1, 1, 1": lambda n: 0,
    "v_mbcnt_lo_u32_b32 v1, v2, 5": lambda n: bin(B[n] % 2**n).count("1") + 5,
    "v_perm_b32 v1, v2, v3, 0x0d0c0905": lambda n: 0xFF000000 + 0xFF00 * (C[n] >> 31) + bytes_of(B[n])[1],
    "v_alignbyte_b32 v1, v2, v3, 1": lambda n: (B[n] << 32 | C[n]) >> 8,
    "v_bfe_i32 v1, v2, 3, 9": lambda n: signed(B[n] >> 3, 9),
    "v_add_nc_u32 v1, v2, v3 clamp": lambda n: min(B[n] + C[n], 2**32 - 1),
    "v_sub_nc_i32 v1, v2, v3 clamp": lambda n: max(-(2**31), min(signed(B[n]) - signed(C[n]), 2**31 - 1)),
    "v_sad_u8 v1, v2, v3, v4": lambda n: (
        D[n] + sum(abs(b - c) for b, c in zip(bytes_of(B[n]), bytes_of(C[n]), strict=True))
    ),
    "v_dot4_i32_iu8 v1, v2, v3, v4 neg_lo:[1,0,0]": lambda n: (
        D[n] + sum(signed(b, 8) * c for b, c in zip(bytes_of(B[n]), bytes_of(C[n]), strict=True))
    ),
    "v_pk_sub_u16 v1, v2, v3 op_sel:[1,0] op_sel_hi:[0,0]": lambda n: (
        ((B[n] >> 16) - C[n]) % 2**16 + (B[n] - C[n] << 16)
    ),
    "v_mov_b32 v1, 0x7fc00000; v_add_f32 v1, v1, 1.0 clamp": lambda n: 0,
    "v_cvt_pk_f16_f32 v1, 0.5, 4.0 clamp": lambda n: 0x3C003800,
    "v_cvt_pk_bf16_f32 v1, -2.0, 0.5 clamp": lambda n: 0x3F000000,
    # The assembler makes an inline constant of the first, and a literal of the second.
    "v_mov_b32 v1, 0x3c003c00; v_pk_fmac_f16 v1, 0x40004000, v1": lambda n: 0x42004200,
    "v_mov_b32 v1, 0x3c003c00; v_pk_fmac_f16 v1, 0x4000, v1": lambda n: 0x3C004200,
    "v_mov_b32 v1, 1; v_add_f32 v1, v1, v1": lambda n: 2,
    "s_denorm_mode 12; v_mov_b32 v1, 0x80000001; v_mul_f32 v1, 4.0, v1": lambda n: 0x80000000,
    "v_mov_b32 v1, 0x477ffff0; v_cvt_pk_rtz_f16_f32 v1, v1, 0xbf803fff": lambda n: 0xBC017BFF,
    "v_mov_b32 v1, 0x3f400000; v_sin_f32 v1, v1": lambda n: 0xBF800000,
    "v_cos_f32 v1, 0.5": lambda n: 0xBF800000,
    BUFFER.format(70) + "buffer_load_b32 v1, v0, s[4:7], null offen; s_wait_loadcnt 0": lambda n: A[n] * (n < 17),
    BUFFER.format(0) + "buffer_load_b32 v1, v0, s[4:7], null offen; s_wait_loadcnt 0": lambda n: 0,
    BUFFER.format(40) + "buffer_load_b64 v[6:7], v0, s[4:7], null offen; s_wait_loadcnt 0; v_or_b32 v1, v6, v7": (
        lambda n: A[n] | A[n + 1] if n < 9 else A[n] * (n == 9)
    ),
    BUFFER.format(16) + "buffer_store_b32 v2, v0, s[4:7], null offen; global_load_b32 v1, v0, s[2:3]; s_wait_idle": (
        lambda n: B[n] if n < 4 else A[n]
    ),
    BUFFER.format(128)
    + "buffer_atomic_add_u32 v2, v0, s[4:7], null offen; global_load_b32 v1, v0, s[2:3]; s_wait_idle": (
        lambda n: A[n] + B[n]
    ),
    "global_load_d16_hi_i8 v1, v0, s[2:3] offset:129; s_wait_idle": lambda n: signed(B[n] >> 8, 8) << 16,
    f"global_load_async_to_lds_b32 v0, v0, s[2:3] offset:128; s_wait_idle;ds_load_b32 v1, v0 offset:128 {LDS_DONE}": (
        lambda n: B[n]
    ),
    f"ds_store_b32 v0, v3; v_mov_b32 v5, 0x7fffffff; ds_store_b32 v5, v2; ds_load_b32 v1, v0 {LDS_DONE}": lambda n: C[
        n
    ],
    f"ds_store_2addr_stride64_b32 v0, v2, v3 offset0:2 offset1:1; ds_load_b32 v1, v0 offset:256 {LDS_DONE}": lambda n: (
        C[n]
    ),
    f"v_mov_b32 v5, 0; ds_store_b32 v5, v5; ds_add_rtn_u32 v1, v5, v2 {LDS_DONE}": lambda n: sum(B[:n]),
    "ds_store_b32 v0, v2; ds_cmpstore_b32 v0, v3, v2; ds_cmpstore_b32 v0, v4, v2;"
    f"ds_load_b32 v1, v0 {LDS_DONE}": lambda n: C[n],
}
ANSWERS |= {
    f"v_bitop3_b32 v1, v2, v3, v4 bitop3:{table}": lambda n, table=table: sum(
        (table >> 4 * (B[n] >> bit & 1) + 2 * (C[n] >> bit & 1) + (D[n] >> bit & 1) & 1) << bit for bit in range(32)
    )
    for table in (0, 0x01, 0x14, 0x40, 0x96, 0xCA, 0xE8, 0xFF)
}
SNIPPETS = Snippets({body: body for body in ANSWERS})


@pytest.mark.parametrize("body", ANSWERS)
def test_instruction(body):
    assert SNIPPETS.registers(body, ROWS)[0].tolist() == [ANSWERS[body](lane) % 2**32 for lane in range(32)]


@pytest.mark.parametrize(
    ("name", "dtype", "c_type"), [("fmaf", np.float32, ctypes.c_float), ("fma", np.float64, ctypes.c_double)]
)
def test_multiply_add_rounds_once_as_the_c_library_does(name, dtype, c_type):
    function = ctypes.CFUNCTYPE(*[c_type] * 4)((name, ctypes.CDLL(ctypes.util.find_library("m"))))
    rng, digits = np.random.default_rng(0), np.finfo(dtype).nmant // 2 + 2
    # Products that are often exactly half way between two numbers, and an addend too small to see but for that.
    a, b = (rng.integers(2 ** (digits - 1), 2**digits, 2000).astype(dtype) for _ in range(2))
    c = np.ldexp(rng.normal(size=2000), rng.integers(-90, 30, 2000)).astype(dtype)
    expected = list(map(function, a.tolist(), b.tolist(), c.tolist()))
    pointer = f"{c_type.__name__.removeprefix('c_')}*"
    source = f"""__global__ void k({pointer} a, {pointer} b, {pointer} c) {{
        c[blockIdx.x] = __builtin_{name}(a[blockIdx.x], b[blockIdx.x], c[blockIdx.x]);
    }}"""
    program = harness.build(source)
    assert harness.buffers_after(program, harness.workload(program, "k", [a, b, c], 2000, 1))[2].tolist() == expected
    assert (a.astype(np.float64) * b + c).astype(dtype).tolist() != expected
