"""One case on both sides: it asks for pairs, and hands each test inside them to its comparison."""

import random
from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from regress.gate.comparison import Comparison
from regress.gate.evidence import share_of
from regress.gate.side import Side, Sighting, interrupters
from regress.gate.summary import Row, Terms
from regress.model import Attempt, Job, Order, Outcome, Result, StaticCheck, Step

WHOLE = ""  # In place of a test's name: the case itself, or what none of its tests accounts for.
FIRST_TESTS_SHARE = (
    0.8  # Of the case's chance of a false alarm. The rest is kept for tests that appear later.
)


@dataclass
class _Pair:
    wanted: frozenset[str]  # The tests that were undecided when it was asked for.
    narrowed: bool
    attempts: dict[str, Attempt] = field(default_factory=dict)


class Contest:
    def __init__(self, baseline: Job, candidate: Job, terms: Terms, alpha: float, seed: int) -> None:
        self._jobs = (baseline, candidate)
        self._case = candidate.request.case
        self._terms, self._alpha = terms, alpha
        self._random = random.Random(f"{seed} {self._case.id}")
        self._deterministic = all(job.settled for job in self._jobs) or all(
            job.request.case.deterministic or isinstance(job.request.case.body, StaticCheck)
            for job in self._jobs
        )
        self.asked = 0
        self._done = 0
        self._pending: dict[int, _Pair] = {}
        self._settled: dict[str, Attempt] = {}
        self._settled_sightings: dict[tuple[str, str], Sighting] = {}
        self._comparisons: dict[str, Comparison] = {}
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
        tests = self._narrowing()
        jobs = [job for job in self._jobs if not (job.settled and self.asked)]
        if self._random.random() < 0.5:
            jobs.reverse()
        order = tuple(Step(job.key, self.asked, tests) for job in jobs)
        self._pending[self.asked] = _Pair(frozenset(self._open), bool(tests), dict(self._settled))
        self.asked += 1
        return order

    def observe(self, attempt: Attempt) -> None:
        side = attempt.job[1]
        if attempt.number not in self._pending:  # Asked for before an interruption, and not since.
            self._pending[attempt.number] = _Pair(frozenset(), True, dict(self._settled))
        self._pending[attempt.number].attempts[side] = attempt
        if any(job.settled and job.side == side for job in self._jobs):
            self._settled[side] = attempt
        while (pair := self._pending.get(self._done)) and len(pair.attempts) == len(self._jobs):
            del self._pending[self._done]
            self._done += 1
            self._add(pair)
            # With nothing to run, the same two results stand for as many pairs as a ruling takes.
            while self._open and len(self._settled) == len(self._jobs):
                self._add(pair)

    def rows(self) -> list[Row]:
        comparisons = self._judged() or {WHOLE: self._comparison(WHOLE, self._alpha)}
        return [replace(comparison.row(), jobs=self._jobs) for comparison in comparisons.values()]

    def _narrowing(self) -> tuple[str, ...]:
        """A test that one side lacks is never asked for alone: a program that runs no test is an error."""
        if WHOLE in self._open or len(self._open) == len(self._comparisons) - 1:
            return ()
        undecided = [self._comparisons[test] for test in self._open]
        if any(each.baseline.left_out or each.candidate.left_out for each in undecided):
            return ()
        return tuple(sorted(self._open))

    def _add(self, pair: _Pair) -> None:
        attempts = [pair.attempts[job.side] for job in self._jobs]
        results = [self._by_test(job, attempt) for job, attempt in zip(self._jobs, attempts, strict=True)]
        self._discover([test for side in results for test in side if test not in self._comparisons])
        stoppers = (
            (interrupters(attempts[0]) | interrupters(attempts[1])) if len(self._comparisons) > 1 else set()
        )
        for test, comparison in self._comparisons.items():
            if pair.narrowed and test not in pair.wanted and not all(test in side for side in results):
                continue
            baseline = self._see(comparison.baseline, test, attempts[0], results[0])
            candidate = self._see(comparison.candidate, test, attempts[1], results[1])
            excused = (
                test not in stoppers and bool(stoppers) and (self._done == 1 or bool(stoppers & pair.wanted))
            )
            comparison.add(baseline, candidate, excused=excused)
        self._open = {test for test, comparison in self._judged().items() if comparison.ruling() is None}

    def _by_test(self, job: Job, attempt: Attempt) -> dict[str, list[Result]]:
        results = defaultdict(list)
        for result in attempt.results:
            results[result.test].append(replace(result, metrics={}) if job.simulated else result)
        if WHOLE in results:
            self._has_own_results = True
        else:
            results[WHOLE].append(attempt.leftover or _why_nothing_ran(attempt))
        return dict(results)

    def _see(self, side: Side, test: str, attempt: Attempt, results: dict[str, list[Result]]) -> Sighting:
        key = (attempt.job[1], test)
        if key in self._settled_sightings:
            return self._settled_sightings[key]
        nothing_ran = len(results) == 1 and not results[WHOLE][0].runs
        sighting = side.see(attempt, results[WHOLE] if nothing_ran else results.get(test, ()))
        if attempt.job[1] in self._settled:
            self._settled_sightings[key] = sighting
        return sighting

    def _discover(self, tests: list[str]) -> None:
        if not tests:
            return
        share = FIRST_TESTS_SHARE
        if self._discoveries:
            share = (1 - FIRST_TESTS_SHARE) * share_of(self._discoveries)
        self._discoveries += 1
        distinct = dict.fromkeys(tests)
        for test in distinct:
            self._comparisons[test] = self._comparison(test, self._alpha * share / len(distinct))

    def _comparison(self, test: str, alpha: float) -> Comparison:
        comparison = Comparison(self._case, test, self._terms, alpha, deterministic=self._deterministic)
        comparison.candidate_settled = self._jobs[1].settled is not None
        return comparison

    def _judged(self) -> dict[str, Comparison]:
        """The case has a row of its own only for what no test accounts for."""
        if self._has_own_results or len(self._comparisons) == 1:
            return self._comparisons
        return {test: comparison for test, comparison in self._comparisons.items() if test != WHOLE}


def _why_nothing_ran(attempt: Attempt) -> Result:
    skipped = all(result.outcome is Outcome.SKIP for result in attempt.results)
    return Result(Outcome.SKIP if skipped else Outcome.ERROR)
