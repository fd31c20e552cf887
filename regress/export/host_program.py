"""Writes a launch as a HIP host program, with its buffers as .npy files."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import jinja2
import numpy as np

from regress.suite.dtypes import ITEM_BYTES, is_float, numpy_name
from regress.suite.workload import Buffer, Workload

PROGRAM, DATA = "repro.hip", "data"
LAUNCHES = 100

_C_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t"}


def write_host_program(folder: Path, workload: Workload, actual: Mapping[str, bytes]) -> None:
    (folder / DATA).mkdir()
    stems = [_stem(buffer, number) for number, buffer in enumerate(workload.buffers)]
    for stem, buffer in zip(stems, workload.buffers, strict=True):
        _save_buffer(folder / DATA, stem, buffer, actual.get(buffer.name))
    # C++ has no portable type for a small float, so its values are looked up by their bits.
    compared = {buffer.dtype for buffer in workload.buffers if _compares_values(buffer)}
    tables = {dtype: 8 * ITEM_BYTES[dtype] for dtype in sorted(compared) if _is_small_float(dtype)}
    for dtype, bits in tables.items():
        with np.errstate(invalid="ignore"):
            values = np.arange(1 << bits, dtype=f"uint{bits}").view(numpy_name(dtype)).astype(np.float64)
        np.save(folder / DATA / f"{dtype}.values.npy", values)
    source = (Path(__file__).parent / "repro.hip.jinja").read_text()
    text = jinja2.Template(source, trim_blocks=True, keep_trailing_newline=True).render(
        entry=_string_literal(workload.entry),
        shape=_listed(*workload.grid, *workload.block, workload.shared_bytes),
        cluster=_listed(*workload.cluster) if max(workload.cluster) > 1 else None,
        kernarg=_listed(*workload.kernarg),
        buffers=map(_initializer, stems, workload.buffers),
        tables=tables,
        launches=LAUNCHES,
    )
    (folder / PROGRAM).write_text(text)


def _stem(buffer: Buffer, number: int) -> str:
    return buffer.name if buffer.name.isidentifier() and buffer.name.isascii() else f"buffer-{number}"


def _save_buffer(folder: Path, stem: str, buffer: Buffer, actual: bytes | None) -> None:
    roles = {"input": buffer.initial, "expected": buffer.expected, "actual": actual}
    for role, data in roles.items():
        if data is not None:
            dtype = numpy_name(_expected_dtype(buffer) if role == "expected" else buffer.dtype)
            np.save(folder / f"{stem}.{role}.npy", np.frombuffer(data, dtype).reshape(buffer.shape))


def _expected_dtype(buffer: Buffer) -> str:
    return buffer.expected_dtype or buffer.dtype


def _compares_values(buffer: Buffer) -> bool:
    """As regress judges it: bits must be equal, unless there is a tolerance or a reference gave floats."""
    has_tolerance = buffer.rtol is not None or buffer.atol is not None
    return has_tolerance or (buffer.expected_dtype is not None and is_float(buffer.dtype))


def _is_small_float(dtype: str) -> bool:
    return is_float(dtype) and ITEM_BYTES[dtype] < 4


def _decoder(dtype: str) -> str:
    return f"decode_{dtype}" if _is_small_float(dtype) else f"decode<{_C_TYPES.get(dtype, f'{dtype}_t')}>"


def _initializer(stem: str, buffer: Buffer) -> str:
    dtypes = buffer.dtype, _expected_dtype(buffer)
    return _listed(
        _string_literal(stem),
        math.prod(buffer.shape),
        ITEM_BYTES[buffer.dtype],
        f"{{{_listed(buffer.pointer_offset, *buffer.shared_offsets)}}}",
        0 if buffer.expected is None else ITEM_BYTES[dtypes[1]],
        *(_decoder(dtype) if _compares_values(buffer) else "nullptr" for dtype in dtypes),
        float(buffer.rtol or 0),
        float(buffer.atol or 0),
    )


def _listed(*values: object) -> str:
    return ", ".join(map(str, values))


def _string_literal(text: str) -> str:
    escaped = re.sub(rb"[^\w.-]", lambda found: b"\\%03o" % ord(found[0]), text.encode())
    return f'"{escaped.decode()}"'
