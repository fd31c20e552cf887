"""What a memory instruction's operands and cache modifiers mean."""

import re

from regress.isa.disassembly import Instruction
from regress.isa.flow.graph import Step
from regress.isa.registers import register_set

GLOBAL_MEMORY = r"(global|flat|t?buffer|cluster)_"
SCALAR_LOAD = r"s_(buffer_)?load"
ADDRESSED = (
    rf"({GLOBAL_MEMORY}|scratch_)(load|store|atomic|prefetch)|{SCALAR_LOAD}|ds_(?!swizzle|nop)|tensor_(load|store)"
)


def is_coherent(instruction: Instruction) -> bool:
    """Whether it acts on the cache that all workgroups share."""
    words = instruction.text.split()
    shared = ("scope:SCOPE_DEV", "scope:SCOPE_SYS", "glc" if instruction.opcode.startswith("s_") else "sc1")
    return any(word in shared for word in words)


def data_operand(step: Step) -> int | None:
    """The position of what a store or an atomic sends to memory."""
    name = step.instruction.opcode
    if not re.search(r"_(store|atomic)(?!_async)", name):
        return None
    return 0 if "buffer_" in name or "_addtid" in name else len(step.effects.results) + 1


def address_registers(step: Step) -> int:
    instruction, effects = step
    sources = range(len(effects.results), len(effects.operands))
    if instruction.opcode.startswith(("ds_", "tensor_")):  # A descriptor's first group has its two addresses.
        positions = [] if "_addtid" in instruction.opcode else list(sources[:1])
    else:
        positions = [position for position in sources if position != data_operand(step)]
    registers = 0
    for position in positions:
        registers |= register_set(effects.operands[position])
    return registers
