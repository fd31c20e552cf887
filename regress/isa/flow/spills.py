"""Follows values through moves and spills: into the lanes of a VGPR, and into scratch."""

import re
from collections.abc import Collection, Iterator
from copy import copy

from msgspec.structs import replace

from regress.isa.effects import Effects
from regress.isa.flow.graph import Graph, Point, Step
from regress.isa.registers import SCC, SGPR, VECTOR_REGISTERS, bits_in, register_set

Storage = int | str  # A register, or a slot of scratch memory.
Place = tuple[Storage, int]  # With the lane, which is 0 for an SGPR.

# The numbers of the registers that `with_spills_as_moves` makes up.
_SCALAR_SLOTS, _VECTOR_SLOTS = range(SCC + 1, SCC + 513), range(SCC + 513, SCC + 2561)
REGISTER_COUNT = _VECTOR_SLOTS.stop
PER_LANE = VECTOR_REGISTERS | register_set(_VECTOR_SLOTS)

_WHOLE_DWORDS = re.compile(r"scratch_(load|store)_(b32|b64|b96|b128|dword(x\d)?)")
PRIVATE_APERTURES = ("src_private_base", "src_flat_scratch_base")
_SPILLS = {"scratch_store_b32", "scratch_store_dword"}
_RELOADS = {"scratch_load_b32", "scratch_load_dword"}
_WHOLE_MOVES = {"v_mov_b32_e32", "v_accvgpr_write_b32", "v_accvgpr_read_b32", "v_accvgpr_mov_b32"}


def moves(step: Step, known: Collection[Place]) -> tuple[list[tuple[Place, Place]], list[Place]]:
    """What the step copies, as (to, from), and which of the known places it overwrites."""
    instruction, effects = step
    name, operands = instruction.mnemonic, effects.operands
    if name == "v_writelane_b32" and instruction.operands[2].kind == "int":
        lane = (operands[0][0], int(instruction.operands[2].value))
        return [(lane, (source, 0)) for source in operands[1]], [lane]
    lost: list[Place] = [(register, 0) for register in bits_in(effects.writes) if (register, 0) in known]
    if effects.writes & VECTOR_REGISTERS:
        written = set(bits_in(effects.writes))
        lost = [place for place in known if place[0] in written]
    if name in ("s_mov_b32", "s_mov_b64"):
        return [((to, 0), (source, 0)) for to, source in zip(*operands, strict=False)], lost
    if name == "v_readlane_b32" and instruction.operands[2].kind == "int":
        return [((to, 0), (operands[1][0], int(instruction.operands[2].value))) for to in operands[0]], lost
    to: Storage
    source: Storage
    if name in _SPILLS and not operands[0]:
        to, source = _scratch_slot(step), operands[1][0]
        lost = [place for place in known if place[0] == to]
    elif name in _RELOADS and not operands[1]:
        to, source = operands[0][0], _scratch_slot(step)
    elif name in _WHOLE_MOVES and operands[1] and operands[1][0] < SGPR and not instruction.dual:
        to, source = operands[0][0], operands[1][0]
    else:
        return [], lost
    return [((to, place[1]), place) for place in known if place[0] == source], lost


def _scratch_slot(step: Step) -> str:
    instruction = step.instruction
    return f"{instruction.function} {instruction.operands[2].text} {instruction.modifiers.get('offset', 0)}"


def with_spills_as_moves(graph: Graph) -> Graph:
    """The same graph, in which each place that registers are spilled to is a register, and each spill is a move."""
    spills = [*_lane_spills(graph), *_scratch_spills(graph)]
    if not spills:
        return graph
    rewritten = copy(graph)
    rewritten.blocks = [block._replace(steps=list(block.steps)) for block in graph.blocks]
    for (number, position), to, source in spills:
        instruction, effects = graph[number, position]
        # The 64-bit move stands for one of any width.
        opcode = "v_mov_b64" if PER_LANE & register_set(to) else "s_mov_b32"
        move = replace(instruction, opcode=opcode, operands=instruction.operands[:2], modifiers={})
        moved = Effects(register_set(source), register_set(to), (to,), (to, source), effects.slots)
        rewritten.blocks[number].steps[position] = Step(move, moved)
    return rewritten


def _lane_spills(graph: Graph) -> Iterator[tuple[Point, range, range]]:
    """Into and out of the lanes of VGPRs that are used for nothing else."""
    lanes = {point: lane for point, step in graph.steps() if "lane_b32" in step[0].opcode and (lane := _lane_of(step))}
    otherwise_used = 0b111  # The work-item's ids.
    for point, (_, effects) in graph.steps() if lanes else ():
        if point not in lanes:
            otherwise_used |= effects.reads | effects.writes
    lanes = {point: lane for point, lane in lanes.items() if not otherwise_used & (1 << lane[0])}
    slots = {lane: _SCALAR_SLOTS[index : index + 1] for index, lane in enumerate(dict.fromkeys(lanes.values()))}
    for point, lane in lanes.items() if len(slots) <= len(_SCALAR_SLOTS) else ():
        instruction, effects = graph[point]
        if "write" in instruction.opcode:
            yield point, slots[lane], effects.operands[1]
        else:
            yield point, effects.operands[0], slots[lane]


def _scratch_spills(graph: Graph) -> list[tuple[Point, range, range]]:
    """To and from fixed places in scratch, provided that nothing else can write there."""
    spills = []
    for point, effects in (each for steps in graph.memory_steps for each in steps):
        instruction = graph[point].instruction
        if instruction.opcode.startswith("scratch_"):
            loads = bool(effects.results)
            data, offset = effects.operands[0 if loads else 1], instruction.modifiers.get("offset", 0)
            assert isinstance(offset, int)
            is_fixed = sum(map(bool, effects.operands)) == 1 and offset >= 0 and offset % 4 == 0
            slots = _VECTOR_SLOTS[offset // 4 :][: len(data)] if is_fixed else range(0)
            if _WHOLE_DWORDS.fullmatch(instruction.opcode) and len(slots) == len(data):
                spills.append((point, data, slots) if loads else (point, slots, data))
            elif not loads:
                return []
    escapes = spills and any(name in step[0].text for _, step in graph.steps() for name in PRIVATE_APERTURES)
    return [] if escapes else spills


def _lane_of(step: Step) -> tuple[int, int] | None:
    """The VGPR and the lane that it spills to or reloads from."""
    instruction, effects = step
    if instruction.opcode not in ("v_writelane_b32", "v_readlane_b32") or instruction.operands[2].kind != "int":
        return None
    vgpr = effects.operands[0 if "write" in instruction.opcode else 1]
    return (
        (vgpr.start, int(instruction.operands[2].value)) if vgpr and 0 <= instruction.operands[2].value < 64 else None
    )
