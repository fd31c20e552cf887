"""What the runtime and the hardware set up before a kernel's first instruction."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from regress.isa.code_object import KernelCode
from regress.sim.decoding import MODE_FP16_OVERFLOW
from regress.sim.faults import Unsupported
from regress.sim.memory import SERVICES_ADDRESS, Region
from regress.sim.program import Program
from regress.sim.wave import EXEC, LANE_IDS, LANES, TTMP0, Wave, Workgroup, bits_of

Triple = tuple[int, int, int]

LDS_LIMIT = 327_680
DYNAMIC_STACK_BYTES = 16_384  # For each lane of a kernel that recurses or calls through a pointer.
_KERNARG_ADDRESS = 0x0200_0000_0000
_PACKET_ADDRESS = 0x0300_0000_0000
_KERNARG_PADDING = 64  # Compilers widen scalar loads of the last arguments.
_VGPR_GRANULE = 16
_MOST_GROUPS_IN_Y_OR_Z = 1 << 16  # Their ids share one register.
_SERVICES = (
    "printf_buffer",
    "hostcall_buffer",
    "heap_v1",
    "queue_ptr",
    "default_queue",
    "multigrid_sync_arg",
)


@dataclass(frozen=True)
class Dispatch:
    kernel: KernelCode
    kernarg: bytes  # The explicit arguments. The hidden ones are filled in here.
    grid: Triple  # In workgroups.
    block: Triple
    shared_bytes: int = 0

    @property
    def lds_bytes(self) -> int:
        return self.kernel.lds_bytes + self.shared_bytes

    @property
    def scratch_bytes(self) -> int:
        return self.kernel.scratch_bytes + DYNAMIC_STACK_BYTES * self.kernel.descriptor.dynamic_stack

    @property
    def waves_per_group(self) -> int:
        return -(-math.prod(self.block) // LANES)

    def positions(self) -> Iterator[Triple]:
        """Of the workgroups, in the order in which they start."""
        width, height, depth = self.grid
        return ((x, y, z) for z, y in product(range(depth), range(height)) for x in range(width))


class Launcher:
    """Makes the waves of a dispatch, with their registers as at entry."""

    def __init__(self, program: Program, dispatch: Dispatch) -> None:
        descriptor = dispatch.kernel.descriptor
        if dispatch.kernel.wave_size != LANES:
            raise Unsupported(f"the simulator does not model waves of {dispatch.kernel.wave_size} lanes")
        if dispatch.lds_bytes > LDS_LIMIT:
            raise Unsupported(f"the launch needs {dispatch.lds_bytes} bytes of LDS, of {LDS_LIMIT} that there are")
        if math.prod(dispatch.kernel.cluster_dims or ()) > 1:
            raise Unsupported("the simulator does not model clusters of workgroups")
        if max(dispatch.grid[1:]) > _MOST_GROUPS_IN_Y_OR_Z:
            raise Unsupported(f"a grid has at most {_MOST_GROUPS_IN_Y_OR_Z} workgroups along y and along z")
        self._dispatch = dispatch
        mode = descriptor.rsrc1 >> 12 & 0xFF | MODE_FP16_OVERFLOW * (descriptor.rsrc1 >> 26 & 1)
        self._code = program.code(mode, ((descriptor.rsrc1 & 63) + 1) * _VGPR_GRANULE)
        kernarg = _with_hidden_arguments(dispatch)
        self.regions = [
            Region("the kernel's arguments", _KERNARG_ADDRESS, np.frombuffer(kernarg, np.uint8), False),
            Region("the dispatch packet", _PACKET_ADDRESS, np.frombuffer(_packet(dispatch), np.uint8), False),
        ]
        self._user_sgprs = _user_sgprs(dispatch, kernarg)
        self._started = 0

    def start(self, group: Workgroup) -> None:
        dispatch = self._dispatch
        width, height, _ = dispatch.block
        x, y, z = group.position
        for number in range(dispatch.waves_per_group):
            wave = Wave(group, number, self._started, self._code, dispatch.kernel.entry)
            self._started += 1
            wave.sgprs[: len(self._user_sgprs)] = self._user_sgprs
            wave.sgprs[TTMP0 + 6 : TTMP0 + 10] = 0, y | z << 16, number << 25, x
            wave.sgprs[EXEC + 1] = 0
            items = number * LANES + LANE_IDS
            axes = (items % width, items // width % height << 10, items // (width * height) << 20)
            wave.vgprs[:, 0] = sum(axes[: dispatch.kernel.descriptor.workitem_axes])
            wave.set_exec(bits_of(items < math.prod(dispatch.block)))
            group.start(wave)


def _axes(dispatch: Dispatch) -> int:
    used = [axis for axis in range(3) if dispatch.grid[axis] * dispatch.block[axis] > 1]
    return max(used, default=0) + 1


def _with_hidden_arguments(dispatch: Dispatch) -> bytes:
    values = {"hidden_grid_dims": _axes(dispatch), "hidden_dynamic_lds_size": dispatch.shared_bytes}
    values |= {f"hidden_{service}": SERVICES_ADDRESS for service in _SERVICES}
    for axis, count, size in zip("xyz", dispatch.grid, dispatch.block, strict=True):
        values |= {f"hidden_block_count_{axis}": count, f"hidden_group_size_{axis}": size}
    size = max(dispatch.kernel.kernarg_bytes, len(dispatch.kernarg)) + _KERNARG_PADDING
    kernarg = bytearray(dispatch.kernarg.ljust(size, b"\0"))
    for argument in dispatch.kernel.arguments:
        if argument.value_kind.startswith("hidden_"):
            value = values.get(argument.value_kind, 0)
            kernarg[argument.offset : argument.offset + argument.size] = value.to_bytes(argument.size, "little")
    return bytes(kernarg)


def _packet(dispatch: Dispatch) -> bytes:
    """An HSA kernel dispatch packet."""
    items = [count * size % 2**32 for count, size in zip(dispatch.grid, dispatch.block, strict=True)]
    sizes = dispatch.scratch_bytes, dispatch.lds_bytes
    return struct.pack("<2xH3H2x3I2I8xQ16x", _axes(dispatch), *dispatch.block, *items, *sizes, _KERNARG_ADDRESS)


def _user_sgprs(dispatch: Dispatch, kernarg: bytes) -> list[int]:
    descriptor = dispatch.kernel.descriptor
    values = {
        "dispatch_ptr": _PACKET_ADDRESS,
        "queue_ptr": SERVICES_ADDRESS,
        "kernarg_ptr": _KERNARG_ADDRESS,
        "private_segment_size": dispatch.scratch_bytes,
    }
    packed = b"".join(values.get(name, 0).to_bytes(4 * words, "little") for name, words in descriptor.user_sgprs)
    packed += kernarg[4 * descriptor.preload_first :][: 4 * descriptor.preload_count]
    return list(struct.unpack(f"<{len(packed) // 4}I", packed))
