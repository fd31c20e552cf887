"""The options of a gate, and what it found. A summary has the shape of the JSON, so a stored report loads into it."""

from enum import StrEnum
from typing import Any, Literal

import msgspec

from regress.errors import ExitCode, gravest
from regress.flaky.conditions import Explanation
from regress.flaky.intervals import IntervalMethod, Rate, percent
from regress.isa.findings import Finding
from regress.model import Record, Verdict

BASELINE, CANDIDATE = "baseline", "candidate"

Change = Literal["regressed", "improved", "unchanged", "inconclusive"]
MetricStatus = Literal["worse", "cost_of_correctness", "better", "within_threshold", "undecided", "not_gated"]

_FIX_EXIT_CODES = {
    None: ExitCode.OK,
    "fixed": ExitCode.OK,
    "not_fixed": ExitCode.FINDING,
    "not_shown": ExitCode.NO_ANSWER,
}


class GateOptions(Record):
    tolerance: float = 0.10  # The rise in a hit rate that must be excluded.
    max_runs: int = 1000  # On each side, for each case.
    metric_threshold: float = 0.05  # For a metric whose suite gives none.
    shards: int = 1  # The shards of one gate share its chance of a false alarm.
    expect_fixed: bool = False


class Kind(StrEnum):
    """The kinds of change, in the order in which a report lists them."""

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


class EarlyStop(StrEnum):
    BUDGET = "the budget ran out"
    INTERRUPTED = "it was interrupted"
    NO_DEVICE = "no device was left"


class Decision(Record, omit_defaults=False):
    """What the gate concluded about one test."""

    change: Change
    kind: Kind
    reason: str
    skipped: bool = False  # Both sides skip the test, so it does not affect the gate's decision.
    machine_fault: bool = False  # The test is undecided because the machine failed.

    @property
    def exit_code(self) -> ExitCode:
        if self.change == "inconclusive":
            return ExitCode.BROKEN if self.machine_fault else ExitCode.NO_ANSWER
        return ExitCode.FINDING if self.change == "regressed" else ExitCode.OK


def regressed(kind: Kind, reason: str) -> Decision:
    return Decision("regressed", kind, reason)


def undecided(reason: str, *, skipped: bool = False, machine_fault: bool = False) -> Decision:
    return Decision("inconclusive", Kind.UNDECIDED, reason, skipped, machine_fault)


def points(rise: float) -> str:
    number = percent(rise).removesuffix("%")
    return "1 point" if number == "1" else f"{number} points"


class SideSummary(Record, omit_defaults=False):
    """The results of one test on one side. The defaults describe a side that was not run."""

    runs: int = 0
    hits: int = 0
    interval: tuple[float, float] = (0.0, 1.0)
    interval_method: IntervalMethod = "anytime"
    verdict: Verdict | None = None
    attempts: int = 0  # Fewer than the runs where a program counts trials of its own.
    seconds: float = 0.0
    outcomes: dict[str, int] = msgspec.field(default_factory=dict)
    signatures: dict[str, int] = msgspec.field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    case: str | None = None  # Bare counts have no case, toolchain or runner.
    toolchain: str | None = None
    runner: str | None = None
    simulated: bool = False

    @classmethod
    def of_rate(cls, rate: Rate, **fields: Any) -> "SideSummary":
        return cls(rate.runs, rate.hits, (rate.low, rate.high), rate.method, **fields)

    @property
    def rate(self) -> Rate:
        return Rate(self.hits, self.runs, *self.interval, self.interval_method)


class MetricChange(Record):
    name: str
    baseline: float | None  # The median, or None if that is not finite.
    candidate: float | None
    ratio: float | None  # The median of the pairs' ratios, or None for a change from zero.
    interval: tuple[float, float] | None
    better: Literal["higher", "lower"] | None
    threshold: float
    status: MetricStatus


class Example(Record, omit_defaults=False):
    """One failure of the candidate. Where possible, it has a signature that the baseline lacks."""

    message: str
    number: int = 0  # The attempt's number within its job.
    attempt: int | None = None  # The attempt's id, for `regress show`.


class Row(Decision, kw_only=True):
    """The decision on one case, or on one test inside it, with the evidence."""

    case: str
    test: str = ""
    suite: str = ""
    baseline: SideSummary = SideSummary()
    candidate: SideSummary = SideSummary()
    suspect: bool = False  # It was accepted, but only the candidate hit.
    excluded_rise: float | None = None
    runs_needed: int | None = None  # Further runs on each side, if the rates stay as they are.
    settle_command: str | None = None  # Runs a suspect again, with a finer tolerance.
    static: bool = False
    deterministic: bool = False
    identical_code: bool = False
    metrics: tuple[MetricChange, ...] = ()
    new_findings: tuple[Finding, ...] = ()
    fixed_findings: tuple[Finding, ...] = ()
    example: Example | None = None
    notes: tuple[str, ...] = ()
    isa_diff: str = ""

    @property
    def name(self) -> str:
        return f"{self.case} {self.test}".rstrip()

    def with_note(self, note: str) -> "Row":
        return msgspec.structs.replace(self, notes=(*self.notes, note))


class Conditions(Record):
    """The params that separate the regressed cases of one `[[cases]]` table from its other cases."""

    table: str
    explanations: list[Explanation]


class GateSummary(Record, omit_defaults=False):
    """`msgspec.convert(report, GateSummary)` loads the stored report of any release."""

    baseline: str
    candidate: str
    results: list[Row]
    tolerance: float = GateOptions().tolerance
    max_runs: int = GateOptions().max_runs
    run: int | None = None  # Bare counts are not stored, and so have no run and no seed.
    seed: int | None = None
    stopped: EarlyStop | None = None
    conditions: tuple[Conditions, ...] = ()
    warnings: tuple[str, ...] = ()
    bisect_command: str | None = None  # Follows the first regression.
    machine_faults: int = 0  # They do not change the decision, but they do change the exit code.
    commit: str | None = None  # These three are the fields of `regress.db.origin.Origin`.
    dirty: bool | None = None
    ci_url: str | None = None
    expect_fixed: bool = False

    @property
    def exit_code(self) -> ExitCode:
        if self.stopped is EarlyStop.INTERRUPTED:
            return ExitCode.INTERRUPTED
        is_broken = self.machine_faults or self.stopped is EarlyStop.NO_DEVICE
        codes = [self._exit_code_of_rows, ExitCode.BROKEN if is_broken else ExitCode.OK]
        return gravest([*codes, _FIX_EXIT_CODES[self.fix]])

    @property
    def fix(self) -> Literal["fixed", "not_fixed", "not_shown"] | None:
        """The answer to `--expect fixed`."""
        if not self.expect_fixed:
            return None
        if self.decision == "reject" or any(row.candidate.hits for row in self.results):
            return "not_fixed"
        failed_before = [row for row in self.results if row.baseline.hits or row.kind is Kind.FIXED]
        is_shown = self.decision == "accept" and all(row.kind is Kind.FIXED for row in failed_before)
        return "fixed" if failed_before and is_shown else "not_shown"

    @property
    def decision(self) -> Literal["accept", "reject", "inconclusive"]:
        if self._exit_code_of_rows is ExitCode.FINDING:
            return "reject"
        is_accepted = self._exit_code_of_rows is ExitCode.OK and self.stopped in (None, EarlyStop.BUDGET)
        return "accept" if is_accepted else "inconclusive"

    @property
    def _exit_code_of_rows(self) -> ExitCode:
        return gravest(row.exit_code for row in self.results if not row.skipped)

    def as_json(self) -> dict[str, Any]:
        data = {"decision": self.decision, "fix": self.fix, **msgspec.to_builtins(self)}
        for row in data["results"]:
            if not row["test"]:
                del row["test"]
        return data
