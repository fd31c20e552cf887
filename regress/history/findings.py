"""What stands out across all the series: changes, flakes, signatures, conditions and stale `xfail`s."""

from collections import defaultdict

import msgspec

from regress.flaky.conditions import Explanation, Params, explain
from regress.flaky.intervals import Rate, rate_of
from regress.history.samples import Obstacle
from regress.history.series import Cell, Change, Key, Series
from regress.model import Record, Verdict
from regress.rates.expectations import known_failures


class Standing(Record):
    """A cell, without its attempts."""

    toolchain: str
    rate: Rate  # Of its latest sample.
    obstacle: Obstacle | None
    runs: int  # A command's stored runs, and those of them with a hit.
    runs_that_hit: int
    since: float
    attempt: int | None  # The latest hit.

    @classmethod
    def of(cls, cell: Cell) -> "Standing":
        hits = [attempt for sample in cell.current for attempt in sample.hit_ids]
        attempt = hits[-1] if hits else None
        runs = len(cell.current), cell.runs_that_hit
        return cls(cell.column.label, cell.latest.rate, cell.latest.obstacle, *runs, cell.current[0].first, attempt)


class News(Record):
    key: Key
    direction: str
    before: Standing
    after: Standing
    rank: int  # Of the later toolchain.
    size: float

    @classmethod
    def of(cls, key: Key, change: Change) -> "News":
        before, after = (hits / runs if runs else 1 for hits, runs in (change.before.count, change.after.count))
        standings = Standing.of(change.before), Standing.of(change.after)
        rank = -1 if change.after.column.is_none else change.after.column.rank
        return cls(key, change.direction, *standings, rank, abs(after - before))


class Flake(Record):
    key: Key
    standing: Standing
    signature: str
    first: float
    last: float
    score: float  # The lower bound of its rate, so that 1/2 does not outrank 400/1000.


class Signature(msgspec.Struct):
    """Simulated hits are counted apart from any others with the same text."""

    text: str
    simulated: bool
    first: float
    last: float
    attempt: int
    count: int = 0
    keys: dict[Key, None] = {}
    current: bool = False  # Some case still has it, on its newest toolchain.


class StaleXfail(Record):
    key: Key
    reason: str
    standing: Standing


class Conditions(Record):
    table: str
    toolchain: str
    runner: str
    simulated: bool
    explanations: list[Explanation]


class Findings:
    """Give it each case's series in turn."""

    def __init__(self) -> None:
        self._news: list[News] = []
        self._flakes: list[Flake] = []
        self._signatures: dict[tuple[str, bool], Signature] = {}
        self._tables: defaultdict[tuple[str, str, str, bool, str], dict[str, tuple[Params, str | None]]]
        self._tables = defaultdict(dict)
        self.stale_xfails: list[StaleXfail] = []

    def add(self, of_one_case: list[Series]) -> None:
        standing = [series for series in of_one_case if series.cells]
        hitting = {(each.key.runner, each.key.model) for each in standing if each.newest.runs_that_hit}
        for series in standing:
            if series.news:
                self._news.append(News.of(series.key, series.news))
            self._add_signatures(series)
            self._add_params(series)
            if series.unsteady:
                self._add_flake(series, series.unsteady)
            # One passing test inside a binary that is known to fail is no surprise.
            place = series.key.runner, series.key.model
            known = known_failures(series.case, series.newest.latest.job.toolchain)
            if known and place not in hitting and series.verdict is Verdict.PASS:
                hitting.add(place)
                self.stale_xfails.append(StaleXfail(series.key, known[0].reason, Standing.of(series.newest)))

    def news(self, direction: str) -> list[News]:
        chosen = (each for each in self._news if each.direction == direction)
        return sorted(chosen, key=lambda each: (-each.rank, -each.size))

    @property
    def flakes(self) -> list[Flake]:
        return sorted(self._flakes, key=lambda flake: (flake.key.simulated, -flake.score))

    @property
    def signatures(self) -> list[Signature]:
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
        self._flakes.append(Flake(series.key, Standing.of(cell), commonest_signature(cell) or "", first, last, score))

    def _add_signatures(self, series: Series) -> None:
        simulated = series.key.simulated
        for cell in series.cells:
            for sample in cell.samples:
                for seen in sample.signatures:
                    fresh = Signature(seen.signature, simulated, seen.first, seen.last, seen.attempt)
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
