"""Arithmetic on what a 32-bit register may hold, worked out for every lane of every wave in a workgroup."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

import numpy as np

Lanes = np.ndarray[Any, Any]  # Waves by lanes, as uint64. An axis on which nothing differs has length 1.

WORD = 1 << 32
MASK = WORD - 1
FAR = 1 << 30  # Triton aims a masked-off copy this far outside LDS, and further.
_CACHED = 1 << 11  # Unrolled loops repeat the same few sums.


class Range:
    """Values from `low` to `high` that differ from `low` by multiples of `step`; or else the constant `stray`."""

    __slots__ = ("_key", "exact", "high", "low", "step", "stray")

    def __init__(self, low: Lanes, high: Lanes | None = None, step: int = 1, stray: int | None = None) -> None:
        single = high is None or bool((low == high).all())
        self.low = low
        self.high = low if single or high is None else high
        self.step = WORD if single else step
        self.stray = stray
        self.exact = single and stray is None
        self._key = (low.shape, low.tobytes(), b"" if single else self.high.tobytes(), self.step, stray)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Range) and self._key == other._key

    @property
    def number(self) -> int | None:
        """The value, where it is the same everywhere."""
        return int(self.low.item()) if self.exact and self.low.size == 1 else None


def lanes(values: Any) -> Lanes:
    return np.array(values, dtype=np.uint64, ndmin=2)


@lru_cache(_CACHED)
def constant(value: int) -> Range:
    return Range(lanes(value & MASK))


def between(low: int, high: int) -> Range:
    return Range(lanes(low), lanes(high))


ANY = between(0, MASK)
EITHER = between(0, 1)


def _lowest_bit(values: Lanes) -> int:
    bits = int(np.bitwise_or.reduce(values, axis=None)) | WORD
    return bits & -bits


def _any_multiple(low: Lanes, step: int) -> Range:
    residue = low & (step - 1)
    return Range(residue, residue + (WORD - step), step) if step > 1 else ANY


def _wrapped(low: Lanes, high: Lanes, step: int) -> Range:
    if (low >> 32 == high >> 32).all():
        return Range(low & MASK, high & MASK, step)
    return _any_multiple(low, step)


def plain(value: Range) -> Range:
    """With its stray constant folded in."""
    if value.stray is None:
        return value
    return _hull(Range(value.low, value.high, value.step), constant(value.stray))


def _hull(a: Range, b: Range) -> Range:
    step = min(a.step, b.step, _lowest_bit(a.low ^ b.low))
    return Range(np.minimum(a.low, b.low), np.maximum(a.high, b.high), step)


def _binary(operation: Callable[[Range, Range], Range]) -> Callable[[Range, Range], Range]:
    @lru_cache(_CACHED)
    @wraps(operation)
    def cached(a: Range, b: Range) -> Range:
        return operation(plain(a), plain(b))

    return cached


@lru_cache(_CACHED)
def join(a: Range, b: Range) -> Range:
    if a == b or ANY in (a, b):
        return a if a == b else ANY
    for near, far in ((a, b), (b, a)):
        if (far.number or 0) >= FAR and near.stray in (None, far.number) and near.high.max() < FAR:
            return Range(near.low, near.high, near.step, far.number)
    if None in (a.stray, b.stray) or a.stray == b.stray:
        hull = _hull(a, b)
        return Range(hull.low, hull.high, hull.step, b.stray if a.stray is None else a.stray)
    return _hull(plain(a), plain(b))


def widen(old: Range, new: Range) -> Range:
    """A join that gives up on the bounds, so that a loop's counter converges. Its low bits stay known."""
    joined = join(old, new)
    if joined == old or ((joined.low == old.low).all() and (joined.high == old.high).all()):
        return joined
    joined = plain(joined)
    return _any_multiple(joined.low, joined.step)


def select(chosen: Any, a: Range, b: Range) -> Range:
    """`a` in the chosen lanes, and `b` in the others."""
    a, b = plain(a), plain(b)
    return Range(np.where(chosen, a.low, b.low), np.where(chosen, a.high, b.high), min(a.step, b.step))


@lru_cache(_CACHED)
def add(a: Range, b: Range) -> Range:
    for one, other in ((a, b), (b, a)):
        if one.stray is not None and other.number is not None:
            near = add(Range(one.low, one.high, one.step), other)
            return Range(near.low, near.high, near.step, (one.stray + other.number) & MASK)
    a, b = plain(a), plain(b)
    return _wrapped(a.low + b.low, a.high + b.high, min(a.step, b.step))


@_binary
def subtract(a: Range, b: Range) -> Range:
    highest = b.high - (b.high - b.low) % b.step
    return _wrapped(a.low + WORD - highest, a.high + WORD - b.low, min(a.step, b.step))


@_binary
def multiply(a: Range, b: Range) -> Range:
    step = min(a.step * _lowest_bit(b.low), b.step * _lowest_bit(a.low), a.step * b.step, WORD)
    return _wrapped(a.low * b.low, a.high * b.high, step)


@_binary
def multiply_high(a: Range, b: Range) -> Range:
    return Range((a.low * b.low) >> 32, (a.high * b.high) >> 32)


@_binary
def shift_left(a: Range, count: Range) -> Range:
    return multiply(a, Range(lanes(1) << (count.low & 31))) if count.exact else ANY


@_binary
def shift_right(a: Range, count: Range) -> Range:
    if not count.exact:
        return ANY
    bits = count.low & 31
    return Range(a.low >> bits, a.high >> bits, max(a.step >> int(bits.max()), 1))


@_binary
def minimum(a: Range, b: Range) -> Range:
    return Range(np.minimum(a.low, b.low), np.minimum(a.high, b.high))


@_binary
def maximum(a: Range, b: Range) -> Range:
    return Range(np.maximum(a.low, b.low), np.maximum(a.high, b.high))


def _bits(value: Range) -> tuple[Lanes, Lanes]:
    """The bits that are surely set, and those that may be."""
    if value.exact:
        return value.low, value.low
    unknown: Lanes = value.low ^ value.high
    for shift in (1, 2, 4, 8, 16):
        unknown = unknown | (unknown >> shift)
    unknown = unknown & (WORD - value.step)
    return value.low & ~unknown, value.low | unknown


def _from_bits(sure: Lanes, maybe: Lanes) -> Range:
    return Range(sure, maybe, _lowest_bit(sure ^ maybe))


@_binary
def bit_and(a: Range, b: Range) -> Range:
    (a_sure, a_maybe), (b_sure, b_maybe) = _bits(a), _bits(b)
    return _from_bits(a_sure & b_sure, a_maybe & b_maybe)


@_binary
def bit_or(a: Range, b: Range) -> Range:
    (a_sure, a_maybe), (b_sure, b_maybe) = _bits(a), _bits(b)
    return _from_bits(a_sure | b_sure, a_maybe | b_maybe)


@_binary
def bit_xor(a: Range, b: Range) -> Range:
    (a_sure, a_maybe), (b_sure, b_maybe) = _bits(a), _bits(b)
    unknown = (a_sure ^ a_maybe) | (b_sure ^ b_maybe)
    return _from_bits((a_sure ^ b_sure) & ~unknown, (a_sure ^ b_sure) | unknown)


def bit_not(a: Range) -> Range:
    return bit_xor(a, constant(MASK))


@_binary
def less(a: Range, b: Range) -> Range:
    return Range(lanes(a.high < b.low), lanes(a.low < b.high))


@_binary
def equal(a: Range, b: Range) -> Range:
    congruent = ((a.low ^ b.low) & (min(a.step, b.step) - 1)) == 0
    sure = (a.low == b.high) & (a.high == b.low)
    return Range(lanes(sure), lanes(congruent & (a.low <= b.high) & (b.low <= a.high)))
