"""Finds the loops that wait for a value in global memory to change."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import or_

from regress.isa.flow.graph import Graph, Point, Step
from regress.isa.registers import EXEC_REGISTERS
from regress.isa.synchronization.memory import GLOBAL_MEMORY, SCALAR_LOAD, is_coherent

_READ = re.compile(rf"{GLOBAL_MEMORY}(load|atomic)|{SCALAR_LOAD}")
_OTHER_WORK = re.compile(rf"({GLOBAL_MEMORY}|ds_)(store|write)|tensor_|v_(mfma|wmma)")
_MASK_LOGIC = re.compile(r"s_(and|or|xor)")
_MOST_READS = 16  # A loop with more is at work, and not waiting.

Steps = list[tuple[Point, Step]]


def polls_in(graph: Graph) -> Iterator[tuple[Point, range]]:
    """Each poll's load or atomic, and its loop. That is an innermost loop which reads the same addresses each time,
    stores nothing, and ends on what it has read."""
    for loop, following in zip(graph.loops, [*graph.loops[1:], range(0)], strict=False):
        if following and following.start in loop:
            continue
        steps = [((number, at), step) for number in loop for at, step in enumerate(graph.blocks[number].steps)]
        if any(_OTHER_WORK.match(step.instruction.opcode) for _, step in steps):
            continue
        reads = [point for point, step in steps if step.effects.writes and _READ.match(step.instruction.opcode)]
        if not 0 < len(reads) <= _MOST_READS or _any_read_moves(steps, reads):
            continue
        exits = {graph.end_of(n) for n in loop if any(after not in loop for after in graph.blocks[n].successors)}
        for read in reads:
            # A compiler leaves an ordinary load of one address in a loop only if some rounds skip it.
            is_deliberate = is_coherent(graph[read].instruction) or not _can_be_skipped(graph, loop, read[0])
            if is_deliberate and _decides(steps, read, exits):
                yield read, loop


def _can_be_skipped(graph: Graph, loop: range, number: int) -> bool:
    """Whether a round can come back to the loop's head without passing that block."""
    seen = {loop.start}
    for block in loop:
        if block in seen and block != number:
            if loop.start in graph.blocks[block].successors:
                return True
            seen.update(graph.blocks[block].successors)
    return False


def _after(changing: int, step: Step) -> int:
    """The registers that may differ from one round to the next."""
    effects = step.effects
    return (changing & ~effects.writes) | (effects.writes if effects.slots else effects.computed_from(changing))


def _changing_at_head(steps: Steps) -> int:
    written = reduce(or_, (step.effects.writes for _, step in steps))
    return reduce(_after, (step for _, step in steps), written)


def _any_read_moves(steps: Steps, reads: list[Point]) -> bool:
    changing = _changing_at_head(steps)
    for point, step in steps:
        if point in reads and step.effects.reads & changing:
            return True
        changing = _after(changing, step)
    return False


def _decides(steps: Steps, read: Point, exits: set[Point]) -> bool:
    """Whether the loop ends on a test of what was read. A comparison with a loop counter is no such test."""
    changing, loaded = _changing_at_head(steps), 0
    for point, step in steps * 2:  # The test may come at the head of the next round.
        effects = step.effects
        if point in exits and effects.reads & loaded:
            return True
        is_pure = not effects.reads & changing & ~loaded & ~EXEC_REGISTERS or _MASK_LOGIC.match(step.instruction.opcode)
        is_loaded = point == read or (is_pure and effects.reads & loaded)
        loaded = loaded | effects.writes if is_loaded else loaded & ~effects.writes
        changing = _after(changing, step)
    return False
