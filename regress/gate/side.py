"""Counts the results of one test on one side of a gate."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from regress.flaky.counter import HitCounter
from regress.gate.summary import Example, SideSummary
from regress.isa.findings import Finding, static_evidence
from regress.model import Attempt, Job, Outcome, Result, Tally
from regress.rates.simulated import HarmlessRaces

_NOT_RUN = frozenset({Outcome.SKIP, Outcome.BUILD_ERROR})


class Observation(NamedTuple):
    """The result of one test in one attempt."""

    hit_share: float | None = None  # The share of its trials that hit, or None if it did not run.
    cannot_run: bool = False  # The side itself kept it from running, and not the machine or another test's crash.
    signatures: frozenset[str] = frozenset()
    metrics: Mapping[str, float] = {}


class SideCounts:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.tally = Tally()
        self.signatures: Counter[str] = Counter()
        self.examples: dict[str, Example] = {}  # The first hit with each signature.
        self.findings: dict[str, list[Finding]] = {}  # By key. The copies in an unrolled loop share a key.
        self.unknown: Sequence[str] = ()  # What a static check could not follow, beside its findings.
        self.metric_names: set[str] = set()
        self.left_out = 0  # Attempts that ended normally without running this test.
        self.unreached = 0  # Attempts that ended early, before this test.
        self.own_errors = 0  # Attempts that gave an error for which this side is to blame.
        self.last_error = ""
        self.last_uncounted: Result | None = None  # The last skip, build error or error.
        self._counter = HitCounter()
        self._races = HarmlessRaces()
        self._seconds = 0.0

    def add(self, attempt: Attempt, results: Sequence[Result], *, ended_early: bool) -> Observation:
        """Counts the attempt's results for this test. There is usually one, but there can be any number."""
        if not results:
            if ended_early:
                self.unreached += 1
            else:
                self.left_out += 1
            return Observation(cannot_run=not ended_early)
        for result in results:
            self._add_result(result, attempt.number)
        counted = [result for result in results if result.runs]
        if not counted:
            if all(result.outcome in _NOT_RUN for result in results):
                return Observation(cannot_run=True)
            is_own_error = self._is_to_blame_for(attempt)
            self.own_errors += is_own_error
            return Observation(cannot_run=is_own_error)
        hits, runs = sum(result.hits for result in counted), sum(result.runs for result in counted)
        self._counter.add(attempt.device, hits, runs)
        self._seconds += attempt.seconds / len(attempt.results)
        # The simulator's timings say nothing about those of a GPU.
        metrics = {} if self.job.simulated else {k: v for result in counted for k, v in result.metrics.items()}
        self.metric_names.update(metrics)
        return Observation(hits / runs, False, frozenset(each.signature for each in counted if each.hits), metrics)

    @property
    def attempts(self) -> int:
        return self._counter.attempts

    @property
    def does_not_build(self) -> bool:
        return not self.attempts and self.tally.outcomes[Outcome.BUILD_ERROR] > 0

    @property
    def cannot_run(self) -> bool:
        """Whether the test has never run, for a reason that lies with this side."""
        return not self.attempts and bool(self.left_out or self.own_errors or _NOT_RUN & self.tally.outcomes.keys())

    @property
    def only_skips(self) -> bool:
        return self.cannot_run and self.tally.outcomes.keys() <= {Outcome.SKIP}

    @property
    def is_wrong(self) -> bool:
        """Whether it computes wrong answers. Code that only breaks a limit, such as on registers, does not."""
        rules = {places[0].rule for places in self.findings.values()}
        return self.tally.hits > 0 and rules != {"limit"}

    def why_not_run(self) -> str:
        """The end of a sentence that begins with "the baseline" or "the candidate"."""
        result = self.last_uncounted
        if result is None:
            return "does not have this test" if self.left_out else "ends before this test"
        verb = {Outcome.SKIP: "skips it", Outcome.BUILD_ERROR: "does not build"}.get(result.outcome, "cannot run it")
        return f"{verb}: {_first_line(result)}".removesuffix(": ")

    def summary(self) -> SideSummary:
        request, settled = self.job.request, self.job.settled
        # A kernel with no steady output fails without being run, so it has a verdict but no rate.
        counter = HitCounter() if settled else self._counter
        return SideSummary.of_rate(
            counter.rate(fixed=False),
            verdict=self.tally.verdict if self.tally.outcomes else None,
            attempts=counter.attempts,
            seconds=self._seconds,
            outcomes={str(outcome): count for outcome, count in self.tally.outcomes.items()},
            signatures=dict(self.signatures.most_common()),
            warnings=(*counter.warnings(), *([] if self.tally.hits else self._races.warnings())),
            case=request.case.id,
            toolchain=request.toolchain.name,
            runner=request.runner,
            simulated=self.job.simulated,
        )

    def _is_to_blame_for(self, attempt: Attempt) -> bool:
        """An error from the simulator or a static check shows a limit of regress, and not a fault of the code."""
        if self.job.simulated or self.job.request.case.is_static:
            return False
        return not any(result.machine_fault for result in attempt.results)

    def _add_result(self, result: Result, number: int) -> None:
        self.tally.add(result)
        self._races.add(result)
        if not result.runs:
            self.last_uncounted = result
        if result.outcome is Outcome.ERROR:
            self.last_error = _first_line(result)
        if result.hits:
            self.signatures[result.signature] += 1
            self.examples.setdefault(result.signature, Example(result.message, number))
            evidence, by_key = static_evidence(result.evidence), defaultdict(list)
            for finding in evidence.findings:
                if not finding.waived:
                    by_key[finding.key].append(finding)
            self.findings.update(by_key)
            self.unknown = evidence.unknown


def _first_line(result: Result) -> str:
    return result.message.strip().partition("\n")[0]
