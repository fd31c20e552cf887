"""Follows what one source leaves busy along every path of a kernel, and finds the uses that come too early.

The state between blocks is a set of registers for each age, and ages stop at the clock's limit. So a state's size
does not grow with the kernel, and the time is linear.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache, reduce
from operator import itemgetter, or_
from typing import NamedTuple, TypeVar

from regress.isa.flow.graph import Graph, Point, Step, solve
from regress.isa.pipeline.table import UNTIL_A_WAIT, Busy, Release, Source, Use, youngest

MAX_TRACE_BLOCKS = 256  # Keeps the search for a hazard's first instruction local.

Value = TypeVar("Value")
State = dict[tuple[int, Hashable], int]  # The busy registers, by age and variant.


class Conflict(NamedTuple):
    """A use that comes too early."""

    at: Point
    use: Use
    registers: int
    variant: Hashable
    age: int  # The spacers that have gone by, or the younger operations on the counter.
    needed: int

    @property
    def shortfall(self) -> int:
        return self.needed - self.age


class Trace(NamedTuple):
    origin: Point | None  # The instruction that left the registers busy. None if it is too far away to look for.
    route: list[int]  # The blocks from there to the use.
    on_every_path: bool
    passes_slow_instruction: bool = False


class IndexedKernel:
    """A kernel's graph, and where each mnemonic is in it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.points: dict[str, list[Point]] = defaultdict(list)
        for number, block in enumerate(graph.blocks):
            for position, step in enumerate(block.steps):
                self.points[step.instruction.mnemonic].append((number, position))

    def matching(self, pattern: str) -> Iterator[Point]:
        for mnemonic in filter(re.compile(pattern).match, self.points):
            yield from self.points[mnemonic]


class _Role(NamedTuple):
    """What the instructions with one mnemonic mean to one source."""

    starts: bool
    uses: tuple[Use, ...]
    release: Release | None
    ticks: int | Callable[[Step], int]
    is_slow: bool


class Tracker:
    """After a conflict it goes on as if the fix were in place, so one missing wait is reported once."""

    def __init__(self, code: IndexedKernel, source: Source) -> None:
        self.graph, self.source = code.graph, source
        self._conflicts: dict[int, list[Conflict]] = {}
        self._exits: dict[int, State] = {}
        if not any(source.registers(self.graph[point]) for point in code.matching(source.pattern)):
            return
        if any(use.registers(self.graph[point]) for use in source.uses for point in code.matching(use.pattern)):
            self._roles = {mnemonic: _role(source, mnemonic) for mnemonic in code.points}
            self._starting_blocks = set(map(itemgetter(0), code.matching(source.pattern)))
            solve(State(), self._leave, _join)

    @property
    def conflicts(self) -> list[Conflict]:
        return [conflict for found in self._conflicts.values() for conflict in found]

    def _leave(self, number: int, state: State) -> dict[int, State]:
        if state or number in self._starting_blocks:
            state = self._exits[number] = self._run(number, state)
        return dict.fromkeys(self.graph.blocks[number].successors, state)

    def _run(self, number: int, state: State) -> State:
        source, roles = self.source, self._roles
        conflicts = self._conflicts[number] = []
        busy = sorted((Busy(-age, held, variant) for (age, variant), held in state.items()), key=itemgetter(0))
        now, suspects = 0, reduce(or_, state.values(), 0)  # `suspects` has every busy register, and maybe others.
        for position, step in enumerate(self.graph.blocks[number].steps):
            starts, uses, release, ticks, _ = roles[step.instruction.mnemonic]
            if busy:
                if release:
                    busy = release(step, now, busy)
                for use in uses:
                    if used := use.registers(step) & suspects:
                        if conflict := _worst_conflict((number, position), step, use, used, now, busy):
                            conflicts.append(conflict)
                            now, busy = _as_if_fixed(conflict, now, busy)
                        busy = self._pruned(now, busy)
                        suspects = reduce(or_, map(itemgetter(1), busy), 0)
                now += ticks if isinstance(ticks, int) else ticks(step)
            if starts and (registers := source.registers(step)):
                suspects = suspects | registers if busy else registers
                busy.append(Busy(now, registers, source.variant and source.variant(step)))
                if len(busy) > 2 * source.clock.limit + 8:
                    busy = self._pruned(now, busy)
            elif busy and not source.clock.is_counter and now - busy[-1].since >= source.clock.limit:
                busy = []
        return self._state(now, busy)

    def _state(self, now: int, busy: list[Busy]) -> State:
        limit, is_counter = self.source.clock.limit, self.source.clock.is_counter
        state: State = {}
        for since, registers, variant in busy:
            if is_counter or now - since < limit:
                key = min(now - since, limit), variant
                state[key] = state.get(key, 0) | registers
        return state

    def _pruned(self, now: int, busy: list[Busy]) -> list[Busy]:
        """Without what has expired, and with a counter's oldest operations merged."""
        return [Busy(now - age, registers, variant) for (age, variant), registers in self._state(now, busy).items()]

    def trace(self, conflict: Conflict) -> Trace:
        """Searches back through the blocks that leave the registers busy."""
        number, position = conflict.at
        seen: set[int] = set()
        work = deque([(number, position, [number])])
        on_every_path = True
        while work and len(seen) < MAX_TRACE_BLOCKS:
            number, end, route = work.popleft()
            for position in reversed(range(end)):
                if self._is_origin(self.graph[number, position], conflict):
                    origin = number, position
                    return Trace(origin, route, on_every_path, self._passes_slow(origin, route, conflict.at))
            before = self.graph.predecessors[number]
            carrying = [block for block in before if self._carries(block, conflict)]
            on_every_path &= number != 0 and carrying == before
            for block in carrying:
                if block not in seen:
                    seen.add(block)
                    work.append((block, len(self.graph.blocks[block].steps), [block, *route]))
        return Trace(None, [], False)

    def _passes_slow(self, origin: Point, route: list[int], use: Point) -> bool:
        for index, number in enumerate(route):
            steps = self.graph.blocks[number].steps
            between = range(origin[1] + 1 if index == 0 else 0, use[1] if index == len(route) - 1 else len(steps))
            if any(self._roles[steps[position].instruction.mnemonic].is_slow for position in between):
                return True
        return False

    def _is_origin(self, step: Step, conflict: Conflict) -> bool:
        source = self.source
        return (
            self._roles[step.instruction.mnemonic].starts
            and bool(source.registers(step) & conflict.registers)
            and (not source.variant or source.variant(step) == conflict.variant)
        )

    def _carries(self, number: int, conflict: Conflict) -> bool:
        return any(
            registers & conflict.registers and age <= conflict.age
            for (age, _), registers in self._exits.get(number, {}).items()
        )


@cache
def _role(source: Source, mnemonic: str) -> _Role:
    return _Role(
        starts=bool(re.match(source.pattern, mnemonic)),
        uses=tuple(use for use in source.uses if re.match(use.pattern, mnemonic)),
        release=_first_match(source.clock.releases, mnemonic),
        ticks=_first_match(source.clock.ticks, mnemonic) or 0,
        is_slow=bool(re.match(source.clock.slow, mnemonic)),
    )


def _first_match(by_pattern: Mapping[str, Value], mnemonic: str) -> Value | None:
    return next((value for pattern, value in by_pattern.items() if re.match(pattern, mnemonic)), None)


def _worst_conflict(at: Point, step: Step, use: Use, used: int, now: int, busy: list[Busy]) -> Conflict | None:
    worst, shortfall = None, 0
    for since, registers, variant in busy:
        if registers & used:
            needed = use.distance if isinstance(use.distance, int) else use.distance(variant, step)
            if needed - (now - since) > shortfall:
                worst = Conflict(at, use, registers & used, variant, now - since, needed)
                shortfall = worst.shortfall
    return worst


def _as_if_fixed(conflict: Conflict, now: int, busy: list[Busy]) -> tuple[int, list[Busy]]:
    if conflict.needed == UNTIL_A_WAIT:
        return now, youngest(conflict.age, now, busy)
    return now + conflict.shortfall, busy


def _join(old: State, new: State) -> State:
    return old | {key: registers | old.get(key, 0) for key, registers in new.items()}
