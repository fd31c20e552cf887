"""A flag in global memory, by which one workgroup tells another that data is ready.

Machine code does not say which word is a flag. These rules look at kernels that poll one, as `polls.py` finds them, and
at those that count their workgroups, as `last_workgroup.py` finds them.
"""

import re
from collections.abc import Iterator
from operator import or_
from typing import NamedTuple
from weakref import WeakKeyDictionary

from regress.isa.checks.analysis import KernelAnalysis
from regress.isa.counters import Counter
from regress.isa.findings import Fix
from regress.isa.flow.graph import Graph, Point, Step, solve
from regress.isa.pipeline.rules import code_of
from regress.isa.registers import VECTOR_REGISTERS, register_set
from regress.isa.rules.base import Hazard, Rule, mention
from regress.isa.rules.waits import wait_before
from regress.isa.synchronization.last_workgroup import counters_in
from regress.isa.synchronization.memory import GLOBAL_MEMORY, data_operand, is_coherent
from regress.isa.synchronization.polls import polls_in
from regress.isa.synchronization.reaching import Reach, reaching

_INVALIDATE, _WRITE_BACK = r"(global|buffer)_(wb)?inv", r"global_wb|buffer_wbl2"
_NOT_A_FLAG = "the access may have nothing to do with the flag"

_polls: WeakKeyDictionary[KernelAnalysis, dict[Point, range]] = WeakKeyDictionary()


class _FlagRule(Rule):
    def applies_to(self, instruction_set: str) -> bool:
        return instruction_set.startswith(("gfx94", "gfx95", "gfx9-4", "gfx12"))  # Older ones name no scope.


class PollOfCachedFlag(_FlagRule):
    name = "poll-of-cached-flag"
    summary = "a loop polls memory through a cache that other workgroups do not update"
    cure = "Poll with an atomic load at agent scope, and follow the loop with an acquire fence at that scope."

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        for point, loop in _polls_of(analysis).items():
            if _sees_other_workgroups(analysis, point, loop):
                continue
            at = analysis.graph[point].instruction
            scalar = at.opcode.startswith("s_")
            scope = "scope:SCOPE_DEV" if not _is_gfx9(analysis) else "glc" if scalar else "sc1"
            others = re.sub(r" (scope:\w+|sc0)|\s*/\*.*?\*/", "", at.text)
            yield Hazard(
                at,
                f"{at.opcode} polls through the {'scalar' if scalar else 'local vector'} cache, so it may never see "
                "another workgroup's store",
                certain=scalar,
                subject="scalar" if scalar else "scope:unproved",
                fix=Fix(f"{others} {scope}", at.address, replaces=True),
                doubt="" if scalar else "the store that it waits for may come from the same workgroup",
            )


class FlagWithoutAcquire(_FlagRule):
    name = "flag-without-acquire"
    summary = "data is read after a flag, with no acquire between"
    cure = "In the source, that is an acquire fence at agent scope after the flag is read."

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        graph, polls = analysis.graph, _polls_of(analysis)
        starts = [point for point, loop in polls.items() if _sees_other_workgroups(analysis, point, loop)]
        if not (starts := [*starts, *_counters_of(analysis)]):
            return
        loads = set(code_of(analysis).matching(f"{GLOBAL_MEMORY}load")) - polls.keys()
        cached = [point for point in loads if not is_coherent(graph[point].instruction)]
        acquire = "buffer_inv sc1" if _is_gfx9(analysis) else "global_inv scope:SCOPE_DEV; s_wait_loadcnt 0"
        for reach in reaching(graph, starts, cached, stops=[*_coherent(analysis, _INVALIDATE), *cached]):
            message = "may read stale data from the cache, as nothing invalidates it after the flag is read by"
            yield _hazard(graph, reach, message, "acquire", Fix(acquire, graph[reach.end].instruction.address))


class FlagBeforeData(_FlagRule):
    name = "flag-before-data"
    summary = "a flag is raised before the stores ahead of it are visible"
    cure = "In the source, that is a release fence at agent scope, in every wave that stores data."

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        polls, counters = _polls_of(analysis), _counters_of(analysis)
        if not polls and not counters:
            return
        graph, code = analysis.graph, code_of(analysis)
        words = _one_word_writes(analysis) if polls else dict.fromkeys(counters, False)
        is_lock = any("_atomic" in graph[point].instruction.opcode for point in polls)
        flags = {point for point, is_zero in words.items() if (is_lock or not is_zero) and point not in polls}
        stores = set(code.matching(f"{GLOBAL_MEMORY}(store|atomic)")) - words.keys() - polls.keys()
        write_backs = _coherent(analysis, _WRITE_BACK)
        counter = Counter.VM if _is_gfx9(analysis) else Counter.STORE
        pending = analysis.pending(lambda effects: not effects.writes)

        def unfinished(point: Point) -> Iterator[tuple[Reach, Fix]]:
            """The youngest store or write-back that may be in flight there."""
            for operation in reversed(pending.at(point)):
                if operation.slot.counter is counter and (operation.point in stores or operation.point in write_backs):
                    reach = Reach(operation.point, point, pending.trace(operation, point).path)
                    yield reach, wait_before(graph, point, counter, operation.younger)
                    return

        cached = [point for point in stores if not _reaches_all(analysis, graph[point])]
        release = "buffer_wbl2 sc1; s_waitcnt vmcnt(0)"
        if not _is_gfx9(analysis):
            release = "s_wait_storecnt 0; global_wb scope:SCOPE_DEV; s_wait_storecnt 0"
        unreleased = {reach.end: reach for reach in reaching(graph, cached, flags, stops=[*write_backs, *flags])}
        for flag in sorted(flags):
            if flag in unreleased:
                message = "raises a flag while the cache may still hold the data of"
                yield _hazard(graph, unreleased[flag], message, "release", Fix(release, graph[flag][0].address))
            else:
                for reach, fix in unfinished(flag):
                    yield _hazard(graph, reach, "raises a flag with no wait for", "wait", fix)

        # The wave that raises the flag cannot wait for the stores of the others. A write-back of its own covers them.
        signals = [point for point in code.matching("s_barrier") if graph[point].effects.signals == "workgroup"]
        open_signals = {signal: found for signal in signals for found in unfinished(signal)}
        for after in reaching(graph, open_signals, flags - unreleased.keys(), stops=write_backs):
            reach, fix = open_signals[after.start or (0, 0)]
            message = f"lets another wave raise a flag ({mention(graph[after.end].instruction)}) with no wait for"
            yield _hazard(graph, reach, message, "barrier", fix)


def _hazard(graph: Graph, reach: Reach, message: str, subject: str, fix: Fix) -> Hazard:
    at, first = graph[reach.end].instruction, graph[reach.start or (0, 0)].instruction
    return Hazard(
        at,
        f"{at.opcode} {message} {mention(first)}",
        involved=(first,),
        subject=subject,
        fix=fix,
        path=reach.path,
        doubt=_NOT_A_FLAG,
        cause=subject,
    )


def _is_gfx9(analysis: KernelAnalysis) -> bool:
    return analysis.instruction_set.startswith("gfx9")


def _polls_of(analysis: KernelAnalysis) -> dict[Point, range]:
    if analysis not in _polls:
        _polls[analysis] = dict(polls_in(analysis.graph))
    return _polls[analysis]


def _counters_of(analysis: KernelAnalysis) -> set[Point]:
    counters = counters_in(code_of(analysis))
    return counters and counters & _one_word_writes(analysis).keys()


def _coherent(analysis: KernelAnalysis, pattern: str) -> set[Point]:
    return {point for point in code_of(analysis).matching(pattern) if is_coherent(analysis.graph[point].instruction)}


def _reaches_all(analysis: KernelAnalysis, step: Step) -> bool:
    """On gfx9 an atomic always acts on the shared cache."""
    return is_coherent(step.instruction) or (_is_gfx9(analysis) and "_atomic" in step.instruction.opcode)


def _sees_other_workgroups(analysis: KernelAnalysis, poll: Point, loop: range) -> bool:
    graph = analysis.graph
    in_loop = (step.instruction for number in loop for step in graph.blocks[number].steps)
    if graph[poll].instruction.opcode.startswith("s_"):
        invalidated = any(each.opcode.startswith("s_dcache_inv") for each in in_loop)
    else:
        invalidated = any(re.match(_INVALIDATE, each.opcode) and is_coherent(each) for each in in_loop)
    return invalidated or _reaches_all(analysis, graph[poll])


def _one_word_writes(analysis: KernelAnalysis) -> dict[Point, bool]:
    """The stores and atomics that can be flags: all workgroups see them, and every lane sends the same value to the
    same address. Each comes with whether that value is zero, as when a flag is lowered."""
    graph = analysis.graph
    writes = code_of(analysis).matching(f"{GLOBAL_MEMORY}(store(?!_async)|atomic)")
    candidates = {point for point in writes if _reaches_all(analysis, graph[point])}
    before: dict[Point, _Values] = {}

    def leave(number: int, values: _Values) -> dict[int, _Values]:
        for position, step in enumerate(graph.blocks[number].steps):
            if (number, position) in candidates:
                before[number, position] = values
            values = values.after(step)
        return dict.fromkeys(graph.blocks[number].successors, values)

    solve(_Values(varying=1, nonzero=-1), leave, lambda old, new: _Values(*map(or_, old, new)))
    return {
        point: not values.nonzero & register_set(graph[point].effects.operands[data_operand(graph[point]) or 0])
        for point, values in before.items()
        if not values.varying & graph[point].effects.reads
    }


class _Values(NamedTuple):
    varying: int  # The VGPRs that may differ between lanes, or that hold loaded data.
    nonzero: int

    def after(self, step: Step) -> "_Values":
        varying, nonzero = self
        for half, own in step.halves():
            if own.results:
                result = register_set(own.results[0])
                differs = own.reads & self.varying or own.slots or half.opcode.startswith("v_mbcnt")
                varying = varying | (result & VECTOR_REGISTERS) if differs else varying & ~result
                is_zero = "_mov_b" in half.opcode and half.operands[1].text == "0"
                nonzero = nonzero & ~result if is_zero else nonzero | result
        return _Values(varying, nonzero)
