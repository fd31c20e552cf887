"""How registers carry over from one turn of a loop to the next.

The first turn is followed with the values that it really has. A register that has then moved by a constant is guessed
to be a counter, and is written as `start + step * period * turns`, where `turns` is an unknown. The body is followed
`period` times, and then joined with its own start, for `turns` one higher. A wrong guess cannot make that unsound: the
join then loses precision, and the next pass does without the guess.
"""

from dataclasses import dataclass, field
from math import lcm
from typing import NamedTuple

from regress.isa.addresses import values as v
from regress.isa.addresses.algebra import Algebra
from regress.isa.addresses.facts import Facts
from regress.isa.addresses.machine import Registers
from regress.isa.addresses.ranges import Range
from regress.isa.addresses.values import INT32, LOOP_HEAD, TURNS, ZERO, Site, Value, number

MAX_CASES = 48  # For one unknown: a ring's length, times the copies in a loop that the compiler has unrolled.
MAX_COUNTED_TURNS = 32  # Of a loop with a known length, whose counter is part of an address.
_MAX_PERIODS = 10  # A register that has not repeated after this many never will.


@dataclass
class Plan:
    """What the passes so far have learnt. Any plan is sound."""

    cases: dict[Site, int] = field(default_factory=dict)  # The divisor of an unknown, or the period of a loop.
    not_counters: set[Site] = field(default_factory=set)
    counted: set[int] = field(default_factory=set)  # The loops to follow turn by turn, by their first block.

    def extended(self, lessons: "Plan") -> "Plan":
        """In `lessons`, the cases are further factors."""
        cases = {site: self.cases.get(site, 1) * factor for site, factor in lessons.cases.items()}
        cases = self.cases | {site: count for site, count in cases.items() if count <= MAX_CASES}
        return Plan(cases, self.not_counters | lessons.not_counters, self.counted | lessons.counted)


class LoopProgress(NamedTuple):
    """A path's progress through one loop."""

    entry: int = 0  # Tells the ways into the loop apart.
    made: int = 0  # The turns since the loop, or its first phase, began.
    phase: int | None = None  # Within the period. None while the turns are followed one by one.
    start: Registers = {}  # At the head, in the previous turn; or once there is a phase, the counters in phase 0.
    may_have_left: bool = False  # Whether it has passed an exit that could not be decided.
    tired: bool = False  # Whether to give up on keeping its turns apart.


class State(NamedTuple):
    values: Registers
    masked: Registers
    facts: Facts
    waves: Range  # 1 for those that may get here.
    turns: dict[int, LoopProgress]  # For each loop that it is in, by the loop's first block.
    unsure: bool = False  # Whether it has passed a branch that only some waves take, and it is not known which.


class Loops:
    def __init__(self, algebra: Algebra, plan: Plan, lessons: Plan) -> None:
        self._algebra, self._plan, self._lessons = algebra, plan, lessons

    def enter(self, loop: range, state: State, entry: int) -> State:
        return state._replace(turns=state.turns | {loop.start: LoopProgress(entry, start=state.values)})

    def forget(self, loop: range, state: State) -> State:
        """For a back edge where turns are not kept apart: the loop's unknowns are about to get new values."""

        def without(registers: Registers) -> Registers:
            stale = {register: value for register, value in registers.items() if value.depends_on(loop)}
            return registers | {register: v.from_range(state.facts.to_range(stale[register])) for register in stale}

        known = {
            terms: bounds for terms, bounds in state.facts.known.items() if not Value(ZERO, 0, terms).depends_on(loop)
        }
        facts = state.facts if len(known) == len(state.facts.known) else Facts(known)
        return state._replace(values=without(state.values), masked=without(state.masked), facts=facts)

    def repeat(self, loop: range, state: State, followed: int, per_wave: bool) -> State:
        """The state at the head after a back edge. `followed` is the set of registers that may be counters."""
        site = Site(loop.start, LOOP_HEAD, TURNS)
        turns, period = self._algebra.leaf("turns", site, per_wave, True), self._plan.cases.get(site, 1)
        turn = state.turns.get(loop.start, LoopProgress(may_have_left=True))
        if turn.tired:
            return state
        state = self._with_fresh_unknowns(loop, state, turns, per_wave)
        count, values = turn.made + 1, state.values
        if turn.phase is None:
            if loop.start in self._plan.counted and not turn.may_have_left and count < MAX_COUNTED_TURNS:
                turn = LoopProgress(turn.entry, count, None, values)
            else:
                counters = self._guess_counters(loop, turn.start, values, followed, v.scaled(turns, period))
                state, turn = state._replace(values=values | counters), LoopProgress(turn.entry, 0, 0, counters)
        elif turn.phase + 1 < period:
            turn = turn._replace(made=count, phase=turn.phase + 1)
        else:
            state = self._next_period(loop, state, turn, turns)
            turn = turn._replace(made=count, phase=0, tired=count >= _MAX_PERIODS * period)
        return state._replace(turns=state.turns | {loop.start: turn})

    def _guess_counters(self, loop: range, before: Registers, now: Registers, followed: int, turns: Value) -> Registers:
        counters = {}
        for register in before.keys() & now.keys():
            old, new = before[register], now[register]
            is_candidate = (
                followed & (1 << register) and new.lanes.exact and (old.lanes, old.terms) == (new.lanes, new.terms)
            )
            if is_candidate and old != new and Site(loop.start, LOOP_HEAD, register) not in self._plan.not_counters:
                counters[register] = v.add(new, v.scaled(turns, new.offset - old.offset))
        return counters

    def _next_period(self, loop: range, state: State, turn: LoopProgress, turns: Value) -> State:
        """Writes everything in terms of `turns` one higher."""
        [(symbol, _)] = turns.terms

        def shifted(value: Value) -> Value:
            return v.add(value, number(-dict(value.terms).get(symbol, 0)))

        values = {register: shifted(value) for register, value in state.values.items()}
        for register, expected in turn.start.items():
            if values.get(register) != expected:
                self._lessons.not_counters.add(Site(loop.start, LOOP_HEAD, register))
                values.pop(register, None)
        known = {}
        for terms, (low, high) in state.facts.known.items():
            step = dict(terms).get(symbol, 0)
            known[terms] = low + step, high + step
        return state._replace(values=values, facts=Facts(known))

    def _with_fresh_unknowns(self, loop: range, state: State, turns: Value, per_wave: bool) -> State:
        """A register that holds one of the loop's unknowns, other than `turns`, gets an unknown of its own."""
        [(counter, _)] = turns.terms

        def is_stale(value: Value) -> bool:
            return any(symbol.block >= loop.start and symbol is not counter for symbol, _ in value.terms)

        known = {terms: bounds for terms, bounds in state.facts.known.items() if not is_stale(Value(ZERO, 0, terms))}
        values = dict(state.values)
        for register, value in state.values.items():
            if is_stale(value):
                site, unknown = Site(loop.start, LOOP_HEAD, register), Value(ZERO, value.offset, value.terms)
                divisor = self._plan.cases.get(site, 1)
                if v.common_factor(value.terms) % divisor or not state.facts.fits(unknown):
                    self._algebra.request(unknown, divisor, any_unknown=True)
                    divisor = 1
                divisor = lcm(divisor, min(v.alignment(value.terms), 1 << 30))
                varies = per_wave or any(symbol.per_wave for symbol, _ in value.terms)
                fresh = self._algebra.leaf("slot" if site in self._plan.cases else "input", site, varies, True)
                low, high = state.facts.signed_bounds(unknown)
                known[fresh.terms] = low // divisor, high // divisor if high < INT32[1] else high
                values[register] = v.add(Value(value.lanes, value.offset % divisor), v.scaled(fresh, divisor))
        masked = self.forget(loop, state).masked if state.masked else {}
        return state._replace(values=values, masked=masked, facts=Facts(known))
