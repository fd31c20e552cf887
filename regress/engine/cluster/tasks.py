"""The functions that run inside Dask's workers and its scheduler."""

import asyncio
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dask.config
import distributed

from regress.cache import has_blob
from regress.engine.events import Listener
from regress.engine.executor import Collected, SeededOrder
from regress.engine.local import LocalExecutor, this_host
from regress.engine.placing import placement_for
from regress.engine.settings import Settings
from regress.errors import MachineError, RegressError
from regress.model import Command, JobKey, Launch, Record, Request, Result, digest_of
from regress.plugins.manager import runners
from regress.runners.base import Runner
from regress.runners.hip.gpus import find_gpus, forget_gpus

PLACEHOLDER = "regress-waiting"  # Names the tasks that stand for waiting batches, and a resource that no worker has.
IDLE_SECONDS = 5.0  # How long a slot's process is kept for its next batch.
_CANCEL_CHECK_SECONDS = 0.1
# Dask's nanny sets these for its worker. In an attempt they would hide flakes of threads and of hash order.
_NANNY_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "PYTHONHASHSEED",
    "MALLOC_TRIM_THRESHOLD_",
)

_PROCESS_ID = uuid.uuid4().hex  # Tells a restarted worker from the one that had its address before.
_idle_slots: dict[str, "_Slot"] = {}


class Capability(Record):
    """Whether a worker can run a request, and on which of its GPUs."""

    obstacle: str = ""
    gpus: frozenset[str] = frozenset()


class RemoteBatch(Record):
    process_id: str
    slot: str
    orders: list[SeededOrder]
    requests: dict[JobKey, Request]
    retired: dict[str, str]


class BatchReport(Record):
    collected: Collected
    retired: dict[str, str]
    announcements: list[str]


def prepare_scheduler() -> None:
    # The scheduler would log each call of `live_workers`, twice a second.
    logging.getLogger("distributed.worker").addFilter(_is_not_a_poll)
    # Adaptive scaling adds workers only for tasks that it expects to take long.
    dask.config.set({f"distributed.scheduler.default-task-durations.{PLACEHOLDER}": "1h"})


def _is_not_a_poll(record: logging.LogRecord) -> bool:
    return record.args != (live_workers.__name__,)


def live_workers(silence_seconds: float, dask_scheduler: distributed.Scheduler) -> dict[str, int]:
    return {
        each.address: each.nthreads for each in dask_scheduler.running if time.time() - each.last_seen < silence_seconds
    }


async def in_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """Keeps the worker's event loop free, so that its heartbeats go on."""
    return await asyncio.to_thread(function, *arguments)


def introduce() -> tuple[str, str, str]:
    forget_gpus()
    return version("gpu-regress"), this_host().host, _PROCESS_ID


def missing_blobs(digests: set[str]) -> list[str]:
    return [digest for digest in digests if not has_blob(digest)]


def capabilities(requests: dict[JobKey, Request]) -> dict[JobKey, Capability]:
    known = runners()
    return {key: _capability(request, known.get(request.runner)) for key, request in requests.items()}


def _capability(request: Request, runner: Runner | None) -> Capability:
    case = request.case
    if runner is None:
        return Capability(f"it lacks the runner {request.runner!r}; install that plugin there")
    if isinstance(case.body, Launch) and case.body.vary_inputs:
        for path, digest in case.file_digests.items():
            if not os.path.isfile(path) or digest_of(Path(path).read_bytes()) != digest:
                return Capability(f"`vary_inputs` reads {path} for each attempt; put the same file there")
    if isinstance(case.body, Command):
        for folder in (case.body.cwd, request.env.get("REGRESS_BUILD_DIR")):
            if folder and not os.path.isdir(folder):
                return Capability(f"a command needs its folder {folder} there too; share it, or copy it")
    try:
        depends_on_host = isinstance(case.body, Command) or runner.uses_gpu(case)
        if depends_on_host and isinstance(prepared := runner.prepare(request), Result):
            return Capability(prepared.message)
        return Capability(gpus=frozenset(gpu.device.id for gpu in placement_for(request, runner, find_gpus).gpus))
    except RegressError as error:
        return Capability(str(error))


def run_batch(batch: RemoteBatch) -> BatchReport:
    """The Dask task. The scheduler cancels it when the coordinator goes away, and then it kills its attempt."""
    if batch.process_id != _PROCESS_ID:
        raise MachineError("it has been restarted")
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    slot = _idle_slots.pop(batch.slot, None) or _Slot(batch.slot, has_nanny=bool(worker.nanny))
    slot.timer.cancel()
    executor, collected = slot.executor, Collected([], [])
    executor.retired |= batch.retired
    executor.submit(batch.orders, batch.requests)
    while executor.busy and task.state == "executing":
        collected += executor.collect(_CANCEL_CHECK_SECONDS)
    report = BatchReport(collected, dict(executor.retired), slot.announcements)
    if executor.busy:
        executor.close()
    else:
        slot.wait_for_next_batch()
    return report


class _Slot(Listener):
    """One of this host's slots, which is kept from one task to the next."""

    def __init__(self, name: str, has_nanny: bool) -> None:
        self.executor = LocalExecutor([], Settings(slots=1), self, _environment_of_nanny() if has_nanny else None)
        self.announcements: list[str] = []
        self.timer = threading.Timer(IDLE_SECONDS, self._close)
        self._name = name

    def announce(self, line: str) -> None:
        self.announcements.append(line)

    def wait_for_next_batch(self) -> None:
        _idle_slots[self._name], self.announcements = self, []
        self.timer = threading.Timer(IDLE_SECONDS, self._close)
        self.timer.start()

    def _close(self) -> None:
        if slot := _idle_slots.pop(self._name, None):
            slot.executor.close()


def _environment_of_nanny() -> dict[str, str]:
    """This environment, with the nanny's variables as they were when the user started the nanny."""
    entries = os.fsdecode(Path(f"/proc/{os.getppid()}/environ").read_bytes()).split("\0")
    users = dict(entry.split("=", 1) for entry in entries if entry.partition("=")[0] in _NANNY_VARIABLES)
    return {name: value for name, value in os.environ.items() if name not in _NANNY_VARIABLES} | users
