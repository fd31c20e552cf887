"""Whether, and where, a hit rate changed along a row of counts.

The evidence is an e-value (universal inference, arXiv 1912.11436). Its numerator is the probability of the
counts with one rate on each side of a change point, averaged over a prior and over all the points. Its
denominator is their probability under the single rate that fits them best. If the rate is steady, the
e-value reaches x with a probability of at most 1/x, however each run chose to stop.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from regress.flaky.fisher import Count, total
from regress.flaky.intervals import log_beta
from regress.model import Record

# At most 1% of steady cases reach this, and in practice far fewer (benchmarks/history_changes.py).
EVIDENCE_NEEDED = 100
_PLACE_CONFIDENCE = 0.95
_NEVER, _ALWAYS = 0.4, 0.1  # The prior's weight on rates of exactly 0 and 1. The rest is Jeffreys'.


class ChangePoint(Record):
    """The rate most likely changed between `at - 1` and `at`, and with 95% confidence between `low` and `high`."""

    at: int
    low: int
    high: int
    start: int  # The index at which the earlier rate began.
    end: int  # The index after the last one with the later rate.
    worse: bool


def change_points(counts: Sequence[Count], *, deterministic: bool = False) -> list[ChangePoint]:
    """Every change, in order. Every count must have runs. For a deterministic case, one attempt is enough evidence."""
    if deterministic:
        counts = [(min(hits, 1), 1) for hits, _ in counts]
        places = [(at, at - 1, at) for at in range(1, len(counts)) if counts[at] != counts[at - 1]]
    else:
        places = _places_of_changes(counts, 0, len(counts))
    bounds = [0, *(at for at, _, _ in places), len(counts)]
    return [
        ChangePoint(at, low, high, start, end, _rate(counts[start:at]) < _rate(counts[at:end]))
        for (at, low, high), start, end in zip(places, bounds, bounds[2:], strict=False)
    ]


def change_to_report(counts: Sequence[Count], *, deterministic: bool = False) -> ChangePoint | None:
    """The latest rise that no later fall has undone. If there is none, the latest change."""
    points = change_points(counts, deterministic=deterministic)
    if not points or points[-1].worse or deterministic:
        return points[-1] if points else None
    now = total(counts[points[-1].at :])
    for point in reversed(points):
        since = change_points([total(counts[point.start : point.at]), now])
        if point.worse and since and since[0].worse:
            return point
    return points[-1]


def _rate(counts: Sequence[Count]) -> float:
    hits, runs = total(counts)
    return hits / runs


def _places_of_changes(counts: Sequence[Count], start: int, end: int) -> list[tuple[int, int, int]]:
    """Binary segmentation of `counts[start:end]`. Each place is the `at`, `low` and `high` of a change point."""
    if end - start < 2 or not any(hits for hits, _ in counts[start:end]):
        return []
    hits, runs = (list(accumulate(column)) for column in zip(*counts[start:end], strict=True))
    logs = [
        _log_marginal(k, n) + _log_marginal(hits[-1] - k, runs[-1] - n)
        for k, n in zip(hits[:-1], runs[:-1], strict=True)
    ]
    top = max(logs)
    weights = [math.exp(each - top) for each in logs]
    if top + math.log(sum(weights) / len(weights)) - _log_best(hits[-1], runs[-1]) < math.log(EVIDENCE_NEEDED):
        return []
    best = logs.index(top)
    low, high = _likeliest_range(weights, best)
    at = start + best + 1
    place = at, start + low, start + high + 1
    return [*_places_of_changes(counts, start, at), place, *_places_of_changes(counts, at, end)]


def _likeliest_range(weights: list[float], best: int) -> tuple[int, int]:
    low = high = best
    missing = _PLACE_CONFIDENCE * sum(weights) - weights[best]
    while missing > 0:
        if high + 1 == len(weights) or (low > 0 and weights[low - 1] >= weights[high + 1]):
            low -= 1
            missing -= weights[low]
        else:
            high += 1
            missing -= weights[high]
    return low, high


@lru_cache(maxsize=4096)
def _log_marginal(hits: int, runs: int) -> float:
    smooth = math.log((1 - _NEVER - _ALWAYS) / math.pi) + log_beta(hits + 0.5, runs - hits + 0.5)
    if 0 < hits < runs:
        return smooth
    return math.log(math.exp(smooth) + (_ALWAYS if hits else _NEVER))


def _log_best(hits: int, runs: int) -> float:
    return sum(count * math.log(count / runs) for count in (hits, runs - hits) if count)
