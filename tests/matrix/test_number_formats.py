"""Every code of the narrow formats, and every tie between two, through the instructions that convert them."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.matrix.snippets import TYPES, apply, span, values_of, width_of, words_of

NARROW = [name for name in TYPES if name != "f32"]


def every_value(name):
    return np.arange(1 << width_of(name), dtype=f"u{np.dtype(TYPES[name]).itemsize}").view(TYPES[name])


def converted(values, source, result):
    """Each lane packs as many values as one instruction converts, into one little-endian bit string."""
    narrow = source if result == "f32" else result
    count = {16: 2, 6: 16}.get(width_of(narrow), 8)
    last = {name: count * width_of(name) // 32 - 1 for name in (source, result)}
    target, operand = (span(0, count, name) if last[name] else "v0" for name in (result, source))
    if count == 2 and result == "f32":
        lines = f"v_cvt_f32_{source} v1, v0.h\nv_cvt_f32_{source} v0, v0.l"
    elif count == 2:
        lines = f"v_cvt_pk_{result}_f32 v0, v0, v1"
    elif result == "f32":
        lines = f"v_cvt_scale_pk{count}_f32_{source} {target}, {operand}, 0x7f7f7f7f"
    else:
        lines = f"v_cvt_scalef32_pk{count}_{result}_f32 {target}, {operand}, 1.0"
    rows = np.resize(values, (-(-len(values) // count), count))
    with np.errstate(invalid="ignore"):
        return values_of(apply(lines, words_of(rows, source)), count, result).ravel()[: len(values)]


@pytest.mark.parametrize("name", NARROW)
def test_every_code_has_the_value_that_ml_dtypes_gives_it(name):
    values = every_value(name)
    with np.errstate(invalid="ignore"):
        assert_array_equal(converted(values, name, "f32"), values.astype(np.float64))


def test_every_scale_has_the_value_that_ml_dtypes_gives_it():
    codes = np.arange(256, dtype=np.uint8)
    words = np.repeat(codes, 32)[:, None] * np.uint32(0x01010101)
    after = apply("v_mov_b32 v8, 0x22222222\nv_cvt_scale_pk8_f32_fp4 v[0:7], v8, v0", words)
    assert_array_equal(after[::32, 0].view(np.float32), codes.view(ml_dtypes.float8_e8m0fnu).astype(np.float32))


@pytest.mark.parametrize("name", NARROW)
def test_rounding_agrees_with_ml_dtypes_at_and_beside_every_tie(name):
    with np.errstate(invalid="ignore"):
        values = every_value(name).astype(np.float32)
    finite = np.unique(values[np.isfinite(values)])
    ties = np.append(finite[:-1] / 2 + finite[1:] / 2, finite[-1] + (finite[-1] - finite[-2]) / 2)
    edges = np.float32([-0.0, np.inf, -np.inf, 3.4e38])
    inputs = np.concatenate([finite, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), edges])
    with np.errstate(over="ignore"):
        expected = inputs.astype(TYPES[name]).astype(np.float64)
    actual = converted(inputs, "f32", name)
    assert_array_equal(actual, expected)
    assert_array_equal(np.signbit(actual), np.signbit(expected))
