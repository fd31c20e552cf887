"""Which memory operations may still be in flight at each instruction, by the counters' rules."""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import chain, zip_longest
from operator import or_
from typing import NamedTuple

from regress.isa.counters import LIMITS, Counter, Slot
from regress.isa.disassembly import Instruction
from regress.isa.effects import Effects
from regress.isa.flow.graph import Graph, Point, solve
from regress.isa.registers import bits_in

# The operations of one stream. Entry n has those after which n more, and on no path fewer, were issued.
# A set of operations is an integer with a bit for each of `Pending.points`, since thousands can share one entry.
Queue = tuple[int, ...]
Queues = dict[Slot, Queue]

MAX_TRACE_BLOCKS = 256  # Keeps the search for a path local, and so the analysis linear.
_MAX_LONG_TRACES = 100  # After so many searches reach that limit, a kernel's further findings get no path.


class Operation(NamedTuple):
    """A memory operation that may be in flight. Public."""

    point: Point
    slot: Slot
    younger: int  # A wait for this many on its counter is the weakest that completes it.


class Trace(NamedTuple):
    path: tuple[Instruction, ...]  # The operation, and the branches of a path on which it stays in flight.
    doubt: str  # Empty if it is in flight on every path.


class Pending:
    """Follows the operations that `follow` picks. The others only take their slots. `at` and `trace` are public."""

    def __init__(self, graph: Graph, follow: Callable[[Effects], bool]) -> None:
        self.graph = graph
        self.points = [point for point, effects in chain(*graph.memory_steps) if effects.slots and follow(effects)]
        self._numbers = {point: number for number, point in enumerate(self.points)}
        self._long_traces = 0
        self._through: dict[tuple[Slot, int | None, int, range], int | None] = {}
        self._starts = solve(Queues(), self._leave, _join) if self.points else {}

    def at(self, point: Point) -> list[Operation]:
        """What may be in flight just before that instruction, oldest first for each counter."""
        return [each for slot, queue in self.queues_at(point).items() for each in self.operations(slot, queue)]

    def queues_at(self, point: Point) -> Queues:
        queues = self._starts.get(point[0], {})
        for earlier, effects in self.graph.memory_steps[point[0]] if self._starts else ():
            if earlier >= point:
                break
            queues = self._advance(queues, earlier, effects)
        return queues

    def bit(self, point: Point) -> int:
        return 1 << self._numbers[point] if point in self._numbers else 0

    def operations(self, slot: Slot, queue: Queue, among: int = -1) -> list[Operation]:
        """Oldest first. An operation that a loop has issued several times counts as its latest."""
        ages = {number: age for age in reversed(range(len(queue))) for number in bits_in(queue[age] & among)}
        return [Operation(self.points[number], slot, ages[number]) for number in sorted(ages, key=lambda n: -ages[n])]

    def walk(self, touching: int = 0) -> Iterator[tuple[Point, Effects, Queues]]:
        """The steps that use LDS or those registers while something is in flight."""
        for number, queues in sorted(self._starts.items()):
            if not queues and not self.graph.memory_steps[number]:
                continue
            for position, (_, effects) in enumerate(self.graph.blocks[number].steps):
                if queues and (effects.lds or effects.reads & touching or effects.writes & touching):
                    yield (number, position), effects, queues
                if effects.slots or effects.waits:
                    queues = self._advance(queues, (number, position), effects)

    def trace(self, operation: Operation, goal: Point) -> Trace:
        """How the operation gets to the goal unfinished, and whether some other path waits for it."""
        graph, (origin, slot, _) = self.graph, operation
        too_many = "there are too many paths between the two to follow them all"
        if self._long_traces >= _MAX_LONG_TRACES:
            return Trace((), too_many)
        last = graph.last_block_reaching(goal[0])
        # An entry is a block, where to start in it, and the younger operations so far (None once it is waited for).
        work: list[tuple[int, int, int | None]] = [(origin[0], origin[1] + 1, 0)]
        routes: dict[tuple[int, int, int | None], tuple[int, ...]] = {work[0]: (origin[0],)}
        route, doubt = None, ""
        for entry in work:
            number, start, younger = entry
            stops = [point[1] for point in (goal, origin) if point[0] == number and point[1] >= start]
            if (passage := (slot, younger, number, range(start, min(stops, default=1 << 30)))) not in self._through:
                self._through[passage] = self._younger_after(*passage)
            younger = self._through[passage]
            if stops and (number, min(stops)) == goal:
                if younger is None:
                    doubt = "some paths between the two have the wait"
                else:
                    route = route or routes[entry]
            for after in graph.blocks[number].successors if not stops else ():
                if after <= last and (after, 0, younger) not in routes:
                    routes[after, 0, younger] = (*routes[entry], after)
                    work.append((after, 0, younger))
            if route and doubt:
                break
            if len(work) > MAX_TRACE_BLOCKS:
                self._long_traces += 1
                doubt = doubt or too_many
                break
        if route is None:
            return Trace((), doubt or "it is in flight only from an earlier turn of a loop")
        return Trace((graph[origin].instruction, *graph.branches_taken(route)), doubt)

    def _younger_after(self, slot: Slot, younger: int | None, number: int, positions: range) -> int | None:
        for (_, position), effects in self.graph.memory_steps[number]:
            if younger is not None and position in positions:
                if younger >= effects.waits.get(slot.counter, LIMITS[slot.counter]):
                    return None
                if slot.stream and slot in effects.slots:
                    younger += 1
        return younger

    def _leave(self, number: int, queues: Queues) -> dict[int, Queues]:
        for point, effects in self.graph.memory_steps[number]:
            queues = self._advance(queues, point, effects)
        block = self.graph.blocks[number]
        if block.last.effects.awaits and (answered := self._signals.get(_barrier_id(block.last.instruction))):
            # The barrier's round is complete, so `s_barrier_signal_isfirst` has written its SCC.
            queues = {slot: tuple(each & ~answered for each in queue) for slot, queue in queues.items()}
        return dict.fromkeys(block.successors, queues)

    @cached_property
    def _signals(self) -> dict[int | None, int]:
        """The followed operations that signal a barrier, by the barrier's id."""
        signals: dict[int | None, int] = {}
        for point in self.points:
            instruction, effects = self.graph[point]
            if effects.signals and (barrier := _barrier_id(instruction)) is not None:
                signals[barrier] = signals.get(barrier, 0) | self.bit(point)
        return signals

    def _advance(self, queues: Queues, point: Point, effects: Effects) -> Queues:
        if effects.waits:
            left = ((slot, _after_wait(slot, queue, effects.waits)) for slot, queue in queues.items())
            return {slot: queue for slot, queue in left if any(queue)}
        issued = self.bit(point)
        queues = dict(queues)
        for slot in effects.slots:
            if issued or slot in queues:
                queue = queues.get(slot, ())
                if slot.stream:
                    queues[slot] = (issued, *queue[: LIMITS[slot.counter] - 1])
                else:
                    queues[slot] = (reduce(or_, queue, issued),)
        return queues


def _barrier_id(instruction: Instruction) -> int | None:
    known = instruction.operands and instruction.operands[0].kind == "int"
    return int(instruction.operands[0].value) & 0xFFFF if known else None


def _after_wait(slot: Slot, queue: Queue, waits: dict[Counter, int]) -> Queue:
    return queue[: waits[slot.counter]] if slot.counter in waits else queue


def _join(old: Queues, new: Queues) -> Queues:
    joined = dict(old)
    for slot, queue in new.items():
        if queue == old.get(slot):
            continue
        ages = []
        seen = 0
        for one, other in zip_longest(old.get(slot, ()), queue, fillvalue=0):
            ages.append((one | other) & ~seen)
            seen |= ages[-1]
        while ages and not ages[-1]:
            ages.pop()
        if ages:
            joined[slot] = tuple(ages)
    return joined
