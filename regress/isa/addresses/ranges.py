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

    __slots__ = ("_hash", "_key", "exact", "high", "low", "number", "step", "stray", "users")

    def __init__(
        self, low: Lanes, high: Lanes | None = None, step: int = 1, stray: int | None = None, users: Any = None
    ) -> None:
        single = high is None or bool((low == high).all())
        self.low = low
        self.high = low if single or high is None else high
        self.step = WORD if single else step
        self.stray = stray
        self.users = users  # Where it is known, the mask of the lanes that do not hold `stray`. Arithmetic drops it.
        self.exact = single and stray is None
        self.number = int(low.item()) if self.exact and low.size == 1 else None  # Where it is the same everywhere.
        self._key = (low.shape, low.tobytes(), b"" if single else self.high.tobytes(), self.step, stray, users)
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Range) and self._key == other._key


def lanes(values: Any) -> Lanes:
    return np.array(values, dtype=np.uint64, ndmin=2)


@lru_cache(_CACHED)
def constant(value: int) -> Range:
    return Range(lanes(value & MASK))


def between(low: int, high: int) -> Range:
    return Range(lanes(low), lanes(high))


@lru_cache(_CACHED)
def multiples(step: int, most: int) -> Range:
    """From 0 on."""
    return Range(lanes(0), lanes(most - most % step), step)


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
    if (joined.low >> 16 == joined.high >> 16).all() and joined.low.min() >> 16 and joined.step < 1 << 16:
        low = joined.low & (0xFFFF_0000 | (joined.step - 1))  # A descriptor's constant field, above one that varies.
        return Range(low, low + ((1 << 16) - joined.step), joined.step)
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


@lru_cache(_CACHED)
def possible_bits(value: Range) -> int:
    """The bits that may be set in any lane."""
    return int(np.bitwise_or.reduce(_bits(plain(value))[1], axis=None))


@_binary
def bit_and(a: Range, b: Range) -> Range:
    if b.number is not None and not possible_bits(a) & ~b.number:
        return a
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


@lru_cache(_CACHED)
def reverse_bits(value: Range) -> Range:
    sure, maybe = (sum(((bits >> n) & 1) << (31 - n) for n in range(32)) for bits in _bits(plain(value)))
    return _from_bits(lanes(sure), lanes(maybe))


@_binary
def less(a: Range, b: Range) -> Range:
    return Range(lanes(a.high < b.low), lanes(a.low < b.high))


@_binary
def equal(a: Range, b: Range) -> Range:
    congruent = ((a.low ^ b.low) & (min(a.step, b.step) - 1)) == 0
    sure = (a.low == b.high) & (a.high == b.low)
    return Range(lanes(sure), lanes(congruent & (a.low <= b.high) & (b.low <= a.high)))


def _signed(operation: Callable[[Range, Range], Range], is_order: bool = False) -> Callable[[Range, Range], Range]:
    """Adding the sign bit turns the signed order into the unsigned one."""

    def apply(a: Range, b: Range) -> Range:
        result = operation(add(a, _SIGN), add(b, _SIGN))
        return result if is_order else add(result, _SIGN)

    return apply


def _shift_right_signed(value: Range, count: Range) -> Range:
    return subtract(shift_right(add(value, _SIGN), count), shift_right(_SIGN, count))


def _multiply_high_signed(a: Range, b: Range) -> Range:
    """A negative factor is 2**32 less than it is as an unsigned one."""
    a_sign, b_sign = (shift_right(each, constant(31)) for each in (a, b))
    return subtract(multiply_high(a, b), add(multiply(a_sign, b), multiply(b_sign, a)))


_SIGN = constant(1 << 31)
OPERATIONS: dict[str, Callable[[Range, Range], Range]] = {
    "add": add,
    "subtract": subtract,
    "multiply": multiply,
    "multiply_high": multiply_high,
    "multiply_high_signed": _multiply_high_signed,
    "shift_left": shift_left,
    "shift_right": shift_right,
    "shift_right_signed": _shift_right_signed,
    "and": bit_and,
    "or": bit_or,
    "xor": bit_xor,
    "minimum": minimum,
    "maximum": maximum,
    "minimum_signed": _signed(minimum),
    "maximum_signed": _signed(maximum),
    "equal": equal,
    "less": less,
    "less_signed": _signed(less, is_order=True),
}
COMMUTATIVE = {name for name in OPERATIONS if not name.startswith(("subtract", "shift", "less"))}


@lru_cache(1 << 8)
def pack(truth: Range, wave_size: int) -> list[Range]:
    """A lane mask, one range for each of its dwords."""
    if not truth.exact:
        return [ANY] * (wave_size // 32)
    bits = np.broadcast_to(truth.low, (len(truth.low), wave_size)).reshape(len(truth.low), -1, 32)
    words = (bits << lanes(range(32))).sum(axis=2, dtype=np.uint64)
    return [Range(words[:, half : half + 1]) for half in range(wave_size // 32)]


@lru_cache(1 << 8)
def unpack(*words: Range) -> Range:
    """1 in the lanes of a mask, and 0 in the others."""
    words = tuple(map(plain, words))
    bits = [[(each >> lanes(range(32))) & 1 for each in _bits(word)] for word in words]
    sure, maybe = (np.concatenate(np.broadcast_arrays(*halves), axis=1) for halves in zip(*bits, strict=True))
    return constant(1) if sure.all() else EITHER if maybe.all() and not sure.any() else Range(sure, maybe)


@lru_cache(1 << 8)
def from_lane(value: Range, lane: int | None) -> Range:
    """What each wave has in that lane, or in some lane."""
    value = plain(value)
    low, high = np.broadcast_arrays(value.low, value.high)
    if lane is None:
        return Range(low.min(axis=1, keepdims=True), high.max(axis=1, keepdims=True))
    column = [min(lane, low.shape[1] - 1)]
    return Range(low[:, column], high[:, column], value.step)
