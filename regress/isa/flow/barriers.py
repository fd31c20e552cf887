"""Which barrier instructions can belong to one round, and what other waves may do between that round and the next."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from regress.isa.flow.graph import Graph

# Where many barriers can be skipped, each one's window is most of the kernel. Past this many blocks in all,
# the whole kernel stands in for the rest of the windows, which keeps the analysis linear.
_WORK_FOR_EACH_BLOCK, _LEAST_WORK = 16, 3_000

Blocks = tuple[int, ...]


class Window(NamedTuple):
    """Where another wave may be after a barrier's signal, with no later barrier to hold it back."""

    blocks: Blocks | None  # None is all of them.
    doubt: str = ""  # Why another wave may never get there.
    other_workgroups: bool = False  # Only their multicasts reach this workgroup's LDS.


class Barriers:
    """`forks` are the blocks at which the waves of a workgroup may take different branches."""

    def __init__(self, graph: Graph, forks: Collection[int]) -> None:
        self.graph = graph
        self._forks = forks
        self._work = 0
        self.unpaired = False  # Whether `side_by_side` has had to leave something out.

    @property
    def exhausted(self) -> bool:
        return self._work > _WORK_FOR_EACH_BLOCK * len(self.graph.blocks) + _LEAST_WORK

    def windows(self, signal: int) -> Iterator[Window]:
        effects = self.graph.blocks[signal].last.effects
        kind, partners = effects.signals, self._partners
        if self.exhausted:
            yield Window(None, "the kernel has too many barriers that can be skipped to pair them all")
            if kind == "cluster":
                yield Window(None, "the multicast may not reach this workgroup", other_workgroups=True)
        elif kind == "workgroup":
            split = () if effects.awaits else self._until_wait([signal], kind)
            waits = self._waits_in(split or [signal], kind)
            yield Window((*self._until_wait(waits, kind), *split))
            if others := {other for wait in waits for other in partners.get(wait, ())} - set(waits):
                yield Window(self._until_wait(others, kind), "the two waves would be on different branches")
        elif kind == "cluster":
            waits = self._waits_in(self._until_wait([signal], kind), kind)
            yield Window(self._until_wait(waits, kind), "the multicast may not reach this workgroup", True)
            waits = self._waits_in(self._until_wait([signal], kind, "workgroup"), kind)
            yield Window(self._until_wait(waits, kind, "workgroup"), "not every wave need signal a cluster barrier")
        else:  # Waves may signal a named barrier without waiting, and wait without signalling.
            waits = self._named_waits  # If there are none, the signal took the id of another kind from M0.
            doubt = "which waves share a named barrier is not followed"
            yield Window(self._until_wait(waits, kind) if waits else None, doubt)

    def side_by_side(self, outermost: Collection[int]) -> Iterator[tuple[set[int], set[int]]]:
        """Blocks that waves on the two sides of one of those forks run in the same round.

        Once a side branches again, there is no telling which of its barriers meets which of the other side's.
        """
        for fork in outermost:
            sides = [self._reach([after], ("workgroup",)) for after in self.graph.blocks[fork].successors]
            seen = set()
            while len(sides) == 2 and tuple(sides) not in seen and not self.exhausted:
                seen.add(tuple(sides))
                yield set(sides[0]) - set(sides[1]), set(sides[1]) - set(sides[0])
                waits = [self._waits_in(side, "workgroup") for side in sides]
                if waits[0] == waits[1] or not all(waits):
                    break
                sides = [self._until_wait(each, "workgroup") for each in waits if len(each) == 1]
            self.unpaired |= len(sides) != 2 or self.exhausted

    @cached_property
    def _rounds(self) -> list[tuple[int, ...]]:
        """The sets of two or more workgroup waits at which different waves may be at once."""
        rounds = []
        for fork in self._forks:
            if not self.exhausted:
                sides = [self._reach([after], ("workgroup",)) for after in self.graph.blocks[fork].successors]
                waits = {self._waits_in(side, "workgroup") for side in sides} - {()}
                if len(waits) > 1:  # Sides that lead to the same waits have met again before them.
                    rounds.append(tuple(sorted(set().union(*waits))))
        rounds = list(dict.fromkeys(rounds))
        seen = set(rounds)
        for current in rounds:
            following = self._waits_in(self._until_wait(current, "workgroup"), "workgroup")
            if len(following) > 1 and following not in seen and not self.exhausted:
                seen.add(following)
                rounds.append(following)
        return rounds

    @cached_property
    def _partners(self) -> dict[int, set[int]]:
        partners: dict[int, set[int]] = defaultdict(set)
        for waits in self._rounds:
            self._work += len(waits) ** 2 // 16
            for wait in waits if not self.exhausted else ():
                partners[wait].update(waits)
        return partners

    @cached_property
    def _named_waits(self) -> Blocks:
        return self._waits_in(range(len(self.graph.blocks)), "named")

    def _waits_in(self, blocks: Iterable[int], kind: str) -> Blocks:
        return tuple(sorted(number for number in blocks if self.graph.blocks[number].last.effects.awaits == kind))

    def _until_wait(self, starts: Iterable[int], *kinds: str) -> Blocks:
        """The blocks that follow `starts`, up to and including those that end in a wait of one of those kinds."""
        return self._reach({after for start in starts for after in self.graph.blocks[start].successors}, kinds)

    def _reach(self, starts: Iterable[int], kinds: tuple[str, ...]) -> Blocks:
        blocks = sorted(starts)
        seen = set(blocks)
        for number in blocks:
            if self.graph.blocks[number].last.effects.awaits not in kinds:
                fresh = sorted(set(self.graph.blocks[number].successors) - seen)
                seen.update(fresh)
                blocks += fresh
        self._work += len(blocks)
        return tuple(blocks)
