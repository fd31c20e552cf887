"""The pure search, against simulated histories whose culprit is known."""

from itertools import product
from statistics import mean

import numpy as np
import pytest
from scipy.stats import binom, entropy

from regress.bisect.search.information import BATCHES, expected_bits
from regress.bisect.search.planner import Search
from regress.bisect.search.posterior import LOG_HIT, Posterior, rate_prior

COUNTS = {0: (0, 9), 2: (1, 6), 5: (2, 4), 7: (5, 8)}
RATES = np.exp(LOG_HIT)


def play(search, culprit, rates=(0, 1), *, seed=0, broken=(), build_cost=100):
    """Returns the answer, and the points that were built or tried."""
    random, tried = np.random.default_rng(seed), set()
    search.build_cost = build_cost
    while probe := search.next_probe():
        assert probe.point not in search.excluded
        tried.add(probe.point)
        if probe.point in broken:
            search.excluded.add(probe.point)
        else:
            hits = int(random.binomial(probe.runs, rates[probe.point >= culprit]))
            search.record(probe.point, hits, probe.runs)
    return search.conclusion(), tried


def joint_by_brute_force():
    """By culprit, rate before and rate after; then by the one rate of no change."""
    prior = rate_prior()
    changed = np.zeros((8, len(RATES), len(RATES)))
    for culprit in range(1, 8):
        before = np.prod([binom.pmf(*COUNTS[point], RATES) for point in COUNTS if point < culprit], axis=0)
        after = np.prod([binom.pmf(*COUNTS[point], RATES) for point in COUNTS if point >= culprit], axis=0)
        changed[culprit] = prior.changed * np.outer(before, after) / 7
    steady = prior.unchanged * np.prod([binom.pmf(*counts, RATES) for counts in COUNTS.values()], axis=0)
    total = changed.sum() + steady.sum()
    return changed / total, steady / total


def test_posterior_is_bayes_rule_over_every_commit():
    changed, steady = joint_by_brute_force()
    posterior = Posterior(COUNTS, rate_prior())
    assert [posterior.mass(point, point) for point in range(1, 8)] == pytest.approx(changed.sum(axis=(1, 2))[1:])
    assert posterior.no_change == pytest.approx(steady.sum())


def test_expected_bits_are_the_mutual_information():
    changed, steady = joint_by_brute_force()
    chances = binom.pmf(np.arange(5), 4, RATES[:, None])
    rows = [changed[culprit].sum(axis=0 if culprit <= 4 else 1) @ chances for culprit in range(1, 8)]
    joint = np.array([*rows, steady @ chances])
    bits = entropy(joint.sum(0), base=2) + entropy(joint.sum(1), base=2) - entropy(joint.ravel(), base=2)
    column = list(BATCHES).index(4)
    assert expected_bits(Posterior(COUNTS, rate_prior()), [4])[0, column] == pytest.approx(bits)


@pytest.mark.parametrize("rates", [(0, 1), (0, 0.5), (0, 0.1), (0.05, 0.5), (0.02, 0.2)])
def test_flaky_culprits_are_found_in_about_twelve_builds(rates):
    culprits = np.random.default_rng(1).integers(1, 1025, size=10).tolist()
    results = [play(Search(1025), culprit, rates, seed=seed) for seed, culprit in enumerate(culprits)]
    assert sum(answer.first == culprit for (answer, _), culprit in zip(results, culprits, strict=True)) >= 9
    assert mean(len(tried) for _, tried in results) <= 13.5
    assert all({answer.first - 1, answer.first} <= tried for answer, tried in results)


@pytest.mark.parametrize("rate", [0, 0.2, 1])
def test_no_culprit_is_named_where_nothing_changed(rate):
    assert {play(Search(1025), 1, (rate, rate), seed=seed)[0].status for seed in range(5)} == {"no_change"}


def test_ends_the_wrong_way_round_are_no_change():
    assert play(Search(100), 40, (1, 0))[0].status == "no_change"


def test_a_fix_is_found():
    answer, _ = play(Search(300, prior=rate_prior(fix=True)), 123, (0.3, 0))
    assert (answer.status, answer.first) == ("found", 123)


def test_a_deterministic_case_runs_once_at_each_point():
    for size in range(2, 12):
        for culprit in range(1, size):
            search = Search(size, prior=rate_prior(deterministic=True))
            answer, _ = play(search, culprit)
            assert (answer.status, answer.first) == ("found", culprit)
            assert {runs for _, runs in search.counts.values()} == {1}


@pytest.mark.parametrize(("rates", "culprit"), list(product([(0, 1), (0, 0.4)], [150, 199, 701, 900])))
def test_a_long_broken_stretch_is_stepped_around(rates, culprit):
    answer, tried = play(Search(1025), culprit, rates, broken=range(200, 700))
    assert (answer.status, answer.first) == ("found", culprit)
    assert len(tried) <= (35 if culprit in (199, 701) else 20)


@pytest.mark.parametrize(("rates", "culprit"), list(product([(0, 1), (0, 0.4)], [200, 450, 700])))
def test_a_culprit_inside_a_broken_stretch_gives_that_range(rates, culprit):
    answer, tried = play(Search(1025), culprit, rates, broken=range(200, 700))
    assert (answer.status, answer.first, answer.last) == ("range", 200, 700)
    assert len(tried) <= 35


def test_every_commit_of_a_short_stretch_is_tried():
    answer, _ = play(Search(40), 22, broken={20, 21, 23, 24})
    assert (answer.status, answer.first, answer.last) == ("range", 20, 22)


def test_an_end_that_cannot_be_tested_gives_no_answer():
    answer, tried = play(Search(50), 20, broken={49})
    assert (answer.status, tried) == ("inconclusive", {0, 49})


def test_built_points_are_preferred():
    search = Search(1025)
    search.built = set(range(7, 1025, 32))
    answer, tried = play(search, 600)
    assert answer.first == 600
    assert len(tried - search.built) <= 2 + 5


def test_a_search_cut_short_gives_the_suspects():
    search = Search(101)
    for point, hits in ((0, 0), (100, 20), (50, 20), (25, 0)):
        search.record(point, hits, 20)
    answer = search.conclusion()
    assert (answer.status, answer.first, answer.last) == ("inconclusive", 26, 50)


def test_rates_from_further_out_settle_no_change_sooner():
    fresh, told = Search(9), Search(9, prior=rate_prior().given((0, 100), (50, 100)))
    assert play(fresh, 1, (0, 0))[0].status == play(told, 1, (0, 0))[0].status == "no_change"
    assert told.counts[8][1] < 20 < fresh.counts[8][1]


def test_prior_weights_follow_bayes_rule():
    weights = np.array([0, 1, 5, 0, 2, 1, 9, 1.0])
    changed, steady = joint_by_brute_force()
    joint = changed.sum(axis=(1, 2)) * 7 * weights / weights.sum()
    posterior = Posterior(COUNTS, rate_prior(), weights)
    expected = joint[1:] / (joint.sum() + steady.sum())
    assert [posterior.mass(point, point) for point in range(1, 8)] == pytest.approx(expected)


@pytest.mark.parametrize(("culprit", "most_builds"), [(607, 9), (608, 14), (1, 14)])
def test_likely_points_are_tried_first_and_no_other_is_ruled_out(culprit, most_builds):
    search = Search(1025)
    search.suspect_first(range(7, 1007, 25))
    answer, tried = play(search, culprit)
    assert (answer.status, answer.first) == ("found", culprit)
    assert len(tried) <= most_builds
