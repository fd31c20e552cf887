"""Which memory operations may still be in flight at each instruction, by the counters' rules."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import chain, zip_longest
from operator import or_

from regress.isa.counters import LIMITS, Counter, Slot
from regress.isa.effects import Effects
from regress.isa.flow.graph import Graph, Point, solve
from regress.isa.registers import bits_in

# For each stream, the operations by the fewest younger ones that it may have issued since: youngest first.
# A set of operations is an integer with a bit for each of `Pending.points`, since thousands can share one age.
Queue = tuple[int, ...]
Queues = dict[Slot, Queue]

MAX_WITNESS_BLOCKS = 256  # Keeps the search for a waiting path local, and so the analysis linear.
_LONGEST_SEARCHES = 100  # After so many that reach that limit, a kernel's further findings are only possible.


class Pending:
    """`edges`, where given, has the successors that each block can really take."""

    def __init__(
        self,
        graph: Graph,
        follow: Callable[[Effects], bool],
        edges: Mapping[int, tuple[int, ...]] | None = None,
    ) -> None:
        self.graph = graph
        self.points = [point for point, effects in chain(*graph.memory_steps) if effects.slots and follow(effects)]
        self._numbers = {point: number for number, point in enumerate(self.points)}
        self._edges = edges or {number: block.successors for number, block in enumerate(graph.blocks)}
        self._ends: dict[int, Queues] = {}
        self._long_searches = 0
        self._starts = solve(Queues(), self._leave, _join)

    def at_end(self, number: int) -> Queues:
        return self._ends.get(number, {})

    def bit(self, point: Point) -> int:
        return 1 << self._numbers[point] if point in self._numbers else 0

    def operations(self, queue: Queue, among: int = -1) -> list[Point]:
        """Oldest first."""
        numbers = (number for age in reversed(queue) for number in bits_in(age & among))
        return [self.points[number] for number in dict.fromkeys(numbers)]

    def walk(self, touching: int = 0) -> Iterator[tuple[Point, Effects, Queues]]:
        """The steps that use LDS or those registers while something is in flight."""
        for number, queues in sorted(self._starts.items()):
            for position, (_, effects) in enumerate(self.graph.blocks[number].steps):
                if queues and (effects.lds or effects.reads & touching or effects.writes & touching):
                    yield (number, position), effects, queues
                if effects.slots or effects.waits:
                    queues = self._advance(queues, (number, position), effects)

    def never_waited(self, operation: Point, slot: Slot, goal: Point) -> bool:
        """Whether every path from the operation to the goal leaves it in flight, and not only some."""
        if self._long_searches >= _LONGEST_SEARCHES:
            return False
        work: list[tuple[int, int, int | None]] = [(operation[0], operation[1] + 1, 0)]
        seen, reached = set(work), False
        for number, start, younger in work:
            steps = self.graph.blocks[number].steps
            stops = [point[1] for point in (goal, operation) if point[0] == number and point[1] >= start]
            for _, effects in steps[start : min(stops, default=None)] if younger is not None else ():
                if younger is None or younger >= effects.waits.get(slot.counter, LIMITS[slot.counter]):
                    younger = None
                elif slot.stream and slot in effects.slots:
                    younger += 1
            if stops and (number, min(stops)) == goal:
                if younger is None:
                    return False
                reached = True
            if not stops and len(seen) < MAX_WITNESS_BLOCKS:
                fresh = {(after, 0, younger) for after in self._edges[number]} - seen
                seen |= fresh
                work += sorted(fresh, key=str)
                self._long_searches += len(seen) >= MAX_WITNESS_BLOCKS
        return reached

    def _leave(self, number: int, queues: Queues) -> dict[int, Queues]:
        for point, effects in self.graph.memory_steps[number]:
            queues = self._advance(queues, point, effects)
        self._ends[number] = queues
        return dict.fromkeys(self._edges[number], queues)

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
