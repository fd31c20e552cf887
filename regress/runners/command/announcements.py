"""The lines with which the simulated HIP runtime shows where in the output a launch, a race or a fault belongs."""

import re

from regress.hip_runtime.report import ANNOUNCEMENT
from regress.outputs.scanner import Scanner

# One may stand in the middle of the program's own line, or behind a label from ctest.
_LINE = rf"(?m)(?P<labels>^(?: *\d+: )+)?{ANNOUNCEMENT.pattern}.*\n?"
_LINE_IN_TEXT, _LINE_IN_BYTES = re.compile(_LINE), re.compile(_LINE.encode())


def without_announcements(output: str) -> str:
    """They repeat what a result says, and hold a process id, which differs in a replay."""
    return _LINE_IN_TEXT.sub("", output)


class Announcements:
    """Takes them out of the output before any reader or pattern sees it, and notes which test was running."""

    def __init__(self, scanner: Scanner) -> None:
        self.test_of: dict[str, str] = {}  # By id.
        self._scanner = scanner

    def feed(self, chunk: bytes) -> None:
        scanner, position = self._scanner, 0
        for line in _LINE_IN_BYTES.finditer(chunk) if b"[regress " in chunk else ():
            scanner.feed(chunk[position : line.start()])
            self.test_of[line["id"].decode()] = scanner.test_that_prints((line["labels"] or b"").decode())
            position = line.end()
        scanner.feed(chunk[position:])
