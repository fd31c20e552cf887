"""The methods through which readers report what they see, and the state that those methods build."""

import math
import re
from collections.abc import Callable
from typing import Any

from regress.model import Outcome, Result
from regress.outputs.capture import Capture
from regress.outputs.prefixes import LABELLED
from regress.outputs.record import MESSAGE_CHARACTERS, TestRecord, combined

LOG_BYTES = 16 * 1024 * 1024  # The limit on all the tests' logs of one attempt together.

_LABELLED = re.compile(LABELLED)


class Reading:
    """Readers call these methods. A report applies to the current test, or to the case if there is none."""

    def __init__(self, state: "ParseState", reader: str) -> None:
        self._state = state
        self._reader = reader

    def report(self, outcome: Outcome, message: str = "", *, machine_fault: bool = False) -> None:
        """The most severe report wins. `pass` only says that something ran. The first line names the fault."""
        record = self._record()
        record.note(outcome, message, machine_fault)
        record.ran |= outcome is Outcome.PASS
        self._state.machine_failed |= machine_fault

    def explain(self, message: str) -> None:
        """Names the fault in case the program then ends badly. By itself it decides nothing."""
        self._state.record_for_line().explanation = message.strip()[:MESSAGE_CHARACTERS]

    def assertion(self, source: str) -> None:
        """Gives the source text of a failed assertion, for the signature. By itself it decides nothing."""
        self._state.record_for_line().note_assertion(source)

    def shortage(self, message: str) -> None:
        """The machine lacked something. The program may recover, so this is an `error` only if it goes wrong."""
        record = self._state.record_for_line()
        record.shortage = record.shortage or message[:MESSAGE_CHARACTERS]

    def unsupported(self, message: str) -> None:
        """Makes the result a skip, unless a reader reports that something ran."""
        record = self._record()
        record.unsupported = record.unsupported or message

    def metric(self, name: str, value: float, keep: Callable[[float, float], float] | None = None) -> None:
        """Keeps the last value, or the one that `keep`, such as `max`, chooses."""
        metrics = self._record().metrics
        if math.isfinite(value) and self._state.metric_owners.get(name, self._reader) == self._reader:
            metrics[name] = keep(metrics[name], value) if keep and name in metrics else value

    def count(self, hits: int, trials: int) -> None:
        """Adds to the hits and trials counted inside the program."""
        record = self._record()
        earlier_hits, earlier_trials = record.k_of_n or (0, 0)
        record.k_of_n = (earlier_hits + hits, earlier_trials + trials)

    def evidence(self, name: str, value: Any) -> None:
        """Plain data, stored with the result."""
        self._record().evidence[name] = value

    def begin_tests(self) -> None:
        """A framework starts. Until it ends, the tests of any other framework are part of its current test."""
        self._state.recognised[self._reader] = None
        self._state.framework = self._state.framework or self._reader

    def end_tests(self) -> None:
        if not self._nested:
            self._state.framework = ""
            self._state.set_current(None)

    def no_tests(self, message: str) -> None:
        """A framework ran nothing. That is an `error`, unless other tests ran in the same output."""
        if self._nested:
            self.report(Outcome.ERROR, message)
        else:
            self._state.recognised[self._reader] = None
            self._state.nothing_ran = message

    def cut_short(self, message: str) -> None:
        """The summary never came. That is an `error`, unless the exit status or an outer framework explains it."""
        if not self._nested and not self.exit_status:
            self.report(Outcome.ERROR, message)

    def begin_test(self, name: str, label: str = "") -> None:
        """Makes the test current. Lines that start with `LABEL: ` belong to it. If it never ends, it crashed."""
        if self._nested:
            self._state.begin_inner_test(name)
        else:
            self._state.begin(name, self._reader, label)

    def end_test(self, name: str, outcome: Outcome, message: str = "") -> None:
        """Gives the framework's verdict, with or without `begin_test`. It cannot undo a more severe report."""
        if self._nested:
            self._state.end_inner_test(name, outcome)
            if outcome is Outcome.SKIP:
                self._state.record_for_line().inner_skip_reason = message
            elif outcome is not Outcome.PASS:
                self.report(outcome, message or f"{name} failed")
            return
        if name not in self._state.running:
            self._state.begin(name, self._reader)
        self._state.running.pop(name).note_verdict(outcome, message)
        self._state.set_current(None)

    def revisit_test(self, name: str | None) -> None:
        """Makes a test that has ended current again, for output that comes later. None returns to the case."""
        if not self._nested:
            self._state.set_current(self._state.tests.get(name or ""))

    def fold_tests(self) -> None:
        """Merges this reader's tests into the case. A test has no true rate if it is named only when it fails."""
        if not self._nested:
            self._state.fold(self._reader)

    def scan(self, output: str) -> None:
        """Has every reader read the current test's output, as kept in a result file."""
        if output:
            self._state.scan(output)

    @property
    def exit_status(self) -> int | None:
        """The exit status as a shell reports it. It is known only in `finish`, and never for a saved log."""
        return self._state.exit_status

    @property
    def is_blank(self) -> bool:
        """Whether no reader has recognised anything yet."""
        return not self._state.recognised

    @property
    def _nested(self) -> bool:
        return self._state.framework not in ("", self._reader)

    def _record(self) -> TestRecord:
        self._state.recognised[self._reader] = None
        return self._state.record_for_line()


class ParseState:
    """The state behind every reader's `Reading`."""

    def __init__(self, scan: Callable[[str], None], metric_owners: dict[str, str]) -> None:
        self.scan = scan
        self.metric_owners = metric_owners
        self.case = TestRecord()
        self.tests: dict[str, TestRecord] = {}  # The latest run of each test.
        self.running: dict[str, TestRecord] = {}
        self.current: TestRecord | None = None
        self.reader_of: dict[str, str] = {}
        self.recognised: dict[str, None] = {}  # The names of the readers that reported something, in order.
        self.framework = ""
        self.nothing_ran = ""
        self.machine_failed = False
        self.exit_status: int | None = None
        self.line = ""
        self._earlier: dict[str, Result] = {}
        self._labelled: dict[str, TestRecord] = {}
        self._log_bytes = 0

    def begin(self, name: str, reader: str, label: str = "") -> None:
        self.recognised[reader] = None
        record = self.running[name] = TestRecord(name)
        self.set_current(record)
        if label:
            self._labelled[label] = record
        if self.machine_failed:  # Every test fails once the device is lost, so none of them counts.
            return
        if name in self.tests:
            self._earlier[name] = self._result(name)
        self.tests[name] = record
        self.reader_of[name] = reader

    def set_current(self, record: TestRecord | None) -> None:
        ended, self.current = self.current, record
        if ended and ended is not record and ended.log and ended.test not in self.running:
            self._log_bytes += len(ended.log.text()) if ended.went_wrong else 0
            if not ended.went_wrong or self._log_bytes > LOG_BYTES:  # Only failures keep a log, up to the limit.
                ended.log = None

    def record_for_line(self) -> TestRecord:
        if self._labelled and (line := _LABELLED.search(self.line)):
            for label in line["labels"].replace(":", "").split():
                if (record := self._labelled.get(label)) and record.test in self.running:
                    return record
        return self.current or self.case

    def begin_inner_test(self, name: str) -> None:
        if self._labelled:  # Only labelled output is complete. A result file may have cut a test's output short.
            self.record_for_line().inner_running.append(name)

    def end_inner_test(self, name: str, outcome: Outcome) -> None:
        if self._labelled:
            record = self.record_for_line()
            record.inner_running = [other for other in record.inner_running if other != name]
            record.inner_outcomes.add(outcome)

    def outer_test(self, reader: str) -> TestRecord | None:
        """The test of an outer framework, such as ctest, that printed this line."""
        record = self.record_for_line()
        return record if record.test and self.framework not in ("", reader) else None

    def keep_log(self, text: str) -> None:
        if self.current and text:
            self.current.log = self.current.log or Capture()
            self.current.log.add(text.encode(errors="replace"))

    def fold(self, reader: str) -> None:
        for name in [name for name, finder in self.reader_of.items() if finder == reader]:
            result = self._result(name)
            if result.hits or (result.outcome is Outcome.ERROR and not self.case.went_wrong):
                self.case.note(result.outcome, f"{name}: {result.message}", result.machine_fault)
                for source in self.tests[name].assertions:
                    self.case.note_assertion(source)
            del self.tests[name], self.reader_of[name]
            self._earlier.pop(name, None)

    def test_results(self) -> list[Result]:
        return [self._result(name) for name in self.tests]

    def _result(self, name: str) -> Result:
        latest = self.tests[name].result()
        return combined(self._earlier[name], latest) if name in self._earlier else latest
