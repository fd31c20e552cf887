"""What an output reader is. Public: plugins subclass `OutputReader`, and tell a `Reading` what they see."""

import re
from collections.abc import Sequence

from regress.outputs.invocation import Invocation
from regress.outputs.reading import Reading
from regress.patterns import UserPattern

__all__ = ["Invocation", "Marker", "OutputReader", "Reading"]

Marker = str | re.Pattern[str] | UserPattern


class OutputReader:
    """Turns what one kind of program prints or writes into outcomes and metrics.

    Each attempt gets a copy of its own, so a reader may keep state in its attributes.
    """

    name: str
    markers: tuple[Marker, ...] = ()  # `read_line` gets only the lines that contain a marker.
    per_test = False  # Whether each test of another framework, such as ctest, gets a copy of its own too.

    def read_line(self, line: str, reading: Reading) -> bool | None:
        """Reads a line, which may carry a prefix. Returning True asks for the next one, marked or not."""
        return None

    def finish(self, reading: Reading) -> None:
        """Called at the end of the output, if `read_line` was ever called."""

    def read_file(self, data: bytes, reading: Reading) -> bool:
        """Reads a result file, or returns False for another format. Raises `ValueError` for a damaged one."""
        return False

    def prepare(self, invocation: Invocation) -> Invocation:
        """Returns the command, changed so that it prints what this reader needs."""
        return invocation

    def narrow(self, invocation: Invocation, tests: Sequence[str]) -> Invocation:
        """Returns the command, changed to run only these tests. This reader found them in earlier output."""
        return invocation
