"""Starts child processes, and kills each of them together with everything that it started."""

import errno
import itertools
import os
import resource
import select
import shutil
import signal
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

KILL_GRACE_SECONDS = 1.0  # Between SIGTERM and SIGKILL: lets a program flush its log.
CHILD_ID = "REGRESS_CHILD"  # Descendants inherit this variable, which identifies those that change their group.
DEATH_SECONDS = 3.0  # How long to wait after SIGKILL. A process stuck in a GPU driver may never die.
POLL_SECONDS = 0.001  # How often to check whether a child has exited, where the system has no pidfd.
_IDS_TRIED = 64  # Trying this many process ids one by one costs less than listing /proc.
_LONGEST_POLL_SECONDS = 3600.0  # poll() takes milliseconds in 32 bits.

_SIGNALS = tuple(int(number) for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
_IGNORE_IF_GONE = suppress(ProcessLookupError, PermissionError)
_NO_INPUT = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)

# This lock makes one step of starting and recording a child, and one of killing and reaping it. A child's id
# cannot be reused until it is reaped, so a signal to its group never reaches someone else's process.
_lock = threading.RLock()
_children: dict[int, str] = {}  # The value of CHILD_ID for each unreaped child.
_closed = threading.Event()
_child_numbers = itertools.count()

Environment = Mapping[str, str] | Mapping[bytes, bytes]


class Child:
    """A started process and its group. Its owner must call `end`, even if it has exited by itself."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._status: int | None = None
        try:
            self.pidfd: int | None = os.pidfd_open(pid)  # Readable once the process has exited.
        except (AttributeError, OSError):
            self.pidfd = None
        self.poll_seconds = POLL_SECONDS if self.pidfd is None else _LONGEST_POLL_SECONDS

    def exited(self) -> bool:
        return self._status is not None or _has_exited(self.pid)

    def wait(self, seconds: float) -> bool:
        """Whether the process exited within that time."""
        deadline = time.monotonic() + seconds
        while not self.exited():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            poller = select.poll()
            if self.pidfd is not None:
                poller.register(self.pidfd, select.POLLIN)
            poller.poll(1000 * min(left, self.poll_seconds))
        return True

    def signal_group(self, number: int) -> None:
        with _lock:
            if self._status is None:
                _signal_group(self.pid, number)

    def kill_all_but_filters(self) -> bool:
        """Kills the descendants that do not read from a pipe, and says whether any others are left."""
        descendants = _descendants(self.pid)
        others = [pid for pid in descendants if not _reads_a_pipe(pid)]
        for pid in others:
            with _IGNORE_IF_GONE:
                os.kill(pid, signal.SIGKILL)
        return len(others) < len(descendants)

    def end(self, grace: float = 0.0) -> int:
        """Kills what is left, `grace` seconds after a SIGTERM. Returns the exit status, or minus the signal."""
        if self._status is not None:
            return self._status
        if grace:
            self.signal_group(signal.SIGTERM)
            self.wait(grace)
        with _lock:
            _signal_group(self.pid, signal.SIGKILL)
            reaped, status = os.waitpid(self.pid, os.WNOHANG)
            if not reaped:
                os.kill(self.pid, signal.SIGKILL)  # It may have moved to another group.
                if self.wait(DEATH_SECONDS):
                    reaped, status = os.waitpid(self.pid, 0)
            del _children[self.pid]
            self._status = os.waitstatus_to_exitcode(status) if reaped else -signal.SIGKILL
        if self.pidfd is not None:
            os.close(self.pidfd)
        return self._status


def find_program(name: str, path: str | None, cwd: str = "") -> str | None:
    """The file that a shell in `cwd`, with that PATH, would execute."""
    if "/" in name:
        return shutil.which(os.path.abspath(os.path.join(cwd, name)))
    folders = (os.defpath if path is None else path).split(os.pathsep)
    return shutil.which(name, path=os.pathsep.join(os.path.abspath(os.path.join(cwd, f)) for f in folders))


def start_child(
    argv: Sequence[str],
    env: Environment,
    descriptors: Mapping[int, int],
    *,
    cwd: str | None = None,
    program: str | None = None,
) -> Child:
    """Starts a tracked child with no input, no core files and default signal handling. Raises `OSError`.

    `descriptors` maps the child's numbers to ours, and is applied in order. `program` saves the search for
    `argv[0]`. For `cwd`, this whole process changes folder for the moment of the spawn.
    """
    _forbid_core_files()
    if program is None:
        path = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}.get("PATH")
        program = argv[0] if "/" in argv[0] else find_program(argv[0], path, cwd or "")
        if program is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), argv[0])
    actions = [_NO_INPUT, *[(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in descriptors.items()]]
    child_id = f"{os.getpid()}.{next(_child_numbers)}"
    marked_env: Any = {**env, CHILD_ID: child_id}
    with _lock:
        if _closed.is_set():
            raise OSError(errno.ESHUTDOWN, "this process is ending")
        own_folder = None if cwd is None or _is_current_folder(cwd) else os.open(".", os.O_PATH)
        try:
            if cwd is not None and own_folder is not None:
                os.chdir(cwd)
            pid = os.posix_spawn(
                program, tuple(argv), marked_env, file_actions=actions, setpgroup=0, setsigdef=_SIGNALS, setsigmask=()
            )
            _children[pid] = child_id
        finally:
            if own_folder is not None:
                os.fchdir(own_folder)
                os.close(own_folder)
    return Child(pid)


def kill_children() -> None:
    """Kills every child's group, for a watchdog thread that calls `os._exit` next.

    It never releases the lock, so that no other thread can start a new child, or report a killed one as a crash.
    """
    _lock.acquire()
    _closed.set()
    for pid in _children:
        _signal_group(pid, signal.SIGKILL)
    deadline = time.monotonic() + DEATH_SECONDS
    while not all(map(_has_exited, _children)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def _is_current_folder(folder: str) -> bool:
    with suppress(FileNotFoundError):
        return os.getcwd() == folder
    return False


def _has_exited(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _signal_group(pid: int, number: int) -> None:
    """Signals the child's group, and the groups that its descendants made, as timeout(1) and ninja do."""
    groups = {pid}
    for descendant in _descendants(pid):
        with _IGNORE_IF_GONE:
            groups.add(os.getpgid(descendant))
    for group in groups - {os.getpgrp()}:
        with _IGNORE_IF_GONE:
            os.killpg(group, number)


def _descendants(child: int) -> list[int]:
    """The living processes that a child started. A daemon, which has a session of its own, is left alone."""
    session, mark, found = os.getsid(0), f"{CHILD_ID}={_children[child]}\0".encode(), []
    for pid in _possible_descendants(child):
        with suppress(OSError):  # The process has just exited, or belongs to another user.
            if os.getsid(pid) != session or pid == child or (group := os.getpgid(pid)) == os.getpgrp():
                continue
            if group == child or mark in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(pid)
    return found


def _possible_descendants(child: int) -> Iterable[int]:
    """Linux hands out ids in order, so a short-lived child needs no list of all processes, which is slow."""
    with open("/proc/loadavg", "rb", buffering=0) as file:
        newest = int(file.read(256).split()[-1])
    if child <= newest < child + _IDS_TRIED:
        return range(child + 1, newest + 1)
    return map(int, filter(str.isdecimal, os.listdir("/proc")))


def _reads_a_pipe(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/fd/0").is_fifo()
    return False


@cache
def _forbid_core_files() -> None:
    """Children inherit the limit. A GPU core file can take tens of gigabytes."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
