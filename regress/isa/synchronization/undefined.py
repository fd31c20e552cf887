"""An address that comes from a register which nothing has written."""

import re
from collections.abc import Iterator
from functools import cache

from regress.isa.checks.analysis import KernelAnalysis
from regress.isa.effects import Effects
from regress.isa.flow.graph import Point, solve
from regress.isa.registers import SGPR, TTMP, VCC, bits_in, register_name, register_set
from regress.isa.rules.base import Hazard, Rule
from regress.isa.synchronization.memory import ADDRESSED, address_registers

# Compilers do give undefined operands to selections, bit operations and packed arithmetic, for parts that go unused.
_ARITHMETIC = r"[sv]_(dual_)?(mov(?!rel)|add|sub|mul|mad|lshl(?!\w*b64)|readfirstlane)\w*_[biu](32|64|24)$"
_WRITES_BY_INDEX = ("v_movreld", "v_movrelsd", "s_movreld", "s_movrelsd", "v_swaprel", "s_set_gpr_idx_on")
_PACKED_WORKITEM_IDS = ("gfx90a", "gfx94", "gfx95", "gfx9-4", "gfx12")


class UndefinedAddress(Rule):
    name = "undefined-address"
    summary = "an address comes from a register that nothing has written"
    cure = "Set the register first. It holds whatever an earlier wave left there, so the access may fault."

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        graph = analysis.graph
        found: dict[int, list[tuple[Point, int]]] = {}

        def leave(number: int, undefined: int) -> dict[int, int]:
            found[number] = []
            for position, step in enumerate(graph.blocks[number].steps):
                effects, name = step.effects, step.instruction.opcode
                spoilt = 0
                if effects.reads & undefined:
                    if _matches(ADDRESSED, name) and (registers := address_registers(step) & undefined):
                        found[number].append(((number, position), registers))
                    elif _matches(_ARITHMETIC, name):
                        spoilt = _undefined_results(effects, undefined)
                if name.startswith(_WRITES_BY_INDEX):
                    undefined = 0
                elif spoilt or effects.writes & undefined:
                    undefined = (undefined & ~effects.writes) | spoilt
            return dict.fromkeys(graph.blocks[number].successors, undefined)

        solve(_undefined_at_entry(analysis), leave, int.__and__)
        for point, registers in (each for block in found.values() for each in block):
            at = graph[point].instruction
            name = register_name(next(bits_in(registers)))
            message = f"{at.opcode} takes its address from {name}, which is undefined on every path to it"
            yield Hazard(at, message, certain=True, subject=at.opcode.partition("_")[0], cause=name)


@cache
def _matches(pattern: str, opcode: str) -> bool:
    return bool(re.match(pattern, opcode))


def _undefined_results(effects: Effects, undefined: int) -> int:
    """An undefined dword of a source spoils the same dword of the result."""
    result, *sources = effects.results[:1] + effects.operands[len(effects.results) :]
    spoilt = 0
    for source in sources:
        spoilt |= ((undefined & register_set(source)) >> source.start) << result.start
    return spoilt & register_set(result)


def _undefined_at_entry(analysis: KernelAnalysis) -> int:
    """The VGPRs, SGPRs and VCC, less what the kernel's descriptor asks the hardware to set."""
    descriptor, target = analysis.kernel.descriptor, analysis.instruction_set
    user_sgprs = (descriptor.rsrc2 >> 1) & (63 if target == "gfx1250" else 31)
    system_sgprs = (descriptor.rsrc2 & 0b111_1000_0001).bit_count()  # Workgroup ids and info, and scratch's offset.
    ids = 1 if target.startswith(_PACKED_WORKITEM_IDS) else descriptor.workitem_axes
    first_free = min(SGPR + user_sgprs + system_sgprs, VCC)
    return register_set(range(ids, SGPR)) | register_set(range(first_free, TTMP))
