"""The lines with which the simulated HIP runtime announces a race or a fault."""

import re

from regress.hip_runtime.report import ANNOUNCEMENT
from regress.outputs.base import OutputReader, Reading


def without_announcements(output: str) -> str:
    """They repeat what a result says, and hold a process id, which differs in a replay."""
    return re.sub(rf"{ANNOUNCEMENT.pattern}.*\n?", "", output)


class AnnouncementReader(OutputReader):
    """It only notes which test was running. What happened is read from the runtime's report."""

    name = "simulator"
    markers = ("[regress ",)

    def read_line(self, line: str, reading: Reading) -> None:
        for announcement in ANNOUNCEMENT.finditer(line):
            reading.locate_event(announcement["id"])
