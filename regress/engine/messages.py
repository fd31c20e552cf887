"""What passes between the coordinator and a worker: MessagePack, each message after its length."""

from typing import Generic, TypeVar

import msgspec

from regress.engine.executor import Tasks
from regress.engine.placing import Place
from regress.model import Attempt, Device, JobKey, Record
from regress.runners.hip.gpus import Gpu

Message = TypeVar("Message")
_LENGTH_BYTES = 8


class Batch(Record):
    requests: list[tuple[JobKey, bytes]]
    orders: list[Tasks]
    device: Device
    places: tuple[tuple[JobKey, Place], ...] = ()  # Only of the jobs that cannot run just anywhere.
    retired: tuple[str, ...] = ()


class GpuNews(Record):
    holding: Gpu | None = None
    lost: dict[str, str] = {}  # What is wrong with each.
    all_taken: bool = False  # The batch ended because no GPU came free.
    none_left: bool = False  # The batch ended because a job's GPUs have all been retired.


class News(Record):
    attempts: list[Attempt]
    batch_over: bool
    gpus: GpuNews | None = None


def frame(message: Record) -> bytes:
    encoded = msgspec.msgpack.encode(message, enc_hook=_plain)
    return len(encoded).to_bytes(_LENGTH_BYTES, "little") + encoded


def _plain(value: object) -> object:
    """A runner's evidence and metrics may hold NumPy numbers or paths."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


class Frames(Generic[Message]):
    def __init__(self, kind: type[Message]) -> None:
        self._decoder = msgspec.msgpack.Decoder(kind)
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        """The messages that `data` completes."""
        self._pending += data
        messages = []
        while len(self._pending) >= (end := _LENGTH_BYTES + int.from_bytes(self._pending[:_LENGTH_BYTES], "little")):
            messages.append(self._decoder.decode(self._pending[_LENGTH_BYTES:end]))
            del self._pending[:end]
        return messages
