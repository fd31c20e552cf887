"""Races between two waves with no barrier between their accesses."""

from functools import reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

from regress.isa.addresses.accesses import Accesses
from regress.isa.addresses.pairs import Kind, Overlap, Race, RaceTable
from regress.isa.disassembly import Instruction
from regress.isa.flow.barriers import Barriers
from regress.isa.flow.graph import Graph, Point, solve


class _Standing(NamedTuple):
    """Sets of accesses, by where they stand with the barriers."""

    unordered: int = 0
    signalled: int = 0  # Those of `unordered` that the next barrier's wait will order.
    ordered: int = 0  # On some path, a barrier has followed their last execution.


class Unordered:
    """A flat pointer may lead anywhere, so flat accesses are left out."""

    def __init__(self, accesses: Accesses, table: RaceTable) -> None:
        self._accesses, self._graph, self._table = accesses, accesses.graph, table

    def along_paths(self) -> None:
        for number, (unordered, _, ordered) in sorted(solve(_Standing(), self._leave, _join).items()):
            for point, _ in self._graph.memory_steps[number]:
                if (ours := self._accesses.at.get(point)) is not None:
                    self._compare(point, unordered, ordered, None)
                    unordered, ordered = unordered | (1 << ours), ordered & ~(1 << ours)

    def on_different_branches(self, barriers: Barriers) -> None:
        accesses = self._accesses
        detours = (_sides_of_detour(self._graph, fork) for fork in accesses.forks() if accesses.in_detour(fork))
        others = [fork for fork in accesses.forks() if not accesses.in_detour(fork)]
        controlled = accesses.code.divergence.controlled
        outermost = [fork for fork in others if accesses.original((fork, 0))[0] not in controlled]
        for one, other in chain(barriers.side_by_side(outermost), detours):
            if theirs := reduce(or_, map(self._accesses.in_blocks.__getitem__, one), 0):
                for point, _ in chain(*(self._graph.memory_steps[number] for number in sorted(other))):
                    if point in self._accesses.at:
                        self._compare(point, theirs, 0, one)
        self._table.unpaired = barriers.unpaired or others != outermost

    def _leave(self, number: int, state: _Standing) -> dict[int, _Standing]:
        here, block = self._accesses.in_blocks[number], self._graph.blocks[number]
        unordered, signalled, ordered = state.unordered | here, state.signalled & ~here, state.ordered & ~here
        if block.last.effects.signals:
            signalled = unordered
        if block.last.effects.awaits:
            unordered, signalled, ordered = unordered & ~signalled, 0, ordered | signalled
        return dict.fromkeys(block.successors, _Standing(unordered, signalled, ordered))

    def _compare(self, point: Point, earlier: int, ordered: int, beside: set[int] | None) -> None:
        """`beside` has the blocks of `earlier`, where they are on another branch and not before the point."""
        accesses = self._accesses
        ours = accesses.at[point]
        # Waves that run one store on the same bytes nearly always store the same value.
        if (accesses.flat >> ours) & 1 or not (
            rivals := earlier & accesses.rivals(ours) & ~(accesses.flat | (1 << ours))
        ):
            return
        level, theirs = accesses.worst_overlap(ours, rivals, same_wave=False)
        doubt = "" if theirs & ~ordered else "some paths between the two have a barrier"
        if level is Overlap.UNKNOWN:
            self._table.undecided.add(accesses.original(point))
        elif level and self._table.wants(
            key := (Kind.NO_BARRIER, accesses.original(point), None), level, bool(doubt or beside)
        ):
            path: tuple[Instruction, ...] = ()
            if beside:
                first, doubt = accesses.point_of(theirs, sorted(beside)), "the two waves would be on different branches"
            else:
                first, route = self._nearest_before(point, theirs & ~ordered or theirs)
                path = self._graph[first].instruction, *self._graph.branches_taken(route)
            race = Race(Kind.NO_BARRIER, key[1], accesses.original(first), key[1], level, doubt, lambda: path)
            self._table.add(key, race)

    def _nearest_before(self, point: Point, chosen: int) -> tuple[Point, list[int]]:
        """One of those accesses with no whole barrier between it and the point, and the blocks from there."""
        graph, at = self._graph, self._accesses.at
        work = [(point[0], point[1], False, [point[0]])]
        seen = set()
        for number, stop, waited, route in work:
            for earlier, _ in reversed(graph.memory_steps[number] if self._accesses.in_blocks[number] & chosen else []):
                if earlier[1] < stop and earlier in at and (chosen >> at[earlier]) & 1:
                    return earlier, route
            for before in graph.predecessors[number]:
                effects = graph.blocks[before].last.effects
                passed = waited or bool(effects.awaits)
                if not (passed and effects.signals) and (before, passed) not in seen:
                    seen.add((before, passed))
                    work.append((before, len(graph.blocks[before].steps), passed, [before, *route]))
        return self._accesses.point_of(chosen, range(len(graph.blocks))), []


def _join(old: _Standing, new: _Standing) -> _Standing:
    unsignalled = (old.unordered & ~old.signalled) | (new.unordered & ~new.signalled)
    unordered = old.unordered | new.unordered
    return _Standing(unordered, unordered & ~unsignalled, old.ordered | new.ordered)


def _sides_of_detour(graph: Graph, fork: int) -> tuple[set[int], set[int]]:
    """The blocks that only one side of the branch leads to."""
    first, *others = graph.blocks[fork].successors
    one, other = {first}, set(others)
    frontier = one | other
    while len(frontier) > 1:
        frontier.remove(number := min(frontier))
        following = {after for after in graph.blocks[number].successors if after > number}
        frontier |= following
        for side in (one, other):
            side.update(following if number in side else ())
    return one - other - frontier, other - one - frontier
