"""Where the waves of one workgroup may part ways, and where they meet again."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from regress.isa.disassembly import Instruction
from regress.isa.flow.exec_mask import ExecMasks
from regress.isa.flow.graph import Graph, Point, solve
from regress.isa.flow.spills import PER_LANE, REGISTER_COUNT
from regress.isa.registers import EXEC_REGISTERS, TTMP

_IDENTITY = 0b111 | (1 << (TTMP + 8))  # The work-item's ids in v0 to v2, and the wave's number.
# Bits above the registers, which are set while only some waves may be running the code. A loop that turns out to be
# such code gets a new one, so that all of it is looked at again.
_CONTROLLED = -1 << REGISTER_COUNT
_OWN_STATE = ("v_mbcnt", "s_getreg", "s_barrier_", "s_get_", "s_mem", "s_sendmsg_rtn", "ds_", "scratch_", "flat_")
_PARTIAL_WRITES = ("_dpp", "_sdwa", "_d16", "_mixlo", "_mixhi")
_SAME_FOR_ALL = ("IB_STS2", "s_get_pc")  # Workgroup ids are computed from the cluster's shape in IB_STS2.


class Detour(NamedTuple):
    """The code that only some waves run after a branch, where it has no workgroup barrier."""

    blocks: set[int]
    end: int | None  # Where the waves meet again.


class Divergence:
    """Only code from which a barrier, an LDS access or a matrix instruction can be reached is `relevant`."""

    def __init__(self, graph: Graph, masks: ExecMasks) -> None:
        self.branches: set[int] = set()  # The blocks whose branch may depend on which wave takes it.
        self.controlled: set[int] = set()  # The blocks that only some waves may run.
        self.detours: dict[int, Detour] = {}  # By branch. They do not nest.
        self.varying: set[Point] = set()  # The instructions whose scalar result may differ between waves.
        self.relevant = _relevant_blocks(graph)
        self._graph, self._masks = graph, masks
        self._in_detours: set[int] = set()
        solve(_IDENTITY, self._leave, int.__or__)

    def _leave(self, number: int, varying: int) -> dict[int, int]:
        block = self._graph.blocks[number]
        for position, (instruction, effects) in enumerate(block.steps):
            if not effects.writes:
                continue
            narrowed = self._masks.narrowed((number, position))
            if not narrowed:
                varying &= ~EXEC_REGISTERS
            name = instruction.opcode
            if (
                varying & _CONTROLLED
                or (narrowed and (effects.writes & PER_LANE or name.startswith("v_")))
                or (effects.slots and "_atomic" in name)
                or (name.startswith(_OWN_STATE) and not any(each in instruction.text for each in _SAME_FOR_ALL))
            ):
                differing = effects.writes
            else:
                differing = effects.computed_from(varying)
            if differing and not effects.writes & PER_LANE:
                self.varying.add((number, position))
            if varying & effects.writes and not _keeps_part_of_result(instruction):
                varying &= ~effects.writes
            varying |= differing
        if not self._masks.narrowed(self._graph.end_of(number)):
            varying &= ~EXEC_REGISTERS
        conditional = block.last.instruction.opcode.startswith("s_cbranch")
        if conditional and block.last.effects.reads & varying and number not in self.branches:
            self._add_branch(number)
            if number in self.controlled:
                varying |= 1 << (REGISTER_COUNT + len(self.branches))
        marked, unmarked = varying | (1 << REGISTER_COUNT), varying & ~_CONTROLLED
        return {after: marked if after in self.controlled else unmarked for after in block.successors}

    def _add_branch(self, number: int) -> None:
        self.branches.add(number)
        if number in self._in_detours:
            return
        blocks: set[int] = set()
        has_barrier = False
        end = None
        for block, is_last in self._until_paths_meet(number):
            if is_last:
                end = block
                break
            blocks.add(block)
            effects = self._graph.blocks[block].last.effects
            has_barrier |= "workgroup" in (effects.signals, effects.awaits)
            if has_barrier and number in self.controlled:
                return  # An outer branch has already marked the rest.
        self.controlled |= blocks
        all_meet = all(not self.relevant.isdisjoint(self._graph.blocks[block].successors) for block in blocks)
        if blocks and all_meet and not has_barrier:
            self.detours[number] = Detour(blocks, end)
            self._in_detours |= blocks

    def _until_paths_meet(self, branch: int) -> Iterator[tuple[int, bool]]:
        """Each block after the branch, and whether every path that still matters leads through it."""
        graph = self._graph
        # A jump back to the head of a surrounding loop is followed after the rest of that loop.
        ranks = {loop.start: loop.stop - 0.5 for loop in graph.loops_around(branch)}
        frontier: list[tuple[float, int]] = []
        seen: set[int] = set()
        number = branch
        while True:
            for after in graph.blocks[number].successors:
                if after in self.relevant and after not in seen:
                    seen.add(after)
                    heapq.heappush(frontier, (ranks.get(after, after), -after))
            if not frontier:
                return
            number = -heapq.heappop(frontier)[1]
            yield number, not frontier


def _keeps_part_of_result(instruction: Instruction) -> bool:
    """Whether some bits or lanes of the register that it writes may stay as they were."""
    operands, name = instruction.operands, instruction.mnemonic
    return bool(operands and operands[0].half) or any(each in name for each in _PARTIAL_WRITES)


def _relevant_blocks(graph: Graph) -> set[int]:
    work = [
        number
        for number, block in enumerate(graph.blocks)
        if any(effects.lds or effects.matrix or effects.signals or effects.awaits for _, effects in block.steps)
    ]
    relevant = set(work)
    for number in work:
        fresh = set(graph.predecessors[number]) - relevant
        relevant |= fresh
        work += fresh
    return relevant
