"""What a runner is. Public: plugins subclass `Runner`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from regress.model import Case, Request, Result, Toolchain, Turn


class Runner(ABC):
    """Executes cases. One instance plans in the coordinator, and another runs in each worker."""

    name: str
    simulated: bool = False  # Results are then labelled so, and never pooled with silicon's.

    @abstractmethod
    def accepts(self, case: Case) -> bool:
        """Whether this runner executes cases of that kind and architecture."""

    def volunteers(self, case: Case, toolchain: Toolchain) -> bool:
        """Whether to take an accepted case when no `--runner` is given. The first runner that says yes gets it."""
        return False

    def uses_gpu(self, case: Case) -> bool:
        """Whether an attempt takes one of the host's GPUs to itself."""
        return False

    def simulates(self, request: Request) -> bool:
        """Whether this request's results are simulated, where that differs from one to the next."""
        return self.simulated

    def prepare(self, request: Request) -> Request | Result:
        """Called in the coordinator before anything runs.

        Returns the request, with any blobs of the runner's own, or a result that decides the case
        without running it. Raises `InputError` for what the user has to fix.
        """
        return request

    @abstractmethod
    def run(self, request: Request, turn: Turn) -> list[Result]:
        """One attempt, in a worker: a result for the case, or one for each test inside it.

        It keeps to `request.case.timeout`; a worker that runs far past it is killed. An exception is
        recorded as an `error`, never as a hit.
        """

    def use_gpu_finder(self, find_gpus: Callable[..., Any]) -> None:  # noqa: B027 (most runners need no GPU)
        """Not public. Before planning, a cluster passes the function that lists its workers' GPUs."""

    def close(self) -> None:  # noqa: B027 (most runners hold nothing)
        """Releases what `run` kept between attempts."""
