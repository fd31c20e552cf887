"""Runs a gate in a session: builds both sides, leaves out identical code, and executes the policy."""

from collections.abc import Callable, Sequence

from msgspec.structs import asdict, replace

from regress.engine.policy import StopReason
from regress.engine.session import Session
from regress.gate.follow_up import bisect_command, conditions_of_regressions, options_to_confirm
from regress.gate.identity import runs_identically, same_binary_warnings
from regress.gate.isa_diffs import with_isa_diff
from regress.gate.policy import GatePolicy
from regress.gate.side import SideCounts
from regress.gate.summary import BASELINE, CANDIDATE, EarlyStop, GateOptions, GateSummary, Kind, Row
from regress.model import Case, Job, Launch, Record, Toolchain
from regress.suite.subsets import unmatched_patterns

_EARLY_STOPS = {
    StopReason.BUDGET: EarlyStop.BUDGET,
    StopReason.INTERRUPTED: EarlyStop.INTERRUPTED,
    StopReason.NO_DEVICE: EarlyStop.NO_DEVICE,
}


class GateSide(Record):
    name: str
    cases: Sequence[Case]  # Each is compared with the other side's case in the same position.
    toolchain: Toolchain


def run_gate(
    session: Session,
    baseline: GateSide,
    candidate: GateSide,
    options: GateOptions,
    rerun_command: Callable[[Row, GateOptions], str] | None = None,
) -> GateSummary:
    """`rerun_command` writes the command that runs one row again. The caller finishes the session."""
    baseline_jobs = session.plan(baseline.cases, baseline.toolchain, BASELINE)
    pairs = list(zip(baseline_jobs, session.plan(candidate.cases, candidate.toolchain, CANDIDATE), strict=True))
    # The limit on runs is left out, so that an inconclusive gate can be resumed with a higher one.
    session.begin(
        {
            "cases": (baseline.cases, candidate.cases),
            "baseline": baseline.toolchain.digest,
            "candidate": candidate.toolchain.digest,
            "tolerance": options.tolerance,
            "metric threshold": options.metric_threshold,
        }
        | ({"--expect": "fixed"} if options.expect_fixed else {})
    )
    differing, reference_notes = _calibrate(session, [pair for pair in pairs if not runs_identically(*pair)])
    policy = GatePolicy(differing, options, session.seed)
    stop_reason = session.execute([job for pair in differing for job in pair], policy)

    pair_of = {pair[1].request.case.id: pair for pair in pairs}
    rows = [_identical_row(*pair) for pair in pairs if runs_identically(*pair)]
    for row in policy.rows():
        if row.case in reference_notes and (row.baseline.hits or row.candidate.hits):
            row = row.with_note(reference_notes[row.case])
        if row.example:
            attempt = session.attempt_id(pair_of[row.case][1].key, row.example.number, row.test)
            row = replace(row, example=replace(row.example, attempt=attempt))
        if row.suspect and rerun_command:
            row = replace(row, settle_command=rerun_command(row, options_to_confirm(row)))
        rows.append(with_isa_diff(row, *pair_of[row.case]))
    kinds = list(Kind)
    rows.sort(key=lambda row: (not row.suspect, kinds.index(row.kind), row.skipped))
    commands = (bisect_command(row, *pair_of[row.case], session.settings.runner) for row in rows)
    bisect = next(filter(None, commands), None)
    for pattern in unmatched_patterns(candidate.cases, {row.test for row in rows}):
        rows.append(
            Row("inconclusive", Kind.UNDECIDED, "no test matches this --test", case=candidate.cases[0].id, test=pattern)
        )
    return GateSummary(
        baseline.name,
        candidate.name,
        rows,
        options.tolerance,
        options.max_runs,
        run=session.run,
        seed=session.seed,
        stopped=_EARLY_STOPS.get(stop_reason),
        conditions=conditions_of_regressions(rows, candidate.cases),
        warnings=same_binary_warnings(pairs),
        bisect_command=bisect,
        expect_fixed=options.expect_fixed,
        machine_faults=session.machine_faults,
        **asdict(session.origin),
    )


def _calibrate(session: Session, pairs: list[tuple[Job, Job]]) -> tuple[list[tuple[Job, Job]], dict[str, str]]:
    """Outputs with no reference must match the baseline's, because a steady miscompile agrees with itself.

    Also returns, for each such case, a note that tells the reader what its outputs were compared with.
    """
    calibrated, notes = [], {}
    befores = session.calibrate([baseline for baseline, _ in pairs])
    for before, (baseline, candidate) in zip(befores, pairs, strict=True):
        models = _as_model(before, candidate)
        (after,) = session.calibrate([candidate], like=models)
        standard = "the baseline's usual one" if models else "its own side's usual one"
        if before.settled and (models := _as_model(after, baseline)):
            # The baseline has no steady output. Compared with the candidate's, it at least has a hit rate.
            (before,) = session.calibrate([baseline], like=models)
            standard = "the candidate's usual one (the baseline has none)"
        if "calibration" in after.request.blobs:
            notes[after.request.case.id] = (
                f"it has no reference, so a wrong output is one that differs from {standard}, which may itself be wrong"
            )
        calibrated.append((before, after))
    return calibrated, notes


def _as_model(job: Job, other: Job) -> list[Job]:
    """The job under the other's name, if it has steady outputs and both compute the same thing."""
    ours, theirs = job.request.case.body, other.request.case.body
    if job.settled or not (isinstance(ours, Launch) and isinstance(theirs, Launch) and ours.args == theirs.args):
        return []
    return [replace(job, request=replace(job.request, case=other.request.case))]


def _identical_row(baseline: Job, candidate: Job) -> Row:
    return Row(
        "unchanged",
        Kind.UNCHANGED,
        "identical code, so it was not run: it is no worse, but is not known to pass",
        case=candidate.request.case.id,
        suite=candidate.request.case.suite,
        baseline=SideCounts(baseline).summary(),
        candidate=SideCounts(candidate).summary(),
        static=candidate.request.case.is_static,
        identical_code=True,
    )
