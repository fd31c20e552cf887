"""What the way in which a process ended means by itself."""

import signal

from regress.model import Outcome
from regress.processes import Ending

CANNOT_RUN = {126: "the program cannot be executed", 127: "the program, or a library of its, was not found"}
_SHELL_SIGNAL_BASE = 128
KILLED_STATUSES = (_SHELL_SIGNAL_BASE + signal.SIGKILL, _SHELL_SIGNAL_BASE + signal.SIGTERM)
_TIMEOUT_STATUS = 124  # Of timeout(1), when the time is up.
_LAST_STANDARD_SIGNAL = 31  # Above it, a status such as 200 or 255 is far likelier the program's own.


def exit_status(ending: Ending) -> int:
    """As a shell reports it."""
    return ending.status if ending.status >= 0 else _SHELL_SIGNAL_BASE - ending.status


def meaning_of_status(status: int) -> tuple[Outcome, str]:
    """For an exit status, or minus a signal."""
    if status in CANNOT_RUN:
        return Outcome.ERROR, f"{CANNOT_RUN[status]} (exit status {status})"
    if status == _TIMEOUT_STATUS:
        return Outcome.TIMEOUT, f"exit status {status}\nthat is the status of the timeout command when its time is up"
    if status < 0 or 0 < status - _SHELL_SIGNAL_BASE <= _LAST_STANDARD_SIGNAL:
        number = -status if status < 0 else status - _SHELL_SIGNAL_BASE
        name = signal.Signals(number).name if number <= _LAST_STANDARD_SIGNAL else f"signal {number}"
        return Outcome.CRASH, f"killed by {name}"
    return (Outcome.FAIL, f"exit status {status}") if status else (Outcome.PASS, "")


def meaning_of(ending: Ending) -> tuple[Outcome, str]:
    return (Outcome.TIMEOUT, "timed out") if ending.timed_out else meaning_of_status(ending.status)
