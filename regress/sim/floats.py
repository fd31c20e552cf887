"""Floating-point arithmetic that NumPy lacks: fused multiply-add, bfloat16, the hardware's conventions."""

import math
from typing import Any

import numpy as np

from regress.sim.memory import Array


def from_bf16(bits: Array) -> Array:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def to_bf16(values: Array) -> Array:
    """The bits of the nearest bfloat16, ties to even, in one rounding from f32 or f64."""
    single = values.astype(np.float32)
    if values.dtype == np.float64:
        single = _to_odd(single, values - single)
    bits = single.view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(single), bits >> 16 | 0x40, rounded).astype(np.uint16)


def _to_odd(rounded: Array, error: Array) -> Array:
    """Of the two neighbours of an inexact result, the odd one. A second rounding of it is then correct."""
    even = rounded.view(f"u{rounded.itemsize}") & 1 == 0
    towards = np.copysign(np.inf, error).astype(rounded.dtype)
    return np.where(even & (error != 0) & np.isfinite(error), np.nextafter(rounded, towards), rounded)


def fma(a: Array, b: Array, c: Array) -> Array:
    """a * b + c as an f64, which rounds correctly to the type of the operands."""
    if a.dtype == np.float64:
        return scaled_fma(a, b, c, np.zeros(len(a), int))
    product = np.multiply(a, b, dtype=np.float64)
    total: Array = product + c
    # Rounding twice goes wrong only where the first rounding gives a tie, whose low bits are all zero.
    if np.count_nonzero(total.view(np.uint64) & 0x0FFF_FFFF) == len(total):
        return total
    share = total - product
    error = (product - (total - share)) + (c - share)
    return _to_odd(total, error) if np.count_nonzero(error) else total


def scaled_fma(a: Array, b: Array, c: Array, exponents: Array) -> Array:
    """(a * b + c) * 2**exponents, rounded once."""
    if a.dtype != np.float64:
        return np.asarray(np.ldexp(fma(a, b, c), exponents))
    return np.array(list(map(_exact_fma, a.tolist(), b.tolist(), c.tolist(), exponents.tolist())))


def _exact_fma(a: float, b: float, c: float, exponent: int) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    (a_top, a_bottom), (b_top, b_bottom) = a.as_integer_ratio(), b.as_integer_ratio()
    c_top, c_bottom = c.as_integer_ratio()
    top = a_top * b_top * c_bottom + c_top * a_bottom * b_bottom
    if top == 0:
        return a * b + c if c == 0 else 0.0  # The sign of a zero.
    try:
        return (top << max(exponent, 0)) / (a_bottom * b_bottom * c_bottom << max(-exponent, 0))
    except OverflowError:
        return math.inf if top > 0 else -math.inf


def flushed(values: Array) -> Array:
    """With subnormals replaced by a zero of their sign."""
    return np.where(np.abs(values) < np.finfo(values.dtype).tiny, values * 0, values)


def clamped(values: Array) -> Array:
    """Between 0 and 1. A NaN gives 0."""
    return np.where(values > 0, np.minimum(values, 1), 0)


def min_num(a: Array, b: Array) -> Array:
    """IEEE minimumNumber: a number wins over a NaN, and -0 is below +0."""
    return np.where((a < b) | (b != b) | ((a == b) & np.signbit(a)), a, b)


def max_num(a: Array, b: Array) -> Array:
    return np.where((a > b) | (b != b) | ((a == b) & np.signbit(b)), a, b)


def minimum(a: Array, b: Array) -> Array:
    """IEEE minimum: a NaN wins."""
    return np.where((a < b) | (a != a) | ((a == b) & np.signbit(a)), a, b)


def maximum(a: Array, b: Array) -> Array:
    return np.where((a > b) | (a != a) | ((a == b) & np.signbit(b)), a, b)


def to_integer(values: Array, dtype: Any) -> Array:
    """Towards zero and saturating, with 0 for a NaN."""
    limits = np.iinfo(dtype)
    wide = np.where(values != values, 0, values).astype(np.float64)
    return np.asarray(np.minimum(np.maximum(wide, limits.min), limits.max), dtype)


def to_f16_towards_zero(values: Array) -> Array:
    nearest = values.astype(np.float16)
    return np.where(np.abs(nearest) > np.abs(values), np.nextafter(nearest, np.float16(0)), nearest)
