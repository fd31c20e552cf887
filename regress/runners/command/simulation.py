"""Runs a command on the simulated HIP runtime."""

import os
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from regress.frameworks.environment import python_variables, triton_cache_variables
from regress.hip_runtime.environment import REPORT_FOLDER, loader_variables, runtime_variables
from regress.hip_runtime.report import Report, read_report, seconds_simulating
from regress.model import Toolchain
from regress.outputs.capture import ChildExit
from regress.outputs.scanner import Scanner
from regress.runners.command.announcements import Announcements, without_announcements
from regress.runners.waiting import off_the_clock
from regress.sim.settings import checked_settings
from regress.toolchains.resolve import objdump_for_simulator

# Simulating does not count towards the timeout. It may take this many times as long, as a loop may launch for ever.
SIMULATING_FACTOR = 10
OUTPUT_PIPE = "REGRESS_HIP_OUTPUT"  # Its inode. The runtime marks its launches only in that pipe.


class SimulatedRun(NamedTuple):
    ending: ChildExit
    report: Report
    announced: Mapping[str, str]  # The test in whose output each announcement fell, by its id.
    was_too_slow: bool  # If anything timed out, the simulator's speed explains it.


def simulation_variables(toolchain: Toolchain, races: bool, env: Mapping[str, str]) -> dict[str, str]:
    """What to add to a command's environment `env`, besides the seed and the report folder."""
    settings = checked_settings(toolchain.runner_settings.get("sim", {}), f"toolchain {toolchain.name}")
    runtime = runtime_variables(objdump_for_simulator(toolchain), settings, races)
    return runtime | loader_variables(env) | python_variables(env) | triton_cache_variables(toolchain, env)


def run_simulated(
    run: Callable[..., ChildExit], env: dict[bytes, bytes], timeout: float, scanner: Scanner
) -> SimulatedRun:
    """`run` is `run_child`, with the command, `env` and `timeout` already given."""
    allowance, announcements, started = SIMULATING_FACTOR * timeout, Announcements(scanner), time.monotonic()
    extension = 0.0

    def extend_timeout() -> float:
        nonlocal extension
        extension = min(allowance, seconds_simulating(Path(folder)))
        return extension

    def name_pipe(descriptor: int) -> None:
        env[OUTPUT_PIPE.encode()] = b"%d" % os.fstat(descriptor).st_ino

    with tempfile.TemporaryDirectory(prefix="regress-hip-", ignore_cleanup_errors=True) as folder, off_the_clock():
        env[REPORT_FOLDER.encode()] = os.fsencode(folder)
        env.pop(b"PYTEST_CURRENT_TEST", None)  # A pytest that runs regress itself must not be charged with events.
        ending = run(announcements.feed, extension=extend_timeout, on_pipe=name_pipe)
        # The command's own time limit, such as ctest's, makes no allowance for the simulator.
        mostly_simulated = 2 * seconds_simulating(Path(folder)) > time.monotonic() - started
        report = read_report(Path(folder))
    was_too_slow = extension == allowance if ending.timed_out else mostly_simulated
    ending = ending._replace(output=without_announcements(ending.output))
    return SimulatedRun(ending, report, announcements.test_of, was_too_slow)
