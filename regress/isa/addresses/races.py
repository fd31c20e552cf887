"""The races on LDS in one kernel.

The first pass joins all paths, which settles most kernels. While doubts remain, further passes keep paths apart, each
by a plan that the one before it has improved. Every pass is sound, so a pair that any of them clears is cleared.
"""

from typing import NamedTuple

from regress.isa.addresses.accesses import Accesses
from regress.isa.addresses.in_flight import InFlight
from regress.isa.addresses.loops import Plan
from regress.isa.addresses.pairs import Kind, Race, RaceTable
from regress.isa.addresses.paths import AddressContext, Paths, TooLarge
from regress.isa.addresses.unordered import Unordered
from regress.isa.flow.barriers import Barriers
from regress.isa.flow.graph import Point

MAX_PASSES = 6
# The steps for all the passes after the first. The smaller allowance is for kernels that they seldom settle.
MAX_STEPS, FEW_STEPS = 120_000, 12_000


class Races(NamedTuple):
    races: list[Race]
    undecided: list[Point]  # Accesses that follow another with no barrier between, where an address is not known.
    unpaired: bool  # As in `RaceTable`.
    gave_up: bool  # The kernel is too large for a pass that might have cleared more.
    accesses: Accesses  # Of the last pass.


def find_races(code: AddressContext, joined: Paths) -> Races:
    accesses = Accesses(code, joined)
    table = one_pass(accesses)
    plan, steps, cost, gave_up = Plan(), _allowance(code, table), joined.steps, False
    for _ in range(MAX_PASSES):
        if not table.undecided and all(race.certain for race in table.races.values()):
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
    return Races(list(table.races.values()), sorted(table.undecided), table.unpaired, gave_up, accesses)


def one_pass(accesses: Accesses) -> RaceTable:
    table, kernel = RaceTable(), accesses.code.kernel
    barriers = Barriers(accesses.graph, [fork for fork in accesses.forks() if not accesses.in_detour(fork)])
    in_flight = InFlight(accesses, barriers, table)
    in_flight.at_barriers(several_waves=kernel.max_block > kernel.wave_size)
    in_flight.within_waves()
    if kernel.max_block > kernel.wave_size:
        unordered = Unordered(accesses, table)
        unordered.along_paths()
        unordered.on_different_branches(barriers)
    return table


def _allowance(code: AddressContext, table: RaceTable) -> int:
    if code.needs_block_shape:
        return 0
    has_roles = any(code.graph.blocks[at].last.effects.awaits == "workgroup" for at in code.divergence.controlled)
    return FEW_STEPS if has_roles or not table.races else MAX_STEPS


def _combined(earlier: RaceTable, closer: RaceTable) -> RaceTable:
    table = RaceTable()
    table.undecided, table.unpaired = earlier.undecided & closer.undecided, earlier.unpaired and closer.unpaired
    for key, race in closer.races.items():
        # An unknown overlap becomes a missing barrier once its addresses are known.
        if key in earlier.races or (race.kind is Kind.NO_BARRIER and race.at in earlier.undecided):
            table.races[key] = race
    for key, race in earlier.races.items():
        if key in closer.races:
            table.races[key] = race if race.certain and not closer.races[key].certain else closer.races[key]
        elif race.kind is Kind.NO_BARRIER and (race.at in closer.undecided or closer.unpaired > earlier.unpaired):
            table.races[key] = race
    return table
