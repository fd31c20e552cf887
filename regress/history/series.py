"""One case, or one test inside it, on one runner and model of device: its samples across toolchains and time."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

import msgspec
from sqlalchemy import select

from regress.db import schema
from regress.flaky.fisher import Count
from regress.history.catalog import Catalog
from regress.history.changes import last_split
from regress.history.samples import Sample, samples_of
from regress.history.toolchains import Column
from regress.model import Case, Outcome, Record, StaticCheck, Verdict
from regress.suite.selection import selected

RECENT_RUNS = 10  # With no toolchain to go by, a change is news for this many runs.


class Key(Record):
    case: str
    test: str
    runner: str
    simulated: bool
    model: str

    @property
    def name(self) -> str:
        return f"{self.case} {self.test}".rstrip()


class Cell(msgspec.Struct):
    """A series on one toolchain."""

    column: Column
    samples: list[Sample]  # Oldest first.
    current: list[Sample]  # How it stands: a kernel's latest pool, or a command's runs since it last changed.

    @property
    def latest(self) -> Sample:
        return self.current[-1]

    @property
    def count(self) -> Count:
        """Only to test whether there is one rate. It is never shown, as a command's runs are never summed."""
        return sum(each.hits for each in self.current), sum(each.runs for each in self.current)

    @property
    def runs_that_hit(self) -> int:
        return sum(each.hits > 0 for each in self.current)

    @property
    def verdict(self) -> Verdict:
        verdicts = {each.verdict for each in self.current}
        return verdicts.pop() if len(verdicts) == 1 else Verdict.FLAKY

    @property
    def unbuilt(self) -> bool:
        return not self.latest.runs and Outcome.BUILD_ERROR in self.latest.outcomes


class Change(Record):
    direction: Literal["worse", "better", "suspect"]  # A suspect began to hit, but too seldom to be sure.
    before: Cell
    after: Cell
    span: list[Column]  # The toolchains that a bisect should search. Empty for a change on one toolchain.


class Series:
    def __init__(self, key: Key, samples: list[Sample], catalog: Catalog) -> None:
        self.key = key
        self.samples = sorted(samples, key=lambda each: (each.job.aside, each.job.column.rank, each.last))
        newest = max(self.samples, key=lambda each: (not each.job.aside, each.last))
        self.case: Case = catalog.definition(newest.job.definition)
        self.deterministic = self.case.deterministic or isinstance(self.case.body, StaticCheck)

    @cached_property
    def cells(self) -> list[Cell]:
        """In the toolchains' order. Empty where only a bisect or a compare ran it."""
        by_rank: defaultdict[int, list[Sample]] = defaultdict(list)
        for sample in self.samples:
            if not sample.job.aside:
                by_rank[sample.job.column.rank].append(sample)
        return [Cell(each[0].job.column, each, self._current(each)) for each in by_rank.values()]

    @cached_property
    def newest(self) -> Cell:
        """On the newest toolchain; or on none, if that is how it was last run."""
        *earlier, last = self.cells
        if earlier and last.column.is_none and last.latest.last < max(each.latest.last for each in earlier):
            return earlier[-1]
        return last

    @cached_property
    def change_point(self) -> Change | None:
        """The latest change across toolchains, or else over time on the newest one."""
        across = self._last_change([cell for cell in self.cells if not cell.column.is_none])
        return across or self._change_in_time(self.newest)

    @cached_property
    def news(self) -> Change | None:
        """What differs from the previous toolchain or, failing that, from the runs before the last few."""
        judged = [
            cell for cell in self.cells if not cell.column.is_none and (cell.latest.runs or cell.unbuilt)
        ]
        pair = judged[-2:] if judged[1:] and not self.newest.column.is_none else []
        if change := self._last_change(pair):
            return change
        # Two toolchains alone can be too little evidence where the clean ones before them are enough.
        change = self.change_point
        if change and change.span and pair and change.after is pair[1]:
            return change
        if (change := self._change_in_time(self.newest)) and len(change.after.samples) <= RECENT_RUNS:
            return change
        if pair and pair[1].runs_that_hit and not any(cell.runs_that_hit for cell in judged[:-1]):
            return Change("suspect", pair[0], pair[1], [cell.column for cell in pair])
        return None

    def _current(self, samples: list[Sample]) -> list[Sample]:
        if len(samples) == 1 or Outcome.BUILD_ERROR in samples[-1].outcomes:
            return samples[-1:]
        counted = [each for each in samples if each.runs]
        if not counted or counted[-1].job.pool:
            return (counted or samples)[-1:]
        split = last_split([(each.hits, each.runs) for each in counted], deterministic=self.deterministic)
        return counted[split.at :] if split else counted

    def _change_in_time(self, cell: Cell) -> Change | None:
        if len(cell.samples) < 2:
            return None
        change = self._last_change([Cell(cell.column, [each], [each]) for each in cell.samples])
        if change is None or change.before.unbuilt or change.after.unbuilt:
            return change and Change(change.direction, change.before, change.after, [])
        counted = [each for each in cell.samples if each.runs]
        split = last_split([(each.hits, each.runs) for each in counted], deterministic=self.deterministic)
        assert split is not None
        before, after = counted[split.start : split.at], counted[split.at :]
        if after[-1].job.pool:
            return Change(change.direction, change.before, change.after, [])
        return Change(
            change.direction, Cell(cell.column, before, before), Cell(cell.column, after, after), []
        )

    def _last_change(self, cells: Sequence[Cell]) -> Change | None:
        cells = [cell for cell in cells if cell.latest.runs or cell.unbuilt]
        if len(cells) < 2:
            return None
        before, after = cells[-2:]
        if after.unbuilt != before.unbuilt and (after.unbuilt or not after.runs_that_hit):
            return Change(
                "worse" if after.unbuilt else "better", before, after, [before.column, after.column]
            )
        cells = [cell for cell in cells if cell.latest.runs]
        split = last_split([cell.count for cell in cells], deterministic=self.deterministic)
        if split is None:
            return None
        span = [cell.column for cell in cells[split.low : split.high + 1]]
        return Change("worse" if split.worse else "better", cells[split.at - 1], cells[split.at], span)


def all_series(catalog: Catalog, expression: str | None = None) -> Iterator[list[Series]]:
    """The series of one case after another, so that only one case's attempts are in memory at a time."""
    wanted = _wanted(catalog, expression)
    for case in sorted(catalog.jobs if wanted is None else {case for case, _ in wanted}, key=_natural):
        by_key: defaultdict[Key, list[Sample]] = defaultdict(list)
        for sample in samples_of(catalog, case):
            if wanted is None or (case, sample.test) in wanted:
                by_key[Key(case, sample.test, sample.job.runner, sample.job.simulated, sample.model)].append(
                    sample
                )
        _place_unrun(by_key)
        keys = sorted(by_key, key=lambda key: (_natural(key.test), key.simulated, key.runner, key.model))
        yield [Series(key, by_key[key], catalog) for key in keys if not all(s.implied for s in by_key[key])]


def _place_unrun(by_key: dict[Key, list[Sample]]) -> None:
    """A build error or a skip reached no device, but belongs beside the same case's runs on one."""
    for key in [key for key in by_key if not key.model and not key.test]:
        homes = [other for other in by_key if other.model and not other.test and other.runner == key.runner]
        if homes and not any(sample.runs for sample in by_key[key]):
            by_key[max(homes, key=lambda home: max(each.last for each in by_key[home]))] += by_key.pop(key)


def _wanted(catalog: Catalog, expression: str | None) -> set[tuple[str, str]] | None:
    """`-k` sees an inner test as its case's id, a space and its own name."""
    if expression is None:
        return None
    tests = (
        select(schema.cases.c.name, schema.attempts.c.test)
        .select_from(schema.cases.join(schema.jobs).join(schema.attempts))
        .where(schema.cases.c.kind == "command")
        .distinct()
    )
    pairs = {(case, "") for case in catalog.jobs} | set(catalog.connection.execute(tests).tuples())
    if expression in catalog.jobs:
        return {pair for pair in pairs if pair[0] == expression}
    names = selected(expression, {" ".join(pair).rstrip() for pair in pairs})
    return {pair for pair in pairs if " ".join(pair).rstrip() in names}


def _natural(name: str) -> list[tuple[int, str]]:
    """`size=16` comes after `size=2`."""
    return [(len(part) * (at % 2), part) for at, part in enumerate(re.split(r"(\d+)", name))]
