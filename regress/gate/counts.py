"""Compares two bare counts, each from a number of runs that was fixed beforehand."""

import math
import re

from msgspec.structs import asdict

from regress.errors import InputError
from regress.flaky.fisher import Count, chance_of_difference
from regress.flaky.intervals import ALPHA, rate_of
from regress.flaky.paired import least_count
from regress.gate.summary import Decision, GateOptions, Kind, Row, SideSummary, points, regressed, undecided
from regress.model import Verdict

MAX_COUNT = 10**10  # Past this, rounding in the exact tests starts to show.


def parse_count(text: str) -> Count:
    match = re.fullmatch(r"\s*(\d{1,20})\s*/\s*(\d{1,20})\s*", text)
    if not match:
        raise InputError(f"--counts: {text!r} is not a count: write hits/runs, such as 11/20")
    hits, runs = int(match[1]), int(match[2])
    if hits > runs:
        raise InputError(f"--counts: {text!r} has more hits than runs: write the hits first")
    if not 0 < runs <= MAX_COUNT:
        raise InputError(f"--counts: {text!r} is out of range: give 1 to {MAX_COUNT:,} runs")
    return hits, runs


def compare_counts(baseline: Count, candidate: Count, options: GateOptions) -> Row:
    decision = _decide(baseline, candidate, options.tolerance)
    is_accepted = decision is not None and decision.change != "regressed"
    return Row(
        **asdict(decision or undecided("there are too few runs to tell whether the hit rate rose")),
        case="counts",
        baseline=_side(baseline),
        candidate=_side(candidate),
        suspect=is_accepted and candidate[0] > 0 and not baseline[0],
        excluded_rise=options.tolerance if _highest_rise(baseline, candidate) < options.tolerance else None,
        runs_needed=None if decision else _runs_needed(baseline, candidate, options.tolerance),
    )


def _decide(baseline: Count, candidate: Count, tolerance: float) -> Decision | None:
    chance = chance_of_difference(baseline, candidate)
    if chance <= ALPHA:
        by_more_than_chance = f"than the baseline, by more than chance (p = {chance:.3g})"
        if candidate[0] * baseline[1] > baseline[0] * candidate[1]:
            kind = Kind.FLAKIER if baseline[0] else Kind.NEWLY_FAILING
            return regressed(kind, f"the candidate hits more often {by_more_than_chance}")
        kind = Kind.KNOWN if candidate[0] else Kind.FIXED
        return Decision("improved", kind, f"the candidate hits less often {by_more_than_chance}")
    if _highest_rise(baseline, candidate) < tolerance:
        kind = Kind.KNOWN if baseline[0] else Kind.UNCHANGED
        return Decision("unchanged", kind, f"a rise of {points(tolerance)} is excluded")
    return None


def _highest_rise(baseline: Count, candidate: Count) -> float:
    """Newcombe's square-and-add bound on the difference, from the two exact intervals."""
    before, after = baseline[0] / baseline[1], candidate[0] / candidate[1]
    low, high = rate_of(*baseline, fixed=True).low, rate_of(*candidate, fixed=True).high
    return after - before + math.hypot(high - after, before - low)


def _runs_needed(baseline: Count, candidate: Count, tolerance: float) -> int | None:
    def grown(count: Count, more: int) -> Count:
        return round(count[0] * (count[1] + more) / count[1]), count[1] + more

    return least_count(lambda more: bool(_decide(grown(baseline, more), grown(candidate, more), tolerance)))


def _side(count: Count) -> SideSummary:
    hits, runs = count
    verdict = {0: Verdict.PASS, runs: Verdict.FAIL}.get(hits, Verdict.FLAKY)
    return SideSummary.of_rate(rate_of(hits, runs, fixed=True), verdict=verdict, attempts=runs)
