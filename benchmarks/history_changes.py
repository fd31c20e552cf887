"""How often `history` and the dashboard call a steady case changed, and how often they find a real change.

python benchmarks/history_changes.py
"""

import numpy as np

from regress.history.changes import change_to_report

STEADY_TRIALS = 100_000
CHANGED_TRIALS = 2_000
TOOLCHAINS = 25


def counts_at(draw: np.random.Generator, rates: list[float], runs: int, trials: int) -> list[list[tuple[int, int]]]:
    return [[(hits, runs) for hits in row] for row in draw.binomial(runs, rates, (trials, len(rates))).tolist()]


def until_three_hits(draw: np.random.Generator, rate: float, trials: int) -> list[list[tuple[int, int]]]:
    return [[(3, 3 + passes) for passes in row] for row in draw.negative_binomial(3, rate, (trials, 2)).tolist()]


def share_changed(trials: list[list[tuple[int, int]]]) -> str:
    return f"{np.mean([change_to_report(counts) is not None for counts in trials]):9.3%}"


def main() -> None:
    draw = np.random.default_rng(1)
    print("Steady cases called changed (the bound is 1%)")
    print(f"{'rate':>5} {'2 x 20':>9} {'2 x 1000':>9} {'25 x 20':>9} {'to 3 hits':>9}")
    for rate in (0.02, 0.2, 0.5):
        shapes = ((2, 20), (2, 1000), (TOOLCHAINS, 20))
        shares = [share_changed(counts_at(draw, [rate] * size, runs, STEADY_TRIALS)) for size, runs in shapes]
        print(f"{rate:5.0%}", *shares, share_changed(until_three_hits(draw, rate, STEADY_TRIALS)))
    print("\nChanges found, with 20 runs on each toolchain")
    print(f"{'rates':>10} {'1 and 1':>9} {'24 and 1':>9} {'12 and 13':>9} {'in range':>9}")
    for before, after in ((0, 1), (0, 0.5), (0, 0.2), (0, 0.1), (0.05, 0.5), (0.2, 0.5)):
        shapes = ((1, 1), (24, 1), (12, 13))
        trials = [counts_at(draw, [before] * old + [after] * new, 20, CHANGED_TRIALS) for old, new in shapes]
        placed = np.mean([split.low < 12 <= split.high for split in map(change_to_report, trials[-1]) if split])
        print(f"{before:3.0%} {after:6.0%}", *map(share_changed, trials), f"{placed:9.1%}")


if __name__ == "__main__":
    main()
