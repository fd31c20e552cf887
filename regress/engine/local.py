"""Runs attempts on worker processes of this host."""

import os
import selectors
import socket
from collections.abc import Collection, Mapping

from regress.engine.executor import Collected, Executor, Tasks
from regress.engine.settings import Settings
from regress.engine.slot import Slot
from regress.model import Attempt, Device, Job, JobKey, Request, StaticCheck


def this_host() -> Device:
    return Device(socket.gethostname())


def cores() -> int:
    return len(os.sched_getaffinity(0))


class LocalExecutor(Executor):
    def __init__(self, jobs: Collection[Job], settings: Settings) -> None:
        # Commands may share files or a device that regress knows nothing of, so they run singly unless asked.
        pure = all(
            job.simulated or job.settled or isinstance(job.request.case.body, StaticCheck) for job in jobs
        )
        self._slots = [Slot(this_host()) for _ in range(settings.slots or (cores() if pure else 1))]

    @property
    def slots(self) -> int:
        return len(self._slots)

    @property
    def busy(self) -> int:
        return sum(slot.busy for slot in self._slots)

    def submit(self, batch: list[Tasks], requests: Mapping[JobKey, Request]) -> None:
        next(slot for slot in self._slots if not slot.busy).submit(batch, requests)

    def collect(self, seconds: float) -> Collected:
        busy = [slot for slot in self._slots if slot.busy]
        with selectors.PollSelector() as selector:
            for slot in busy:
                selector.register(slot, selectors.EVENT_READ, slot)
            ready = [key.data for key, _ in selector.select(seconds)]
        news = [slot.receive() if slot in ready else slot.overstayed() for slot in busy]
        return Collected(
            [attempt for each in news if each for attempt in each.attempts],
            [tasks for each in news if each for tasks in each.returned],
        )

    def close(self) -> list[Attempt]:
        for slot in self._slots:
            slot.hang_up()
        return [attempt for slot in self._slots for attempt in slot.close()]
