"""Inputs and expected results for mx_scale.hip and mx_gemm.hip.

The values are coarse and the scales near 1, so that every partial sum is exact in f32, and the
order of a WMMA's additions cannot matter.
"""

import ml_dtypes
import numpy as np

TYPES = {
    "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fn,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}


def _eighths(rng, shape):
    return np.clip(np.round(rng.normal(0, 16, shape)) / 8, -6, 6)


def _packed(rng, shape, name):
    """An array of bytes, filled with random values of that type, the first in the lowest bits."""
    width = ml_dtypes.finfo(TYPES[name]).bits
    values = _eighths(rng, (np.prod(shape) * 8 // width, 1)).astype(TYPES[name])
    bits = np.unpackbits(values.view(np.uint8), axis=1, count=width, bitorder="little")
    return np.packbits(bits, bitorder="little").reshape(shape)


def _unpacked(packed, name):
    bits = np.unpackbits(packed, bitorder="little").reshape(-1, ml_dtypes.finfo(TYPES[name]).bits)
    return np.packbits(bits, axis=1, bitorder="little").view(TYPES[name]).astype(np.float64).ravel()


def _factors(scales):
    return scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float64)


def make_scales(rng, shape):
    return (2.0 ** rng.integers(-1, 2, shape)).astype(ml_dtypes.float8_e8m0fnu).view(np.uint8)


def make_a(rng, shape):
    return _eighths(rng, shape).astype(ml_dtypes.bfloat16)


def make_b(rng, shape, b_type):
    return _packed(rng, shape, b_type)


def scaled_gemm(a, b, scales, depth, group, a_by_columns, b_by_columns, b_type):
    a = a.astype(np.float64).reshape((-1, depth), order="F" if a_by_columns else "C")
    b = _unpacked(b, b_type).reshape((depth, -1), order="F" if b_by_columns else "C")
    return {"c": (a @ (b * _factors(scales).repeat(group, axis=0))).astype(np.float32)}


def make_operand(rng, shape, type):
    return _packed(rng, shape, type)


def mx_gemm(a, b, a_scales, b_scales, depth, type):
    def scaled(packed, scales):
        return _unpacked(packed, type).reshape(-1, depth) * _factors(scales).repeat(32, axis=1)

    return {"c": (scaled(a, a_scales) @ scaled(b, b_scales).T).astype(np.float32)}
