"""Races in which the first access is still in flight: at a barrier, or at the same wave's next access."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import or_

from regress.isa.addresses.accesses import Accesses
from regress.isa.addresses.pairs import Kind, Overlap, Race, RaceTable
from regress.isa.counters import Counter, Slot
from regress.isa.effects import Lds
from regress.isa.flow.barriers import Barriers, Blocks, Window
from regress.isa.flow.graph import Point
from regress.isa.flow.pending import Operation, Pending, Queue, Queues

_DS_COUNTERS = (Counter.DS, Counter.LGKM)
_UNDOCUMENTED_ORDER = "the hardware may keep a copy behind the wave's earlier LDS accesses, though no manual says so"


class InFlight:
    def __init__(self, accesses: Accesses, barriers: Barriers, table: RaceTable) -> None:
        self._accesses, self._graph, self._barriers, self._table = accesses, accesses.graph, barriers, table
        self._pending = Pending(self._graph, lambda effects: bool(effects.lds))
        self._in_windows: dict[Blocks | None, int] = {}
        self._in_queues: dict[Queue, tuple[list[Operation], int]] = {}

    def at_barriers(self, several_waves: bool) -> None:
        for number, block in enumerate(self._graph.blocks):
            kind, signal = block.last.effects.signals, self._graph.end_of(number)
            if kind and (several_waves or kind != "workgroup"):
                queues = list(_of_lds(self._pending.queues_at(signal)))
                for window in self._barriers.windows(number) if queues else ():
                    for slot, queue in queues:
                        operations, _ = self._contents(slot, queue)
                        for operation in operations:
                            self._across(signal, operation, window, operations[0].younger + 1)

    def _across(self, signal: Point, operation: Operation, window: Window, in_flight: int) -> None:
        accesses = self._accesses
        blocks = range(len(self._graph.blocks)) if window.blocks is None else window.blocks
        if (later := self._in_windows.get(window.blocks)) is None:
            later = self._in_windows[window.blocks] = reduce(or_, map(accesses.in_blocks.__getitem__, blocks), 0)
        ours = accesses.at[operation.point]
        later &= accesses.rivals(ours)
        if window.other_workgroups and not (accesses.multicasts >> ours) & 1:
            later &= accesses.multicasts
        level, theirs = accesses.worst_overlap(ours, later, same_wave=False)
        if window.other_workgroups and not level:  # A wave of another workgroup may have the same number.
            level, theirs = accesses.worst_overlap(ours, later, same_wave=True)
        if level:
            kind = Kind.WRITE_AT_BARRIER if (accesses.writes >> ours) & 1 else Kind.READ_AT_BARRIER
            key = kind, accesses.original(signal), accesses.original(operation.point)
            if self._table.wants(key, level, bool(window.doubt), operation.younger):
                second = accesses.point_of(theirs, blocks)
                self._table.add(key, self._race(kind, signal, operation, second, level, window.doubt, in_flight))

    def within_waves(self) -> None:
        """A wave's `ds_*` instructions keep their order. Nothing but a wait orders a copy with them."""
        accesses = self._accesses
        for point, effects, queues in self._pending.walk() if accesses.copies else ():
            for slot, queue in _of_lds(queues) if point in accesses.at else ():
                in_order = slot in effects.slots and slot.counter is not Counter.ASYNC
                if not in_order and (slot.counter not in _DS_COUNTERS or Lds.COPY in effects.lds):
                    self._after_own(point, slot, queue)

    def _after_own(self, point: Point, slot: Slot, queue: Queue) -> None:
        accesses = self._accesses
        ours, (operations, earlier) = accesses.at[point], self._contents(slot, queue)
        level, theirs = accesses.worst_overlap(ours, earlier & accesses.rivals(ours), same_wave=True)
        if level and level is not Overlap.SURE and (accesses.writes >> ours) & 1:
            suspects = [
                each for each in operations if accesses.worst_overlap(ours, 1 << accesses.at[each.point], True)[0]
            ]
            left = (at for at, _, _ in suspects if at > point or not accesses.in_other_lanes(at, point))
            earlier = sum({1 << accesses.at[at] for at in left})
            level, theirs = accesses.worst_overlap(ours, earlier & accesses.rivals(ours), same_wave=True)
        if level:
            operation = next(each for each in reversed(operations) if (theirs >> accesses.at[each.point]) & 1)
            key = Kind.OWN_COPY, accesses.original(point), slot
            doubt = (
                _UNDOCUMENTED_ORDER if slot.counter in _DS_COUNTERS or slot in self._graph[point].effects.slots else ""
            )
            if self._table.wants(key, level, bool(doubt), operation.younger):
                in_flight = operations[0].younger + 1
                self._table.add(key, self._race(Kind.OWN_COPY, point, operation, point, level, doubt, in_flight))

    def _contents(self, slot: Slot, queue: Queue) -> tuple[list[Operation], int]:
        """The operations, oldest first, and their accesses. One on a path that no wave takes has none."""
        if queue not in self._in_queues:
            at = self._accesses.at
            operations = [each for each in self._pending.operations(slot, queue) if each.point in at]
            self._in_queues[queue] = operations, sum({1 << at[each.point] for each in operations})
        return self._in_queues[queue]

    def _race(
        self, kind: Kind, at: Point, first: Operation, second: Point, level: Overlap, doubt: str, in_flight: int
    ) -> Race:
        trace = partial(self._pending.trace, first, at)
        if level is Overlap.SURE and not doubt:  # Only then can the other paths make a difference.
            doubt = trace().doubt
        at, start, second = map(self._accesses.original, (at, first.point, second))
        return Race(kind, at, start, second, level, doubt, lambda: trace().path, first.slot, first.younger, in_flight)


def _of_lds(queues: Queues) -> Iterator[tuple[Slot, Queue]]:
    """A flat access has two slots, and only the second speaks for LDS."""
    for slot, queue in queues.items():
        if slot.counter not in (Counter.LOAD, Counter.STORE) and slot != (Counter.VM, None) and any(queue):
            yield slot, queue
