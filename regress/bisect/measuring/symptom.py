"""The symptom that a bisect follows, and how it reads an attempt: as a hit, a clean run, or no evidence."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

import msgspec

from regress.flaky.signatures import signed
from regress.model import COUNTED, HITS, Attempt, Outcome, Record, Result

HIT_SHARE = "share of trials that hit"  # The metric of a program that counts "k of n" itself.


class BisectOptions(Record):
    """The options that all kinds of bisect share. A run can be resumed only with the same ones."""

    find_fix: bool = False
    confidence: float = 0.95
    test: str | None = None
    signature: str | None = None
    metric: str | None = None
    deterministic: bool = False


class Threshold(Record):
    """Turns a metric into hits, so that an outlier weighs no more than any other run."""

    metric: str
    value: float
    above: bool  # Whether the values above it are the hits, or those below.


class AttemptResults:
    """An attempt's results, by inner test."""

    def __init__(self, attempt: Attempt, *, is_new: bool = True) -> None:
        self.is_new = is_new  # False for an attempt that was stored before a resume.
        self.number = attempt.number
        self.device = attempt.device
        self.results = tuple(map(signed, attempt.results))  # An error from planning has no signature yet.
        self.by_test: dict[str, list[Result]] = defaultdict(list)
        for result in self.results:
            self.by_test[result.test].append(result)
        self.was_filtered = bool(attempt.tests)
        # A filter is only a request: not every test framework has one.
        self.ran_alone = self.was_filtered and self.by_test.keys() <= {"", *attempt.tests}

    def counted(self, test: str) -> list[Result]:
        """An empty `test` means the whole case."""
        results = self.by_test.get(test, []) if test else self.results
        return [result for result in results if result.outcome in COUNTED]

    def errors(self, test: str | None, text: str | None) -> Iterator[tuple[str, str]]:
        """The test and the signature of each error that the code may have caused. `test` and `text` select them."""
        for result in self.results:
            is_selected = (not test or result.test in ("", test)) and _mentions(result, text)
            if is_selected and result.outcome is Outcome.ERROR and not result.machine_fault:
                yield test or result.test, result.signature

    def value(self, test: str, metric: str) -> float | None:
        counted = self.counted(test)
        if metric == HIT_SHARE:
            runs = sum(result.runs for result in counted)
            return sum(result.hits for result in counted) / runs if runs else None
        values = [result.metrics[metric] for result in counted if math.isfinite(result.metrics.get(metric, math.nan))]
        return median(values) if values else None


class Symptom(Record):
    case: str
    test: str = ""
    deterministic: bool = False
    alternatives: int = msgspec.field(default=1, name="rivals")  # How many symptoms it was chosen from.
    signature: str | None = None
    background: tuple[str, ...] = ()  # Other signatures that count as clean, because the good end always has them.
    threshold: Threshold | None = None
    # By side. The first attempts at each end chose the threshold, so they are not evidence for it.
    pilot_runs: dict[str, int] = msgspec.field(default_factory=dict)
    alone: bool = False  # The test runs by itself, and not after the other tests of its program.
    error: str | None = None  # Where the code cannot run at the bad end, the signature of that error.

    @property
    def name(self) -> str:
        return f"{self.case} {self.test}".rstrip()

    @property
    def test_filter(self) -> tuple[str, ...]:
        return (self.test,) if self.alone else ()

    def applies_to(self, attempt: AttemptResults) -> bool:
        """A test that runs alone and the same test in its whole program are different experiments."""
        return attempt.ran_alone == self.alone

    def hits_in(self, attempt: AttemptResults) -> list[Result]:
        if self.error:
            results = (result for result in attempt.results if not self.test or result.test in ("", self.test))
            return [result for result in results if result.signature == self.error]
        hits = [result for result in attempt.counted(self.test) if result.outcome in HITS]
        return [hit for hit in hits if _mentions(hit, self.signature)]

    def read(self, attempt: AttemptResults) -> bool | None:
        """Whether the attempt hit. None if it shows neither, as when another failure may have hidden this one."""
        if self.threshold:
            value = attempt.value(self.test, self.threshold.metric)
            if value is None:
                return None
            return value > self.threshold.value if self.threshold.above else value < self.threshold.value
        if self.hits_in(attempt):
            return True
        if not self.test and any(map(self._ends_the_program, attempt.results)):
            return None
        return False if any(map(self._is_clean, attempt.counted(self.test))) else None

    def _is_clean(self, result: Result) -> bool:
        if self.error and result.outcome is Outcome.FAIL:
            return True  # The code ran, which is all that is asked.
        return result.outcome is Outcome.PASS or (result.outcome in HITS and result.signature in self.background)

    def _ends_the_program(self, result: Result) -> bool:
        """After such a result, the inner tests that passed say nothing about the rest of the program."""
        if self._is_clean(result):
            return False
        return not result.test or result.machine_fault or result.outcome in (Outcome.CRASH, Outcome.TIMEOUT)

    def why_no_evidence(self, attempt: AttemptResults) -> str:
        if not self.applies_to(attempt):
            return f"the program does not run {self.test} alone"
        results = attempt.by_test.get(self.test) or attempt.results
        if failures := [result for result in results if result.outcome is not Outcome.PASS]:
            failure = max(failures, key=self._ends_the_program)
            if failure.outcome in HITS:
                return f"hidden by another failure: {failure.signature}"
            first_line = failure.message.strip().partition("\n")[0]
            return f"{failure.outcome}: {first_line}"
        return f"it gives no {self.threshold.metric}" if self.threshold else f"it has no test {self.test}"


def _mentions(result: Result, text: str | None) -> bool:
    """Whether `--signature TEXT` selects the result. Without that option, every result is selected."""
    return text is None or any(text in part for part in (result.signature, result.message, result.log))


def values_of(attempts: Iterable[AttemptResults], test: str, metric: str) -> list[float]:
    return [value for attempt in attempts if (value := attempt.value(test, metric)) is not None]
