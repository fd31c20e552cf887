"""Accuracy and cost of a bisect, beside git-bayesect's own code and a model of `git bisect run`.

    python -m benchmarks.bisect_search [--trials 200] [--only PART]

Histories have 1,024 commits, the culprit is uniform, and no tool is told the rates. Everything but
`planning` is seeded. Needs `pip install git-bayesect`.
"""

import argparse
import os
import time
from functools import partial
from statistics import mean, median
from typing import NamedTuple

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from git_bayesect import Bisector

from benchmarks.bisect_simulation import COMMITS, TEST, Scenario, simulated_bisect
from regress.bisect.search.planner import LIKELY_SHARE, Search

DEAR_BUILD = 100
RATES = [(0, 1), (0, 0.5), (0, 0.1), (0.05, 0.5), (0.02, 0.2)]
PEER_BATCHES = (10, 25, 50)  # git-bayesect runs a pick once. Where builds are slow, a user would make it run more.
LIKELY_COMMITS = 40


class Trial(NamedTuple):
    named: int | None
    runs: int
    builds: int


def regress(scenario, random, build_cost, test=None):
    return Trial(*simulated_bisect(scenario, random, build_cost, test))


def git_bayesect(scenario, random, build_cost, batch):
    """As `git bayesect run` drives it, with `batch` runs for each pick. Its index 0 is the newest commit."""
    weights = np.ones(COMMITS + 1)
    if likely := [COMMITS - point for point in scenario.likely]:  # The same prior as regress has.
        weights[likely] = LIKELY_SHARE / (1 - LIKELY_SHARE) * (COMMITS - len(likely)) / len(likely)
    bisector, built = Bisector(weights), set()
    while bisector.distribution.max() < 0.95:
        index = bisector.select()
        built.add(index)
        for draw in random.random(batch):
            bisector.record(index, bool(draw < scenario.rate(COMMITS - index)))
    return Trial(COMMITS - int(bisector.distribution.argmax()), bisector.num_total_observations, len(built))


def git_bisect_run(scenario, random, build_cost):
    """Halving, with a script that calls a commit bad at its first hit in ten runs."""
    good, bad, runs, builds = 0, COMMITS, 0, 0
    while bad - good > 1:
        middle = (good + bad) // 2
        first_hit = next((run for run in range(1, 11) if random.random() < scenario.rate(middle)), None)
        good, bad = (good, middle) if first_hit else (middle, bad)
        runs, builds = runs + (first_hit or 10), builds + 1
    return Trial(bad, runs, builds)


def one_step(rates, random, **more):
    return Scenario({0: rates[0], int(random.integers(1, COMMITS + 1)): rates[1]}, **more)


def play(tool, make_scenario, build_cost, trials):
    for seed in range(trials):
        random = np.random.default_rng(seed)
        scenario = make_scenario(random)
        yield scenario, tool(scenario, random, build_cost)


def measure(name, tool, make_scenario, trials, build_cost=DEAR_BUILD):
    """Prints a row, and returns the mean runs and builds."""
    played = list(play(tool, make_scenario, build_cost, trials))
    right = mean(trial.named == scenario.culprit for scenario, trial in played)
    later_step = mean(trial.named in scenario.rates.keys() - {scenario.culprit} for scenario, trial in played)
    runs, builds = mean(trial.runs for _, trial in played), mean(trial.builds for _, trial in played)
    most, cost = max(trial.builds for _, trial in played), runs + build_cost * builds
    row = f"  {name:24} right {right:6.1%}  runs {runs:6.1f}  builds {builds:5.1f} (most {most})  cost {cost:6.0f}"
    print(row + (f"  the later step {later_step:.1%}" if later_step else ""), flush=True)
    return runs, builds


def beside_the_peer(make_scenario, trials, batches=PEER_BATCHES):
    runs, builds = measure("regress", regress, make_scenario, trials)
    tools = {f"git-bayesect, {batch} a pick": partial(git_bayesect, batch=batch) for batch in batches}
    peers = [measure(name, tool, make_scenario, trials) for name, tool in tools.items()]
    best = min(peer_runs + DEAR_BUILD * peer_builds for peer_runs, peer_builds in peers)
    print(f"  cost against git-bayesect at its best: {(runs + DEAR_BUILD * builds) / best:.2f}")


def accuracy(trials):
    for rates in RATES:
        print(f"{rates[0]:.0%} to {rates[1]:.0%}")
        make_scenario = partial(one_step, rates)
        beside_the_peer(make_scenario, trials, PEER_BATCHES if rates[1] < 1 else (1, 3, 10))
        measure("git bisect run", git_bisect_run, make_scenario, trials)
        if rates[1] < 1:  # These two take many small steps, so they get a quarter of the trials.
            peer = measure("git-bayesect as it ships", partial(git_bayesect, batch=1), make_scenario, trials // 4)
            ours = measure("regress, cheap builds", regress, make_scenario, trials // 4, build_cost=1)
            print(f"  cost against it where a build costs one run: {sum(ours) / sum(peer):.2f}")


def order_dependent(trials):
    print("0% to 25%, only after another test; the runs of the test alone are counted too")
    make_scenario = partial(one_step, (0, 0.25), needs_other_tests=True)
    measure("regress --test", partial(regress, test=TEST), make_scenario, trials)


def two_steps(trials):
    def make_scenario(random):
        first, second = sorted(random.choice(np.arange(1, COMMITS + 1), 2, replace=False).tolist())
        return Scenario({0: 0, first: 0.15, second: 0.7})

    print("0% to 15% to 70%; the right answer is the first step")
    beside_the_peer(make_scenario, trials, (50,))


def likely(trials):
    def make_scenario(rates, among, random):
        points = (random.permutation(COMMITS) + 1).tolist()
        culprit = points[0] if among else points[-1]
        return Scenario({0: rates[0], culprit: rates[1]}, frozenset(points[:LIKELY_COMMITS]))

    for rates, batches in (((0, 1), (1, 3, 10)), ((0, 0.1), (25, 50)), ((0.02, 0.2), (25, 50))):
        for among in (True, False):
            print(f"{rates[0]:.0%} to {rates[1]:.0%}, the culprit {'is' if among else 'is not'} a likely commit")
            beside_the_peer(partial(make_scenario, rates, among), trials, batches)


def null(trials):
    for rate in (0, 0.02, 0.2, 0.5, 1):
        results = [trial for _, trial in play(regress, partial(one_step, (rate, rate)), DEAR_BUILD, trials)]
        print(
            f"{rate:4.0%} throughout: a culprit named in {mean(t.named is not None for t in results):.1%}, "
            f"median runs {median(t.runs for t in results):.0f}, builds {mean(t.builds for t in results):.1f}",
            flush=True,
        )


def calibration(trials):
    """Searches cut short at random, so that they state every probability: is each as often right as it says?"""
    stated = []
    for seed in range(trials * 5):
        random = np.random.default_rng(seed)
        rates = RATES[1 + seed % 4]
        search, culprit = Search(33), int(random.integers(1, 33))
        search.build_cost = 10
        for _ in range(int(random.integers(10, 100))):
            if probe := search.next_probe():
                hits = int(random.binomial(probe.runs, rates[probe.point >= culprit]))
                search.record(probe.point, hits, probe.runs)
        first, last = search.posterior.likeliest_segment()
        if search.ends_differ:
            stated.append((search.posterior.mass(first, last), first <= culprit <= last))
    for low, high in ((0, 0.6), (0.6, 0.8), (0.8, 0.95), (0.95, 1)):
        if group := [(probability, right) for probability, right in stated if low < probability <= high]:
            said, right = (mean(column) for column in zip(*group, strict=True))
            print(f"stated {said:.1%} on average, right {right:.1%} of {len(group)} times")


def planning(trials):
    random, seconds = np.random.default_rng(0), []
    for build_cost, untestable in ((DEAR_BUILD, ()), (1, ()), (DEAR_BUILD, range(20_000, 50_000))):
        search = Search(100_001)
        search.build_cost = build_cost
        search.excluded.update(untestable)
        while True:
            start = time.process_time()
            probe = search.next_probe()
            seconds.append(time.process_time() - start)
            if probe is None:
                break
            hits = int(random.binomial(probe.runs, 0.2 if probe.point >= 61_803 else 0.02))
            search.record(probe.point, hits, probe.runs)
    print(
        f"planning a step on 100,000 commits: median {median(seconds) * 1e3:.2f} ms, "
        f"slowest of {len(seconds)} {max(seconds) * 1e3:.1f} ms"
    )


if __name__ == "__main__":
    functions = (accuracy, order_dependent, two_steps, likely, null, calibration, planning)
    parts = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.trials)
