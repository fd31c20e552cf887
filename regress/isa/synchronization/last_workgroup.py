"""Finds the atomic counter by which a workgroup learns that it is the last, and may read the others' results."""

import re
from collections.abc import Iterator
from itertools import islice

from regress.isa.flow.graph import Graph, Point, Step
from regress.isa.pipeline.engine import IndexedKernel
from regress.isa.synchronization.memory import GLOBAL_MEMORY
from regress.isa.synchronization.reaching import reached

_EQUALITY = re.compile(r"[sv]_cmp[kx]?_(eq|ne|lg)_[iu]")
_MOST_STEPS = 64  # Between the atomic and the test of its result.


def counters_in(code: IndexedKernel) -> set[Point]:
    """The atomics that follow a store and precede a load, and whose result is first used in a test for equality."""
    graph = code.graph
    atomics = code.matching(f"{GLOBAL_MEMORY}atomic_(add|sub|inc|dec)(_u|_x2|$)")
    if not (tested := [point for point in atomics if graph[point].effects.writes and _is_tested(graph, point)]):
        return set()
    stores = set(code.matching(f"{GLOBAL_MEMORY}(store|atomic)")) - set(tested)
    loads = list(code.matching(f"{GLOBAL_MEMORY}load"))
    return reached(graph, stores, tested) if reached(graph, tested, loads) else set()


def _is_tested(graph: Graph, atomic: Point) -> bool:
    """A work queue's counter becomes an address instead, or is compared with a bound."""
    derived = graph[atomic].effects.writes
    for instruction, effects in islice(_following(graph, atomic), _MOST_STEPS):
        if effects.reads & derived and (effects.slots or "_cmp" in instruction.opcode):
            return bool(_EQUALITY.match(instruction.opcode))
        derived = (derived & ~effects.writes) | effects.computed_from(derived)
    return False


def _following(graph: Graph, point: Point) -> Iterator[Step]:
    """Along the path that takes no conditional branch."""
    block = graph.blocks[point[0]]
    yield from block.steps[point[1] + 1 :]
    while block.successors:
        block = graph.blocks[block.successors[-1]]
        yield from block.steps
