"""The coordinator's end of one worker process."""

import contextlib
import os
import select
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping

import msgspec

from regress.engine.devices import WAIT_SECONDS, examined
from regress.engine.executor import Collected, Tasks
from regress.engine.leases import Leases
from regress.engine.messages import Batch, Frames, GpuNews, News, frame
from regress.engine.placing import Place
from regress.engine.supervisor import EXIT_SECONDS, kill_session
from regress.model import Attempt, Device, JobKey, Outcome, Request, Result
from regress.runners.hip.gpus import Gpu

OVERSTAY_SECONDS = 20  # Beyond a case's timeout: covers a worker's start and a runner's own clean-up.


class Slot:
    """Its worker starts with the first batch, and is replaced after it dies or overstays."""

    def __init__(self, device: Device, on_gpus: Callable[[GpuNews], None], env: Mapping[str, str] | None) -> None:
        self.device = device
        self._env = env
        self._on_gpus = on_gpus
        self._gpu: Gpu | None = None
        self.busy = False
        self._worker: subprocess.Popen[bytes] | None = None
        self._frames = Frames(News)
        self._orders: deque[Tasks] = deque()
        self._requests: Mapping[JobKey, Request] = {}
        self._heard = 0.0

    def start(self) -> subprocess.Popen[bytes]:
        if self._worker is None:
            # In a session of its own: Ctrl-C and a kill of our group must leave it alive to clean up.
            self._worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "regress.engine.supervisor"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._env,
                start_new_session=True,
            )
            self._frames = Frames(News)
        return self._worker

    def fileno(self) -> int:
        assert self._worker is not None
        assert self._worker.stdout is not None
        return self._worker.stdout.fileno()

    def submit(
        self,
        batch: list[Tasks],
        requests: Mapping[JobKey, Request],
        places: tuple[tuple[JobKey, Place], ...],
        retired: tuple[str, ...],
    ) -> None:
        """`requests` and `places` are the batch's own."""
        if self._worker is not None and self._worker.poll() is not None:
            self.close()
        pipe = self.start().stdin
        assert pipe is not None
        self.busy, self._orders, self._requests, self._heard = True, deque(batch), requests, time.monotonic()
        encoded = [(key, msgspec.msgpack.encode(request)) for key, request in requests.items()]
        message = Batch(encoded, batch, self.device, places, retired)
        with contextlib.suppress(BrokenPipeError):  # `receive` then finds it dead.
            pipe.write(frame(message))
            pipe.flush()

    def receive(self) -> Collected:
        """Call it when `fileno` is readable."""
        if not (data := os.read(self.fileno(), 1 << 20)):
            status = self.start().wait()
            message = f"the worker process ended with status {status} during this attempt"
            return self._abandon(Result(Outcome.ERROR, message=message, machine_fault=True))
        news = self._frames.feed(data)
        attempts = [attempt for each in news for attempt in each.attempts]
        self._strike_off(len(attempts))
        for each in news:
            if each.gpus:
                self._gpu = each.gpus.holding
                self._on_gpus(each.gpus)
        return Collected(attempts, self._release() if any(each.batch_over for each in news) else [])

    def overstayed(self) -> Collected | None:
        """Ends a worker whose runner has ignored the timeout."""
        if not self._orders:
            return None
        timeout = self._requests[self._orders[0][0].step.job].case.timeout
        if time.monotonic() - self._heard < timeout + OVERSTAY_SECONDS:
            return None
        message = f"no result in {timeout:g} s, and the runner had to be killed"
        return self._abandon(Result(Outcome.TIMEOUT, message=message, signature="timeout: the runner was killed"))

    def hang_up(self) -> None:
        if self._worker is not None and self._worker.stdin is not None:
            with contextlib.suppress(BrokenPipeError):
                self._worker.stdin.close()

    def close(self) -> list[Attempt]:
        """Gives the attempts that had finished."""
        if self._worker is None:
            return []
        self.hang_up()
        attempts: list[Attempt] = []
        with self._worker:
            while select.select([self], [], [], EXIT_SECONDS)[0] and (data := os.read(self.fileno(), 1 << 20)):
                attempts += [attempt for news in self._frames.feed(data) for attempt in news.attempts]
            kill_session(self._worker.pid)
        self._worker = None
        self._strike_off(len(attempts))
        return attempts

    def _strike_off(self, finished: int) -> None:
        self._heard = time.monotonic()
        for _ in range(finished):
            if rest := self._orders.popleft()[1:]:
                self._orders.appendleft(rest)

    def _release(self) -> list[Tasks]:
        returned, self._orders, self.busy = list(self._orders), deque(), False
        return returned

    def _abandon(self, result: Result) -> Collected:
        """Charges `result` to the task in hand, and returns the rest."""
        seconds = time.monotonic() - self._heard
        attempts, gpu, self._gpu = self.close(), self._gpu, None
        if self._orders and not attempts:
            device = gpu.device if gpu else self.device
            attempt = self._orders[0][0].attempt(device, seconds, [result])
            if gpu:
                leases = Leases()  # The worker's ended with it, and a site's hook must not reset a GPU in use.
                attempt, trouble = examined(attempt, result, gpu, bool(leases.take([device.id], WAIT_SECONDS)))
                leases.release()
                self._on_gpus(GpuNews(lost={device.id: trouble} if trouble else {}))
            attempts.append(attempt)
            self._strike_off(1)
        return Collected(attempts, self._release())
