"""The known answers are those of Composable Kernel's device tests, and of its two scale bugs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.matrix.snippets import LANES, TYPES, run, span, values_of, width_of, words_of
from tests.sim import harness
from tests.sim.harness import LaunchError

FP4_ONES, FP8_ONES = 0x22222222, 0x38383838
SATURATE = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 23, 1), 1\n"


def by_half(lower, upper):
    return np.where(LANES < 16, lower, upper)


def widened(name, data, scale, selector=0):
    source = "v16" if name == "fp4" else "v[16:17]"
    line = f"v_cvt_scale_pk8_f32_{name} v[0:7], {source}, v20 scale_sel:{selector}"
    return values_of(run(line, {16: data, 17: data, 20: scale})[0], 8, "f32")


def narrowed_to_fp4(values, scale):
    data = words_of(np.broadcast_to(np.resize(values, 32)[:, None], (32, 8)), "f32")
    scales = np.resize(scale, 32).astype(np.float32).view(np.uint32)
    after, _ = run("v_cvt_scalef32_pk8_fp4_f32 v0, v[16:23], v24", {16: data, 24: scales})
    return values_of(after, 8, "fp4")[: len(values), 7]


@pytest.mark.parametrize(("selector", "expected"), list(enumerate([4, 1, 2, 0.5])))
def test_fp4_takes_its_scale_from_the_selected_lanes_and_bytes(selector, expected):
    assert (widened("fp4", FP4_ONES, by_half(0x80808181, 0x7E7E7F7F), selector) == expected).all()


@pytest.mark.parametrize(("selector", "lower", "upper"), [(4, 4, 1), (5, 2**-7, 2**-4), (6, 2, 0.5), (7, 2**6, 2**8)])
def test_fp4_in_blocks_of_16(selector, lower, upper):
    values = widened("fp4", FP4_ONES, by_half(0x7E7F8081, 0x877B8578), selector)
    assert_array_equal(values[:, 0], by_half(lower, upper))


@pytest.mark.parametrize(("selector", "byte"), [(1, 0), (2, 2), (5, 1), (6, 3)])
def test_fp8_uses_one_byte_in_all_lanes(selector, byte):
    values = widened("fp8", FP8_ONES, by_half(0x8281807F, 0x86858483), selector)
    assert (values == 2 ** (byte + 4 * (selector % 2))).all()


def test_the_low_nibble_comes_first():
    assert list(widened("fp4", 0x1C, 0x80)[0, :2]) == [-4, 1]


def test_a_lanes_own_scale_in_byte_0_serves_only_the_lower_half():
    assert_array_equal(widened("fp4", FP4_ONES, 112 + LANES)[:, 0], by_half(2.0 ** (LANES - 15), 2.0**-127))
    assert_array_equal(widened("fp8", FP8_ONES, 112 + LANES)[:, 0], 2.0 ** (LANES % 16 - 15))


def test_the_highest_scale_is_nan_even_for_zero():
    assert np.isnan(widened("fp4", 0, 0xFFFF)).all()


def test_rounding_to_fp4():
    values = narrowed_to_fp4([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 5.0625, -0.25], 1)
    assert list(values) == [0, 1, 1, 2, 2, 4, 4, 6, 0]
    assert np.signbit(values[-1])


def test_narrowing_to_fp4_divides_by_the_scale_and_saturates():
    values = narrowed_to_fp4([1, -4, 24, 256, -256, np.inf, np.nan], [2, 2, 4, 0.5, 0.5, 2, 4])
    assert list(values) == [0.5, -2, 6, 6, -6, 6, 6]


@pytest.mark.parametrize("wide", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("narrow", ["fp8", "bf8", "fp6", "bf6", "fp4"])
def test_every_scaled_form_agrees_with_ml_dtypes_there_and_back(narrow, wide):
    count = 16 if width_of(narrow) == 6 else 8
    packed = "v16" if narrow == "fp4" else span(16, count, narrow)
    lines = (
        f"v_cvt_scalef32_pk{count}_{narrow}_{wide} {packed}, {span(32, count, wide)}, v20\n"
        f"v_cvt_scale_pk{count}_{wide}_{narrow} {span(0, count, wide)}, {packed}, 0x7c7c"
    )
    values = np.random.default_rng(0).normal(0, 4, (32, count)).astype(TYPES[wide]).astype(np.float32)
    scales = np.float32(2.0 ** (LANES % 5 - 2))
    after, _ = run(lines, {32: words_of(values, wide), 20: scales.view(np.uint32)})
    expected = (values / scales[:, None]).astype(TYPES[narrow]).astype(float)
    assert_array_equal(values_of(after[:, 16:], count, narrow), expected)
    assert_array_equal(values_of(after, count, wide), expected / 8)


@pytest.mark.parametrize("name", ["fp8", "bf8"])
def test_unscaled_widening_picks_its_bytes(name):
    lines = f"""
    v_cvt_f32_{name} v0, v16
    v_cvt_f32_{name} v1, v16 byte_sel:1
    v_cvt_pk_f32_{name} v[2:3], v16.h
    v_cvt_f16_{name} v4.l, v17
    v_cvt_f16_{name} v4.h, v17 byte_sel:1
    v_cvt_pk_f16_{name} v5, v17.h"""
    codes = np.arange(256, dtype=np.uint8).reshape(32, 8)
    after, _ = run(lines, {16: codes.view(np.uint32)})
    values = np.hstack([values_of(after, 4, "f32"), values_of(after[:, 4:], 4, "f16")])
    assert_array_equal(values, codes.view(TYPES[name]).astype(float))


@pytest.mark.parametrize("name", ["fp8", "bf8"])
def test_unscaled_narrowing_fills_one_half_and_keeps_the_other(name):
    lines = f"v_cvt_pk_{name}_f32 v0.h, v16, -v17\nv_cvt_pk_{name}_f16 v0.l, v18"
    values = np.random.default_rng(0).normal(0, 300, (32, 4)).astype(np.float16).astype(np.float32)
    after, _ = run(lines, {16: words_of(values[:, 2:] * [1, -1], "f32"), 18: words_of(values[:, :2], "f16")})
    assert_array_equal(values_of(after, 4, name), values.astype(TYPES[name]).astype(float))


@pytest.mark.parametrize(("mode", "expected"), [("", [np.nan, np.nan]), (SATURATE, [448, -448])])
def test_overflow_to_fp8_is_nan_unless_the_mode_saturates(mode, expected):
    after, _ = run(f"{mode}v_cvt_pk_fp8_f32 v0.l, v16, v17", {16: words_of([[500, -np.inf]] * 32, "f32")})
    assert_array_equal(values_of(after, 2, "fp8")[0], expected)


def test_clamp_selects_e5m3():
    after, _ = run("v_cvt_f32_fp8 v0, v16 clamp", {16: 0xFE})
    assert (values_of(after, 1, "f32") == 114688).all()


def test_inactive_lanes_keep_their_registers_and_their_scales_do_not_matter():
    lines = "s_mov_b32 exec_lo, 0xffff\nv_cvt_scalef32_pk8_fp4_f32 v0, v[16:23], v24"
    after, _ = run(lines, {0: 7, 24: by_half(0x3F800000, 12345)})
    assert_array_equal(after[:, 0], by_half(0, 7))


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ("v_cvt_scale_pk8_f32_fp8 v[0:7], v[16:17], v20 scale_sel:9", "scale_sel above 7"),
        ("s_mov_b32 exec_lo, 0xffff0000\nv_cvt_scale_pk8_f32_fp4 v[0:7], v16, v20", "inactive lane"),
        ("v_cvt_scalef32_pk8_fp4_f32 v0, v[16:23], 3.0", "not a power of two"),
        ("v_cvt_scalef32_pk8_fp4_f32 v0, v[16:23], -2.0", "not a power of two"),
        ("v_cvt_scalef32_pk8_fp4_f32 v0, v[16:23], 0", "not a power of two"),
        ("v_cvt_scalef32_sr_pk8_fp4_f32 v0, v[16:23], v24, 1.0", "v_cvt_scalef32_sr_pk8_fp4_f32"),
        ("v_cvt_pk_fp8_f32 v0.l, v16, v17 clamp", "the modifier clamp"),
    ],
)
def test_what_is_not_established_is_refused_by_name(lines, named):
    with pytest.raises(LaunchError, match=f"does not model .*{named}"):
        run(lines)


@pytest.mark.parametrize("version", [22, 23])
def test_a_round_trip_through_clangs_builtins(version):
    source = """
    __global__ void round_trip(const float4* values, float4* rounded) {
      float4 four = values[threadIdx.x];
      int codes = __builtin_amdgcn_cvt_pk_fp8_f32(four.x, four.y, 0, false);
      codes = __builtin_amdgcn_cvt_pk_bf8_f32(four.z, four.w, codes, true);
      auto high = __builtin_amdgcn_cvt_pk_f32_bf8(codes, true);
      rounded[threadIdx.x] = {
          __builtin_amdgcn_cvt_f32_fp8(codes, 0), __builtin_amdgcn_cvt_f16_fp8(codes, 1), high[0], high[1]};
    }"""
    values = np.random.default_rng(0).normal(0, 50, (32, 4)).astype(np.float32)
    halves = values[:, :2].astype(TYPES["fp8"]), values[:, 2:].astype(TYPES["bf8"])
    rounded = harness.Out(np.hstack([half.astype(np.float32) for half in halves]))
    program = harness.build(source, version=version)
    assert harness.failures(program, harness.workload(program, "round_trip", [values, rounded]), 1) == []
