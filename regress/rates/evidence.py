"""Sums up a job's attempts, in memory that does not grow with their number."""

import math
from collections import defaultdict
from dataclasses import dataclass

from regress.flaky.counter import HitCounter
from regress.model import Attempt, Job, Outcome, Result, Tally
from regress.rates.simulated import HarmlessRaces, UnreachedCode

MAX_SIGNATURES = 100  # For one test. A message with a random word in it would make a new one each time.


@dataclass
class ResultGroup:
    """The results that share a signature, or a reason for not running. Only the first is kept."""

    result: Result
    number: int
    count: int = 0


@dataclass
class MetricRange:
    count: int = 0
    total: float = 0.0
    low: float = math.inf
    high: float = -math.inf

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value
        self.low, self.high = min(self.low, value), max(self.high, value)


class TestEvidence:
    """The totals of a case, or of one test inside it."""

    def __init__(self) -> None:
        self.tally = Tally()
        self.counter = HitCounter()
        self.groups: dict[tuple[Outcome, str], ResultGroup] = {}
        self.metrics: defaultdict[str, MetricRange] = defaultdict(MetricRange)
        self.races = HarmlessRaces()
        self.machine_faults = 0
        self.seconds = 0.0

    def add(self, results: list[Result], attempt: Attempt) -> None:
        self.counter.add(attempt.device, sum(each.hits for each in results), sum(each.runs for each in results))
        for result in results:
            self._add_result(result, attempt)

    def _add_result(self, result: Result, attempt: Attempt) -> None:
        self.tally.add(result)
        self.races.add(result)
        self.seconds += attempt.seconds / len(attempt.results)
        for name, value in result.metrics.items():
            self.metrics[name].add(value)
        if result.outcome is not Outcome.PASS:
            self.machine_faults += result.machine_fault
            key = result.outcome, result.signature or result.message.partition("\n")[0]
            if key in self.groups or len(self.groups) < MAX_SIGNATURES:
                self.groups.setdefault(key, ResultGroup(result, attempt.number)).count += 1


class JobEvidence:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.attempts = 0
        self.hits = 0  # Attempts in which anything hit.
        self.last_was_hit = False
        self.attempts_without_a_run = 0  # The latest attempts in a row with neither a pass nor a hit.
        self.readers: set[str] = set()
        self.unreached = UnreachedCode()
        self._tests: defaultdict[str, TestEvidence] = defaultdict(TestEvidence)
        self._has_own_row = False

    def add(self, attempt: Attempt) -> None:
        self.attempts += 1
        by_test = defaultdict(list)
        for result in attempt.results:
            by_test[result.test].append(result)
            self.readers.update(result.evidence.get("readers", ()))
            self.unreached.add(result)
        if "" in by_test:
            self._has_own_row = True
        elif leftover := attempt.leftover:
            by_test[""].append(leftover)
        for test, results in by_test.items():
            self._tests[test].add(results, attempt)
        self.last_was_hit = any(result.hits for result in attempt.results)
        self.hits += self.last_was_hit
        has_run = any(result.runs for result in attempt.results)
        self.attempts_without_a_run = 0 if has_run else self.attempts_without_a_run + 1

    @property
    def tests(self) -> dict[str, TestEvidence]:
        """By name. The case itself is named "", and is included only if it had a result that belongs to no test."""
        return {name: each for name, each in self._tests.items() if name or self._has_own_row} or {"": TestEvidence()}

    @property
    def fewest_attempts(self) -> int:
        """The attempts of the test that ran least often. Trials inside one attempt are not independent runs."""
        return min((each.counter.attempts for each in self._tests.values() if each.counter.attempts), default=0)
