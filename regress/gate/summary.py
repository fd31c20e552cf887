"""What a gate is asked, and what it found."""

from enum import StrEnum
from typing import Any, Literal

import msgspec

from regress.errors import ExitCode, gravest
from regress.flaky.intervals import Rate, percent
from regress.model import Job, Record

BASELINE, CANDIDATE = "baseline", "candidate"

Change = Literal["regressed", "improved", "unchanged", "inconclusive"]
Decision = Literal["accept", "reject", "inconclusive"]
MetricStatus = Literal["worse", "cost_of_correctness", "better", "within_threshold", "undecided", "not_gated"]


class Terms(Record):
    tolerance: float = 0.10  # The rise in a hit rate that must be excluded.
    max_runs: int = 1000  # A side, for each case.
    metric_threshold: float = 0.05  # For a metric whose suite gives none.


class Kind(StrEnum):
    """In the order of a report."""

    NO_LONGER_BUILDS = "no_longer_builds"
    NO_LONGER_RUNS = "no_longer_runs"
    NEWLY_FAILING = "newly_failing"
    NEW_FINDING = "new_finding"
    NEW_SIGNATURE = "new_signature"
    FLAKIER = "flakier"
    NEWLY_SKIPPED = "newly_skipped"
    METRIC = "metric"
    UNDECIDED = "undecided"
    FIXED = "fixed"
    KNOWN = "known"
    UNCHANGED = "unchanged"

    @property
    def label(self) -> str:
        return self.replace("_", " ")


class Ruling(Record):
    change: Change
    kind: Kind
    reason: str
    exit_code: ExitCode | None  # None: it was skipped on both sides, and has no say.


def regressed(kind: Kind, reason: str) -> Ruling:
    return Ruling("regressed", kind, reason, ExitCode.FINDING)


def accepted(change: Change, kind: Kind, reason: str) -> Ruling:
    return Ruling(change, kind, reason, ExitCode.OK)


def undecided(reason: str, exit_code: ExitCode | None = ExitCode.NO_ANSWER) -> Ruling:
    return Ruling("inconclusive", Kind.UNDECIDED, reason, exit_code)


def points(rise: float) -> str:
    number = percent(rise).removesuffix("%")
    return "1 point" if number == "1" else f"{number} points"


class SideSummary(Record):
    rate: Rate
    verdict: str | None = None  # None: it was not run.
    attempts: int = 0  # Fewer than the runs where a program counts trials of its own.
    seconds: float = 0.0
    outcomes: dict[str, int] = msgspec.field(default_factory=dict)
    signatures: dict[str, int] = msgspec.field(default_factory=dict)
    warnings: tuple[str, ...] = ()


class MetricChange(msgspec.Struct, frozen=True):
    name: str
    baseline: float | None  # The medians. None where one is not finite.
    candidate: float | None
    ratio: float | None  # The median of the pairs' ratios. None from zero.
    interval: tuple[float, float] | None
    better: Literal["higher", "lower"] | None
    threshold: float
    status: MetricStatus


class Example(Record):
    """The candidate's build error or a hit, with a signature that the baseline lacks if there is one."""

    message: str
    number: int
    attempt: int | None = None  # Its id, for `regress show`.


class Row(Record):
    """One case, or one test inside it."""

    case: str
    test: str
    ruling: Ruling
    baseline: SideSummary
    candidate: SideSummary
    suspect: bool = False
    excluded_rise: float | None = None
    runs_needed: int | None = None  # Further runs a side, if the rates stay as they are.
    deterministic: bool = False
    identical_code: bool = False
    metrics: tuple[MetricChange, ...] = ()
    new_findings: tuple[dict[str, Any], ...] = ()
    fixed_findings: tuple[dict[str, Any], ...] = ()
    example: Example | None = None
    notes: tuple[str, ...] = ()
    jobs: tuple[Job, Job] | None = None  # None for bare counts.
    isa_diff: str = ""

    @property
    def name(self) -> str:
        return f"{self.case} {self.test}".rstrip()


class Summary(Record):
    baseline: str
    candidate: str
    terms: Terms
    rows: list[Row]
    run: int | None = None  # None for bare counts.
    seed: int | None = None
    stopped: str = ""  # Why the run ended before the gate was done.
    stop_code: ExitCode | None = None
    warnings: tuple[str, ...] = ()
    machine_faults: int = 0  # They are no evidence and leave the decision alone, but someone has to hear of them.

    @property
    def exit_code(self) -> ExitCode:
        machine = ExitCode.BROKEN if self.machine_faults else ExitCode.OK
        return gravest([self._rows_code, self.stop_code or ExitCode.OK, machine])

    @property
    def decision(self) -> Decision:
        if self._rows_code is ExitCode.FINDING:
            return "reject"
        return "accept" if self._rows_code is ExitCode.OK and not self.stop_code else "inconclusive"

    @property
    def _rows_code(self) -> ExitCode:
        return gravest(row.ruling.exit_code for row in self.rows if row.ruling.exit_code is not None)
