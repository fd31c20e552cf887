"""`kill -9` at random moments of run, gate and bisect: what is lost, left running or counted twice?

python -m benchmarks.kills [TRIALS]
"""

import random
import sys
import tempfile
import time
from pathlib import Path

from tests.engine.killing import COMMANDS, kill_and_resume

ALLOWED_LOSS_SECONDS = 0.25


def trial(kind, rng, wait):
    with tempfile.TemporaryDirectory() as folder:
        return kill_and_resume(kind, Path(folder), rng, wait)


def whole_seconds(kind):
    """How long the command takes when it is left alone."""
    spans = []

    def wait(victim):
        started = time.monotonic()
        victim.wait()
        spans.append(time.monotonic() - started)

    trial(kind, random.Random(0), wait)
    return spans[0]


def main(count):
    rng = random.Random(1)
    spans = {kind: whole_seconds(kind) for kind in COMMANDS}
    trials = {kind: [] for kind in COMMANDS}
    for number in range(count):
        kind = list(COMMANDS)[number % len(COMMANDS)]
        moment = rng.uniform(0, spans[kind])
        trials[kind].append(trial(kind, rng, lambda _, moment=moment: time.sleep(moment)))
    print("command  kills  with work stored  intact  resumed  left running  twice  rebuilt  oldest loss")
    for kind, done in trials.items():
        print(
            f"{kind:8} {len(done):5} {sum(each.stored_at_kill > 0 for each in done):17} "
            f"{sum(each.intact for each in done):7} {sum(each.completed for each in done):8} "
            f"{sum(len(each.survivors) for each in done):13} {sum(each.counted_twice for each in done):6} "
            f"{sum(each.builds_repeated for each in done):8} {max(each.oldest_loss for each in done):10.3f} s"
        )
    print(f"Target: all intact and resumed, zeros elsewhere, and no loss older than {ALLOWED_LOSS_SECONDS} s.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
