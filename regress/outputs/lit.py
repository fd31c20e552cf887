"""LLVM's lit: what it prints, and its JSON. Its XML is a dialect of JUnit."""

import re
import sys
from collections import Counter
from collections.abc import Sequence

import msgspec

from regress.model import Outcome
from regress.outputs.base import Invocation, OutputReader, Reading
from regress.outputs.exit_status import outcome_of_status
from regress.outputs.formats import json_as

OUTPUT_LINES = 400  # How many lines of a failed test are searched for its exit code and its first error.

_FIXED_MEANINGS = {
    "PASS": (Outcome.PASS, ""),
    "FIXED": (Outcome.PASS, ""),
    "FLAKYPASS": (Outcome.FAIL, "passed only on a retry"),
    "XFAIL": (Outcome.SKIP, "failed as lit expects"),
    "XPASS": (Outcome.FAIL, "passed, though lit expects it to fail"),
    "UNSUPPORTED": (Outcome.SKIP, "unsupported"),
    "SKIPPED": (Outcome.SKIP, "skipped"),
    "EXCLUDED": (Outcome.SKIP, "excluded"),
    "TIMEOUT": (Outcome.TIMEOUT, "timed out"),
    "UNRESOLVED": (Outcome.ERROR, "lit could not run the test"),
}
_FAILURE_CODES = {"Failed": "FAIL", "Timed Out": "TIMEOUT"}  # By their labels in the totals.
_EXPECTED_CODES = {"PASS", "XFAIL", "UNSUPPORTED"}
_RESULT = re.compile(r"\b([A-Z]+): (\S.* :: .+) \(\d+ of (\d{1,9})(?:, (\d{1,9}) of \d+ attempts)?\)\s*$")
_HEADER = re.compile(r"-- Testing: \d+ ")
_PROGRESS_BAR = re.compile(r"Testing: +(0\.\.|$)")
_COMPLAINT = re.compile(r"error: (did not discover any tests|filter did not match any tests)")
_FIRST_ERROR = re.compile(r"^(?:# \| )?(?:\S+: )?(error: .+)", re.MULTILINE)
_TOTAL = re.compile(r"  (Passed|Unsupported|Expectedly Failed|Failed|Timed Out|Skipped) *: (\d{1,9})")
_WHY_UNSUPPORTED = re.compile(r"Test (requires|does not support) .*")


def outcome_of_code(code: str, output: str) -> tuple[Outcome, str]:
    if code == "UNSUPPORTED" and (reason := _WHY_UNSUPPORTED.search(output)):
        return Outcome.SKIP, reason[0]
    if code in _FIXED_MEANINGS:
        return _FIXED_MEANINGS[code]
    status = re.search(r"Exit Code: (-?\d{1,3})\b", output)
    outcome, message = outcome_of_status(int(status[1])) if status else (Outcome.FAIL, "")
    if outcome is Outcome.PASS:
        return _FIXED_MEANINGS["XPASS"]
    if outcome is Outcome.FAIL and (error := _FIRST_ERROR.search(output)):
        return outcome, error[1]
    return outcome, message


class _TestResult(msgspec.Struct):
    name: str
    code: str
    attempts: int = 2  # For a pass on a retry, where lit does not say how many it took.

    def report(self, output: str, reading: Reading) -> None:
        if self.code == "FLAKYPASS":
            reading.count(self.attempts - 1, self.attempts)
        reading.end_test(self.name, *outcome_of_code(self.code, output))


class LitReader(OutputReader):
    name = "lit"
    markers = ("-- Testing: ", " :: ", "any tests", "Total Discovered Tests", "fatal: unable to")
    per_test = True

    def __init__(self) -> None:
        self._testing = False
        self._names_passes = False
        self._timed = False  # Under -q it prints no time, and names no pass.
        self._test: _TestResult | None = None  # lit prints a test's result first, and then its output.
        self._output: list[str] = []
        self._codes: Counter[str] = Counter()
        self._planned = 0
        self._in_totals = False

    def read_line(self, line: str, reading: Reading) -> bool:
        if self._in_totals and "%)" not in line and not _TOTAL.search(line):
            self._end_totals(reading)
        if _HEADER.search(line):
            reading.begin_tests()
            self._testing, self._names_passes, self._timed = True, True, False
            self._codes.clear()
        elif result := _RESULT.search(line):
            self._end_test(reading)
            reading.begin_tests()
            reading.begin_test(result[2])
            self._testing, self._test = True, _TestResult(result[2], result[1], int(result[4] or 2))
            self._codes[result[1]] += 1
            self._planned = int(result[3])
        elif "Total Discovered Tests" in line:
            self._end_testing(reading)
            self._in_totals = True
        elif self._in_totals:
            self._read_total(line, reading)
        elif complaint := _COMPLAINT.search(line):
            reading.no_tests(f"lit ran no tests: {complaint[1]}")
        elif "lit" in line and "fatal: unable to" in line:
            reading.report(Outcome.ERROR, line[line.index("fatal: ") :])
        elif "Testing Time: " in line:
            self._timed = True
        elif _PROGRESS_BAR.search(line):
            self._names_passes = False
        elif len(self._output) < OUTPUT_LINES:
            self._output.append(line)
        return self._testing or self._in_totals

    def finish(self, reading: Reading) -> None:
        if self._in_totals:
            self._end_totals(reading)
        elif self._testing:
            self._end_testing(reading)
            if not self._names_passes:
                reading.fold_tests()
            reading.cut_short("lit's output ends before its summary")

    def prepare(self, invocation: Invocation) -> Invocation:
        """Without a failed test's output, a missing tool would look like a hit."""
        if invocation.mentions(r"\blit(\.py)?(\s|$)") and not invocation.mentions(r"\s(-\w*[av]|--show-all)"):
            return invocation.with_env(LIT_OPTS=f"-v {invocation.env.get('LIT_OPTS', '')}".strip())
        return invocation

    def narrow(self, invocation: Invocation, tests: Sequence[str]) -> Invocation:
        if "LIT_NUM_SHARDS" in invocation.env or invocation.mentions("--num-shards|LIT_NUM_SHARDS="):
            return invocation  # Shards are dealt after the filter, which would move the tests.
        return invocation.with_env(LIT_FILTER=f"^({'|'.join(map(re.escape, tests))})$")

    def read_file(self, data: bytes, reading: Reading) -> bool:
        if (document := json_as(_Document, data, "__version__", "tests")) is None:
            return False
        reading.begin_tests()
        reading.no_tests("the lit file holds no tests")
        for test in document.tests:
            reading.begin_test(test.name)
            if test.code not in _FIXED_MEANINGS:  # Any other output only quotes the test's commands.
                reading.scan(test.output or "")
            for name, value in test.metrics.items():
                if isinstance(value, int | float) and abs(value) <= sys.float_info.max:
                    reading.metric(name, float(value))
            test.report(test.output or "", reading)
        return True

    def _end_test(self, reading: Reading) -> None:
        if self._test:
            self._test.report("\n".join(self._output), reading)
        self._test, self._output = None, []

    def _end_testing(self, reading: Reading) -> None:
        self._end_test(reading)
        reading.end_tests()
        self._testing = False

    def _end_totals(self, reading: Reading) -> None:
        names_all = self._codes.total() == self._planned or bool(_EXPECTED_CODES & self._codes.keys())
        if not (self._names_passes and self._timed and names_all):
            reading.fold_tests()
        self._in_totals = self._names_passes = False

    def _read_total(self, line: str, reading: Reading) -> None:
        if total := _TOTAL.search(line):
            reading.unsupported("every test was unsupported, or expected to fail")
            if total[1] == "Passed":
                reading.report(Outcome.PASS)
            elif total[1] == "Skipped":  # lit stopped early, as under --max-failures, and never started these.
                self._planned -= int(total[2])
            elif total[1] in _FAILURE_CODES and int(total[2]) > self._codes[_FAILURE_CODES[total[1]]]:
                reading.report(Outcome.FAIL, "lit counted failures that it did not name")


class _Test(_TestResult):
    output: str | None = None
    metrics: dict[str, object] = {}


class _Document(msgspec.Struct):
    tests: list[_Test]
