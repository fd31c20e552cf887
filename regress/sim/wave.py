"""The state of a wave, and of the workgroup that it shares LDS and a barrier with."""

from collections import deque
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from regress.isa.counters import Counter
from regress.sim.memory import AddressSpace, Array, Lds, Region
from regress.sim.schedule import COUNTERS, Schedule

if TYPE_CHECKING:
    from regress.sim.clashes import ClashFinder
    from regress.sim.pending import Operation
    from regress.sim.program import Code

LANES = 32
LANE_IDS = np.arange(LANES)
ALL_LANES = slice(None)
FULL_EXEC = 0xFFFF_FFFF

# Places in `Wave.sgprs`, which are the operands' own codes.
VCC, TTMP0, NULL, M0, EXEC = 106, 108, 124, 125, 126
_SCALAR_REGISTERS = 128

# Where flat addresses mean scratch or LDS. Compiled code tells them apart by the top six bits.
APERTURE_SHIFT = 58
SCRATCH_APERTURE, LDS_APERTURE = 1, 2

_SCRATCH_ADDRESS = 0x00F0 << 48  # Where each wave's scratch is kept: above every address of a host.
_SCRATCH_SPACING = 1 << 32

VIEW_TYPES: dict[str, np.dtype[np.generic]] = {
    f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "uif" for bits in (16, 32, 64)
}

Lanes = slice | Array  # Indexes the active lanes in anything that has a row for each lane.


@lru_cache(maxsize=4096)
def lanes_of(bits: int) -> tuple[Array, Lanes]:
    """A lane mask as booleans, and as an index. Both are shared, so never written to."""
    mask = (bits >> LANE_IDS & 1).astype(bool)
    mask.flags.writeable = False
    return mask, ALL_LANES if bits == FULL_EXEC else np.flatnonzero(mask)


def bits_of(mask: Array) -> int:
    return _bits_of(mask.tobytes())


@lru_cache(maxsize=4096)
def _bits_of(mask: bytes) -> int:
    return int.from_bytes(np.packbits(np.frombuffer(mask, bool), bitorder="little").tobytes(), "little")


def garbage_bytes(size: int, word: int) -> Array:
    return np.full(-(-size // 4), word, np.uint32).view(np.uint8)[:size]


class Workgroup:
    def __init__(
        self,
        position: tuple[int, int, int],
        memory: AddressSpace,
        lds_bytes: int,
        scratch_bytes: int,
        schedule: Schedule,
        runnable: list["Wave"],
    ) -> None:
        self.position = position
        self.memory = memory
        self.lds = Lds(garbage_bytes(lds_bytes, schedule.garbage))
        self.scratch_bytes = scratch_bytes  # For each lane.
        self.schedule = schedule
        self.waves: list[Wave] = []  # Those that have not ended.
        self.has_barrier = False  # A workgroup of one wave has none.
        self.clock = 0  # The instructions that its waves have executed.
        self.due: list[tuple[float, int, Operation]] = []  # A heap of what is pending, by when it lands.
        self.issued = 0
        self.clashes: ClashFinder | None = None
        self.arrivals: list[Wave] = []
        self._runnable = runnable  # The machine's, shared by all workgroups.

    def start(self, wave: "Wave") -> None:
        self.waves.append(wave)
        self._runnable.append(wave)
        self.has_barrier = len(self.waves) > 1

    def signal(self, wave: "Wave") -> None:
        wave.signals += 1
        wave.last_issued = 0
        self.arrivals.append(wave)
        self._release_if_complete()

    def block(self, wave: "Wave") -> None:
        wave.blocked = True
        self._runnable.remove(wave)

    def end(self, wave: "Wave") -> None:
        self.waves.remove(wave)
        self._runnable.remove(wave)
        self.arrivals = [other for other in self.arrivals if other is not wave]
        self._release_if_complete()
        if wave.scratch_region:
            self.memory.unmap(wave.scratch_region)

    def _release_if_complete(self) -> None:
        if len(self.arrivals) < len(self.waves):
            return
        self.arrivals.clear()
        for wave in self.waves:
            wave.released = True
            if wave.blocked:
                wave.blocked = False
                self._runnable.append(wave)


class Wave:
    """`vgprs` and `bytes` have a row for each lane. `views["f32"][n]` is register n of every lane."""

    def __init__(self, group: Workgroup, number: int, serial: int, code: "Code", pc: int) -> None:
        self.group = group
        self.number = number  # In its workgroup.
        self.serial = serial  # In the launch.
        self.memory = group.memory
        self.lds = group.lds
        self.code = code
        self.pc = pc  # As the listing has it.
        garbage = group.schedule.garbage
        self.sgprs = [garbage] * _SCALAR_REGISTERS
        self.scc = False
        self.vgprs: Array = np.full((LANES, code.vgprs), garbage, np.uint32)
        self.bytes: Array = self.vgprs.view(np.uint8)
        self.views: dict[str, Array] = {name: self.vgprs.view(kind).T for name, kind in VIEW_TYPES.items()}
        self.set_exec(FULL_EXEC)
        self.scratch_region: Region | None = None
        self.pace = self.usual_pace = group.schedule.pace()

        self.counters: dict[Counter, deque[Operation]] = {counter: deque() for counter in COUNTERS}
        self.in_flight: dict[str, dict[Operation, None]] = {}  # Not yet landed, by path, oldest first.
        self.last_issued = 0  # The number of its latest operation, unless it has signalled a barrier since.
        self.stalled = False  # It has given way at the wait at `pc`.

        self.signals = 0
        self.barriers_passed = 0
        self.released = False
        self.blocked = False

    def set_exec(self, bits: int) -> None:
        self.sgprs[EXEC] = bits
        self.mask, self.lanes = lanes_of(bits)

    @property
    def all_active(self) -> bool:
        return self.lanes is ALL_LANES

    def scratch(self) -> Region:
        """The private memory of its lanes, one after the other. Made when first used."""
        if self.scratch_region is None:
            data = garbage_bytes(LANES * self.group.scratch_bytes, self.group.schedule.garbage)
            address = _SCRATCH_ADDRESS + self.serial % (1 << 20) * _SCRATCH_SPACING
            self.scratch_region = Region("scratch", address, data, private=True)
            self.memory.map(self.scratch_region)
        return self.scratch_region

    def __str__(self) -> str:
        return f"wave {self.number} of workgroup {self.group.position}"
