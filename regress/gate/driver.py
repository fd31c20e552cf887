"""Runs a gate in a session: builds both sides, leaves out identical code, and executes the policy."""

from collections.abc import Sequence

from msgspec.structs import replace

from regress.engine.dispatch import Ending
from regress.engine.session import Session
from regress.errors import ExitCode
from regress.flaky.intervals import rate_of
from regress.gate.identity import runs_identically, seems_one_binary
from regress.gate.isa_diffs import with_isa_diff
from regress.gate.policy import GatePolicy
from regress.gate.summary import BASELINE, CANDIDATE, Kind, Row, SideSummary, Summary, Terms, accepted
from regress.model import Case, Job, JobKey, Launch, Record, Toolchain

_STOPS = {
    Ending.DONE: ("", None),
    Ending.BUDGET: ("the budget ran out", None),
    Ending.INTERRUPTED: ("it was interrupted", ExitCode.INTERRUPTED),
    Ending.NO_DEVICE: ("no device was left", ExitCode.BROKEN),
}


class Contender(Record):
    name: str
    cases: Sequence[Case]  # Each is compared with the other side's case in the same position.
    toolchain: Toolchain


def run_gate(session: Session, baseline: Contender, candidate: Contender, terms: Terms) -> Summary:
    """The caller finishes the session, with the report that it makes of the summary."""
    pairs = list(
        zip(
            session.plan(baseline.cases, baseline.toolchain, BASELINE),
            session.plan(candidate.cases, candidate.toolchain, CANDIDATE),
            strict=True,
        )
    )
    # The limit on runs is left out, so that an inconclusive gate can be resumed with a higher one.
    session.begin(
        {
            "cases": (baseline.cases, candidate.cases),
            "baseline": baseline.toolchain.digest,
            "candidate": candidate.toolchain.digest,
            "tolerance": terms.tolerance,
            "metric threshold": terms.metric_threshold,
        }
    )
    identical = [pair for pair in pairs if runs_identically(*pair)]
    differing, unsteady = _calibrated(session, [pair for pair in pairs if not runs_identically(*pair)])
    policy = GatePolicy(differing, terms, session.seed)
    stopped, stop_code = _STOPS[session.execute([job for pair in differing for job in pair], policy)]
    rows = [with_isa_diff(_with_attempt_id(session, _with_standard(row, unsteady))) for row in policy.rows()]
    rows += map(_identical_row, identical)
    order = list(Kind)
    rows.sort(key=lambda row: (not row.suspect, order.index(row.ruling.kind), row.ruling.exit_code is None))
    return Summary(
        baseline.name,
        candidate.name,
        terms,
        rows,
        session.run,
        session.seed,
        stopped,
        stop_code,
        _one_binary_warnings(pairs),
        session.machine_faults,
    )


def _one_binary_warnings(pairs: list[tuple[Job, Job]]) -> tuple[str, ...]:
    cases = [candidate.request.case.id for baseline, candidate in pairs if seems_one_binary(baseline, candidate)]
    if not cases:
        return ()
    names = cases[0] + (f" and {len(cases) - 1:,} more" if cases[1:] else "")
    return (
        f"both sides run the same binary in {names}, unless the command itself reads $REGRESS_CC or "
        "$REGRESS_TOOLCHAIN. To compare compilers, give the case a `build` step that writes to $REGRESS_BUILD_DIR",
    )


def _calibrated(session: Session, pairs: list[tuple[Job, Job]]) -> tuple[list[tuple[Job, Job]], set[JobKey]]:
    """A steady miscompile agrees with itself, so outputs without a reference are the baseline's.

    Also returns the baseline's jobs that had no steady output to give.
    """
    calibrated, unsteady = [], set()
    befores = session.calibrate([baseline for baseline, _ in pairs])
    for before, (baseline, candidate) in zip(befores, pairs, strict=True):
        (after,) = session.calibrate([candidate], like=_as_model(before, candidate))
        if before.settled and (models := _as_model(after, baseline)):
            # The baseline has no steady output. Against the candidate's, it at least has a hit rate.
            (before,) = session.calibrate([baseline], like=models)
            unsteady.add(baseline.key)
        calibrated.append((before, after))
    return calibrated, unsteady


def _with_standard(row: Row, unsteady: set[JobKey]) -> Row:
    """Without a reference, a hit is only a difference, and the reader must know from what."""
    if row.jobs is None or not (row.baseline.rate.hits or row.candidate.rate.hits):
        return row
    for name, job in zip((BASELINE, CANDIDATE), row.jobs, strict=True):
        if job.settled and job.settled.hits:  # It has no steady output, so it was not run and has no rate.
            row = replace(row, **{name: replace(getattr(row, name), rate=rate_of(0, 0, fixed=False), attempts=0)})
    assert row.jobs is not None
    if "calibration" not in row.jobs[1].request.blobs:
        return row
    if row.jobs[0].key in unsteady:
        standard = "the candidate's usual one (the baseline has none)"
    elif _as_model(*row.jobs):
        standard = "the baseline's usual one"
    else:
        standard = "its own side's usual one"
    note = f"it has no reference, so a wrong output is one that differs from {standard}, which may itself be wrong"
    return replace(row, notes=(*row.notes, note))


def _as_model(job: Job, other: Job) -> list[Job]:
    """The job under the other's name, if it has steady outputs and both compute the same thing."""
    ours, theirs = job.request.case.body, other.request.case.body
    if not (isinstance(ours, Launch) and isinstance(theirs, Launch) and ours.args == theirs.args):
        return []
    return [] if job.settled else [replace(job, request=replace(job.request, case=other.request.case))]


def _with_attempt_id(session: Session, row: Row) -> Row:
    if row.example is None or row.jobs is None:
        return row
    attempt = session.attempt_id(row.jobs[1].key, row.example.number, row.test)
    return replace(row, example=replace(row.example, attempt=attempt))


def _identical_row(pair: tuple[Job, Job]) -> Row:
    reason = "identical code, so it was not run: it is no worse, but is not known to pass"
    not_run = SideSummary(rate_of(0, 0, fixed=False))
    ruling = accepted("unchanged", Kind.UNCHANGED, reason)
    return Row(pair[1].request.case.id, "", ruling, not_run, not_run, identical_code=True, jobs=pair)
