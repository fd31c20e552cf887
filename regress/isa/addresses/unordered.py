"""Races between two waves with no barrier between their accesses."""

from functools import reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

from regress.isa.addresses.accesses import Accesses
from regress.isa.addresses.footprints import has_launch_bounds
from regress.isa.addresses.pairs import Kind, Overlap, Race, RaceTable, Skipped
from regress.isa.disassembly import Instruction
from regress.isa.flow.barriers import Barriers
from regress.isa.flow.graph import Graph, Point, solve
from regress.isa.flow.spills import PRIVATE_APERTURES
from regress.isa.registers import bits_in


class _Standing(NamedTuple):
    """Sets of accesses, by where they stand with the barriers."""

    unordered: int = 0
    signalled: int = 0  # Those of `unordered` that the next barrier's wait will order.
    ordered: int = 0  # On some path, a barrier has followed their last execution.


class Unordered:
    def __init__(self, accesses: Accesses, table: RaceTable) -> None:
        self._accesses, self._graph, self._table = accesses, accesses.graph, table
        self._left_out = 0
        # A flat pointer to LDS is made from the base of its aperture. The host cannot pass one.
        if accesses.flat and not accesses.code.mentions("src_shared_base", "SH_MEM_BASES"):
            self._left_out = accesses.flat
        elif accesses.flat and accesses.code.mentions(*PRIVATE_APERTURES):
            self._left_out = accesses.flat
            table.skipped.add(Skipped.FLAT)

    def along_paths(self) -> None:
        for number, (unordered, _, ordered) in sorted(solve(_Standing(), self._leave, _join).items()):
            for point, _ in self._graph.memory_steps[number]:
                if (ours := self._accesses.at.get(point)) is not None:
                    self._compare(point, unordered, ordered, None)
                    unordered, ordered = unordered | (1 << ours), ordered & ~(1 << ours)

    def within_one_store(self) -> None:
        accesses = self._accesses
        stores = (each for each in bits_in(accesses.writes & ~self._left_out) if (accesses.rivals(each) >> each) & 1)
        if any(accesses.worst_overlap(each, 1 << each, same_wave=False)[0] for each in stores):
            self._table.skipped.add(Skipped.ONE_STORE)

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
        if barriers.unpaired or others != outermost:
            self._table.unpaired = self._overlap_on_branches()

    def _overlap_on_branches(self) -> tuple[Point, Point] | None:
        """Any two accesses that would race if waves on different branches ran them at once."""
        accesses, code = self._accesses, self._accesses.code
        on_branches = {accesses.at[at] for at in accesses.at if accesses.original(at)[0] in code.divergence.controlled}
        others = sum(1 << each for each in on_branches)
        if any(code.graph.blocks[number].last.effects.awaits for number in code.divergence.controlled):
            others = (1 << len(accesses.all)) - 1  # That barrier may meet one that all waves run.
        for ours in sorted(on_branches):
            level, theirs = accesses.worst_overlap(ours, self._rivals(ours, others), same_wave=False)
            if level and (theirs := self._needing_proof(ours, theirs)):
                return self._example(theirs), self._example(1 << ours)
        return None

    def _rivals(self, access: int, among: int) -> int:
        """A store is no rival of its own. Whether two waves store one value there is not followed."""
        if (self._left_out >> access) & 1:
            return 0
        return among & self._accesses.rivals(access) & ~(self._left_out | (1 << access))

    def _needing_proof(self, access: int, others: int) -> int:
        """Two stores need none if the workgroup's size is not known: any two arrays overlap if it is too large."""
        stores = self._accesses.writes & ~self._accesses.atomics
        if has_launch_bounds(self._accesses.code.kernel) or not ((stores >> access) & 1 and others & stores):
            return others
        self._table.skipped.add(Skipped.TWO_STORES)
        return others & ~stores

    def _example(self, chosen: int) -> Point:
        return self._accesses.original(self._accesses.examples[chosen.bit_length() - 1])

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
        if not (rivals := self._rivals(ours, earlier)):
            return
        level, theirs = accesses.worst_overlap(ours, rivals, same_wave=False)
        doubt = "" if theirs & ~ordered else "some paths between the two have a barrier"
        if level is Overlap.UNKNOWN:
            if theirs := self._needing_proof(ours, theirs):
                self._table.undecided[accesses.original(point)] = self._example(theirs)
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
