"""The Dask workers that a run can use, and which jobs each of them can run."""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable
from concurrent import futures
from importlib.metadata import version
from typing import Any

from regress.cache import read_blob, store_blob
from regress.engine.cluster import tasks
from regress.engine.cluster.connection import POLL_SECONDS, Connection, is_private
from regress.engine.events import Listener
from regress.engine.executor import SeededOrder
from regress.errors import MachineError
from regress.model import JobKey, Request

START_ONE = "start one with `dask worker`"
SILENT = "it has left the cluster, or does not answer"


class RemoteWorker:
    def __init__(self, connection: Connection, address: str, threads: int) -> None:
        self.address = address
        self.host = self._process_id = ""  # Known once it has been introduced.
        self.capabilities: dict[JobKey, tasks.Capability] = {}
        self.gpus: set[str] = set()  # Those that any job so far would use.
        self.retired: dict[str, str] = {}  # What is wrong with each GPU. The workers of one host share this.
        self._connection = connection
        self._threads = threads
        self._idle_slots: list[str] = []
        self._blobs: set[str] = set()
        self._uploading = asyncio.Lock()

    @property
    def slots(self) -> int:
        return min(self._threads, max(1, len(self.gpus - self.retired.keys()))) if self.gpus else self._threads

    async def introduce(self, requests: dict[JobKey, Request]) -> None:
        if not is_private(self.address):
            raise MachineError("it listens beyond loopback without TLS")
        theirs, self.host, self._process_id = await self._connection.call(self.address, tasks.introduce)
        if theirs != (ours := version("gpu-regress")):
            raise MachineError(f"it has regress {theirs}, and this is {ours}; install the same")
        await self.assess(requests)

    async def assess(self, requests: dict[JobKey, Request]) -> None:
        self.capabilities |= await self._connection.call(self.address, tasks.capabilities, requests)
        self.gpus = {gpu for capability in self.capabilities.values() for gpu in capability.gpus}

    async def run(self, orders: list[SeededOrder], requests: dict[JobKey, Request]) -> tasks.BatchReport:
        async with self._uploading:
            if needed := {digest for request in requests.values() for digest in request.blobs.values()} - self._blobs:
                for digest in await self._connection.call(self.address, tasks.missing_blobs, needed):
                    await self._connection.call(self.address, store_blob, read_blob(digest))
                self._blobs |= needed
        slot = self._idle_slots.pop() if self._idle_slots else uuid.uuid4().hex
        batch = tasks.RemoteBatch(self._process_id, slot, orders, requests, dict(self.retired))
        report = await self._connection.run_task(self.address, batch)
        self._idle_slots.append(slot)
        return report


class WorkerPool:
    """Tracks the usable Dask workers as they join, fail and leave."""

    def __init__(self, connection: Connection, listener: Listener) -> None:
        self.workers: dict[str, RemoteWorker] = {}
        self._connection = connection
        self._listener = listener
        self._requests: dict[JobKey, Request] = {}
        self._gpu_jobs: set[JobKey] = set()
        self._retired_by_host: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._failed: dict[str, str] = {}  # The reason for each. They are not used while the scheduler lists them.

    def wait_for_a_worker(self) -> None:
        connection, deadline = self._connection, time.monotonic() + self._connection.wait_seconds
        while not self.refresh():
            if self._failed or connection.failure or time.monotonic() > deadline:
                reasons = "; ".join(map(": ".join, self._failed.items())) or connection.failure
                raise MachineError(
                    f"the scheduler at {connection.address} has no worker to use; {reasons or START_ONE}"
                )
            connection.waiting_batches = 1
            time.sleep(POLL_SECONDS)
        connection.waiting_batches = 0

    def _listed(self) -> dict[str, int]:
        return {} if self._connection.failure else self._connection.workers

    def refresh(self) -> bool:
        """Takes in the workers that have come, and drops those that have gone. Returns whether there is any."""
        listed = self._listed()
        for address in self.workers.keys() - listed.keys():
            self.drop(self.workers[address], SILENT)
        self._failed = {address: reason for address, reason in self._failed.items() if address in listed}
        addresses = listed.keys() - self.workers.keys() - self._failed.keys()
        new = [RemoteWorker(self._connection, address, listed[address]) for address in sorted(addresses)]
        for worker in self.ask(new, lambda worker: worker.introduce(self._requests)):
            worker.retired = self._retired_by_host[worker.host]
            self.workers[worker.address] = worker
        return bool(self.workers)

    def drop(self, worker: RemoteWorker, reason: str) -> None:
        verb = "Lost" if self.workers.pop(worker.address, None) else "Not using"
        self._listener.announce(f"{verb} the worker {worker.address}: {reason}")
        self._failed[worker.address] = reason

    def ask(
        self, workers: Iterable[RemoteWorker], question: Callable[[RemoteWorker], Coroutine[Any, Any, Any]]
    ) -> dict[RemoteWorker, Any]:
        """Asks all of them at once, and waits. A worker that fails is dropped, and has no answer."""
        answers = {}
        for worker, future in [(worker, self._connection.start(question(worker))) for worker in workers]:
            while not future.done() and worker.address in self._listed():
                futures.wait([future], POLL_SECONDS)
            if failure := failure_of(future):
                self.drop(worker, failure)
            else:
                answers[worker] = future.result()
        return answers

    def assess(self, requests: dict[JobKey, Request]) -> None:
        if new := {key: request for key, request in requests.items() if key not in self._requests}:
            self._requests |= new
            self.ask(self.workers.values(), lambda worker: worker.assess(new))

    def workers_for(self, job: JobKey) -> set[RemoteWorker]:
        """Once any worker has had a GPU for a job, the job never goes to a worker without one."""
        able = {worker for worker in self.workers.values() if not worker.capabilities[job].obstacle}
        if any(worker.capabilities[job].gpus for worker in able):
            self._gpu_jobs.add(job)
        if job in self._gpu_jobs:
            return {worker for worker in able if worker.capabilities[job].gpus - worker.retired.keys()}
        return able


def failure_of(future: futures.Future[Any]) -> str | None:
    """Why a call to a worker has no result. One that is still under way is cancelled."""
    if future.cancel():
        return SILENT
    error = future.exception()
    return None if error is None else str(error) or type(error).__name__
