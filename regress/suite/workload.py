"""A launch with all its data, which the `sim` and `hip` runners execute byte for byte."""

from regress.model import Record


class Buffer(Record):
    name: str
    dtype: str
    shape: tuple[int, ...]
    initial: bytes  # Its contents before every launch. An output without `init` holds poison.
    pointer_offset: int  # Where its 64-bit address goes in the kernel's arguments.
    output: bool = False
    expected: bytes | None = None  # None for an output until calibration has found its bits.
    expected_dtype: str | None = None  # A reference's; None where calibration gave the bits.
    poisoned: bool = False
    rtol: float | None = None
    atol: float | None = None
    shared_offsets: tuple[int, ...] = ()  # Where its address goes for the arguments that name it in `same_as`.


class Workload(Record):
    entry: str  # The kernel's name in the code object.
    grid: tuple[int, int, int]  # In workgroups.
    block: tuple[int, int, int]
    shared_bytes: int
    kernarg: bytes  # The explicit arguments, with zeros for the pointers. Hidden ones are the runtime's.
    buffers: tuple[Buffer, ...]
    cluster: tuple[int, int, int] = (1, 1, 1)  # In workgroups. It divides the grid on each axis.

    def kernarg_with(self, addresses: list[int]) -> bytes:
        """The arguments once each buffer has been given its address."""
        kernarg = bytearray(self.kernarg)
        for buffer, address in zip(self.buffers, addresses, strict=True):
            for offset in (buffer.pointer_offset, *buffer.shared_offsets):
                kernarg[offset : offset + 8] = address.to_bytes(8, "little")
        return bytes(kernarg)
