"""What the search needs of a history: commits, toolchains and compiler passes all look alike to it."""

from abc import ABC, abstractmethod

from regress.errors import RegressError
from regress.model import Job, Record


class UntestableError(RegressError):
    """A point cannot be built or run. The search steps around it, and it is never evidence."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.log = log


class Label(Record):
    name: str  # A full commit id, a toolchain, a pass.
    subject: str = ""


class History(ABC):
    """Points 0 to `size - 1`, the oldest first."""

    title: str
    size: int
    landmark: int | None = None  # A point to try right after the ends.

    @abstractmethod
    def side(self, point: int) -> str:
        """What the point's attempts are stored under. No two points of a run share it."""

    @abstractmethod
    def jobs_at(self, point: int) -> list[Job]:
        """Builds the point if need be, and makes it the one that can run. Raises `UntestableError`."""

    @abstractmethod
    def labels(self, points: list[int]) -> list[Label]:
        """What each point is."""

    def culprits(self, points: list[int]) -> list[Label]:
        """The change that leads to each point from the one before it."""
        return self.labels(points)

    def built(self) -> set[int]:
        """The points that would cost no build."""
        return set()

    def closed(self) -> dict[int, str]:
        """The points that must not be asked for, each with the reason."""
        return {}
