"""Runs attempts on worker processes of this host."""

import os
import selectors
import socket
from collections.abc import Collection, Mapping
from functools import cache

from regress.engine.devices import reset_seconds
from regress.engine.events import Listener
from regress.engine.executor import Collected, Executor, SeededOrder, requests_of
from regress.engine.messages import GpuReport
from regress.engine.placing import ANYWHERE, Placement, placement_for
from regress.engine.settings import Settings
from regress.engine.slot import WorkerSlot
from regress.model import Attempt, Command, Device, Job, JobKey, Launch, Request
from regress.plugins.manager import runners
from regress.runners.hip.gpus import find_gpus, summarize_gpus

WAITS_BEFORE_NOTICE = 4  # The user is told once this many batches have come back because no GPU was free.


def this_host() -> Device:
    return Device(socket.gethostname())


def cores() -> int:
    return len(os.sched_getaffinity(0))


class LocalExecutor(Executor):
    def __init__(
        self,
        jobs: Collection[Job],
        settings: Settings,
        listener: Listener | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        """`env` is the workers' environment, if not this process's."""
        self.retired: dict[str, str] = {}  # What is wrong with each GPU that is out of use.
        self._listener = listener or Listener()
        self._runners = runners()
        self._gpu_lists = cache(find_gpus)
        self._places: dict[JobKey, Placement] = {}
        self._has_no_gpu_left = False
        self._waits = 0
        running = [job for job in jobs if not job.settled]
        places = [self._place(job.key, job.request) for job in running]
        gpus = {gpu.device.id: gpu for place in places for gpu in place.gpus}
        if gpus:
            reset_seconds()  # Refuses a bad value now, and not hours later when a GPU fails.
            self._listener.announce(f"Using {summarize_gpus(gpus.values())}")
        # The GPUs limit the number of slots only if every job needs one.
        self._gpus = set(gpus) if all(place.gpus for place in places) else set()
        count = settings.slots or _default_slots(running, len(gpus))
        self._slots = [WorkerSlot(this_host(), self._on_gpu_report, env) for _ in range(count)]
        self._usable = min(count, len(self._gpus) or count)

    @property
    def slots(self) -> int:
        return 0 if self._has_no_gpu_left else self._usable

    @property
    def busy(self) -> int:
        return sum(slot.busy for slot in self._slots)

    def submit(self, batch: list[SeededOrder], requests: Mapping[JobKey, Request]) -> None:
        batch_requests = requests_of(batch, requests)
        places = tuple(
            (key, place)
            for key, request in batch_requests.items()
            if (place := self._place(key, request)) is not ANYWHERE
        )
        next(slot for slot in self._slots if not slot.busy).submit(batch, batch_requests, places, tuple(self.retired))

    def _place(self, key: JobKey, request: Request) -> Placement:
        if key not in self._places:
            self._places[key] = placement_for(request, self._runners.get(request.runner), self._gpu_lists)
        return self._places[key]

    def _on_gpu_report(self, report: GpuReport) -> None:
        for gpu in report.lost.keys() - self.retired.keys():
            self.retired[gpu] = report.lost[gpu]
            self._listener.announce(f"Retired the GPU {gpu} of {this_host().host}: {report.lost[gpu]}")
            if self._gpus:
                self._usable = min(self._usable, max(1, len(self._gpus - self.retired.keys())))
        self._has_no_gpu_left |= report.none_left
        if report.all_taken and self.busy == 1:
            self._waits += 1
            if self._waits == WAITS_BEFORE_NOTICE:
                self._listener.announce(f"Waiting for a GPU of {this_host().host}, which another regress is using")

    def _is_simulated(self, request: Request) -> bool:
        return request.runner in self._runners and self._runners[request.runner].simulated

    def collect(self, seconds: float) -> Collected:
        busy = [slot for slot in self._slots if slot.busy]
        with selectors.PollSelector() as selector:
            for slot in busy:
                selector.register(slot, selectors.EVENT_READ, slot)
            ready = [key.data for key, _ in selector.select(seconds)]
        results = [slot.receive() if slot in ready else slot.kill_if_hung(self._is_simulated) for slot in busy]
        return sum(filter(None, results), Collected([], []))

    def close(self) -> list[Attempt]:
        for slot in self._slots:
            slot.ask_to_exit()
        return [attempt for slot in self._slots for attempt in slot.close()]


def _default_slots(jobs: Collection[Job], gpus: int) -> int:
    """Commands may share files, and an emulator takes many cores, so those run one at a time by default."""
    if any(isinstance(job.request.case.body, Command) for job in jobs):
        return 1
    launches = [job for job in jobs if isinstance(job.request.case.body, Launch)]
    in_process = all(job.simulated and not job.request.toolchain.launcher for job in launches)
    return gpus or (cores() if in_process else 1)
