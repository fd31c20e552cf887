"""One case or inner test, on one runner and model of device: its samples across toolchains and time."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise, takewhile
from typing import Literal

import msgspec
from sqlalchemy import select

from regress.db import schema
from regress.flaky.fisher import Count, chance_of_excess
from regress.history.catalog import Catalog
from regress.history.changes import ChangePoint, last_change_point
from regress.history.samples import Sample, samples_by_case
from regress.history.toolchains import ToolchainColumn
from regress.model import Case, Record, StaticCheck, Verdict
from regress.suite.selection import selected

RECENT_RUNS = 10  # With no toolchain to go by, a change is news for this many runs.
IN_USE_SECONDS = 7 * 86_400  # A family of toolchains is retired once a case has gone this long without it.
HINT_ALPHA = 0.005  # Of 200 steady flakes, one may be called a suspect.

Direction = Literal["worse", "better", "suspect"]  # A suspect looks worse, but the runs are too few to be sure.


class SeriesKey(Record):
    case: str
    test: str
    runner: str
    simulated: bool
    model: str
    launched: bool  # Through a toolchain's launcher, which may well be an emulator.

    @property
    def name(self) -> str:
        return f"{self.case} {self.test}".rstrip()


class Cell(msgspec.Struct):
    """A series on one toolchain."""

    column: ToolchainColumn
    samples: list[Sample]  # Oldest first.
    current: list[Sample]  # A kernel's latest pool, or a command's runs since its rate last changed.

    @property
    def latest(self) -> Sample:
        return self.current[-1]

    @property
    def count(self) -> Count:
        """The sum is used only to test for a change. Reports never show a command's runs summed."""
        return sum(each.hits for each in self.current), sum(each.runs for each in self.current)

    @property
    def runs_that_hit(self) -> int:
        return sum(each.hits > 0 for each in self.current)

    @property
    def verdict(self) -> Verdict:
        verdicts = {each.verdict for each in self.current}
        return verdicts.pop() if len(verdicts) == 1 else Verdict.FLAKY


class Change(Record):
    direction: Direction
    before: Cell
    after: Cell
    span: list[ToolchainColumn]  # The toolchains that a bisect should search, if one can help.


class Series:
    def __init__(self, key: SeriesKey, samples: list[Sample], catalog: Catalog) -> None:
        self.key = key
        self.samples = sorted(samples, key=lambda each: (each.job.is_step, each.job.column.rank, each.last))
        newest = max(self.samples, key=lambda each: (not each.job.is_step, each.last))
        self.case: Case = catalog.definition(newest.job.definition)
        self.deterministic = self.case.deterministic or isinstance(self.case.body, StaticCheck)

    @cached_property
    def cells(self) -> list[Cell]:
        """In the toolchains' order. Empty where only a bisect or a compare ran it."""
        by_rank: defaultdict[int, list[Sample]] = defaultdict(list)
        for sample in self.samples:
            if not sample.job.is_step:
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
        """What differs from the previous toolchain, or from the runs before the last few. Worse comes first."""
        cells = [cell for cell in self.cells if not cell.column.is_none]
        pair = cells[-2:] if cells[1:] and not self.newest.column.is_none else []
        # Two toolchains alone can be too little evidence where the clean ones before them are enough.
        point = self.change_point
        is_new = point and point.span and pair and point.after is pair[1]
        across = self._last_change(pair) or (point if is_new else None)
        changes = [change for change in (across, self._news_in_time(self.newest)) if change]
        for change in *changes, *self._changes_in_families():
            if change.direction == "worse":
                return change
        if changes:
            return changes[0]
        if pair and pair[0].latest.runs and _stands_out(pair[1], self._recent[:-1]):
            return Change("suspect", pair[0], pair[1], [cell.column for cell in pair])
        return None

    @cached_property
    def flaky_cell(self) -> Cell | None:
        """The samples that show it to be flaky, if it is.

        With an attempt or two for each nightly, no one cell is flaky, but the hits come and go across them.
        """
        if self.newest.verdict is Verdict.FLAKY:
            return self.newest
        recent = self._recent
        flips = sum(bool(one.runs_that_hit) != bool(other.runs_that_hit) for one, other in pairwise(recent))
        if flips < 2 or self.deterministic or self.newest is not recent[-1]:
            return None
        samples = [sample for cell in recent for sample in cell.current]
        return Cell(self.newest.column, samples, samples)

    @property
    def last_change(self) -> Change | None:
        return self.news or self.change_point

    @property
    def verdict(self) -> Verdict:
        return Verdict.FLAKY if self.flaky_cell else self.newest.verdict

    @cached_property
    def _recent(self) -> list[Cell]:
        """The last few toolchains that it ran on, since it last changed."""
        change = self.change_point
        since = change.after.column.rank if change and change.span else 0
        cells = (cell for cell in self.cells if cell.latest.runs and not cell.column.is_none)
        return [cell for cell in cells if cell.column.rank >= since][-RECENT_RUNS:]

    def _changes_in_families(self) -> Iterator[Change]:
        """One run on a later release must not hide what a project's nightlies do from then on."""
        families: defaultdict[str, list[Cell]] = defaultdict(list)
        for cell in self.cells:
            families[cell.column.family].append(cell)
        in_use = max(cells[-1].latest.last for cells in families.values()) - IN_USE_SECONDS
        for cells in families.values():
            if cells[-1].latest.last >= in_use:
                yield from filter(None, [self._last_change(cells[-2:]), self._news_in_time(cells[-1])])

    def _news_in_time(self, cell: Cell) -> Change | None:
        change = self._change_in_time(cell)
        return change if change and len(change.after.samples) <= RECENT_RUNS else None

    def _current(self, samples: list[Sample]) -> list[Sample]:
        if len(samples) == 1 or samples[-1].verdict is Verdict.ERROR:
            return samples[-1:]
        counted = [each for each in samples if each.runs]
        if not counted or (samples[-1].not_run and not counted[-1].hits):  # A skip hides no hit, and a pass no skip.
            return samples[-1:]
        if counted[-1].job.pool:
            return counted[-1:]
        split = self._split_of(counted)
        return counted[split.at :] if split else counted

    def _split_of(self, counted: list[Sample]) -> ChangePoint | None:
        return last_change_point([(each.hits, each.runs) for each in counted], deterministic=self.deterministic)

    def _change_in_time(self, cell: Cell) -> Change | None:
        """A GPU's pool is taken run by run, as a driver or a firmware may change under it."""
        runs = cell.samples
        if not self.key.simulated:
            parts = (run for sample in runs for run in sample.by_run if run.runs or run is sample)
            runs = sorted(parts, key=lambda run: run.last)
        if len(runs) < 2:
            return None
        alike = len(list(takewhile(lambda run: bool(run.runs) == bool(runs[-1].runs), reversed(runs))))
        before, after = runs[:-alike][-1:], runs[-alike:]
        direction = _started_or_stopped_running(before[0], after[-1]) if before else None
        if not direction and (split := self._split_of(counted := [run for run in runs if run.runs])):
            direction = "worse" if split.worse else "better"
            before, after = counted[split.start : split.at], counted[split.at :]
        return direction and Change(direction, _stretch(cell, before), _stretch(cell, after), [])

    def _last_change(self, cells: Sequence[Cell]) -> Change | None:
        if len(cells) < 2:
            return None
        before, after = cells[-2:]
        if direction := _started_or_stopped_running(before.latest, after.latest):
            return Change(direction, before, after, [])
        cells = [cell for cell in cells if cell.latest.runs]
        split = last_change_point([cell.count for cell in cells], deterministic=self.deterministic)
        if split is None:
            return None
        span = [cell.column for cell in cells[split.low : split.high + 1]]
        return Change("worse" if split.worse else "better", cells[split.at - 1], cells[split.at], span)


def _stretch(cell: Cell, runs: list[Sample]) -> Cell:
    """A subset of a cell's runs, judged by its newest kernel version."""
    return Cell(cell.column, runs, [run for run in runs if run.job.pool == runs[-1].job.pool])


def _stands_out(cell: Cell, earlier: list[Cell]) -> bool:
    """Whether the cell has the first hits, or more than the earlier cells make likely. This is only a hint."""
    hits, runs = sum(each.count[0] for each in earlier), sum(each.count[1] for each in earlier)
    return bool(runs and cell.runs_that_hit) and (not hits or chance_of_excess(cell.count, (hits, runs)) <= HINT_ALPHA)


def _started_or_stopped_running(before: Sample, after: Sample) -> Direction | None:
    """A case that stopped running is reported as worse. One that builds again and passes is better."""
    if after.not_run and before.runs:
        return "worse"
    return "better" if before.not_run == "no build" and after.runs and not after.hits else None


def all_series(catalog: Catalog, expression: str | None = None) -> Iterator[list[Series]]:
    """The series of one case after another, so that little of the database is in memory at a time."""
    wanted = _wanted(catalog, expression)
    cases = sorted(catalog.jobs if wanted is None else {case for case, _ in wanted}, key=_natural)
    for case, samples in samples_by_case(catalog, cases):
        by_key: defaultdict[SeriesKey, list[Sample]] = defaultdict(list)
        for sample in samples:
            if wanted is None or (case, sample.test) in wanted:
                job = sample.job
                launched = (
                    bool(job.toolchain.launcher)
                    and not job.simulated
                    and not catalog.definition(job.definition).is_static
                )
                by_key[SeriesKey(case, sample.test, job.runner, job.simulated, sample.model, launched)].append(sample)
        _attach_results_without_device(by_key)
        keys = sorted(by_key, key=lambda key: (_natural(key.test), key.simulated, key.runner, key.model, key.launched))
        yield [Series(key, by_key[key], catalog) for key in keys if not all(s.implied for s in by_key[key])]


def _attach_results_without_device(by_key: dict[SeriesKey, list[Sample]]) -> None:
    """A build error or a skip reached no device, but belongs beside the same case's runs on one."""
    for key in [key for key in by_key if not key.model and not key.test]:
        homes = [other for other in by_key if other.model and not other.test and _same_runner(other, key)]
        if homes and not any(sample.runs for sample in by_key[key]):
            by_key[max(homes, key=lambda home: max(each.last for each in by_key[home]))] += by_key.pop(key)


def _same_runner(one: SeriesKey, other: SeriesKey) -> bool:
    return (one.runner, one.launched) == (other.runner, other.launched)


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
    pairs = {(case, "") for case in catalog.jobs} | {(case, test) for case, test in catalog.connection.execute(tests)}
    if expression in catalog.jobs:
        return {pair for pair in pairs if pair[0] == expression}
    names = selected(expression, {" ".join(pair).rstrip() for pair in pairs})
    return {pair for pair in pairs if " ".join(pair).rstrip() in names}


def _natural(name: str) -> list[tuple[int, str]]:
    """`size=16` comes after `size=2`."""
    return [(len(part) if at % 2 else 0, part) for at, part in enumerate(re.split(r"(\d+)", name))]
