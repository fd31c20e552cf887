"""Time for which the coordinator must not take a worker for hung, such as in a launcher's queue."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

waiting = threading.Event()  # While it is set, the worker keeps telling the coordinator that it is alive.


@contextmanager
def off_the_clock() -> Iterator[None]:
    """What runs inside keeps to a time limit of its own."""
    waiting.set()
    try:
        yield
    finally:
        waiting.clear()
