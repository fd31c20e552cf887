"""One case on both sides: it asks for pairs, and hands each test inside them to its comparison."""

import random

from msgspec.structs import replace

from regress.gate.comparison import Comparison
from regress.gate.evidence import share_of
from regress.gate.side import Side, Sighting
from regress.gate.summary import Row, Terms
from regress.model import Attempt, Job, Order, Outcome, Result, StaticCheck, Step

WHOLE = ""  # In place of a test's name: the case itself, or what none of its tests accounts for.
FIRST_TESTS_SHARE = 0.8  # Of the case's chance of a false alarm. The rest is kept for tests that appear later.
_CUT_OFF = frozenset({Outcome.CRASH, Outcome.TIMEOUT, Outcome.ERROR})


class _Half:
    """One attempt of a pair, by test."""

    def __init__(self, job: Job, attempt: Attempt) -> None:
        self.attempt = attempt
        self.results: dict[str, list[Result]] = {}
        self.interrupters: set[str] = set()  # Where the program may have ended early.
        for result in attempt.results:
            # The simulator's timings say nothing of silicon's.
            kept = replace(result, metrics={}) if job.simulated else result
            self.results.setdefault(result.test, []).append(kept)
            if result.outcome in _CUT_OFF or (result.outcome is Outcome.FAIL and result.test == WHOLE):
                self.interrupters.add(result.test)
        self.has_own_result = WHOLE in self.results
        if not self.has_own_result:
            nothing_ran = Result(Outcome.ERROR if self.interrupters else Outcome.SKIP)
            self.results[WHOLE] = [attempt.leftover or nothing_ran]

    def results_for(self, test: str) -> list[Result]:
        """What kept the whole case from running kept each of its tests from it."""
        if len(self.results) == 1 and not self.results[WHOLE][0].runs:
            return self.results[WHOLE]
        return self.results.get(test, [])


class Contest:
    def __init__(self, baseline: Job, candidate: Job, terms: Terms, alpha: float, seed: int) -> None:
        self._jobs = (baseline, candidate)
        self._case = candidate.request.case
        self._terms, self._alpha = terms, alpha
        self._random = random.Random(f"{seed} {self._case.id}")
        self._deterministic = all(job.settled for job in self._jobs) or all(
            job.request.case.deterministic or isinstance(job.request.case.body, StaticCheck) for job in self._jobs
        )
        self.asked = 0
        self._done = 0
        self._pending: dict[int, dict[str, Attempt]] = {}
        self._settled: dict[str, Attempt] = {}
        self._settled_sightings: dict[Side, Sighting] = {}
        self._comparisons: dict[str, Comparison] = {}
        # Runs that leave a test out are another experiment than runs of the whole program: one test can break
        # another. So a comparison counts only the attempts that had the filter with which it began.
        self._filter: tuple[str, ...] = ()
        self._left_out: list[str] = []
        self._counting: dict[str, Comparison] = {}  # The comparisons that began with the present filter.
        self._unfiltered: dict[str, Comparison] = {}  # For each test that began again, its first comparison.
        self._notes: dict[str, str] = {}
        self._discoveries = 0
        self._has_own_results = False
        self._open = {WHOLE}

    @property
    def is_ready(self) -> bool:
        """Pairs in flight may turn out needless, so there are never more of them than have finished."""
        ahead = self.asked - self._done
        return bool(self._open) and self.asked < self._terms.max_runs and ahead < max(1, self._done)

    @property
    def is_open(self) -> bool:
        return bool(self._open) and self._done < self._terms.max_runs

    def next_order(self) -> Order:
        jobs = [job for job in self._jobs if not (job.settled and self.asked)]
        if self._random.random() < 0.5:
            jobs.reverse()
        order = tuple(Step(job.key, self.asked, self._filter) for job in jobs)
        self._pending[self.asked] = dict(self._settled)
        self.asked += 1
        return order

    def observe(self, attempt: Attempt) -> None:
        side = attempt.job[1]
        # A resumed run can hold attempts that were asked for before the interruption, and not since.
        self._pending.setdefault(attempt.number, dict(self._settled))[side] = attempt
        if any(job.settled and job.side == side for job in self._jobs):
            self._settled[side] = attempt
        while (pair := self._pending.get(self._done)) and len(pair) == len(self._jobs):
            del self._pending[self._done]
            self._done += 1
            self._add(pair)
            # With nothing to run, the same two results stand for as many pairs as a ruling takes.
            while self._open and len(self._settled) == len(self._jobs):
                self._add(pair)

    def rows(self) -> list[Row]:
        comparisons = self._judged() or {WHOLE: self._comparison(WHOLE, self._alpha)}
        return [self._row(test, comparison) for test, comparison in comparisons.items()]

    def _row(self, test: str, comparison: Comparison) -> Row:
        row = comparison.row()
        if unfiltered := self._unfiltered.get(test):
            hit_only_there = unfiltered.candidate.tally.hits and not unfiltered.baseline.tally.hits
            if hit_only_there and not row.candidate.rate.hits:  # Filtered runs cannot clear it of those hits.
                return replace(unfiltered.row(), jobs=self._jobs)
            row = replace(row, notes=(*row.notes, self._notes[test]))
        return replace(row, jobs=self._jobs)

    def _add(self, pair: dict[str, Attempt]) -> None:
        if any(attempt.tests != self._filter for side, attempt in pair.items() if side not in self._settled):
            return
        before, after = (_Half(job, pair[job.side]) for job in self._jobs)
        self._has_own_results |= before.has_own_result or after.has_own_result
        self._discover([test for test in before.results | after.results if test not in self._comparisons])
        for test, comparison in self._counting.items():
            comparison.add(self._see(comparison.baseline, test, before), self._see(comparison.candidate, test, after))
        self._open = {test for test in self._judged().keys() & self._counting if not self._counting[test].ruling()}
        if not self._open:
            self._leave_out(before.interrupters | after.interrupters)

    def _leave_out(self, interrupters: set[str]) -> None:
        """Gives the tests behind a crash a fresh start, in runs that leave out only the tests that crash."""
        blocked = [test for test, comparison in self._counting.items() if test != WHOLE and comparison.is_blocked]
        blockers = interrupters - {WHOLE, *blocked, *self._left_out}
        if not (blocked and blockers):
            return
        self._left_out += sorted(blockers)
        # Some frameworks refuse a filter that names a test which they do not have.
        missing = [
            test for test, each in self._comparisons.items() if each.baseline.left_out or each.candidate.left_out
        ]
        self._filter = tuple(sorted(self._comparisons.keys() - {WHOLE, *self._left_out, *missing}))
        for test in blocked:
            self._unfiltered.setdefault(test, self._comparisons[test])
            self._notes[test] = (
                f"the program ended before it, so it was compared in runs without {', '.join(self._left_out)}"
            )
        self._counting = {}
        self._discover(blocked if self._has_own_results else [*blocked, WHOLE])
        self._open = set(blocked)

    def _see(self, side: Side, test: str, half: _Half) -> Sighting:
        """A settled result stands in for its side in every pair, but is counted once."""
        if sighting := self._settled_sightings.get(side):
            return sighting
        sighting = side.see(half.attempt, half.results_for(test), broke_off=bool(half.interrupters))
        if half.attempt.job[1] in self._settled:
            self._settled_sightings[side] = sighting
        return sighting

    def _discover(self, tests: list[str]) -> None:
        if not tests:
            return
        share = FIRST_TESTS_SHARE
        if self._discoveries:
            share = (1 - FIRST_TESTS_SHARE) * share_of(self._discoveries)
        self._discoveries += 1
        for test in tests:
            self._counting[test] = self._comparisons[test] = self._comparison(test, self._alpha * share / len(tests))

    def _comparison(self, test: str, alpha: float) -> Comparison:
        return Comparison(self._jobs, test, self._terms, alpha, deterministic=self._deterministic)

    def _judged(self) -> dict[str, Comparison]:
        """The case has a row of its own only for what no test accounts for."""
        if self._has_own_results or len(self._comparisons) == 1:
            return self._comparisons
        return {test: comparison for test, comparison in self._comparisons.items() if test != WHOLE}
