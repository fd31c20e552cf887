"""Joins what was printed, what was written and how the process ended into an attempt's results."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from regress.model import Outcome, Result
from regress.outputs.capture import ChildExit
from regress.outputs.exit_status import outcome_of
from regress.outputs.reading import LOG_BYTES, ParseState
from regress.outputs.record import TestRecord

_LAST_LINE_CHARACTERS = 200
_CUT_SHORT = "the output was cut short: the command left a process that was still printing; wait for it, or redirect it"
_NAME_SEPARATOR = re.compile(r"\.py::| :: |::|/")


def conclude(
    state: ParseState, ending: ChildExit, *, written: Sequence[Result] = (), if_passing: Result | None = None
) -> list[Result]:
    """The results of an attempt: one for each test, and one for the case if no test accounts for something.

    `written` comes from result files. `if_passing` replaces a pass, for when required output is missing.
    """
    outcome, message = outcome_of(ending)
    if ending.cut_short and not ending.timed_out:
        if_passing = Result(Outcome.ERROR, message=_CUT_SHORT)
    case = state.case
    if ending.cut_short and outcome is Outcome.PASS:  # The end of a running test may be in the part that was lost.
        for name in state.running:
            state.tests.pop(name, None)
        state.running.clear()
    accounted_for = _blame_running_test(state, outcome, message)
    for result in written:
        if not result.test:
            case.note(result.outcome, result.message, result.machine_fault)
    tests = _merged(state.test_results(), [result for result in written if result.test])
    went_wrong = case.went_wrong or any(test.hits or test.outcome is Outcome.ERROR for test in tests)
    if state.nothing_ran and not (tests or case.ran or went_wrong or case.skipped):
        case.note(Outcome.ERROR, state.nothing_ran)
    elif outcome is not Outcome.PASS:
        if outcome is Outcome.FAIL:  # Any failure in the output explains a plain exit status, and so does a skip.
            accounted_for = went_wrong or (case.skipped and not tests)
        if not accounted_for:
            _blame(case, outcome, _with_last_line(message, ending))
    elif if_passing and not went_wrong and not case.skipped and (not tests or any(test.runs for test in tests)):
        case.note(if_passing.outcome, if_passing.message)
    has_own_row = case.went_wrong or not tests or ((case.metrics or case.k_of_n) and any(t.runs for t in tests))
    return _with_evidence([*tests, case.result()] if has_own_row else tests, state, ending)


def _blame_running_test(state: ParseState, outcome: Outcome, message: str) -> bool:
    """Blames the test that never ended, or the case if several were running. Says whether any was running."""
    if not state.running:
        return False
    if outcome in (Outcome.PASS, Outcome.FAIL):
        outcome, message = Outcome.CRASH, "the program ended in the middle of a test"
    if len(state.running) == 1:
        _blame(next(iter(state.running.values())), outcome, message)
        return True
    for name, record in state.running.items():
        if not record.went_wrong:
            state.tests.pop(name, None)
    _blame(state.case, outcome, f"{message}\nrunning: {', '.join(state.running)}")
    return True


def _blame(record: TestRecord, outcome: Outcome, message: str) -> None:
    """A program that says what is wrong and then aborts has named its fault better than the signal does."""
    if outcome is Outcome.CRASH and record.outcome is Outcome.FAIL and record.message:
        message = f"{record.message}\n{message}"
    elif outcome in (Outcome.CRASH, Outcome.FAIL) and record.explanation:
        message = f"{record.explanation}\n{message}"
    record.note(outcome, message)


def _with_last_line(message: str, ending: ChildExit) -> str:
    """The last line comes second, since it may differ from run to run and must not split a signature."""
    last = ending.output.rstrip().rpartition("\n")[2].strip()[-_LAST_LINE_CHARACTERS:]
    return f"{message}\n{last}" if last else message


def _merged(printed: list[Result], written: list[Result]) -> list[Result]:
    """The output knows more, such as every repeat, so a file's result counts only where it is worse or new."""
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


def _with_evidence(results: list[Result], state: ParseState, ending: ChildExit) -> list[Result]:
    readers = {"readers": list(state.recognised)} if state.recognised else {}
    status = readers if state.exit_status is None else readers | {"exit_status": state.exit_status}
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
