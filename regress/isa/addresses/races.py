"""The races on LDS in one kernel.

The first pass joins all paths, which settles most kernels. While doubts remain, further passes keep paths apart, each
by a plan that the one before it has improved. Every pass is sound, so a pair that any of them clears is cleared.
"""

from typing import NamedTuple

from regress.isa.addresses.accesses import Accesses
from regress.isa.addresses.loops import Plan
from regress.isa.addresses.pairs import Kind, Pairs, Race
from regress.isa.addresses.paths import Code, Paths, TooLarge
from regress.isa.flow.graph import Point

MAX_PASSES = 6
MAX_STEPS = 150_000  # For all the passes after the first, which then take a few seconds at most.


class Races(NamedTuple):
    races: list[Race]
    undecided: list[Point]  # Accesses that follow another with no barrier between, where an address is not known.
    has_barrier_object: bool  # A tensor copy signals a barrier object in LDS.
    gave_up: bool  # The kernel is too large for a pass that might have cleared more.
    highest_byte: int  # That a wave surely touches.
    inexact: set[Point]  # The accesses whose address the last pass did not know,
    unsized: set[Point]  # and the tensor copies whose tile it did not.


def find_races(code: Code, joined: Paths) -> Races:
    accesses = Accesses(code, joined)
    first = Pairs(accesses)
    races, undecided = first.races, first.undecided
    plan, steps, gave_up = Plan(), MAX_STEPS, False
    for _ in range(MAX_PASSES):
        if not undecided and all(race.certain for race in races.values()):
            break
        try:
            paths = Paths(code, plan, steps if joined.steps < steps else 0)
        except TooLarge:
            gave_up = True
            break
        steps -= paths.steps
        accesses = Accesses(code, paths)
        closer = Pairs(accesses)
        # An unknown overlap becomes a missing barrier once its addresses are known.
        found = {key: race for key, race in closer.races.items() if key[0] is Kind.NO_BARRIER and race.at in undecided}
        for key, race in races.items():
            if key in closer.races:
                found[key] = _surer(closer.races[key], race)
            elif race.kind is Kind.NO_BARRIER and race.at in closer.undecided:
                found[key] = race
        races, undecided = found, undecided & closer.undecided
        if plan == (plan := plan.extended(paths.lessons)):
            break
    return Races(
        list(races.values()),
        sorted(undecided),
        accesses.has_barrier_object,
        gave_up,
        accesses.highest_byte,
        accesses.inexact,
        accesses.unsized,
    )


def _surer(closer: Race, earlier: Race) -> Race:
    return earlier if earlier.certain and not closer.certain else closer
