"""Exit codes, and the errors that end a command with a message instead of a traceback."""

import re
import shutil
import signal
from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum
from pathlib import Path

_FULL_DISK = "No space left on device|Disk quota exceeded"
_NO_MEMORY = (
    r"Cannot allocate memory|virtual memory exhausted|out of memory allocating|LLVM ERROR: out of memory"
    r"|what\(\): +std::bad_alloc|^MemoryError"
)
# How clang, gcc, collect2, make and ninja report a tool that was stopped from outside.
_KILLED = (
    r"unable to execute command: (Killed|Terminated)|(Killed|Terminated) signal terminated program"
    r"|terminated with signal (9|15)\b|\*\*\* \[.*\] (Killed|Terminated|Error 137|Error 143)$"
    r"|^ninja: build stopped: interrupted by user"
)
_QUOTED_SOURCE_LINE = r"(?m)^ *\d+ \| .*"
_STOP_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)
_FULL_DISK_BYTES = 64 * 1024  # With less room than this, a build may have been unable even to log its failure.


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
    """The code that wins where several apply. No codes at all means that nothing ran."""
    return min(codes, key=_PRECEDENCE.index, default=ExitCode.NO_ANSWER)


class RegressError(Exception):
    """The message gives the place, the fault and what to do about it."""

    exit_code = ExitCode.BROKEN


class InputError(RegressError):
    """Bad usage or a bad file: the user can fix it."""

    exit_code = ExitCode.BAD_INPUT


class NothingSelectedError(RegressError):
    exit_code = ExitCode.NO_ANSWER


class MachineError(RegressError):
    """The machine, or a tool on it, is broken."""


class DiskFullError(MachineError):
    """Files that were being written may be cut short."""


def raise_for_machine_fault(what: str, status: int, output: str, folder: Path) -> None:
    """Raises `MachineError` if a failed build says nothing about the compiler or the sources.

    `what` names the build, `status` is its exit status or minus a signal, and `folder` is where it wrote.
    """
    output = re.sub(_QUOTED_SOURCE_LINE, "", output)
    if said := re.search(_FULL_DISK, output, re.IGNORECASE):
        raise DiskFullError(f"the disk filled up during {what} ({said[0]}); free some space, and run it again")
    if folder.exists() and shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
        raise DiskFullError(f"the disk that holds {folder} filled up during {what}; free some space, and run it again")
    if said := re.search(_NO_MEMORY, output, re.MULTILINE):
        raise MachineError(f"{what} ran out of memory ({said[0]}); free some, or build with fewer jobs")
    killed_by = next((stop.name for stop in _STOP_SIGNALS if status in (-stop, 128 + stop)), None)
    if said := re.search(_KILLED, output, re.MULTILINE):
        killed_by = said[0]
    if killed_by:
        raise MachineError(f"{what} was killed ({killed_by}); if memory ran out, build with fewer jobs")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    choices = sorted(known)
    if nearest := get_close_matches(word, choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(choices)}" if choices else "there are none"
