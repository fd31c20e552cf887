"""The calls that the simulated HIP runtime has besides HIP's own."""

import ctypes
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, NoReturn

MILLISECONDS = 1.0  # What every timer reads. The simulator has no model of time.


class SimulatorError(RuntimeError):
    """A kernel faulted or hung, or the program needs something that is not modelled."""


class Buffer(NamedTuple):
    start: int
    end: int
    name: str  # For messages.


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(os.environ["TRITON_LIBHIP_PATH"])
    library.regressMapMemory.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p
    library.regressUnmapMemory.argtypes = (ctypes.c_void_p,)
    library.regressTakeFault.restype = ctypes.c_char_p
    library.regressSetBlocking(1)  # PyTorch's CPU operators wait for no stream.
    return library


def seed() -> str:
    return os.environ.get("REGRESS_SEED", "0")


def not_modelled(what: str) -> NoReturn:
    """The attempt is an error even if the program catches the exception."""
    message = f"the simulator does not model {what}"
    _library().regressReportNotModelled(message.encode())
    raise SimulatorError(message)


@contextmanager
def faults_raised() -> Iterator[None]:
    """Raises the fault of a launch in the block. Unlike a GPU, the device can then be used again."""
    __tracebackhide__ = True
    _library().regressTakeFault()
    try:
        yield
    finally:
        if (message := _library().regressTakeFault()) is not None:
            raise SimulatorError(message.decode(errors="replace")) from None


@contextmanager
def mapped(buffers: Iterable[Buffer]) -> Iterator[None]:
    """Kernels reach these buffers during the block. One that is mapped already stays as it is."""
    library, starts = _library(), []
    try:
        for start, end, name in _without_overlaps(buffers):
            if library.regressMapMemory(start, end - start, name.encode()) == 0:
                starts.append(start)
        yield
    finally:
        for start in starts:
            library.regressUnmapMemory(start)


def _without_overlaps(buffers: Iterable[Buffer]) -> list[Buffer]:
    merged: list[Buffer] = []
    for buffer in sorted(buffers, key=lambda buffer: buffer.start):
        if merged and buffer.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, buffer.end))
        elif buffer.end > buffer.start:
            merged.append(buffer)
    return merged
