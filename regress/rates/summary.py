"""What a run found: a row for each case, toolchain and inner test."""

from collections import defaultdict
from collections.abc import Callable

from regress.db.origin import Origin
from regress.engine.policy import StopReason
from regress.errors import ExitCode, gravest
from regress.flaky.conditions import Explanation, explain
from regress.flaky.intervals import Rate
from regress.model import HITS, Job, JobKey, Outcome, Record, Result, Verdict
from regress.rates.evidence import JobEvidence, TestEvidence
from regress.rates.expectations import excuses, known_failures
from regress.rates.stopping import RepeatPolicy, StoppingRule

_AttemptId = Callable[[JobKey, int, str], int | None]


class Example(Record):
    """The first of `count` results with the same signature."""

    result: Result
    count: int
    attempt: int | None  # Its id, for `regress show`.


class Row(Record):
    job: Job
    test: str
    rate: Rate
    attempts: int  # Fewer than the runs of `rate` where a program counts trials of its own.
    verdict: Verdict
    outcomes: dict[Outcome, int]
    exit_code: ExitCode
    xfail: str | None  # The reason, where the case is a known failure.
    excused: bool  # It hit, and `xfail` covers every hit.
    complete: bool  # Its stopping rule was met.
    examples: list[Example]
    warnings: list[str]
    metrics: dict[str, tuple[float, float, float]]  # The mean, the lowest and the highest.
    seconds: float

    @property
    def unexpected_pass(self) -> bool:
        return self.xfail is not None and self.verdict is Verdict.PASS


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

    @property
    def exit_code(self) -> ExitCode:
        codes = [row.exit_code for row in self.rows if row.verdict is not Verdict.SKIP]
        ended = {StopReason.INTERRUPTED: [ExitCode.INTERRUPTED], StopReason.NO_DEVICE: [ExitCode.BROKEN]}
        return gravest(codes + ended.get(self.stop_reason, []))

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
    known = known_failures(job.request.case, job.request.toolchain)
    # If there were too many signatures to keep, only an xfail that names no signature covers them all.
    all_seen = sum(group.count for group in hits) == sum(tally.outcomes[outcome] for outcome in HITS)
    excusing = [each for each in known if all_seen or not each.signature]
    excused = bool(hits) and all(any(excuses(each, group.result) for each in excusing) for group in hits)
    complete = policy.is_met(job.key)
    return Row(
        job=job,
        test=test,
        rate=evidence.counter.rate(fixed=policy.count_was_fixed(job.key)),
        attempts=evidence.counter.attempts,
        verdict=tally.verdict,
        outcomes=dict(+tally.outcomes),
        exit_code=_exit_code(evidence, excused and policy.rule.rule_out is None, complete),
        # One passing test inside a binary that is known to fail is no surprise.
        xfail=known[0].reason if known and (hits or not of_job.hits) else None,
        excused=excused,
        complete=complete,
        examples=[Example(each.result, each.count, attempt_id(job.key, each.number, test)) for each in groups],
        warnings=[*evidence.counter.warnings(), *_reference_warnings(job, evidence), *_sim_warnings(of_job, evidence)],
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


def _exit_code(evidence: TestEvidence, excused: bool, complete: bool) -> ExitCode:
    tally = evidence.tally
    if (tally.hits and not excused) or tally.outcomes[Outcome.BUILD_ERROR]:
        return ExitCode.FINDING
    if evidence.machine_faults:
        return ExitCode.BROKEN
    if tally.outcomes[Outcome.ERROR] or (not complete and tally.verdict is not Verdict.SKIP):
        return ExitCode.NO_ANSWER
    return ExitCode.OK
