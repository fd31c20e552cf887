"""Says what kept an LDS address from being worked out."""

from regress.isa.addresses.footprints import has_launch_bounds
from regress.isa.addresses.machine import inputs_of, is_modelled
from regress.isa.addresses.pairs import Kind, Overlap, Race
from regress.isa.addresses.paths import AddressContext
from regress.isa.addresses.races import Races
from regress.isa.addresses.slicing import address_registers
from regress.isa.flow.graph import Graph, Point, Step

_MAX_STEPS = 3_000  # For one search, which only words a message.
_NO_BOUNDS = "the size of the workgroup is not known; give the kernel launch bounds, or check it with --block"


def doubt_about(code: AddressContext, race: Race, found: Races) -> str:
    """Empty for a race that is certain."""
    if race.kind is Kind.NO_BARRIER and not has_launch_bounds(code.kernel):
        return _NO_BOUNDS
    if race.overlap is Overlap.IF_ACTIVE:
        return race.doubt or "it is not known which lanes and waves execute the two accesses"
    if race.overlap is not Overlap.UNKNOWN:
        return race.doubt
    for point in dict.fromkeys((race.first, race.second)):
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


def obstacle_in_general(code: AddressContext, point: Point | None) -> str:
    """Completes "accesses ...". It names no address, so that kernels with one obstacle share one line."""
    if point is None or code.needs_block_shape or not has_launch_bounds(code.kernel):
        return "that need the size of the workgroup, which launch bounds or --block would give"
    return "whose addresses depend on data or could not be worked out"


def _obstacle(code: AddressContext, point: Point) -> str:
    step = code.graph[point]
    if not (registers := address_registers(step)):
        return "is a flat pointer, which is not followed" if step.instruction.opcode.startswith("flat_") else ""
    found = _first_unknown(code.graph, point, 1 << registers[0])
    if isinstance(found, Step):
        place = f"{found.instruction.opcode} at {found.instruction.address:#x}"
        return f"depends on what {place} loads" if found.effects.slots else f"depends on {place}, which is not followed"
    if found & 1 and code.needs_block_shape:
        return "depends on the shape of the workgroup, which --block would give"
    return ""


def _first_unknown(graph: Graph, point: Point, wanted: int) -> Step | int:
    """The nearest instruction behind those registers that is not followed, or else the registers needed at entry."""
    work = [(point[0], point[1], wanted)]
    searched: dict[int, int] = {}
    at_entry, budget = 0, _MAX_STEPS
    for number, stop, wanted in work:
        for step in reversed(graph.blocks[number].steps[max(stop - budget, 0) : stop]):
            if results := step.effects.writes & wanted:
                if not is_modelled(step.instruction) and not step.effects.dual:
                    return step
                wanted = (wanted & ~results) | inputs_of(step, results)
        if (budget := budget - stop) < 0:
            break
        at_entry |= wanted if number == 0 else 0
        for before in graph.predecessors[number]:
            if fresh := wanted & ~searched.get(before, 0):
                searched[before] = searched.get(before, 0) | fresh
                work.append((before, len(graph.blocks[before].steps), fresh))
    return at_entry
