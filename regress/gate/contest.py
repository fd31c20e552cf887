"""One case on both sides: it asks for pairs, and hands each test inside them to its comparison."""

import random
from dataclasses import dataclass, field

from msgspec.structs import replace

from regress.gate.comparison import Comparison
from regress.gate.evidence import share_of
from regress.gate.side import Side, Sighting
from regress.gate.summary import Row, Terms
from regress.model import Attempt, Job, Order, Outcome, Result, StaticCheck, Step

WHOLE = ""  # In place of a test's name: the case itself, or what none of its tests accounts for.
FIRST_TESTS_SHARE = 0.8  # Of the case's chance of a false alarm. The rest is kept for tests that appear later.
_CUT_OFF = frozenset({Outcome.CRASH, Outcome.TIMEOUT, Outcome.ERROR})


@dataclass
class _Pair:
    wanted: frozenset[str]  # The tests that were undecided when it was asked for.
    narrowed: bool
    attempts: dict[str, Attempt] = field(default_factory=dict)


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
        self._pending: dict[int, _Pair] = {}
        self._settled: dict[str, Attempt] = {}
        self._settled_sightings: dict[Side, Sighting] = {}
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
        before, after = (_Half(job, pair.attempts[job.side]) for job in self._jobs)
        self._has_own_results |= before.has_own_result or after.has_own_result
        self._discover([test for test in before.results | after.results if test not in self._comparisons])
        interrupters = before.interrupters | after.interrupters
        # Once those are decided they are left out, and the tests after them get their turn.
        in_the_way = interrupters if self._done == 1 else interrupters & pair.wanted
        for test, comparison in self._comparisons.items():
            if pair.narrowed and test not in pair.wanted and not (test in before.results and test in after.results):
                continue
            comparison.add(
                self._see(comparison.baseline, test, before),
                self._see(comparison.candidate, test, after),
                excused=bool(in_the_way) and test != WHOLE and test not in interrupters,
            )
        self._open = {test for test, comparison in self._judged().items() if comparison.ruling() is None}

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
            self._comparisons[test] = self._comparison(test, self._alpha * share / len(tests))

    def _comparison(self, test: str, alpha: float) -> Comparison:
        comparison = Comparison(self._case, test, self._terms, alpha, deterministic=self._deterministic)
        comparison.candidate_settled = self._jobs[1].settled is not None
        return comparison

    def _judged(self) -> dict[str, Comparison]:
        """The case has a row of its own only for what no test accounts for."""
        if self._has_own_results or len(self._comparisons) == 1:
            return self._comparisons
        return {test: comparison for test, comparison in self._comparisons.items() if test != WHOLE}
