"""How often the gate is wrong, and how many attempts it spends, beside two rules that CI jobs use.

    python -m benchmarks.gate_accuracy [--gates 200]

Everything is seeded. Each case goes through the gate's own code, with its default options, on simulated attempts.
"""

import argparse
import functools
import random
from collections import Counter
from statistics import mean

from regress.gate.summary import GateSummary
from tests.gate.simulation import Polluted, one_of

FLAKY_RATES = [0.01 + 0.49 * index / 19 for index in range(20)]
CLEAN = (0, 0)
SCENARIOS = [
    ("200 equal cases, 20 flaky at 1 to 50%", [(p, p) for p in FLAKY_RATES] + [CLEAN] * 180, "rejects <= 5%"),
    ("1 of 30: 0 to 10%", [(0, 0.1)] + [CLEAN] * 29, "accepts <= 5%, rejects >= 90%"),
    ("1 of 30: 5 to 25%", [(0.05, 0.25)] + [CLEAN] * 29, "accepts <= 5%, rejects >= 90%"),
    ("1 of 300: 0 to 25%, after another test", [(Polluted(0), Polluted(0.25))] + [CLEAN] * 299, "accepts <= 5%"),
    ("alone: 0 to 55%", [(0, 0.55)], "<= 50 attempts"),
    ("alone: clean", [CLEAN], "<= 90 attempts"),
    ("alone: 0 to 100%", [(0, 1)], ""),
    ("alone: 0 to 10%", [(0, 0.1)], "accepts <= 5%"),
    ("alone: 0 to 5%", [(0, 0.05)], ""),
    ("alone: 0 to 2%", [(0, 0.02)], ""),
    ("alone: 40 to 50%", [(0.4, 0.5)], "accepts <= 5%"),
    ("alone: 20% on both", [(0.2, 0.2)], "rejects <= 5%"),
    ("alone: 50% on both", [(0.5, 0.5)], "rejects <= 5%"),
    ("alone: 55% to 0", [(0.55, 0)], ""),
]


@functools.cache
def clean_row(cases):
    """Nothing in a clean case is left to chance, so it is simulated once."""
    return one_of(cases, *CLEAN, seed=0)


def simulated_gate(cases, seed):
    rows = [
        clean_row(len(cases)) if rates == CLEAN else one_of(len(cases), *rates, seed * len(cases) + index)
        for index, rates in enumerate(cases)
    ]
    return GateSummary("baseline", "candidate", rows)


def any_new_hit_in_20(cases, rng):
    """Rejects where 20 runs a side hit on the candidate and not on the baseline."""
    return any(rng.random() > (1 - after) ** 20 and rng.random() < (1 - before) ** 20 for before, after in cases)


def retry_3_times(cases, rng):
    """Rejects where the candidate fails three times in a row."""
    return any(rng.random() < after**3 for _, after in cases)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gates", type=int, default=200, help="of 200 cases; 5 times as many of the others")
    gates = parser.parse_args().gates
    print("| Scenario | Gates | Accept | Reject | Inconclusive | Attempts | Target | ", end="")
    print("Rejects: any new hit in 20 | Rejects: 3 retries |\n" + "|---" * 9 + "|")
    for name, cases, target in SCENARIOS:
        trials = gates if len(cases) > 100 else 5 * gates
        decisions, attempts = Counter(), []
        for seed in range(trials):
            summary = simulated_gate(cases, seed)
            decisions[summary.decision] += 1
            attempts.append(sum(row.baseline.attempts + row.candidate.attempts for row in summary.results))
        rng = random.Random(0)
        rates = [[side.rate if isinstance(side, Polluted) else side for side in case] for case in cases]
        shares = [f"{decisions[each] / trials:.1%}" for each in ("accept", "reject", "inconclusive")]
        rules = [f"{mean(rule(rates, rng) for _ in range(trials)):.1%}" for rule in (any_new_hit_in_20, retry_3_times)]
        print(
            "|",
            " | ".join([name, str(trials), *shares, f"{mean(attempts):,.0f}", target, *rules]),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
