"""A worker process. It runs batches until the coordinator's pipe closes, and then kills its children and exits."""

import os
import queue
import select
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from regress.engine.devices import WAIT_SECONDS, GpuManager, GpusTaken, NoGpuLeft
from regress.engine.executor import SeededOrder, SeededStep
from regress.engine.messages import Batch, GpuReport, MessageDecoder, WorkerReport, encode_message
from regress.engine.placing import ANYWHERE
from regress.errors import ExitCode, MachineError, RegressError
from regress.flaky.signatures import signed
from regress.model import Attempt, Device, JobKey, Outcome, Request, Result, Turn
from regress.plugins.manager import runners
from regress.processes import kill_children
from regress.runners.base import Runner
from regress.runners.waiting import waiting

FLUSH_SECONDS = 0.04  # How often finished attempts are sent, so that a kill loses under a quarter second of work.
BATCH_SECONDS = 0.25  # After this long the rest of a batch is returned, so that a stop takes effect promptly.
CLOSE_SECONDS = 3.0  # How long the runners of an idle worker have to release what they hold.


class _Outbox:
    """Finished attempts wait here for the end of their batch, or for the watchdog's next round."""

    def __init__(self, pipe: int) -> None:
        self._pipe = os.fdopen(pipe, "wb")
        self._lock = threading.Lock()
        self._attempts: list[Attempt] = []
        self.idle = False  # True between the end of one batch and the arrival of the next.

    def add(self, attempt: Attempt) -> None:
        with self._lock:
            self._attempts.append(attempt)

    def flush(self, batch_over: bool = False, gpus: GpuReport | None = None) -> None:
        with self._lock:
            self.idle |= batch_over
            if self._attempts or batch_over or gpus or waiting.is_set():
                self._pipe.write(encode_message(WorkerReport(self._attempts, batch_over, gpus)))
                self._pipe.flush()
                self._attempts = []


def _watchdog(pipe: int, batches: "queue.SimpleQueue[Batch | None]", outbox: _Outbox, closed: threading.Event) -> None:
    """The watchdog thread. It receives batches, sends results, and ends the process when the pipe closes."""
    decoder = MessageDecoder(Batch)
    try:
        while True:
            if select.select([pipe], [], [], FLUSH_SECONDS)[0]:
                if not (data := os.read(pipe, 1 << 20)):
                    break
                for batch in decoder.feed(data):
                    outbox.idle = False
                    batches.put(batch)
            outbox.flush()
        if outbox.idle:
            batches.put(None)
            closed.wait(CLOSE_SECONDS)
    finally:
        try:
            kill_children()
            outbox.flush()
        finally:
            os._exit(0)


@lru_cache(maxsize=256)
def _decode_request(encoded: bytes) -> Request:
    """Returns the same object for the same request, so that a runner can cache by identity."""
    return msgspec.msgpack.decode(encoded, type=Request)


def _run_attempt(runner: Runner, request: Request, task: SeededStep, device: Device) -> Attempt:
    started = time.monotonic()
    try:
        results = [signed(result) for result in runner.run(request, Turn(task.seed, device, task.step.tests))]
    except RegressError as error:
        results = [Result(Outcome.ERROR, message=str(error), machine_fault=error.exit_code is ExitCode.BROKEN)]
    except Exception as error:
        message = f"the runner {runner.name!r} failed: {type(error).__name__}: {error}"
        results = [Result(Outcome.ERROR, message=message, log=traceback.format_exc(), machine_fault=True)]
    results = results or [Result(Outcome.ERROR, message=f"the runner {runner.name!r} gave no result")]
    return task.attempt(results[0].device or device, time.monotonic() - started, results)


class _BatchRunner:
    """A GPU that a batch takes is held until the batch ends."""

    def __init__(self, runners_by_name: Mapping[str, Runner], outbox: _Outbox) -> None:
        self._runners_by_name = runners_by_name
        self._outbox = outbox
        self._devices = GpuManager(self._attempt)

    def _attempt(self, request: Request, task: SeededStep, device: Device) -> Attempt:
        return _run_attempt(self._runners_by_name[request.runner], request, task, device)

    def run(self, batch: Batch) -> None:
        requests = {key: _decode_request(encoded) for key, encoded in batch.requests}
        deadline = time.monotonic() + BATCH_SECONDS
        report = GpuReport()
        try:
            for order in batch.orders:
                self._run_order(order, batch, requests)
                if time.monotonic() > deadline:
                    break
        except GpusTaken:
            report = GpuReport(all_taken=True)
        except NoGpuLeft:
            report = GpuReport(none_left=True)
        finally:
            self._devices.leases.release()
        self._outbox.flush(batch_over=True, gpus=report)

    def _run_order(self, order: SeededOrder, batch: Batch, requests: Mapping[JobKey, Request]) -> None:
        devices, places = self._devices, dict(batch.places)
        for task in order:
            request, place = requests[task.step.job], places.get(task.step.job, ANYWHERE)
            if not place.gpus:
                finished = self._attempt(request, task, batch.device)
                self._outbox.add(_without_metrics(finished) if place.emulated else finished)
                continue
            held = devices.leases.held
            try:
                gpu = devices.take(task, order, places, batch.retired)
            except MachineError as error:
                self._outbox.flush(gpus=GpuReport(lost={gpu.device.id: str(error) for gpu in place.gpus}))
                raise NoGpuLeft from error
            if gpu.device.id != held:
                self._outbox.flush(gpus=GpuReport(holding=gpu))
            self._outbox.add(devices.attempt_on(gpu, request, task))
            if gpu.device.id in devices.lost:
                self._outbox.flush(gpus=GpuReport(lost=devices.lost))
                time.sleep(2 * WAIT_SECONDS)  # Keeps the lease until the slots that wait for this GPU have been told.


def _without_metrics(finished: Attempt) -> Attempt:
    return replace(finished, results=tuple(replace(result, metrics={}) for result in finished.results))


def serve() -> None:
    # What a plugin prints or reads must not touch the coordinator's pipes.
    inbox, outbox = os.dup(0), _Outbox(os.dup(1))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    batches: queue.SimpleQueue[Batch | None] = queue.SimpleQueue()
    closed = threading.Event()
    watchdog = threading.Thread(target=_watchdog, args=(inbox, batches, outbox, closed), daemon=True)
    watchdog.start()
    runners_by_name = runners()
    batch_runner = _BatchRunner(runners_by_name, outbox)
    while batch := batches.get():
        batch_runner.run(batch)
    for runner in runners_by_name.values():
        try:
            runner.close()
        except Exception as error:
            print(f"the runner {runner.name!r} failed to close: {type(error).__name__}: {error}", file=sys.stderr)
    closed.set()
    watchdog.join()


def main() -> None:
    try:
        serve()
    except BrokenPipeError:
        kill_children()
        os._exit(0)
    except RegressError as error:
        sys.exit(str(error))
