"""`regress history`: a row for each rate in the database, and what stands out among them."""

from pathlib import Path

from regress.db.database import Database, database_path
from regress.history.catalog import Catalog, StoredReport, StoredRun
from regress.history.commands import SuggestedCommands
from regress.history.quarantine import is_unexpected_pass
from regress.history.samples import Sample, is_excused
from regress.history.series import Series, SeriesKey, all_series
from regress.history.summary import ChangeSummary, HistorySummary
from regress.history.toolchains import DIGEST_IN_LABEL
from regress.model import Outcome, Record, Verdict
from regress.rates.expectations import known_failures

LATEST_REPORTS = 5


class HistoryRow(Record, omit_defaults=False):
    """A pool of a kernel case's runs, or one run of a command. The fields are those of the JSON."""

    case: str
    test: str
    toolchain: str
    toolchain_digest: str
    runner: str
    simulated: bool
    simulator_model: int | None
    device_model: str
    launched: bool
    filtered: bool
    races: bool
    static: bool  # A static check has a result, but no hit rate.
    runs: int
    hits: int
    interval: tuple[float, float]
    verdict: Verdict
    expected: bool
    xfail: str | None
    outcomes: dict[Outcome, int]
    signatures: dict[str, int]
    hit_attempts: list[int]  # The ids of the latest few hits, for `regress show` and `regress replay`.
    run_ids: list[int]
    commit: str | None  # The project's commit in the latest of those runs.
    step: str  # In a row of a bisect or a compare, this is the commit, the pass or the side.
    first: float
    last: float

    @property
    def key(self) -> SeriesKey:
        flags = self.launched, self.filtered, self.races
        return SeriesKey(self.case, self.test, self.runner, self.simulated, self.device_model, *flags)


class LastChange(Record):
    change: ChangeSummary
    bisects: list[str]


class History(Record):
    database: str
    rows: list[HistoryRow]
    summary: HistorySummary
    is_empty: bool  # The database has no runs, and the user selected nothing.
    change_points: list[LastChange]  # The open regressions, and the last change of each case that -k selects.
    reports: list[tuple[StoredRun, StoredReport | None]]  # The latest gates and bisects, if unfiltered.


def read_history(
    db: str | Path | None = None,
    select: str | None = None,
    *,
    toolchain: str | None = None,
    runner: str | None = None,
) -> History:
    """`select` is a `-k` expression. `toolchain` is any of a toolchain's names, or the start of its digest."""
    rows: list[HistoryRow] = []
    summary, changed = HistorySummary(), []
    with Database(database_path(db)) as database, database.reading() as connection:
        catalog = Catalog(connection)
        for of_one_case in all_series(catalog, select):
            chosen = [series for series in of_one_case if runner in (None, series.key.runner)]
            hit = {job.id for series in chosen for each in series.samples if each.hits for job in each.jobs}
            rows += [
                _row(catalog, series, sample, case_hit=sample.job.id in hit)
                for series in chosen
                for sample in series.samples
                if toolchain is None or _has_toolchain(sample, toolchain)
            ]
            if toolchain is None:
                summary.add(chosen)
                changed += _change_points(chosen, SuggestedCommands(database.path), only_open=not select)
        picked = bool(select or toolchain or runner)
        reports = [] if picked else list(catalog.reports(LATEST_REPORTS))
    return History(str(database.path), rows, summary, not (catalog.runs or picked), changed, reports)


def _change_points(chosen: list[Series], commands: SuggestedCommands, *, only_open: bool) -> list[LastChange]:
    return [
        LastChange(ChangeSummary.of(series, change), commands.bisects(series, change))
        for series in chosen
        if series.cells and (change := series.last_change) and (change.direction == "worse" or not only_open)
    ]


def _has_toolchain(sample: Sample, name: str) -> bool:
    column = sample.job.column
    release = f"llvm@{column.toolchain.version}.".startswith(f"{name}.")
    by_digest = len(name) >= DIGEST_IN_LABEL and column.toolchain.digest.startswith(name)  # `22` is no digest.
    return name in (*column.names, column.label) or release or by_digest


def _row(catalog: Catalog, series: Series, sample: Sample, case_hit: bool) -> HistoryRow:
    job, rate, verdict = sample.job, sample.rate, sample.verdict
    known = known_failures(catalog.definition(job.definition), job.toolchain, sample.test)
    xfail = known[0].reason if known and (sample.hits or known[0].test or not case_hit) else None
    if sample.hits:
        expected = is_excused(catalog, sample)
    else:
        expected = verdict is Verdict.SKIP or (
            verdict is Verdict.PASS and not (xfail and is_unexpected_pass(series, sample, known[0]))
        )
    return HistoryRow(
        case=series.key.case,
        test=sample.test,
        toolchain=job.toolchain.name,
        toolchain_digest=job.toolchain.digest,
        runner=job.runner,
        simulated=job.simulated,
        simulator_model=job.simulator_model,
        device_model=series.key.model,
        launched=series.key.launched,
        filtered=series.key.filtered,
        races=series.key.races,
        static=job.is_static,
        runs=rate.runs,
        hits=rate.hits,
        interval=(rate.low, rate.high),
        verdict=verdict,
        expected=expected,
        xfail=xfail,
        outcomes=dict(sample.outcomes),
        signatures={seen.signature: seen.count for seen in sample.signatures},
        hit_attempts=sample.hit_ids,
        run_ids=list(dict.fromkeys(each.run.id for each in sample.jobs)),
        commit=job.run.project_commit,
        step=job.side if job.is_step else "",
        first=sample.first,
        last=sample.last,
    )
