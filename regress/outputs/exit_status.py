"""What the exit status of a process means, before its output is considered."""

import signal

from regress.model import Outcome
from regress.outputs.capture import ChildExit

CANNOT_RUN = {126: "the program cannot be executed", 127: "the program, or a library of its, was not found"}
_SHELL_SIGNAL_BASE = 128
_KILLED_STATUSES = (_SHELL_SIGNAL_BASE + signal.SIGKILL, _SHELL_SIGNAL_BASE + signal.SIGTERM)
_TIMEOUT_STATUS = 124  # Of timeout(1), when the time is up.
_LAST_STANDARD_SIGNAL = 31  # Above it, a status such as 200 or 255 is far likelier the program's own.


def exit_status(ending: ChildExit) -> int:
    """The status as a shell reports it: 128 plus the number of a signal."""
    return ending.status if ending.status >= 0 else _SHELL_SIGNAL_BASE - ending.status


def outcome_of_status(status: int) -> tuple[Outcome, str]:
    """`status` is an exit status, or minus a signal."""
    if status in CANNOT_RUN:
        return Outcome.ERROR, f"{CANNOT_RUN[status]} (exit status {status})"
    if status == _TIMEOUT_STATUS:
        return Outcome.TIMEOUT, f"exit status {status}\nthat is the status of the timeout command when its time is up"
    if status < 0 or 0 < status - _SHELL_SIGNAL_BASE <= _LAST_STANDARD_SIGNAL:
        number = -status if status < 0 else status - _SHELL_SIGNAL_BASE
        name = signal.Signals(number).name if number <= _LAST_STANDARD_SIGNAL else f"signal {number}"
        return Outcome.CRASH, f"killed by {name}"
    return (Outcome.FAIL, f"exit status {status}") if status else (Outcome.PASS, "")


def outcome_of(ending: ChildExit) -> tuple[Outcome, str]:
    outcome, message = (Outcome.TIMEOUT, "timed out") if ending.timed_out else outcome_of_status(ending.status)
    if ending.under_timeout and exit_status(ending) in _KILLED_STATUSES:
        return Outcome.TIMEOUT, message
    return outcome, message
