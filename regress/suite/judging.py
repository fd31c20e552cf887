"""Compares a launch's outputs with what was expected of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from regress.model import Outcome, Result
from regress.suite.dtypes import ITEM_BYTES, is_float, numpy_name
from regress.suite.mismatch_location import describe_location
from regress.suite.workload import Buffer, Workload

SHOWN_ELEMENTS = 8
_CHUNK_ELEMENTS = 1 << 20  # Floats are compared as float64, which would take many times a large buffer's memory.


def judge(workload: Workload, outputs: Mapping[str, bytes]) -> Result:
    """Compares the outputs. Those with no expected value yet are returned in the result, for calibration."""
    judged = [buffer for buffer in workload.buffers if buffer.output]
    if workload.buffers and not judged:
        return Result(Outcome.ERROR, message="there is nothing to judge: no argument has `output = true`")
    mismatches = [
        mismatch
        for buffer in judged
        if buffer.expected is not None and (mismatch := _mismatch(buffer, outputs[buffer.name]))
    ]
    uncalibrated = {buffer.name: bytes(outputs[buffer.name]) for buffer in judged if buffer.expected is None}
    if not mismatches:
        return Result(Outcome.PASS, outputs=uncalibrated)
    return Result(
        Outcome.FAIL,
        message="\n".join(line for mismatch in mismatches for line in _message_lines(mismatch)),
        signature=f"fail: wrong values in {', '.join(mismatch['buffer'] for mismatch in mismatches)}",
        evidence={"mismatches": mismatches},
        outputs=uncalibrated,
    )


def poison(dtype: str, shape: tuple[int, ...]) -> bytes:
    """The bytes that an unwritten output holds: a NaN for most floats, and an unlikely value for an integer."""
    return (b"\xff" if is_float(dtype) else b"\xa5") * (math.prod(shape) * ITEM_BYTES[dtype])


def with_expected(buffer: Buffer, expected: bytes, dtype: str | None) -> Buffer:
    """Sets the expected values. Poison that equals its expected value is inverted, so that it is still a hit."""
    buffer = replace(buffer, expected=expected, expected_dtype=dtype)
    if not buffer.poisoned:
        return buffer
    pattern = poison(buffer.dtype, buffer.shape)
    bits = _bits(buffer, pattern)
    return replace(buffer, initial=np.where(_wrong_elements(buffer, pattern), bits, ~bits).tobytes())


def commonest(workload: Workload, samples: Sequence[Mapping[str, bytes]], needed: int) -> Mapping[str, bytes] | None:
    """The outputs that most samples agree with, within any tolerance, if at least `needed` do."""

    def agreeing(sample: Mapping[str, bytes]) -> int:
        buffers = [buffer for buffer in expecting(workload, sample).buffers if buffer.name in sample]
        return sum(not any(_wrong_elements(each, other[each.name]).any() for each in buffers) for other in samples)

    best = max(samples, key=agreeing, default=None)
    return best if best is not None and agreeing(best) >= needed else None


def expecting(workload: Workload, outputs: Mapping[str, bytes]) -> Workload:
    buffers = (
        with_expected(each, outputs[each.name], None) if each.name in outputs else each for each in workload.buffers
    )
    return replace(workload, buffers=tuple(buffers))


def _bits(buffer: Buffer, data: bytes) -> np.ndarray:
    return np.frombuffer(data, f"<u{ITEM_BYTES[buffer.dtype]}")


def _values(buffer: Buffer, data: bytes) -> tuple[np.ndarray, np.ndarray]:
    assert buffer.expected is not None
    actual = np.frombuffer(data, "uint8" if buffer.dtype == "bool" else numpy_name(buffer.dtype))
    return actual, np.frombuffer(buffer.expected, buffer.expected_dtype or buffer.dtype)


def _wrong_elements(buffer: Buffer, data: bytes) -> np.ndarray:
    assert buffer.expected is not None
    exact = buffer.rtol is None and buffer.atol is None
    if exact and (buffer.expected_dtype is None or not is_float(buffer.dtype)):
        return np.asarray(_bits(buffer, data) != _bits(buffer, buffer.expected))
    actual, expected = _values(buffer, data)
    close = np.empty(actual.size, bool)
    with np.errstate(all="ignore"):
        for start in range(0, actual.size, _CHUNK_ELEMENTS):
            chunk = slice(start, start + _CHUNK_ELEMENTS)
            pair = actual[chunk].astype(np.float64), expected[chunk].astype(np.float64)
            close[chunk] = np.isclose(*pair, buffer.rtol or 0, buffer.atol or 0, equal_nan=True)
    return ~close


def _mismatch(buffer: Buffer, data: bytes) -> dict[str, Any] | None:
    if data == buffer.expected and buffer.expected_dtype in (None, buffer.dtype):
        return None
    is_wrong = _wrong_elements(buffer, data)
    wrong = np.flatnonzero(is_wrong)
    if wrong.size == 0:
        return None
    actual, expected = (values[wrong] for values in _values(buffer, data))
    unwritten = (_bits(buffer, data) == _bits(buffer, buffer.initial))[wrong] & buffer.poisoned
    with np.errstate(all="ignore"):
        errors = np.abs(actual.astype(np.float64) - expected.astype(np.float64))
    elements = [
        {
            "index": [int(axis) for axis in np.unravel_index(wrong[shown], buffer.shape)],
            "actual": "unwritten" if unwritten[shown] else _format_number(actual[shown]),
            "expected": _format_number(expected[shown]),
        }
        for shown in range(min(SHOWN_ELEMENTS, wrong.size))
    ]
    return {
        "buffer": buffer.name,
        "wrong": int(wrong.size),
        "size": math.prod(buffer.shape),
        "unwritten": int(unwritten.sum()),
        "largest_error": f"{errors.max():.6g}",  # Text, as JSON has no NaN.
        "elements": elements,
        "location": describe_location(is_wrong.reshape(buffer.shape)) if wrong.size > SHOWN_ELEMENTS else None,
    }


def _format_number(value: Any) -> str:
    """Prints a number with enough digits to tell it from the next one."""
    return str(value) if value.itemsize >= 4 or value.dtype.kind in "iub" else repr(float(value))


def _message_lines(mismatch: dict[str, Any]) -> list[str]:
    name = mismatch["buffer"]
    unwritten = f", {mismatch['unwritten']:,} of them never written" if mismatch["unwritten"] else ""
    location = f"; they lie in {mismatch['location']}" if mismatch["location"] else ""
    return [
        f"{name}: {mismatch['wrong']:,} of {mismatch['size']:,} elements differ{unwritten}; "
        f"the largest error is {mismatch['largest_error']}{location}",
        *(f"  {name}{each['index']} = {each['actual']}, expected {each['expected']}" for each in mismatch["elements"]),
    ]
