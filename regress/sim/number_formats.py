"""The number formats of the matrix and microscale instructions, and how registers pack them.

They are worked out from their bit fields, not taken from ml_dtypes, so that references written
with ml_dtypes check them.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]
Floats = NDArray[np.float32]


def unpack(registers: Words, width: int) -> Words:
    """From [register, lane] to [element, lane]. A lane's registers are one little-endian bit string."""
    if width == 6:
        first, second, third = unpack(registers, 8).reshape(-1, 3, registers.shape[1]).swapaxes(0, 1)
        return _split(np.asarray(first | second << 8 | third << 16, np.uint32), 6, 4)
    return _split(registers, width, 32 // width)


def pack(elements: Words, width: int) -> Words:
    """The inverse of `unpack`."""
    if width == 6:
        return pack(_split(_join(elements, 6, 4), 8, 3), 8)
    return _join(elements, width, 32 // width)


def _split(words: Words, width: int, count: int) -> Words:
    shifts = np.arange(0, count * width, width, dtype=np.uint32)[:, None]
    return (words[:, None] >> shifts & np.uint32((1 << width) - 1)).reshape(-1, words.shape[1])


def _join(elements: Words, width: int, count: int) -> Words:
    shifts = np.arange(0, count * width, width, dtype=np.uint32)[:, None]
    return np.asarray((elements.reshape(-1, count, elements.shape[1]) << shifts).sum(1, np.uint32))


class NumberFormat:
    """A float with IEEE's subnormals. The `specials` highest codes are NaN, the first perhaps infinity."""

    def __init__(
        self,
        exponent_bits: int,
        mantissa_bits: int,
        *,
        specials: int = 0,
        infinity: bool = False,
        signed: bool = True,
    ) -> None:
        self.width = signed + exponent_bits + mantissa_bits
        self._mantissa_bits = mantissa_bits
        self._bias = (1 << exponent_bits - 1) - 1
        self._sign = 1 << exponent_bits + mantissa_bits
        self._largest = self._sign - 1 - specials
        self._has_nan = specials > 0
        self._has_infinity = infinity

    @cached_property
    def _magnitudes(self) -> NDArray[np.float64]:
        """The value of each positive code, as if none were special, and of one code more."""
        exponent, mantissa = np.divmod(np.arange(self._sign + 1), 1 << self._mantissa_bits)
        significand = (exponent > 0) + mantissa / (1 << self._mantissa_bits)
        return np.asarray(significand * 2.0 ** (np.maximum(exponent, 1) - self._bias))

    @cached_property
    def _values(self) -> Floats:
        values = np.full(self._sign, np.nan, np.float32)
        values[: self._largest + 1] = self._magnitudes[: self._largest + 1]
        if self._has_infinity:
            values[self._largest + 1] = np.inf
        return np.concatenate([values, -values])

    @cached_property
    def _midpoints(self) -> NDArray[np.float64]:
        """Where rounding moves on to the next code. A tie goes to the even one."""
        midpoints = (self._magnitudes[: self._largest + 1] + self._magnitudes[1 : self._largest + 2]) / 2
        midpoints[1::2] = np.nextafter(midpoints[1::2], 0)
        return midpoints

    def decode(self, codes: Words) -> Floats:
        return self._values.take(codes)

    def encode(self, values: NDArray[np.floating], *, saturate: bool = False) -> Words:
        """Rounds to nearest even.

        Overflow gives infinity, or NaN in a format without one. With `saturate`, or in a format with
        neither, it gives the largest number; but an infinity stays one wherever it can.
        """
        codes = np.searchsorted(self._midpoints, np.abs(values))
        if saturate or not self._has_nan:
            codes = np.where(self._has_infinity & np.isinf(values), codes, np.minimum(codes, self._largest))
        if self._has_nan:
            codes = np.where(np.isnan(values), self._sign - 1, codes)
        return np.asarray(codes + self._sign * np.signbit(values), np.uint32)


class _Float32(NumberFormat):
    """Too wide for tables."""

    def decode(self, codes: Words) -> Floats:
        return codes.view(np.float32)

    def encode(self, values: NDArray[np.floating], *, saturate: bool = False) -> Words:
        return values.astype(np.float32).view(np.uint32)


class _PowerOfTwo(NumberFormat):
    """E8M0 has no zero: its lowest code is 2^-127."""

    @cached_property
    def _magnitudes(self) -> NDArray[np.float64]:
        return np.asarray(2.0 ** (np.arange(self._sign + 1) - self._bias), np.float64)


FORMATS = {
    "f32": _Float32(8, 23),
    "f16": NumberFormat(5, 10, specials=1 << 10, infinity=True),
    "bf16": NumberFormat(8, 7, specials=1 << 7, infinity=True),
    "fp8": NumberFormat(4, 3, specials=1),
    "bf8": NumberFormat(5, 2, specials=1 << 2, infinity=True),
    "fp6": NumberFormat(2, 3),
    "bf6": NumberFormat(3, 2),
    "fp4": NumberFormat(2, 1),
    "e5m3": NumberFormat(5, 3, specials=1, signed=False),
    "e8m0": _PowerOfTwo(8, 0, specials=1, signed=False),
}
