"""A series on one toolchain, and the lines of toolchains that decide which cell comes before which."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec

from regress.flaky.fisher import Count, total
from regress.gate.summary import CANDIDATE
from regress.history.changes import change_points
from regress.history.samples import Sample
from regress.history.toolchains import ToolchainColumn
from regress.model import Verdict

IN_USE_SECONDS = 7 * 86_400  # A toolchain is retired once a case has run for this long without it.


class Cell(msgspec.Struct, eq=False):
    """The samples of one series on one toolchain."""

    column: ToolchainColumn
    samples: list[Sample]  # Oldest first.
    current: list[Sample]  # A kernel's latest pool, or a command's runs since its rate last changed.

    @classmethod
    def of(cls, samples: list[Sample], *, deterministic: bool) -> "Cell":
        return cls(samples[0].job.column, samples, _current(samples, deterministic))

    @property
    def latest(self) -> Sample:
        return self.current[-1]

    @property
    def last_run(self) -> float:
        return self.samples[-1].last

    @property
    def count(self) -> Count:
        """The sum is used only to test for a change. Reports never show a command's runs summed."""
        return total([each.independent_count for each in self.current])

    @property
    def runs_that_hit(self) -> int:
        return sum(each.hits > 0 for each in self.current)

    @property
    def verdict(self) -> Verdict:
        verdicts = {each.verdict for each in self.current}
        return verdicts.pop() if len(verdicts) == 1 else Verdict.FLAKY

    @property
    def is_only_a_candidate(self) -> bool:
        return all(job.side == CANDIDATE for sample in self.samples for job in sample.jobs)

    def subset(self, runs: list[Sample]) -> "Cell":
        """A subset of the cell's runs, judged by its newest kernel version."""
        return Cell(self.column, runs, [run for run in runs if run.job.pool == runs[-1].job.pool])


def _current(samples: list[Sample], deterministic: bool) -> list[Sample]:
    if len(samples) == 1 or samples[-1].verdict is Verdict.ERROR:
        return samples[-1:]
    counted = [each for each in samples if each.runs]
    # A skipped run must not hide an earlier hit, and an earlier pass must not hide that the case is now skipped.
    if not counted or (samples[-1].not_run and not counted[-1].hits):
        return samples[-1:]
    if counted[-1].job.pool:
        return counted[-1:]
    points = change_points([each.independent_count for each in counted], deterministic=deterministic)
    return counted[points[-1].at :] if points else counted


def toolchain_lines_in_use(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Groups cells into lines of toolchains, such as one project's nightlies, each in the toolchains' order.

    A line ends at its newest toolchain that is still in use. It starts with the toolchain that comes before its own
    first one, so that a move from one line to another can show as a change too.
    """
    cells = _without_dropped_candidates(cells)
    in_use_since = max(cell.last_run for cell in cells) - IN_USE_SECONDS
    sizes = Counter(cell.column.family for cell in cells)
    families: defaultdict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        # Toolchains with unrelated names, such as "stable" and "next", make one line together.
        has_own_line = sizes[cell.column.family] > 1 or cell.column.is_none
        families[cell.column.family if has_own_line else ""].append(cell)
    lines = []
    for line in families.values():
        while line and line[-1].last_run < in_use_since:
            line.pop()
        if line:
            earlier = [] if line[0].column.is_none else cells[: cells.index(line[0])]
            lines.append([cell for cell in earlier if cell.latest.runs][-1:] + line)
    return lines


def _without_dropped_candidates(cells: Sequence[Cell]) -> list[Cell]:
    """Leaves out a gate's candidate that the project did not take up: later runs used other toolchains."""
    runs = (sample.job.run for cell in cells for sample in cell.samples[-1:])
    latest = max((run.started for run in runs if run.kind not in ("gate", "compare")), default=0.0)
    return [cell for cell in cells if not (cell.last_run < latest and cell.is_only_a_candidate)]
