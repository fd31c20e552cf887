"""A register that is used while the load into it may still be in flight."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, reduce
from operator import or_

from regress.isa.checks.analysis import KernelAnalysis
from regress.isa.counters import Counter, Slot
from regress.isa.effects import Effects
from regress.isa.flow.graph import Graph, Point, Step
from regress.isa.flow.pending import Pending
from regress.isa.registers import bits_in, register_name
from regress.isa.rules.base import Hazard, Rule
from regress.isa.rules.lds import mention

_NARROW_STORE = re.compile(r"\w+_(store|write)_(b8|b16|byte|short)")


class RegisterUseBeforeWait(Rule):
    name = "register-use-before-wait"
    summary = "a register is used before the wait for its load"
    cure = (
        "Wait on the load's counter before the first use. The compiler does not see a load made in inline "
        "assembly; in code that is all its own, this is a compiler bug."
    )

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        graph = analysis.graph
        pending = Pending(graph, lambda effects: bool(effects.writes))
        writers: dict[int, int] = defaultdict(int)
        for load in pending.points:
            for register in bits_in(graph[load].effects.writes):
                writers[register] |= pending.bit(load)
        loaded = sum(1 << register for register in writers)

        @cache
        def loads_into(registers: int) -> int:
            return reduce(or_, map(writers.__getitem__, bits_in(registers)))

        unreported = -1  # Only the first use of each load is reported: one wait cures the rest.
        for point, effects, queues in pending.walk(touching=loaded):
            for slot, queue in queues.items():
                used = _exposed(effects, slot) & loaded
                if not used or not (suspects := loads_into(used) & reduce(or_, queue) & unreported):
                    continue
                loads = [at for at in pending.operations(queue, suspects) if _clashes(graph[at], graph[point], used)]
                if loads:
                    unreported &= ~sum(map(pending.bit, loads))
                    yield _hazard(graph, point, loads[-1], slot, pending.never_waited(loads[-1], slot, point))


def _exposed(effects: Effects, slot: Slot) -> int:
    """A second load of the same kind may write the register without a wait, but for gfx12's vector memory."""
    same_kind = slot in effects.slots and slot.stream is not None and slot.counter is not Counter.LOAD
    return effects.reads if same_kind else effects.reads | effects.writes


def _clashes(load: Step, use: Step, used: int) -> bool:
    if not (shared := load.effects.writes & used):
        return False
    if "_d16" not in load.instruction.opcode or "format" in load.instruction.opcode:
        return True
    return ("h" if "_d16_hi" in load.instruction.opcode else "l") in _halves(use, shared.bit_length() - 1)


def _halves(use: Step, register: int) -> str:
    instruction, effects = use
    implied = "lh"
    if "_d16" in instruction.opcode or _NARROW_STORE.match(instruction.opcode):
        implied = "h" if "_d16_hi" in instruction.opcode else "l"
    data = 0 if effects.results or "buffer_" in instruction.opcode else 1
    halves = [
        operand.half or (implied if position == data else "lh")
        for position, (operand, registers) in enumerate(zip(instruction.operands, effects.operands, strict=True))
        if register in registers
    ]
    return "".join(halves) or "lh"


def _hazard(graph: Graph, point: Point, load: Point, slot: Slot, certain: bool) -> Hazard:
    (instruction, effects), (loading, results) = graph[point], graph[load]
    read = effects.reads & results.writes
    register = next(bits_in(read or effects.writes & results.writes))
    message = (
        f"{instruction.opcode} {'reads' if read else 'overwrites'} "
        f"{register_name(register)} while {mention(loading)} may be pending on "
        f"{slot.counter}{'' if certain else ', on some paths'}"
    )
    return Hazard(instruction, message, certain, (loading,), subject=slot.counter)
