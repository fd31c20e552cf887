import ml_dtypes
import numpy as np
import pytest

from regress.sim.number_formats import FORMATS, pack, unpack
from tests.matrix.snippets import TYPES

SIGNED = {name: dtype for name, dtype in TYPES.items() if name != "f32"}


def every_value(dtype):
    codes = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=f"u{np.dtype(dtype).itemsize}")
    return codes.astype(np.uint32), codes.view(dtype).astype(np.float32)


@pytest.mark.parametrize(("name", "dtype"), [*SIGNED.items(), ("e8m0", ml_dtypes.float8_e8m0fnu)])
def test_every_code_has_the_value_that_ml_dtypes_gives_it(name, dtype):
    codes, values = every_value(dtype)
    np.testing.assert_array_equal(FORMATS[name].decode(codes), values)


@pytest.mark.parametrize(("name", "dtype"), SIGNED.items())
def test_rounding_agrees_with_ml_dtypes_at_and_beside_every_tie(name, dtype):
    values = every_value(dtype)[1]
    finite = np.unique(values[np.isfinite(values)])
    ties = np.append(finite[:-1] / 2 + finite[1:] / 2, finite[-1] + (finite[-1] - finite[-2]) / 2)
    edges = np.float32([-0.0, np.inf, -np.inf, 3.4e38])
    inputs = np.concatenate([finite, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), edges])
    with np.errstate(over="ignore"):
        expected = inputs.astype(dtype).view(f"u{np.dtype(dtype).itemsize}")
    np.testing.assert_array_equal(FORMATS[name].encode(inputs), expected)


@pytest.mark.parametrize("width", [4, 6, 8, 16, 32])
def test_a_lanes_registers_are_one_little_endian_number(width):
    registers = np.random.default_rng(0).integers(0, 2**32, (6, 32), np.uint32)
    elements = unpack(registers, width)
    for lane in range(32):
        number = int.from_bytes(registers[:, lane].tobytes(), "little")
        assert list(elements[:, lane]) == [number >> bit & 2**width - 1 for bit in range(0, 192, width)]
    np.testing.assert_array_equal(pack(elements, width), registers)
