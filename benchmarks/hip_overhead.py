"""What an attempt through the hip runner costs beyond the runtime's own calls.

    python -m benchmarks.hip_overhead [ATTEMPTS]

A small kernel runs on the stand-in runtime, through the engine, a GPU lease, a worker, the child that calls
hip-python, judging and the database. The time between the launch's two events is taken off. The stand-in's other
calls are left in, so the figure errs high.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from regress.engine.policy import FixedOrders
from regress.engine.session import Session
from regress.engine.settings import Settings
from regress.model import Outcome, Step
from regress.suite.loading import load_cases
from regress.toolchains.resolve import resolve_toolchain
from tests.hip import stand_in
from tests.hip.small_suite import write_suite

TARGET_MS = 1.0
ROUNDS = 5


def overhead(session, job, numbers):
    """Milliseconds for each attempt: from end to end, and inside the runner alone."""
    policy = FixedOrders((Step(job.key, number),) for number in numbers)
    started = time.perf_counter()
    session.execute([job], policy)
    elapsed = 1000 * (time.perf_counter() - started)
    assert all(attempt.results[0].outcome is Outcome.PASS for attempt in policy.attempts)
    launches = [attempt.results[0].metrics["kernel_ms"] for attempt in policy.attempts]
    inside = [1000 * attempt.seconds - launch for attempt, launch in zip(policy.attempts, launches, strict=True)]
    return (elapsed - sum(launches)) / len(numbers), statistics.median(inside)


def main(attempts=2000):
    toolchain = resolve_toolchain("llvm@22")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= stand_in.Host(stand_in.build(folder / "rocm"), folder / "state", toolchain.objdump).env
        with Session("run", Settings(db=folder / "history.db", runner="hip")) as session:
            (job,) = session.plan(load_cases([write_suite(folder)], None), toolchain)
            session.begin({})
            rounds = [overhead(session, job, range(n * attempts, (n + 1) * attempts)) for n in range(ROUNDS + 1)]
    whole, inside = zip(*rounds[1:], strict=True)  # The first round starts the processes.
    print(f"hip runner on the stand-in runtime (no GPU), {ROUNDS} rounds of {attempts} attempts")
    print(
        f"end to end, stored: {statistics.median(whole):.3f} ms an attempt "
        f"({min(whole):.3f} to {max(whole):.3f}); target under {TARGET_MS:g} ms"
    )
    print(f"the median attempt, inside the runner: {statistics.median(inside):.3f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
