"""Says what kept an LDS address from being worked out."""

from regress.isa.addresses.footprints import has_launch_bounds
from regress.isa.addresses.machine import inputs_of, is_modelled
from regress.isa.addresses.pairs import Kind, Overlap, Race
from regress.isa.addresses.paths import AddressContext
from regress.isa.addresses.races import Races
from regress.isa.addresses.slicing import address_registers
from regress.isa.flow.graph import Point, Step

_MAX_STEPS = 3_000  # For one search, which only words a message.
_NO_BOUNDS = "the size of the workgroup is not known; give launch bounds, --block, or a case's `block`"


def doubt_about(race: Race, found: Races) -> str:
    """Empty for a race that is certain."""
    if race.kind is Kind.NO_BARRIER and not has_launch_bounds(found.accesses.code.kernel):
        return _NO_BOUNDS
    if race.overlap is Overlap.IF_ACTIVE:
        return race.doubt or "it is not known which lanes and waves execute the two accesses"
    return obstacle_between(race.first, race.second, found) if race.overlap is Overlap.UNKNOWN else race.doubt


def obstacle_between(first: Point, second: Point, found: Races) -> str:
    """Why it is not known whether the two accesses overlap."""
    code = found.accesses.code
    if code.needs_block_shape and {first, second} & found.accesses.inexact:
        return "the shape of the workgroup is not known; give --block, or a case's `block`"
    for point in dict.fromkeys((first, second)):
        instruction = code.graph[point].instruction
        if point in found.accesses.unsized:
            return f"the size of the tile of {instruction.opcode} at {instruction.address:#x} is not known"
        if point in found.accesses.inexact and (reason := _obstacle(code, point)):
            return f"the address of {instruction.opcode} at {instruction.address:#x} {reason}"
    if not has_launch_bounds(code.kernel):
        return _NO_BOUNDS
    if found.gave_up:
        return "the kernel is too large to follow each turn of its loops"
    return "an address changes from one turn of a loop to the next, or between paths, in a way that is not followed"


def _obstacle(code: AddressContext, point: Point) -> str:
    step = code.graph[point]
    if not (registers := address_registers(step)):
        return "is a flat pointer, which is not followed" if step.instruction.opcode.startswith("flat_") else ""
    if (found := _first_unknown(code, point, 1 << registers[0])) is None:
        return ""
    if "IB_STS2" in found.instruction.text:
        return "depends on the workgroup's id"
    place = f"{found.instruction.opcode} at {found.instruction.address:#x}"
    return f"depends on what {place} loads" if found.effects.slots else f"depends on {place}, which is not followed"


def _first_unknown(code: AddressContext, point: Point, wanted: int) -> Step | None:
    """The nearest instruction behind those registers that is not followed."""
    graph, budget = code.graph, _MAX_STEPS
    work = [(point[0], point[1], wanted)]
    searched: dict[int, int] = {}
    for number, stop, wanted in work:
        for position in reversed(range(max(stop - budget, 0), stop)):
            step = graph[number, position]
            if step.effects.writes & wanted and (number, position) in code.known_loads:
                wanted &= ~sum(1 << register for register in code.known_loads[number, position])
            if results := step.effects.writes & wanted:
                if not is_modelled(step.instruction) and not step.effects.halves:
                    return step
                wanted = (wanted & ~results) | inputs_of(step, results)
        if (budget := budget - stop) < 0:
            break
        for before in graph.predecessors[number]:
            if fresh := wanted & ~searched.get(before, 0):
                searched[before] = searched.get(before, 0) | fresh
                work.append((before, len(graph.blocks[before].steps), fresh))
    return None
