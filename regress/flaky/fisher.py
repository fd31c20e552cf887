"""Fisher's exact test of two counts. It holds only where the numbers of runs did not depend on the hits."""

import math
from collections.abc import Sequence

Count = tuple[int, int]  # Hits and runs.


def chance_of_excess(first: Count, second: Count) -> float:
    """With equal rates, the chance that the first has this many of the hits or more."""
    (hits, runs), (other_hits, other_runs) = first, second
    all_hits = hits + other_hits
    if hits <= max(0, all_hits - other_runs):
        return 1.0
    if hits * other_runs < other_hits * runs:  # Sum the smaller tail, as its terms only shrink.
        return 1 - chance_of_excess((other_hits + 1, other_runs), (hits - 1, runs))
    term = math.exp(
        _log_choose(runs, hits) + _log_choose(other_runs, other_hits) - _log_choose(runs + other_runs, all_hits)
    )
    total = term
    for k in range(hits, min(runs, all_hits)):
        term *= (runs - k) * (all_hits - k) / ((k + 1) * (other_runs - all_hits + k + 1))
        total += term
        if term <= total * 1e-14:
            break
    return min(total, 1.0)


def chance_of_difference(first: Count, second: Count) -> float:
    """The two-sided p-value, as twice the smaller tail."""
    return min(1.0, 2 * chance_of_excess(first, second), 2 * chance_of_excess(second, first))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def total(counts: Sequence[Count]) -> Count:
    return sum(hits for hits, _ in counts), sum(runs for _, runs in counts)
