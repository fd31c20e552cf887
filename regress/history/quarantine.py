"""The `xfail` entries of the latest runs, and whether each is still needed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from regress.history.samples import Sample
from regress.history.series import Series
from regress.model import KnownFailure, Verdict
from regress.rates.expectations import has_expired, is_quarantine, is_shown_fixed, known_failures

Status = Literal["expired", "ready to remove", "in force"]


def entries_of(of_one_case: list[Series]) -> Iterator[tuple[Series, KnownFailure, Status]]:
    """Each entry with each series that it covers and that has hit. If none has hit, with the first that it covers."""
    covered: defaultdict[tuple[KnownFailure, str, str], list[Series]] = defaultdict(list)
    for series in of_one_case:
        if series.cells and series.case.xfail and not series.key.filtered:
            for entry in known_failures(series.case, series.newest.latest.job.toolchain, series.key.test):
                covered[entry, series.key.runner, series.key.model].append(series)
    for (entry, _, _), members in covered.items():
        fixed = {series: verdict for series in members if (verdict := _is_fixed(series)) is not None}
        if fixed:
            is_ready = all(fixed.values())
        else:
            is_ready = members[0].verdict is Verdict.PASS and (members[0].deterministic or not is_quarantine(entry))
        status: Status = "ready to remove" if is_ready else "expired" if has_expired(entry) else "in force"
        yield from ((series, entry, status) for series in list(fixed) or members[:1])


def is_unexpected_pass(series: Series, sample: Sample, entry: KnownFailure) -> bool:
    """What a run would have said of this sample, from the runs on its toolchain up to then."""
    earlier = (each for each in series.samples if each.job.column is sample.job.column and each.last <= sample.last)
    fixed = is_shown_fixed([each.independent_count for each in earlier])
    return series.deterministic or (not is_quarantine(entry) if fixed is None else fixed)


def _is_fixed(series: Series) -> bool | None:
    runs = (run for cell in series.main_line for sample in cell.samples for run in sample.by_run)
    return is_shown_fixed([run.independent_count for run in runs])
