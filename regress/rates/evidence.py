"""Sums up a job's attempts, in memory that does not grow with their number."""

import math
from collections import Counter, defaultdict

from regress.flaky.counter import HitCounter
from regress.model import Attempt, Job, Outcome, Result, Tally

MAX_SIGNATURES = 100  # For one test. A message with a random word in it would make a new one each time.


class ResultGroup:
    """The results that share a signature, or a reason for not running. Only the first is kept."""

    def __init__(self, result: Result, number: int) -> None:
        self.result = result
        self.number = number
        self.count = 0


class MetricRange:
    def __init__(self) -> None:
        self.count = 0
        self.total = 0.0
        self.low, self.high = math.inf, -math.inf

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
        self.machine_faults = 0
        self.seconds = 0.0

    def add(self, results: list[Result], attempt: Attempt) -> None:
        self.counter.add(attempt.device, sum(each.hits for each in results), sum(each.runs for each in results))
        for result in results:
            self._add_result(result, attempt)

    def _add_result(self, result: Result, attempt: Attempt) -> None:
        self.tally.add(result)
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
        self.readers: Counter[str] = Counter()
        self._tests: defaultdict[str, TestEvidence] = defaultdict(TestEvidence)
        self._has_own_row = False

    def add(self, attempt: Attempt) -> None:
        self.attempts += 1
        hit = counted = own = False
        by_test = defaultdict(list)
        for result in attempt.results:
            by_test[result.test].append(result)
            hit |= result.hits > 0
            counted |= result.runs > 0
            own |= not result.test
            if result.evidence:
                self.readers.update(result.evidence.get("readers", ()))
        if not own and (leftover := attempt.leftover):
            by_test[""].append(leftover)
        for test, results in by_test.items():
            self._tests[test].add(results, attempt)
        self._has_own_row |= own
        self.hits += hit
        self.last_was_hit = hit
        self.attempts_without_a_run = 0 if counted else self.attempts_without_a_run + 1

    @property
    def tests(self) -> dict[str, TestEvidence]:
        """By name. The case itself is named "", and is included only if it had a result that belongs to no test."""
        return {name: each for name, each in self._tests.items() if name or self._has_own_row} or {"": TestEvidence()}

    @property
    def fewest_attempts(self) -> int:
        """The attempts of the test that ran least often. Trials inside one attempt are not independent runs."""
        return min((each.counter.attempts for each in self._tests.values() if each.counter.attempts), default=0)
