"""What pytest prints. Its XML is a dialect of JUnit."""

import re
import shlex
from collections.abc import Sequence

from regress.model import Outcome
from regress.outputs.base import Invocation, OutputReader, Reading
from regress.outputs.record import MESSAGE_CHARACTERS

WORKER_CRASH = re.compile(r"worker '\w+' crashed while running '(.+)'")
WORKER_CRASH_MESSAGE = "the test killed its pytest worker"

_MEANINGS = {
    "PASSED": (Outcome.PASS, ""),
    "XPASS": (Outcome.PASS, ""),
    "FAILED": (Outcome.FAIL, ""),
    "RERUN": (Outcome.FAIL, ""),
    "ERROR": (Outcome.ERROR, ""),
    "SKIPPED": (Outcome.SKIP, "skipped"),
    "XFAIL": (Outcome.SKIP, "failed as pytest expects"),
}
_WORDS = "|".join(_MEANINGS)
_NAME = r"(?<!\S)\S+\.py::[^\s\[]+"
_DURATION = r"(?: \[\d+\.\d+s\])?"  # PyTorch's conftest.py adds it to each verdict.
_VERDICT = rf"(?<!SUB)(?P<word>{_WORDS}){_DURATION}(?: \((?P<reason>.*)\))? *(?P<progress>\[ *\d+(?:%|/\d+)\])?\s*$"
_WHOLE = re.compile(rf"(?P<id>{_NAME}(?:\[.*\])?)(?: <- \S+)? {_VERDICT}")
_BEGUN = re.compile(rf"(?P<id>{_NAME}(?:\[(?:[^\[\]]|\[[^\[\]]*\])*\])?) ")
_FROM_WORKER = re.compile(rf"\[gw\d+\] (?:\[[^\]]*\] )?(?P<word>{_WORDS}) .*?(?P<id>{_NAME}(?:\[.*\])?)")
_ENDED = re.compile(_VERDICT)
# A long reason is wrapped, so its closing bracket comes on a later line.
_OPEN_REASON = re.compile(rf" (?P<word>SKIPPED|XFAIL|XPASS){_DURATION} \((?P<reason>.*)")
_CLOSED_REASON = re.compile(r"\)( *\[ *\d+(?:%|/\d+)\])?\s*$")
_SECTION = re.compile(r"={3,} (FAILURES|ERRORS|PASSES|warnings summary|short test summary|slowest)")
_TITLE = re.compile(r"(?:^|\s)_+ (?:ERROR at \w+ of )?([^_\s].*?) _+$")
_EXPLANATION = re.compile(r"(?:^|[:Z\]] )E {3,}(\S.*)")
_LISTED = re.compile(rf"\b(?P<word>FAILED|ERROR) .*?(?P<id>{_NAME}(?:\[.*?\])?)(?: - (?P<why>.*))?$")
_TOTALS = re.compile(r"(?:^|[=:Z\]] )((?:\d+ [a-z ]+, )*\d+ [a-z ]+|no tests ran) in \d+\.\d\ds")
_KINDS = {"passed", "failed", "skipped", "xfailed", "xpassed", "error", "errors", "deselected", "no tests ran"}
_STARTUP_ERROR = re.compile(
    r"(ERROR: (file or directory not found|not found: .*::|usage: .*\[file_or_dir\])"
    r"|INTERNALERROR>|ImportError while loading conftest).*"
)


class PytestReader(OutputReader):
    name = "pytest"
    markers = (
        *("test session starts", "bringing up nodes", ".py::", "= FAILURES =", "= ERRORS ="),
        *("ERROR: ", "INTERNALERROR>", "while loading conftest", re.compile(r" in \d+\.\d\ds")),
    )
    per_test = True

    def __init__(self) -> None:
        self._session: _PytestSession | None = None

    def read_line(self, line: str, reading: Reading) -> bool:
        if refusal := _STARTUP_ERROR.search(line):
            reading.report(Outcome.ERROR, f"pytest could not run: {refusal[0]}")
        elif counts := _counts(line):
            (self._session or _PytestSession(reading)).end(counts, reading)
            self._session = None
        elif "= test session starts =" in line:
            if self._session:
                self._session.abandon(reading)
            self._session = _PytestSession(reading, has_header=True)
        elif self._session or _opens_quiet_session(line):
            self._session = self._session or _PytestSession(reading)
            self._session.read_line(line, reading)
        return self._session is not None

    def finish(self, reading: Reading) -> None:
        if self._session:
            self._session.cut_short(reading)

    def prepare(self, invocation: Invocation) -> Invocation:
        """Makes pytest name every test, whatever -q says, and print each reason to skip in full."""
        if not invocation.mentions(r"\bpy\.?test(\s|$)"):
            return invocation
        return _with_options(invocation, "-o verbosity_test_cases=2")

    def narrow(self, invocation: Invocation, tests: Sequence[str]) -> Invocation:
        """-k matches parts of names, so it may keep more tests. A -k on the command line overrides this one."""
        if "-k" in invocation.env.get("PYTEST_ADDOPTS", ""):
            return invocation
        words = dict.fromkeys(map(_keyword, tests))
        return _with_options(invocation, f"-k {shlex.quote(' or '.join(words))}")


class _PytestSession:
    def __init__(self, reading: Reading, has_header: bool = False) -> None:
        reading.begin_tests()
        self._has_header = has_header
        self._parallel = False
        self._section = ""  # The current section of the report that follows the tests.
        self._running = ""
        self._verdict = ""  # Under -s a test can print a word such as PASSED itself, so the last one counts.
        self._reason = ""  # Why the running test was skipped.
        self._reason_goes_on = False
        self._verdicts: dict[str, str] = {}  # For each test that has ended.
        self._titles: dict[str, list[str]] = {}  # The tests that went wrong, by their reports' titles.
        self._reported_test = ""
        self._first_failure = ""
        self._first_explanation = ""
        self._worker_crashed = False

    def read_line(self, line: str, reading: Reading) -> None:
        if section := _SECTION.search(line):
            self._end_running_test(reading)
            if section[1] == "FAILURES":  # Failures come after errors, and matter more.
                self._first_explanation = ""
            self._section = section[1]
            self._revisit("", reading)
        elif self._section:
            self._read_report(line.rstrip(), reading)
        elif "bringing up nodes" in line or re.search(r"\d+ workers? \[\d+ items?\]", line):
            self._parallel = True
        elif self._reason_goes_on and ".py::" not in line:
            self._reason_goes_on = not _CLOSED_REASON.search(line) and len(self._reason) < MESSAGE_CHARACTERS
            self._reason += f" {_CLOSED_REASON.sub('', line).strip()}"
        elif ".py::" in line and (ended := _FROM_WORKER.search(line) or _WHOLE.search(line)):
            self._begin(ended["id"], ended["word"], reading)
            self._reason = ended.groupdict().get("reason") or ""
            self._end_running_test(reading)
        elif ".py::" in line and not self._parallel and (begun := _BEGUN.search(line)):
            ended = _ENDED.search(line, begun.end()) or _OPEN_REASON.search(line)
            self._begin(begun["id"], ended["word"] if ended else "", reading)
            if ended:
                self._reason, self._reason_goes_on = ended["reason"] or "", ended.re is _OPEN_REASON
        elif self._running and (ended := _ENDED.search(line)):
            self._verdict, self._reason = ended["word"], ended["reason"] or ""

    def end(self, counts: dict[str, int], reading: Reading) -> None:
        self._end_running_test(reading)
        reading.end_tests()
        errors = counts.get("error", 0) + counts.get("errors", 0)
        if counts.get("passed") or counts.get("xpassed"):
            reading.report(Outcome.PASS)
        elif counts.get("skipped") or counts.get("xfailed"):
            reading.unsupported("every test was skipped, or expected to fail")
        elif not counts.get("failed") and not errors:
            reading.no_tests("pytest ran no tests; check the paths and the filter")
        if not self._verdicts:
            reading.evidence("tests", counts)
        if self._titles:
            return
        why = ": ".join(filter(None, [self._first_failure, self._first_explanation]))
        if counts.get("failed"):
            reading.report(Outcome.CRASH if self._worker_crashed else Outcome.FAIL, why or "tests failed")
        elif errors:
            reading.report(Outcome.ERROR, f"pytest could not collect or set up its tests: {why}")

    def abandon(self, reading: Reading) -> None:
        if self._running and not self._verdict:
            reading.end_test(self._running, Outcome.CRASH, "the program ended in the middle of a test")
            self._running = ""
        self.cut_short(reading)

    def cut_short(self, reading: Reading) -> None:
        if self._verdict:
            self._end_running_test(reading)
        if not self._running:
            reading.end_tests()
            if self._has_header:
                reading.cut_short("pytest's output ends before its summary")

    def _begin(self, test: str, word: str, reading: Reading) -> None:
        if test != self._running or self._verdict:
            self._end_running_test(reading)
        if word == "ERROR" and test in self._verdicts:  # In the tear-down of a test that has just ended.
            self._amend(test, word, reading)
            return
        if test != self._running:
            reading.begin_test(test)
        self._running, self._verdict = test, word

    def _end_running_test(self, reading: Reading) -> None:
        if test := self._running:
            outcome, message = _MEANINGS.get(self._verdict, (Outcome.ERROR, "pytest gave no result for the test"))
            if self._verdict == "SKIPPED" and self._reason:
                message = self._reason
            reading.end_test(test, outcome, message)
            self._record(test, self._verdict)
        self._running = self._verdict = self._reason = ""
        self._reason_goes_on = False

    def _amend(self, test: str, word: str, reading: Reading) -> None:
        if self._verdicts[test] not in ("FAILED", "ERROR"):
            self._record(test, word)
            reading.revisit_test(test)
            reading.report(*_MEANINGS[word])
            reading.revisit_test(None)

    def _record(self, test: str, word: str) -> None:
        self._verdicts[test] = word
        if word in ("FAILED", "ERROR", "RERUN"):
            name, bracket, params = test.partition(".py::")[2].partition("[")
            self._titles.setdefault(name.replace("::", ".") + bracket + params, []).append(test)

    def _read_report(self, line: str, reading: Reading) -> None:
        if title := _TITLE.search(line):
            tests = self._titles.get(title[1], [""])
            self._revisit(tests.pop(0) if len(tests) > 1 else tests[0], reading)
        elif crash := WORKER_CRASH.search(line):
            self._worker_crashed, self._first_explanation = True, WORKER_CRASH_MESSAGE
            if crash[1] in self._verdicts:
                self._revisit(crash[1], reading)
                reading.report(Outcome.CRASH, WORKER_CRASH_MESSAGE)
        elif explanation := _EXPLANATION.search(line):
            self._explain(explanation[1], reading)
        elif listed := _LISTED.search(line):
            self._first_failure = self._first_failure or listed["id"]
            if listed["id"] in self._verdicts:
                self._amend(listed["id"], listed["word"], reading)
            self._revisit(listed["id"], reading)
            self._explain(listed["why"] or "", reading)
            self._revisit("", reading)

    def _revisit(self, test: str, reading: Reading) -> None:
        self._reported_test = test
        reading.revisit_test(test)

    def _explain(self, text: str, reading: Reading) -> None:
        self._first_explanation = self._first_explanation or text
        word = self._verdicts.get(self._reported_test, "")
        if word == "ERROR" or (word == "FAILED" and self._section != "ERRORS"):
            reading.report(_MEANINGS[word][0], text)


def _opens_quiet_session(line: str) -> bool:
    if "bringing up nodes..." in line or re.search(r"={3,} (FAILURES|ERRORS) =", line):
        return True
    return ".py::" in line and bool(_BEGUN.match(line) or _WHOLE.search(line))


def _counts(line: str) -> dict[str, int]:
    if " in " not in line or not (totals := _TOTALS.search(line)):
        return {}
    counts = {kind: int(n or 0) for n, kind in re.findall(r"(?:(\d{1,9}) )?([a-z][a-z ]*)", totals[1])}
    return counts if _KINDS & set(counts) else {}


def _keyword(test: str) -> str:
    """The test's name for -k, without its parameters if -k cannot express them."""
    path, bracket, params = test.partition("[")
    name = path.rpartition("::")[2]
    return name + bracket + params if re.fullmatch(r"[\w:+\-.\[\]/]*", params) else name


def _with_options(invocation: Invocation, options: str) -> Invocation:
    return invocation.with_env(PYTEST_ADDOPTS=f"{options} {invocation.env.get('PYTEST_ADDOPTS', '')}".strip())
