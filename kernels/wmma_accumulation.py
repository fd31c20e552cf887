"""Inputs on which the order of a WMMA's additions does or does not matter, and the expected result."""

import ml_dtypes
import numpy as np

# The one element of D that the order decides.
ROW, COLUMN = 11, 3

# For each value of the param `products`: A's two factors, B's two factors, and C, at that element.
DECISIVE = {
    "ordinary": ([3, -2], [1, 2], 0.5),
    # The products cancel. C is below the last bit of either, so adding them to C wipes it out.
    "cancelling": ([2.0**12, -(2.0**12)], [2.0**12, 2.0**12], 2.0**-10),
    # The products overflow together, but not when C comes first.
    "overflowing": ([2.0**64, 2.0**64], [2.0**63, 2.0**63], -(2.0**127)),
}


def _operand(rng, shape, line, factors):
    """Small integers, but for the first two values of K, which only that row or column uses."""
    matrix = rng.integers(-4, 5, shape).astype(np.float32)
    matrix[:, :2] = matrix[line] = 0
    matrix[line, :2] = factors
    return matrix.astype(ml_dtypes.bfloat16)


def make_a(rng, shape, products):
    return _operand(rng, shape, ROW, DECISIVE[products][0])


def make_b(rng, shape, products):
    return _operand(rng, shape, COLUMN, DECISIVE[products][1])


def make_c(rng, shape, products):
    c = rng.integers(-64, 65, shape).astype(np.float32) / 4
    c[ROW, COLUMN] = DECISIVE[products][2]
    return c


def expected(a, b, c, result):
    """The products' exact sum, rounded to f32, and then C."""
    with np.errstate(over="ignore"):
        d = (a.astype(np.float64) @ b.astype(np.float64).T).astype(np.float32) + c
    return {"d": d.astype(ml_dtypes.bfloat16).astype(np.float32) if result == "bf16" else d}
