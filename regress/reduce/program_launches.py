"""Turns the launches of a whole program into kernel cases, from what the simulated HIP runtime dumps of them."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from regress.cache import read_blob
from regress.isa.code_object import KernelCode, read_code_object
from regress.model import Argument, Case, Job, Launch, Record
from regress.reduce.launches import saved
from regress.reduce.observing import Observer

_POINTER_BYTES = 8


class _Allocation(Record):
    address: int
    size: int


class _Dump(Record):
    """As native/hip/dump.cpp writes it. A file beside it has the bytes of the allocations, one after another."""

    kernel: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    cluster: tuple[int, int, int]
    shared_bytes: int
    kernarg: str
    allocations: list[_Allocation]


def launches_of(observer: Observer, job: Job, seed: int, scratch: Path) -> Iterator[Case]:
    """Runs the program once. Of the launches with one kernel, shape and arguments, only the first is given."""
    folder, request = Path(tempfile.mkdtemp(dir=scratch)), job.request
    observer.run(replace(job, request=replace(request, env=request.env | {"REGRESS_HIP_DUMP": str(folder)})), seed)
    source, seen = request.case.kernel, set()
    assert source is not None
    code = read_code_object(read_blob(request.blobs["artifact"]), source.path)
    kernels = {kernel.name: kernel for kernel in code.kernels}
    for path in sorted(folder.glob("*.json"), key=lambda path: [int(part) for part in path.stem.split("-")]):
        dump = msgspec.json.decode(path.read_bytes(), type=_Dump)
        identity = dump.kernel, dump.grid, dump.block, dump.kernarg
        if dump.kernel not in kernels or identity in seen:
            continue
        seen.add(identity)
        arguments = _ArgumentReader(dump, path.with_suffix(".bin").read_bytes(), scratch).read(kernels[dump.kernel])
        cluster = dump.cluster if max(dump.cluster) > 1 else None
        launch = Launch(source, dump.grid, dump.block, arguments, dump.kernel, dump.shared_bytes, cluster=cluster)
        yield replace(request.case, body=launch)


class _ArgumentReader:
    """A pointer becomes a buffer that runs to the end of its allocation. Any of them may be written."""

    def __init__(self, dump: _Dump, memory: bytes, scratch: Path) -> None:
        self._dump, self._memory, self._scratch = dump, memory, scratch
        self._names: dict[int, str] = {}

    def read(self, kernel: KernelCode) -> tuple[Argument, ...]:
        kernarg = bytes.fromhex(self._dump.kernarg)
        slots = [slot for slot in kernel.arguments if not slot.value_kind.startswith("hidden_")]
        return tuple(
            self._argument(f"arg{number}", kernarg[slot.offset : slot.offset + slot.size])
            for number, slot in enumerate(slots)
        )

    def _argument(self, name: str, data: bytes) -> Argument:
        if len(data) > _POINTER_BYTES and len(data) % _POINTER_BYTES == 0:
            starts = range(0, len(data), _POINTER_BYTES)
            fields = (self._argument(f"{name}_{start}", data[start : start + _POINTER_BYTES]) for start in starts)
            return Argument(name, fields=tuple(fields))
        if len(data) == _POINTER_BYTES and (buffer := self._buffer(name, int.from_bytes(data, "little"))):
            return buffer
        words = _as_words(data)
        return Argument(name, words.dtype.name, int(words[0]) if len(words) == 1 else tuple(words.tolist()))

    def _buffer(self, name: str, address: int) -> Argument | None:
        if address in self._names:
            return Argument(name, same_as=self._names[address])
        start = 0
        for each in self._dump.allocations:
            if 0 <= address - each.address < each.size:
                self._names[address] = name
                contents = _as_words(self._memory[start + address - each.address : start + each.size])
                return Argument(name, file=saved(contents, self._scratch), output=True)
            start += each.size
        return None


def _as_words(data: bytes) -> np.ndarray:
    return np.frombuffer(data, "uint8" if len(data) % 4 else "int32")
