"""The fewest nops or the weakest wait that close a conflict."""

import re
from itertools import takewhile

from regress.isa.findings import Fix
from regress.isa.flow.graph import Graph, Step
from regress.isa.pipeline.engine import Conflict
from regress.isa.pipeline.table import Clock

_LONGEST_NOP = 16


def nop_length(step: Step) -> int:
    """The wait states of an `s_nop`."""
    return (step.instruction.words[0] % _LONGEST_NOP) + 1


def fix_for(graph: Graph, conflict: Conflict, clock: Clock) -> Fix:
    """Where a nop or wait of the right kind is already in place and falls short, the fix changes that one."""
    number, position = conflict.at
    steps = graph.blocks[number].steps
    address, missing = steps[position].instruction.address, conflict.shortfall
    if clock.fix == "v_nop":
        return Fix("; ".join(["v_nop"] * missing), address)
    if clock.fix == "s_nop {count}":
        if position and (before := steps[position - 1]).instruction.opcode == "s_nop":
            return Fix(_nops(nop_length(before) + missing), before.instruction.address, replaces=True)
        return Fix(_nops(missing), address)
    wait = clock.fix.format(count=min(conflict.age, clock.limit))
    earlier = (steps[each].instruction for each in reversed(range(position)))
    for instruction in takewhile(lambda each: each.opcode.startswith("s_wait"), earlier):
        if "{count}" in clock.fix and _without_counts(instruction.text) == _without_counts(wait):
            return Fix(wait, instruction.address, replaces=True)
    return Fix(wait, address)


def _nops(wait_states: int) -> str:
    return "; ".join(f"s_nop {min(left, _LONGEST_NOP) - 1}" for left in range(wait_states, 0, -_LONGEST_NOP))


def _without_counts(text: str) -> str:
    return re.sub(r"\b\d\w*", "", text)
