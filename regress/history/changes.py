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

from regress.flaky.fisher import Count
from regress.flaky.intervals import log_beta
from regress.model import Record

# At most 1% of steady cases reach this, and in practice far fewer (benchmarks/history_changes.py).
EVIDENCE_NEEDED = 100
_PLACE_CONFIDENCE = 0.95
_NEVER, _ALWAYS = 0.4, 0.1  # The prior's weight on rates of exactly 0 and 1. The rest is Jeffreys'.


class ChangePoint(Record):
    """The rate changed between `at - 1` and `at`, or at least between `low` and `high`."""

    at: int
    low: int
    high: int
    start: int  # The index at which the earlier rate began.
    worse: bool


def last_change_point(counts: Sequence[Count], *, deterministic: bool = False) -> ChangePoint | None:
    """The latest change. Every count must have runs. For a deterministic case, one attempt is enough evidence."""
    if deterministic:
        flips = [at for at in range(1, len(counts)) if bool(counts[at][0]) != bool(counts[at - 1][0])]
        if not flips:
            return None
        return ChangePoint(flips[-1], flips[-1] - 1, flips[-1], [0, *flips][-2], worse=counts[flips[-1]][0] > 0)
    found, start = None, 0
    while split := _best_change_point(counts, start):
        found, start = split, split.at
    return found


def _best_change_point(counts: Sequence[Count], start: int) -> ChangePoint | None:
    if len(counts) - start < 2 or not any(hits for hits, _ in counts[start:]):
        return None
    hits, runs = (list(accumulate(column)) for column in zip(*counts[start:], strict=True))
    logs = [
        _log_marginal(k, n) + _log_marginal(hits[-1] - k, runs[-1] - n)
        for k, n in zip(hits[:-1], runs[:-1], strict=True)
    ]
    top = max(logs)
    weights = [math.exp(each - top) for each in logs]
    if top + math.log(sum(weights) / len(weights)) - _log_best(hits[-1], runs[-1]) < math.log(EVIDENCE_NEEDED):
        return None
    best = logs.index(top)
    low, high = _likeliest_range(weights, best)
    worse = hits[best] * runs[-1] < hits[-1] * runs[best]
    return ChangePoint(start + best + 1, start + low, start + high + 1, start, worse)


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
