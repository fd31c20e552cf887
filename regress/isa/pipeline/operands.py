"""The sets of registers that the tables are written in.

They extend the numbering of `isa/registers.py`. A set has each VGPR twice, once for each 16-bit half, because the
halves are independent in the pipeline. It can also hold hardware registers, and `ALWAYS`.
"""

import re
from functools import cache

from regress.isa.flow.graph import Step
from regress.isa.pipeline.table import Registers
from regress.isa.registers import SCC, VECTOR_REGISTERS, register_name, register_set

ALWAYS = 1 << (SCC + 1)  # For a hazard between two instructions, whatever their operands are.
_FIRST_HARDWARE_REGISTER = SCC + 2
_HIGH_HALVES = _FIRST_HARDWARE_REGISTER + 64
_NARROW_STORE = re.compile(r"\w+_store_(d16_hi_)?b(8|16)$")

VECTOR = VECTOR_REGISTERS | (VECTOR_REGISTERS << _HIGH_HALVES)


def name_of_first(registers: int) -> str:
    return register_name(((registers & -registers).bit_length() - 1) % _HIGH_HALVES)


def always(step: Step) -> int:
    return ALWAYS


def reads(step: Step) -> int:
    instruction, effects = step
    if "." in instruction.text or _is_narrow_store(instruction.opcode):
        return _halves(step, effects.reads, range(len(effects.results), len(effects.operands)))
    return _whole(effects.reads)


def writes(step: Step) -> int:
    instruction, effects = step
    if "." in instruction.text:
        return _halves(step, effects.writes, range(len(effects.results)))
    return _whole(effects.writes)


def touches(step: Step) -> int:
    instruction, effects = step
    if "." in instruction.text or effects.slots:
        return reads(step) | writes(step)
    return _whole(effects.reads | effects.writes)


def vector_reads(step: Step) -> int:
    return reads(step) & VECTOR


def vector_writes(step: Step) -> int:
    return writes(step) & VECTOR


def as_sources(registers: int) -> int:
    """A third copy of the VGPRs, for a set that must tell what an instruction reads from what it writes."""
    return (registers & VECTOR_REGISTERS) << (2 * _HIGH_HALVES)


def scalar_reads(step: Step) -> int:
    return step.effects.reads & ~VECTOR_REGISTERS


def scalar_writes(step: Step) -> int:
    return step.effects.writes & ~VECTOR_REGISTERS


def operands(*positions: int) -> Registers:
    """Results come first. A position that the instruction does not have adds nothing."""

    def registers(step: Step) -> int:
        found, named = 0, step.effects.operands
        for position in positions:
            if position < len(named):
                found |= register_set(named[position])
        return _whole(found)

    return registers


def fixed(registers: int) -> Registers:
    return lambda step: registers


def hardware_register_id(step: Step) -> int:
    """The register that an `s_getreg` or `s_setreg` names."""
    return step.instruction.words[0] & 63


def hardware_register(step: Step) -> int:
    return 1 << (_FIRST_HARDWARE_REGISTER + hardware_register_id(step))


def _whole(registers: int) -> int:
    return registers | ((registers & VECTOR_REGISTERS) << _HIGH_HALVES)


@cache
def _is_narrow_store(opcode: str) -> bool:
    return bool(_NARROW_STORE.match(opcode))


def _halves(step: Step, registers: int, positions: range) -> int:
    """`registers`, without the halves that the operands at those positions leave out."""
    instruction, effects = step
    data = (0 if instruction.opcode.startswith("buffer_") else 1) if _is_narrow_store(instruction.opcode) else None
    low = high = 0
    for position in positions:
        half = instruction.operands[position].half
        if position == data:
            half = "h" if "_d16_hi" in instruction.opcode else "l"
        named = register_set(effects.operands[position])
        low |= 0 if half == "h" else named
        high |= 0 if half == "l" else named
    return _whole(registers) & ~(high & ~low) & ~((low & ~high) << _HIGH_HALVES)
