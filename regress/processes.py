"""Child processes, each in a process group of its own, so that ending one ends all that it started."""

import errno
import os
import resource
import select
import shutil
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

KILL_GRACE_SECONDS = 1.0  # Between SIGTERM and SIGKILL: lets a program flush its log.
LINGER_SECONDS = 0.2  # Lets a `tee` that outlives its shell pass on the last lines.
DEATH_SECONDS = 3.0  # A process stuck in a GPU driver may never die, and must not hold us too.
POLL_SECONDS = 0.001  # How often to look for a child's end, where the system has no pidfd.
CAPTURE_BYTES = 32 * 1024  # Of the start of the output, and as much of its end.
READ_BYTES = 64 * 1024  # What a pipe holds.
_LONGEST_POLL_SECONDS = 3600.0  # poll() takes milliseconds in 32 bits.

_SIGNALS = tuple(int(number) for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
_ALREADY_GONE = suppress(ProcessLookupError, PermissionError)
_NO_INPUT = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)

# Held from a spawn to its registration, and from a group's last signal to its leader's reaping. While the
# leader is unreaped its id cannot be reused, so a signal never reaches someone else's process.
_lock = threading.RLock()
_groups: set[int] = set()
_closed = threading.Event()

Environment = Mapping[str, str] | Mapping[bytes, bytes]


class Ending(NamedTuple):
    status: int  # The exit status, or minus the signal that ended the child.
    timed_out: bool = False
    output: str = ""  # Its start and its end.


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
            _groups.discard(self.pid)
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
                env,
                file_actions=actions,
                setpgroup=0,
                setsigdef=_SIGNALS,
                setsigmask=(),
            )
            _groups.add(pid)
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
    pump = _Pump(on_output)
    try:
        child = start_child(argv, env, {1: pump.writer, 2: pump.writer}, cwd=cwd, program=program)
        try:
            timed_out = not pump.until_exit(child, timeout)
            if timed_out:
                child.signal_group(signal.SIGTERM)
                pump.until_exit(child, KILL_GRACE_SECONDS)
            pump.until_closed(child, LINGER_SECONDS)
        finally:
            status = child.end()
    finally:
        pump.close()
    return Ending(status, timed_out, pump.capture.text() if pump.capture else "")


def kill_children() -> None:
    """Kills every child's group, for a watchdog thread that calls `os._exit` next.

    It keeps the lock, so any other thread stops for good where it would start or end a child. None can
    start another, nor report a killed child as a crash.
    """
    _lock.acquire()
    _closed.set()
    for pid in _groups:
        _signal_group(pid, signal.SIGKILL)
    deadline = time.monotonic() + DEATH_SECONDS
    while not all(map(_has_exited, _groups)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


class _Pump:
    """Moves a child's output along while waiting for something.

    It keeps its own writing end until the child has exited, so that a silent child wakes it only once.
    """

    def __init__(self, on_output: Callable[[bytes], None] | None) -> None:
        self._reader, self.writer = self._unclosed = list(os.pipe())
        self.capture: Capture | None = None
        self._on_output = on_output
        self._poller = select.poll()
        self._poller.register(self._reader, select.POLLIN)

    def until_exit(self, child: Child, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        if child.pidfd is not None:
            self._poller.register(child.pidfd, select.POLLIN)
        longest = POLL_SECONDS if child.pidfd is None else _LONGEST_POLL_SECONDS
        while seconds > 0 and not (child.pidfd is None and child.exited()):
            for descriptor, _ in self._poller.poll(1000 * min(seconds, longest)):
                if descriptor == child.pidfd:
                    return True
                self._read()
            seconds = deadline - time.monotonic()
        return child.exited()

    def until_closed(self, child: Child, seconds: float) -> None:
        os.close(self._unclosed.pop())
        if child.pidfd is not None:
            self._poller.unregister(child.pidfd)
        deadline = time.monotonic() + seconds
        while seconds > 0 and (ready := self._poller.poll(1000 * seconds)) and ready[0][1] & select.POLLIN:
            self._read()
            seconds = deadline - time.monotonic()

    def close(self) -> None:
        for descriptor in self._unclosed:
            os.close(descriptor)

    def _read(self) -> None:
        chunk = os.read(self._reader, READ_BYTES)
        self.capture = self.capture or Capture()
        self.capture.add(chunk)
        if self._on_output:
            self._on_output(chunk)


def _is_current_folder(folder: str) -> bool:
    try:
        return os.getcwd() == folder
    except FileNotFoundError:
        return False


def _has_exited(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _signal_group(pid: int, number: int) -> None:
    with _ALREADY_GONE:
        os.killpg(pid, number)


@cache
def _forbid_core_files() -> None:
    """Children inherit the limit. A GPU core file can take tens of gigabytes."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
