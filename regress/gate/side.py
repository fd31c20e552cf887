"""What one side of a gate has shown of one test."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from regress.flaky.counter import HitCounter
from regress.gate.summary import Example, SideSummary
from regress.model import HITS, Attempt, Outcome, Result, Tally

_NOT_RUN = frozenset({Outcome.SKIP, Outcome.BUILD_ERROR})


class Sighting(NamedTuple):
    """One test in one attempt."""

    share: float | None  # Of its trials that hit. None if it had none.
    withheld: bool  # It was skipped, left out or not built, as opposed to lost to an error or a crash.
    signatures: frozenset[str]
    metrics: dict[str, float]


class Side:
    def __init__(self, *, errors_are_its_own: bool) -> None:
        """`errors_are_its_own`: an error that is not the machine's fault shows that this side cannot run."""
        self._errors_are_its_own = errors_are_its_own
        self.tally = Tally()
        self.counter = HitCounter()
        self.own_errors = 0
        self.last_error = ""
        self.seconds = 0.0
        self.signatures: Counter[str] = Counter()
        self.examples: dict[str, Example] = {}  # The first of each signature.
        self.findings: dict[str, list[dict[str, Any]]] = {}  # By key, which unrolled copies share.
        self.unknown: list[str] = []  # What a static check could not follow, beside its findings.
        self.metric_names: set[str] = set()
        self.left_out = 0  # Attempts that ended in good order without this test.
        self.unreached = 0  # Attempts that broke off before it.
        self.obstacle: Result | None = None  # The last result that was no trial.

    @property
    def attempts(self) -> int:
        return self.counter.attempts

    def see(self, attempt: Attempt, results: Sequence[Result], *, broke_off: bool) -> Sighting:
        """Counts the results that the attempt has for this test: one as a rule, but any number can be."""
        if not results:
            self.unreached += broke_off
            self.left_out += not broke_off
            return Sighting(None, not broke_off, frozenset(), {})
        runs, hits = self.tally.runs, self.tally.hits
        signatures, metrics = set(), {}
        for result in results:
            self.tally.add(result)
            if not result.runs:
                self.obstacle = result
                if result.outcome is Outcome.ERROR:
                    self.last_error = result.message.strip().partition("\n")[0]
                continue
            metrics.update(result.metrics)
            if result.outcome in HITS:
                signatures.add(result.signature)
                self._note_hit(result, attempt.number)
        runs, hits = self.tally.runs - runs, self.tally.hits - hits
        if not runs:
            if all(result.outcome in _NOT_RUN for result in results):
                return Sighting(None, True, frozenset(), {})
            is_own = self._errors_are_its_own and not any(result.machine_fault for result in attempt.results)
            self.own_errors += is_own
            return Sighting(None, is_own, frozenset(), {})
        self.counter.add(attempt.device, hits, runs)
        self.seconds += attempt.seconds / len(attempt.results)
        self.metric_names.update(metrics)
        return Sighting(hits / runs, False, frozenset(signatures), metrics)

    @property
    def does_not_build(self) -> bool:
        return not self.attempts and self.tally.outcomes[Outcome.BUILD_ERROR] > 0

    @property
    def is_withheld(self) -> bool:
        """Whether it never ran, and not by accident."""
        return not self.attempts and bool(self.left_out or self.own_errors or _NOT_RUN & self.tally.outcomes.keys())

    @property
    def is_wrong(self) -> bool:
        """Code that only breaks a limit on a measure still computes the right thing."""
        rules = {places[0].get("rule") for places in self.findings.values()}
        return self.tally.hits > 0 and rules != {"limit"}

    def excuse(self) -> str:
        """Why it did not run, to follow "the baseline" or "the candidate"."""
        if self.obstacle is None:
            return "does not have this test" if self.left_out else "broke off before this test"
        verb = {Outcome.SKIP: "skips it", Outcome.BUILD_ERROR: "does not build"}.get(self.obstacle.outcome)
        why = self.obstacle.message.strip().partition("\n")[0]
        return (verb or "cannot run it") + (f": {why}" if why else "")

    def summary(self) -> SideSummary:
        return SideSummary(
            rate=self.counter.rate(fixed=False),
            verdict=self.tally.verdict if self.tally.outcomes else None,
            attempts=self.attempts,
            seconds=self.seconds,
            outcomes={str(outcome): count for outcome, count in self.tally.outcomes.items()},
            signatures=dict(self.signatures.most_common()),
            warnings=tuple(self.counter.warnings()),
        )

    def _note_hit(self, result: Result, number: int) -> None:
        self.signatures[result.signature] += 1
        self.examples.setdefault(result.signature, Example(result.message, number))
        by_key = defaultdict(list)
        for finding in result.evidence.get("findings", ()):
            if not finding.get("waived"):
                by_key[finding["key"]].append(finding)
        self.findings.update(by_key)
        self.unknown = result.evidence.get("unknown", [])
