"""One case or inner test, on one runner and model of device: its samples across toolchains and time."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import compress, pairwise

from sqlalchemy import select

from regress.db import schema
from regress.history.catalog import Catalog
from regress.history.cells import Cell, toolchain_lines_in_use
from regress.history.metric_changes import MetricRegression, metric_regressions
from regress.history.rate_changes import RECENT_RUNS, Change, changes_in, suspect_in
from regress.history.samples import Sample, samples_by_case
from regress.model import Case, Record, Verdict
from regress.suite.selection import selected


class SeriesKey(Record):
    case: str
    test: str
    runner: str
    simulated: bool
    model: str
    launched: bool  # Through a toolchain's launcher, which may well be an emulator.
    filtered: bool = False  # The program ran only some of its tests, which is another experiment than all of them.
    races: bool = False  # Races counted as hits, which gives another rate.

    @property
    def notes(self) -> list[str]:
        """What tells it from other series of the same case and runner."""
        flags = self.simulated, self.launched, self.filtered, self.races
        return list(compress(("simulated", "via a launcher", "tests filtered", "races as hits"), flags))

    @property
    def name(self) -> str:
        return f"{self.case} {self.test}".rstrip()


class Series:
    def __init__(self, key: SeriesKey, samples: list[Sample], catalog: Catalog) -> None:
        self.key = key
        self.samples = sorted(samples, key=lambda each: (each.job.is_step, each.job.column.rank, each.last))
        newest = max(self.samples, key=lambda each: (not each.job.is_step, each.last))
        self.case: Case = catalog.definition(newest.job.definition)
        self.deterministic = self.case.deterministic or self.case.is_static

    @cached_property
    def cells(self) -> list[Cell]:
        """The cells in the toolchains' order. There are none if only a bisect or a compare ran the case."""
        by_rank: defaultdict[int, list[Sample]] = defaultdict(list)
        samples = [sample for sample in self.samples if not sample.job.is_step]
        # Two versions of the simulator's model give one kernel different rates, so only the newest is compared.
        model = max((sample.job.simulator_model or 0 for sample in samples), default=0)
        for sample in samples:
            if sample.job.simulator_model in (None, model):
                by_rank[sample.job.column.rank].append(sample)
        return [Cell.of(samples, deterministic=self.deterministic) for samples in by_rank.values()]

    @property
    def main_line(self) -> list[Cell]:
        return self._main_line_and_changes[0]

    @property
    def newest(self) -> Cell:
        """The cell that gives the series its verdict."""
        return self.main_line[-1]

    @cached_property
    def news(self) -> Change | None:
        """A regression that is still open, however old it is. Otherwise a recent improvement, or a suspect."""
        changes = [change for _, changes in self._lines for change in changes]
        if worse := [change for change in changes if change.direction == "worse"]:
            return max(worse, key=lambda change: change.after.runs_that_hit > 0)
        suspect = suspect_in(self._recent) if self.newest.latest.runs else None
        return next((change for change in changes if change.is_recent), suspect)

    @property
    def last_change(self) -> Change | None:
        return self.news or next(iter(self._main_line_and_changes[1]), None)

    @cached_property
    def metric_regressions(self) -> list[MetricRegression]:
        samples = [sample for cell in self.main_line for sample in cell.samples]
        return list(metric_regressions(self.case, samples, deterministic=self.deterministic))

    @cached_property
    def flaky_cell(self) -> Cell | None:
        """The samples that show the series to be flaky, if it is.

        With an attempt or two for each nightly, no single cell is flaky, but the hits come and go across the cells.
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
    def verdict(self) -> Verdict:
        return Verdict.FLAKY if self.flaky_cell else self.newest.verdict

    @cached_property
    def _lines(self) -> list[tuple[list[Cell], list[Change]]]:
        return [
            (line, list(changes_in(line, deterministic=self.deterministic, simulated=self.key.simulated)))
            for line in toolchain_lines_in_use(self.cells)
        ]

    @cached_property
    def _main_line_and_changes(self) -> tuple[list[Cell], list[Change]]:
        """A line with an open regression that still hits comes first, and otherwise the line that ran last."""

        def priority(entry: tuple[list[Cell], list[Change]]) -> tuple[bool, float, int]:
            (*_, newest), changes = entry
            regressed = newest.runs_that_hit > 0 and any(change.direction == "worse" for change in changes)
            return regressed, newest.samples[-1].job.run.started, newest.column.rank

        return max(self._lines, key=priority)

    @cached_property
    def _recent(self) -> list[Cell]:
        """The last few toolchains of the main line on which the case ran, since its rate last changed."""
        line, changes = self._main_line_and_changes
        since = max((change.after.column.rank for change in changes if change.span), default=0)
        return [cell for cell in line if cell.latest.runs and cell.column.rank >= since][-RECENT_RUNS:]


def all_series(catalog: Catalog, expression: str | None = None) -> Iterator[list[Series]]:
    """The series of one case after another, so that little of the database is in memory at a time."""
    wanted = _wanted(catalog, expression)
    cases = sorted(catalog.jobs if wanted is None else {case for case, _ in wanted}, key=_natural)
    for case, samples in samples_by_case(catalog, cases):
        by_key: defaultdict[SeriesKey, list[Sample]] = defaultdict(list)
        for sample in samples:
            if wanted is None or (case, sample.test) in wanted:
                job = sample.job
                launched = bool(job.toolchain.launcher) and not (job.simulated or job.is_static)
                filtered = sample.filtered or job.filtered
                key = SeriesKey(
                    case, sample.test, job.runner, job.simulated, sample.model, launched, filtered, job.races
                )
                by_key[key].append(sample)
        _attach_results_without_device(by_key)
        keys = sorted(by_key, key=_listing_order)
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


def _listing_order(key: SeriesKey) -> tuple[object, ...]:
    return _natural(key.test), key.simulated, key.runner, key.model, key.launched, key.filtered, key.races


def _natural(name: str) -> list[tuple[int, str]]:
    """`size=16` comes after `size=2`."""
    return [(len(part) if at % 2 else 0, part) for at, part in enumerate(re.split(r"(\d+)", name))]
