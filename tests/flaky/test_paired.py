import random
from collections import defaultdict

import pytest
from scipy import stats

from regress.flaky.paired import RiseExclusion, least_count, loses, median_interval


@pytest.mark.parametrize("alpha", [0.05, 0.001])
def test_a_fair_coin_seldom_ever_loses(alpha):
    """Exactly, by following every path of 200 unequal pairs."""
    alive, alarm = {0: 1.0}, 0.0
    for pairs in range(1, 201):
        after = defaultdict(float)
        for losses, chance in alive.items():
            after[losses] += chance / 2
            after[losses + 1] += chance / 2
        alive = {losses: chance for losses, chance in after.items() if not loses(losses, pairs - losses, alpha)}
        alarm = 1 - sum(alive.values())
    assert alpha / 4 < alarm <= alpha


@pytest.mark.parametrize("tolerance", [0.05, 0.1, 0.3, 0.6])
def test_a_rise_from_nothing_to_the_tolerance_is_seldom_excluded(tolerance):
    alive = {0: 1.0}
    for pairs in range(1, 201):
        after = defaultdict(float)
        for hits, chance in alive.items():
            after[hits] += chance * (1 - tolerance)
            after[hits + 1] += chance * tolerance
        alive = {
            hits: chance
            for hits, chance in after.items()
            if hits >= tolerance * pairs or not RiseExclusion.after(tolerance, hits, pairs).excluded
        }
    assert 0.01 < 1 - sum(alive.values()) <= 0.05


def test_a_rise_between_flaky_builds_is_seldom_excluded():
    rng, excluded = random.Random(1), 0
    for _ in range(300):
        exclusion = RiseExclusion(0.1)
        for _ in range(1000):
            exclusion.add((rng.random() < 0.5) - (rng.random() < 0.4))
        excluded += exclusion.excluded
    assert 0 < excluded <= stats.binom.ppf(0.99, 300, 0.05)  # The bound is tight here: allow for the sample.


def test_the_median_stays_inside_its_interval_whatever_the_tails():
    rng, lost = random.Random(2), 0
    for _ in range(200):
        values = [rng.gauss(0, 1) / rng.gauss(0, 1) for _ in range(60)]
        intervals = [median_interval(values[:count]) for count in range(8, 61)]
        lost += any(not low <= 0 <= high for low, high in intervals)
    assert 0 < lost <= 0.05 * 200
    assert median_interval([1.0] * 5) is None


def test_least_count():
    assert [least_count(lambda n, least=least: n >= least) for least in (1, 2, 77, 10**12)] == [
        1,
        2,
        77,
        None,
    ]
