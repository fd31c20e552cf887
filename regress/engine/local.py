"""Runs attempts on worker processes of this host."""

import os
import selectors
import socket
from collections.abc import Collection, Mapping
from functools import cache

from regress.engine.devices import reset_seconds
from regress.engine.events import Listener
from regress.engine.executor import Collected, Executor, Tasks, requests_of
from regress.engine.messages import GpuNews
from regress.engine.placing import ANYWHERE, Place, place_for
from regress.engine.settings import Settings
from regress.engine.slot import Slot
from regress.model import Attempt, Command, Device, Job, JobKey, Launch, Request
from regress.plugins.manager import runners
from regress.runners.hip.gpus import counted, survey

QUIET_WAITS = 4  # Batches that come back for want of a free GPU, before the user is told.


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
        self.retired: dict[str, str] = {}  # What is wrong with each GPU.
        self._listener = listener or Listener()
        self._runners = runners()
        self._surveys = cache(survey)
        self._places: dict[JobKey, Place] = {}
        self._stranded = False
        self._waits = 0
        running = [job for job in jobs if not job.settled]
        places = [self._place(job.key, job.request) for job in running]
        gpus = {gpu.device.id: gpu for place in places for gpu in place.gpus}
        if gpus:
            reset_seconds()  # A bad value is refused now, and not in the night.
            self._listener.announce(f"Using {counted(gpus.values())}")
        self._gpus = set(gpus) if all(place.gpus for place in places) else set()  # Where they limit the slots.
        count = settings.slots or _default_slots(running, len(gpus))
        self._slots = [Slot(this_host(), self._hear, env) for _ in range(count)]
        self._usable = min(count, len(self._gpus) or count)

    @property
    def slots(self) -> int:
        return 0 if self._stranded else self._usable

    @property
    def busy(self) -> int:
        return sum(slot.busy for slot in self._slots)

    def submit(self, batch: list[Tasks], requests: Mapping[JobKey, Request]) -> None:
        own = requests_of(batch, requests)
        places = tuple(
            (key, place) for key, request in own.items() if (place := self._place(key, request)) is not ANYWHERE
        )
        next(slot for slot in self._slots if not slot.busy).submit(batch, own, places, tuple(self.retired))

    def _place(self, key: JobKey, request: Request) -> Place:
        if key not in self._places:
            self._places[key] = place_for(request, self._runners.get(request.runner), self._surveys)
        return self._places[key]

    def _hear(self, news: GpuNews) -> None:
        for gpu in news.lost.keys() - self.retired.keys():
            self.retired[gpu] = news.lost[gpu]
            self._listener.announce(f"Retired the GPU {gpu} of {this_host().host}: {news.lost[gpu]}")
            if self._gpus:
                self._usable = min(self._usable, max(1, len(self._gpus - self.retired.keys())))
        self._stranded |= news.none_left
        self._waits += news.all_taken and self.busy == 1
        if news.all_taken and self._waits == QUIET_WAITS:
            self._waits += 1
            self._listener.announce(f"Waiting for a GPU of {this_host().host}, which another regress is using")

    def collect(self, seconds: float) -> Collected:
        busy = [slot for slot in self._slots if slot.busy]
        with selectors.PollSelector() as selector:
            for slot in busy:
                selector.register(slot, selectors.EVENT_READ, slot)
            ready = [key.data for key, _ in selector.select(seconds)]
        news = [slot.receive() if slot in ready else slot.overstayed() for slot in busy]
        return sum(filter(None, news), Collected([], []))

    def close(self) -> list[Attempt]:
        for slot in self._slots:
            slot.hang_up()
        return [attempt for slot in self._slots for attempt in slot.close()]


def _default_slots(jobs: Collection[Job], gpus: int) -> int:
    """Commands may share files, and an emulator takes many cores, so those run singly unless asked."""
    if any(isinstance(job.request.case.body, Command) for job in jobs):
        return 1
    launches = [job for job in jobs if isinstance(job.request.case.body, Launch)]
    in_process = all(job.simulated and not job.request.toolchain.launcher for job in launches)
    return gpus or (cores() if in_process else 1)
