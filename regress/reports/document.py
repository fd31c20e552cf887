"""The blocks of a report, which each format renders. All strings are plain text, and each format escapes them."""

from collections.abc import Callable
from typing import Any, Literal

from regress.errors import ExitCode
from regress.model import Record

Tone = Literal["plain", "good", "bad", "warning", "quiet"]


class Text(Record):
    text: str
    tone: Tone = "plain"


class Heading(Record):
    text: str
    tone: Tone = "plain"


class Table(Record):
    columns: tuple[str, ...]
    rows: list[tuple[str | Text, ...]]


class Bullets(Record):
    items: list[str]


class Code(Record):
    """Shown as it is, never wrapped: a command to paste, a log, a diff."""

    text: str
    language: str = ""


Block = Heading | Text | Table | Bullets | Code


class Check(Record):
    """One test case of a JUnit report."""

    group: str
    name: str
    status: Literal["passed", "failed", "error", "skipped"]
    message: str = ""
    seconds: float = 0.0


class Report(Record):
    data: dict[str, Any]  # What `--json` prints, without its "schema".
    blocks: list[Block]
    exit_code: ExitCode = ExitCode.OK
    checks: list[Check] = []


class Reporter(Record):
    """A format that `--format` can name."""

    name: str
    render: Callable[[Report], str]
