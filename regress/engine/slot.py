"""A slot runs one attempt at a time, in a worker process. This is the coordinator's side of it."""

import contextlib
import os
import select
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping

import msgspec

from regress.engine.devices import WAIT_SECONDS, probe_after
from regress.engine.executor import Collected, SeededOrder
from regress.engine.leases import Leases
from regress.engine.messages import Batch, GpuReport, MessageDecoder, WorkerReport, encode_message
from regress.engine.placing import Placement
from regress.engine.supervisor import EXIT_SECONDS, kill_session
from regress.model import Attempt, Device, JobKey, Outcome, Request, Result
from regress.runners.hip.gpus import Gpu

HANG_SECONDS = 20  # Added to a case's timeout, to cover a worker's start and a runner's own clean-up.


class WorkerSlot:
    """The worker process starts with the first batch, and is replaced after it dies or hangs."""

    def __init__(
        self, device: Device, on_gpu_report: Callable[[GpuReport], None], env: Mapping[str, str] | None
    ) -> None:
        self.device = device
        self._env = env
        self._on_gpu_report = on_gpu_report
        self._gpu: Gpu | None = None
        self.busy = False
        self._worker: subprocess.Popen[bytes] | None = None
        self._decoder = MessageDecoder(WorkerReport)
        self._orders: deque[SeededOrder] = deque()
        self._requests: Mapping[JobKey, Request] = {}
        self._last_message = 0.0

    def start(self) -> subprocess.Popen[bytes]:
        if self._worker is None:
            # It gets its own session, so that Ctrl-C or a kill of our process group leaves it alive to clean up.
            self._worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "regress.engine.supervisor"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._env,
                start_new_session=True,
            )
            self._decoder = MessageDecoder(WorkerReport)
        return self._worker

    def fileno(self) -> int:
        assert self._worker is not None
        assert self._worker.stdout is not None
        return self._worker.stdout.fileno()

    def submit(
        self,
        batch: list[SeededOrder],
        requests: Mapping[JobKey, Request],
        places: tuple[tuple[JobKey, Placement], ...],
        retired: tuple[str, ...],
    ) -> None:
        """`requests` and `places` hold only the batch's jobs."""
        if self._worker is not None and self._worker.poll() is not None:
            self.close()
        pipe = self.start().stdin
        assert pipe is not None
        self.busy, self._orders, self._requests, self._last_message = True, deque(batch), requests, time.monotonic()
        encoded = [(key, msgspec.msgpack.encode(request)) for key, request in requests.items()]
        message = Batch(encoded, batch, self.device, places, retired)
        with contextlib.suppress(BrokenPipeError):  # `receive` will find that the worker has died.
            pipe.write(encode_message(message))
            pipe.flush()

    def receive(self) -> Collected:
        """Call it when `fileno` is readable."""
        if not (data := os.read(self.fileno(), 1 << 20)):
            status = self.start().wait()
            message = f"the worker process ended with status {status} during this attempt"
            return self._fail_attempt(Result(Outcome.ERROR, message=message, machine_fault=True))
        reports = self._decoder.feed(data)
        attempts = [attempt for each in reports for attempt in each.attempts]
        self._mark_finished(len(attempts))
        for each in reports:
            if each.gpus:
                self._gpu = each.gpus.holding
                self._on_gpu_report(each.gpus)
        return Collected(attempts, self._end_batch() if any(each.batch_over for each in reports) else [])

    def kill_if_hung(self, is_simulated: Callable[[Request], bool]) -> Collected | None:
        """Kills a worker whose runner has ignored the timeout. A slow simulator is not the kernel's fault."""
        if not self._orders:
            return None
        request = self._requests[self._orders[0][0].step.job]
        timeout = request.case.timeout
        if time.monotonic() - self._last_message < timeout + HANG_SECONDS:
            return None
        message = f"no result in {timeout:g} s, and the runner had to be killed"
        if is_simulated(request):
            return self._fail_attempt(Result(Outcome.ERROR, message=message))
        return self._fail_attempt(Result(Outcome.TIMEOUT, message=message, signature="timeout: the runner was killed"))

    def ask_to_exit(self) -> None:
        if self._worker is not None and self._worker.stdin is not None:
            with contextlib.suppress(BrokenPipeError):
                self._worker.stdin.close()

    def close(self) -> list[Attempt]:
        """Ends the worker, and returns the attempts that had finished."""
        if self._worker is None:
            return []
        self.ask_to_exit()
        attempts: list[Attempt] = []
        with self._worker:
            while select.select([self], [], [], EXIT_SECONDS)[0] and (data := os.read(self.fileno(), 1 << 20)):
                attempts += [attempt for reports in self._decoder.feed(data) for attempt in reports.attempts]
            kill_session(self._worker.pid)
        self._worker = None
        self._mark_finished(len(attempts))
        return attempts

    def _mark_finished(self, finished: int) -> None:
        self._last_message = time.monotonic()
        for _ in range(finished):
            if rest := self._orders.popleft()[1:]:
                self._orders.appendleft(rest)

    def _end_batch(self) -> list[SeededOrder]:
        returned, self._orders, self.busy = list(self._orders), deque(), False
        return returned

    def _fail_attempt(self, result: Result) -> Collected:
        """Ends the worker. The attempt that it was running gets `result`, and the rest of its batch is returned."""
        seconds = time.monotonic() - self._last_message
        attempts, gpu, self._gpu = self.close(), self._gpu, None
        if self._orders and not attempts:
            device = gpu.device if gpu else self.device
            attempt = self._orders[0][0].attempt(device, seconds, [result])
            if gpu:
                leases = Leases()  # The worker's lease has ended, and a site's hook must not reset a GPU in use.
                attempt, trouble = probe_after(attempt, result, gpu, bool(leases.take([device.id], WAIT_SECONDS)))
                leases.release()
                self._on_gpu_report(GpuReport(lost={device.id: trouble} if trouble else {}))
            attempts.append(attempt)
            self._mark_finished(1)
        return Collected(attempts, self._end_batch())
