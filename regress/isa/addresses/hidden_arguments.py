"""Finds where a kernel loads `blockDim`, which the runtime passes among its hidden arguments."""

import re
from itertools import takewhile

from regress.isa.code_object import KernelCode
from regress.isa.flow.graph import Graph, Point, Step, solve
from regress.isa.registers import SGPR

_LOAD = re.compile(r"s_load_(b\d+|dword(x\d+)?|u16)$")
_ADDS = ("s_add_nc_u64", "s_add_u32", "s_add_co_u32")

Pointers = dict[int, int]  # The registers with the low half of a pointer into the arguments, and its offset.


def block_size_loads(graph: Graph, kernel: KernelCode, block: tuple[int, ...]) -> dict[Point, dict[int, int]]:
    """For each load of the workgroup's size, the registers that it fills and their values in that block."""
    offset = next((each.offset for each in kernel.arguments if each.value_kind == "hidden_group_size_x"), None)
    inputs = kernel.descriptor.user_sgprs
    if offset is None or "kernarg_ptr" not in dict(inputs):
        return {}
    first = SGPR + sum(count for _, count in takewhile(lambda each: each[0] != "kernarg_ptr", inputs))
    x, y, z = block
    words = {offset: x | (y << 16), offset + 2: y, offset + 4: z}  # HIP has no partial workgroups, so 0 follows z.
    loads: dict[Point, dict[int, int]] = {}

    def leave(number: int, pointers: Pointers) -> dict[int, Pointers]:
        for position, step in enumerate(graph.blocks[number].steps):
            if _LOAD.match(step.instruction.opcode):
                loads[number, position] = _loaded(step, pointers, words)
            if pointers and step.effects.writes >> SGPR:
                pointers = _after(step, pointers)
        return dict.fromkeys(graph.blocks[number].successors, pointers)

    solve({first: 0}, leave, lambda old, new: dict(old.items() & new.items()))
    return {point: values for point, values in loads.items() if values}


def _loaded(step: Step, pointers: Pointers, words: dict[int, int]) -> dict[int, int]:
    instruction, (results, base, *_) = step.instruction, step.effects.operands
    if base.start not in pointers or instruction.operands[2].kind != "int":
        return {}
    start = pointers[base.start] + int(instruction.operands[2].value)
    mask = 0xFFFF if instruction.opcode.endswith("u16") else -1
    places = {register: start + 4 * index for index, register in enumerate(results)}
    return {register: words[place] & mask for register, place in places.items() if place in words}


def _after(step: Step, pointers: Pointers) -> Pointers:
    instruction, effects = step
    kept = {register: offset for register, offset in pointers.items() if not (effects.writes >> register) & 1}
    if instruction.opcode in ("s_mov_b32", "s_mov_b64", *_ADDS):
        result, source, *_ = effects.operands
        constants = instruction.operands[2:]
        if result and source.start in pointers and all(each.kind == "int" for each in constants):
            kept[result.start] = pointers[source.start] + sum(int(each.value) for each in constants)
    return kept
