"""What the engine asks of a policy, and the simplest one."""

from collections.abc import Iterable
from enum import Enum
from typing import Protocol

from regress.model import Attempt, Order


class StopReason(Enum):
    """Why the engine stopped running a policy's orders."""

    DONE = "done"
    BUDGET = "budget"
    INTERRUPTED = "interrupted"
    NO_DEVICE = "no_device"


class Policy(Protocol):
    """Decides what to run next from the attempts that it has seen. It does no I/O.

    For the progress display it may also have `total`, the number of attempts that it will order, and `status() -> str`.
    """

    def next_order(self) -> Order | None:
        """None means nothing more until another attempt finishes. If none is running, that ends the work."""

    def observe(self, attempt: Attempt) -> None:
        """Gets each job's attempts in the order asked for, so that early finishers cannot bias a test."""


class FixedOrders:
    """Runs the given orders, and keeps their attempts."""

    def __init__(self, orders: Iterable[Order]) -> None:
        self._orders = iter(orders)
        self.attempts: list[Attempt] = []

    def next_order(self) -> Order | None:
        return next(self._orders, None)

    def observe(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
