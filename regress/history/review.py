"""Adds to the summary of a run what only the earlier runs can tell."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec.structs import replace

from regress.db.database import Database
from regress.errors import ExitCode
from regress.flaky.fisher import chance_of_excess, total
from regress.flaky.intervals import ALPHA
from regress.history.alerts import find_alerts, unanswered
from regress.history.catalog import Catalog, StoredJob
from regress.history.counts import Experiment, JobCounts, counts_of, jobs_before
from regress.history.stopped import stopped_tests
from regress.model import JobKey, KnownFailure, Verdict
from regress.rates.expectations import is_shown_fixed
from regress.rates.summary import ENDS_THE_PROGRAM, Alert, News, Row, RunSummary

_RECENT_RUNS = 10  # A test that ran alone is compared with this many runs of its whole program.


def reviewed(summary: RunSummary, *, only_new: bool = False, shards: int = 1) -> RunSummary:
    if not (only_new or any(map(_needs_history, summary.rows))):
        return summary
    with Database(Path(summary.database)) as database, database.reading() as connection:
        catalog = Catalog(connection)
        tonight = {summary.run, *summary.earlier_runs}
        alerts = find_alerts(catalog, tonight, shards) if only_new else {}
        stopped = stopped_tests(catalog, tonight) if only_new else []
        stored = {
            (case, job.side): job for case, jobs in catalog.jobs.items() for job in jobs if job.run.id == summary.run
        }
        by_job: defaultdict[JobKey, list[Row]] = defaultdict(list)
        for row in summary.rows:
            by_job[row.job.key].append(row)
        rows = []
        for key, of_job in by_job.items():
            if (job := stored.get(key)) is not None:
                of_job = _with_history(catalog, key[0], job, of_job)
            rows += [_with_alert(row, alerts) for row in of_job]
    if only_new:
        rows.sort(key=lambda row: (row.alert is None, row.exit_code is ExitCode.OK))
    return replace(summary, rows=rows, only_new=only_new, stopped=tuple(stopped))


def news_of_runs(db: Path, runs: Collection[int]) -> News:
    with Database(db) as database, database.reading() as connection:
        catalog = Catalog(connection)
        alerts = [*filter(None, find_alerts(catalog, runs).values()), *unanswered(catalog, runs)]
        return News(alerts, stopped_tests(catalog, runs))


def _needs_history(row: Row) -> bool:
    return row.verdict is Verdict.PASS and bool(row.entry or row.job.request.case.only_tests)


def _with_alert(row: Row, alerts: Mapping[tuple[JobKey, str], Alert | None]) -> Row:
    if (row.job.key, row.test) not in alerts:
        return row  # A hit is known only if it was compared with the earlier runs.
    alert = alerts[row.job.key, row.test]
    if row.ends_the_program and ENDS_THE_PROGRAM not in row.warnings:
        row = replace(row, warnings=[*row.warnings, ENDS_THE_PROGRAM])
    return replace(row, alert=alert, exit_code=ExitCode.FINDING if alert else row.exit_code_if_known)


def _with_history(catalog: Catalog, case: str, job: StoredJob, rows: list[Row]) -> list[Row]:
    if not (tests := {row.test for row in rows if _needs_history(row)}):
        return rows
    history = counts_of(catalog, [*jobs_before(catalog, case, job, {job.run.id}), job], tests)
    own = {key.test: key for key, counts in history.items() if counts[-1].job is job}
    fixed = {test: is_shown_fixed([each.count for each in history[key]]) for test, key in own.items()}
    # An entry may cover many tests. It can go only when none of them hits, and each one that did is fixed.
    evidence: defaultdict[KnownFailure | None, set[bool | None]] = defaultdict(set)
    for row in rows:
        evidence[row.entry].add(False if row.rate.hits else fixed.get(row.test))
    checked = []
    for row in rows:
        if row.entry and evidence[row.entry] != {None} and not row.job.request.case.deterministic:
            is_fixed = bool(fixed.get(row.test)) and False not in evidence[row.entry]
            row = replace(row, unexpected_pass=is_fixed, is_shown_fixed=is_fixed)
        if job.filtered and row.test in own and (warning := _order_warning(row, history, own[row.test])):
            row = replace(row, warnings=[*row.warnings, warning], hits_only_in_its_program=True)
        checked.append(row)
    return checked


def _order_warning(row: Row, history: dict[Experiment, list[JobCounts]], alone: Experiment) -> str | None:
    hits, runs = total([each.count for each in history.get(alone._replace(filtered=False), [])[-_RECENT_RUNS:]])
    if not hits or chance_of_excess((hits, runs), (0, row.attempts)) > ALPHA:
        return None
    return f"it does not hit alone, but hit in {hits:,} of {runs:,} earlier runs of its whole program"
