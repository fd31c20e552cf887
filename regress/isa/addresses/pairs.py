"""The pairs of LDS accesses that nothing orders, in one pass over a kernel."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cached_property, reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

from regress.isa.addresses.accesses import Accesses
from regress.isa.addresses.footprints import Overlap
from regress.isa.counters import Counter, Slot
from regress.isa.disassembly import Instruction
from regress.isa.effects import Lds
from regress.isa.flow.barriers import Barriers, Window
from regress.isa.flow.graph import Point, solve
from regress.isa.flow.pending import Operation, Pending, Queue, Queues

DS_COUNTERS = (Counter.DS, Counter.LGKM)


class Kind(Enum):
    READ_AT_BARRIER = auto()
    WRITE_AT_BARRIER = auto()
    OWN_COPY = auto()
    NO_BARRIER = auto()


class Race(NamedTuple):
    """Its points are in the kernel's own graph."""

    kind: Kind
    at: Point  # The barrier's signal, or else `second`.
    first: Point
    second: Point
    overlap: Overlap
    doubt: str  # Any doubt other than about the overlap.
    path: tuple[Instruction, ...]
    slot: Slot | None = None  # Where `first` is in flight,
    younger: int = 0  # the weakest wait that completes it,
    in_flight: int = 0  # and how many are in flight in its stream.

    @property
    def certain(self) -> bool:
        return self.overlap is Overlap.SURE and not self.doubt


Key = tuple[Kind, Point, Point | Slot | None]


class _Round(NamedTuple):
    """Sets of accesses, by where they stand with the barriers."""

    unordered: int = 0
    signalled: int = 0  # Those of `unordered` that the next barrier's wait will order.
    ordered: int = 0  # On some path, a barrier has followed their last execution.


class Pairs:
    def __init__(self, accesses: Accesses) -> None:
        self.races: dict[Key, Race] = {}
        self.undecided: set[Point] = set()  # Accesses with no barrier after another, and unknown addresses.
        self._accesses, self._graph = accesses, accesses.graph
        self._pending = Pending(self._graph, lambda effects: bool(effects.lds))
        forks = list(accesses.forks())
        self._barriers = Barriers(self._graph, [fork for fork in forks if not accesses.in_detour(fork)])
        self._detour_forks = [fork for fork in forks if accesses.in_detour(fork)]
        self._in_windows: dict[tuple[int, ...] | None, int] = {}
        self._in_queues: dict[Queue, int] = {}
        kernel = accesses.code.kernel
        self._several_waves = kernel.max_block > kernel.wave_size
        self._at_barriers()
        self._within_waves()
        if self._several_waves:
            self._without_barriers()
            self._on_different_branches()

    def _is_news(self, key: Key, overlap: Overlap, younger: int = 0) -> bool:
        known = self.races.get(key)
        if known and younger < known.younger:
            self.races[key] = known._replace(younger=younger)
        return known is None or overlap > known.overlap or (overlap is Overlap.SURE and not known.certain)

    def _keep(self, key: Key, race: Race) -> None:
        younger = min(race.younger, self.races.get(key, race).younger)
        self.races[key] = race._replace(younger=younger)

    def _point_of(self, chosen: int, blocks: Iterable[int]) -> Point:
        number = next(number for number in blocks if self._accesses.in_blocks[number] & chosen)
        points = (point for point, _ in self._graph.memory_steps[number] if point in self._accesses.at)
        return next(point for point in points if (chosen >> self._accesses.at[point]) & 1)

    def _at_barriers(self) -> None:
        for number, block in enumerate(self._graph.blocks):
            kind, signal = block.last.effects.signals, self._graph.end_of(number)
            if kind and (self._several_waves or kind != "workgroup"):
                queues = list(_of_lds(self._pending.queues_at(signal)))
                for window in self._barriers.windows(number) if queues else ():
                    for slot, queue in queues:
                        operations = self._pending.operations(slot, queue)
                        for operation in operations:
                            self._across(signal, operation, window, operations[0].younger + 1)

    def _across(self, signal: Point, operation: Operation, window: Window, in_flight: int) -> None:
        accesses = self._accesses
        blocks = range(len(self._graph.blocks)) if window.blocks is None else window.blocks
        if window.blocks not in self._in_windows:
            self._in_windows[window.blocks] = reduce(or_, map(accesses.in_blocks.__getitem__, blocks), 0)
        if (ours := accesses.at.get(operation.point)) is None:
            return
        later = self._in_windows[window.blocks] & accesses.rivals(ours)
        if window.other_workgroups and not accesses.all[ours].multicast:
            later &= self._multicasts
        level, theirs = accesses.worst_overlap(ours, later, same_wave=False)
        if window.other_workgroups and not level:  # A wave of another workgroup may have the same number.
            level, theirs = accesses.worst_overlap(ours, later, same_wave=True)
        kind = Kind.WRITE_AT_BARRIER if Lds.WRITE in accesses.all[ours].use else Kind.READ_AT_BARRIER
        at, first = accesses.original(signal), accesses.original(operation.point)
        if level and self._is_news(key := (kind, at, first), level, operation.younger):
            path, doubt = self._pending.trace(operation, signal)
            second = accesses.original(self._point_of(theirs, blocks))
            race = Race(kind, at, first, second, level, window.doubt or doubt, path, *operation[1:], in_flight)
            self._keep(key, race)

    @cached_property
    def _multicasts(self) -> int:
        return sum(1 << number for number, access in enumerate(self._accesses.all) if access.multicast)

    def _within_waves(self) -> None:
        """A wave's `ds_*` instructions keep their order. Nothing but a wait orders a copy with them."""
        accesses = self._accesses
        for point, effects, queues in self._pending.walk() if accesses.having(Lds.COPY) else ():
            for slot, queue in _of_lds(queues) if point in accesses.at else ():
                if slot in effects.slots or (slot.counter in DS_COUNTERS and Lds.COPY not in effects.lds):
                    continue
                ours = accesses.at[point]
                level, theirs = accesses.worst_overlap(ours, self._in_queue(slot, queue) & accesses.rivals(ours), True)
                if level:
                    self._own_copy(point, self._pending.operations(slot, queue), level, theirs)

    def _in_queue(self, slot: Slot, queue: Queue) -> int:
        if queue not in self._in_queues:
            points = (each.point for each in self._pending.operations(slot, queue))
            self._in_queues[queue] = sum({1 << self._accesses.at[at] for at in points if at in self._accesses.at})
        return self._in_queues[queue]

    def _own_copy(self, point: Point, operations: list[Operation], level: Overlap, theirs: int) -> None:
        accesses = self._accesses
        operation = [
            each for each in operations if each.point in accesses.at and (theirs >> accesses.at[each.point]) & 1
        ][-1]
        at = accesses.original(point)
        if self._is_news(key := (Kind.OWN_COPY, at, operation.slot), level, operation.younger):
            path, doubt = self._pending.trace(operation, point)
            if operation.slot.counter in DS_COUNTERS:
                doubt = "the hardware may keep a copy behind the wave's earlier LDS accesses, though no manual says so"
            first, in_flight = accesses.original(operation.point), operations[0].younger + 1
            self._keep(key, Race(Kind.OWN_COPY, at, first, at, level, doubt, path, *operation[1:], in_flight))

    def _without_barriers(self) -> None:
        accesses, graph = self._accesses, self._graph
        flat = sum(1 << number for number, access in enumerate(accesses.all) if access.flat)

        def leave(number: int, state: _Round) -> dict[int, _Round]:
            here, effects = accesses.in_blocks[number], graph.blocks[number].last.effects
            unordered, signalled, ordered = state.unordered | here, state.signalled & ~here, state.ordered & ~here
            if effects.signals:
                signalled = unordered
            if effects.awaits:
                unordered, signalled, ordered = unordered & ~signalled, 0, ordered | signalled
            return dict.fromkeys(graph.blocks[number].successors, _Round(unordered, signalled, ordered))

        def join(old: _Round, new: _Round) -> _Round:
            unsignalled = (old.unordered & ~old.signalled) | (new.unordered & ~new.signalled)
            unordered = old.unordered | new.unordered
            return _Round(unordered, unordered & ~unsignalled, old.ordered | new.ordered)

        for number, (unordered, _, ordered) in sorted(solve(_Round(), leave, join).items()):
            for point, _ in graph.memory_steps[number]:
                if (ours := accesses.at.get(point)) is not None and not (flat >> ours) & 1:
                    self._unordered(point, unordered & ~flat, ordered, None)
                    unordered, ordered = unordered | (1 << ours), ordered & ~(1 << ours)

    def _on_different_branches(self) -> None:
        accesses = self._accesses
        detours = (self._sides_of_detour(fork) for fork in self._detour_forks)
        for one, other in chain(self._barriers.side_by_side(), detours):
            if theirs := reduce(or_, map(accesses.in_blocks.__getitem__, one), 0):
                for point, _ in chain(*(self._graph.memory_steps[number] for number in sorted(other))):
                    if point in accesses.at:
                        self._unordered(point, theirs, 0, sorted(one))

    def _sides_of_detour(self, fork: int) -> tuple[set[int], set[int]]:
        """The blocks that only one side of the branch leads to."""
        first, *others = self._graph.blocks[fork].successors
        sides = [{first}, set(others)]
        frontier = {first, *others}
        while len(frontier) > 1:
            frontier.remove(number := min(frontier))
            following = {after for after in self._graph.blocks[number].successors if after > number}
            frontier |= following
            for side in sides:
                side.update(following if number in side else ())
        return sides[0] - sides[1] - frontier, sides[1] - sides[0] - frontier

    def _unordered(self, point: Point, earlier: int, ordered: int, beside: list[int] | None) -> None:
        """`beside` has the blocks of `earlier`, where they are on another branch and not before the point."""
        accesses = self._accesses
        ours = accesses.at[point]
        # Waves that run one store on the same bytes nearly always store the same value.
        level, theirs = accesses.worst_overlap(ours, earlier & accesses.rivals(ours) & ~(1 << ours), same_wave=False)
        at = accesses.original(point)
        if level is Overlap.UNKNOWN:
            self.undecided.add(at)
        elif level and self._is_news(key := (Kind.NO_BARRIER, at, None), level):
            doubt = "" if theirs & ~ordered else "some paths between the two have a barrier"
            route: list[int]
            if beside:
                first, route, doubt = self._point_of(theirs, beside), [], "the two waves would be on different branches"
            else:
                first, route = self._earlier_access(point, theirs & ~ordered or theirs)
            path = (self._graph[first].instruction, *self._graph.branches_taken(route)) if route else ()
            self._keep(key, Race(Kind.NO_BARRIER, at, accesses.original(first), at, level, doubt, path))

    def _earlier_access(self, point: Point, chosen: int) -> tuple[Point, list[int]]:
        """The nearest of those accesses with no whole barrier between it and the point, and the blocks from there."""
        graph, at = self._graph, self._accesses.at
        work: list[tuple[int, int, bool, list[int]]] = [(point[0], point[1], False, [point[0]])]
        seen = set()
        for number, stop, waited, route in work:
            for earlier, _ in reversed(graph.memory_steps[number]):
                if earlier[1] < stop and earlier in at and (chosen >> at[earlier]) & 1:
                    return earlier, route
            for before in graph.predecessors[number]:
                effects = graph.blocks[before].last.effects
                passed = waited or bool(effects.awaits)
                if not (passed and effects.signals) and (before, passed) not in seen:
                    seen.add((before, passed))
                    work.append((before, len(graph.blocks[before].steps), passed, [before, *route]))
        return self._point_of(chosen, range(len(graph.blocks))), []


def _of_lds(queues: Queues) -> Iterator[tuple[Slot, Queue]]:
    """A flat access has two slots, and only the second speaks for LDS."""
    for slot, queue in queues.items():
        if slot.counter not in (Counter.LOAD, Counter.STORE) and slot != (Counter.VM, None) and any(queue):
            yield slot, queue
