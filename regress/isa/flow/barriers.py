"""Which barriers belong to one round, and what other waves may do between that round and the next."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from operator import or_

from regress.isa.flow.exec_mask import ExecMasks
from regress.isa.flow.graph import Block, Graph, solve
from regress.isa.registers import EXEC_REGISTERS, TTMP

_IDENTITY = 1 | 2 | 4 | 1 << TTMP + 8  # The work-item's ids in v0 to v2, and the wave's number.
_OWN_STATE = ("v_mbcnt", "s_getreg", "s_barrier_signal_isfirst", "ds_", "scratch_", "flat_")

# Where many barriers can be skipped, each one's window is most of the kernel. Past this many blocks in all,
# the whole kernel stands in for the rest of the windows, which keeps the analysis linear.
_WORK_FOR_EACH_BLOCK, _LEAST_WORK = 4, 5_000

Window = tuple[int, ...] | None  # Blocks. None is all of them.


class Barriers:
    def __init__(self, graph: Graph, masks: ExecMasks, edges: Mapping[int, tuple[int, ...]]) -> None:
        self.graph = graph
        self._masks = masks
        self._edges = edges
        self._work = 0
        self._waits: dict[tuple[str, int], list[int]] = defaultdict(list)
        for number in sorted(edges):
            block = graph.blocks[number]
            if kind := block.last.effects.awaits:
                self._waits[kind, self._phase_after(block) if kind == "workgroup" else 0].append(number)

    def windows(self, signal: int) -> Iterator[tuple[Window, bool]]:
        """Where other waves may be between that signal's round and the next, and whether a path leads there from it."""
        block = self.graph.blocks[signal]
        kind = block.last.effects.signals
        if self._work > _WORK_FOR_EACH_BLOCK * len(self.graph.blocks) + _LEAST_WORK:
            yield None, False
        elif kind != "workgroup":  # Waves may signal such a barrier without waiting, and wait without signalling.
            waits = self._waits[kind, 0]  # None of its kind: the signal took its id from M0.
            yield self._until_wait(waits, kind) if waits else None, False
        else:
            split = () if block.last.effects.awaits else self._until_wait([signal], kind)
            waits = [at for at in split or [signal] if self.graph.blocks[at].last.effects.awaits == kind]
            yield (*self._until_wait(waits, kind), *split), True
            if ours := self._guards[signal]:
                same_round = self._waits[kind, self._phase_after(block)]
                self._work += len(same_round)
                others = [wait for wait in same_round if ours & ~self._guards[wait] and self._guards[wait] & ~ours]
                yield self._until_wait(others, kind), False

    def guards(self, ignored: Collection[int]) -> list[int]:
        """For each block, the sides of the branches that only some waves may have taken to get there."""
        bits = {number: 1 << 2 * index for index, number in enumerate(self._forks) if number not in ignored}
        first_sides = sum(bits.values())
        reached = [0] * len(self.graph.blocks)
        for number, block in enumerate(self.graph.blocks):
            for side, after in enumerate(block.successors):
                if after > number:
                    reached[after] |= reached[number] | bits.get(number, 0) << side
        return [sides & ~(3 * (sides & sides >> 1 & first_sides)) for sides in reached]

    @cached_property
    def _guards(self) -> list[int]:
        return self.guards(())

    @cached_property
    def _forks(self) -> list[int]:
        """The blocks whose branch may depend on which wave takes it."""
        forks: set[int] = set()
        if all(len(block.successors) < 2 for block in self.graph.blocks):
            return []

        def leave(number: int, varying: int) -> dict[int, int]:
            block = self.graph.blocks[number]
            for position, (instruction, effects) in enumerate(block.steps):
                narrowed = self._masks.narrowed((number, position))
                if not narrowed:
                    varying &= ~EXEC_REGISTERS
                sources = (*_OWN_STATE, "v_") if narrowed else _OWN_STATE
                if effects.reads & varying or instruction.opcode.startswith(sources):
                    varying |= effects.writes
                else:
                    varying &= ~effects.writes
            if block.last.instruction.opcode.startswith("s_cbranch") and block.last.effects.reads & varying:
                forks.add(number)
            return dict.fromkeys(block.successors, varying)

        solve(_IDENTITY, leave, or_)
        return sorted(forks)

    def _phase_after(self, block: Block) -> int:
        return self.graph.blocks[block.successors[0]].phase if block.successors else block.phase

    def _until_wait(self, starts: Iterable[int], kind: str) -> tuple[int, ...]:
        """The blocks that follow `starts`, up to and with those that end in a wait of that kind."""
        blocks = sorted({after for start in starts for after in self._edges[start]})
        seen = set(blocks)
        for number in blocks:
            if self.graph.blocks[number].last.effects.awaits != kind:
                fresh = sorted(set(self._edges[number]) - seen)
                seen.update(fresh)
                blocks += fresh
        self._work += len(blocks)
        return tuple(blocks)
