"""What shells, language runtimes and LLVM print as a program dies, which names the fault."""

import re

from regress.model import Outcome
from regress.outputs.base import OutputReader, Reading
from regress.outputs.prefixes import LINE_START

_FATAL = re.compile(
    r"Assertion [`'].*' failed|Fatal Python error: .*|LLVM ERROR: .*|UNREACHABLE executed.*"
    r"|SUMMARY: \w+Sanitizer: .*|(?<=  what\(\):  ).*"
)
_EXCEPTION = re.compile(r"^(?:\d+: )?((?:\w+\.)*\w*Error: .*)")
_MISSING = re.compile(
    r"^/bin/sh: (?:line )?\d+: .*: (?:command )?not found$|^\S*sh: \d+: cannot open \S+\.sh: No such file"
    r"|^\S*python[\d.]*: (?:can't open file .*|No module named .*)|^(?:slurmstepd|srun)\S*: error: execve\(\): "
)
# A healthy script may print these and go on, so they count only as the last line of the output.
_MISSING_AT_LAST = re.compile(
    r"\S: (?:line )?\d+: \S+: (?:(?:command )?not found|No such file or directory)$|sh: \S+: command not found$"
    r"|: error while loading shared libraries: |make(?:\[\d+\])?: \*\*\* .* Error 12[67]$"
)
_SIGNALS = {"Segmentation fault": "SIGSEGV", "Aborted": "SIGABRT", "Bus error": "SIGBUS"}
_SIGNAL_AT_LAST = re.compile(rf"(?:{LINE_START}(?=[^:]*$)|: line \d+: +\d+ )({'|'.join(_SIGNALS)})(?: +\(core|  |$)")


class FatalErrorReader(OutputReader):
    name = "last-words"
    markers = (
        *("Assertion ", "Fatal Python error", "LLVM ERROR", "UNREACHABLE", "Sanitizer: ", "what():", "Error: "),
        *("not found", "cannot open ", "can't open file", "No module named"),
        *("No such file", "execve()", "] Error 12", *_SIGNALS),
    )

    def __init__(self) -> None:
        self._fatal = ""
        self._missing = ""
        self._last = ""  # The last line so far, if it reports a signal or a missing program.

    def read_line(self, line: str, reading: Reading) -> bool:
        if line.strip():
            self._last = line if _MISSING_AT_LAST.search(line) or _SIGNAL_AT_LAST.search(line) else ""
        if fatal := _FATAL.search(line):
            self._fatal = fatal[0]
            reading.explain(self._fatal)
        elif exception := _EXCEPTION.search(line):
            reading.explain(exception[1])
        elif _MISSING.search(line):
            self._missing = line
        return bool(self._last)

    def finish(self, reading: Reading) -> None:
        """A pipe or a wrapper can hide exit 127 or a signal, and a saved log has no status at all."""
        killed = _SIGNAL_AT_LAST.search(self._last)
        missing = self._missing or ("" if killed else self._last)
        if missing and reading.is_blank:
            reading.report(Outcome.ERROR, f"a program is missing: {missing}")
        elif killed and not reading.exit_status:
            reading.report(Outcome.CRASH, f"{self._fatal}\nkilled by {_SIGNALS[killed[1]]}")
        elif self._fatal and reading.is_blank and reading.exit_status is None:
            reading.report(Outcome.CRASH, self._fatal)
