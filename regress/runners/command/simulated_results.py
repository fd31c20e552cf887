"""Corrects what a simulated command said of itself by what the simulator saw."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from regress.hip_runtime.report import Event, KernelUse, Refusal, Report
from regress.model import HITS, Case, Command, Outcome, Result
from regress.outputs.runtime import NO_GPU_ADVICE
from regress.runners.command.simulation import SimulatedRun
from regress.runners.sim.races import with_races
from regress.sim.library import model_version

NO_LAUNCH = "no kernel was launched on the simulator"
OUTCOME_OF_EVENT = {
    "crash": Outcome.CRASH,
    "hang": Outcome.TIMEOUT,
    "not_modelled": Outcome.ERROR,
    "error": Outcome.ERROR,
    "machine": Outcome.ERROR,
}
_TOO_SLOW = "the simulator was too slow for the time limit, which is no sign of a hang; raise it, or use smaller sizes"
_NOT_LOADED = (
    "The program did not load the simulator. Keep $LD_AUDIT and $PYTHONPATH where the command sets its environment, "
    "and run Python without -I, -E or -S."
)
_MOST_RACES, _MOST_UNREACHED = 8, 16  # Stored with a result.
_NAME_SEPARATOR = re.compile(r"\.py::|::|/")


def simulated_results(results: list[Result], run: SimulatedRun, case: Case) -> list[Result]:
    by_test = {result.test: _with_advice(_unless_too_slow(result, run)) for result in results}
    events = _events_by_test(run, by_test.keys())
    if "" in events:
        by_test.setdefault("", Result(Outcome.PASS))
    stale_load = next((use.stale_load for use in run.report.kernels if use.stale_load and len(by_test) == 1), None)
    results = [
        _with_events(result, own, run, case.races, stale_load)
        for result, own in _with_earlier_faults(by_test, events, run)
    ]
    if cast(Command, case.body).gpu and not run.report.launches:
        results = _without_passes(results, run)
    elif run.report.unread_refusals:
        results = _with_refusal(results, run)
    model = {"model": model_version()}
    return _with_coverage([replace(result, evidence=result.evidence | model) for result in results], run.report)


def _unless_too_slow(result: Result, run: SimulatedRun) -> Result:
    is_excused = result.outcome is Outcome.TIMEOUT and run.was_too_slow
    return _changed(result, Outcome.ERROR, _TOO_SLOW, run) if is_excused else result


def _with_advice(result: Result) -> Result:
    """The usual advice for a missing GPU is to add --simulate."""
    return replace(result, message=result.message.replace(NO_GPU_ADVICE, _NOT_LOADED))


def _events_by_test(run: SimulatedRun, tests: Collection[str]) -> dict[str, list[Event]]:
    named = {node: _test_named(node, tests) for node in {event.test for event in run.report.events if event.test}}
    by_test = defaultdict(list)
    for event in run.report.events:
        test = named.get(event.test) or run.announced.get(event.submitted or event.id, "")
        by_test[test if test in tests else ""].append(event)
    return by_test


def _with_earlier_faults(
    by_test: Mapping[str, Result], events: Mapping[str, list[Event]], run: SimulatedRun
) -> Iterator[tuple[Result, list[Event]]]:
    """Each result with the events that bear on it. After a fault, HIP fails every later call of that process."""
    # What was not modelled outside any test, as in a shared set-up, may be why a test failed.
    errors = [event for event in events.get("", ()) if OUTCOME_OF_EVENT.get(event.kind) is Outcome.ERROR]
    has_crashed = False
    for test, result in by_test.items():
        own = events.get(test, [])
        if test and has_crashed:
            continue  # On a GPU, the process would have ended before this test.
        yield result, [*own, *errors] if result.hits else own
        # Only a process that prints straight to regress marks its submissions. Under ctest, each test has its own.
        faults = [event for event in own if event.kind != "race" and event.submitted]
        if faults and run.report.processes == 1:
            has_crashed = OUTCOME_OF_EVENT[faults[0].kind] in HITS
            errors = errors or faults[:1]


def _test_named(node: str, tests: Collection[str]) -> str | None:
    """A node id starts at pytest's root folder. Its output starts at the working folder, and JUnit XML has dots."""
    if node in tests:
        return node
    wanted = _dotted(node)
    found = [test for test in tests if test and (_dotted(test).endswith(wanted) or wanted.endswith(_dotted(test)))]
    return found[0] if len(found) == 1 else None


def _dotted(name: str) -> str:
    return "." + _NAME_SEPARATOR.sub(".", name).lstrip(".")


def _with_events(result: Result, events: list[Event], run: SimulatedRun, races: bool, stale_load: str | None) -> Result:
    """The first fault decides, because whatever the program did after it follows from it."""
    if fault := next((event for event in events if event.kind != "race"), None):
        result = _changed(result, OUTCOME_OF_EVENT[fault.kind], fault.message, run)
        result = replace(result, machine_fault=fault.kind == "machine")
    seen = [event.race for event in events if event.race]
    distinct = {frozenset((race.first.instruction, race.second.instruction)): race for race in reversed(seen)}
    judged = with_races(result, sorted(distinct.values(), key=seen.index)[:_MOST_RACES], races, stale_load)
    return judged if judged.outcome is result.outcome else replace(judged, k_of_n=_with_one_hit(result))


def _changed(result: Result, outcome: Outcome, message: str, run: SimulatedRun) -> Result:
    k_of_n = _with_one_hit(result) if outcome in HITS else None
    log = result.log or run.ending.output
    return replace(result, outcome=outcome, message=message, signature="", k_of_n=k_of_n, log=log)


def _with_one_hit(result: Result) -> tuple[int, int] | None:
    """A program that counts its trials did not count the hit that only the simulator saw."""
    if result.k_of_n is None or result.k_of_n[0]:
        return result.k_of_n
    return 1, result.k_of_n[1] + 1


def _without_passes(results: list[Result], run: SimulatedRun) -> list[Result]:
    kept = [
        replace(result, message=f"{result.message}\n{NO_LAUNCH}") if result.hits else result
        for result in results
        if result.outcome is not Outcome.PASS
    ]
    if len(kept) == len(results) or any(not result.test for result in kept):
        return kept
    why = "a launch may have been refused" if run.report.processes else "the command never called HIP"
    if run.report.unread_refusals:
        why = refusal_text(run.report.unread_refusals[0])
    return [*kept, Result(Outcome.ERROR, message=f"{NO_LAUNCH}, so this is no pass\n{why}", log=run.ending.output)]


def _with_refusal(results: list[Result], run: SimulatedRun) -> list[Result]:
    """A kernel that did not run has not passed. A failure stands, because a GPU would refuse the launch too."""
    text = refusal_text(run.report.unread_refusals[0])
    kept = [
        replace(result, message=f"{result.message}\n{text}") if result.hits else result
        for result in results
        if result.test or result.outcome is not Outcome.PASS
    ]
    if any(not result.test or result.hits for result in kept):
        return kept
    return [*kept, Result(Outcome.ERROR, message=f"{text}, so this is no pass", log=run.ending.output)]


def refusal_text(refusal: Refusal) -> str:
    kernel = _plain_name(refusal.kernel) if refusal.kernel else "a kernel"
    return f"HIP refused to launch {kernel} ({refusal.status}), and the program did not call hipGetLastError"


def _with_coverage(results: list[Result], report: Report) -> list[Result]:
    """Coverage is known only for the whole attempt, so its first pass carries it."""
    for index, result in enumerate(results):
        if result.outcome is Outcome.PASS:
            results[index] = replace(result, evidence=result.evidence | {"coverage": _coverage(report)})
            break
    return results


def _plain_name(symbol: str) -> str:
    from regress.isa.code_object import plain_name  # It is slow to import, and seldom needed.

    return plain_name(symbol)


def _coverage(report: Report) -> dict[str, Any]:
    by_kernel: dict[str, list[KernelUse]] = defaultdict(list)
    for use in report.kernels:
        by_kernel[use.kernel].append(use)
    unreached = [
        msgspec.to_builtins(each) | {"kernel": _plain_name(kernel)}
        for kernel, (first, *others) in by_kernel.items()
        for each in first.unreached
        if all(each in other.unreached for other in others)
    ]
    return {
        "launches": report.launches,
        "executed": report.executed,
        "instructions": sum(uses[0].instructions for uses in by_kernel.values()),
        "reached": sum(max(use.reached for use in uses) for uses in by_kernel.values()),
        "unreached": unreached[:_MOST_UNREACHED],
    }
