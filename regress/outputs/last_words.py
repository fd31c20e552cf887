"""What shells, language runtimes and LLVM print as a program dies, which names the fault."""

import re

from regress.model import Outcome
from regress.outputs.base import OutputReader, Reading

_FATAL = re.compile(
    r"Assertion [`'].*' failed|Fatal Python error: .*|LLVM ERROR: .*|UNREACHABLE executed.*"
    r"|SUMMARY: \w+Sanitizer: .*|(?<=  what\(\):  ).*"
)
_EXCEPTION = re.compile(r"^(?:\d+: )?((?:\w+\.)*\w*Error: .*)")
_MISSING = re.compile(
    r"^/bin/sh: (?:line )?\d+: .*: (?:command )?not found$|^\S*sh: \d+: cannot open \S+\.sh: No such file"
    r"|^\S*python[\d.]*: (?:can't open file .*|No module named .*)"
)


class LastWordsReader(OutputReader):
    name = "last-words"
    markers = (
        *(
            "Assertion ",
            "Fatal Python error",
            "LLVM ERROR",
            "UNREACHABLE",
            "Sanitizer: ",
            "what():",
            "Error: ",
        ),
        *("not found", "cannot open ", "can't open file", "No module named"),
    )

    def __init__(self) -> None:
        self._fatal = ""
        self._missing = ""

    def read_line(self, line: str, reading: Reading) -> None:
        if fatal := _FATAL.search(line):
            self._fatal = fatal[0]
            reading.explain(self._fatal)
        elif exception := _EXCEPTION.search(line):
            reading.explain(exception[1])
        elif _MISSING.search(line):
            self._missing = line

    def finish(self, reading: Reading) -> None:
        """A pipe or a wrapper can hide exit 127, and a saved log has no status at all."""
        if self._missing and reading.is_blank:
            reading.report(Outcome.ERROR, f"a program is missing: {self._missing}")
        elif self._fatal and reading.is_blank and reading.exit_status is None:
            reading.report(Outcome.CRASH, self._fatal)
