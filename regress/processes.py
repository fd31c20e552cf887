"""Child processes, each in a process group of its own, so that ending one ends all that it started."""

import errno
import itertools
import os
import resource
import select
import shutil
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

KILL_GRACE_SECONDS = 1.0  # Between SIGTERM and SIGKILL: lets a program flush its log.
LINGER_SECONDS = 2.0  # For background processes to print their last lines after the child has exited.
READING_SECONDS = 8.0  # The most that reading a child's output may add to its timeout. The engine allows 20.
CHILD_ID = "REGRESS_CHILD"  # Descendants inherit this variable, which identifies those that change their group.
DEATH_SECONDS = 3.0  # A process stuck in a GPU driver may never die, and must not hold us too.
POLL_SECONDS = 0.001  # How often to look for a child's end, where the system has no pidfd.
CAPTURE_BYTES = 32 * 1024  # Of the start of the output, and as much of its end.
READ_BYTES = 64 * 1024  # What a pipe holds.
_IDS_TRIED = 64  # Trying this many process ids one by one costs less than listing /proc.
_LONGEST_POLL_SECONDS = 3600.0  # poll() takes milliseconds in 32 bits.

_SIGNALS = tuple(int(number) for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
_ALREADY_GONE = suppress(ProcessLookupError, PermissionError)
_NO_INPUT = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)

# Held from a spawn to its registration, and from a group's last signal to its leader's reaping. While the
# leader is unreaped its id cannot be reused, so a signal never reaches someone else's process.
_lock = threading.RLock()
_children: dict[int, str] = {}  # The value of CHILD_ID for each unreaped child.
_closed = threading.Event()
_child_numbers = itertools.count()

Environment = Mapping[str, str] | Mapping[bytes, bytes]


class Ending(NamedTuple):
    status: int  # The exit status, or minus the signal that ended the child.
    timed_out: bool = False
    output: str = ""  # Its start and its end.
    cut_short: bool = False  # Whether a process was still printing when it had to be killed.
    reading_seconds: float = 0.0  # Spent on its output, while the child may have waited for the pipe.


class Capture:
    """The start and the end of a stream, in bounded memory."""

    def __init__(self) -> None:
        self._head = b""
        self._tail: deque[bytes] = deque()
        self._tail_size = 0
        self._size = 0

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if room := CAPTURE_BYTES - len(self._head):
            self._head += chunk[:room]
            chunk = chunk[room:]
        self._tail.append(chunk)
        self._tail_size += len(chunk)
        while self._tail_size - len(self._tail[0]) >= CAPTURE_BYTES:
            self._tail_size -= len(self._tail.popleft())

    def text(self) -> str:
        tail = b"".join(self._tail)[-CAPTURE_BYTES:]
        left_out = self._size - len(self._head) - len(tail)
        gap = f"\n[... {left_out:,} bytes left out ...]\n".encode() if left_out else b""
        return (self._head + gap + tail).decode(errors="replace")


class Child:
    """A started process and its group. Its owner calls `end`, also after it has exited by itself."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._status: int | None = None
        try:
            self.pidfd: int | None = os.pidfd_open(pid)  # Readable once the process has exited.
        except (AttributeError, OSError):
            self.pidfd = None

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
            poller.poll(1000 * min(left, POLL_SECONDS if self.pidfd is None else _LONGEST_POLL_SECONDS))
        return True

    def signal_group(self, number: int) -> None:
        with _lock:
            if self._status is None:
                _signal_group(self.pid, number)

    def end(self, grace: float = 0.0) -> int:
        """Kills what is left of the group, after SIGTERM if there is a grace, and gives `Ending.status`."""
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
        home = None if cwd is None or _is_current_folder(cwd) else os.open(".", os.O_PATH)
        try:
            if cwd is not None and home is not None:
                os.chdir(cwd)
            pid = os.posix_spawn(
                program,
                tuple(argv),
                marked_env,
                file_actions=actions,
                setpgroup=0,
                setsigdef=_SIGNALS,
                setsigmask=(),
            )
            _children[pid] = child_id
        finally:
            if home is not None:
                os.fchdir(home)
                os.close(home)
    return Child(pid)


def run_child(
    argv: Sequence[str],
    env: Environment,
    timeout: float,
    on_output: Callable[[bytes], None] | None = None,
    *,
    cwd: str | None = None,
    program: str | None = None,
) -> Ending:
    """Runs a child to its end, with both its outputs on one pipe. Nothing of its group outlives the call."""
    pump, deadline = _Pump(on_output), time.monotonic() + timeout
    try:
        child = start_child(argv, env, {1: pump.writer, 2: pump.writer}, cwd=cwd, program=program)
        try:
            timed_out = not pump.until_exit(child, timeout)
            if timed_out:
                child.signal_group(signal.SIGTERM)
                if not pump.until_exit(child, KILL_GRACE_SECONDS):
                    child.signal_group(signal.SIGKILL)
            complete = pump.drain(child, 0.0 if timed_out else deadline - time.monotonic())
        finally:
            status = child.end()
    finally:
        pump.close()
    return Ending(status, timed_out, pump.capture.text() if pump.capture else "", not complete, pump.reading_seconds)


def kill_children() -> None:
    """Kills every child's group, for a watchdog thread that calls `os._exit` next.

    It keeps the lock, so any other thread stops for good where it would start or end a child. None can
    start another, nor report a killed child as a crash.
    """
    _lock.acquire()
    _closed.set()
    for pid in _children:
        _signal_group(pid, signal.SIGKILL)
    deadline = time.monotonic() + DEATH_SECONDS
    while not all(map(_has_exited, _children)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


class _Pump:
    """Moves a child's output along while waiting for something.

    It keeps its own writing end until the child has exited, so that a silent child wakes it only once.
    """

    def __init__(self, on_output: Callable[[bytes], None] | None) -> None:
        self._reader, self.writer = self._unclosed = list(os.pipe())
        self.capture: Capture | None = None
        self.reading_seconds = 0.0
        self._last_output = 0.0
        self._on_output = on_output
        self._poller = select.poll()
        self._poller.register(self._reader, select.POLLIN)

    def until_exit(self, child: Child, seconds: float) -> bool:
        """Whether the child exited in time. Our own reading does not count towards that time."""
        deadline = self._clock() + seconds
        if child.pidfd is not None:
            self._poller.register(child.pidfd, select.POLLIN)
        longest = POLL_SECONDS if child.pidfd is None else _LONGEST_POLL_SECONDS
        while seconds > 0 and not (child.pidfd is None and child.exited()):
            for descriptor, _ in self._poller.poll(1000 * min(seconds, longest)):
                if descriptor == child.pidfd:
                    return True
                self._read()
            seconds = deadline - self._clock()
        return child.exited()

    def drain(self, child: Child, seconds: float) -> bool:
        """Reads what comes after the child's exit, and says whether that was all of the output.

        A filter such as `tee` or `ts` may take `seconds` to finish. Other processes are killed after a short wait,
        because a server in the background would hold the pipe, and a filter's input, open for ever.
        """
        os.close(self._unclosed.pop())
        if child.pidfd is not None:
            self._poller.unregister(child.pidfd)
        if self._until_closed(LINGER_SECONDS):
            return True
        was_quiet = time.monotonic() - self._last_output > LINGER_SECONDS / 2
        left = _descendants(child.pid)
        filters = [pid for pid in left if _reads_a_pipe(pid)]
        for pid in set(left) - set(filters):
            with _ALREADY_GONE:
                os.kill(pid, signal.SIGKILL)
        return self._until_closed(max(seconds - LINGER_SECONDS, KILL_GRACE_SECONDS)) if filters else was_quiet

    def _until_closed(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while seconds > 0:
            for _, events in self._poller.poll(1000 * min(seconds, _LONGEST_POLL_SECONDS)):
                if not events & select.POLLIN:
                    return True
                self._read()
            seconds = deadline - time.monotonic()
        return False

    def _clock(self) -> float:
        return time.monotonic() - min(self.reading_seconds, READING_SECONDS)

    def close(self) -> None:
        for descriptor in self._unclosed:
            os.close(descriptor)

    def _read(self) -> None:
        chunk = os.read(self._reader, READ_BYTES)
        self.capture = self.capture or Capture()
        self.capture.add(chunk)
        started = time.monotonic()
        if self._on_output:
            self._on_output(chunk)
        self._last_output = time.monotonic()
        self.reading_seconds += self._last_output - started


def _is_current_folder(folder: str) -> bool:
    try:
        return os.getcwd() == folder
    except FileNotFoundError:
        return False


def _has_exited(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _signal_group(pid: int, number: int) -> None:
    """Signals the child's group, and the groups that its descendants made, as timeout(1) and ninja do."""
    groups = {pid}
    for descendant in _descendants(pid):
        with _ALREADY_GONE:
            groups.add(os.getpgid(descendant))
    for group in groups - {os.getpgrp()}:
        with _ALREADY_GONE:
            os.killpg(group, number)


def _descendants(child: int) -> list[int]:
    """The living processes that a child started. A daemon, which has a session of its own, is left alone."""
    session, mark, found = os.getsid(0), f"{CHILD_ID}={_children[child]}\0".encode(), []
    for pid in _possible_descendants(child):
        try:
            if os.getsid(pid) != session or pid == child or (group := os.getpgid(pid)) == os.getpgrp():
                continue
            if group == child or mark in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(pid)
        except OSError:  # It has just exited, or belongs to another user.
            continue
    return found


def _possible_descendants(child: int) -> Iterable[int]:
    """Linux hands out ids in order, so a short-lived child needs no list of all processes, which is slow."""
    with open("/proc/loadavg", "rb", buffering=0) as file:
        newest = int(file.read(256).split()[-1])
    if child <= newest < child + _IDS_TRIED:
        return range(child + 1, newest + 1)
    return map(int, filter(str.isdecimal, os.listdir("/proc")))


def _reads_a_pipe(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/fd/0").is_fifo()
    except OSError:
        return False


@cache
def _forbid_core_files() -> None:
    """Children inherit the limit. A GPU core file can take tens of gigabytes."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
