"""Finds where a series got worse or better: across a line of toolchains, or over time on one of them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from regress.flaky.fisher import chance_of_excess, total
from regress.history.catalog import StoredRun
from regress.history.cells import Cell
from regress.history.changes import ChangePoint, change_to_report
from regress.history.samples import Sample
from regress.history.toolchains import ToolchainColumn
from regress.model import Record

RECENT_RUNS = 10  # An improvement on one toolchain is listed for this many runs.
SUSPECT_ALPHA = 0.005  # Of 200 steady flakes, one may be called a suspect.

Direction = Literal["worse", "better", "suspect"]  # A suspect looks worse, but the runs are too few to be sure.


class Change(Record):
    direction: Direction
    before: Cell
    after: Cell
    span: list[ToolchainColumn]  # The toolchains that a bisect should search, if they differ.
    ends: tuple[StoredRun, StoredRun]  # The last run that is surely before the change, and the first surely after it.
    is_recent: bool


def changes_in(line: Sequence[Cell], *, deterministic: bool, simulated: bool) -> Iterator[Change]:
    if change := _change_across(line, deterministic):
        yield change
    # An older toolchain that still runs beside its successor has a history of its own.
    alongside = [cell for cell, successor in pairwise(line) if cell.last_run > successor.samples[0].last]
    for cell in line[-1], *alongside:
        if change := _change_over_time(cell, deterministic, simulated):
            yield change


def suspect_in(recent: Sequence[Cell]) -> Change | None:
    """A hint: the last cell has the first hits, or more hits than the earlier cells make likely."""
    if len(recent) < 2 or not recent[-1].runs_that_hit:
        return None
    *earlier, last = recent
    usual = total([cell.count for cell in earlier])
    if usual[0] and chance_of_excess(last.count, usual) > SUSPECT_ALPHA:
        return None
    before = earlier[-1]
    ends = _ends(before.latest, last.current[0])
    return Change("suspect", before, last, [before.column, last.column], ends, is_recent=True)


def _change_across(line: Sequence[Cell], deterministic: bool) -> Change | None:
    if len(line) < 2:
        return None
    if found := _started_or_stopped_running([cell.latest for cell in line]):
        direction, at = found
        before, after = line[at - 1], line[at]
        return Change(direction, before, after, [], _ends(before.latest, after.current[0]), after is line[-1])
    cells = [cell for cell in line if cell.latest.runs]
    point = change_to_report([cell.count for cell in cells], deterministic=deterministic)
    # A change that comes last can be clear from its two neighbours, but be lost among many earlier toolchains.
    if not (point and point.worse) and (last := change_to_report([cell.count for cell in cells[-2:]])):
        point, cells = last, cells[-2:]
    if point is None:
        return None
    span = [cell.column for cell in cells[point.low : point.high + 1]]
    ends = _ends(cells[point.low].latest, cells[point.high].current[0])
    return Change(_direction(point), cells[point.at - 1], cells[point.at], span, ends, cells[point.at] is line[-1])


def _change_over_time(cell: Cell, deterministic: bool, simulated: bool) -> Change | None:
    """A GPU's pool is taken run by run, because a driver or a firmware may change under it."""
    runs = cell.samples
    if not simulated:
        parts = (run for sample in runs for run in sample.by_run if run.runs or run is sample)
        runs = sorted(parts, key=lambda run: run.last)
    if len(runs) < 2:
        return None
    if found := _started_or_stopped_running(runs):
        direction, at = found
        before, after, ends = runs[at - 1 : at], runs[at:], _ends(runs[at - 1], runs[at])
    else:
        runs = [run for run in runs if run.runs]
        point = change_to_report([run.independent_count for run in runs], deterministic=deterministic)
        if point is None:
            return None
        direction, ends = _direction(point), _ends(runs[point.low], runs[point.high])
        before, after = runs[point.start : point.at], runs[point.at :]
    return Change(direction, cell.subset(before), cell.subset(after), [], ends, len(after) <= RECENT_RUNS)


def _started_or_stopped_running(samples: Sequence[Sample]) -> tuple[Direction, int] | None:
    """A case that stopped running is worse, and one that builds again and passes is better. Also says where."""
    runs_now = bool(samples[-1].runs)
    at = next((at for at in range(len(samples) - 1, 0, -1) if bool(samples[at - 1].runs) != runs_now), None)
    if at is None:
        return None
    if not runs_now:
        return "worse", at
    builds_again = samples[at - 1].not_run == "no build" and not any(sample.hits for sample in samples[at:])
    return ("better", at) if builds_again else None


def _direction(point: ChangePoint) -> Direction:
    return "worse" if point.worse else "better"


def _ends(before: Sample, after: Sample) -> tuple[StoredRun, StoredRun]:
    return before.job.run, (after.jobs or [after.job])[0].run
