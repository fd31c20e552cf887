"""A plugin for regress: a runner that keeps a command on one core, and a reader for the Test Anything Protocol."""

import os
import re

from regress.extending import (
    Case,
    CommandRunner,
    Outcome,
    OutputReader,
    Reading,
    Request,
    Result,
    Runner,
    Toolchain,
    Turn,
    hookimpl,
)


class OneCoreRunner(CommandRunner):
    """A race between host threads that goes away on one core is not the GPU's."""

    name = "one-core"

    def volunteers(self, case: Case, toolchain: Toolchain) -> bool:
        return False  # Only with --runner one-core.

    def run(self, request: Request, turn: Turn) -> list[Result]:
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[turn.seed % len(cores)]})
        try:
            return super().run(request, turn)
        finally:
            os.sched_setaffinity(0, cores)


class TapReader(OutputReader):
    name = "tap"
    markers = ("ok ",)
    _line = re.compile(r"(?P<failed>not )?ok \d+ - (?P<test>[^#]+)(?P<skipped># SKIP.*)?")

    def read_line(self, line: str, reading: Reading) -> None:
        if found := self._line.match(line):
            outcome = Outcome.SKIP if found["skipped"] else Outcome.FAIL if found["failed"] else Outcome.PASS
            reading.end_test(found["test"].strip(), outcome, "" if outcome is Outcome.PASS else line)


@hookimpl
def regress_runners() -> list[Runner]:
    return [OneCoreRunner()]


@hookimpl
def regress_output_readers() -> list[OutputReader]:
    return [TapReader()]
