"""Faults of the machine that a command's output does not show: a kill from outside, and a missing GPU."""

import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

from regress.outputs.capture import ChildExit, run_child
from regress.outputs.exit_status import exit_status
from regress.outputs.runtime import NO_GPU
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


def missing_gpu(programs: list[str], cwd: str, env: dict[str, str]) -> str | None:
    """A message, if one of the programs links to a HIP runtime that finds no GPU.

    A program that ignores HIP's errors then computes nothing, and reports wrong values.
    """
    if any(map(os.path.exists, GPU_DRIVERS)) or not (ldd := find_program("ldd", None)):
        return None
    paths = [path for name in programs if (path := find_program(name, env.get("PATH"), cwd)) and _is_elf(path)]
    libraries = run_child([ldd, *paths], env, _QUESTION_SECONDS, cwd=cwd).output if paths else ""
    if not (runtime := re.search(r"libamdhip64\S* => (.+) \(0x", libraries)):
        return None
    answer = run_child([sys.executable, "-I", "-c", _COUNT_DEVICES, runtime[1]], env, _QUESTION_SECONDS, cwd=cwd)
    if answer.status != _HIP_ERROR_NO_DEVICE:
        return None
    return (
        f"{NO_GPU}: the program's HIP runtime finds none, and this host has no {GPU_DRIVERS[0]}\n"
        "Run it on a GPU host. If it needs no GPU, set gpu = false for its case."
    )


def _is_elf(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"
    return False


def _oom_kills() -> int:
    with suppress(OSError):
        return sum(map(int, re.findall(r"^oom_kill (\d+)", VMSTAT.read_text(), re.MULTILINE)))
    return 0
