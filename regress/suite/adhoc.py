"""A case made from a command line, with no suite file."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from regress.inputs import conform
from regress.model import Case
from regress.suite.bodies import command_of
from regress.suite.schema import CaseTable


def command_case(
    line: str | Sequence[str], *, suite: str = "repeat", name: str | None = None, cwd: Path | None = None, **keys: Any
) -> Case:
    """`keys` are the suite keys of a command, such as `fail_on`. sh runs a string; a list is run directly."""
    text = line if isinstance(line, str) else shlex.join(line)
    table = conform({"name": name or text or "-", "command": line, **keys}, CaseTable, "the command")
    body = command_of(table, cwd or Path.cwd())
    return Case(f"{suite}::{table.name}", body, suite, table.name, deterministic=table.deterministic)
