"""Compares the two ends of a history, and chooses the one symptom that the bisect will follow."""

import math
from collections.abc import Iterator
from statistics import median, stdev

from msgspec.structs import replace

from regress.bisect.history import History
from regress.bisect.measuring.state import MAX_WITHOUT_EVIDENCE, SearchState
from regress.bisect.measuring.symptom import HIT_SHARE, AttemptResults, BisectOptions, Symptom, Threshold, values_of
from regress.bisect.measuring.tester import PointTester
from regress.errors import InputError, suggestion
from regress.isa.measures import trend_of
from regress.model import HITS, Case, Command, Job, Outcome, StaticCheck

PILOT_RUNS = (4, 8, 16, 32)  # At each end, until a threshold or the background of other failures is clear.
CLEAR_GAP = 4.0  # A threshold is fixed once the ends' medians are this many standard errors apart.
LOOKS_CHANGED = 0.55  # The chance of no change is above this until the bad end has hit more than the good one.
CASES_NAMED = 5


class EndComparison:
    def __init__(self, tester: PointTester, history: History, options: BisectOptions) -> None:
        self._tester, self._history, self._options = tester, history, options
        ends = (0, history.size - 1)
        self._good, self._bad = ends[::-1] if options.find_fix else ends
        self._states: dict[tuple[str, str, str], SearchState] = {}  # By case, test, and "hits" or "error".
        self._cases: dict[str, Case] = {}

    def closest(self) -> SearchState:
        """The symptom that differs most surely, once `choose` has ended in any way."""
        if not self._states:
            self._add(Symptom(next(iter(self._cases), "")))
        self._update()
        return min(self._states.values(), key=_rank)

    def choose(self) -> SearchState:
        """Runs until one symptom differs between the ends, or none can."""
        if not (good := self._open(self._good)) or not (bad := self._open(self._bad)):
            return self.closest()
        self._cases = {case: job.request.case for case, job in bad.items() if case in good}
        if not self._cases:
            raise InputError("the two ends have no selected case in common; check -k, or use a suite of your own")
        for end in (self._good, self._bad):
            self._run(end, {case: 1 for case in self._cases if not self._attempts(case, end)})
        self._check_names()
        self._tester.status = lambda: self.closest().status() if self._states else ""
        # A named test is quickest alone. But it may fail only after other tests, so the whole program is tried next.
        if self._options.test and (state := self._compare(alone=True)):
            return state
        return self._compare(alone=False) or self._unchanged(good, bad)

    def _compare(self, *, alone: bool) -> SearchState | None:
        self._states.clear()
        while True:
            self._discover(alone)
            probes = {state: probe for state in self._states.values() if (probe := state.search.next_probe())}
            # An inner test is more precise than its whole program, so a program waits until its tests are decided.
            waiting = {state.symptom.case for state in probes if state.symptom.test}
            ready = [each for each in self._states.values() if each.symptom.test or each.symptom.case not in waiting]
            if differing := [state for state in ready if state.search.ends_differ]:
                return min(differing, key=lambda state: (not state.symptom.test, _rank(state)))
            at_ends = {state: probe for state, probe in probes.items() if probe.point in state.search.ends}
            if not at_ends:
                return None
            # While any symptom looks changed, the others wait, as most cases of a suite are sound.
            urgent = [state for state in at_ends if state.search.posterior.no_change < LOOKS_CHANGED] or list(at_ends)
            for end in (self._good, self._bad):
                runs: dict[str, int] = {}
                for state in urgent:
                    if at_ends[state].point == end:
                        runs[state.symptom.case] = max(at_ends[state].runs, runs.get(state.symptom.case, 0))
                self._run(end, runs, urgent[0].symptom.test_filter)

    def _unchanged(self, good: dict[str, Job], bad: dict[str, Job]) -> SearchState:
        """Adds remarks on what "no change" does not cover, and on what may explain it."""
        closest = self.closest()
        not_compared, already_hit = [], []
        for state in self._states.values():
            if state is closest or state.symptom.error:
                continue
            (good_hits, good_runs), (bad_hits, bad_runs) = (state.search.counts[end] for end in (self._good, self._bad))
            if ends := state.untestable_ends:
                not_compared.append(f"{state.symptom.name} could not be compared: {state.untestable[ends[0]].reason}")
            elif good_hits and not state.symptom.threshold:
                counts = f"{good_hits}/{good_runs}, and {bad_hits}/{bad_runs} at the bad"
                already_hit.append(f"{state.symptom.name} hits at the good end: {counts}.")
        closest.remarks += not_compared[:CASES_NAMED] + already_hit[:CASES_NAMED]
        if unnamed := len(not_compared[CASES_NAMED:]) + len(good.keys() ^ bad.keys()):
            closest.remarks.append(f"Other cases that could not be compared: {unnamed:,}.")
        if all(good[case].code_digest and good[case].code_digest == bad[case].code_digest for case in self._cases):
            closest.remarks.append("Both ends gave the same machine code.")
        return closest

    def _open(self, point: int) -> dict[str, Job]:
        return self._tester.open(self._history, point, None)

    def _run(self, point: int, runs: dict[str, int], tests: tuple[str, ...] = ()) -> None:
        if runs:
            self._tester.run(runs, self._open(point), tests)

    def _attempts(self, case: str, point: int) -> list[AttemptResults]:
        return self._tester.attempts_of(case).get(self._history.side(point), [])

    def _pilot(self, symptom: Symptom, end: int, runs: int) -> list[AttemptResults]:
        """The symptom's first attempts at that end. There are fewer if the program ignores the test filter."""
        limit = len(self._attempts(symptom.case, end)) + runs + MAX_WITHOUT_EVIDENCE
        while True:
            attempts = self._attempts(symptom.case, end)
            own = list(filter(symptom.applies_to, attempts))[:runs]
            if len(own) == runs or len(attempts) >= limit:
                return own
            self._run(end, {symptom.case: runs - len(own)}, symptom.test_filter)

    def _check_names(self) -> None:
        """A name that neither end reports is mistyped, unless the programs were cut short."""
        attempts = [self._attempts(case, end)[0] for case in self._cases for end in (self._good, self._bad)]
        results = [result for attempt in attempts for result in attempt.results]
        if not any(all(r.outcome in (Outcome.PASS, Outcome.FAIL) for r in each.results) for each in attempts):
            return
        tests = {result.test for result in results if result.test}
        if (test := self._options.test) and test not in tests:
            raise InputError(f"--test {test}: neither end reports that test; {suggestion(test, tests)}")
        metrics = {name for result in results for name in result.metrics}
        if (metric := self._options.metric) and metric not in metrics:
            raise InputError(f"--metric {metric}: neither end reports that; {suggestion(metric, metrics)}")

    def _update(self) -> None:
        for state in self._states.values():
            state.update()

    def _add(self, symptom: Symptom) -> None:
        key = symptom.case, symptom.test, "error" if symptom.error else "hits"
        self._states[key] = SearchState(self._tester, self._history, symptom, self._options)

    def _discover(self, alone: bool) -> None:
        """An inner test is watched once it has hit, but all tests count as alternatives from the start."""
        if self._options.test:
            alternatives = 2 if alone else 1  # The other one is the same test in its whole program.
        else:
            alternatives = sum(max(1, len(self._attempts(case, self._good)[0].by_test)) for case in self._cases)
        for case in self._cases.values():
            deterministic = case.deterministic or self._options.deterministic
            plain = Symptom(case.id, "", deterministic, alternatives, self._options.signature, alone=alone)
            for test in self._tests_of(case.id):
                if (case.id, test, "hits") not in self._states:
                    self._add(self._refined(case, replace(plain, test=test)))
            # Code that cannot run at the bad end has changed, if it runs at the good end on the same machine.
            for attempt in self._attempts(case.id, self._bad):
                for test, error in attempt.errors(self._options.test, self._options.signature):
                    if (case.id, test, "error") not in self._states:
                        self._add(replace(plain, test=test, error=error, alternatives=alternatives + 1))
        self._update()

    def _tests_of(self, case: str) -> Iterator[str]:
        if self._options.test:
            yield self._options.test
            return
        results = [result for attempt in self._attempts(case, self._bad) for result in attempt.results]
        if metric := self._options.metric:
            yield from dict.fromkeys(result.test for result in results if metric in result.metrics) or [""]
        else:
            yield from dict.fromkeys(["", *(result.test for result in results if result.outcome in HITS)])

    def _refined(self, case: Case, plain: Symptom) -> Symptom:
        if self._options.metric:
            return self._with_threshold(plain, case, self._options.metric)
        if plain.signature:
            return self._with_background(plain)
        # A program that counts many trials may hit in every attempt, and then only its share can differ.
        first = self._attempts(case.id, self._good)[0].counted(plain.test)
        if any(0 < result.hits < result.runs for result in first):
            return self._with_threshold(plain, case, HIT_SHARE)
        return plain

    def _with_threshold(self, symptom: Symptom, case: Case, metric: str) -> Symptom:
        for runs in (1,) if symptom.deterministic else PILOT_RUNS:
            pilots = {end: self._pilot(symptom, end, runs) for end in (self._good, self._bad)}
            good, bad = (values_of(pilot, symptom.test, metric) for pilot in pilots.values())
            if not (good and bad) or _clearly_apart(good, bad):
                break
        good_median, bad_median = median(good or bad or [0.0]), median(bad or good or [0.0])
        # Unless the suite says which way is better, the bad end's side of the threshold is a hit.
        better = _better(case, metric)
        above = better == "lower" if better else bad_median >= good_median
        threshold = Threshold(metric, (good_median + bad_median) / 2, above)
        used = {self._history.side(end): pilot[-1].number + 1 for end, pilot in pilots.items() if pilot}
        return replace(symptom, threshold=threshold, pilot_runs={} if symptom.deterministic else used)

    def _with_background(self, symptom: Symptom) -> Symptom:
        for runs in (1,) if symptom.deterministic else (1, *PILOT_RUNS[:2]):
            attempts = self._pilot(symptom, self._good, runs)
            if not attempts or any(symptom.read(attempt) is False for attempt in attempts):
                return symptom
        results = (result for attempt in attempts for result in attempt.counted(symptom.test))
        background = tuple(sorted({result.signature for result in results if result.outcome in HITS}))
        return replace(symptom, background=background)


def _clearly_apart(good: list[float], bad: list[float]) -> bool:
    """Whether more runs would hardly move the threshold, compared with the gap that it lies in."""
    if min(len(good), len(bad)) < 2:
        return False
    error = math.hypot(*(stdev(values) / math.sqrt(len(values)) for values in (good, bad)))
    return abs(median(good) - median(bad)) >= CLEAR_GAP * error


def _rank(state: SearchState) -> tuple[bool, bool, bool, float]:
    """Lower is closer to a change. An error that both ends have comes last: it does not show "no change"."""
    is_error = bool(state.symptom.error)
    return is_error and not state.search.ends_differ, bool(state.untestable), is_error, state.search.posterior.no_change


def _better(case: Case, metric: str) -> str | None:
    if metric == HIT_SHARE:
        return "lower"
    if isinstance(case.body, StaticCheck):
        return trend_of(metric).better
    declared = case.body.metrics.get(metric) if isinstance(case.body, Command) else None
    return declared.better if declared else None
