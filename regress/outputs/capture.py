"""Runs a child process to its end, and collects all that it prints in bounded memory."""

import os
import select
import signal
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from regress.processes import KILL_GRACE_SECONDS, Child, Environment, start_child

LINGER_SECONDS = 2.0  # For background processes to print their last lines after the child has exited.
READING_SECONDS = 8.0  # The most that reading a child's output may add to its timeout. The engine allows 20.
CAPTURE_BYTES = 32 * 1024  # This much of the start of the output is kept, and as much of its end.
READ_BYTES = 64 * 1024  # The capacity of a pipe.


class ChildExit(NamedTuple):
    status: int  # The exit status, or minus the signal that ended the child.
    timed_out: bool = False
    output: str = ""  # The start and the end of what it printed.
    cut_short: bool = False  # Whether a process was still printing when it had to be killed.
    reading_seconds: float = 0.0  # The time that `on_output` took, during which the child may have been blocked.
    under_timeout: bool = False  # Whether the command uses timeout(1), which sends SIGTERM or SIGKILL to a hang.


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


def run_child(
    argv: Sequence[str],
    env: Environment,
    timeout: float,
    on_output: Callable[[bytes], None] | None = None,
    *,
    cwd: str | None = None,
    program: str | None = None,
    extension: Callable[[], float] | None = None,
    on_pipe: Callable[[int], None] | None = None,
) -> ChildExit:
    """Runs a child to its end, with stdout and stderr on one pipe. None of its descendants outlives the call.

    `extension` is asked, whenever the time is up, how many seconds in all to add to the timeout. `on_pipe` gets
    the pipe's descriptor before the child starts.
    """
    pipe, deadline = _OutputPipe(on_output), time.monotonic() + timeout
    try:
        if on_pipe:
            on_pipe(pipe.writer)
        child = start_child(argv, env, {1: pipe.writer, 2: pipe.writer}, cwd=cwd, program=program)
        try:
            timed_out, extended = not pipe.until_exit(child, timeout), 0.0
            while timed_out and extension and (more := extension() - extended) > 0:
                extended += more
                timed_out = not pipe.until_exit(child, more)
            if timed_out:
                child.signal_group(signal.SIGTERM)
                if not pipe.until_exit(child, KILL_GRACE_SECONDS):
                    child.signal_group(signal.SIGKILL)
            complete = pipe.drain(child, 0.0 if timed_out else deadline + extended - time.monotonic())
        finally:
            status = child.end()
    finally:
        pipe.close()
    return ChildExit(status, timed_out, pipe.capture.text(), not complete, pipe.reading_seconds)


class _OutputPipe:
    """Reads a child's output. The write end stays open until the child exits, so a silent child wakes us only once."""

    def __init__(self, on_output: Callable[[bytes], None] | None) -> None:
        self._reader, self.writer = self._unclosed = list(os.pipe())
        self.capture = Capture()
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
        while seconds > 0 and not (child.pidfd is None and child.exited()):
            for descriptor, _ in self._poller.poll(1000 * min(seconds, child.poll_seconds)):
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
        if child.kill_all_but_filters():
            return self._until_closed(max(seconds - LINGER_SECONDS, KILL_GRACE_SECONDS))
        return was_quiet

    def _until_closed(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while seconds > 0:
            for _, events in self._poller.poll(1000 * min(seconds, LINGER_SECONDS)):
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
        self.capture.add(chunk)
        started = time.monotonic()
        if self._on_output:
            self._on_output(chunk)
        self._last_output = time.monotonic()
        self.reading_seconds += self._last_output - started
