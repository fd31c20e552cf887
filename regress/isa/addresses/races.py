"""The races on LDS in one kernel.

The first pass joins all paths, which settles most kernels. While doubts remain, further passes keep paths apart, each
by a plan that the one before it has improved. Every pass is sound, so a pair that any of them clears is cleared.
"""

from typing import NamedTuple

from regress.isa.addresses.accesses import Accesses
from regress.isa.addresses.block_size import largest_block
from regress.isa.addresses.footprints import has_launch_bounds
from regress.isa.addresses.in_flight import InFlight
from regress.isa.addresses.loops import Plan
from regress.isa.addresses.pairs import Kind, Race, RaceTable, Skipped
from regress.isa.addresses.paths import AddressContext, Paths, TooLarge
from regress.isa.addresses.unordered import Unordered
from regress.isa.flow.barriers import Barriers
from regress.isa.flow.graph import Point

MAX_PASSES = 6
# The steps for all the passes after the first. The smaller allowance is for kernels that they seldom settle.
MAX_STEPS, FEW_STEPS = 120_000, 12_000
_SMALLER_BLOCK = "the kernel may be launched with fewer work-items than its launch bounds allow"


class Races(NamedTuple):
    races: list[Race]
    undecided: dict[Point, Point]  # These three are as in `RaceTable`.
    unpaired: tuple[Point, Point] | None
    skipped: set[Skipped]
    gave_up: bool  # The kernel is too large for a pass that might have cleared more.
    accesses: Accesses  # Of the last pass.
    fills_block: bool = False  # Whether `blockDim.x` was taken to be as large as it can be.


def find_races(code: AddressContext, joined: Paths) -> Races:
    """For workgroups of every size if that can be decided, and otherwise for the largest."""
    if not has_launch_bounds(code.kernel) and (block := largest_block(code, joined)) < code.kernel.max_block:
        code = code.resized(block, fills_block=False)
        joined = Paths(code)
    found = _in_passes(code, joined)
    if (found.undecided or found.unpaired) and not code.kernel.required_block and not code.needs_block_shape:
        code = code.resized(code.kernel.max_block, fills_block=True)
        if code.known_loads:
            largest = _in_passes(code, Paths(code))
            new = [race for race in largest.races if race.kind is Kind.NO_BARRIER]
            races = [race._replace(doubt=race.doubt or _SMALLER_BLOCK) for race in new]
            return largest._replace(races=[*found.races, *races], fills_block=True)
    return found


def _in_passes(code: AddressContext, joined: Paths) -> Races:
    accesses = Accesses(code, joined)
    table = one_pass(accesses)
    plan, steps, cost, gave_up = Plan(), _allowance(code, table), joined.steps, False
    for _ in range(MAX_PASSES):
        if not (table.undecided or table.has_gaps) and all(race.certain for race in table.races.values()):
            break
        try:
            paths = Paths(code, plan, steps if cost < steps else 0)
        except TooLarge:
            gave_up = True
            break
        steps, cost = steps - paths.steps, paths.steps
        better = plan.extended(paths.lessons)
        if plan != Plan() or not paths.lessons.cases:  # Otherwise this pass has only shown which rings there are.
            accesses = Accesses(code, paths)
            table = _combined(table, one_pass(accesses))
        if better == plan:
            break
        plan = better
    return Races(list(table.races.values()), table.undecided, table.unpaired, table.skipped, gave_up, accesses)


def one_pass(accesses: Accesses) -> RaceTable:
    table, kernel = RaceTable(), accesses.code.kernel
    barriers = Barriers(accesses.graph, [fork for fork in accesses.forks() if not accesses.in_detour(fork)])
    in_flight = InFlight(accesses, barriers, table)
    in_flight.at_barriers(several_waves=kernel.max_block > kernel.wave_size)
    in_flight.within_waves()
    if kernel.max_block > kernel.wave_size:
        unordered = Unordered(accesses, table)
        unordered.along_paths()
        unordered.within_one_store()
        unordered.on_different_branches(barriers)
    return table


def _allowance(code: AddressContext, table: RaceTable) -> int:
    if code.needs_block_shape:
        return 0
    has_roles = any(code.graph.blocks[at].last.effects.awaits == "workgroup" for at in code.divergence.controlled)
    return FEW_STEPS if has_roles or not table.races else MAX_STEPS


def _combined(earlier: RaceTable, closer: RaceTable) -> RaceTable:
    table = RaceTable()
    table.undecided = {
        point: other for point, other in closer.undecided.items() if point in earlier.undecided or earlier.unpaired
    }
    table.unpaired = earlier.unpaired and closer.unpaired
    table.skipped = closer.skipped
    for key, race in closer.races.items():
        # An unknown overlap becomes a missing barrier once its addresses are known.
        if key in earlier.races or (
            race.kind is Kind.NO_BARRIER and (race.at in earlier.undecided or earlier.has_gaps)
        ):
            table.races[key] = race
    for key, race in earlier.races.items():
        if key in closer.races:
            table.races[key] = race if race.certain and not closer.races[key].certain else closer.races[key]
        elif race.kind is Kind.NO_BARRIER and (race.at in closer.undecided or closer.unpaired):
            table.races[key] = race
    if closer.unpaired and not earlier.unpaired:  # The closer pass has not compared everything that the earlier did.
        table.undecided = earlier.undecided
    return table
