"""What to look into after a gate: the params behind its regressions, and the terms that settle a suspect."""

import math
from collections import defaultdict

from regress.flaky.conditions import Explanation, Params, explain
from regress.flaky.intervals import SMALLEST_RATE
from regress.flaky.paired import pairs_to_exclude
from regress.gate.summary import Row, Terms
from regress.model import HITS


def round_tolerance(at_most: float) -> float:
    """One of 10%, 5%, 2%, 1%, 0.5% and so on."""
    limit = min(max(at_most, SMALLEST_RATE), Terms().tolerance)
    decade = 10.0 ** math.floor(math.log10(limit))
    return max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= limit)


def terms_to_settle(suspect: Row) -> Terms:
    """A tolerance of at most half the rate seen, and twice the runs that would exclude it were it a fluke."""
    side = suspect.candidate  # In attempts, as the gate counts: one may hold thousands of trials.
    tolerance = round_tolerance(sum(side.outcomes.get(hit, 0) for hit in HITS) / side.attempts / 2)
    pairs = 2 * (pairs_to_exclude(tolerance) or 0)
    return Terms(tolerance, max(Terms().max_runs, math.ceil(pairs / 1000) * 1000))


def conditions_of_regressions(rows: list[Row]) -> dict[str, list[Explanation]]:
    """For each `[[cases]]` table, what separates its cases that regressed from those that did not."""
    tables: dict[str, dict[str, tuple[Params, str | None]]] = defaultdict(dict)
    for row in rows:
        if row.jobs is None or row.ruling.change == "inconclusive" or row.suspect:
            continue
        case = row.jobs[1].request.case
        table = tables[f"{case.suite}::{case.name}"]
        if row.ruling.change == "regressed":
            table[case.id] = (case.params, next(iter(row.candidate.signatures), row.ruling.kind.label))
        else:
            table.setdefault(case.id, (case.params, None))
    return {
        name: explain(cases.values())
        for name, cases in tables.items()
        if len({signature is None for _, signature in cases.values()}) == 2
    }
