"""The gate's promises, by seeded simulation. benchmarks/gate_accuracy.py has the full table."""

from collections import Counter
from statistics import mean

import pytest

from regress.gate.summary import GateOptions
from tests.gate.simulation import gate, one_of


def test_equal_rates_seldom_raise_an_alarm_in_200_cases():
    rates = [0.01 + 0.49 * index / 19 for index in range(20)]
    gates = [
        {one_of(200, rate, rate, 20 * trial + index).change for index, rate in enumerate(rates)} for trial in range(40)
    ]
    assert sum("regressed" in changes for changes in gates) <= 0.05 * 40
    assert sum("inconclusive" in changes for changes in gates) <= 0.2 * 40


@pytest.mark.parametrize(("before", "after"), [(0, 0.1), (0.05, 0.25)])
def test_one_regression_in_30_cases_is_caught(before, after):
    changes = Counter(one_of(30, before, after, seed).change for seed in range(400))
    assert changes["unchanged"] + changes["improved"] <= 0.05 * 400
    assert changes["regressed"] >= 0.9 * 400


def test_a_race_is_rejected_within_50_attempts():
    gates = [gate([(0, 0.55)], seed) for seed in range(100)]
    assert {summary.decision for summary, _ in gates} == {"reject"}
    assert mean(len(steps) for _, steps in gates) <= 50


def test_a_clean_case_is_accepted_within_90_attempts():
    summary, steps = gate([(0, 0)])
    assert summary.decision == "accept"
    assert len(steps) <= 90


def test_many_tests_in_one_program_share_one_chance_of_a_false_alarm():
    tests = {f"t{index}": 0.5 for index in range(40)}
    decisions = [gate([(tests, tests)], seed, GateOptions(max_runs=60))[0].decision for seed in range(30)]
    assert decisions.count("reject") <= 1


def test_a_whole_suite_treats_each_case_as_these_simulations_do():
    summary, _ = gate([(0, 1)] + [(0, 0)] * 29)
    expected = [one_of(30, 0, after, seed=0).candidate.attempts for after in (1, 0)]
    assert [row.candidate.attempts for row in summary.results[:2]] == expected
    assert expected[0] > one_of(1, 0, 1, seed=0).candidate.attempts
