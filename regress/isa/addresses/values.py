"""What a register holds: a part that is known lane by lane, plus multiples of unknown integers.

The unknowns are arguments, loaded values, the turns that a loop has made, and what is computed from those. They are
taken to be small enough that the kernel's arithmetic on them does not overflow.
"""

from __future__ import annotations

from functools import lru_cache
from math import gcd
from typing import NamedTuple

from regress.isa.addresses import ranges as r
from regress.isa.addresses.ranges import ANY, Range

Bounds = tuple[int, int]
INT32: Bounds = (-(1 << 31), (1 << 31) - 1)
SMALL = 1 << 16  # A sum is taken not to overflow if it cannot while every unknown is within this of 0.
ZERO = r.constant(0)


class Site(NamedTuple):
    """Where an unknown arises."""

    block: int
    position: int  # `LOOP_HEAD` for what a loop carries.
    part: int  # Among those of one instruction. At a loop's head, the register or `TURNS`.


LOOP_HEAD = TURNS = -1


class Symbol:
    """An unknown signed integer that is the same in all lanes of a wave. `Algebra` makes one object for each."""

    __slots__ = ("block", "depth", "in_loop", "operands", "operation", "order", "per_wave", "site")

    def __init__(self, operation: str, operands: tuple[Value, ...], site: Site | None, order: int) -> None:
        self.operation = operation  # "input", "turns", "slot", "quotient", or one of `ranges.OPERATIONS`.
        self.operands = operands
        self.site = site
        self.order = order
        parts = [symbol for operand in operands for symbol, _ in operand.terms]
        self.block: int = max((part.block for part in parts), default=site.block if site else 0)  # Of its last input.
        self.depth: int = max((part.depth + 1 for part in parts), default=0)
        self.in_loop: bool = any(part.in_loop for part in parts)
        self.per_wave: bool = any(part.per_wave for part in parts)


Terms = tuple[tuple[Symbol, int], ...]  # Each symbol with its coefficient, in the order of `Symbol.order`.


class Value(NamedTuple):
    """The sum of the three parts, modulo 2**32. Exact `lanes` are 0 in the first lane, so that equal values are ==."""

    lanes: Range
    offset: int = 0
    terms: Terms = ()

    @property
    def uniform(self) -> bool:
        return self.lanes is ZERO

    @property
    def number(self) -> int | None:
        return self.offset if self.lanes is ZERO and not self.terms else None

    @property
    def base(self) -> Range:
        """Without the terms."""
        return r.add(self.lanes, r.constant(self.offset)) if self.offset else self.lanes

    def depends_on(self, loop: range) -> bool:
        """Whether it has an unknown that arises in that loop."""
        return any(symbol.block >= loop.start for symbol, _ in self.terms)


UNKNOWN = Value(ANY)


class Infeasible(Exception):
    """The facts contradict each other, so no wave takes this path."""


def signed(number: int) -> int:
    return ((number + (1 << 31)) & r.MASK) - (1 << 31)


@lru_cache(1 << 12)
def number(value: int) -> Value:
    return Value(ZERO, signed(value))


@lru_cache(1 << 12)
def from_range(value: Range) -> Value:
    if not value.exact:
        return UNKNOWN if value == ANY else Value(value)
    first = int(value.low[0, 0])
    if (value.low == first).all():
        return number(first)
    return Value(r.subtract(value, r.constant(first)), signed(first))


def add(a: Value, b: Value) -> Value:
    terms = _merged(a.terms, b.terms) if a.terms and b.terms else a.terms or b.terms
    if a.lanes is ZERO or b.lanes is ZERO:
        lanes, offset = b.lanes if a.lanes is ZERO else a.lanes, signed(a.offset + b.offset)
    else:
        lanes, offset, _ = from_range(r.add(a.base, b.base))
    return UNKNOWN if lanes is ANY else Value(lanes, offset, terms)


def scaled(value: Value, factor: int) -> Value:
    terms = tuple((symbol, signed(count * factor)) for symbol, count in value.terms if (count * factor) & r.MASK)
    if value.lanes is ZERO:
        return Value(ZERO, signed(value.offset * factor), terms)
    product = r.multiply(value.base, r.constant(abs(factor)))
    return add(from_range(product if factor > 0 else r.subtract(ZERO, product)), Value(ZERO, 0, terms))


def subtract(a: Value, b: Value) -> Value:
    if b.lanes is ZERO:
        return add(a, scaled(b, -1))
    return add(from_range(r.subtract(a.base, b.base)), subtract(Value(ZERO, 0, a.terms), Value(ZERO, 0, b.terms)))


def _merged(one: Terms, other: Terms) -> Terms:
    counts = dict(one)
    for symbol, count in other:
        counts[symbol] = signed(counts.get(symbol, 0) + count)
    return tuple(sorted((term for term in counts.items() if term[1]), key=lambda term: term[0].order))


def common_factor(terms: Terms) -> int:
    return gcd(*(count for _, count in terms))


def alignment(terms: Terms) -> int:
    """The largest power of two that divides every coefficient."""
    factor = common_factor(terms) | r.WORD
    return factor & -factor
