import itertools
import random

import pytest
from scipy import stats

from regress.flaky.bursts import BurstCheck
from regress.flaky.devices import odd_device
from regress.flaky.fisher import chance_of_difference, chance_of_excess


def test_fisher_matches_scipy():
    counts = [(0, 0), (0, 3), (1, 3), (3, 3), (11, 20), (10, 20), (1523, 144384), (499_000, 10**6)]
    for (a, m), (b, n) in itertools.product(counts, repeat=2):
        expected = stats.fisher_exact([[a, m - a], [b, n - b]], alternative="greater").pvalue
        assert chance_of_excess((a, m), (b, n)) == pytest.approx(expected, rel=1e-6, abs=1e-200)
    assert chance_of_difference((11, 20), (0, 20)) == pytest.approx(0.000145, abs=1e-6)


def burst_warning(rng, after_pass, after_hit):
    check, hit = BurstCheck(), False
    for _ in range(300):
        hit = rng.random() < (after_hit if hit else after_pass)
        check.add(hit)
    return check.warning()


def test_bursts_are_found_and_independent_hits_are_left_alone():
    rng = random.Random(2)
    assert all(burst_warning(rng, 0.1, 0.8) for _ in range(50))
    assert sum(bool(burst_warning(rng, 0.36, 0.36)) for _ in range(500)) <= 2
    assert not any(burst_warning(rng, rate, rate) for rate in (0, 1))


def test_the_one_gpu_that_hangs_is_named():
    counts = {f"gpu{index}": (0, runs) for index, runs in enumerate([3, 3, 3, 3, 3, 4, 4])}
    odd = odd_device(counts | {"gpu7": (3, 3)})
    assert odd.warning() == "device gpu7 differs from the rest: it hit 3/3, and the others 0/23"


def test_of_two_devices_the_one_that_hits_is_odd():
    assert odd_device({"a": (0, 20), "b": (15, 20)}).device == "b"
    assert odd_device({"a": (15, 20), "b": (0, 0)}) is None


def test_equal_devices_are_seldom_told_apart():
    rng = random.Random(3)
    hosts = [{str(gpu): (sum(rng.random() < 0.3 for _ in range(40)), 40) for gpu in range(8)} for _ in range(300)]
    assert sum(odd_device(counts) is not None for counts in hosts) <= 3
