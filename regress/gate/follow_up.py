"""What to do after a gate: the params behind its regressions, how to confirm a suspect, and what to bisect."""

import math
import shlex
from collections import defaultdict
from collections.abc import Sequence

from regress.flaky.conditions import Params, explain
from regress.flaky.intervals import SMALLEST_RATE
from regress.flaky.paired import pairs_to_exclude
from regress.gate.summary import Conditions, GateOptions, Kind, Row
from regress.model import HITS, Case, Job
from regress.suite.adhoc import case_arguments


def round_tolerance(at_most: float) -> float:
    """One of 10%, 5%, 2%, 1%, 0.5% and so on."""
    limit = min(max(at_most, SMALLEST_RATE), GateOptions().tolerance)
    decade = 10.0 ** math.floor(math.log10(limit))
    return max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= limit)


def options_to_confirm(suspect: Row) -> GateOptions:
    """A tolerance of at most half the rate seen, and twice the runs that a clean case needs at that tolerance."""
    attempts_hit = sum(suspect.candidate.outcomes.get(hit, 0) for hit in HITS)
    tolerance = round_tolerance(attempts_hit / suspect.candidate.attempts / 2)
    pairs = 2 * (pairs_to_exclude(tolerance) or 0)
    return GateOptions(tolerance, max(GateOptions().max_runs, math.ceil(pairs / 1000) * 1000))


def conditions_of_regressions(rows: list[Row], cases: Sequence[Case]) -> tuple[Conditions, ...]:
    by_id = {case.id: case for case in cases}
    tables: dict[str, dict[str, tuple[Params, str | None]]] = defaultdict(dict)
    for row in rows:
        case = by_id[row.case]
        table = tables[f"{case.suite}::{case.name}"]
        if row.change == "regressed":
            table[case.id] = (case.params, next(iter(row.candidate.signatures), row.kind.label))
        elif row.change != "inconclusive" and not row.suspect:
            table.setdefault(case.id, (case.params, None))
    return tuple(
        Conditions(name, explain(table.values()))
        for name, table in tables.items()
        if len({signature is None for _, signature in table.values()}) == 2
    )


def bisect_command(row: Row, baseline: Job, candidate: Job, runner: str | None) -> str | None:
    """A kernel whose code changed is traced to a compiler pass. Anything else is traced to a toolchain."""
    case, before, after = candidate.request.case, baseline.request.toolchain, candidate.request.toolchain
    can_be_followed = row.change == "regressed" and row.kind not in (Kind.NO_LONGER_BUILDS, Kind.NEWLY_SKIPPED)
    if not can_be_followed or before.digest == after.digest:
        return None
    is_compiled = case.kernel is not None and not case.kernel.path.endswith((".s", ".S"))
    if is_compiled and not row.identical_code and row.kind is not Kind.METRIC:
        words = ["passes", "--toolchain", after.name]
    else:
        words = ["toolchains", before.name, after.name]
    if row.test:
        words += ["--test", row.test]
    if row.kind is Kind.METRIC:
        words += ["--metric", next(metric.name for metric in row.metrics if metric.status == "worse")]
    if row.kind is Kind.NEW_SIGNATURE:
        words += ["--signature", next(each for each in row.candidate.signatures if f": {each}" in row.reason)]
    if runner:
        words += ["--runner", runner]
    return shlex.join(["regress", "bisect", *words, *case_arguments(case)])
