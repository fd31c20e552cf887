"""The wait that closes a hazard."""

from itertools import takewhile

from regress.isa.counters import Counter
from regress.isa.findings import Fix
from regress.isa.flow.graph import Graph, Point


def wait_before(graph: Graph, point: Point, counter: Counter, count: int) -> Fix:
    """Tightens a wait on that counter alone if one directly precedes the instruction, and otherwise adds one."""
    gfx9 = counter in (Counter.VM, Counter.LGKM)
    wait = f"s_waitcnt {counter}({count})" if gfx9 else f"s_wait_{counter} {count}"
    steps = graph.blocks[point[0]].steps[: point[1]]
    for instruction, effects in takewhile(lambda step: step.effects.waits, reversed(steps)):
        if effects.waits.keys() == {counter} and "expcnt" not in instruction.modifiers:
            return Fix(wait, instruction.address, replaces=True)
    return Fix(wait, graph[point].instruction.address)
