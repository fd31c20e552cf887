"""What passes between regress and the child that calls HIP.

It goes over the child's standard input and output, which are all that a launcher such as `srun` forwards.
A launcher may print there too, so each message starts with a mark, and ends a line for those that buffer lines.
"""

import msgspec

from regress.model import Record
from regress.suite.workload import Workload

MARK = b"\0regress-hip\0"
HEADER_BYTES = len(MARK) + 8  # The mark, and the length of what follows.
VISIBILITY = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


class Describe(Record, tag=True):
    pass


class Probe(Record, tag=True):
    """Asks whether the first device still does simple work."""


class Load(Record, tag=True):
    key: str
    device: int
    image: bytes
    workload: Workload
    has_variables: bool
    unload: tuple[str, ...]


class Run(Record, tag=True):
    key: str


class Properties(Record):
    name: str
    arch: str  # With its features, as in gfx942:sramecc+:xnack-.
    bus: str
    uuid: str
    asic_revision: int


class Description(Record, tag=True):
    host: str
    runtime: str  # The file that was really loaded.
    runtime_version: str
    devices: tuple[Properties, ...]
    settings: dict[str, str]  # The variables that choose devices or rewrite code, as the child found them.
    emulated: bool


class Begun(Record, tag=True):
    """Comes before an answer, as the child turns to what was asked: starting the runtime, or the launch itself."""


class Done(Record, tag=True):
    milliseconds: float = 0.0
    outputs: dict[str, bytes] = {}  # Less those that are exactly as expected.


class Failed(Record, tag=True):
    status: str  # HIP's name for it, or else the text of an exception.
    call: str = ""

    def __str__(self) -> str:
        return f"{self.call} gave {self.status}" if self.call else self.status


Question = Describe | Probe | Load | Run
Answer = Description | Done | Failed


def frame(message: Question | Answer | Begun) -> bytes:
    body = msgspec.msgpack.encode(message)
    return b"".join([MARK, (len(body) + 1).to_bytes(8, "little"), body, b"\n"])


def length_in(header: bytes | bytearray) -> int:
    """Of the rest of the message, with its line's end."""
    return int.from_bytes(header[len(MARK) : HEADER_BYTES], "little")
