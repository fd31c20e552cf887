"""The matrix of the overview, as the compact data that its script draws from."""

from collections import Counter
from typing import Any

from regress.history.cells import Cell
from regress.history.series import Series, SeriesKey
from regress.history.toolchains import ToolchainColumn
from regress.reports.text import one_line

_KINDS = {"isa": "static", "import": "imported", "none": "no runner", "sim": ""}


def kind_of(key: SeriesKey) -> str:
    """What the rates are of, in a word or two."""
    runner = f"{_KINDS.get(key.runner, key.runner)} {key.model}".strip()
    return ", ".join(filter(None, [runner, *key.notes]))


class Matrix:
    def __init__(self) -> None:
        self.verdicts: Counter[str] = Counter()
        self.excused = 0
        self.has_simulated = False
        self._columns: dict[int, ToolchainColumn] = {}
        self._last_runs: dict[int, float] = {}
        self._rows: list[dict[str, Any]] = []
        self._signatures: dict[str, int] = {}  # Rows refer to signatures by number, as many rows share one.

    def add(self, series: Series, page: str, excused: bool) -> None:
        self.verdicts[series.verdict] += 1
        self.excused += excused
        self.has_simulated |= series.key.simulated
        for cell in series.cells:
            self._columns[cell.column.rank] = cell.column
            self._last_runs[cell.column.rank] = max(self._last_runs.get(cell.column.rank, 0), cell.last_run)
        self._add_row(series, page).update(
            verdict=series.verdict,
            xfail=excused,
            change=series.news.direction if series.news else "",
            newest=series.newest.column.rank,
            cells={cell.column.rank: _cell(cell) for cell in series.cells},
        )

    def add_for_search(self, series: Series, page: str) -> None:
        """A case that only a bisect or a compare ran has no cells, and the page lists it only in a search."""
        self._add_row(series, page).update(searchOnly=True, cells={})

    def _add_row(self, series: Series, page: str) -> dict[str, Any]:
        key = series.key
        texts = {one_line(seen.signature) for sample in series.samples if sample.hits for seen in sample.signatures}
        self._rows.append(
            {
                "case": one_line(key.case),
                "test": one_line(key.test),
                "page": page,
                "suite": one_line(series.case.suite),
                "runner": one_line(kind_of(key)),
                "simulated": key.simulated,
                "arch": one_line(series.case.arch) if series.case.source else "",
                "signatures": [self._signatures.setdefault(text, len(self._signatures)) for text in sorted(texts)],
            }
        )
        return self._rows[-1]

    @property
    def columns(self) -> list[ToolchainColumn]:
        return [self._columns[rank] for rank in sorted(self._columns)]

    @property
    def data(self) -> dict[str, Any]:
        columns = [
            {
                "rank": column.rank,
                "label": "no toolchain" if column.is_none else one_line(column.label),
                "version": one_line(column.toolchain.version),
                "names": [one_line(name) for name in column.names],
                "none": column.is_none,
                "lastRun": self._last_runs[column.rank],
            }
            for column in self.columns
        ]
        return {"columns": columns, "rows": self._rows, "signatures": list(self._signatures)}


def _cell(cell: Cell) -> str | tuple[float, ...]:
    """The hits and runs; for a command, also how many of its runs hit, and their rate. If nothing ran, the reason."""
    latest = cell.latest
    if latest.not_run:
        return latest.not_run
    if len(cell.current) == 1:
        return latest.hits, latest.runs
    rate = sum(each.hits for each in cell.current) / sum(each.runs for each in cell.current)
    return latest.hits, latest.runs, cell.runs_that_hit, len(cell.current), float(f"{rate:.4g}")
