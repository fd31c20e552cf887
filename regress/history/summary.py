"""What stands out across all the series: changes, flakes, signatures, conditions and the quarantine."""

import math
from collections import defaultdict
from datetime import date

import msgspec

from regress.flaky.conditions import Explanation, Params, explain
from regress.flaky.intervals import Rate, rate_of
from regress.flaky.signatures import without_assertions
from regress.history.catalog import CommitRange, StoredRun, commit_range
from regress.history.cells import Cell
from regress.history.metric_changes import MetricRegression
from regress.history.quarantine import Status, entries_of
from regress.history.rate_changes import Change
from regress.history.samples import NotRunReason, Sample, SignatureCount
from regress.history.series import Series, SeriesKey
from regress.history.toolchains import ToolchainColumn
from regress.model import KnownFailure, Record
from regress.rates.expectations import known_failures

NEW_SECONDS = 7 * 86_400  # A signature is listed as new for this long.


class CellSummary(Record):
    """The counts of a cell, without its attempts."""

    toolchain: str
    rate: Rate  # The rate of the cell's latest sample.
    not_run: NotRunReason | None
    runs: int  # How many stored runs of a command the cell covers.
    runs_that_hit: int
    since: float
    attempt: int | None  # The latest hit.

    @classmethod
    def of(cls, cell: Cell) -> "CellSummary":
        hits = [attempt for sample in cell.current for attempt in sample.hit_ids]
        attempt = hits[-1] if hits else None
        runs = len(cell.current), cell.runs_that_hit
        return cls(cell.column.label, cell.latest.rate, cell.latest.not_run, *runs, cell.current[0].first, attempt)

    @property
    def text(self) -> str:
        if self.not_run:
            return self.not_run
        count = f"{self.rate.hits}/{self.rate.runs}"
        if self.runs == 1:
            return count
        if not self.runs_that_hit:
            return f"no hit in {self.runs:,} runs"
        runs = f"hit in {self.runs_that_hit:,} of {self.runs:,} runs"
        return f"{runs}, {count} in the latest" if self.rate.runs > 1 else runs


class Onset(Record):
    """When and where something began: what a reader needs to look for its cause."""

    since: float
    last_run: float
    toolchains: tuple[str, str] | None  # The two ends of the range, if they differ.
    commits: CommitRange | None
    ci_url: str | None  # The first CI job that showed it.
    ticket: str

    @classmethod
    def of(
        cls, series: Series, first: Sample, ends: tuple[StoredRun, StoredRun], span: list[ToolchainColumn]
    ) -> "Onset":
        toolchains = (span[0].label, span[-1].label) if span and span[0] is not span[-1] else None
        known = known_failures(series.case, series.newest.latest.job.toolchain, series.key.test)
        ticket = next((each.ticket for each in known if each.ticket), "")
        ci_url = (first.jobs or [first.job])[0].run.ci_url
        return cls(first.first, series.newest.last_run, toolchains, commit_range(*ends), ci_url, ticket)


class ChangeSummary(Record):
    key: SeriesKey
    direction: str
    before: CellSummary
    after: CellSummary
    now: CellSummary
    onset: Onset
    size: float

    @classmethod
    def of(cls, series: Series, change: Change) -> "ChangeSummary":
        before, after = (hits / runs if runs else 1 for hits, runs in (change.before.count, change.after.count))
        span = change.span or [change.before.column, change.after.column]
        onset = Onset.of(series, change.after.current[0], change.ends, span)
        counts = CellSummary.of(change.before), CellSummary.of(change.after), CellSummary.of(series.newest)
        return cls(series.key, change.direction, *counts, onset, abs(after - before))


class MetricSummary(Record):
    key: SeriesKey
    name: str
    before: float
    after: float
    onset: Onset

    @classmethod
    def of(cls, series: Series, found: MetricRegression) -> "MetricSummary":
        good, bad = found.last_good.job, found.first_bad.jobs[0]
        onset = Onset.of(series, found.first_bad, (good.run, bad.run), [good.column, bad.column])
        return cls(series.key, found.name, found.before, found.after, onset)


class NewSignature(Record):
    """A case that was known to fail has begun to fail in another way."""

    key: SeriesKey
    text: str
    since: float
    attempt: int


class Flake(Record):
    key: SeriesKey
    counts: CellSummary
    signature: str
    first: float
    last: float
    score: float  # The lower bound of its rate, so that 1/2 does not outrank 400/1000.


class SignatureSummary(msgspec.Struct):
    """One signature across all cases. Simulated hits are counted apart from other hits with the same text."""

    text: str
    simulated: bool
    first: float
    last: float
    attempt: int
    count: int = 0
    keys: dict[SeriesKey, None] = {}
    current: bool = False  # Some case still has it, on its newest toolchain.


class QuarantineEntry(Record):
    key: SeriesKey
    entry: KnownFailure
    status: Status
    counts: CellSummary


class Conditions(Record):
    table: str
    toolchain: str
    runner: str
    simulated: bool
    explanations: list[Explanation]


class HistorySummary:
    """Collects the summary while the cases are read one at a time: call `add` with each case's series."""

    def __init__(self) -> None:
        self._news: list[ChangeSummary] = []
        self._flakes: list[Flake] = []
        self._signatures: dict[tuple[str, bool], SignatureSummary] = {}
        self._tables: defaultdict[tuple[str, str, str, bool, str], dict[str, tuple[Params, str | None]]]
        self._tables = defaultdict(dict)
        self.newest: dict[SeriesKey, str] = {}  # The digest of the toolchain that gives each series its verdict.
        self.metric_regressions: list[MetricSummary] = []
        self.new_signatures: list[NewSignature] = []
        self._quarantine: list[QuarantineEntry] = []

    def add(self, of_one_case: list[Series]) -> None:
        measured = [series for series in of_one_case if series.cells]
        for series in measured:
            self.newest[series.key] = series.newest.column.toolchain.digest
            if series.news:
                self._news.append(ChangeSummary.of(series, series.news))
            self.metric_regressions += [MetricSummary.of(series, each) for each in series.metric_regressions]
            self.new_signatures += _new_signatures(series)
            self._add_signatures(series)
            self._add_params(series)
            if series.flaky_cell:
                self._add_flake(series, series.flaky_cell)
        self._quarantine += [
            QuarantineEntry(series.key, entry, status, CellSummary.of(series.newest))
            for series, entry, status in entries_of(measured)
        ]

    @property
    def quarantine(self) -> list[QuarantineEntry]:
        """The entries that need a decision come first, and then those that expire soonest."""
        return sorted(self._quarantine, key=lambda each: (each.status == "in force", each.entry.until or date.max))

    @property
    def unexpected_passes(self) -> list[QuarantineEntry]:
        return [each for each in self._quarantine if each.status == "ready to remove"]

    def news(self, direction: str) -> list[ChangeSummary]:
        """The latest day comes first, and within a day the largest change."""
        chosen = (each for each in self._news if each.direction == direction)
        return sorted(chosen, key=lambda each: (-(each.onset.since // 86_400), -each.size))

    @property
    def flakes(self) -> list[Flake]:
        return sorted(self._flakes, key=lambda flake: (flake.key.simulated, -flake.score))

    @property
    def signatures(self) -> list[SignatureSummary]:
        return sorted(self._signatures.values(), key=lambda each: (not each.current, -len(each.keys), -each.count))

    @property
    def conditions(self) -> list[Conditions]:
        return [
            Conditions(table, toolchain, runner, simulated, explain(cases.values()))
            for (table, toolchain, runner, simulated, _), cases in self._tables.items()
            if len({signature is None for _, signature in cases.values()}) == 2
        ]

    def _add_flake(self, series: Series, cell: Cell) -> None:
        seen = [each for other in series.cells for sample in other.samples for each in sample.signatures]
        first, last = min(each.first for each in seen), max(each.last for each in seen)
        score = rate_of(*cell.count, fixed=False).low
        self._flakes.append(
            Flake(series.key, CellSummary.of(cell), commonest_signature(cell) or "", first, last, score)
        )

    def _add_signatures(self, series: Series) -> None:
        simulated = series.key.simulated
        for cell in series.cells:
            for sample in cell.samples:
                for seen in sample.signatures:
                    fresh = SignatureSummary(seen.signature, simulated, seen.first, seen.last, seen.attempt)
                    signature = self._signatures.setdefault((seen.signature, simulated), fresh)
                    signature.count += seen.count
                    signature.keys[series.key] = None
                    signature.first = min(signature.first, seen.first)
                    if seen.last > signature.last:
                        signature.last, signature.attempt = seen.last, seen.attempt
                    signature.current |= cell is series.newest and sample.last >= cell.current[0].last

    def _add_params(self, series: Series) -> None:
        case, key, cell = series.case, series.key, series.newest
        if case.params and cell.latest.runs:
            table = self._tables[f"{case.suite}::{case.name}", cell.column.label, key.runner, key.simulated, key.model]
            if case.id not in table or table[case.id][1] is None:
                table[case.id] = case.params, commonest_signature(cell)


def _new_signatures(series: Series) -> list[NewSignature]:
    with_hits = [sample for cell in series.cells for sample in cell.samples if sample.hits]
    if not with_hits:
        return []
    earliest: dict[str, SignatureCount] = {}
    for seen in sorted((seen for sample in with_hits for seen in sample.signatures), key=lambda seen: seen.first):
        earliest.setdefault(seen.signature, seen)
    # The signatures of the first run that hit are not new: that run is reported as a regression or as a flake.
    first_hit = min(seen.first for seen in earliest.values())
    starts = [job.run.started for sample in with_hits for job in sample.jobs if job.run.started > first_hit]
    since = max(min(starts, default=math.inf), series.newest.last_run - NEW_SECONDS)
    return [
        NewSignature(series.key, text, seen.first, seen.attempt)
        for text, seen in earliest.items()
        # Version 0.1 stored signatures without their assertions, so such a signature covers all its refinements.
        if seen.first >= since and earliest.get(without_assertions(text), seen).first >= since
    ]


def commonest_signature(cell: Cell) -> str | None:
    counts: defaultdict[str, int] = defaultdict(int)
    for sample in cell.current:
        for seen in sample.signatures:
            counts[seen.signature] += seen.count
    return max(counts, key=counts.__getitem__, default=None)
