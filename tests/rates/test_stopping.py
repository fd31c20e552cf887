"""The stopping rules, by seeded simulation and without processes."""

import random
from collections import deque
from pathlib import Path

import pytest

from regress.flaky.intervals import rate_of
from regress.model import NO_TOOLCHAIN, Attempt, Case, Command, Device, Job, Outcome, Request, Result
from regress.rates.stopping import GIVE_UP_AFTER, RepeatPolicy, StoppingRule

JOB = Job(Request(Case("s::c", Command("true", "."), repeat=7), NO_TOOLCHAIN, "command"), "none")
PASS, FAIL = Result(Outcome.PASS), Result(Outcome.FAIL)
RACE = Path(__file__).parents[3] / "shared/samples/gpu-race-hits.txt"


def play(rule, draw, slots=1, limit=10**9):
    """`limit` stands for a budget or Ctrl-C."""
    policy, flying, device = RepeatPolicy([JOB], rule, slots=slots), deque(), Device("host")
    [evidence] = policy.evidence
    while evidence.attempts < limit:
        while len(flying) < slots and (order := policy.next_order()):
            flying.append(order[0])
        if not flying:
            break
        policy.observe(Attempt(JOB.key, flying.popleft().number, 0, device, 0, 1, draw()))
    return policy, evidence


def test_without_a_rule_the_suite_says_how_often():
    assert play(StoppingRule(), lambda: (PASS,))[1].attempts == 7


@pytest.mark.parametrize(("rate", "runs"), [(0.1, 29), (0.05, 59), (0.01, 299)])
def test_rule_out_takes_just_the_runs_that_it_needs(rate, runs):
    policy, evidence = play(StoppingRule(rule_out=rate), lambda: (PASS,), slots=8)
    assert (evidence.attempts, policy.is_met(JOB.key)) == (runs, True)


def test_rule_out_counts_attempts_and_not_the_trials_inside_them():
    assert play(StoppingRule(rule_out=0.1), lambda: (Result(Outcome.PASS, k_of_n=(0, 1000)),))[1].attempts == 29


def test_rule_out_counts_no_skip_and_waits_for_every_inner_test():
    results = iter(
        [(Result(Outcome.SKIP),)] * 3
        + [(Result(Outcome.PASS, "a"),)]
        + [(Result(Outcome.PASS, "a"), Result(Outcome.PASS, "b"))] * 99
    )
    assert play(StoppingRule(rule_out=0.1), lambda: next(results))[1].attempts == 3 + 1 + 29


def test_an_open_rule_gives_up_on_a_case_that_never_runs():
    policy, evidence = play(StoppingRule(until_hits=1), lambda: (Result(Outcome.ERROR),))
    assert (evidence.attempts, policy.is_met(JOB.key)) == (GIVE_UP_AFTER, False)


def test_a_crash_at_exit_is_a_rate_over_all_attempts():
    results = iter([(Result(Outcome.PASS, "a"), Result(Outcome.CRASH))] + [(Result(Outcome.PASS, "a"),)] * 6)
    tests = play(StoppingRule(), lambda: next(results))[1].tests
    assert {name: (each.tally.hits, each.tally.runs) for name, each in tests.items()} == {"a": (0, 7), "": (1, 7)}


RULES = {
    "fixed": (StoppingRule(repeat=20), 1),
    "until hits": (StoppingRule(until_hits=3), 1),
    "until hits, in parallel": (StoppingRule(until_hits=3), 4),
    "rule out": (StoppingRule(rule_out=0.1), 1),
    "rule out, in parallel": (StoppingRule(rule_out=0.1), 4),
    "budget": (StoppingRule(until_budget=True), 1),
}


def coverage(name, truth, streams, rng):
    rule, slots = RULES[name]
    covered = []
    for stream in streams:
        limit = rng.randrange(1, 60) if rule.until_budget else 10**9
        policy, evidence = play(rule, lambda stream=stream: (FAIL if next(stream) else PASS,), slots, limit)
        tally = evidence.tests[""].tally
        rate = rate_of(tally.hits, tally.runs, fixed=policy.count_was_fixed(JOB.key))
        covered.append(rate.low <= truth <= rate.high)
    return sum(covered) / len(covered)


@pytest.mark.parametrize("truth", [0.05, 0.13, 0.5])
@pytest.mark.parametrize("name", RULES)
def test_intervals_cover_the_true_rate_under_every_rule(name, truth):
    rng = random.Random(1)
    assert coverage(name, truth, [iter(lambda: rng.random() < truth, None)] * 600, rng) >= 0.95


@pytest.mark.skipif(not RACE.exists(), reason="needs the recorded GPU race")
@pytest.mark.parametrize("name", RULES)
def test_intervals_cover_the_rate_of_a_real_race(name):
    hits = [mark == "1" for line in RACE.read_text().splitlines() if not line.startswith("#") for mark in line]
    stream = iter(hits)
    assert coverage(name, sum(hits) / len(hits), [stream] * min(600, len(hits) // 40), random.Random(1)) >= 0.95
