"""What the search needs of a history: commits, toolchains and compiler passes all look alike to it."""

from abc import ABC, abstractmethod

from regress.errors import RegressError
from regress.model import Job, Record


class UntestableError(RegressError):
    """A point cannot be built or run. The search steps around it, and it is never evidence."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.log = log


class StoppedError(RegressError):
    """The run ends before its answer: "budget", "max_runs", "interrupted" or "no_device"."""


class Label(Record):
    name: str  # A full commit id, a toolchain, a pass.
    subject: str = ""


class History(ABC):
    """Points 0 to `size - 1`. The change is looked for from the first to the last."""

    title: str
    size: int
    landmark: int | None = None  # A point to try right after the ends.
    base: int = 0  # Up to this point the history runs backwards in time.

    @abstractmethod
    def side(self, point: int) -> str:
        """What the point's attempts are stored under."""

    @abstractmethod
    def jobs_at(self, point: int, case: str | None) -> list[Job]:
        """Builds the point if need be, and plans that case or all. Raises `UntestableError`."""

    @abstractmethod
    def labels(self, points: list[int]) -> list[Label]:
        """What each point is."""

    def short_name(self, point: int) -> str:
        return self.side(point)

    def activate(self, point: int) -> None:  # noqa: B027 (most histories can run any point at any time)
        """Makes a point that was built earlier the one that can run."""

    def built(self) -> set[int]:
        """The points that would cost no build."""
        return set()

    def closed(self) -> set[int]:
        """The points that must not be asked for."""
        return set()

    def make_room(self, focus: float) -> None:  # noqa: B027 (most histories keep nothing on disk)
        """Called after a build. What lies furthest from `focus` is the least likely to be needed again."""
