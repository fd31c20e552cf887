"""Marks waits, such as in a launcher's queue, during which the coordinator must not kill a worker as hung."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

waiting = threading.Event()  # While it is set, the worker keeps telling the coordinator that it is alive.


@contextmanager
def off_the_clock() -> Iterator[None]:
    """The code inside must enforce a time limit of its own."""
    waiting.set()
    try:
        yield
    finally:
        waiting.clear()
