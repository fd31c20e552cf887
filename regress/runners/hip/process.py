"""regress's end of a child that calls HIP."""

import os
import select
import sys
import time
from collections.abc import Callable, Mapping, Sequence

import msgspec

from regress.errors import MachineError
from regress.outputs.endings import meaning_of
from regress.processes import KILL_GRACE_SECONDS, READ_BYTES, Capture, Ending, start_child
from regress.runners.hip import messages
from regress.runners.hip.messages import Answer, Begun, Describe, Description, Failed, Question

START_SECONDS = 120.0  # The runtime may have to wait for the driver to finish resetting a GPU.
QUEUE_SECONDS = 24 * 3600.0  # A launcher such as srun waits for its turn.
EXIT_SECONDS = 5.0  # For an emulator to write its last reports.
_POLL_SECONDS = 0.1  # Between looks for a child that died while something else holds its pipes.

_decode = msgspec.msgpack.Decoder(Answer | Begun).decode


class HipProcess:
    def __init__(self, env: Mapping[str, str], launcher: Sequence[str] = ()) -> None:
        self.on_output: Callable[[bytes], None] | None = None
        self.begun = False  # Whether the child got as far as the work of the last question.
        self._launcher = launcher
        self._capture = Capture()
        self._incoming = bytearray()
        self._ending: Ending | None = None
        (their_input, self._input), (self._answers, their_output), (self._log, their_errors) = (
            os.pipe() for _ in range(3)
        )
        self._open = [self._input, self._answers, self._log]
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

    def describe(self) -> Description:
        """The first question. Raises `MachineError`, having ended the child."""
        answer = self.ask(Describe(), START_SECONDS, QUEUE_SECONDS if self._launcher else START_SECONDS)
        if isinstance(answer, Description):
            return answer
        self.close()
        under = f" under {self._launcher[0]}" if self._launcher else ""
        raise MachineError(f"the HIP runtime did not start{under}: {self.trouble(answer)}")

    def trouble(self, answer: Answer | Ending) -> str:
        """What went wrong, where no kernel is to blame."""
        if not isinstance(answer, Ending):
            return str(answer) if isinstance(answer, Failed) else ""
        last = self._capture.text().rstrip().rpartition("\n")[2]
        return "; ".join(filter(None, [meaning_of(answer)[1] or "it ended early", last]))

    def take_output(self) -> str:
        """What the child has printed since the last call."""
        text, self._capture = self._capture.text(), Capture()
        return text

    def ask(self, question: Question, seconds: float, until_begun: float | None = None) -> Answer | Ending:
        """A child that gives no answer in that time is ended. `until_begun` is a limit for what comes before."""
        deadline, late = time.monotonic() + (until_begun or seconds), False
        unsent, self.begun = memoryview(messages.frame(question)), False
        while not isinstance(answer := self._next_answer(), Answer):
            if answer is not None:
                deadline, late, self.begun = time.monotonic() + seconds, False, True
                continue
            if late or self._answers not in self._open:
                return self._end(timed_out=late)
            left = max(0.0, deadline - time.monotonic())
            late = not left  # It gets one more look, as this process may be the one that was held up.
            unsent = self._send(unsent) if unsent else unsent
            if not self._pump(min(left, _POLL_SECONDS), writing=bool(unsent)) and not self.alive:
                return self._end(timed_out=False)
        return answer

    def close(self) -> Ending:
        """Lets the child leave by itself, and reads all that it prints."""
        return self._end(timed_out=False)

    def _send(self, data: memoryview) -> memoryview:
        try:
            return data[os.write(self._input, data) :]
        except BlockingIOError:
            return data
        except BrokenPipeError:
            return data[:0]

    def _pump(self, seconds: float, writing: bool = False) -> bool:
        """Whether anything happened."""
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
            elif descriptor == self._answers:
                self._incoming += chunk
            else:
                self._printed(chunk)
        return bool(events)

    def _next_answer(self) -> Answer | Begun | None:
        incoming = self._incoming
        start = incoming.find(messages.MARK)
        if stray := start if start >= 0 else max(0, len(incoming) - len(messages.MARK)):
            self._printed(bytes(incoming[:stray]))
            del incoming[:stray]
        if start < 0 or len(incoming) < (end := messages.HEADER_BYTES + messages.length_in(incoming)):
            return None
        answer: Answer | Begun = _decode(incoming[messages.HEADER_BYTES : end - 1])
        del incoming[:end]
        return answer

    def _printed(self, chunk: bytes) -> None:
        self._capture.add(chunk)
        if self.on_output:
            self.on_output(chunk)

    def _end(self, timed_out: bool) -> Ending:
        if self._ending is None:
            self._close(self._input)
            if timed_out:
                self._child.end(KILL_GRACE_SECONDS)
            deadline = time.monotonic() + EXIT_SECONDS
            while self._open and time.monotonic() < deadline and (self._pump(_POLL_SECONDS) or self.alive):
                self._next_answer()
            self._child.wait(deadline - time.monotonic())
            self._printed(bytes(self._incoming))
            self._close(*self._open)
            self._ending = Ending(self._child.end(), timed_out)
        return self._ending

    def _close(self, *descriptors: int) -> None:
        for descriptor in descriptors:
            self._open.remove(descriptor)
            os.close(descriptor)
