"""The messages between regress and the child process that calls HIP.

They use the child's standard input and output, because a launcher such as `srun` forwards nothing else. A launcher
may print there too, so each message starts with a marker. It ends with a newline, for launchers that buffer lines.
"""

import msgspec

from regress.model import Record
from regress.suite.workload import Workload

MARK = b"\0regress-hip\0"
HEADER_BYTES = len(MARK) + 8  # The mark, and the length of what follows.
VISIBILITY = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


class DescribeGpus(Record, tag=True):
    pass


class ProbeGpu(Record, tag=True):
    """Asks whether the first device still does simple work."""


class LoadKernel(Record, tag=True):
    key: str
    device: int
    image: bytes
    workload: Workload
    has_variables: bool
    unload: tuple[str, ...]


class LaunchKernel(Record, tag=True):
    key: str


class GpuProperties(Record):
    name: str
    arch: str  # With its features, as in gfx942:sramecc+:xnack-.
    bus: str
    uuid: str
    asic_revision: int


class GpuDescription(Record, tag=True):
    host: str
    runtime: str  # The file that was really loaded.
    runtime_version: str
    devices: tuple[GpuProperties, ...]
    settings: dict[str, str]  # The variables that choose devices or rewrite code, as the child found them.
    emulated: bool


class Started(Record, tag=True):
    """Sent just before the child starts the runtime or launches the kernel. The timeout counts from here."""


class Done(Record, tag=True):
    milliseconds: float = 0.0
    outputs: dict[str, bytes] = {}  # Outputs that are exactly as expected are left out.


class Failed(Record, tag=True):
    status: str  # The name of HIP's status, or the text of a Python exception.
    call: str = ""

    def __str__(self) -> str:
        return f"{self.call} gave {self.status}" if self.call else self.status


Call = DescribeGpus | ProbeGpu | LoadKernel | LaunchKernel
Reply = GpuDescription | Done | Failed


def frame(message: Call | Reply | Started) -> bytes:
    body = msgspec.msgpack.encode(message)
    return b"".join([MARK, (len(body) + 1).to_bytes(8, "little"), body, b"\n"])


def length_in(header: bytes | bytearray) -> int:
    """The length of the message after its header, including the newline."""
    return int.from_bytes(header[len(MARK) : HEADER_BYTES], "little")
