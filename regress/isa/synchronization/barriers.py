"""How a kernel uses gfx12's split barriers, barrier objects in LDS, and multicast."""

from collections.abc import Iterator
from math import prod

from regress.isa.checks.analysis import KernelAnalysis
from regress.isa.findings import Fix
from regress.isa.flow.graph import Graph, Point
from regress.isa.pipeline.rules import code_of
from regress.isa.registers import M0
from regress.isa.rules.base import Hazard, Rule, mention
from regress.isa.synchronization.reaching import Reach, reached, reaching

_WORKGROUP_BARRIER = "s_barrier_signal -1; s_barrier_wait -1"
_SOME_PATHS = "only some of the paths to it have the fault"


class _Barriers:
    """Where a kernel signals and awaits each kind of barrier."""

    def __init__(self, analysis: KernelAnalysis) -> None:
        self.graph, self.code = analysis.graph, code_of(analysis)
        self.has_many_waves = analysis.kernel.max_block > analysis.kernel.wave_size
        self._points = sorted(self.code.matching("s_barrier_(signal|wait)"))
        # M0 can name a barrier of any kind.
        self.signals_by_m0 = [point for point in self.signals("named") if self.graph[point].effects.reads & (1 << M0)]

    def signals(self, kind: str) -> list[Point]:
        return [point for point in self._points if self.graph[point].effects.signals == kind]

    def waits(self, kind: str) -> list[Point]:
        return [point for point in self._points if self.graph[point].effects.awaits == kind]


class BarrierMisuse(Rule):
    name = "barrier-misuse"
    summary = "a barrier's signals and waits do not pair up"
    cure = ""

    def applies_to(self, instruction_set: str) -> bool:
        return instruction_set.startswith("gfx12")

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        barriers = _Barriers(analysis)
        if barriers.has_many_waves:  # With one wave, the workgroup's barrier does nothing.
            yield from _workgroup_faults(barriers)
            yield from _cluster_overtaken(barriers)
            yield from _cluster_signalled_by_all(barriers, analysis)
        yield from _signalled_twice(barriers, "cluster")
        yield from _never_signalled(barriers, "cluster")
        yield from _never_signalled(barriers, "named")
        yield from _named_faults(barriers)
        yield from _barrier_object_faults(barriers)


def _hazard(graph: Graph, reach: Reach, message: str, subject: str, doubt: str, insert: str, advice: str) -> Hazard:
    at = graph[reach.end].instruction
    first = (graph[reach.start].instruction,) if reach.start else ()
    return Hazard(
        at,
        f"{at.opcode} {message.format(first=mention(first[0]) if first else 'the entry')}",
        certain=not doubt,
        involved=first,
        subject=f"{subject}:unproved" if doubt else subject,
        fix=Fix(insert, at.address) if insert else None,
        path=reach.path,
        doubt=doubt,
        cause=subject,
        advice=advice,
    )


def _workgroup_faults(barriers: _Barriers) -> Iterator[Hazard]:
    graph, waits = barriers.graph, barriers.waits("workgroup")
    signals = barriers.signals("workgroup") + barriers.signals_by_m0
    yield from _signalled_twice(barriers, "workgroup", "s_barrier_wait -1")
    if unsignalled := list(reaching(graph, waits, waits, stops=signals + waits, from_entry=True)):
        signalled = reached(graph, signals, waits, stops=waits)
        for reach in unsignalled:
            message = "waits for a round that this wave has not signalled since {first}, so it may hang"
            doubt = _SOME_PATHS if reach.end in signalled else ""
            insert, advice = "" if doubt else "s_barrier_signal -1", "Every wave must signal once before each wait."
            yield _hazard(graph, reach, message, "wait-without-signal", doubt, insert, advice)


def _signalled_twice(barriers: _Barriers, kind: str, wait: str = "") -> Iterator[Hazard]:
    graph, signals, waits = barriers.graph, barriers.signals(kind), barriers.waits(kind)
    if again := list(reaching(graph, signals, signals, stops=signals + waits)):
        first = reached(graph, waits, signals, stops=signals + waits, from_entry=True)
        for reach in again:
            message = f"signals the {kind} barrier again, with no wait since {{first}}"
            doubt = _SOME_PATHS if reach.end in first else ""
            advice = "The barrier counts signals, not waves, so the second one stands in for a wave that is not there."
            yield _hazard(graph, reach, message, f"{kind}-signalled-twice", doubt, "" if doubt else wait, advice)


def _cluster_overtaken(barriers: _Barriers) -> Iterator[Hazard]:
    """One wave signals for its workgroup and every wave waits. A wave that is two rounds late misses one of them."""
    graph, signals, waits = barriers.graph, barriers.signals("cluster"), barriers.waits("cluster")
    arrivals = barriers.signals("workgroup") + barriers.signals_by_m0
    early = list(reaching(graph, waits, signals, stops=arrivals + signals))
    after_a_wait = reached(graph, waits, arrivals, stops=arrivals)
    early += reaching(graph, after_a_wait, signals, stops=barriers.waits("workgroup") + signals)
    outside_rounds = set(waits) - reached(graph, arrivals, waits, stops=barriers.waits("workgroup"))
    for reach in early:
        message = "starts the cluster barrier's next round after {first}, before the other waves are known to be past "
        doubt = "this wave may be the only one of its workgroup that waits for the cluster"
        advice = "Put a workgroup barrier between each wait for the cluster and its next signal, for every wave."
        hazard = _hazard(graph, reach, f"{message}their wait for the last", "cluster-overtaken", doubt, "", advice)
        if reach.start in outside_rounds:
            wait = graph[reach.start].instruction
            hazard = hazard._replace(fix=Fix(_WORKGROUP_BARRIER, wait.address + wait.size))
        yield hazard


def _cluster_signalled_by_all(barriers: _Barriers, analysis: KernelAnalysis) -> Iterator[Hazard]:
    graph = barriers.graph
    signals = [point for point in barriers.signals("cluster") if point[0] not in analysis.divergence.controlled]
    for reach in reaching(graph, (), signals, from_entry=True):
        message = "is run by every wave, and the cluster barrier takes one signal from each workgroup"
        doubt = "" if analysis.kernel.required_block else "the workgroup may have only one wave"
        advice = "Have one wave signal, such as the one for which s_barrier_signal_isfirst sets SCC."
        yield _hazard(graph, reach, message, "cluster-signalled-by-all", doubt, "", advice)


def _never_signalled(barriers: _Barriers, kind: str) -> Iterator[Hazard]:
    """Any wave can signal these barriers, so a wait needs no signal on its own path."""
    graph, waits = barriers.graph, barriers.waits(kind)
    if not barriers.signals(kind) and not barriers.signals_by_m0:
        for reach in reaching(graph, (), waits, stops=waits, from_entry=True):
            message = f"waits for a {kind} barrier that the kernel never signals"
            yield _hazard(graph, reach, message, f"{kind}-never-signalled", "", "", "Signal the barrier first.")


def _named_faults(barriers: _Barriers) -> Iterator[Hazard]:
    graph, code, waits = barriers.graph, barriers.code, barriers.waits("named")
    joins, leaves = list(code.matching("s_barrier_join")), list(code.matching("s_barrier_leave"))
    joined = reached(graph, joins, waits, stops=leaves)
    for reach in reaching(graph, leaves, waits, stops=joins, from_entry=True):
        message = "waits for a named barrier, and the wave has joined none since {first}"
        doubt = _SOME_PATHS if reach.end in joined else ""
        advice = "The wait is for the barrier of the last s_barrier_join, and without one it does nothing."
        hazard = _hazard(graph, reach, message, "named-not-joined", doubt, "", advice)
        yield hazard._replace(fix=_join_before_signal(barriers, reach.end))
    if not any(code.matching("s_barrier_init")) and not barriers.signals_by_m0:  # M0 can carry a member count.
        signals = barriers.signals("named")
        for reach in reaching(graph, (), signals, stops=signals, from_entry=True):
            message = "signals a named barrier whose member count the kernel never sets"
            yield _hazard(graph, reach, message, "named-not-initialised", "", "", "Set it with s_barrier_init.")


def _join_before_signal(barriers: _Barriers, wait: Point) -> Fix | None:
    """A wave that joins after its signal can miss the end of the round."""
    graph, signals = barriers.graph, barriers.signals("named")
    before = (graph.end_of(number) for number in graph.predecessors[wait[0]])
    place = graph[next((point for point in before if point in signals), wait)].instruction
    barrier = place.operands[0]
    return Fix(f"s_barrier_join {barrier.text}", place.address) if place.opcode != "s_barrier_wait" else None


def _barrier_object_faults(barriers: _Barriers) -> Iterator[Hazard]:
    """One wave stores the object's count, and the others may arrive once a barrier has followed that."""
    graph, code = barriers.graph, barriers.code
    if not (arrivals := list(code.matching(r"ds_atomic_\w*barrier_arrive"))):
        return
    stores = list(code.matching("(ds|flat)_store"))
    published = reached(graph, stores, barriers.waits("workgroup")) if barriers.has_many_waves else set(stores)
    unprepared = set(arrivals) - reached(graph, published, arrivals)
    for reach in reaching(graph, (), unprepared, stops=arrivals, from_entry=True):
        if stores:
            message = "arrives at a barrier object in LDS, and no barrier lies between any store to LDS and this"
            doubt, insert = "each wave may have an object of its own", f"s_wait_dscnt 0; {_WORKGROUP_BARRIER}"
        else:
            message, doubt, insert = "arrives at a barrier object in LDS that the kernel never stores", "", ""
        advice = "An object's count must be stored, and visible to every wave, before the first arrival."
        yield _hazard(graph, reach, message, "object-not-initialised", doubt, insert, advice)


class MulticastWithoutClusterBarrier(Rule):
    name = "multicast-without-cluster-barrier"
    summary = "a multicast refills LDS that other workgroups may still be reading"
    cure = (
        "A workgroup barrier holds back only its own waves. After it, have one wave run `s_barrier_signal -3`, and "
        "every wave `s_barrier_wait -3`."
    )

    def applies_to(self, instruction_set: str) -> bool:
        return instruction_set == "gfx1250"

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        barriers = _Barriers(analysis)
        graph, code, cluster_waits = barriers.graph, barriers.code, barriers.waits("cluster")
        multicasts = [point for point in code.matching("cluster_load_async") if _may_multicast(graph, point)]
        if not (multicasts := multicasts + _tensor_multicasts(analysis, barriers)):
            return
        reads = list(code.matching(r"ds_load|\w+_from_lds"))
        if barriers.has_many_waves:  # The barrier marks where the kernel takes the reads to be over.
            ended = reaching(graph, reads, barriers.waits("workgroup"), stops=cluster_waits)
            reads = [reach.end for reach in ended]
        for reach in reaching(graph, reads, multicasts, stops=cluster_waits + multicasts):
            message = "may write the LDS of other workgroups, whose reads up to {first} no cluster barrier has followed"
            doubt = "the multicast may go to another buffer than the one that they read"
            yield _hazard(graph, reach, message, "refill", doubt, "", "")


def _tensor_multicasts(analysis: KernelAnalysis, barriers: _Barriers) -> list[Point]:
    """A mask that is not known is taken to be 0 only in a kernel that shows no other sign of clusters."""
    if not any(barriers.code.matching("tensor_load")) or not (found := analysis.lds_races):
        return []
    in_cluster = barriers.waits("cluster") or prod(analysis.kernel.cluster_dims or ()) > 1
    return sorted(point for point, is_sure in found.accesses.tensor_multicasts.items() if is_sure or in_cluster)


def _may_multicast(graph: Graph, point: Point) -> bool:
    """M0 has a bit for each workgroup that gets the data."""
    steps = graph.blocks[point[0]].steps
    for position in reversed(range(max(point[1] - 64, 0), point[1])):
        instruction, effects = steps[position]
        if effects.writes & (1 << M0):
            return instruction.text != "s_mov_b32 m0, 0"
    return True
