"""JUnit XML from pytest, ctest, googletest, lit, Bazel and Jenkins. Header counts are not trusted."""

import io
import re
from itertools import takewhile
from typing import TYPE_CHECKING

from regress.model import Outcome
from regress.outputs import ctest, gtest, lit
from regress.outputs.base import OutputReader, Reading
from regress.outputs.formats import is_xml
from regress.outputs.pytest_text import WORKER_CRASH, WORKER_CRASH_MESSAGE

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_OUTPUTS = ("system-out", "system-err")
_RETRIES = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_NOT_RUN = {"disabled", "notrun", "skipped", "ignored"}


class JunitReader(OutputReader):
    name = "junit"

    def read_file(self, data: bytes, reading: Reading) -> bool:
        if not is_xml(data):
            return False
        from defusedxml import DefusedXmlException
        from defusedxml.ElementTree import ParseError

        try:
            return _JunitParser(reading).read(data)
        except DefusedXmlException as error:
            raise ValueError("the XML declares entities, which no result file needs; it is not read") from error
        except (ParseError, LookupError) as error:
            raise ValueError(f"the XML is cut short or damaged ({error}); write the file again") from error


class _JunitParser:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._suites: list[str] = []
        self._is_from_lit = False
        self._unnamed = 0
        self._in_suite: dict[str, Outcome] = {}

    def read(self, data: bytes) -> bool:
        from defusedxml.ElementTree import iterparse

        events = iterparse(io.BytesIO(data), events=("start", "end"))
        _, root = next(events)
        if root.tag not in ("testsuites", "testsuite"):
            return False
        self._reading.begin_tests()
        self._reading.no_tests("the JUnit file holds no test cases")
        self._is_from_lit = root.tag == "testsuites" and root.keys() == ["time"]
        self._suites.append(root.get("name", "") if root.tag == "testsuite" else "")
        for event, element in events:
            if event == "start" and element.tag == "testsuite":
                self._suites.append(element.get("name", ""))
                self._in_suite = {}
            elif event == "end" and element.tag == "testcase":
                self._read_case(element)
                element.clear()
            elif event == "end" and element.tag == "testsuite":
                self._end_suite(element)
                element.clear()
        return True

    def _read_case(self, case: "Element") -> None:
        reading, name = self._reading, self._name_of(case)
        outcome, message = self._outcome_of(case)
        if case.get("name") == "" and outcome is Outcome.FAIL:
            self._report_assertions(case)
            reading.report(outcome, f"set-up or tear-down failed: {message}")
            return
        if self._in_suite.get(name) is Outcome.FAIL and message.startswith("failed on teardown"):
            return  # pytest's second element for one test.
        self._in_suite[name] = outcome
        reading.begin_test(name)
        if outcome is not Outcome.SKIP:
            reading.scan("\n".join(_text(part) for part in case if part.tag in ("failure", "error", *_OUTPUTS)))
        self._report_assertions(case)
        if retries := sum(part.tag in _RETRIES for part in case):
            reading.count(retries + (outcome is Outcome.FAIL), retries + 1)
        reading.end_test(name, outcome, message)

    def _report_assertions(self, case: "Element") -> None:
        if case.get("result") == "completed":  # Only googletest writes this. Scanning finds other frameworks' own.
            for failure in case.findall("failure"):
                gtest.report_assertion(_text(failure), self._reading)

    def _end_suite(self, suite: "Element") -> None:
        """Bazel keeps a test's log with its suite."""
        self._suites.pop()
        reading, tests = self._reading, self._in_suite
        for part in suite:
            if part.tag in ("failure", "error"):
                reading.report(Outcome.FAIL if part.tag == "failure" else Outcome.ERROR, _message(part))
        if len(tests) == 1 or not any(outcome is Outcome.FAIL for outcome in tests.values()):
            reading.revisit_test(next(iter(tests)) if len(tests) == 1 else None)
            reading.scan("\n".join(_text(part) for part in suite if part.tag in _OUTPUTS))
            reading.revisit_test(None)

    def _name_of(self, case: "Element") -> str:
        """The test's name as its framework prints it, so that a log and a file agree."""
        suite, name, group = self._suites[-1], case.get("name", ""), case.get("classname", "")
        if not name:
            self._unnamed += 1
            name = f"unnamed test {self._unnamed}"
        if suite == "pytest" and group:
            parts = group.split(".")
            module = [parts[0], *takewhile(lambda part: not part[:1].isupper(), parts[1:])]
            return "::".join([f"{'/'.join(module)}.py", *parts[len(module) :], name])
        if self._is_from_lit and group.startswith(f"{suite}."):
            folder = group.removeprefix(f"{suite}.")
            return f"{suite} :: {name}" if folder == suite else f"{suite} :: {folder}/{name}"
        group = group or ("" if suite == "pytest" else suite)
        return name if group in ("", name) else f"{group}.{name}"

    def _outcome_of(self, case: "Element") -> tuple[Outcome, str]:
        status = case.get("status", "").lower()
        is_from_ctest = bool(status and case.get("name")) and case.get("classname") == case.get("name")
        if (error := case.find("error")) is not None:
            crashed = WORKER_CRASH.search(_text(error))
            return (Outcome.CRASH, WORKER_CRASH_MESSAGE) if crashed else (Outcome.ERROR, _message(error))
        if (failure := case.find("failure")) is not None:
            if is_from_ctest:
                return ctest.outcome_of_word(failure.get("message", ""))
            return self._outcome_of_failure(case, failure)
        if (skipped := case.find("skipped")) is not None:
            message = _message(skipped)
            if is_from_ctest and status == "notrun" and not message.startswith(("SKIP_", "Disabled")):
                return Outcome.ERROR, f"ctest could not start the test: {message}"
            if skipped.get("type") == "pytest.xfail":
                return Outcome.SKIP, "failed as pytest expects"
            return Outcome.SKIP, gtest.skip_reason(message)
        if status in _NOT_RUN or case.get("result") == "skipped":
            return Outcome.SKIP, "skipped" if "skipped" in (status, case.get("result")) else "disabled"
        if status.startswith(("fail", "error")):
            return Outcome.FAIL if status.startswith("fail") else Outcome.ERROR, f"its status is {status}"
        return Outcome.PASS, ""

    def _outcome_of_failure(self, case: "Element", failure: "Element") -> tuple[Outcome, str]:
        text = _text(failure)
        if WORKER_CRASH.search(text):
            return Outcome.CRASH, WORKER_CRASH_MESSAGE
        if self._is_from_lit and "Exit Code: " in text:
            return lit.outcome_of_code("TIMEOUT" if "Reached timeout" in text else "FAIL", text)
        if self._is_from_lit and text.startswith(("Test has no", "Exception during script")):
            return lit.outcome_of_code("UNRESOLVED", text)
        if case.get("result") == "completed":
            return Outcome.FAIL, gtest.failure_message(text)
        explanation = re.search(r"^E {3,}(\S.*)", failure.get("message", ""), re.MULTILINE)
        return Outcome.FAIL, explanation[1] if explanation else _message(failure)


def _text(element: "Element") -> str:
    return element.text or element.get("message", "")


def _message(element: "Element") -> str:
    return (element.get("message") or element.text or "").strip()
