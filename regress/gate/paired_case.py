"""One case on both sides. It asks for pairs of attempts, and gives each test inside them to its comparison."""

import random

from msgspec.structs import replace

from regress.gate.comparison import Comparison
from regress.gate.side import Observation, SideCounts
from regress.gate.statistics import share_of
from regress.gate.summary import GateOptions, Row
from regress.model import Attempt, Job, Order, Outcome, Result, Step
from regress.rates.expectations import has_expired, known_failures

CASE_ITSELF = ""  # The test name of a result that belongs to no inner test.
# The tests of the first pair share this much of the case's chance of a false alarm. Later tests get the rest.
FIRST_TESTS_SHARE = 0.8
_MAY_END_THE_PROGRAM = frozenset({Outcome.CRASH, Outcome.TIMEOUT, Outcome.ERROR})


class _AttemptByTest:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.results: dict[str, list[Result]] = {}
        self.stopped_in: set[str] = set()  # The tests in which the program may have ended early.
        for result in attempt.results:
            self.results.setdefault(result.test, []).append(result)
            if result.outcome in _MAY_END_THE_PROGRAM or (result.hits and result.test == CASE_ITSELF):
                self.stopped_in.add(result.test)
        self.has_own_result = CASE_ITSELF in self.results
        if not self.has_own_result:
            nothing_ran = Result(Outcome.ERROR if self.stopped_in else Outcome.SKIP)
            self.results[CASE_ITSELF] = [attempt.leftover or nothing_ran]

    def results_for(self, test: str) -> list[Result]:
        """If the whole case did not run, its result stands for each of its tests."""
        if len(self.results) == 1 and not self.results[CASE_ITSELF][0].runs:
            return self.results[CASE_ITSELF]
        return self.results.get(test, [])


class PairedCase:
    """Schedules the pairs of attempts of one case, and keeps a `Comparison` for each test inside it.

    The whole program runs until every test is decided, because one test can break another. Only tests that a crash
    keeps from running are compared under a filter. That is another experiment, so their comparisons start again, and
    each comparison counts only the attempts that had the filter it started with.
    """

    def __init__(self, baseline: Job, candidate: Job, options: GateOptions, alpha: float, seed: int) -> None:
        self._jobs = (baseline, candidate)
        self._options, self._alpha = options, alpha
        self._random = random.Random(f"{seed} {candidate.request.case.id}")
        self._asked = self._done = 0
        self._pending: dict[int, dict[str, Attempt]] = {}  # By the pair's number, and then by side.
        self._settled: dict[str, Attempt] = {}  # The one attempt of each side that is known without running.
        self._settled_observations: dict[SideCounts, Observation] = {}
        self._comparisons: dict[str, Comparison] = {}
        self._starts = 0  # How often new comparisons have been started.
        self._has_own_results = False
        self._open = {CASE_ITSELF}  # The tests that are undecided.
        self._filter: tuple[str, ...] = ()
        self._left_out: list[str] = []  # The crashing tests that the filter leaves out.
        self._counting: dict[str, Comparison] = {}  # The comparisons that started with the present filter.
        self._unfiltered: dict[str, Comparison] = {}  # The first comparison of each test that started again.

    @property
    def is_ready(self) -> bool:
        """Pairs in flight may turn out needless, so there are never more of them than have finished."""
        ahead = self._asked - self._done
        return bool(self._open) and self._asked < self._options.max_runs and ahead < max(1, self._done)

    def progress(self) -> tuple[int, int]:
        """How many of its tests need no more pairs, and how many it has."""
        total = len(self._with_rows()) or 1
        return (total if self._done >= self._options.max_runs else total - len(self._open)), total

    def next_order(self) -> Order:
        jobs = [job for job in self._jobs if not (job.settled and self._asked)]
        if self._random.random() < 0.5:
            jobs.reverse()
        order = tuple(Step(job.key, self._asked, self._filter) for job in jobs)
        self._pending[self._asked] = dict(self._settled)
        self._asked += 1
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
            # If neither side has anything to run, the same pair is counted until there is a decision.
            while self._open and len(self._settled) == len(self._jobs):
                self._add(pair)

    def rows(self) -> list[Row]:
        if not self._comparisons:
            return [Comparison(self._jobs, CASE_ITSELF, self._options, self._alpha).row()]
        return [self._row(test, comparison.row()) for test, comparison in self._with_rows().items()]

    def _row(self, test: str, row: Row) -> Row:
        unfiltered = self._unfiltered.get(test)
        if unfiltered is None:
            return row
        if unfiltered.candidate.tally.hits and not (unfiltered.baseline.tally.hits or row.candidate.hits):
            return unfiltered.row()  # Filtered runs cannot clear the candidate of hits in the whole program.
        left_out = ", ".join(self._left_out)
        return row.with_note(f"the program ended before it, so it was compared in runs without {left_out}")

    def _add(self, pair: dict[str, Attempt]) -> None:
        if any(attempt.tests != self._filter for side, attempt in pair.items() if side not in self._settled):
            return
        before, after = (_AttemptByTest(pair[job.side]) for job in self._jobs)
        self._has_own_results |= before.has_own_result or after.has_own_result
        self._start_comparisons([test for test in before.results | after.results if test not in self._comparisons])
        for test, comparison in self._counting.items():
            comparison.add(
                self._count(comparison.baseline, test, before), self._count(comparison.candidate, test, after)
            )
        self._open = {test for test in self._with_rows().keys() & self._counting if not self._counting[test].decision()}
        if not self._open:
            self._leave_out(before.stopped_in | after.stopped_in)
        if self._options.expect_fixed:
            self._open = self._open_for_a_fix()

    def _open_for_a_fix(self) -> set[str]:
        """One hit of the candidate disproves a fix, and only the baseline's hits can prove one."""
        comparisons = self._with_rows()
        if any(each.candidate.tally.hits for each in comparisons.values()):
            return set()
        if self._open or any(each.baseline.tally.hits for each in comparisons.values()):
            return self._open
        return {test for test, each in comparisons.items() if each.may_yet_hit}

    def _leave_out(self, stopped_in: set[str]) -> None:
        """Gives the tests behind a crash a fresh start, in runs that leave out only the tests that crash."""
        blocked = [test for test, comparison in self._counting.items() if test != CASE_ITSELF and comparison.is_blocked]
        blockers = stopped_in - {CASE_ITSELF, *blocked, *self._left_out}
        if not (blocked and blockers):
            return
        self._left_out += sorted(blockers)
        # Some frameworks refuse a filter that names a test which they do not have.
        missing = [test for test, it in self._comparisons.items() if it.baseline.left_out or it.candidate.left_out]
        self._filter = tuple(sorted(self._comparisons.keys() - {CASE_ITSELF, *self._left_out, *missing}))
        for test in blocked:
            self._unfiltered.setdefault(test, self._comparisons[test])
        self._counting = {}
        self._start_comparisons(blocked if self._has_own_results else [*blocked, CASE_ITSELF])
        self._open = set(blocked)

    def _count(self, side: SideCounts, test: str, by_test: _AttemptByTest) -> Observation:
        """A result that is known without running takes part in every pair, but is counted only once."""
        if observation := self._settled_observations.get(side):
            return observation
        observation = side.add(by_test.attempt, by_test.results_for(test), ended_early=bool(by_test.stopped_in))
        if by_test.attempt.job[1] in self._settled:
            self._settled_observations[side] = observation
        return observation

    def _start_comparisons(self, tests: list[str]) -> None:
        if not tests:
            return
        share = (1 - FIRST_TESTS_SHARE) * share_of(self._starts) if self._starts else FIRST_TESTS_SHARE
        alpha = self._alpha * share / len(tests)
        self._starts += 1
        for test in tests:
            self._counting[test] = self._comparisons[test] = Comparison(
                self._jobs, test, self._options_for(test), alpha
            )

    def _options_for(self, test: str) -> GateOptions:
        """An `xfail` entry's tolerance spares a known flake the many pairs that a finer one would take."""
        entries = (each for job in self._jobs for each in known_failures(job.request.case, job.request.toolchain, test))
        tolerances = [each.tolerance for each in entries if each.tolerance and not has_expired(each)]
        return replace(self._options, tolerance=min(tolerances)) if tolerances else self._options

    def _with_rows(self) -> dict[str, Comparison]:
        """The case itself gets a row only if it had a result that belongs to none of its tests."""
        if self._has_own_results or len(self._comparisons) == 1:
            return self._comparisons
        return {test: comparison for test, comparison in self._comparisons.items() if test != CASE_ITSELF}
