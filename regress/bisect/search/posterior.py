"""The posterior over where the hit rate changed, and over the rates before and after.

Points between two tested ones share a likelihood, so the work grows with the tested points and
not with the length of the history.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = tuple[int, int]  # Hits and runs.

NEVER = 1e-12  # Stands for a rate of 0, so that no count is impossible.
LOG_ODDS = np.concatenate(([np.log(NEVER)], np.linspace(-7.2, 6.0, 45), [-np.log(NEVER)]))
LOG_HIT = -np.logaddexp(0, -LOG_ODDS)
LOG_PASS = -np.logaddexp(0, LOG_ODDS)
# A change at least about doubles the odds of a hit. Without a floor, "nothing changed" could never be shown.
SMALLEST_CHANGE = 0.55
# The chance that the good side never hits. If it were large, one stray hit would make a good commit look bad.
CHANCE_OF_NEVER = 0.05
CHANCE_OF_ALWAYS = 0.1  # The chance that the bad side always hits.


@dataclass(frozen=True)
class RatePrior:
    changed: Floats  # By the rate before, then the rate after.
    unchanged: Floats

    def given(self, before: Counts, after: Counts) -> "RatePrior":
        """The prior for a search inside a culprit, whose two rates have been measured already."""
        likelihoods, _ = _scaled_likelihoods(np.array([before, after], dtype=float))
        changed = self.changed * np.outer(*likelihoods)
        changed /= changed.sum()
        return RatePrior(changed, (changed.sum(axis=0) + changed.sum(axis=1)) / 2)


@cache
def rate_prior(*, fix: bool = False, deterministic: bool = False) -> RatePrior:
    better, worse = np.zeros((2, len(LOG_ODDS)))
    if not deterministic:
        better, worse = _beta(0.45, 0.8) * (1 - CHANCE_OF_NEVER), _beta(0.75, 0.6) * (1 - CHANCE_OF_ALWAYS)
    better[0], worse[-1] = CHANCE_OF_NEVER, CHANCE_OF_ALWAYS
    changed = np.where(LOG_ODDS[None, :] - LOG_ODDS[:, None] > SMALLEST_CHANGE, np.outer(better, worse), 0)
    unchanged = better + worse
    return RatePrior((changed.T if fix else changed) / changed.sum(), unchanged / unchanged.sum())


def _beta(a: float, b: float) -> Floats:
    weights: Floats = np.exp(a * LOG_HIT + b * LOG_PASS)
    weights[[0, -1]] = 0
    return weights / float(weights.sum())


def _scaled_likelihoods(counts: Floats) -> tuple[Floats, Floats]:
    """For each row of hits and runs: each rate's likelihood divided by the greatest, and the log of the greatest."""
    hits, runs = counts[:, :1], counts[:, 1:]
    logs = hits * LOG_HIT + (runs - hits) * LOG_PASS
    peaks = logs.max(axis=1)
    # The floor keeps products of two likelihoods above zero, and away from slow subnormal numbers.
    return np.exp(np.maximum(logs - peaks[:, None], -300)), peaks


class Posterior:
    """Segment `s` holds the hypotheses that the first changed point is in `(edges[s], edges[s + 1]]`."""

    def __init__(self, counts: dict[int, Counts], prior: RatePrior, weights: Floats | None = None) -> None:
        """`counts` has both ends of the history, whether or not they have run. A change starts at even odds.

        `weights` has each point's prior chance of being the culprit, in any unit. By default they are equal.
        """
        points = sorted(counts)
        self.edges = np.array(points)
        # Places along the history are measured in prior weight, so that a segment's mass is spread evenly over it.
        self.scale: Floats = (np.ones(points[-1] + 1) if weights is None else weights).cumsum()
        self.places = self.scale[self.edges]
        self.widths = np.diff(self.places)
        running = np.array([counts[point] for point in points], dtype=float).cumsum(axis=0)
        earlier, earlier_peaks = _scaled_likelihoods(running)
        later, later_peaks = _scaled_likelihoods(running[-1] - running[:-1])
        rates = (
            earlier[:-1] * (later @ prior.changed.T),
            later * (earlier[:-1] @ prior.changed),
            earlier[-1] * prior.unchanged,
        )
        evidence, null_evidence = rates[0].sum(axis=1), rates[2].sum()
        # The posterior of each rate: before and after given each segment, and given no change.
        self.before: Floats = rates[0] / evidence[:, None]
        self.after: Floats = rates[1] / evidence[:, None]
        self.steady: Floats = rates[2] / null_evidence

        shares = self.widths / (self.widths.sum() or 1)
        with np.errstate(divide="ignore"):  # A segment may have no weight.
            change_logs = np.log(evidence * shares) + earlier_peaks[:-1] + later_peaks
        logs = np.append(change_logs, np.log(null_evidence) + earlier_peaks[-1])
        masses = np.exp(logs - logs.max())
        masses /= masses.sum()
        self.masses: Floats = masses[:-1]
        self.no_change = float(masses[-1])
        self._cumulative = np.concatenate(([0], self.masses.cumsum()))

    def quantiles(self, fractions: Floats) -> Floats:
        """Quantiles of the culprit's place, given that there is a culprit."""
        places = np.interp(fractions * self._cumulative[-1], self._cumulative, self.places)
        return np.asarray(np.interp(places, self.scale, np.arange(len(self.scale))))

    def median(self) -> float:
        return float(self.quantiles(np.array([0.5]))[0])

    def mass(self, first: int, last: int) -> float:
        """The probability that the first changed point is one of `first` to `last`."""
        low, high = np.interp(self.scale[[first - 1, last]], self.places, self._cumulative)
        return float(high - low)

    def likeliest_segment(self) -> tuple[int, int]:
        segment = int(self.masses.argmax())
        return int(self.edges[segment]) + 1, int(self.edges[segment + 1])

    def suspects(self, confidence: float) -> tuple[int, int]:
        """The first and last point of the shortest stretch that holds the culprit, given that there is one."""
        total = self._cumulative[-1]
        stops = self._cumulative.searchsorted(self._cumulative + confidence * total)
        starts = np.flatnonzero(stops < len(self.edges))
        if not total:
            return int(self.edges[0]) + 1, int(self.edges[-1])
        start = starts[(self.edges[stops[starts]] - self.edges[starts]).argmin()]
        return int(self.edges[start]) + 1, int(self.edges[stops[start]])

    def bits_left(self) -> float:
        each = np.maximum(self.masses / np.diff(self.edges), NEVER)
        return float(-(self.masses * np.log2(each)).sum())
