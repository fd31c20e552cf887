"""Where attempts run: what the engine asks of local workers and of a cluster alike."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from regress.model import Attempt, JobKey, Record, Request, Step


class Task(Record, array_like=True):
    step: Step
    seed: int


Tasks = tuple[Task, ...]  # One order's: they run in sequence on one device.


class Collected(Record):
    attempts: list[Attempt]
    returned: list[Tasks]  # Not started, and to be submitted again.


class Executor(ABC):
    @property
    @abstractmethod
    def slots(self) -> int:
        """How many batches can run at once. None left ends the run."""

    @property
    @abstractmethod
    def busy(self) -> int:
        """How many batches are running."""

    @abstractmethod
    def submit(self, batch: list[Tasks], requests: Mapping[JobKey, Request]) -> None:
        """Gives a free slot a batch. Each task comes back exactly once, as an attempt or as returned."""

    @abstractmethod
    def collect(self, seconds: float) -> Collected:
        """Waits at most that long for news."""

    @abstractmethod
    def close(self) -> list[Attempt]:
        """Ends whatever is running, and gives the attempts that had finished."""
