"""Exit codes, and the errors that end a command with a message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    FINDING = 1
    BAD_INPUT = 2
    NO_ANSWER = 3
    BROKEN = 4
    INTERRUPTED = 130


_PRECEDENCE = (
    ExitCode.INTERRUPTED,
    ExitCode.BAD_INPUT,
    ExitCode.FINDING,
    ExitCode.BROKEN,
    ExitCode.NO_ANSWER,
    ExitCode.OK,
)


def gravest(codes: Iterable[ExitCode]) -> ExitCode:
    """The code that wins where several apply. With none, nothing ran."""
    return min(codes, key=_PRECEDENCE.index, default=ExitCode.NO_ANSWER)


class RegressError(Exception):
    """The message gives the place, the fault and the cure."""

    exit_code = ExitCode.BROKEN


class InputError(RegressError):
    """Bad usage or a bad file: the user can mend it."""

    exit_code = ExitCode.BAD_INPUT


class MachineError(RegressError):
    """The machine, or a tool on it, is broken."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    choices = sorted(known)
    if nearest := get_close_matches(word, choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(choices)}" if choices else "there are none"
