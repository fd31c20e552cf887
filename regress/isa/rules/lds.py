"""Races on LDS: accesses that are still in flight when another can begin, and accesses with no barrier between."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from os.path import basename
from typing import TYPE_CHECKING

from regress.isa.addresses.pairs import Kind, Race, Skipped
from regress.isa.checks.analysis import KernelAnalysis
from regress.isa.counters import Counter
from regress.isa.effects import Lds
from regress.isa.findings import Fix
from regress.isa.flow.graph import Graph, Point
from regress.isa.rules.base import Hazard, NotChecked, Note, Rule, Unknown, mention
from regress.isa.rules.waits import wait_before

if TYPE_CHECKING:
    from regress.isa.addresses.races import Races

_BARRIER_OBJECT = "its tensor copies signal a barrier object in LDS"


class LdsReadAtBarrier(Rule):
    name = "lds-read-at-barrier"
    summary = "LDS reads may be pending at a barrier, and a write can follow it"
    cure = "A barrier waits for no memory counter."

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard | Unknown]:
        yield from _at_barriers(analysis, Kind.READ_AT_BARRIER, "read")
        yield from _unknowns(analysis)


class LdsWriteAtBarrier(Rule):
    name = "lds-write-at-barrier"
    summary = "LDS writes may be pending at a barrier, and a read can follow it"
    cure = "A barrier waits for no memory counter."

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard | Unknown]:
        yield from _at_barriers(analysis, Kind.WRITE_AT_BARRIER, "write")
        yield from _unknowns(analysis)


class LdsUseBeforeWait(Rule):
    name = "lds-use-before-wait"
    summary = "a wave's copy and its own LDS access are not ordered"
    cure = "Only a wait orders a copy with the wave's other LDS accesses."

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard | Unknown]:
        graph = analysis.graph
        # The wait that a barrier lacks fixes this too, and one bug should have one name.
        at_barriers = {race.first: race for race in _races(analysis, Kind.READ_AT_BARRIER, Kind.WRITE_AT_BARRIER)}
        groups: dict[Point, list[Race]] = defaultdict(list)
        for race in _races(analysis, Kind.OWN_COPY):
            if race.first not in at_barriers or race.certain > at_barriers[race.first].certain:
                groups[race.first].append(race)
        for group in groups.values():
            race = min(group, key=lambda each: (not each.certain, each.at))
            assert race.slot is not None
            at, first = graph[race.at].instruction, graph[race.first].instruction
            message = (
                f"{at.opcode} {'touches' if race.certain else 'may touch'} the same bytes as the wave's own "
                f"{mention(first)}, which may be pending on {race.slot.counter}"
            )
            fix = wait_before(graph, race.at, race.slot.counter, race.younger)
            yield _hazard(analysis, race, message, fix, (race.first,))
        yield from _unknowns(analysis)


class LdsMissingBarrier(Rule):
    name = "lds-missing-barrier"
    summary = "two waves use the same bytes of LDS with no barrier between"
    cure = "In HIP, put __syncthreads() between the two, where every work-item reaches it."

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard | Unknown | NotChecked | Note]:
        graph, found = analysis.graph, analysis.lds_races
        yield from _unknowns(analysis)
        if found is None or analysis.has_barrier_object:
            return
        for race in _first_in_each_block(_races(analysis, Kind.NO_BARRIER)):
            first, second = graph[race.first], graph[race.at]
            message = (
                f"{second.instruction.opcode} {_verb(second.effects.lds)}s bytes that another wave "
                f"{_verb(first.effects.lds)}s ({mention(first.instruction)}), with no barrier between"
            )
            yield _hazard(analysis, race, message, _barrier_before(analysis, race), (race.first,))
        yield from _undecided_barriers(graph, found)
        yield from (NotChecked(kind.value) for kind in Skipped if kind in found.skipped)
        if found.accesses.code.kernel.block_is_inferred:
            yield Note("A kernel without launch bounds is taken to have no more waves than its LDS has room for.")
        if found.fills_block:
            yield Note("Barriers that depend on blockDim.x were checked for its largest value. --block gives another.")


def _undecided_barriers(graph: Graph, found: Races) -> Iterator[Unknown]:
    from regress.isa.addresses.obstacles import obstacle_between

    def pair(one: Point, other: Point) -> str:
        instructions = graph[one].instruction, graph[other].instruction
        return " and ".join(mention(each) + (each.source and f" ({basename(each.source)})") for each in instructions)

    reported = {(race.second, graph[race.first].instruction.text) for race in found.races}
    if undecided := [each for each in found.undecided.items() if (each[0], graph[each[1]][0].text) not in reported]:
        second, first = min(undecided)
        more = f", and at {len(undecided) - 1:,} more" if len(undecided) > 1 else ""
        reason = obstacle_between(first, second, found)
        yield Unknown(f"a barrier may be missing between {pair(first, second)}{more}: {reason}")
    if found.unpaired:
        yield Unknown(f"waves that loop or branch separately may run {pair(*found.unpaired)} with no barrier between")


def _races(analysis: KernelAnalysis, *kinds: Kind) -> list[Race]:
    """A barrier object orders accesses in a way that is not followed, so it leaves the kernel unknown."""
    found = analysis.lds_races
    return [race for race in found.races if race.kind in kinds] if found and not analysis.has_barrier_object else []


def _unknowns(analysis: KernelAnalysis) -> Iterator[Unknown]:
    if analysis.lds_races and analysis.lds_races.accesses.has_barrier_object:
        yield Unknown(_BARRIER_OBJECT)


def _verb(use: Lds) -> str:
    return "write" if Lds.WRITE in use else "read"


def _first_in_each_block(races: list[Race]) -> list[Race]:
    """One barrier before an access also orders those after it with what came before."""
    kept: list[Race] = []
    for race in sorted(races, key=lambda each: each.at):
        covered = kept and kept[-1].at[0] == race.at[0] and not kept[-1].at <= race.first < race.at
        if not covered or race.certain > kept[-1].certain:
            kept.append(race)
    return kept


def _at_barriers(analysis: KernelAnalysis, kind: Kind, noun: str) -> Iterator[Hazard]:
    graph = analysis.graph
    groups: dict[tuple[Point, Counter], list[Race]] = defaultdict(list)
    for race in _races(analysis, kind):
        assert race.slot is not None
        groups[race.at, race.slot.counter].append(race)
    for (signal, counter), races in groups.items():
        worst = max(races, key=lambda race: (race.certain, race.overlap))
        ordered = worst.slot is not None and worst.slot.stream
        count = len({race.younger for race in races}) if ordered else len(races)
        other = graph[worst.second]
        verb = "overwrite" if Lds.WRITE in other.effects.lds else "read"
        message = (
            f"{count} LDS {noun}{'s' if count > 1 else ''} may be pending on {counter} at the barrier's signal "
            f"({mention(graph[worst.first].instruction)}{' and others' if races[1:] else ''}), and after the barrier "
            f"another wave {f'{verb}s the same bytes' if worst.certain else f'may {verb} them'} "
            f"({mention(other.instruction)})"
        )
        fix = wait_before(graph, signal, counter, min(race.younger for race in races))
        hazard = _hazard(analysis, worst, message, fix, (worst.first, worst.second, *(race.first for race in races)))
        yield hazard._replace(advice=_barrier_advice(analysis, worst, counter))


def _barrier_advice(analysis: KernelAnalysis, race: Race, counter: Counter) -> str:
    graph = analysis.graph
    signal = graph[race.at].instruction
    following = graph.blocks[race.at[0]].successors if not graph[race.at].effects.awaits else ()
    late = [
        graph[at].instruction for n in following for at, effects in graph.memory_steps[n] if counter in effects.waits
    ]
    sentences = [f"The {mention(late[0])} follows the signal, which is too late."] if late else []
    if Lds.COPY in graph[race.first].effects.lds:
        sentences.append(
            "Neither a barrier nor a fence waits for an async or tensor copy." if counter is not Counter.VM else ""
        )
    elif "/include/hip/" in signal.source:
        sentences.append("The source has its __syncthreads(), so the compiler dropped this wait.")
    elif not signal.source:
        sentences.append(
            "A bare barrier waits for nothing. If the source has __syncthreads() here, the compiler dropped this wait."
        )
    return " ".join(filter(None, sentences))


def _barrier_before(analysis: KernelAnalysis, race: Race) -> Fix | None:
    """None where only some waves would reach it."""
    if race.at[0] in analysis.divergence.controlled or not race.path():
        return None
    first = analysis.graph[race.first].effects
    counter = first.slots[-1].counter
    if analysis.instruction_set.startswith("gfx9"):
        return Fix(f"s_waitcnt {counter}(0); s_barrier", analysis.graph[race.at].instruction.address)
    return Fix(
        f"s_wait_{counter} 0; s_barrier_signal -1; s_barrier_wait -1", analysis.graph[race.at].instruction.address
    )


def _hazard(analysis: KernelAnalysis, race: Race, message: str, fix: Fix | None, involved: tuple[Point, ...]) -> Hazard:
    from regress.isa.addresses.obstacles import doubt_about

    graph = analysis.graph
    first, second = graph[race.first], graph[race.second]
    assert analysis.lds_races is not None
    doubt = doubt_about(race, analysis.lds_races)
    subject = str(race.slot.counter) if race.slot else f"{_verb(first.effects.lds)}-{_verb(second.effects.lds)}"
    if doubt:
        # The number of copies in flight comes from the source, and tells a right pipeline from one that is too deep.
        subject += (
            f":unproved:{race.in_flight}-in-flight" if race.slot and Lds.COPY in first.effects.lds else ":unproved"
        )
    return Hazard(
        graph[race.at].instruction,
        message,
        certain=not doubt,
        involved=tuple(graph[point].instruction for point in involved),
        subject=subject,
        fix=fix,
        path=race.path(),
        doubt=doubt,
        cause=f"{first.instruction.opcode} {second.instruction.opcode}",
    )
