"""The messages between the coordinator and a worker process. Each is MessagePack, preceded by its length."""

from typing import Generic, TypeVar

import msgspec

from regress.engine.executor import SeededOrder
from regress.engine.placing import Placement
from regress.model import Attempt, Device, JobKey, Record
from regress.runners.hip.gpus import Gpu

Message = TypeVar("Message")
_LENGTH_BYTES = 8


class Batch(Record):
    requests: list[tuple[JobKey, bytes]]
    orders: list[SeededOrder]
    device: Device
    places: tuple[tuple[JobKey, Placement], ...] = ()  # Only for jobs that need a GPU or an emulator.
    retired: tuple[str, ...] = ()  # The GPUs that must not be used.


class GpuReport(Record):
    holding: Gpu | None = None
    lost: dict[str, str] = {}  # What is wrong with each GPU that the worker has retired.
    all_taken: bool = False  # The batch ended because no GPU came free.
    none_left: bool = False  # The batch ended because a job's GPUs have all been retired.


class WorkerReport(Record):
    attempts: list[Attempt]
    batch_over: bool
    gpus: GpuReport | None = None


def encode_message(message: Record) -> bytes:
    encoded = msgspec.msgpack.encode(message, enc_hook=_to_builtin)
    return len(encoded).to_bytes(_LENGTH_BYTES, "little") + encoded


def _to_builtin(value: object) -> object:
    """A runner's evidence and metrics may hold NumPy numbers or paths."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


class MessageDecoder(Generic[Message]):
    def __init__(self, kind: type[Message]) -> None:
        self._decoder = msgspec.msgpack.Decoder(kind)
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        """Returns the messages that `data` completes."""
        self._pending += data
        messages: list[Message] = []
        while True:
            end = _LENGTH_BYTES + int.from_bytes(self._pending[:_LENGTH_BYTES], "little")
            if len(self._pending) < end:
                return messages
            messages.append(self._decoder.decode(self._pending[_LENGTH_BYTES:end]))
            del self._pending[:end]
