"""How fast the simulator is, in how much memory, and how it scales with -j.

    python -m benchmarks.sim_speed

Speed is by CPU time, so it holds on a busy machine. The last two figures are by the clock, and do not.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from regress.runners.sim.attempt import machine_for
from tests.sim import everyday, harness

SCALE = 8
SEEDS = 20


def speed(name):
    """Wave-instructions and CPU seconds, the decoding of instructions and the start of waves included."""
    program, work = everyday.launch(name, scale=SCALE)
    executed, started = 0, time.process_time()
    for seed in range(SEEDS):
        machine, _ = machine_for(program, work, seed)
        machine.run()
        executed += machine.executed
    return executed, time.process_time() - started


def seconds_for(*options):
    suite = harness.ROOT / "suites/lds-drain.toml"
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "regress", "run", suite, "--runner", "sim", "-k", "pipeline"]
        command += ["--toolchain", "llvm@22", "--db", Path(folder, "history.db"), *options]
        started = time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        return time.monotonic() - started


def main():
    figures = {name: speed(name) for name in everyday.KERNELS}
    figures["all"] = tuple(map(sum, zip(*figures.values(), strict=True)))
    for name, (executed, seconds) in figures.items():
        print(f"{name:<10} {executed / seconds:>9,.0f} wave-instructions a second")
    print("           (target for all: 100,000 or more)")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB (target: under 300)")
    seconds_for("--repeat", "1")  # Fills the artifact cache.
    print(f"the 40 attempts of lds-drain, whole command: {seconds_for():.2f} s (target: under 5)")
    slots = min(4, os.cpu_count())
    alone, together = (seconds_for("--repeat", "500", "-j", str(count)) for count in (1, slots))
    print(f"1,000 attempts: {alone:.1f} s with -j 1, {together:.1f} s with -j {slots}: {alone / together:.2f} times")


if __name__ == "__main__":
    main()
