"""Joins what was printed, what was written and how the process ended into an attempt's results."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from regress.model import Outcome, Result
from regress.outputs.account import Account
from regress.outputs.endings import KILLED_STATUSES, exit_status, meaning_of
from regress.outputs.reading import LOG_BYTES, Ledger
from regress.processes import Ending

_LAST_LINE_CHARACTERS = 200
_CUT_SHORT = "the output was cut short: the command left a process that was still printing; wait for it, or redirect it"
_NAME_SEPARATOR = re.compile(r"\.py::| :: |::|/")


def conclude(
    ledger: Ledger,
    ending: Ending,
    *,
    written: Sequence[Result] = (),
    lacks: Result | None = None,
    under_timeout: bool = False,
) -> list[Result]:
    """The results of an attempt: each test's, and the case's own where the tests leave something over.

    `written` comes from result files. `lacks` is what becomes of an attempt that would otherwise pass.
    `under_timeout` says that the command uses timeout(1), so that a SIGKILL or a SIGTERM is that program's.
    """
    outcome, message = meaning_of(ending)
    if ending.cut_short and not ending.timed_out:
        lacks = Result(Outcome.ERROR, message=_CUT_SHORT)
    if under_timeout and exit_status(ending) in KILLED_STATUSES:
        outcome = Outcome.TIMEOUT
    case = ledger.case
    if ending.cut_short and outcome is Outcome.PASS:  # The end of a running test may be in the part that was lost.
        for name in ledger.running:
            ledger.tests.pop(name, None)
        ledger.running.clear()
    accounted_for = _charge_running_test(ledger, outcome, message)
    for result in written:
        if not result.test:
            case.note(result.outcome, result.message, result.machine_fault)
    tests = _merged(ledger.test_results(), [result for result in written if result.test])
    went_wrong = case.went_wrong or any(test.hits or test.outcome is Outcome.ERROR for test in tests)
    if ledger.nothing_ran and not (tests or case.ran or went_wrong or case.skipped):
        case.note(Outcome.ERROR, ledger.nothing_ran)
    elif outcome is Outcome.FAIL:
        if not went_wrong and not (case.skipped and not tests):
            _charge(case, outcome, _with_last_line(message, ending))
    elif outcome is not Outcome.PASS:
        if not accounted_for:
            _charge(case, outcome, _with_last_line(message, ending))
    elif lacks and not went_wrong and not case.skipped and (not tests or any(test.runs for test in tests)):
        case.note(lacks.outcome, lacks.message)
    has_own_row = case.went_wrong or not tests or ((case.metrics or case.k_of_n) and any(t.runs for t in tests))
    return _with_evidence([*tests, case.result()] if has_own_row else tests, ledger, ending)


def _charge_running_test(ledger: Ledger, outcome: Outcome, message: str) -> bool:
    """A test that never ended takes the blame. Of several at once, none can be singled out."""
    if not ledger.running:
        return False
    if outcome in (Outcome.PASS, Outcome.FAIL):
        outcome, message = Outcome.CRASH, "the program ended in the middle of a test"
    if len(ledger.running) == 1:
        _charge(next(iter(ledger.running.values())), outcome, message)
        return True
    for name, account in ledger.running.items():
        if not account.went_wrong:
            ledger.tests.pop(name, None)
    _charge(ledger.case, outcome, f"{message}\nrunning: {', '.join(ledger.running)}")
    return True


def _charge(account: Account, outcome: Outcome, message: str) -> None:
    """A program that says what is wrong and then aborts has named its fault better than the signal does."""
    if outcome is Outcome.CRASH and account.outcome is Outcome.FAIL and account.message:
        message = f"{account.message}\n{message}"
    elif outcome in (Outcome.CRASH, Outcome.FAIL) and account.explanation:
        message = f"{account.explanation}\n{message}"
    account.note(outcome, message)


def _with_last_line(message: str, ending: Ending) -> str:
    """The last line comes second, since it may differ from run to run and must not split a signature."""
    last = ending.output.rstrip().rpartition("\n")[2].strip()[-_LAST_LINE_CHARACTERS:]
    return f"{message}\n{last}" if last else message


def _merged(printed: list[Result], written: list[Result]) -> list[Result]:
    """The output knows more, such as every repeat, so a file's word stands only where it is worse or new."""
    if not written:
        return printed
    tests = {_NAME_SEPARATOR.sub(".", result.test): result for result in printed}
    unprinted = []
    for result in written:
        key = _NAME_SEPARATOR.sub(".", result.test)
        if key not in tests:
            unprinted.append(result)
        elif tests[key].outcome is Outcome.PASS and (result.hits or result.outcome is Outcome.ERROR):
            tests[key] = replace(result, test=tests[key].test)
    return [*tests.values(), *unprinted]


def _with_evidence(results: list[Result], ledger: Ledger, ending: Ending) -> list[Result]:
    readers = {"readers": list(ledger.recognised)} if ledger.recognised else {}
    status = readers if ledger.exit_status is None else readers | {"exit_status": ledger.exit_status}
    finished = []
    room = LOG_BYTES
    for result in results:
        if result.outcome is Outcome.PASS:
            finished.append(replace(result, evidence=result.evidence | readers))
            continue
        wants_log = not result.test or (result.outcome is not Outcome.SKIP and room > 0)
        log = result.log or (ending.output if wants_log else "")
        room -= len(log)
        finished.append(replace(result, log=log, evidence=result.evidence | status))
    return finished
