"""A register that is used while the load into it may still be in flight."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, reduce
from operator import or_

from regress.isa.checks.analysis import KernelAnalysis
from regress.isa.counters import Counter, Slot
from regress.isa.effects import Effects
from regress.isa.flow.graph import Point, Step
from regress.isa.flow.pending import Operation, Pending
from regress.isa.registers import bits_in, register_name
from regress.isa.rules.base import Hazard, Rule, mention
from regress.isa.rules.waits import wait_before

_WITH_SRAM_ECC = ("gfx9", "gfx125")  # There a d16 load writes the whole register, and zeroes the other half.
_NARROW_STORE = re.compile(r"\w+_(store|write)_(b8|b16|byte|short)")


class RegisterUseBeforeWait(Rule):
    name = "register-use-before-wait"
    summary = "a register is used before the wait for its load"
    cure = (
        "The compiler adds no wait for a load made in inline assembly. In code that is all its own, this is a "
        "compiler bug."
    )

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        graph = analysis.graph
        pending = analysis.pending(lambda effects: bool(effects.writes))
        keeps_halves = not analysis.instruction_set.startswith(_WITH_SRAM_ECC)
        writers: dict[int, int] = defaultdict(int)
        for point in pending.points:
            for register in bits_in(graph[point].effects.writes):
                writers[register] |= pending.bit(point)
        loaded = sum(1 << register for register in writers)

        @cache
        def loads_into(registers: int) -> int:
            return reduce(or_, map(writers.__getitem__, bits_in(registers)))

        unreported = -1  # Only the first use of each load is reported: one wait fixes the rest.
        for point, effects, queues in pending.walk(touching=loaded):
            if not (touched := (effects.reads | effects.writes) & loaded):
                continue
            reported = 0  # A flat load needs a wait on each of its two counters.
            for slot, queue in queues.items():
                used = effects.reads & loaded if _writes_in_order(effects, slot) else touched
                if not used or not (suspects := loads_into(used) & reduce(or_, queue) & unreported):
                    continue
                loads = pending.operations(slot, queue, suspects)
                if keeps_halves:
                    loads = [load for load in loads if _uses_loaded_half(graph[load.point], graph[point], used)]
                if loads:
                    reported |= sum(pending.bit(load.point) for load in loads)
                    yield _hazard(pending, point, loads[-1])
            unreported &= ~reported


def _writes_in_order(effects: Effects, slot: Slot) -> bool:
    """A second load of the very same kind may write the register without a wait, but for gfx12's vector memory."""
    return effects.slots == (slot,) and slot.stream is not None and slot.counter is not Counter.LOAD


def _uses_loaded_half(load: Step, use: Step, used: int) -> bool:
    if "_d16" not in load.instruction.opcode or "format" in load.instruction.opcode:
        return True
    register = (load.effects.writes & used).bit_length() - 1
    return ("h" if "_d16_hi" in load.instruction.opcode else "l") in _halves(use, register)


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


def _hazard(pending: Pending, point: Point, load: Operation) -> Hazard:
    (instruction, effects), (loading, results) = pending.graph[point], pending.graph[load.point]
    counter, (path, doubt) = load.slot.counter, pending.trace(load, point)
    read = effects.reads & results.writes
    register = next(bits_in(read or effects.writes & results.writes))
    message = (
        f"{instruction.opcode} {'reads' if read else 'overwrites'} "
        f"{register_name(register)} while {mention(loading)} may be pending on "
        f"{counter}{', on some paths' if doubt else ''}"
    )
    return Hazard(
        instruction,
        message,
        certain=not doubt,
        involved=(loading,),
        subject=f"{counter}:unproved" if doubt else counter,
        fix=wait_before(pending.graph, point, counter, load.younger),
        path=path,
        doubt=doubt,
        cause=loading.opcode,
    )
