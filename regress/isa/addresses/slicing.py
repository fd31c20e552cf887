"""The instructions that LDS addresses, EXEC and branches depend on. Only those are evaluated."""

import re
from collections.abc import Collection
from typing import NamedTuple

from regress.isa.addresses.algebra import Purpose
from regress.isa.addresses.machine import INDEXED, inputs_of
from regress.isa.flow.exec_mask import ExecMasks
from regress.isa.flow.graph import Graph, Step
from regress.isa.flow.spills import PER_LANE
from regress.isa.registers import EXEC_REGISTERS, M0

_CYCLES = re.compile("xor|cselect|cndmask|_and_|shr|swap")


class NeededRegisters(NamedTuple):
    """The registers that are needed, for each `Purpose`. Each set includes the later ones."""

    descriptor: int = 0
    branch: int = 0
    address: int = 0


class Task(NamedTuple):
    """What to do at one instruction."""

    position: int
    narrowed: bool  # Whether EXEC may be partial.
    watched: bool  # Whether to record the `StateBeforeAccess` before it.
    results: int  # The registers to compute.
    purpose: Purpose


def address_registers(step: Step) -> list[int]:
    """The register with its LDS address, and any descriptor after it. A flat address is not followed."""
    instruction, effects = step
    name = instruction.opcode
    if not effects.lds or name.startswith(("flat_", "ds_append", "ds_consume")):
        return []
    if name.startswith("tensor_"):
        first, second, *more = effects.operands
        tiles = [group[word] for group, word in zip(more, (3, 2), strict=False) if group]
        return [first[1], first[0], second[0], second[3], second[4], *tiles]
    if name.startswith("ds_") and "addtid" not in name:
        return [effects.operands[len(effects.results)].start]
    return [effects.operands[1 if "_store_" in name else 0].start] if "_async_" in name else [M0]


class Slice:
    def __init__(self, graph: Graph, masks: ExecMasks, relevant: Collection[int]) -> None:
        self.tasks: list[list[Task]] = [[] for _ in graph.blocks]
        self.live = [NeededRegisters()] * len(graph.blocks)  # At the start of each block.
        self._graph, self._masks = graph, masks
        self._cycling: dict[range, int] = {}
        work = set(relevant)
        while work:
            for number in sorted(work, reverse=True):
                work.remove(number)
                successors = [self.live[after] for after in graph.blocks[number].successors if after in relevant]
                needs = NeededRegisters()
                for each in successors:
                    needs = NeededRegisters(*map(int.__or__, needs, each))
                live = self._slice_block(number, needs, bool(successors))
                if live != self.live[number]:
                    self.live[number] = live
                    work.update(graph.predecessors[number])

    def cycling(self, loop: range) -> int:
        """The registers that the loop leaves with a result that looks as if it goes round, and is no counter."""
        if loop not in self._cycling:
            registers = 0
            for number in (*loop, *loop):
                for task in self.tasks[number]:
                    instruction, effects = self._graph[number, task.position]
                    cycles = effects.reads & registers & ~EXEC_REGISTERS or _CYCLES.search(instruction.text)
                    registers = registers | task.results if cycles else registers & ~task.results
            self._cycling[loop] = registers
        return self._cycling[loop]

    def _slice_block(self, number: int, needs: NeededRegisters, follows_branch: bool) -> NeededRegisters:
        steps = self._graph.blocks[number].steps
        wanted, branch, address = needs
        if follows_branch and steps[-1].instruction.opcode.startswith("s_cbranch"):
            wanted, branch = wanted | steps[-1].effects.reads, branch | steps[-1].effects.reads
        wanted, branch = wanted | EXEC_REGISTERS, branch | EXEC_REGISTERS
        tasks = []
        for position in reversed(range(len(steps))):
            instruction, effects = step = steps[position]
            results = effects.writes & wanted
            if not (results or effects.lds or effects.matrix or instruction.opcode.startswith(INDEXED)):
                continue
            narrowed = self._masks.narrowed((number, position))
            purpose = Purpose.ADDRESS if results & address else Purpose(bool(results & branch))
            if results:
                kept = ~(results & ~PER_LANE if narrowed else results) | EXEC_REGISTERS
                wanted, branch, address = (
                    (each & kept) | inputs_of(step, results & each) for each in (wanted, branch, address)
                )
            if registers := address_registers(step):
                place = 1 << registers[0]
                wanted, branch, address = (
                    wanted | sum({1 << each for each in registers}),
                    branch | place,
                    address | place,
                )
            watched = bool(effects.lds) or (effects.matrix and narrowed)
            if results or watched or not effects.matrix:
                tasks.append(Task(position, narrowed, watched, results, purpose))
        self.tasks[number] = tasks[::-1]
        return NeededRegisters(wanted, branch, address)
