"""Finds the source text of failed assertions, which tells two failures apart when their messages look alike.

googletest's reader finds its own. Line numbers are of no use here, because they move between commits.
"""

import re

from regress.outputs.base import OutputReader, Reading
from regress.outputs.prefixes import LINE_START

FRAMES_KEPT = 2  # A helper's assertion and the call of that helper.

_C_ASSERT = re.compile(r"[Aa]ssertion [`'](.*)' failed|Assertion failed: (.*) \(\S+: \S+: \d+\)")
_FILECHECK = re.compile(r":\d+:\d+: error: ([\w-]+): (?:expected string|excluded string|is not on the|is on the)")
_CATCH2 = re.compile(r"\S:\d+: FAILED:\s*$")

_FRAME = re.compile(r'File "([^"]+)", line \d+, in |(?<!\S)(\S+\.py):\d+: in \S+\s*$')  # Its source line follows.
_MARKED_SOURCE = re.compile(rf"{LINE_START}> {{3,}}(\S.*)")  # In pytest's long tracebacks.
_RAISED = re.compile(rf"{LINE_START}(?:E +)?(assert |Failed: |[\w.]*(?:Error|Exception)\b)")
_LIBRARY = re.compile(r"/lib/python[\d.]+/|-packages/|^<frozen ")


class AssertionReader(OutputReader):
    """C's and HIP's assert, FileCheck, Catch2, and Python's tracebacks as pytest, unittest and scripts print them."""

    name = "assertions"
    markers = ("ssertion ", ": error: ", ": FAILED:", '", line ', ": in ", ">   ")
    per_test = True

    def __init__(self) -> None:
        self._directive = ""  # FileCheck prints the line that holds it next.
        self._after_catch2 = False
        self._source_column: int | None = None  # Where a frame's source starts on the next line, at the earliest.
        self._frames: list[str] = []  # The source lines of the traceback so far, outside libraries.

    def read_line(self, line: str, reading: Reading) -> bool:
        if self._directive and self._directive in line:
            reading.assertion(line[line.rindex(self._directive) :])
        elif self._after_catch2 and (macro := re.search(r"\b(REQUIRE|CHECK)\w*\(.*", line)):
            reading.assertion(macro[0])
        elif "ssertion " in line and (failed := _C_ASSERT.search(line)):
            reading.assertion(failed[1] or failed[2] or "")
        else:
            self._read_traceback(line, reading)
        filecheck = _FILECHECK.search(line)
        self._directive = f"{filecheck[1]}:" if filecheck else ""
        self._after_catch2 = bool(_CATCH2.search(line))
        return bool(self._directive or self._after_catch2 or self._frames or self._source_column is not None)

    def _read_traceback(self, line: str, reading: Reading) -> None:
        column, self._source_column = self._source_column, None
        if frame := _FRAME.search(line):
            if not _LIBRARY.search(frame[1] or frame[2]):
                self._source_column = frame.start()
        elif raised := _RAISED.search(line):
            if raised[1] in ("assert ", "Failed: ", "AssertionError"):
                reading.assertion(" > ".join(self._frames))
            self._frames = []
        elif "Traceback (most recent call last)" in line or "____ " in line:
            self._frames = []
        elif marked := _MARKED_SOURCE.search(line):
            self._add_frame(marked[1])
        elif column is not None:
            self._add_frame(line[column:].strip())

    def _add_frame(self, source: str) -> None:
        """A `raise` has its words in the message already, and is often a library's."""
        if source and not source.startswith("raise "):
            self._frames = [*self._frames, source][-FRAMES_KEPT:]
