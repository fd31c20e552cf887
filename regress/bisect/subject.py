"""The one thing that a bisect follows, and how an attempt is read as a hit, a clean run or no evidence."""

import math
from collections import defaultdict
from statistics import median, stdev

import msgspec

from regress.flaky.signatures import signature_of
from regress.model import COUNTED, HITS, Attempt, Outcome, Record, Result

HIT_SHARE = "share of trials that hit"  # The metric of a program that counts "k of n" itself.
CLEAR_GAP = 4.0  # Standard errors between the ends' medians, at which a threshold is safe to fix.


class Question(Record):
    """What the user asks. All of it must stay the same for a run to be resumed."""

    find_fix: bool = False
    confidence: float = 0.95
    test: str | None = None
    signature: str | None = None
    metric: str | None = None
    deterministic: bool = False


class Threshold(Record):
    """Makes a hit rate of a number, so that outliers and drift weigh no more than any other run."""

    metric: str
    value: float
    above: bool  # Which side of it is a hit.


class Sighting:
    """An attempt's results, by inner test."""

    def __init__(self, attempt: Attempt, *, is_new: bool = True) -> None:
        self.is_new = is_new  # As opposed to stored before a resume.
        self.number = attempt.number
        self.device = attempt.device
        self.results = attempt.results
        self.by_test: dict[str, list[Result]] = defaultdict(list)
        for result in attempt.results:
            self.by_test[result.test].append(result)
        self.was_filtered = bool(attempt.tests)
        # A filter is only a request: not every test framework has one.
        self.ran_alone = self.was_filtered and self.by_test.keys() <= {"", *attempt.tests}

    def counted(self, test: str) -> list[Result]:
        """An empty `test` means the whole case."""
        results = self.by_test.get(test, []) if test else self.results
        return [result for result in results if result.outcome in COUNTED]

    def value(self, test: str, metric: str) -> float | None:
        counted = self.counted(test)
        if metric == HIT_SHARE:
            runs = sum(result.runs for result in counted)
            return sum(result.hits for result in counted) / runs if runs else None
        values = [result.metrics[metric] for result in counted if math.isfinite(result.metrics.get(metric, math.nan))]
        return median(values) if values else None


class Subject(Record):
    case: str
    test: str = ""
    deterministic: bool = False
    rivals: int = 1  # How many it was chosen from.
    signature: str | None = None
    background: tuple[str, ...] = ()  # Other signatures that count as clean: the good end has nothing else.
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

    def applies_to(self, sighting: Sighting) -> bool:
        """A test that runs alone and the same test in its whole program are different experiments."""
        return sighting.ran_alone == self.alone

    def hits_in(self, sighting: Sighting) -> list[Result]:
        if self.error:
            results = (result for result in sighting.results if not self.test or result.test in ("", self.test))
            return [result for result in results if error_signature(result) == self.error]
        hits = [result for result in sighting.counted(self.test) if result.outcome in HITS]
        return [hit for hit in hits if mentions(hit, self.signature)]

    def read(self, sighting: Sighting) -> bool | None:
        """Whether the attempt hit. None is no evidence: another failure may have hidden the one followed."""
        if self.threshold:
            value = sighting.value(self.test, self.threshold.metric)
            if value is None:
                return None
            return value > self.threshold.value if self.threshold.above else value < self.threshold.value
        if self.hits_in(sighting):
            return True
        if not self.test and any(map(self._ends_the_program, sighting.results)):
            return None
        return False if any(map(self._is_clean, sighting.counted(self.test))) else None

    def _is_clean(self, result: Result) -> bool:
        if self.error and result.outcome is Outcome.FAIL:
            return True  # The code ran, which is all that is asked.
        return result.outcome is Outcome.PASS or (result.outcome in HITS and result.signature in self.background)

    def _ends_the_program(self, result: Result) -> bool:
        """The inner tests that passed before it say nothing of the rest of the program."""
        if self._is_clean(result):
            return False
        return not result.test or result.machine_fault or result.outcome in (Outcome.CRASH, Outcome.TIMEOUT)

    def excuse(self, sighting: Sighting) -> str:
        """Why the attempt was no evidence."""
        if not self.applies_to(sighting):
            return f"the program does not run {self.test} alone"
        results = sighting.by_test.get(self.test) or sighting.results
        if troubles := [result for result in results if result.outcome is not Outcome.PASS]:
            trouble = max(troubles, key=self._ends_the_program)
            if trouble.outcome in HITS:
                return f"hidden by another failure: {trouble.signature}"
            first_line = trouble.message.strip().partition("\n")[0]
            return f"{trouble.outcome}: {first_line}"
        return f"it gives no {self.threshold.metric}" if self.threshold else f"it has no test {self.test}"


def error_signature(result: Result) -> str | None:
    """Names an error that the code under test may have caused. The machine's own faults have no name."""
    if result.outcome is not Outcome.ERROR or result.machine_fault:
        return None
    return result.signature or signature_of(result.outcome, result.message)


def mentions(result: Result, text: str | None) -> bool:
    """Whether `--signature TEXT` selects the result. Without that option, every result is selected."""
    return text is None or any(text in part for part in (result.signature, result.message, result.log))


def threshold_between(metric: str, good: list[float], bad: list[float], better: str | None) -> Threshold:
    """Halfway between the medians. Unless the suite says which way is better, the bad end's side is a hit."""
    above = better == "lower" if better else median(bad) >= median(good)
    return Threshold(metric, (median(good) + median(bad)) / 2, above)


def clearly_placed(good: list[float], bad: list[float]) -> bool:
    """Whether more runs would hardly move the threshold, next to the gap that it lies in."""
    if min(len(good), len(bad)) < 2:
        return False
    error = math.hypot(*(stdev(values) / math.sqrt(len(values)) for values in (good, bad)))
    return abs(median(good) - median(bad)) >= CLEAR_GAP * error
