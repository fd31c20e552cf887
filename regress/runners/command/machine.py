"""Faults of the machine that a command's output does not show: a kill from outside, and a missing GPU."""

import os
import re
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from string import Template
from typing import cast

from regress.model import Command, Request
from regress.outputs.capture import ChildExit, run_child
from regress.outputs.exit_status import exit_status
from regress.outputs.invocation import simple_commands
from regress.outputs.runtime import NO_GPU, NO_GPU_ADVICE
from regress.processes import find_program

GPU_DRIVERS = ("/dev/kfd", "/dev/dxg")  # Linux's and WSL's.
VMSTAT = Path("/proc/vmstat")

_QUESTION_SECONDS = 30.0
_HIP_ERROR_NO_DEVICE = 100
_COUNT_DEVICES = "import ctypes as c, sys; sys.exit(c.CDLL(sys.argv[1]).hipGetDeviceCount(c.byref(c.c_int())))"


class OutsideKills:
    """Tells when something other than the program itself or regress ended a command."""

    def __init__(self) -> None:
        self._oom_kills = _oom_kills()

    def cause_of(self, ending: ChildExit) -> str | None:
        number = 0 if ending.timed_out else exit_status(ending) - 128
        if number == signal.SIGKILL:
            before, self._oom_kills = self._oom_kills, _oom_kills()
            if self._oom_kills > before:
                return "the machine ran out of memory, and Linux killed the program"
        if number == signal.SIGTERM and not ending.under_timeout:
            return "the program got a SIGTERM from outside, as from a scheduler or a shutdown"
        return None


def missing_gpu(request: Request) -> str | None:
    """A message, if the command names a program that links to a HIP runtime which is absent or finds no GPU.

    A program that ignores HIP's errors then computes nothing, and may report wrong values or none.
    """
    command, env = cast(Command, request.case.body), os.environ | request.env
    is_elsewhere = request.case.simulate or request.toolchain.launcher
    if not command.gpu or is_elsewhere or any(map(os.path.exists, GPU_DRIVERS)):
        return None
    commands = simple_commands(command.line) if isinstance(command.line, str) else [list(command.line)]
    # Any word with a slash may be the program, as after `timeout 60` or `env`.
    words = (word for words in commands for word in words if word is words[0] or "/" in word)
    found = (find_program(Template(word).safe_substitute(env), env.get("PATH"), command.cwd) for word in words)
    programs = tuple((path, os.stat(path).st_mtime_ns) for path in found if path and _is_elf(path))
    if programs and (problem := _runtime_problem(programs, command.cwd, tuple(env.items()))):
        advice = f"{NO_GPU_ADVICE} If it needs no GPU, set gpu = false for its case."
        return f"{NO_GPU}: {problem}, and this host has no {GPU_DRIVERS[0]}\n{advice}"
    return None


@lru_cache(maxsize=64)
def _runtime_problem(
    programs: tuple[tuple[str, int], ...], cwd: str, variables: tuple[tuple[str, str], ...]
) -> str | None:
    """Many cases may run one program. Each path comes with its time, so that a rebuilt program is looked at again."""
    env = dict(variables)
    if not (ldd := find_program("ldd", None)):
        return None
    libraries = run_child([ldd, *(path for path, _ in programs)], env, _QUESTION_SECONDS, cwd=cwd).output
    if missing := re.search(r"(libamdhip64\S*) => not found", libraries):
        return f"the program needs {missing[1]}, which is not installed"
    if not (runtime := re.search(r"libamdhip64\S* => (.+) \(0x", libraries)):
        return None
    answer = run_child([sys.executable, "-I", "-c", _COUNT_DEVICES, runtime[1]], env, _QUESTION_SECONDS, cwd=cwd)
    return "the program's HIP runtime finds none" if answer.status == _HIP_ERROR_NO_DEVICE else None


def _is_elf(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"
    return False


def _oom_kills() -> int:
    with suppress(OSError):
        return sum(map(int, re.findall(r"^oom_kill (\d+)", VMSTAT.read_text(), re.MULTILINE)))
    return 0
