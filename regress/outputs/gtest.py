"""googletest: what it prints, and its JSON. Its XML is a dialect of JUnit."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import msgspec

from regress.model import Outcome
from regress.outputs.base import Invocation, OutputReader, Reading
from regress.outputs.formats import json_as

FAILURE_LINES = 12  # Of an assertion's text, kept in the message.
MINGLED = "several googletest programs printed at once; run them one at a time, or let only one of them print"

_EVENT = re.compile(r"\[( RUN      |       OK |  FAILED  |  SKIPPED | DISABLED )\] ([^\s,]+)")
_TIMED = re.compile(r"\(\d+ ms\)\s*$")
_FAILURE = re.compile(r"((?<!\S)\S+:\d+|unknown file): Failure\s*$")
_RAN = re.compile(r"\[=+\] (\d+) tests? from \d+ test (?:suite|case)s? ran")
_PASSED = re.compile(r"\[  PASSED  \] (\d+) test")
_OUTCOMES = {"OK": Outcome.PASS, "FAILED": Outcome.FAIL, "SKIPPED": Outcome.SKIP}


def failure_message(text: str) -> str:
    """For a place and then an assertion. The first line has no line number, which moves between commits."""
    place, _, assertion = text.strip().partition("\n")
    file = PurePath(place.rpartition(":")[0]).name
    first, _, rest = assertion.strip().partition("\n")
    if first == "Failed" and rest:
        first, _, rest = rest.partition("\n")
    return "\n".join(filter(None, [f"{file}: {first}" if file else first, rest, place]))


class GtestReader(OutputReader):
    name = "googletest"
    markers = ("[==========] ", " ] ", ": Failure")
    per_test = True

    def __init__(self) -> None:
        self._unfinished = False
        self._unsummed = 0  # Runs that began, less those that reached their summary.
        self._abandoned = False
        self._test = ""
        self._begun = 0
        self._only_failures_named = False
        self._failure: list[str] = []  # The first since the last event.
        self._prefix = 0  # The width of what stands before each of its lines.
        self._collecting = False

    def read_line(self, line: str, reading: Reading) -> bool:
        collecting, self._collecting = self._collecting, False
        if event := _EVENT.search(line):
            self._read_event(event[1].strip(), event[2], line, reading)
        elif "[==========] Running " in line:
            self._abandon_test(reading)
            reading.begin_tests()
            self._unfinished, self._begun = True, 0
            self._unsummed += 1
        elif ran := _RAN.search(line):
            self._read_summary(int(ran[1]), reading)
        elif self._only_failures_named and (passed := _PASSED.search(line)):
            reading.unsupported("every test was skipped")
            if int(passed[1]):
                reading.report(Outcome.PASS)
        elif failure := _FAILURE.search(line):
            if not self._failure:
                self._failure, self._prefix, self._collecting = [failure[1]], failure.start(), True
        elif collecting and (text := line[self._prefix :].rstrip()) and "[----------]" not in text:
            self._failure.append(text)
            self._collecting = len(self._failure) <= FAILURE_LINES
        return self._collecting

    def finish(self, reading: Reading) -> None:
        if self._abandoned and not self._unsummed and not self._test:  # So none of them died after all.
            reading.fold_tests()
            reading.report(Outcome.ERROR, MINGLED)
        elif self._test and self._failure:
            reading.explain(self._take_failure())
        elif self._unfinished and not self._test:
            reading.cut_short("googletest's output ends before its summary")

    def narrow(self, invocation: Invocation, tests: Sequence[str]) -> Invocation:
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
                test.tell(suite.name, reading)
        return True

    def _read_event(self, event: str, name: str, line: str, reading: Reading) -> None:
        if event == "RUN":
            self._abandon_test(reading)
            self._report_stray_failure(reading)
            reading.begin_test(name)
            self._test, self._begun = name, self._begun + 1
        elif event == "DISABLED":
            reading.end_test(name, Outcome.SKIP, "disabled")
        elif name == self._test or (not self._test and _TIMED.search(line)):  # The summary repeats names.
            failure = self._take_failure()
            reading.end_test(name, _OUTCOMES[event], failure if event == "FAILED" else "")
            self._begun += event == "OK" and not self._test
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
        self._unsummed -= 1

    def _abandon_test(self, reading: Reading) -> None:
        """In the output of a loop, the next run starts where the last one died."""
        if self._test:
            reading.end_test(self._test, Outcome.CRASH, "the program ended in the middle of a test")
            self._test, self._failure, self._abandoned = "", [], True

    def _report_stray_failure(self, reading: Reading) -> None:
        if self._failure:
            reading.report(Outcome.FAIL, f"set-up or tear-down failed: {self._take_failure()}")

    def _take_failure(self) -> str:
        lines, self._failure = self._failure, []
        return failure_message("\n".join(lines))


class _Failure(msgspec.Struct):
    failure: str = ""


class _Test(msgspec.Struct):
    name: str
    status: str  # A mere list of tests has none.
    result: str = ""
    failures: list[_Failure] = []

    def tell(self, suite: str, reading: Reading) -> None:
        name = f"{suite}.{self.name}"
        message = failure_message(self.failures[0].failure) if self.failures else ""
        if not self.name:
            if self.failures:
                reading.report(Outcome.FAIL, f"set-up or tear-down failed: {message}")
        elif self.failures:
            reading.begin_test(name)
            reading.scan("\n".join(failure.failure for failure in self.failures))
            reading.end_test(name, Outcome.FAIL, message)
        elif self.status == "NOTRUN":
            reading.end_test(name, Outcome.SKIP, "disabled")
        else:
            reading.end_test(name, Outcome.SKIP if "SKIPPED" in (self.result, self.status) else Outcome.PASS)


class _Suite(msgspec.Struct):
    name: str
    testsuite: list[_Test] = []


class _Document(msgspec.Struct):
    testsuites: list[_Suite]
