"""What the readers have made of one attempt's output so far."""

import math
import re
from collections.abc import Callable
from typing import Any

from regress.model import Outcome, Result
from regress.outputs.account import MESSAGE_CHARACTERS, Account, combined
from regress.outputs.prefixes import LABELLED
from regress.processes import Capture

LOG_BYTES = 16 * 1024 * 1024  # Of all the tests' own logs in one attempt, however many of them fail.

_LABELLED = re.compile(LABELLED)


class Reading:
    """Readers call these methods. What they report is charged to the current test, or else to the case."""

    def __init__(self, ledger: "Ledger", reader: str) -> None:
        self._ledger = ledger
        self._reader = reader

    def report(self, outcome: Outcome, message: str = "", *, machine_fault: bool = False) -> None:
        """The gravest report stands. `pass` only says that something ran. The first line names the fault."""
        account = self._account()
        account.note(outcome, message, machine_fault)
        account.ran |= outcome is Outcome.PASS
        self._ledger.machine_failed |= machine_fault

    def explain(self, message: str) -> None:
        """Names the fault in case the program then ends badly. By itself it decides nothing."""
        self._ledger.account_for_line().explanation = message.strip()[:MESSAGE_CHARACTERS]

    def assertion(self, source: str) -> None:
        """Gives the source text of a failed assertion, for the signature. By itself it decides nothing."""
        self._ledger.account_for_line().note_assertion(source)

    def shortage(self, message: str) -> None:
        """The machine lacked something. The program may recover, so this is an `error` only if it goes wrong."""
        account = self._ledger.account_for_line()
        account.shortage = account.shortage or message[:MESSAGE_CHARACTERS]

    def unsupported(self, message: str) -> None:
        """Makes a skip, unless something is reported to have run."""
        account = self._account()
        account.unsupported = account.unsupported or message

    def metric(self, name: str, value: float, keep: Callable[[float, float], float] | None = None) -> None:
        """The last value stands, unless `keep`, such as `max`, chooses."""
        metrics = self._account().metrics
        if math.isfinite(value) and self._ledger.metric_owners.get(name, self._reader) == self._reader:
            metrics[name] = keep(metrics[name], value) if keep and name in metrics else value

    def count(self, hits: int, trials: int) -> None:
        """Adds to the hits and trials counted inside the program."""
        account = self._account()
        earlier_hits, earlier_trials = account.k_of_n or (0, 0)
        account.k_of_n = (earlier_hits + hits, earlier_trials + trials)

    def evidence(self, name: str, value: Any) -> None:
        """Plain data, stored with the result."""
        self._account().evidence[name] = value

    def begin_tests(self) -> None:
        """A framework starts. Until it ends, another's tests are only part of this one's current test."""
        self._ledger.recognised[self._reader] = None
        self._ledger.framework = self._ledger.framework or self._reader

    def end_tests(self) -> None:
        if not self._nested:
            self._ledger.framework = ""
            self._ledger.turn_to(None)

    def no_tests(self, message: str) -> None:
        """A framework ran nothing. That is an `error`, unless another run of one in the same output did."""
        if self._nested:
            self.report(Outcome.ERROR, message)
        else:
            self._ledger.recognised[self._reader] = None
            self._ledger.nothing_ran = message

    def cut_short(self, message: str) -> None:
        """A framework's summary never came: an `error`, unless the status or an outer one explains it."""
        if not self._nested and not self.exit_status:
            self.report(Outcome.ERROR, message)

    def begin_test(self, name: str, label: str = "") -> None:
        """Makes it current. If it never ends, it crashed. Until then, lines that start `LABEL: ` are its."""
        if self._nested:
            self._ledger.note_inner_test(name, None)
        else:
            self._ledger.begin(name, self._reader, label)

    def end_test(self, name: str, outcome: Outcome, message: str = "") -> None:
        """The framework's word on a test, begun or not. It cannot undo a graver report."""
        if self._nested:
            self._ledger.note_inner_test(name, outcome)
            if outcome is Outcome.SKIP:
                self._ledger.account_for_line().inner_skip_reason = message
            elif outcome is not Outcome.PASS:
                self.report(outcome, message or f"{name} failed")
            return
        if name not in self._ledger.running:
            self._ledger.begin(name, self._reader)
        self._ledger.running.pop(name).note_ending(outcome, message)
        self._ledger.turn_to(None)

    def revisit_test(self, name: str | None) -> None:
        """Makes a test that has ended current again, where its output comes later. None leaves it."""
        if not self._nested:
            self._ledger.turn_to(self._ledger.tests.get(name or ""))

    def fold_tests(self) -> None:
        """Charges this reader's tests to the case: they have no true rate if only failures are named."""
        if not self._nested:
            self._ledger.fold(self._reader)

    def scan(self, output: str) -> None:
        """Has every reader read the current test's output, as kept in a result file."""
        if output:
            self._ledger.scan(output)

    @property
    def exit_status(self) -> int | None:
        """As a shell reports it. Known only in `finish`, and never for a saved log."""
        return self._ledger.exit_status

    @property
    def is_blank(self) -> bool:
        """Whether no reader has recognised anything yet."""
        return not self._ledger.recognised

    @property
    def _nested(self) -> bool:
        return self._ledger.framework not in ("", self._reader)

    def _account(self) -> Account:
        self._ledger.recognised[self._reader] = None
        return self._ledger.account_for_line()


class Ledger:
    """The state behind every reader's `Reading`."""

    def __init__(self, scan: Callable[[str], None], metric_owners: dict[str, str]) -> None:
        self.scan = scan
        self.metric_owners = metric_owners
        self.case = Account()
        self.tests: dict[str, Account] = {}  # The latest run of each.
        self.running: dict[str, Account] = {}
        self.current: Account | None = None
        self.found_by: dict[str, str] = {}
        self.recognised: dict[str, None] = {}  # The readers' names, in order.
        self.framework = ""
        self.nothing_ran = ""
        self.machine_failed = False
        self.exit_status: int | None = None
        self.line = ""
        self._earlier: dict[str, Result] = {}
        self._labelled: dict[str, Account] = {}
        self._log_bytes = 0

    def begin(self, name: str, reader: str, label: str = "") -> None:
        self.recognised[reader] = None
        account = self.running[name] = Account(name)
        self.turn_to(account)
        if label:
            self._labelled[label] = account
        if self.machine_failed:  # The tests after a lost device all fail, and say nothing of themselves.
            return
        if name in self.tests:
            self._earlier[name] = self._result(name)
        self.tests[name] = account
        self.found_by[name] = reader

    def turn_to(self, account: Account | None) -> None:
        left, self.current = self.current, account
        if left and left is not account and left.log and left.test not in self.running:
            self._log_bytes += len(left.log.text()) if left.went_wrong else 0
            if not left.went_wrong or self._log_bytes > LOG_BYTES:
                left.log = None

    def account_for_line(self) -> Account:
        if self._labelled and (line := _LABELLED.search(self.line)):
            for label in line["labels"].replace(":", "").split():
                if (account := self._labelled.get(label)) and account.test in self.running:
                    return account
        return self.current or self.case

    def note_inner_test(self, name: str, outcome: Outcome | None) -> None:
        """Only from labelled lines, which are whole: a result file may have cut a test's output short."""
        if self._labelled:
            self.account_for_line().inner_tests[name] = outcome

    def outer_test(self, reader: str) -> Account | None:
        """The test of another framework whose output this line is."""
        account = self.account_for_line()
        return account if account.test and self.framework not in ("", reader) else None

    def keep_log(self, text: str) -> None:
        if self.current and text:
            self.current.log = self.current.log or Capture()
            self.current.log.add(text.encode(errors="replace"))

    def fold(self, reader: str) -> None:
        for name in [name for name, finder in self.found_by.items() if finder == reader]:
            result = self._result(name)
            if result.hits or (result.outcome is Outcome.ERROR and not self.case.went_wrong):
                self.case.note(result.outcome, f"{name}: {result.message}", result.machine_fault)
                for source in self.tests[name].assertions:
                    self.case.note_assertion(source)
            del self.tests[name], self.found_by[name]
            self._earlier.pop(name, None)

    def test_results(self) -> list[Result]:
        return [self._result(name) for name in self.tests]

    def _result(self, name: str) -> Result:
        latest = self.tests[name].result()
        return combined(self._earlier[name], latest) if name in self._earlier else latest
