"""Arithmetic on values with unknowns in them.

A ring's index is a remainder of an unknown: `i % 3`, or `(n - 1) & 3`. It becomes a number once the unknown is written
as `3 * q + 1`, and so on for each remainder. An operation that needs this makes a request, and the next pass over the
kernel follows a path for each remainder.
"""

from collections.abc import Mapping
from enum import IntEnum
from math import gcd, lcm

from regress.isa.addresses import ranges as r
from regress.isa.addresses import values as v
from regress.isa.addresses.facts import Facts
from regress.isa.addresses.values import ZERO, Site, Symbol, Value, number

MAX_RING = 8  # The most cases that one operation may ask for.
_MAX_DEPTH = 24  # A longer chain of operations is forgotten.
_COUNTING = ("turns", "slot")


class Purpose(IntEnum):
    """What an instruction's result is needed for."""

    DESCRIPTOR = 0  # Only some fields of it, so unknowns are not kept.
    BRANCH = 1
    ADDRESS = 2


class Algebra:
    """`start` says which instruction is being evaluated. `facts` are those of the current path."""

    def __init__(self) -> None:
        self.facts = Facts({})
        self._requests: dict[Symbol, int] = {}  # Into how many more cases each unknown should be split.
        self.remainders: Mapping[Site, tuple[int, int]] = {}  # The divisor and the remainder on the current path.
        self._symbols: dict[tuple[object, ...], Symbol] = {}
        self._point: tuple[int, int] | None = None
        self._made = 0
        self._purpose = Purpose.DESCRIPTOR

    def start(self, point: tuple[int, int] | None, purpose: Purpose) -> None:
        self._point, self._purpose, self._made = point, purpose, 0

    def apply(self, operation: str, a: Value, b: Value) -> Value:
        if operation == "add":
            return v.add(a, b)
        if operation == "subtract":
            return v.subtract(a, b)
        if a.number is not None and operation in r.COMMUTATIVE:
            a, b = b, a
        if b.number is not None and operation in ("multiply", "shift_left"):
            return v.scaled(a, b.offset if operation == "multiply" else 1 << (b.offset & 31))
        if a.terms or b.terms:
            if (result := self._simplified(operation, a, b)) is not None:
                return result
            if a.uniform and b.uniform and all(symbol.depth < _MAX_DEPTH for symbol, _ in a.terms + b.terms):
                return self._derived(operation, a, b)
        return v.from_range(r.OPERATIONS[operation](self.facts.to_range(a), self.facts.to_range(b)))

    def leaf(self, operation: str, site: Site, per_wave: bool, in_loop: bool) -> Value:
        symbol = self._symbol(operation, (), site, (operation, site, per_wave))
        symbol.per_wave, symbol.in_loop = per_wave, in_loop
        return Value(ZERO, 0, ((symbol, 1),))

    def input(self, per_wave: bool, in_loop: bool) -> Value:
        """A result of the current instruction about which nothing is known."""
        site = self._next_site()
        assert site is not None
        return self._split(self.leaf("input", site, per_wave, in_loop), site)

    def request(self, value: Value, divisor: int, any_unknown: bool) -> None:
        """Asks that the value's remainder be known in the next pass."""
        needs = [(symbol, divisor // gcd(divisor, count)) for symbol, count in value.terms]
        needs = [(symbol, cases) for symbol, cases in needs if cases > 1]
        if all(cases <= MAX_RING and (any_unknown or symbol.operation in _COUNTING) for symbol, cases in needs):
            for symbol, cases in needs:
                if symbol.site and (symbol.operation == "turns" or not symbol.per_wave):
                    self._requests[symbol] = lcm(self._requests.get(symbol, 1), cases)

    def requests(self) -> dict[Site, int]:
        """An unknown that is computed from a requested one is left out: it may be known once that one is split."""
        sites = {symbol.site for symbol in self._requests}
        waiting: set[Symbol] = set()
        for symbol in self._symbols.values():
            parts = [
                part
                for operand in symbol.operands
                for part, _ in operand.terms
                if part.site != symbol.site or part in waiting
            ]
            if any(part in waiting or part.site in sites for part in parts):
                waiting.add(symbol)
        requests: dict[Site, int] = {}
        for symbol, cases in self._requests.items():
            if symbol.site and symbol not in waiting:
                requests[symbol.site] = lcm(requests.get(symbol.site, 1), cases)
        return requests

    def resolved(self, value: Value, done: dict[Symbol, Value]) -> Value:
        """With what the facts now decide worked out. Raises `Infeasible` if they rule out a remainder."""
        result = Value(value.lanes, value.offset)
        for symbol, count in value.terms:
            if symbol not in done:
                done[symbol] = self._resolved_symbol(symbol, done)
            result = v.add(result, v.scaled(done[symbol], count))
        return result

    def _resolved_symbol(self, symbol: Symbol, done: dict[Symbol, Value]) -> Value:
        low, high = self.facts.of_symbol(symbol)
        if low == high:
            return number(low)
        itself = Value(ZERO, 0, ((symbol, 1),))
        if symbol.operation in ("minimum_signed", "maximum_signed", "multiply"):
            a, b = (self.resolved(operand, done) for operand in symbol.operands)
            if a.number is not None or b.number is not None or symbol.operation != "multiply":
                linear = symbol.operation == "multiply"
                result = self.apply("multiply", a, b) if linear else self._simplified(symbol.operation, a, b)
                return itself if result is None else result
        return itself

    def _next_site(self) -> Site | None:
        self._made += 1
        return Site(*self._point, self._made) if self._point else None

    def _symbol(
        self, operation: str, operands: tuple[Value, ...], site: Site | None, key: tuple[object, ...]
    ) -> Symbol:
        if key not in self._symbols:
            self._symbols[key] = Symbol(operation, operands, site, len(self._symbols))
        return self._symbols[key]

    def _derived(self, operation: str, a: Value, b: Value) -> Value:
        site = self._next_site()
        symbol = self._symbol(operation, (a, b), site, (operation, a, b))
        low, high = self.facts.of_symbol(symbol)
        if low == high:
            return number(low)
        value = Value(ZERO, 0, ((symbol, 1),))
        if operation == "and" and b.number and (step := b.offset & -b.offset) > 1 and step < 1 << 31:
            return v.scaled(self._split(self._quotient("quotient", value, step, 0, site), site), step)
        return self._split(value, site)

    def _split(self, value: Value, site: Site | None) -> Value:
        if site is None or site not in self.remainders or value.terms[0][0].per_wave:
            return value
        divisor, remainder = self.remainders[site]
        quotient = self._quotient("slot", value, divisor, remainder, site)
        low, high = self.facts.bounds(quotient)
        return v.add(v.scaled(number(low) if low == high else quotient, divisor), number(remainder))

    def _quotient(self, operation: str, value: Value, divisor: int, remainder: int, site: Site | None) -> Value:
        operands = value, number(divisor), number(remainder)
        return Value(ZERO, 0, ((self._symbol(operation, operands, site, (operation, operands)), 1),))

    def _simplified(self, operation: str, a: Value, b: Value) -> Value | None:
        """The result, where it is again a sum of the same unknowns."""
        if operation in ("minimum_signed", "maximum_signed", "minimum", "maximum") and a.uniform and b.uniform:
            less = "less_signed" if operation.endswith("signed") else "less"
            for lower, higher in ((a, b), (b, a)):
                if self.facts.of_operation(less, higher, lower) == (0, 0):
                    return lower if operation.startswith("minimum") else higher
        if operation in ("and", "or", "xor") and a.uniform and b.uniform:
            if a == b:
                return number(0) if operation == "xor" else a
            if v.add(a, b).number == -1:  # One is the other's complement.
                return number(0 if operation == "and" else -1)
        if operation in ("or", "xor"):
            return self._disjoint_bits(operation, a, b) or self._disjoint_bits(operation, b, a)
        if b.number is None:
            return None
        if operation == "and":
            return self._masked(a, b.offset & r.MASK)
        if not a.uniform or not self.facts.fits(a):
            return None
        is_signed = operation.endswith("signed")
        if operation.startswith("shift_right"):
            return self._shifted(a, b.offset & 31, is_signed)
        if operation.startswith("multiply_high"):
            return self._divided(a, b.offset if is_signed else b.offset & r.MASK, is_signed)
        return None

    def _ask(self, value: Value, divisor: int, is_remainder: bool = False) -> None:
        """Only a remainder in an address is worth splitting an unknown that is not split already."""
        if self._point:
            self.request(value, divisor, any_unknown=is_remainder and self._purpose is Purpose.ADDRESS)

    def _disjoint_bits(self, operation: str, a: Value, b: Value) -> Value | None:
        if b.number == -1:
            return b if operation == "or" else v.subtract(b, a)
        low_bits = r.plain(self.facts.to_range(b))
        if a.terms and not b.terms and int(low_bits.high.max()) < v.alignment(a.terms):
            return v.add(v.from_range(r.OPERATIONS[operation](a.base, low_bits)), Value(ZERO, 0, a.terms))
        if not r.possible_bits(self.facts.to_range(a)) & r.possible_bits(low_bits):
            return v.add(a, b)
        if b.number is not None:
            self._ask(a, 1 << (b.offset & r.MASK).bit_length())
        return None

    def _masked(self, value: Value, mask: int) -> Value | None:
        used = r.possible_bits(self.facts.to_range(value))
        # The unknowns pass through a mask that keeps all their bits, and vanish under one that keeps none.
        kept, dropped = (1 << (used & ~mask).bit_length()), 1 << (used & mask).bit_length()
        if min(kept, dropped) > v.alignment(value.terms):
            self._ask(value, min(kept, dropped), is_remainder=dropped <= kept)
            return None
        if dropped <= kept:
            return v.from_range(r.bit_and(value.base, r.constant(mask & (dropped - 1))))
        return v.add(v.from_range(r.bit_and(value.base, r.constant(mask | -kept))), Value(ZERO, 0, value.terms))

    def _shifted(self, value: Value, count: int, is_signed: bool) -> Value | None:
        if v.alignment(value.terms) < 1 << count:
            self._ask(value, 1 << count)
        elif is_signed or self.facts.bounds(value)[0] >= 0:
            return Value(ZERO, value.offset >> count, tuple((symbol, each >> count) for symbol, each in value.terms))
        return None

    def _divided(self, value: Value, reciprocal: int, is_signed: bool) -> Value | None:
        """The high half of a product with 2**32 or more over a divisor, which is how compilers divide."""
        divisors = (d for d in range(2, 2 * MAX_RING) if abs(v.signed(d * reciprocal)) <= d and d & 1)
        if (divisor := next(divisors, None)) is None or abs(reciprocal) < v.SMALL:
            return None
        if v.common_factor(value.terms) % divisor:
            self._ask(value, divisor, is_remainder=True)
            return None
        errors = tuple((symbol, v.signed(count * reciprocal)) for symbol, count in value.terms)
        low, high = self.facts.small_bounds(Value(ZERO, value.offset * reciprocal, errors))
        if low >> 32 != high >> 32 or (not is_signed and self.facts.bounds(value)[0] < 0):
            return None
        whole = ((symbol, (count * reciprocal + (1 << 31)) >> 32) for symbol, count in value.terms)
        return Value(ZERO, low >> 32, tuple(term for term in whole if term[1]))
