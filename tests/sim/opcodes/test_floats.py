"""What the core computes itself, so that no bit depends on the host: transcendentals and NaNs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.matrix.snippets import apply

FUNCTIONS = {
    "exp": np.exp2,
    "log": np.log2,
    "tanh": np.tanh,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsq": lambda x: 1 / np.sqrt(x),
    # Where these two are zero, NumPy's rounded pi leaves about 1e-16.
    "sin": lambda x: np.sin(2 * np.pi * np.fmod(x, 1)) * (np.fmod(x, 0.5) != 0),
    "cos": lambda x: np.cos(2 * np.pi * np.fmod(x, 1)) * (np.fmod(np.abs(x), 0.5) != 0.25),
}


def flushed(values):
    return np.where(np.abs(values) < np.finfo(np.float32).tiny, values * 0, values)


@pytest.fixture(scope="module")
def results():
    """By type: the inputs, which are every f16 and a sample of f32, and each function's results in a column."""
    rng = np.random.default_rng(0)
    edges = np.float32([0, -0.0, 1, np.inf, -np.inf, np.nan, 128, -126, -150])
    singles = [edges, rng.normal(0, 20, 30000).astype("f4"), rng.integers(0, 2**32, 30000, "u4").view("f4")]
    inputs = {"f16": np.arange(2**16, dtype="u2").view("f2"), "f32": np.concatenate(singles)}
    found = {}
    for kind, values in inputs.items():
        half = ".l" if kind == "f16" else ""
        lines = "\n".join(f"v_{name}_{kind} v{1 + n}{half}, v0{half}" for n, name in enumerate(FUNCTIONS))
        bits = f"u{values.itemsize}"
        found[kind] = values, apply(lines, values.view(bits)[:, None])[:, 1:].astype(bits).view(values.dtype)
    return found


@pytest.mark.parametrize("kind", ["f16", "f32"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_transcendental_is_numpys_double_rounded_once(results, name, kind):
    values, columns = results[kind]
    with np.errstate(all="ignore"):
        expected = flushed(FUNCTIONS[name](flushed(values.astype(np.float64)))).astype(values.dtype)
    assert_array_equal(columns[:, list(FUNCTIONS).index(name)], expected)


@pytest.mark.parametrize(
    ("line", "a", "b", "expected"),
    [
        ("v_add_f32 v0, v0, v1", 0x7F800001, 0xFFC00002, 0x7FC00001),
        ("v_mul_f32 v0, v0, v1", 0x3F800000, 0xFF800002, 0xFFC00002),
        ("v_sub_f32 v0, v0, v1", 0x7F800000, 0x7F800000, 0xFFC00000),
        ("v_add_f16 v0.l, v0.l, v1.l", 0x3C00, 0x7C05, 0x7E05),
    ],
)
def test_a_nan_is_the_first_nan_source_made_quiet_or_else_the_default(line, a, b, expected):
    assert apply(line, np.uint32([[a, b]]))[0, 0] == expected
