"""A case's arguments as NumPy values."""

import math
import tokenize
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from regress.errors import InputError
from regress.model import Argument, Param, digest_of
from regress.suite.dtypes import ITEM_BYTES, is_float, numpy_name
from regress.suite.functions import call

_RANDOM_INTEGERS = 256  # The range is small enough that a reference's sums and products do not overflow.
_CHUNK_ELEMENTS = 1 << 20


def scalar_of(argument: Argument) -> Any:
    assert argument.dtype is not None
    place = f"argument {argument.name!r}"
    given = np.array(argument.value, dtype=object)
    if not is_float(argument.dtype):
        low, high = (0, 1) if argument.dtype == "bool" else _range_of(argument.dtype)
        if not all(low <= value <= high and value == int(value) for value in given.flat):
            raise InputError(f"{place}: {argument.value} does not fit {argument.dtype}; change one of them")
        return given.astype(argument.dtype)[()]
    return given.astype(np.float64).astype(numpy_name(argument.dtype))[()]


def _range_of(dtype: str) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def read_array(path: str, dtype: str | None) -> np.ndarray:
    try:
        # Mapping the file checks its header against its size before any memory is allocated.
        array: np.ndarray = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise InputError(f"{path} is not a whole .npy file ({error}); write it with numpy.save") from error
    if array.size == 0:
        raise InputError(f"{path} holds no elements; save the array again")
    if array.dtype.kind == "V" and dtype is not None and array.itemsize == ITEM_BYTES[dtype]:
        return array.view(numpy_name(dtype)).copy()  # numpy.save keeps no name for ml_dtypes' types.
    if array.dtype.name not in ITEM_BYTES:
        raise InputError(f"{path} holds {array.dtype}; give the argument a `dtype`, or save plain numbers")
    return array.astype(array.dtype.name, order="C")


def type_of(buffer: Argument) -> tuple[str, tuple[int, ...]]:
    """The buffer's dtype and shape. What the suite leaves out is read from the buffer's file."""
    if buffer.dtype is not None and buffer.shape is not None:
        return numpy_name(buffer.dtype), buffer.shape
    array = read_array(buffer.file or buffer.expect or "", buffer.dtype)
    return numpy_name(buffer.dtype or array.dtype.name), buffer.shape or array.shape


def contents_of(buffer: Argument, params: Mapping[str, Param], seed: int) -> np.ndarray | None:
    """What the buffer holds at launch. None for an output that starts filled with a poison value."""
    dtype, shape = type_of(buffer)
    if buffer.file is not None:
        array = read_array(buffer.file, dtype)
        if array.dtype.name != dtype:
            raise InputError(f"{buffer.file} holds {array.dtype}, not {dtype}; change `dtype`, or leave it out")
        return shaped(array, shape, buffer.file)
    if buffer.init is None and buffer.output:
        return None
    rng = np.random.default_rng([seed, int(digest_of(buffer.name)[:16], 16)])
    match buffer.init or "random":
        case "zeros":
            return np.zeros(shape, dtype)
        case "ones":
            return np.ones(shape, dtype)
        case "arange":
            return _filled(shape, dtype, np.arange)
        case "random":
            return _filled(shape, dtype, lambda start, stop: _random(rng, dtype, stop - start))
        case function:
            made = call(function, {}, {**params, "rng": rng, "shape": shape, "dtype": np.dtype(dtype)})
            return converted(shaped(made, shape, function), dtype, function)


def _filled(shape: tuple[int, ...], dtype: str, values: Callable[[int, int], np.ndarray]) -> np.ndarray:
    """Fills an array a chunk at a time, because NumPy makes the values in a type up to eight times as wide."""
    array = np.empty(math.prod(shape), dtype)
    for start in range(0, array.size, _CHUNK_ELEMENTS):
        stop = min(start + _CHUNK_ELEMENTS, array.size)
        array[start:stop] = values(start, stop).astype(dtype)
    return array.reshape(shape)


def _random(rng: np.random.Generator, dtype: str, count: int) -> np.ndarray:
    if dtype == "float8_e8m0fnu":
        return np.exp2(rng.integers(-4, 5, count))
    if is_float(dtype):
        return rng.uniform(-1, 1, count)
    low = -_RANDOM_INTEGERS // 2 if dtype.startswith("int") else 0
    return rng.integers(low, 2 if dtype == "bool" else low + _RANDOM_INTEGERS, count, np.int16)


def shaped(value: Any, shape: tuple[int, ...], origin: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except Exception as error:  # Ragged lists, or a tensor that is still on a GPU.
        raise InputError(f"{origin} gives no array ({error}); return a NumPy one") from error
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise InputError(f"{origin} gives {type(value).__name__}, where an array of real numbers is needed")
    if array.size != math.prod(shape):
        raise InputError(f"{origin} gives the shape {list(array.shape)}, but the buffer's is {list(shape)}")
    return array.reshape(shape)


def converted(array: np.ndarray, dtype: str, origin: str) -> np.ndarray:
    """Floats are rounded and integers wrap, as in a kernel."""
    if is_float(array.dtype.name) and not is_float(dtype) and not np.all(array.astype(np.float64) % 1 == 0):
        raise InputError(f"{origin} gives fractions for a buffer of {dtype}; round them")
    with np.errstate(all="ignore"):
        return array.astype(dtype, order="C")
