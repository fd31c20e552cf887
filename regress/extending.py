"""Public: all that a plugin imports. docs/plugins.md says which attributes of these are public too."""

from collections.abc import Mapping

from regress.cache import read_blob
from regress.errors import InputError, MachineError
from regress.isa.findings import Fix
from regress.isa.registers import bits_in, register_name
from regress.isa.rules.base import Hazard, NotChecked, Note, Rule, Unknown
from regress.model import Case, Command, Device, Launch, Outcome, Request, Result, StaticCheck, Toolchain, Turn
from regress.outputs.base import Invocation, OutputReader, Reading
from regress.plugins.hookspecs import hookimpl
from regress.reports.document import Report, Reporter
from regress.runners.base import Runner
from regress.runners.command.runner import CommandRunner
from regress.suite.workload import Workload
from regress.toolchains.sources import ToolchainSource

__all__ = [
    "Case",
    "Command",
    "CommandRunner",
    "Device",
    "Fix",
    "Hazard",
    "InputError",
    "Invocation",
    "Launch",
    "MachineError",
    "NotChecked",
    "Note",
    "Outcome",
    "OutputReader",
    "Reading",
    "Report",
    "Reporter",
    "Request",
    "Result",
    "Rule",
    "Runner",
    "StaticCheck",
    "Toolchain",
    "ToolchainSource",
    "Turn",
    "Unknown",
    "Workload",
    "bits_in",
    "hookimpl",
    "judge",
    "read_blob",
    "register_name",
    "workload_for",
]


# Every command loads its plugins, so these two wait to import NumPy.
def workload_for(request: Request, seed: int) -> Workload:
    """What to launch for a `Launch` case."""
    from regress.suite import data

    return data.workload_for(request, seed)


def judge(workload: Workload, outputs: Mapping[str, bytes]) -> Result:
    """The result of a launch, from each output buffer's bytes by name."""
    from regress.suite import judging

    return judging.judge(workload, outputs)
