"""Sequential tests on pairs of attempts, which docs/statistics.md describes."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

from regress.flaky.intervals import ALPHA

# The alternatives that the test of a regression mixes: the share of unequal pairs that the candidate loses.
_LOSS_SHARES = (0.6, 0.75, 0.9, 0.99)
# The weights of four bet sizes, which are tuned for hit rates from 50% down to 0.
_BET_WEIGHTS = (0.25, 0.2, 0.15, 0.4)
_LARGEST_BET = 0.99  # A bet of everything could never recover from one loss.
FURTHEST_ESTIMATE = 10**9

# A test at a count that was fixed beforehand is sharper than one that may stop at any time. So a fifth of alpha is
# kept for one such test at the default limit, which decides most of the very flaky cases that are still open then.
# That test is not anytime-valid, and it rests on a normal approximation.
FIXED_LOOK = 1000
_FIXED_LOOK_Z = 2.33  # One-sided, at 1%.
_FEWEST_FOR_NORMAL = 100  # The unequal pairs that the normal approximation needs.
_LOG_WEALTH_NEEDED = -math.log(0.8 * ALPHA)


@lru_cache(maxsize=4096)
def log_evidence_of_losing(losses: float, wins: float) -> float:
    """The log of an e-value. If losses are no likelier than wins, it ever passes 1/x with a chance of at most x."""
    logs = [losses * math.log(2 * share) + wins * math.log(2 - 2 * share) for share in _LOSS_SHARES]
    return _log_mixture(logs, [1 / len(logs)] * len(logs))


def loses(losses: float, wins: float, alpha: float) -> bool:
    return losses > wins and log_evidence_of_losing(losses, wins) >= -math.log(alpha)


class RiseExclusion:
    """Evidence against "the candidate's rate is higher by the tolerance or more", gathered by betting."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        smallest = min(2 * tolerance, 1.0)
        last = len(_BET_WEIGHTS) - 1
        self._bets = [_LARGEST_BET * smallest ** (1 - i / last) / (1 - tolerance) for i in range(last + 1)]
        self._log_wealth = [0.0] * len(self._bets)
        self._pairs = self._sum = self._sum_of_squares = 0.0
        self.excluded = False

    @classmethod
    def after(cls, tolerance: float, losses: float, pairs: float) -> "RiseExclusion":
        """The test after this many pairs, in which the candidate hit `losses` times and the baseline never did."""
        exclusion = cls(tolerance)
        exclusion.add(1, losses)
        exclusion.add(0, pairs - losses)
        return exclusion

    def add(self, rise: float, pairs: float = 1) -> None:
        """`rise` is the candidate's hit less the baseline's, each between 0 and 1."""
        gain = self._tolerance - rise
        self._log_wealth = [
            wealth + pairs * math.log1p(bet * gain) for wealth, bet in zip(self._log_wealth, self._bets, strict=True)
        ]
        self._pairs += pairs
        self._sum += pairs * rise
        self._sum_of_squares += pairs * rise * rise
        self.excluded = self.excluded or self.would_exclude(1.0) or self._passes_fixed_look()

    def would_exclude(self, growth: float) -> bool:
        """Whether the rise would be excluded after `growth` times as many pairs like these."""
        if max(self._log_wealth) * growth < _LOG_WEALTH_NEEDED:
            return False
        return _log_mixture([each * growth for each in self._log_wealth], _BET_WEIGHTS) >= _LOG_WEALTH_NEEDED

    def _passes_fixed_look(self) -> bool:
        if self._pairs != FIXED_LOOK or self._sum_of_squares < _FEWEST_FOR_NORMAL:
            return False
        return self._sum + _FIXED_LOOK_Z * math.sqrt(self._sum_of_squares) < self._tolerance * self._pairs


def pairs_to_exclude(tolerance: float, rate: float = 0.0) -> int | None:
    """The pairs that exclude a rise of `tolerance`, where the candidate alone hits at this rate."""
    return least_count(RiseExclusion.after(tolerance, rate, 1).would_exclude)


def pairs_to_reject(rate: float, alpha: float) -> int:
    """The pairs that show a rise from nothing to this rate, on average."""
    hits = least_count(lambda losses: loses(losses, 0, alpha))
    assert hits is not None
    return math.ceil(hits / rate)


def median_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """An anytime-valid 95% interval on the median, whatever the distribution. None for too few values."""
    count = len(values)
    inside = least_count(lambda cut: not loses(count - cut + 1, cut - 1, ALPHA / 2))
    assert inside is not None
    if inside == 1:
        return None
    rising = sorted(values)
    return rising[inside - 2], rising[1 - inside]


def least_count(enough: Callable[[int], bool], above: int = 0) -> int | None:
    """The least count that is enough, where any greater one is too. None if it is out of reach."""
    low, high = above, above + 1
    while not enough(high):
        if high > FURTHEST_ESTIMATE:
            return None
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _log_mixture(logs: Sequence[float], weights: Sequence[float]) -> float:
    top = max(logs)
    return top + math.log(sum(w * math.exp(log - top) for log, w in zip(logs, weights, strict=True)))
