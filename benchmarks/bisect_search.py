"""Accuracy and cost of the bisect search, beside git-bayesect's own code and a model of `git bisect run`.

    python benchmarks/bisect_search.py [--trials 300] [--only accuracy|null|calibration|planning]

Histories have 1,024 commits, the culprit is uniform, and no tool is told the rates. Everything but
`planning` is seeded. Needs `pip install git-bayesect`.
"""

import argparse
import os
import time
from statistics import mean, median
from typing import NamedTuple

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from git_bayesect import Bisector

from regress.bisect.search.planner import Search

COMMITS = 1024
DEAR_BUILD = 100
COST_TARGETS = {(0, 1): 1260, (0, 0.5): 1400, (0, 0.1): 1800, (0.05, 0.5): 1500, (0.02, 0.2): 1750}


class Trial(NamedTuple):
    named: int | None
    runs: int
    builds: int
    probability: float = 1.0


def regress(hits_in, build_cost):
    search = Search(COMMITS + 1)
    search.build_cost = build_cost
    while probe := search.next_probe():
        search.record(probe.point, hits_in(probe.point, probe.runs), probe.runs)
    answer = search.conclusion()
    runs = sum(runs for _, runs in search.counts.values())
    return Trial(answer.first if answer.status == "found" else None, runs, len(search.counts), answer.probability)


def git_bayesect(hits_in, build_cost):
    """As `git bayesect run` drives it. Its index 0 is the newest commit."""
    bisector, built = Bisector(np.ones(COMMITS + 1)), set()
    while bisector.distribution.max() < 0.95:
        index = bisector.select()
        built.add(index)
        bisector.record(index, bool(hits_in(COMMITS - index, 1)))
    return Trial(COMMITS - int(bisector.distribution.argmax()), bisector.num_total_observations, len(built))


def git_bisect_run(hits_in, build_cost):
    """Halving, with a script that calls a commit bad at its first hit in ten runs."""
    good, bad, runs, builds = 0, COMMITS, 0, 0
    while bad - good > 1:
        middle = (good + bad) // 2
        first_hit = next((run for run in range(1, 11) if hits_in(middle, 1)), None)
        good, bad = (good, middle) if first_hit else (middle, bad)
        runs, builds = runs + (first_hit or 10), builds + 1
    return Trial(bad, runs, builds)


def simulate(tool, rates, build_cost, seed):
    random = np.random.default_rng(seed)
    culprit = int(random.integers(1, COMMITS + 1))
    trial = tool(lambda point, runs: int(random.binomial(runs, rates[point >= culprit])), build_cost)
    return trial, trial.named == culprit


def measure(tool, rates, build_cost, trials):
    """Prints a row, and returns the share of right answers, the mean builds and the mean cost."""
    results, right = zip(*(simulate(tool, rates, build_cost, seed) for seed in range(trials)), strict=True)
    runs, builds = mean(t.runs for t in results), mean(t.builds for t in results)
    cost = runs + build_cost * builds
    print(
        f"  {tool.__name__:15} right {mean(right):6.1%}  runs {runs:6.1f}  builds {builds:6.1f}  cost {cost:7.0f}",
        flush=True,
    )
    return mean(right), builds, cost, runs


def verdict(met):
    return "met" if met else "MISSED"


def accuracy(trials):
    for rates, target in COST_TARGETS.items():
        print(f"{rates[0]:.0%} to {rates[1]:.0%}, a build costs {DEAR_BUILD} runs")
        right, builds, cost, _ = measure(regress, rates, DEAR_BUILD, trials)
        _, peer_builds, peer_cost, peer_runs = measure(git_bayesect, rates, DEAR_BUILD, trials)
        measure(git_bisect_run, rates, DEAR_BUILD, trials)
        met = right >= 0.95 and builds <= 13 and cost <= target
        print(f"  target 95% right, 13 builds, cost {target}: {verdict(met)}; {cost / peer_cost:.2f} of git-bayesect's")
        if rates[1] < 1:
            print("  when a build costs one run")
            right, _, cost, _ = measure(regress, rates, 1, trials)
            peer_cost = peer_runs + peer_builds  # Its choices do not depend on costs.
            met = right >= 0.95 and cost < peer_cost
            print(f"  target 95% right, below git-bayesect's {peer_cost:.0f}: {verdict(met)}; {cost / peer_cost:.2f}")


def null(trials):
    for rate in (0, 0.02, 0.2, 0.5, 1):
        results = [simulate(regress, (rate, rate), DEAR_BUILD, seed)[0] for seed in range(trials)]
        named = mean(t.named is not None for t in results)
        print(
            f"{rate:4.0%} throughout: a culprit named in {named:.1%} (target 5%: {verdict(named <= 0.05)}), "
            f"median runs {median(t.runs for t in results):.0f}, builds {mean(t.builds for t in results):.1f}",
            flush=True,
        )


def calibration(trials):
    """Searches cut short at random, so that they state every probability: is each as often right as it says?"""
    stated = []
    for seed in range(trials * 5):
        random = np.random.default_rng(seed)
        rates = list(COST_TARGETS)[1 + seed % 4]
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
            start = time.perf_counter()
            probe = search.next_probe()
            seconds.append(time.perf_counter() - start)
            if probe is None:
                break
            hits = int(random.binomial(probe.runs, 0.2 if probe.point >= 61_803 else 0.02))
            search.record(probe.point, hits, probe.runs)
    print(
        f"planning a step on 100,000 commits: median {median(seconds) * 1e3:.2f} ms, "
        f"slowest of {len(seconds)} {max(seconds) * 1e3:.1f} ms (target 50 ms: {verdict(max(seconds) < 0.05)})"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, null, calibration, planning)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.trials)
