"""What ctest prints. Its XML is a dialect of JUnit."""

import re
from collections.abc import Sequence

from regress.model import Outcome
from regress.outputs.base import Invocation, OutputReader, Reading
from regress.outputs.prefixes import LABELLED

FILTER_CHARACTERS = 8000  # Well under the size at which CMake gives up on a regular expression.

_START = re.compile(r"\bStart +(\d+): (.*\S)")
_RESULT = re.compile(r"\bTest +#(\d+): (.+?) \.*(   Passed|\*\*\*.*|[A-Z][\w ]*\*\*\*Exception.*?) +[\d.]+ sec")
_BROKEN_RESULT = re.compile(r"\bTest +#(\d+): (.+?) \.*(\*\*\*Failed) ")  # Its reason can span lines.
_MEANINGS = (  # By how ctest words a status, on the terminal and in its XML.
    (r"^Passed", Outcome.PASS, ""),
    (r"Disabled", Outcome.SKIP, "disabled"),
    (r"^Skipped", Outcome.SKIP, "skipped"),
    (r"^(Not Run|BAD_COMMAND)", Outcome.ERROR, "ctest could not start the test"),
    (r"^Timeout", Outcome.TIMEOUT, "timed out"),
    (r"(?i)(Subprocess|Child) aborted", Outcome.CRASH, "killed by SIGABRT"),
    (r"(?i)^(Exception: )?SegFault", Outcome.CRASH, "killed by SIGSEGV"),
    (r"Exception|^(ILLEGAL|NUMERICAL|INTERRUPT|OTHER_FAULT|Subprocess|Bus error)", Outcome.CRASH, "killed by a signal"),
)


def outcome_of_word(status: str) -> tuple[Outcome, str]:
    """A plain failure has no message, so that the test's own output may supply one."""
    meanings = ((outcome, message) for pattern, outcome, message in _MEANINGS if re.search(pattern, status))
    return next(meanings, (Outcome.FAIL, ""))


class CtestReader(OutputReader):
    name = "ctest"
    markers = ("Test project ", " Start ", "   Passed ", "***", "% tests passed", "No tests were found")

    def __init__(self) -> None:
        self._testing = False
        self._own_labels = 0  # How many labels every line has, as under `srun --label`.
        self._names: dict[str, str] = {}  # The name for each test number.
        self._running: set[str] = set()

    def read_line(self, line: str, reading: Reading) -> None:
        if self._names and _labels(line) > self._own_labels:  # A test's own output, under -V.
            return
        if re.search(r"(^|\s)Test project \S", line):
            self._testing, self._own_labels = True, _labels(line)
        elif self._testing and (start := _START.search(line)):
            reading.begin_tests()
            reading.begin_test(self._names.setdefault(start[1], start[2]), label=start[1])
            self._running.add(start[1])
        elif result := _RESULT.search(line) or _BROKEN_RESULT.search(line):
            name = self._names.get(result[1], result[2])
            self._running.discard(result[1])
            reading.begin_tests()
            reading.end_test(name, *outcome_of_word(result[3].strip(" *")))
            reading.revisit_test(name)  # With --output-on-failure, its output comes now.
        elif "No tests were found!!!" in line:
            reading.no_tests("ctest found no tests; check the folder and the filter")
            self._end(reading)
        elif "% tests passed" in line:
            self._end(reading)

    def finish(self, reading: Reading) -> None:
        if self._names and not self._running:
            reading.cut_short("ctest's output ends before its summary")

    def prepare(self, invocation: Invocation) -> Invocation:
        """ctest hides what a passing test prints, and some print that their results are wrong."""
        hides_output = not invocation.mentions(r"\s(-VV?|-Q|--(extra-)?verbose)(\s|$)")
        return invocation.with_arguments("-V") if _runs_tests(invocation) and hides_output else invocation

    def narrow(self, invocation: Invocation, tests: Sequence[str]) -> Invocation:
        pattern = f"^({'|'.join(map(re.escape, tests))})$"
        if _runs_tests(invocation) and len(pattern) <= FILTER_CHARACTERS:
            return invocation.with_arguments("-R", pattern)
        return invocation

    def _end(self, reading: Reading) -> None:
        reading.end_tests()
        self._testing, self._names = False, {}


def _labels(line: str) -> int:
    return found["labels"].count(":") if (found := re.search(LABELLED, line)) else 0


def _runs_tests(invocation: Invocation) -> bool:
    """Whether the line ends in ctest, and ctest would take further arguments itself."""
    return invocation.last_program == "ctest" and not {"--", "--build-and-test"} & set(invocation.last_command)
