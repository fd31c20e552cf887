"""An executor is where attempts run: local worker processes, or a cluster."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from regress.model import Attempt, Device, JobKey, Record, Request, Result, Step


class SeededStep(Record, array_like=True):
    step: Step
    seed: int

    def attempt(self, device: Device, seconds: float, results: Iterable[Result]) -> Attempt:
        """The record of this task, which has just finished."""
        step = self.step
        return Attempt(step.job, step.number, self.seed, device, time.time(), seconds, tuple(results), step.tests)


SeededOrder = tuple[SeededStep, ...]  # The steps of one order, which run in sequence on one device.


class Collected(Record):
    attempts: list[Attempt]
    returned: list[SeededOrder]  # Orders that were not started, and have to be submitted again.

    def __add__(self, other: "Collected") -> "Collected":
        return Collected(self.attempts + other.attempts, self.returned + other.returned)


def requests_of(batch: list[SeededOrder], requests: Mapping[JobKey, Request]) -> dict[JobKey, Request]:
    return {task.step.job: requests[task.step.job] for order in batch for task in order}


class Executor(ABC):
    @property
    @abstractmethod
    def slots(self) -> int:
        """How many batches can run at once. The run ends if this drops to 0."""

    @property
    @abstractmethod
    def busy(self) -> int:
        """How many batches are running."""

    @abstractmethod
    def submit(self, batch: list[SeededOrder], requests: Mapping[JobKey, Request]) -> None:
        """Gives a free slot a batch. Each task comes back exactly once, as an attempt or as returned."""

    @abstractmethod
    def collect(self, seconds: float) -> Collected:
        """Waits at most that long for attempts to finish."""

    @abstractmethod
    def close(self) -> list[Attempt]:
        """Ends whatever is running, and returns the attempts that had finished."""
