"""A case made from a command line or from one HIP source, with no suite file."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from regress.errors import InputError
from regress.inputs import conform
from regress.model import Case, Command
from regress.suite.bodies import HIP_SUFFIXES, SuiteFiles, body_of, command_of
from regress.suite.schema import CaseTable, ProgramTable
from regress.suite.source_flags import SourceFlags

BISECT_OPTIONS = ("--name", "--build", "--fail-on", "--pass-on", "--skip-on", "--timeout")  # A bisect takes no others.


def command_case(
    line: str | Sequence[str], *, suite: str = "repeat", name: str | None = None, cwd: Path | None = None, **keys: Any
) -> Case:
    """`keys` are the suite keys of a command, such as `fail_on`. sh runs a string; a list is run directly."""
    text = line if isinstance(line, str) else shlex.join(line)
    table = conform({"name": name or text or "-", "command": line, **keys}, CaseTable, "the command")
    body = command_of(table, cwd or Path.cwd(), table.build)
    return Case(f"{suite}::{table.name}", body, suite, table.name, deterministic=table.deterministic)


def is_program_file(path: str | Path) -> bool:
    return str(path).endswith(HIP_SUFFIXES) and not os.path.isdir(path)


def program_case(path: Path, flags: SourceFlags, args: Sequence[str] = ()) -> Case:
    """The one case of a HIP source that is given in place of a suite. It runs in the source's folder."""
    if not os.path.isfile(path):
        raise InputError(f"{path}: there is no such file")
    source = path.absolute()
    table = ProgramTable(name="main", program=str(source), flags=flags.for_source(str(source)), args=tuple(args))
    body = body_of(table, None, SuiteFiles(source.parent), None, None)
    return Case(f"{path.name}::{table.name}", body, path.name, table.name, source=str(source))


def case_options(case: Case) -> list[str]:
    """The options with which another regress command runs this case in the same way."""
    flags = case.kernel.flags if case.kernel and is_program_file(case.source) else ()
    given = {"--simulate": case.simulate, "--races": case.races, f"--flags={shlex.join(flags)}": bool(flags)}
    return [option for option, is_given in given.items() if is_given]


def case_arguments(case: Case) -> list[str]:
    """The last arguments of a bisect that follows this case: its suite, or else its command."""
    if case.source or not isinstance(case.body, Command):
        return ["--suite", min(case.source, os.path.relpath(case.source), key=len), "-k", case.id, *case_options(case)]
    return [*command_options(case, case.body, BISECT_OPTIONS), *case_options(case), "--", *command_words(case.body)]


def command_words(command: Command) -> Sequence[str]:
    return ["sh", "-c", command.line] if isinstance(command.line, str) else command.line


def command_options(case: Case, command: Command, only: Sequence[str] | None = None) -> list[str]:
    """The options that `command_case` made this case from."""
    values = {
        "--name": [] if case.name == shlex.join(command.line) else [case.name],
        "--build": [command.build] if isinstance(command.build, str) else [],
        "--fail-on": command.fail_on,
        "--pass-on": command.pass_on,
        "--skip-on": command.skip_on,
        "--metric": [f"{name}={metric.pattern}" for name, metric in command.metrics.items()],
        "--count": [command.count] if command.count else [],
        "--reader": command.readers or [],
        "--results": [command.results] if command.results else [],
        "--timeout": [] if case.timeout == Case("", command).timeout else [f"{case.timeout:.3f}"],
    }
    return [word for name in only or values for value in values[name] for word in (name, value)]
