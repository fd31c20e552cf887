"""How often `--only-new` is red for nothing, and how often it catches a new flake on its first night.

python -m benchmarks.only_new [MONTHS]

Each night is 20 runs of a program, stored in a real database. Twenty of its tests are steadily flaky, at rates that are
spread evenly in their logarithm from 1 to 50%. Every red night counts as false, even a rare flake's first hit.
A test that never hits cannot raise an alert, so only the first month stores all 2,000 tests, and checks that claim.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from regress.history.review import news_of_runs
from tests.history.stored import Store, command_case, result

NIGHTS, RUNS, TESTS, FLAKY = 30, 20, 2000, 20
STEADY = {f"Flaky.{number}": 0.01 * 50 ** (number / (FLAKY - 1)) for number in range(FLAKY)}


def month(seed, nights_before, rates_on, clean=0):
    """The alerts of each night after the first few, and the seconds that the last night's verdict took."""
    draw = random.Random(seed)
    passes = [result(".", f"Clean.{number}") for number in range(clean)]
    alerts = []
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "history.db"))
        with store.database:
            for night in range(-nights_before, NIGHTS):
                rates = rates_on(night)
                flaky = (
                    [result("x" if draw.random() < rates[test] else ".", test) for test in rates] for _ in range(RUNS)
                )
                store.run(command_case(), [each + passes for each in flaky])
                if night >= 0:
                    started = time.process_time()
                    alerts.append(news_of_runs(store.path, [night + nights_before + 1]).alerts)
    return [[(each.kind, each.test) for each in night] for night in alerts], time.process_time() - started


def caught(seed, before, after):
    """On each night, another test goes from one rate to the other."""

    def rates_on(night):
        return STEADY | {f"New.{number}": after if number == night else before for number in range(NIGHTS)}

    nights, _ = month(seed, 7, rates_on)
    return sum(any(test == f"New.{night}" for _, test in alerts) for night, alerts in enumerate(nights))


def main():
    months = int(sys.argv[1]) if sys.argv[1:] else 20
    whole, seconds = month(0, 7, lambda night: STEADY, TESTS - FLAKY)
    assert whole == month(0, 7, lambda night: STEADY)[0]
    print(f"With {TESTS:,} tests and {NIGHTS + 7} nights stored, a verdict takes {seconds:.1f} s of CPU")
    for nights_before in 7, 1:
        nights = [night for seed in range(months) for night in month(seed, nights_before, lambda night: STEADY)[0]]
        kinds = Counter(kind for night in nights for kind in {kind for kind, _ in night})
        red = sum(map(bool, nights)) / len(nights)
        shares = ", ".join(f"{kind} {count / len(nights):.1%}" for kind, count in kinds.items())
        print(f"Red after {nights_before} earlier nights: {red:.1%} of {len(nights)} ({shares})")
    trials = max(1, months // 2)
    for before, after in (0, 0.3), (0.05, 0.3), (0.05, 0.6):
        share = sum(caught(seed, before, after) for seed in range(trials)) / (trials * NIGHTS)
        print(f"From {before:.0%} to {after:.0%}: caught on its first night in {share:.1%} of {trials * NIGHTS}")


if __name__ == "__main__":
    main()
