"""The matrix of the overview, as the compact data that its script draws from."""

from collections import Counter
from typing import Any

from regress.history.series import Cell, Series, SeriesKey
from regress.history.toolchains import ToolchainColumn
from regress.reports.text import one_line

_KINDS = {"isa": "static", "import": "imported", "none": "no runner"}


def kind_of(key: SeriesKey) -> str:
    """What the rates are of, in a word or two."""
    if key.simulated:
        return "simulated" if key.runner == "sim" else f"{key.runner}, simulated"
    return f"{_KINDS.get(key.runner, key.runner)} {key.model}".strip() + (", via a launcher" if key.launched else "")


class Matrix:
    def __init__(self) -> None:
        self.verdicts: Counter[str] = Counter()
        self.excused = 0
        self.has_simulated = False
        self._columns: dict[int, ToolchainColumn] = {}
        self._rows: list[dict[str, Any]] = []

    def add(self, series: Series, page: str, excused: bool) -> None:
        key = series.key
        self.verdicts[series.verdict] += 1
        self.excused += excused
        self.has_simulated |= key.simulated
        self._columns |= {cell.column.rank: cell.column for cell in series.cells}
        self._rows.append(
            {
                "case": one_line(key.case),
                "test": one_line(key.test),
                "page": page,
                "suite": one_line(series.case.suite),
                "verdict": series.verdict,
                "xfail": excused,
                "runner": one_line(kind_of(key)),
                "simulated": key.simulated,
                "arch": one_line(series.case.arch) if series.case.source else "",
                "change": series.news.direction if series.news else "",
                "newest": series.newest.column.rank,
                "cells": {cell.column.rank: _cell(cell) for cell in series.cells},
            }
        )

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
            }
            for column in self.columns
        ]
        return {"columns": columns, "rows": self._rows}


def _cell(cell: Cell) -> str | tuple[int, ...]:
    """The hits and runs, and for a command how many of its runs hit. If nothing ran, the reason."""
    latest = cell.latest
    if latest.not_run:
        return latest.not_run
    if len(cell.current) == 1:
        return latest.hits, latest.runs
    return latest.hits, latest.runs, cell.runs_that_hit, len(cell.current)
