"""What the branches on a path have shown about the unknowns."""

from __future__ import annotations

from contextlib import suppress

from regress.isa.addresses import ranges as r
from regress.isa.addresses.ranges import Range
from regress.isa.addresses.values import (
    INT32,
    SMALL,
    ZERO,
    Bounds,
    Infeasible,
    Symbol,
    Terms,
    Value,
    alignment,
    common_factor,
    signed,
    subtract,
)

MAX_FACTS = 48  # The oldest is forgotten, which keeps the analysis linear.
_EITHER: Bounds = (0, 1)
_HUGE = 1 << 80


class Facts:
    """Bounds on sums of terms, as integers. It never changes. Its methods take uniform values, but for `to_range`."""

    def __init__(self, known: dict[Terms, Bounds]) -> None:
        self.known = known  # The coefficients have no common factor, and the first is positive.
        self._symbols: dict[Symbol, Bounds] = {}

    def bounds(self, value: Value) -> Bounds:
        """Of the sum as an integer, which is what the register holds only if `fits`."""
        low = high = 0
        for symbol, count in value.terms:
            least, most = _times(self.of_symbol(symbol), count)
            low, high = low + least, high + most
        if len(value.terms) > 1 and self.known:
            terms, factor = _normalised(value.terms)
            if terms in self.known:
                low, high = _meet((low, high), _times(self.known[terms], factor))
        return low + value.offset, high + value.offset

    def small_bounds(self, value: Value) -> Bounds:
        """The bounds while every unknown is small."""
        low = high = value.offset
        for symbol, count in value.terms:
            least, most = self.of_symbol(symbol)
            least = max(least, min(most, 0) - SMALL)
            least, most = _times((least, min(most, max(least, 0) + SMALL)), count)
            low, high = low + least, high + most
        return low, high

    def fits(self, value: Value) -> bool:
        """Whether the sum is taken not to overflow a signed register."""
        low, high = self.small_bounds(value)
        return INT32[0] <= low and high <= INT32[1]

    def signed_bounds(self, value: Value) -> Bounds:
        return _meet(self.bounds(value), INT32) if self.fits(value) else INT32

    def to_range(self, value: Value) -> Range:
        """Forgets the unknowns."""
        if not value.terms:
            return value.base
        uniform = Value(ZERO, value.offset, value.terms)
        low, high = self.bounds(uniform)
        if self.fits(uniform):
            low, high = max(low, INT32[0]), min(high, INT32[1])
        step = alignment(value.terms)
        low += (value.offset - low) % step
        return r.add(Value(value.lanes, low).base, r.multiples(step, min(max(high - low, 0), r.MASK)))

    def of_symbol(self, symbol: Symbol) -> Bounds:
        if (bounds := self._symbols.get(symbol)) is None:
            bounds = _meet(self._by_definition(symbol), self.known.get(((symbol, 1),), INT32))
            self._symbols[symbol] = bounds
        return bounds

    def _by_definition(self, symbol: Symbol) -> Bounds:
        if not symbol.operands:
            return (0, INT32[1]) if symbol.operation == "turns" else INT32
        return self.of_operation(symbol.operation, *symbol.operands)

    def of_operation(self, operation: str, a: Value, b: Value, remainder: Value | None = None) -> Bounds:
        (a_low, a_high), (b_low, b_high) = self.signed_bounds(a), self.signed_bounds(b)
        if remainder is not None:  # The quotient of a division that is known to leave this remainder.
            return -((remainder.offset - a_low) // b_low), (a_high - remainder.offset) // b_low
        if operation == "equal":
            return self._equal(subtract(a, b))
        if operation == "less_signed" or (operation == "less" and min(a_low, b_low) >= 0):
            low, high = self._difference(a, b)
            return int(high < 0), int(low < 0)
        if operation in ("minimum_signed", "maximum_signed"):
            pick = min if operation == "minimum_signed" else max
            return pick(a_low, b_low), pick(a_high, b_high)
        if operation == "shift_right_signed" and b_low == b_high:
            return a_low >> (b_low & 31), a_high >> (b_low & 31)
        if operation in ("and", "or", "xor") and min(a_low, b_low) >= -1 and max(a_high, b_high) <= 0:
            return -1, 0  # Both are masks of all lanes or none.
        result = r.plain(r.OPERATIONS[operation](self.to_range(a), self.to_range(b)))
        low, high = signed(int(result.low.min())), signed(int(result.high.max()))
        return (low, high) if low <= high else INT32

    def _difference(self, a: Value, b: Value) -> Bounds:
        """Of the two as signed registers."""
        (a_low, a_high), (b_low, b_high) = self.signed_bounds(a), self.signed_bounds(b)
        bounds = a_low - b_high, a_high - b_low
        return _meet(bounds, self.bounds(subtract(a, b))) if self._comparable(a, b) else bounds

    def _comparable(self, a: Value, b: Value) -> bool:
        return self.fits(a) and self.fits(b) and self.fits(subtract(a, b))

    def _equal(self, difference: Value) -> Bounds:
        factor = common_factor(difference.terms) if self.fits(difference) else alignment(difference.terms)
        low, high = self.signed_bounds(difference)
        if low > 0 or high < 0 or (factor and difference.offset % factor):
            return 0, 0
        return (1, 1) if low == high else _EITHER

    def assuming(self, value: Value, nonzero: bool) -> Facts:
        if not nonzero:
            return self.within(value, 0, 0)
        low, high = self.bounds(value)
        return self.within(value, 1 if low == 0 else low, -1 if high == 0 else high) if 0 in (low, high) else self

    def within(self, value: Value, low: int, high: int) -> Facts:
        """Raises `Infeasible` if the value cannot be within those bounds."""
        if not self.fits(value):
            return self
        before = self.bounds(value)
        if (after := _meet(before, (low, high))) == before:
            return self
        terms, factor = _normalised(value.terms)
        least, most = _times((after[0] - value.offset, after[1] - value.offset), 1 if factor > 0 else -1)
        bounds = _meet((-(-least // abs(factor)), most // abs(factor)), (-_HUGE, _HUGE))
        others = [fact for fact in self.known.items() if fact[0] != terms]
        facts = Facts(dict([*others[1 - MAX_FACTS :], (terms, bounds)]))
        return facts._with_operands_of(terms[0][0], bounds) if len(terms) == 1 else facts

    def _with_operands_of(self, symbol: Symbol, bounds: Bounds) -> Facts:
        """Adds what a result's bounds say of its operands."""
        operation, is_zero, is_nonzero = symbol.operation, bounds == (0, 0), bounds[0] > 0 or bounds[1] < 0
        if len(symbol.operands) != 2 or not (is_zero or is_nonzero):
            return self
        a, b = symbol.operands
        if operation == "equal":
            return self.assuming(subtract(a, b), nonzero=is_zero)
        if (operation == "and" and is_nonzero) or (operation == "or" and is_zero):
            return self.assuming(a, is_nonzero).assuming(b, is_nonzero)
        facts = self
        if operation == "less" and self.signed_bounds(b)[0] >= 0:
            facts = self.within(a, 0, _HUGE) if is_nonzero else self
            operation = "less_signed" if facts.signed_bounds(a)[0] >= 0 else operation
        if operation == "less_signed" and facts._comparable(a, b):
            facts = facts.within(subtract(a, b), *((-_HUGE, -1) if is_nonzero else (0, _HUGE)))
            (a_low, a_high), (b_low, b_high) = facts.bounds(a), facts.bounds(b)
            if is_nonzero:
                return facts.within(a, -_HUGE, b_high - 1).within(b, a_low + 1, _HUGE)
            return facts.within(a, b_low, _HUGE).within(b, -_HUGE, a_high)
        return facts

    def joined(self, other: Facts, widening: bool) -> Facts:
        """What holds on both paths. Widening gives up a bound that moves, so that a loop converges."""
        if other is self:
            return self
        known = {}
        for terms, (low, high) in self.known.items():
            with suppress(Infeasible):
                least, most = other.bounds(Value(ZERO, 0, terms))
                if widening:
                    least, most = low if least >= low else -_HUGE, high if most <= high else _HUGE
                known[terms] = min(low, least), max(high, most)
        return self if known == self.known else Facts(known)


def _times(bounds: Bounds, factor: int) -> Bounds:
    return (bounds[0] * factor, bounds[1] * factor) if factor > 0 else (bounds[1] * factor, bounds[0] * factor)


def _meet(one: Bounds, other: Bounds) -> Bounds:
    low, high = max(one[0], other[0]), min(one[1], other[1])
    if low > high:
        raise Infeasible
    return low, high


def _normalised(terms: Terms) -> tuple[Terms, int]:
    factor = common_factor(terms) if terms[0][1] > 0 else -common_factor(terms)
    return tuple((symbol, count // factor) for symbol, count in terms), factor
