"""Runs a few lines of assembly on one wave, and packs registers with NumPy and ml_dtypes alone."""

import ml_dtypes
import numpy as np

from regress.sim.settings import Settings
from tests.sim import harness

TYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}
LANES = np.arange(32)
LDS_BYTES = 2048
_TRUE16 = ("-Xclangas", "-target-feature", "-Xclangas", "+real-true16")


def _each_four(line, registers=64):
    return "\n".join(line.format(f"v[{n}:{n + 3}]", 4 * n) for n in range(0, registers, 4))


# v0 to v63 come from a buffer and go back to it. s[6:7] points at a second buffer, and v65 is the lane.
_KERNEL = f"""
.text
.globl snippet
.p2align 8
.type snippet,@function
snippet:
s_load_b128 s[4:7], s[0:1], 0
v_mov_b32 v65, v0
v_lshlrev_b32 v64, 8, v0
s_wait_kmcnt 0
{_each_four("global_load_b128 {}, v64, s[4:5] offset:{}")}
s_wait_loadcnt 0
LINES
s_mov_b32 exec_lo, -1
{_each_four("global_store_b128 v64, {}, s[4:5] offset:{}")}
s_endpgm
.rodata
.p2align 6
.amdhsa_kernel snippet
.amdhsa_user_sgpr_kernarg_segment_ptr 1
.amdhsa_kernarg_size 16
.amdhsa_group_segment_fixed_size {LDS_BYTES}
.amdhsa_next_free_vgpr 1024
.amdhsa_next_free_sgpr 64
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
- {{.name: snippet, .symbol: snippet.kd, .kernarg_segment_size: 16, .kernarg_segment_align: 8,
   .group_segment_fixed_size: {LDS_BYTES}, .private_segment_fixed_size: 0, .wavefront_size: 32,
   .sgpr_count: 64, .vgpr_count: 1024, .max_flat_workgroup_size: 32,
   .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}},
           {{.offset: 8, .size: 8, .value_kind: global_buffer}}]}}
.end_amdgpu_metadata
"""


def run(lines, registers=None, memory=None, seed=0, **settings):
    """`registers` maps a first VGPR to words by lane. Gives them all by lane afterwards, and memory."""
    program = harness.build(_KERNEL.replace("LINES", lines), *_TRUE16, suffix=".s")
    program.settings = Settings(**settings)
    before = np.zeros((32, 64), np.uint32)
    for first, words in (registers or {}).items():
        words = np.broadcast_to(words, 32)[:, None] if np.ndim(words) < 2 else words
        before[:, first : first + words.shape[1]] = words
    work = harness.workload(program, "snippet", [before, np.zeros(4) if memory is None else memory])
    return harness.buffers_after(program, work, seed)


def width_of(name):
    return ml_dtypes.finfo(TYPES[name]).bits


def span(first, elements, name):
    """The operand that holds that many elements."""
    return f"v[{first}:{first + elements * width_of(name) // 32 - 1}]"


def words_of(values, name):
    """From values by lane to registers by lane."""
    items = np.ascontiguousarray(np.asarray(values).astype(TYPES[name]))[..., None].view(np.uint8)
    bits = np.unpackbits(items, axis=-1, count=width_of(name), bitorder="little")
    return np.packbits(bits.reshape(len(bits), -1), axis=1, bitorder="little").view(np.uint32)


def values_of(words, count, name):
    """The first `count` values in each lane's registers."""
    bits = np.unpackbits(words.copy().view(np.uint8), axis=1, count=count * width_of(name), bitorder="little")
    items = np.packbits(bits.reshape(len(bits), count, -1), axis=2, bitorder="little")
    return items.view(TYPES[name])[..., 0].astype(np.float64)


def apply(lines, words):
    """Runs the lines on each row of `words`, which they find in v0 to v15 and replace. Rows go to lanes in turn."""
    rows = np.zeros((-(-len(words) // 32) * 32, 16), np.uint32)
    rows[: len(words), : words.shape[1]] = words
    loop = f"""s_denorm_mode 15
    v_lshlrev_b32 v66, 6, v65
    again:
    {_each_four("global_load_b128 {}, v66, s[6:7] offset:{}", 16)}
    s_wait_loadcnt 0
    {lines}
    {_each_four("global_store_b128 v66, {}, s[6:7] offset:{}", 16)}
    v_add_nc_u32 v66, 2048, v66
    v_cmp_gt_u32 vcc_lo, {rows.nbytes}, v66
    s_cbranch_vccnz again"""
    return run(loop, memory=rows)[1][: len(words)]
