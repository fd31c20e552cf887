"""Starts the child process that calls HIP, and exchanges messages with it."""

import os
import select
import sys
import time
from collections.abc import Callable, Mapping, Sequence

import msgspec

from regress.errors import MachineError
from regress.outputs.capture import READ_BYTES, Capture, ChildExit
from regress.outputs.exit_status import outcome_of
from regress.processes import KILL_GRACE_SECONDS, start_child
from regress.runners.hip import messages
from regress.runners.hip.messages import Call, DescribeGpus, Failed, GpuDescription, Reply, Started

START_SECONDS = 120.0  # The runtime may have to wait for the driver to finish resetting a GPU.
QUEUE_SECONDS = 24 * 3600.0  # A launcher such as srun waits for its turn.
EXIT_SECONDS = 5.0  # For an emulator to write its last reports.
_POLL_SECONDS = 0.1  # How often to check for a child that died while another process holds its pipes open.

_decode = msgspec.msgpack.Decoder(Reply | Started).decode


class HipProcess:
    def __init__(self, env: Mapping[str, str], launcher: Sequence[str] = ()) -> None:
        self.on_output: Callable[[bytes], None] | None = None
        self.started = False  # Whether the child sent `Started` for the last call.
        self._launcher = launcher
        self._capture = Capture()
        self._incoming = bytearray()
        self._ending: ChildExit | None = None
        their_input, self._input = os.pipe()
        self._replies, their_output = os.pipe()
        self._log, their_errors = os.pipe()
        self._open = [self._input, self._replies, self._log]
        argv = [*launcher, sys.executable, "-P", "-m", "regress.runners.hip.child"]
        try:
            self._child = start_child(argv, env, {0: their_input, 1: their_output, 2: their_errors})
        except OSError as error:
            self._close(*self._open)
            raise MachineError(f"cannot start {argv[0]}: {error.strerror}") from error
        finally:
            for descriptor in (their_input, their_output, their_errors):
                os.close(descriptor)
        os.set_blocking(self._input, False)

    @property
    def alive(self) -> bool:
        return not self._child.exited()

    def describe(self) -> GpuDescription:
        """The first call to make. If the runtime does not start, it ends the child and raises `MachineError`."""
        reply = self.send(DescribeGpus(), START_SECONDS, QUEUE_SECONDS if self._launcher else START_SECONDS)
        if isinstance(reply, GpuDescription):
            return reply
        self.close()
        under = f" under {self._launcher[0]}" if self._launcher else ""
        raise MachineError(f"the HIP runtime did not start{under}: {self.problem_in(reply)}")

    def problem_in(self, reply: Reply | ChildExit) -> str | None:
        """Describes a failed call, or the child's unexpected exit."""
        if not isinstance(reply, ChildExit):
            return str(reply) if isinstance(reply, Failed) else None
        last = self._capture.text().rstrip().rpartition("\n")[2]
        return "; ".join(filter(None, [outcome_of(reply)[1] or "it ended early", last]))

    def take_output(self) -> str:
        """What the child has printed since the last call."""
        text, self._capture = self._capture.text(), Capture()
        return text

    def send(self, message: Call, seconds: float, start_seconds: float | None = None) -> Reply | ChildExit:
        """Ends a child that takes more than `start_seconds` to send `Started`, or `seconds` more to reply."""
        deadline, late = time.monotonic() + (start_seconds or seconds), False
        unsent, self.started = memoryview(messages.frame(message)), False
        while not isinstance(reply := self._next_reply(), Reply):
            if reply is not None:
                deadline, late, self.started = time.monotonic() + seconds, False, True
                continue
            if late or self._replies not in self._open:
                return self._end(timed_out=late)
            left = max(0.0, deadline - time.monotonic())
            late = left == 0  # Poll once more before giving up, in case this process was the slow one.
            if unsent:
                unsent = self._write(unsent)
            if not self._poll(min(left, _POLL_SECONDS), writing=bool(unsent)) and not self.alive:
                return self._end(timed_out=False)
        return reply

    def close(self) -> ChildExit:
        """Gives the child time to exit by itself, and reads the rest of its output."""
        return self._end(timed_out=False)

    def _write(self, data: memoryview) -> memoryview:
        try:
            return data[os.write(self._input, data) :]
        except BlockingIOError:
            return data
        except BrokenPipeError:
            return data[:0]

    def _poll(self, seconds: float, writing: bool = False) -> bool:
        """Waits for the pipes, and reads what has arrived. Returns whether any pipe was ready."""
        poller = select.poll()
        for descriptor in self._open:
            if descriptor != self._input or writing:
                poller.register(descriptor, select.POLLOUT if descriptor == self._input else select.POLLIN)
        events = poller.poll(1000 * seconds)
        for descriptor, _ in events:
            if descriptor == self._input:
                continue
            if not (chunk := os.read(descriptor, READ_BYTES)):
                self._close(descriptor)
            elif descriptor == self._replies:
                self._incoming += chunk
            else:
                self._record_output(chunk)
        return bool(events)

    def _next_reply(self) -> Reply | Started | None:
        incoming = self._incoming
        start = incoming.find(messages.MARK)
        stray = start if start >= 0 else len(incoming) - len(messages.MARK)  # The end may be part of a marker.
        if stray > 0:
            self._record_output(bytes(incoming[:stray]))
            del incoming[:stray]
        if start < 0 or len(incoming) < (end := messages.HEADER_BYTES + messages.length_in(incoming)):
            return None
        reply: Reply | Started = _decode(incoming[messages.HEADER_BYTES : end - 1])
        del incoming[:end]
        return reply

    def _record_output(self, chunk: bytes) -> None:
        self._capture.add(chunk)
        if self.on_output:
            self.on_output(chunk)

    def _end(self, timed_out: bool) -> ChildExit:
        if self._ending is None:
            self._close(self._input)
            if timed_out:
                self._child.end(KILL_GRACE_SECONDS)
            deadline = time.monotonic() + EXIT_SECONDS
            while self._open and time.monotonic() < deadline and (self._poll(_POLL_SECONDS) or self.alive):
                self._next_reply()
            self._child.wait(deadline - time.monotonic())
            self._record_output(bytes(self._incoming))
            self._close(*self._open)
            self._ending = ChildExit(self._child.end(), timed_out)
        return self._ending

    def _close(self, *descriptors: int) -> None:
        for descriptor in descriptors:
            self._open.remove(descriptor)
            os.close(descriptor)
