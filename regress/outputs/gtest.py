"""googletest: what it prints, and its JSON. Its XML is a dialect of JUnit."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import msgspec

from regress.model import Outcome
from regress.outputs.base import Invocation, OutputReader, Reading
from regress.outputs.formats import json_as

FAILURE_LINES = 12  # How many lines of a failure go into its message.
INTERLEAVED = "several googletest programs printed at once; run them one at a time, or let only one of them print"

_EVENT = re.compile(r"\[( RUN      |       OK |  FAILED  |  SKIPPED | DISABLED )\] ([^\s,]+)")
_TIMED = re.compile(r"\(\d+ ms\)\s*$")
_FAILURE = re.compile(r"((?<!\S)\S+:\d+|unknown file): (Failure|Skipped)\s*$")
# What each kind of assertion prints of its source. Values follow these parts, and differ from run to run.
_ASSERTED = re.compile(
    r"Expected equality of these values:\n +(.+)\n(?: +Which is: .*\n)? +(.+)"
    r"|Value of: (.+)|Expected: (.+?)(?:, actual: |\n|$)"
    r"|The difference between (.+ and .+) is \S+,|(.+) evaluates to false"
)
_RAN = re.compile(r"\[=+\] (\d{1,9}) tests? from \d+ test (?:suite|case)s? ran")
_PASSED = re.compile(r"\[  PASSED  \] (\d{1,9}) test")
_OUTCOMES = {"OK": Outcome.PASS, "FAILED": Outcome.FAIL, "SKIPPED": Outcome.SKIP}


def failure_message(text: str) -> str:
    """`text` is a place and then an assertion. The first line omits the line number, which moves between commits."""
    place, _, assertion = text.strip().partition("\n")
    file = PurePath(place.rpartition(":")[0]).name
    first, _, rest = assertion.strip().partition("\n")
    if first == "Failed" and rest:
        first, _, rest = rest.partition("\n")
    return "\n".join(filter(None, [f"{file}: {first}" if file else first, rest, place]))


def report_assertion(text: str, reading: Reading) -> None:
    """`text` is a failure: a place, and then what googletest says of the assertion."""
    if asserted := _ASSERTED.match(text.strip().partition("\n")[2].strip()):
        reading.assertion(" == ".join(filter(None, asserted.groups())))


def skip_reason(text: str) -> str:
    """`text` may start with a line that gives the place."""
    return re.sub(r"^\S+:\d+(\n|$)", "", text.strip()).strip()


class GtestReader(OutputReader):
    name = "googletest"
    markers = ("[==========] ", " ] ", ": Failure", ": Skipped")
    per_test = True

    def __init__(self) -> None:
        self._unfinished = False
        self._runs_without_summary = 0
        self._abandoned = False
        self._test = ""
        self._begun = 0
        self._only_failures_named = False
        self._failure = ""  # The first failure since a test began or ended.
        self._skip_reason = ""
        self._block: list[str] = []  # The lines so far of a failure, or of a reason to skip.
        self._block_kind = ""
        self._prefix = 0  # The width of what stands before each of those lines.

    def read_line(self, line: str, reading: Reading) -> bool:
        if self._continues_block(line):
            self._block.append(line[self._prefix :].rstrip())
            return True
        self._end_block(reading)
        if event := _EVENT.search(line):
            self._read_event(event[1].strip(), event[2], line, reading)
        elif "[==========] Running " in line:
            self._abandon_test(reading)
            reading.begin_tests()
            self._unfinished, self._begun = True, 0
            self._runs_without_summary += 1
        elif ran := _RAN.search(line):
            self._read_summary(int(ran[1]), reading)
        elif self._only_failures_named and (passed := _PASSED.search(line)):
            reading.unsupported(self._skip_reason or "every test was skipped")
            if int(passed[1]):
                reading.report(Outcome.PASS)
        elif failure := _FAILURE.search(line):
            self._block, self._block_kind, self._prefix = [failure[1]], failure[2], failure.start()
        return bool(self._block)

    def finish(self, reading: Reading) -> None:
        self._end_block(reading)
        if self._abandoned and not self._runs_without_summary and not self._test:  # No program died after all.
            reading.fold_tests()
            reading.report(Outcome.ERROR, INTERLEAVED)
        elif self._test and self._failure:
            reading.explain(self._take_failure())
        elif self._unfinished and not self._test:
            reading.cut_short("googletest's output ends before its summary")

    def narrow(self, invocation: Invocation, tests: Sequence[str]) -> Invocation:
        # googletest deals the filtered tests into shards, so a filter under sharding would lose some of them.
        if invocation.mentions("GTEST_TOTAL_SHARDS="):
            return invocation
        if "GTEST_TOTAL_SHARDS" in invocation.env:
            invocation = invocation.with_env(GTEST_TOTAL_SHARDS="1", GTEST_SHARD_INDEX="0")
        wanted = ":".join(tests)
        if any(word.startswith("--gtest_filter=") for word in invocation.last_command):
            return invocation.with_arguments(f"--gtest_filter={wanted}")  # A flag beats the variable.
        return invocation.with_env(GTEST_FILTER=wanted)

    def read_file(self, data: bytes, reading: Reading) -> bool:
        if (document := json_as(_Document, data, "testsuites")) is None:
            return False
        reading.begin_tests()
        reading.no_tests("the googletest file holds no tests")
        for suite in document.testsuites:
            for test in suite.testsuite:
                test.report(suite.name, reading)
        return True

    def _continues_block(self, line: str) -> bool:
        if not 0 < len(self._block) <= FAILURE_LINES or not line[self._prefix :].strip():
            return False
        return not ("[----------]" in line or "[==========]" in line or _EVENT.search(line) or _FAILURE.search(line))

    def _end_block(self, reading: Reading) -> None:
        text, self._block = "\n".join(self._block), []
        if text and self._block_kind == "Skipped":
            self._skip_reason = skip_reason(text)
        elif text:
            self._failure = self._failure or text
            report_assertion(text, reading)

    def _read_event(self, event: str, name: str, line: str, reading: Reading) -> None:
        if event == "RUN":
            self._abandon_test(reading)
            self._report_stray_failure(reading)
            reading.begin_test(name)
            self._test, self._begun = name, self._begun + 1
        elif event == "DISABLED":
            reading.end_test(name, Outcome.SKIP, "disabled")
        elif name == self._test or (not self._test and _TIMED.search(line)):  # The summary repeats names.
            messages = {"OK": "", "FAILED": self._take_failure(), "SKIPPED": self._skip_reason}
            reading.end_test(name, _OUTCOMES[event], messages[event])
            self._skip_reason = ""
            if event == "OK" and not self._test:
                self._begun += 1
            self._test = ""

    def _read_summary(self, ran: int, reading: Reading) -> None:
        self._report_stray_failure(reading)
        self._only_failures_named = self._begun < ran
        if not ran:
            reading.no_tests("googletest ran no tests; check the filter")
        elif self._only_failures_named:
            reading.fold_tests()
        reading.end_tests()
        self._unfinished, self._begun = False, 0
        self._runs_without_summary -= 1

    def _abandon_test(self, reading: Reading) -> None:
        """In the output of a loop, the next run starts where the last one died."""
        if self._test:
            reading.end_test(self._test, Outcome.CRASH, "the program ended in the middle of a test")
            self._test, self._failure, self._abandoned = "", "", True

    def _report_stray_failure(self, reading: Reading) -> None:
        if self._failure:
            reading.report(Outcome.FAIL, f"set-up or tear-down failed: {self._take_failure()}")

    def _take_failure(self) -> str:
        text, self._failure = self._failure, ""
        return failure_message(text)


class _Failure(msgspec.Struct):
    failure: str = ""


class _Skip(msgspec.Struct):
    message: str = ""


class _Test(msgspec.Struct):
    name: str
    status: str  # Required, so that the output of --gtest_list_tests is refused.
    result: str = ""
    failures: list[_Failure] = []
    skipped: list[_Skip] = []

    def report(self, suite: str, reading: Reading) -> None:
        name = f"{suite}.{self.name}"
        message = failure_message(self.failures[0].failure) if self.failures else ""
        if not self.name:
            for each in self.failures:
                report_assertion(each.failure, reading)
                reading.report(Outcome.FAIL, f"set-up or tear-down failed: {message}")
        elif self.failures:
            reading.begin_test(name)
            reading.scan("\n".join(failure.failure for failure in self.failures))
            for each in self.failures:
                report_assertion(each.failure, reading)
            reading.end_test(name, Outcome.FAIL, message)
        elif self.status == "NOTRUN":
            reading.end_test(name, Outcome.SKIP, "disabled")
        elif "SKIPPED" in (self.result, self.status):
            reading.end_test(name, Outcome.SKIP, skip_reason(self.skipped[0].message) if self.skipped else "")
        else:
            reading.end_test(name, Outcome.PASS)


class _Suite(msgspec.Struct):
    name: str
    testsuite: list[_Test] = []


class _Document(msgspec.Struct):
    testsuites: list[_Suite]
