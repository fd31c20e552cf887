"""Runs a command on the simulated HIP runtime."""

import os
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from regress.frameworks.environment import python_variables
from regress.hip_runtime.environment import REPORT_FOLDER, loader_variables, runtime_variables
from regress.hip_runtime.report import Report, read_report, seconds_simulating
from regress.model import Toolchain
from regress.outputs.capture import ChildExit
from regress.runners.command.announcements import without_announcements
from regress.runners.waiting import off_the_clock
from regress.sim.settings import checked_settings
from regress.toolchains.resolve import objdump_for_simulator

# Simulating does not count towards the timeout. It may take this many times as long, as a loop may launch for ever.
SIMULATING_FACTOR = 10


class SimulatedRun(NamedTuple):
    ending: ChildExit
    report: Report
    was_too_slow: bool  # If anything timed out, the simulator's speed explains it.


def simulation_variables(toolchain: Toolchain, races: bool, env: Mapping[str, str]) -> dict[str, str]:
    """What to add to a command's environment `env`, besides the seed and the report folder."""
    settings = checked_settings(toolchain.runner_settings.get("sim", {}), f"toolchain {toolchain.name}")
    runtime = runtime_variables(objdump_for_simulator(toolchain), settings, races)
    return runtime | loader_variables(env) | python_variables(env)


def run_simulated(
    run: Callable[[Callable[[], float]], ChildExit], env: dict[bytes, bytes], timeout: float
) -> SimulatedRun:
    """`run` starts the command with `env`. It is given a function that says how far to extend the timeout."""
    allowance, started = SIMULATING_FACTOR * timeout, time.monotonic()
    with tempfile.TemporaryDirectory(prefix="regress-hip-", ignore_cleanup_errors=True) as name, off_the_clock():
        folder, granted = Path(name), [0.0]

        def extension() -> float:
            granted.append(min(allowance, seconds_simulating(folder)))
            return granted[-1]

        env[REPORT_FOLDER.encode()] = os.fsencode(name)
        ending = run(extension)
        ending = ending._replace(output=without_announcements(ending.output))
        # The command's own time limit, such as ctest's, makes no allowance for the simulator.
        mostly_simulated = 2 * seconds_simulating(folder) > time.monotonic() - started
        return SimulatedRun(
            ending, read_report(folder), granted[-1] == allowance if ending.timed_out else mostly_simulated
        )
