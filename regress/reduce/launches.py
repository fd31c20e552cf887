"""Makes a launch independent of the suite that declared it, and proposes smaller ones."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from regress.model import Argument, Launch, digest_of
from regress.suite.arrays import read_array
from regress.suite.bodies import BUILT_IN_INITS, is_pointer
from regress.suite.dtypes import is_float, numpy_name
from regress.suite.workload import Workload

_WAVE = 32
_MOST_PRINTED_VALUES = 256


def with_arguments(launch: Launch, change: Callable[[Argument], Argument]) -> Launch:
    """Applies `change` to every buffer and scalar, also inside structs."""

    def changed(argument: Argument) -> Argument:
        return replace(argument, fields=tuple(map(changed, argument.fields))) if argument.fields else change(argument)

    return replace(launch, args=tuple(map(changed, launch.args)))


def saved(array: np.ndarray, folder: Path) -> str:
    path = folder / f"{digest_of([digest_of(array.tobytes()), array.dtype.name])[:16]}.npy"
    np.save(path, array.ravel())
    return str(path)


def self_contained(launch: Launch, workload: Workload, folder: Path) -> Launch:
    """The launch with the inputs of this workload, in flat buffers, and with no reference or other Python."""
    buffers = {buffer.name: buffer for buffer in workload.buffers}

    def frozen(argument: Argument) -> Argument:
        if (buffer := buffers.get(argument.name)) is None or not is_pointer(argument):
            return argument
        flat = replace(argument, dtype=buffer.dtype, shape=(math.prod(buffer.shape),), expect=None)
        if buffer.poisoned:  # A reduced kernel leaves most of its output unwritten, which must not count as wrong.
            return replace(flat, init="zeros")
        if argument.file or launch.vary_inputs or argument.init not in (None, *BUILT_IN_INITS):
            return replace(flat, init=None, file=saved(np.frombuffer(buffer.initial, buffer.dtype), folder))
        return flat

    return replace(with_arguments(launch, frozen), entry=workload.entry, reference=None, vary_inputs=False)


def small_inputs(workload: Workload) -> dict[str, list[str]]:
    """The values of the buffers that are short enough to print, apart from those that hold only zeros."""
    return {
        buffer.name: [*map(str, np.frombuffer(buffer.initial, numpy_name(buffer.dtype)))]
        for buffer in workload.buffers
        if math.prod(buffer.shape) <= _MOST_PRINTED_VALUES and any(buffer.initial)
    }


def smaller_launches(launch: Launch, folder: Path, *, buffers: bool) -> Iterator[Launch]:
    """Each differs from `launch` in one respect. The boldest change of each kind comes first."""
    for axis in range(3):
        for size in _smaller(launch.grid[axis], launch.cluster[axis] if launch.cluster else 1):
            yield replace(launch, grid=_with_axis(launch.grid, axis, size))
    for axis in range(3):
        for size in _smaller(launch.block[axis], _WAVE if axis == 0 else 1):
            yield replace(launch, block=_with_axis(launch.block, axis, size))
    for argument in _leaves(launch.args):
        for smaller in _smaller_arguments(argument, folder) if buffers or not is_pointer(argument) else ():
            yield _replacing(launch, argument, smaller)


def _replacing(launch: Launch, old: Argument, new: Argument) -> Launch:
    return with_arguments(launch, lambda each: new if each is old else each)


def _leaves(arguments: tuple[Argument, ...]) -> list[Argument]:
    return [leaf for each in arguments for leaf in (_leaves(each.fields) if each.fields else [each])]


def _smaller_arguments(argument: Argument, folder: Path) -> Iterator[Argument]:
    if type(argument.value) is int and not is_float(str(argument.dtype)):
        yield from (replace(argument, value=value) for value in _smaller(argument.value, 1))
    if argument.shape is None:
        return
    if argument.file:
        yield from (replace(argument, file=None, init=init) for init in ("zeros", "random"))
    for size in _smaller(argument.shape[0], 1):
        file = argument.file and saved(read_array(argument.file, argument.dtype)[:size], folder)
        yield replace(argument, shape=(size,), file=file)


def _smaller(size: int, unit: int) -> list[int]:
    """Multiples of `unit` below `size`: the least, an eighth of it, and half."""
    sizes = (unit, size // 8 // unit * unit, size // 2 // unit * unit)
    return [each for each in dict.fromkeys(sizes) if 0 < each < size]


def _with_axis(axes: tuple[int, int, int], axis: int, size: int) -> tuple[int, int, int]:
    x, y, z = (size if index == axis else each for index, each in enumerate(axes))
    return x, y, z
