"""The interface through which a bisect sees commits, toolchains and compiler passes alike."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Literal

from regress.errors import ExitCode, RegressError
from regress.model import Job, Record

Limit = Literal["budget", "max_runs", "interrupted", "no_device"]


class Untestable(Record, array_like=True):
    """Why a point cannot be built or run. The search goes around such a point."""

    reason: str
    log: str = ""


class UntestableError(RegressError):
    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.details = Untestable(reason, log)


class StoppedError(RegressError):
    """The run has to end before it has an answer."""

    exit_code = ExitCode.NO_ANSWER

    def __init__(self, limit: Limit) -> None:
        super().__init__(f"the run stopped before its search began ({limit.replace('_', ' ')}); add --resume to go on")
        self.limit = limit


class Label(Record):
    name: str  # A full commit id, or the name of a toolchain or a pass.
    subject: str = ""  # A commit's subject line, or the like.


class History(ABC):
    """A row of points, numbered from 0 to `size - 1`. The culprit is the first point that differs from point 0."""

    title: str
    size: int
    base: int = 0  # The ends' merge base. Up to this point the history runs backwards in time.
    likely: frozenset[int] = frozenset()  # The points that the user suspects first.

    @abstractmethod
    def side(self, point: int) -> str:
        """The name under which the point's attempts are stored."""

    @abstractmethod
    def jobs_at(self, point: int, case: str | None) -> list[Job]:
        """Builds the point if necessary, and plans that case or all cases. Raises `UntestableError`."""

    @abstractmethod
    def labels(self, points: list[int]) -> list[Label]: ...

    @cached_property
    def points_by_side(self) -> dict[str, int]:
        return {self.side(point): point for point in range(self.size)}

    def short_name(self, point: int) -> str:
        return self.side(point)

    def activate(self, point: int) -> None:  # noqa: B027 (most histories can run any point at any time)
        """Makes a point that was built earlier ready to run."""

    def built(self) -> set[int]:
        """The points that would cost no build."""
        return set()

    def excluded(self) -> set[int]:
        """The points that the search must not ask for."""
        return set()

    def free_disk(self, focus: float) -> None:  # noqa: B027 (most histories keep nothing on disk)
        """Called after a build. The builds furthest from `focus` are the least likely to be needed again."""
