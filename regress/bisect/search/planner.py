"""Chooses which point to run next and how often, and decides when the culprit is known.

Points are numbered from 0, the end before the change. The culprit is the first changed point.
"""

from collections.abc import Collection, Iterable

import numpy as np

from regress.bisect.search.gaps import UntriedGaps
from regress.bisect.search.information import BATCHES, expected_bits
from regress.bisect.search.posterior import Counts, Floats, Posterior, RatePrior, rate_prior
from regress.bisect.summary import Status
from regress.model import Record

# A posterior is right on average over all rates, but less often at the hardest rates. For the confidence to hold
# at every rate, the search goes on until the chance of a wrong answer is this fraction of what the user allows.
CONFIRMED_DOUBT = 1 / 3
ENDS_DOUBT = 0.2  # Nothing between the ends is built while "nothing changed" is likelier than this.
CHOICE_DOUBT = 0.01  # The chance of following a case that did not change, where there are several cases.
QUANTILES = np.array([0.2, 0.35, 0.42, 0.5, 0.58, 0.65, 0.8])  # The best split is off centre at low rates.
REPLAN_AFTER = 0.25  # Only this part of the best batch runs, as an early hit often makes the rest needless.
# The prior chance that the culprit is among the points that the user suspects. A higher one saves a third of a
# build when the user is right, and costs half of one when not.
LIKELY_SHARE = 0.5
USELESS_BITS = 1e-6  # If the largest batch gives less than this, no run can tell the suspects apart.


class Probe(Record):
    point: int
    runs: int


class Conclusion(Record):
    status: Status
    first: int  # The suspects, which are one point when the culprit is found.
    last: int
    probability: float  # That the culprit is among them or, for `no_change`, that there is no culprit.

    @property
    def has_culprit(self) -> bool:
        return self.status in ("found", "range")


class Search:
    def __init__(
        self,
        size: int,
        confidence: float = 0.95,
        prior: RatePrior | None = None,
        alternatives: int = 1,
        merge_base: int = 0,
    ) -> None:
        """`alternatives` is the number of symptoms from which this one is chosen."""
        self.ends = (0, size - 1)
        self.confidence = confidence
        self.counts: dict[int, Counts] = dict.fromkeys(self.ends, (0, 0))
        self.excluded: set[int] = set()  # Points that cannot run.
        self.built: set[int] = set()  # Points that cost no build, though they have not run.
        self.build_cost = 1.0  # In runs.
        self._prior = prior or rate_prior()
        self._weights = np.ones(size)
        self._alternatives = alternatives
        self._merge_base = merge_base
        self._posterior: Posterior | None = None
        self._clean_end: int | None = None  # One hit at this end stops the search. See `good_side`.

    def good_side(self, *, fix: bool) -> "Search | None":
        """A new search between the good end and the culprit, if there are hits between them.

        The rate may have risen in two steps. The new search looks for the first point that hits at all, so it
        stops as soon as the good end itself hits.
        """
        found = self.conclusion()
        if not found.has_culprit:
            return None
        good_end = self.ends[1] if fix else self.ends[0]
        first, last = (found.last, good_end) if fix else (good_end, found.first - 1)
        if not any(hits for point, (hits, _) in self.counts.items() if first <= point <= last and point != good_end):
            return None
        side = Search(last + 1, self.confidence, rate_prior(fix=fix), alternatives=2)
        side.ends, side._clean_end = (first, last), good_end
        side.counts = dict.fromkeys(side.ends, (0, 0))
        return side

    def suspect_first(self, likely: Collection[int]) -> None:
        """Raises the prior weight of those points. All the others stay possible."""
        if points := [point for point in likely if self.ends[0] < point <= self.ends[1]]:
            others = self.ends[1] - self.ends[0] - len(points)
            self._weights[points] *= max(1, LIKELY_SHARE / (1 - LIKELY_SHARE) * others / len(points))
            self._posterior = None

    def same_rate(self, points: Collection[int]) -> None:
        """These points are known to have one rate. So the change is not between them, and all count as tested."""
        between = self._weights[min(points) + 1 : max(points) + 1]
        if between.any() or not self.counts.keys() >= set(points):
            between[:] = 0
            self.counts = dict.fromkeys(points, (0, 0)) | self.counts
            self._posterior = None

    def covers(self, point: int) -> bool:
        return self.ends[0] <= point <= self.ends[1]

    def record(self, point: int, hits: int, runs: int) -> None:
        if runs and self.covers(point):
            earlier_hits, earlier_runs = self.counts.get(point, (0, 0))
            self.counts[point] = (earlier_hits + hits, earlier_runs + runs)
            self._posterior = None

    @property
    def posterior(self) -> Posterior:
        if self._posterior is None:
            self._posterior = Posterior(self.counts, self._prior, self._weights)
        return self._posterior

    @property
    def ends_differ(self) -> bool:
        """Among many cases, one will differ by chance, so each needs stronger evidence."""
        doubt = ENDS_DOUBT if self._alternatives == 1 else CHOICE_DOUBT / self._alternatives
        return not (self.unmeasured_ends() or self._clean_end_has_hit()) and self.posterior.no_change <= doubt

    def _clean_end_has_hit(self) -> bool:
        return self._clean_end is not None and self.counts[self._clean_end][0] > 0

    def pooled(self, first: int, last: int) -> tuple[Counts, Counts]:
        """The counts of all points before `first`, and of all from `last` on."""
        before = _total(counts for point, counts in self.counts.items() if point < first)
        return before, _total(counts for point, counts in self.counts.items() if point >= last)

    def next_probe(self) -> Probe | None:
        """None once the answer is confirmed, or no run could improve it."""
        if unmeasured := self.unmeasured_ends():
            return None if self.excluded.intersection(unmeasured) else Probe(unmeasured[0], 1)
        confirmed = 1 - (1 - self.confidence) * CONFIRMED_DOUBT
        if self._weights.max() > 1 and self._is_located(confirmed):
            # The user's guess has led the search, but the runs alone must confirm the answer.
            self._weights, self._posterior = np.minimum(self._weights, 1), None
        if self._clean_end_has_hit() or self.posterior.no_change >= confirmed or self._is_located(confirmed):
            return None
        tested = [point for point in self.counts if point not in self.excluded]
        if not self.ends_differ and (probe := self._best_probe(tested, [])):
            return probe
        if self._is_untried(self._merge_base):  # Where the ends are on two branches, it tells which one changed.
            return Probe(self._merge_base, 1)
        return self._best_probe(tested, self._untried_candidates())

    def conclusion(self) -> Conclusion:
        """What can be said now. It is `inconclusive` until the confidence is reached."""
        posterior = self.posterior
        if not self.unmeasured_ends():
            if posterior.no_change >= self.confidence:
                return Conclusion("no_change", *self.suspects(), posterior.no_change)
            if self._is_located(self.confidence):
                first, last = posterior.likeliest_segment()
                return Conclusion("found" if first == last else "range", first, last, posterior.mass(first, last))
        first, last = posterior.suspects(self.confidence)
        return Conclusion("inconclusive", first, last, posterior.mass(first, last))

    def suspects(self) -> tuple[int, int]:
        return self.posterior.suspects(self.confidence) if self.ends_differ else (self.ends[0] + 1, self.ends[1])

    def cost_left(self) -> float:
        """A rough forecast in runs: the bits still missing, times the cost of a bit from a new point."""
        middle = round(self.posterior.median())
        bits_per_cost = (expected_bits(self.posterior, [middle]) / (self.build_cost + BATCHES)).max()
        return self.posterior.bits_left() / max(float(bits_per_cost), USELESS_BITS)

    def unmeasured_ends(self) -> list[int]:
        return [end for end in self.ends if not self.counts[end][1]]

    def _is_untried(self, point: int) -> bool:
        return self.covers(point) and point not in self.counts and point not in self.excluded

    def _gaps(self) -> UntriedGaps:
        return UntriedGaps(self.posterior.edges, list(filter(self.covers, self.excluded)))

    def _is_located(self, confidence: float) -> bool:
        """Whether the change lies between two tested points, with nothing left to try between them."""
        if self.posterior.masses.max() < confidence or not self.ends_differ:
            return False
        first, last = self.posterior.likeliest_segment()
        return not self._gaps().middles(first - 1, last)

    def _untried_candidates(self) -> list[int]:
        places = self.posterior.quantiles(QUANTILES)
        candidates = {int(point) for point in np.concatenate((np.floor(places), np.ceil(places)))}
        if ready := sorted(filter(self._is_untried, self.built)):
            above = np.searchsorted(ready, places)
            candidates.update(ready[index] for index in np.clip([*above, *above - 1], 0, len(ready) - 1))
        if self.excluded:
            candidates.update(self._gaps().middles(*self.ends))
        return sorted(filter(self._is_untried, candidates))

    def _build_costs(self, untried: list[int]) -> Floats:
        """What it costs to get each point built, counting the tries that will fail."""
        chances = self._gaps().chances(untried) if self.excluded and untried else np.ones(len(untried))
        with np.errstate(divide="ignore"):
            costs = (self.build_cost + 1) / chances - 1
        return np.where([point in self.built for point in untried], 0, costs)

    def _best_probe(self, tested: list[int], untried: list[int]) -> Probe | None:
        points = tested + untried
        if not points:
            return None
        bits = expected_bits(self.posterior, points)
        bits[bits[:, -1] < USELESS_BITS] = 0
        builds = np.concatenate((np.zeros(len(tested)), self._build_costs(untried)))
        worth = bits / (builds[:, None] + BATCHES)
        row, column = np.unravel_index(worth.argmax(), worth.shape)
        if worth[row, column] <= 0:
            return None
        return Probe(points[row], max(1, int(BATCHES[column] * REPLAN_AFTER)))


def _total(counts: Iterable[Counts]) -> Counts:
    pairs = list(counts)
    return sum(hits for hits, _ in pairs), sum(runs for _, runs in pairs)
