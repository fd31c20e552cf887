"""What a run found: a row for each case, toolchain and inner test."""

from collections import defaultdict
from collections.abc import Callable
from typing import Literal

from regress.db.origin import Origin
from regress.engine.policy import StopReason
from regress.errors import ExitCode, gravest
from regress.flaky.conditions import Explanation, explain
from regress.flaky.fisher import Count
from regress.flaky.intervals import Rate
from regress.model import HITS, Job, JobKey, KnownFailure, Outcome, Record, Result, Verdict
from regress.rates.evidence import JobEvidence, TestEvidence
from regress.rates.expectations import excuses, has_expired, is_quarantine, known_failures
from regress.rates.stopping import RepeatPolicy, StoppingRule
from regress.suite.subsets import unmatched_patterns

_AttemptId = Callable[[JobKey, int, str], int | None]

ENDS_THE_PROGRAM = "it ends its program in every run, so no later test ran; leave it out with the program's filter"
# ctest and lit give each test a process of its own, and JUnit XML is written after the last test.
_OUTLIVE_A_CRASH = frozenset({"ctest", "lit", "junit"})

AlertKind = Literal[
    "new_failure", "new_signature", "rate_rose", "expired", "no_build", "error", "machine_fault", "unfinished"
]


class Example(Record):
    """The first of `count` results with the same signature."""

    result: Result
    count: int
    attempt: int | None  # Its id, for `regress show`.


class Alert(Record, omit_defaults=False):
    """Why `--only-new` is red for a case, or for a test inside it."""

    kind: AlertKind
    case: str
    test: str
    toolchain: str
    simulated: bool
    now: Count
    before: Count  # In the earlier runs, since the rate last changed.
    signature: str
    attempt: int | None  # For `regress show`.
    ticket: str = ""
    commits: tuple[str, str] | None = None  # The project's commit in the run before, and in this one.

    @property
    def exit_code(self) -> ExitCode:
        if self.kind in ("error", "unfinished"):
            return ExitCode.NO_ANSWER
        return ExitCode.BROKEN if self.kind == "machine_fault" else ExitCode.FINDING


class StoppedTest(Record, omit_defaults=False):
    """A case, or a test inside it, that ran in the run before and not in this one."""

    case: str
    test: str
    toolchain: str
    skipped: bool  # Otherwise the program's output does not name it.
    reason: str


class News(Record):
    """What `--only-new` finds in runs that were merged from other databases."""

    alerts: list[Alert]
    stopped: list[StoppedTest]


class Row(Record):
    job: Job
    test: str
    rate: Rate
    attempts: int  # Fewer than the runs of `rate` where a program counts trials of its own.
    verdict: Verdict
    outcomes: dict[Outcome, int]
    exit_code: ExitCode
    exit_code_if_known: ExitCode  # What it would be if every hit were excused.
    entry: KnownFailure | None  # The `xfail` entry that covers the row. It is an expired one only if no other does.
    unexpected_pass: bool  # The entry says that it fails, and the evidence says that it no longer does.
    excused: bool  # It hit, and `xfail` covers every hit.
    complete: bool  # Its stopping rule was met.
    examples: list[Example]
    warnings: list[str]
    metrics: dict[str, tuple[float, float, float]]  # The mean, the lowest and the highest.
    seconds: float
    ends_the_program: bool = False  # In every run, so the tests after it never ran.
    alert: Alert | None = None
    is_shown_fixed: bool = False  # The runs since its last hit exclude its old rate.
    hits_only_in_its_program: bool = False  # It passed under --test, and history shows that it hits without that.

    @property
    def name(self) -> str:
        return f"{self.job.request.case.id} {self.test}".rstrip()

    @property
    def xfail(self) -> str | None:
        return self.entry.reason if self.entry and not self.has_expired else None

    @property
    def has_expired(self) -> bool:
        return self.entry is not None and has_expired(self.entry)


class Conditions(Record):
    """What separates the failing cases of one `[[cases]]` table from its passing ones."""

    table: str
    toolchain: str
    explanations: list[Explanation]


class RunSummary(Record):
    run: int
    seed: int
    database: str
    rule: StoppingRule
    stop_reason: StopReason
    rows: list[Row]
    readers: list[str]
    origin: Origin = Origin()
    only_new: bool = False  # The hits that history knows do not count towards the exit code.
    earlier_runs: tuple[int, ...] = ()  # For an import: the runs that hold those of its files that were stored before.
    stopped: tuple[StoppedTest, ...] = ()  # Known only under `only_new`.

    @property
    def exit_code(self) -> ExitCode:
        codes = [row.exit_code for row in self.rows if row.verdict is not Verdict.SKIP]
        ended = {StopReason.INTERRUPTED: [ExitCode.INTERRUPTED], StopReason.NO_DEVICE: [ExitCode.BROKEN]}
        if self.unmatched_tests:
            codes.append(ExitCode.NO_ANSWER)
        return gravest(codes + ended.get(self.stop_reason, []))

    @property
    def unmatched_tests(self) -> list[str]:
        return unmatched_patterns((row.job.request.case for row in self.rows), {row.test for row in self.rows})

    @property
    def alerts(self) -> list[Alert]:
        return [row.alert for row in self.rows if row.alert]

    @property
    def conditions(self) -> list[Conditions]:
        tables: defaultdict[tuple[str, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for row in self.rows:
            case = row.job.request.case
            if row.rate.runs and case.params:
                tables[f"{case.suite}::{case.name}", row.job.side][case.id].append(row)
        found = []
        for (table, side), cases in tables.items():
            signatures = [(rows[0].job.request.case.params, _commonest_signature(rows)) for rows in cases.values()]
            if len({signature is None for _, signature in signatures}) == 2:
                found.append(Conditions(table, side, explain(signatures)))
        return found


def _commonest_signature(rows: list[Row]) -> str | None:
    hits = [example for row in rows for example in row.examples if example.result.outcome in HITS]
    return max(hits, key=lambda example: example.count).result.signature if hits else None


def rows_of(policy: RepeatPolicy, attempt_id: _AttemptId) -> list[Row]:
    return [_row(job, *named, policy, attempt_id) for job in policy.evidence for named in job.tests.items()]


def _row(of_job: JobEvidence, test: str, evidence: TestEvidence, policy: RepeatPolicy, attempt_id: _AttemptId) -> Row:
    job, tally = of_job.job, evidence.tally
    groups = sorted(evidence.groups.values(), key=lambda group: -group.count)
    hits = [group for group in groups if group.result.outcome in HITS]
    case = job.request.case
    known = sorted(known_failures(case, job.request.toolchain, test), key=has_expired)
    # If there were too many signatures to keep, only an xfail that names no signature covers them all.
    all_seen = sum(group.count for group in hits) == sum(tally.outcomes[outcome] for outcome in HITS)
    excusing = [each for each in known if (all_seen or not each.signature) and not has_expired(each)]
    excused = bool(hits) and all(any(excuses(each, group.result) for each in excusing) for group in hits)
    complete = policy.is_met(job.key)
    entry = next((each for each in excusing if hits and excuses(each, hits[0].result)), known[0] if known else None)
    if entry and not entry.test and not hits and of_job.hits:
        entry = None  # One passing test inside a binary that is known to fail is no surprise.
    warnings = [*evidence.counter.warnings(), *_reference_warnings(job, evidence), *_sim_warnings(of_job, evidence)]
    ends_the_program = bool(hits and test) and _always_ends_the_program(of_job, test)
    if excused and entry and entry.test and ends_the_program:
        complete = False
        warnings.append(ENDS_THE_PROGRAM)
    expects_a_hit = entry is not None and (case.deterministic or not is_quarantine(entry))
    return Row(
        job=job,
        test=test,
        rate=evidence.counter.rate(fixed=policy.count_was_fixed(job.key)),
        attempts=evidence.counter.attempts,
        verdict=tally.verdict,
        outcomes=dict(+tally.outcomes),
        exit_code=_exit_code(evidence, excused and policy.rule.rule_out is None, complete),
        exit_code_if_known=_exit_code(evidence, True, complete and not ends_the_program),
        ends_the_program=ends_the_program,
        entry=entry,
        unexpected_pass=expects_a_hit and tally.verdict is Verdict.PASS,
        excused=excused,
        complete=complete,
        examples=[Example(each.result, each.count, attempt_id(job.key, each.number, test)) for each in groups],
        warnings=warnings,
        metrics={name: (each.total / each.count, each.low, each.high) for name, each in evidence.metrics.items()},
        seconds=evidence.seconds,
    )


def _reference_warnings(job: Job, evidence: TestEvidence) -> list[str]:
    if "calibration" in job.request.blobs and 2 * evidence.tally.outcomes[Outcome.FAIL] > evidence.tally.runs:
        return ["it has no reference and no majority of its runs agree, so the right output is unknown"]
    return []


def _sim_warnings(of_job: JobEvidence, evidence: TestEvidence) -> list[str]:
    """They qualify a pass. Coverage is known only for the whole job, so its first row has that warning."""
    races = [] if evidence.tally.hits else evidence.races.warnings()
    is_first_row = evidence is next(iter(of_job.tests.values()))
    return races + (of_job.unreached.warnings() if is_first_row and not of_job.hits else [])


def _always_ends_the_program(of_job: JobEvidence, test: str) -> bool:
    evidence = of_job.tests[test]
    outcomes = set(+evidence.tally.outcomes)
    if of_job.job.simulated and "pytest" in of_job.readers and outcomes == {Outcome.CRASH}:
        # A simulated kernel's fault is only an exception, after which pytest goes on and exits as usual.
        statuses = {group.result.evidence.get("exit_status", 0) for group in evidence.groups.values()}
        if statuses <= {0, 1}:
            return False
    is_last = test == next(name for name in reversed(of_job.tests) if name)
    return is_last and outcomes <= {Outcome.CRASH, Outcome.TIMEOUT} and not of_job.readers & _OUTLIVE_A_CRASH


def _exit_code(evidence: TestEvidence, excused: bool, complete: bool) -> ExitCode:
    tally = evidence.tally
    if (tally.hits and not excused) or tally.outcomes[Outcome.BUILD_ERROR]:
        return ExitCode.FINDING
    if evidence.machine_faults:
        return ExitCode.BROKEN
    if tally.outcomes[Outcome.ERROR] or (not complete and tally.verdict is not Verdict.SKIP):
        return ExitCode.NO_ANSWER
    return ExitCode.OK
