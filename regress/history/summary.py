"""What stands out across all the series: changes, flakes, signatures, conditions and stale `xfail`s."""

from collections import defaultdict

import msgspec

from regress.flaky.conditions import Explanation, Params, explain
from regress.flaky.intervals import Rate, rate_of
from regress.history.samples import NotRunReason
from regress.history.series import Cell, Change, Series, SeriesKey
from regress.model import Record, Verdict
from regress.rates.expectations import known_failures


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


class ChangeSummary(Record):
    key: SeriesKey
    direction: str
    before: CellSummary
    after: CellSummary
    rank: int  # The rank of the later toolchain.
    size: float

    @classmethod
    def of(cls, key: SeriesKey, change: Change) -> "ChangeSummary":
        before, after = (hits / runs if runs else 1 for hits, runs in (change.before.count, change.after.count))
        sides = CellSummary.of(change.before), CellSummary.of(change.after)
        rank = -1 if change.after.column.is_none else change.after.column.rank
        return cls(key, change.direction, *sides, rank, abs(after - before))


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


class UnexpectedPass(Record):
    key: SeriesKey
    reason: str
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
        self.unexpected_passes: list[UnexpectedPass] = []

    def add(self, of_one_case: list[Series]) -> None:
        measured = [series for series in of_one_case if series.cells]
        hitting = {(each.key.runner, each.key.model) for each in measured if each.newest.runs_that_hit}
        for series in measured:
            if series.news:
                self._news.append(ChangeSummary.of(series.key, series.news))
            self._add_signatures(series)
            self._add_params(series)
            if series.flaky_cell:
                self._add_flake(series, series.flaky_cell)
            # One passing test inside a binary that is known to fail is no surprise.
            place = series.key.runner, series.key.model
            known = known_failures(series.case, series.newest.latest.job.toolchain)
            if known and place not in hitting and series.verdict is Verdict.PASS:
                hitting.add(place)
                self.unexpected_passes.append(
                    UnexpectedPass(series.key, known[0].reason, CellSummary.of(series.newest))
                )

    def news(self, direction: str) -> list[ChangeSummary]:
        chosen = (each for each in self._news if each.direction == direction)
        return sorted(chosen, key=lambda each: (-each.rank, -each.size))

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


def commonest_signature(cell: Cell) -> str | None:
    counts: defaultdict[str, int] = defaultdict(int)
    for sample in cell.current:
        for seen in sample.signatures:
            counts[seen.signature] += seen.count
    return max(counts, key=counts.__getitem__, default=None)
