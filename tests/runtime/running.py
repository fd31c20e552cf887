"""Builds the programs in this folder, and runs them on the simulated runtime."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from regress.cache import read_blob
from regress.hip_runtime.environment import REPORT_FOLDER, loader_variables, runtime_library, runtime_variables
from regress.hip_runtime.report import Report, read_report
from regress.model import Kernel
from regress.toolchains.programs import build_program

SOURCES = Path(__file__).parent


class Ran(NamedTuple):
    status: int
    output: str  # Both streams, in order.
    report: Report

    @property
    def events(self):
        """The kind and the first line of each."""
        return [(event.kind, event.message.partition("\n")[0]) for event in self.report.events]


def scenarios_in(name):
    return re.findall(r"^SCENARIO\((\w+)\)", (SOURCES / name).read_text(), re.MULTILINE)


def build(source, toolchain, folder, *flags):
    kernel = Kernel(str(SOURCES / source), ("-std=c++17", "-w", "-DREGRESS_WHOLE_PROGRAM", *flags))
    built = build_program(kernel, "gfx1250", toolchain, runtime_library(), rpath=False)
    program = folder / Path(source).stem
    program.write_bytes(read_blob(built.executable))
    program.chmod(0o755)
    return program


class Simulator:
    def __init__(self, objdump, folder):
        self.objdump, self.folder = objdump, folder

    def environment(self, seed=0, races=False, **more):
        env = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        env |= runtime_variables(self.objdump, races=races) | loader_variables(env)
        return env | {"REGRESS_SEED": str(seed), REPORT_FOLDER: tempfile.mkdtemp(dir=self.folder)} | more

    def __call__(self, *command, **settings):
        env = self.environment(**settings)
        done = subprocess.run(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120
        )
        return Ran(done.returncode, done.stdout, read_report(Path(env[REPORT_FOLDER])))
