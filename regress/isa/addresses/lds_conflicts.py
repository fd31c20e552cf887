"""Pairs of LDS accesses that nothing orders, sifted by their addresses.

The first look knows no addresses, and for most kernels it finds nothing. Later looks work them out, and then unroll
the loops by the length of a ring of buffers. Each look is sound, so a pair that any of them clears is cleared.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property, reduce
from itertools import chain, takewhile
from typing import TYPE_CHECKING, Literal, NamedTuple

from regress.isa.code_object import KernelCode
from regress.isa.counters import Counter, Slot
from regress.isa.disassembly import Instruction
from regress.isa.effects import Lds
from regress.isa.flow.barriers import Barriers, Window
from regress.isa.flow.exec_mask import ExecMasks
from regress.isa.flow.graph import Graph, Point
from regress.isa.flow.pending import Operation, Pending, Queue, Queues

if TYPE_CHECKING:
    from regress.isa.addresses.footprints import Footprint
    from regress.isa.addresses.values import Values

RING_LENGTHS = (2, 3, 4)
MAX_UNROLLED_STEPS = 40_000  # Past this a look costs seconds; what it would have cleared stays "possible".
_DS_COUNTERS = (Counter.DS, Counter.LGKM)

Kind = Literal["read at barrier", "write at barrier", "own wave"]


class Grade(IntEnum):
    UNPROVED = 0  # Worth a closer look, and no finding: every double buffer looks like this at first.
    POSSIBLE = 1
    CERTAIN = 2


class Conflict(NamedTuple):
    kind: Kind
    grade: Grade
    at: Instruction  # The barrier's signal, or the wave's own later access.
    pending: Instruction
    slot: Slot
    younger: int  # How many of the same stream were issued after it.
    other: Instruction  # The access that it may clash with.


def lds_conflicts(graph: Graph, masks: ExecMasks, kernel: KernelCode) -> list[Conflict]:
    first = _Look(graph, masks, kernel, with_addresses=False)
    if next(first.pairs(), None) is None:
        return []
    conflicts = _Look(graph, masks, kernel).conflicts()
    for look in _unrolled_looks(graph, masks, kernel):
        if all(conflict.grade is Grade.CERTAIN for conflict in conflicts.values()):
            break
        closer = look.conflicts()
        conflicts = {
            key: max(closer[key], conflict, key=lambda each: each.grade)
            for key, conflict in conflicts.items()
            if key in closer
        }
    return [conflict for conflict in conflicts.values() if conflict.grade]


def _unrolled_looks(graph: Graph, masks: ExecMasks, kernel: KernelCode) -> Iterator[_Look]:
    signals = [block.last.effects.signals == "workgroup" for block in graph.blocks]
    inner = [loop for loop in graph.loops if any(signals[loop.start : loop.stop])]
    innermost = [
        loop for loop, after in zip(inner, [*inner[1:], None], strict=False) if not after or after.start not in loop
    ]
    per_turn = sorted({sum(signals[loop.start : loop.stop]) for loop in innermost})
    room = MAX_UNROLLED_STEPS
    for period in sorted({count * length for count in per_turn for length in RING_LENGTHS}):
        if (unrolled := graph.unrolled(period, room)) is None:
            return
        room -= sum(len(block.steps) for block in unrolled.blocks)
        yield _Look(unrolled, masks.unrolled(unrolled), kernel)


class _Look:
    def __init__(self, graph: Graph, masks: ExecMasks, kernel: KernelCode, with_addresses: bool = True) -> None:
        self.graph, self.kernel = graph, kernel
        self._masks = masks
        self._with_addresses = with_addresses
        self._footprints: dict[Point, Footprint] = {}
        self._in_windows: dict[tuple[Window, Lds], tuple[list[Point], Footprint | None]] = {}
        self._rivals: dict[tuple[Queue, Lds], tuple[list[Point], Footprint | None]] = {}

    def pairs(self) -> Iterator[Conflict]:
        yield from self._at_barriers()
        yield from self._within_waves()

    def conflicts(self) -> dict[tuple[Kind, int, int], Conflict]:
        found: dict[tuple[Kind, int, int], Conflict] = {}
        for conflict in self.pairs():
            key = (
                conflict.kind,
                conflict.at.address,
                0 if conflict.kind == "own wave" else conflict.pending.address,
            )
            if key not in found or conflict.grade > found[key].grade:
                found[key] = conflict
        return found

    @cached_property
    def _values(self) -> Values:
        from regress.isa.addresses.values import Values  # It brings in NumPy, which the first look does without.

        return Values(self.graph, self._masks, self.kernel)

    @cached_property
    def _edges(self) -> dict[int, tuple[int, ...]]:
        if self._with_addresses:
            return self._values.edges
        return {number: block.successors for number, block in enumerate(self.graph.blocks)}

    @cached_property
    def _pending(self) -> Pending:
        return Pending(self.graph, lambda effects: bool(effects.lds))

    @cached_property
    def _barriers(self) -> Barriers:
        return Barriers(self.graph, self._masks, self._edges)

    @cached_property
    def _undecided_guards(self) -> list[int]:
        return self._barriers.guards(self._values.decided)

    @cached_property
    def _counters_waited(self) -> set[Counter]:
        return {counter for _, effects in chain(*self.graph.memory_steps) for counter in effects.waits}

    def _may_be_another_buffer(self, point: Point, slot: Slot, pending: list[Point]) -> bool:
        """With its addresses unknown, a double buffer looks like a missing wait. But it has been filled before."""
        earlier = takewhile(lambda each: each < point, self._pending.points)
        filled = any(Lds.WRITE in self.graph[each].effects.lds and each not in pending for each in earlier)
        return filled and slot.counter in self._counters_waited

    def _footprint(self, points: list[Point]) -> Footprint | None:
        if not points or not self._with_addresses:
            return None
        return reduce(lambda one, other: one.union(other), map(self._footprint_of, points))

    def _footprint_of(self, point: Point) -> Footprint:
        if point not in self._footprints:
            from regress.isa.addresses.footprints import footprint

            self._footprints[point] = footprint(self.graph[point], self._values.moments[point], self.kernel)
        return self._footprints[point]

    def _in_flight(self, queues: Queues) -> Iterator[tuple[Slot, Queue]]:
        """A flat access has two slots, and only the second speaks for LDS."""
        for slot, queue in queues.items():
            if slot.counter not in (Counter.LOAD, Counter.STORE) and slot != (Counter.VM, None):
                yield slot, queue

    def _having(self, use: Lds, queue: Queue) -> list[Point]:
        return [
            point
            for point, _, _ in self._pending.operations(Slot(Counter.DS, None), queue)
            if use in self.graph[point].effects.lds
        ]

    def _conflict(
        self, kind: Kind, grade: Grade, at: Point, pending: Point, slot: Slot, queue: Queue, other: Point
    ) -> Conflict:
        if grade is Grade.CERTAIN:
            some_waves_only = self._undecided_guards[pending[0]] or self._undecided_guards[other[0]]
            if some_waves_only or self._pending.trace(Operation(pending, slot, 0), at).doubt:
                grade = Grade.POSSIBLE
        younger = next(age for age, points in enumerate(queue) if points & self._pending.bit(pending))
        at_step, pending_step, other_step = (self.graph[point].instruction for point in (at, pending, other))
        return Conflict(kind, grade, at_step, pending_step, slot, younger, other_step)

    def _at_barriers(self) -> Iterator[Conflict]:
        for number in sorted(self._edges):
            kind = self.graph.blocks[number].last.effects.signals
            alone = kind == "workgroup" and self.kernel.max_block <= self.kernel.wave_size
            if (
                not kind
                or alone
                or not (queues := dict(self._in_flight(self._pending.queues_at(self.graph.end_of(number)))))
            ):
                continue
            for window, own_path in self._barriers.windows(number):
                best = Grade.CERTAIN if own_path else Grade.POSSIBLE
                for use in (Lds.READ, Lds.WRITE):
                    yield from self._across(self.graph.end_of(number), queues, use, window, best)

    def _accesses(self, window: Window, use: Lds) -> tuple[list[Point], Footprint | None]:
        if (window, use) not in self._in_windows:
            points = [
                (number, position)
                for number in (sorted(self._edges) if window is None else window)
                for position, step in enumerate(self.graph.blocks[number].steps)
                if step.effects.lds and use in step.effects.lds
            ]
            self._in_windows[window, use] = points, self._footprint(points)
        return self._in_windows[window, use]

    def _across(self, signal: Point, queues: Queues, use: Lds, window: Window, best: Grade) -> Iterator[Conflict]:
        kind: Kind = "read at barrier" if use is Lds.READ else "write at barrier"
        pending = [(slot, point) for slot, queue in queues.items() for point in self._having(use, queue)]
        if not pending:
            return
        later, everything = self._accesses(window, Lds.WRITE if use is Lds.READ else Lds.READ)
        if self.graph[signal].effects.signals == "cluster":
            everything = None  # The other wave is in another workgroup, and may have the same number.
        for slot, point in pending if later else ():
            grade, other = Grade.POSSIBLE, later[0]
            if everything:
                ours = self._footprint_of(point)
                if not everything.maybe.meets(ours.maybe, same_wave=False):
                    continue
                sure = everything.surely.meets(ours.surely, same_wave=False)
                grade, other = best if sure else grade, self._first_to_meet(later, ours, sure, same_wave=False)
            yield self._conflict(kind, grade, signal, point, slot, queues[slot], other)

    def _first_to_meet(self, points: list[Point], ours: Footprint, sure: bool, same_wave: bool) -> Point:
        return next(point for point in points if ours[sure].meets(self._footprint_of(point)[sure], same_wave))

    def _within_waves(self) -> Iterator[Conflict]:
        """A wave's `ds_*` instructions keep their order. Nothing but a wait orders a copy with them."""
        if not any(Lds.COPY in effects.lds for _, effects in chain(*self.graph.memory_steps)):
            return
        for point, effects, queues in self._pending.walk():
            for slot, queue in self._in_flight(queues):
                if slot in effects.slots or (slot.counter in _DS_COUNTERS and Lds.COPY not in effects.lds):
                    continue
                for use in (Lds.WRITE, Lds.READ) if Lds.WRITE in effects.lds else (Lds.WRITE,):
                    if found := self._rival(point, slot, queue, use):
                        yield self._conflict("own wave", found[0], point, found[1], slot, queue, point)

    def _rival(self, point: Point, slot: Slot, queue: Queue, use: Lds) -> tuple[Grade, Point] | None:
        """The operation in the queue that the access at `point` clashes with, among those of that use."""
        if (queue, use) not in self._rivals:
            points = self._having(use, queue)
            self._rivals[queue, use] = points, self._footprint(points)
        pending, theirs = self._rivals[queue, use]
        if theirs is None:
            return (Grade.UNPROVED, pending[0]) if pending else None
        ours = self._footprint_of(point)
        if not theirs.maybe.meets(ours.maybe, same_wave=True):
            return None
        if sure := theirs.surely.meets(ours.surely, same_wave=True):
            # No order is documented for a copy after a `ds_*`, but compilers emit the pair without a wait.
            grade = Grade.POSSIBLE if slot.counter in _DS_COUNTERS else Grade.CERTAIN
        elif use is Lds.WRITE and Lds.READ not in self.graph[point].effects.lds:
            return None  # Triton zeroes with a store just the lanes that it masks out of a copy.
        elif self._may_be_another_buffer(point, slot, pending) and theirs.maybe.meets(ours.maybe, same_wave=False):
            return Grade.UNPROVED, pending[0]  # A buffer that waves share is left to the barriers' checks.
        else:
            grade = Grade.POSSIBLE
        return grade, self._first_to_meet(pending, ours, sure, same_wave=True)
