"""Where a memory instruction's lanes point: LDS, global, scratch, flat and buffer addressing.

These functions take the positions of the address operands, and return a function of the wave. That of an
`_addresses` gives a fresh array of int64 for all lanes; that of a `_locator`, the active lanes' accesses.
"""

from collections.abc import Callable

import numpy as np

from regress.isa.counters import Slot
from regress.sim.decoding import SRC0, Decoding, Reader
from regress.sim.faults import Crash
from regress.sim.memory import Access, Array
from regress.sim.wave import APERTURE_SHIFT, LANE_IDS, LANES, LDS_APERTURE, SCRATCH_APERTURE, Lanes, Wave

# A flat instruction has a piece for each of its two counters. The others have one.
Piece = tuple[Slot, Lanes, Access]
Locator = Callable[[Wave], tuple[Piece, ...]]

_LANE_SHIFT = 52  # Where a flat pointer to scratch names its lane.
_BUFFER_BASE_BITS, _BUFFER_SIZE_BITS = 57, 45
# Triton masks a lane of an LDS store by aiming it near 2**31. An overrun, or a negative index, is not as far.
_MASKING_ADDRESSES = range(1 << 30, 3 << 30)


def lds_addresses(op: Decoding, position: int, field: int = SRC0, offset: int | None = None) -> Reader:
    """The sum wraps at 32 bits, which compilers rely on for a negative base."""
    base = op.source(position, "u32", field)
    added = np.full(LANES, (op.modifier("offset", 0) if offset is None else offset) % 2**32, np.uint32)
    return lambda wave: (base(wave) + added).astype(np.int64)


def global_addresses(op: Decoding, vector: int, scalar: int, size: int) -> Reader:
    """A pair of VGPRs, or a pair of SGPRs and a signed VGPR. `size` is what `scale_offset` multiplies by."""
    offset = op.modifier("offset", 0)
    if scalar >= len(op.operands) or op.operands[scalar].text == "off":
        pointer = op.source(vector, "i64", SRC0)
        return lambda wave: pointer(wave) + offset
    base, index = op.scalar(scalar, "u64"), op.source(vector, "i32", SRC0)
    scale = np.full(LANES, size if op.modifier("scale_offset") else 1)
    return lambda wave: index(wave) * scale + signed(base(wave) + offset)


def lds_locator(op: Decoding, position: int, size: int, writes: bool) -> Locator:
    return _lds_locator(op, lds_addresses(op, position), size, writes)


def lds_pair_locator(op: Decoding, position: int, size: int, writes: bool, stride: int) -> Locator:
    """Two addresses for each lane, one after the other."""
    base = op.source(position, "u32", SRC0)
    offsets = np.array([op.modifier("offset0", 0), op.modifier("offset1", 0)], np.uint32) * (size * stride)
    return _lds_locator(op, lambda wave: (base(wave)[:, None] + offsets).astype(np.int64), size, writes)


def _lds_locator(op: Decoding, addresses_of: Reader, size: int, writes: bool) -> Locator:
    slot, maskable = op.slots[0], op.instruction.opcode.startswith("ds_store_")

    def locate(wave: Wave) -> tuple[Piece, ...]:
        addresses = addresses_of(wave)
        try:
            return ((slot, wave.lanes, wave.lds.locate(addresses[wave.lanes].ravel(), size, writes)),)
        except Crash:
            if not maskable:
                raise
        firsts = addresses.reshape(LANES, -1)[:, 0]
        kept = wave.mask & ((firsts < _MASKING_ADDRESSES.start) | (firsts >= _MASKING_ADDRESSES.stop))
        return ((slot, kept, wave.lds.locate(addresses[kept].ravel(), size, writes)),)

    return locate


def global_locator(op: Decoding, vector: int, scalar: int, size: int, writes: bool) -> Locator:
    addresses, slot = global_addresses(op, vector, scalar, size), op.slots[0]
    return lambda wave: ((slot, wave.lanes, wave.memory.locate(addresses(wave)[wave.lanes], size, writes)),)


def scratch_locator(op: Decoding, vector: int, scalar: int, size: int, writes: bool) -> Locator:
    offset, slot = op.modifier("offset", 0), op.slots[0]
    base = None if op.operands[scalar].text == "off" else op.scalar(scalar)
    index = None if op.operands[vector].text == "off" else op.source(vector, "i32", SRC0)
    scale = np.full(LANES, size if op.modifier("scale_offset") else 1)

    def locate(wave: Wave) -> tuple[Piece, ...]:
        lanes = wave.lanes
        start = offset + (signed(base(wave), 32) if base else 0)
        offsets = (index(wave) * scale + start if index else np.full(LANES, start))[lanes]
        addresses = _in_scratch(wave, LANE_IDS[lanes], offsets, size)
        return ((slot, lanes, wave.memory.locate(addresses, size, writes)),)

    return locate


def flat_locator(op: Decoding, vector: int, scalar: int, size: int, writes: bool) -> Locator:
    addresses = global_addresses(op, vector, scalar, size)
    memory_slot, lds_slot = op.slots

    def locate(wave: Wave) -> tuple[Piece, ...]:
        pointers = addresses(wave)
        apertures = pointers >> APERTURE_SHIFT
        shared = wave.mask & (apertures == LDS_APERTURE)
        private = (wave.mask & (apertures == SCRATCH_APERTURE)).nonzero()[0]
        if len(private):
            own = pointers[private]
            offsets = own.astype(np.int32).astype(np.int64)
            pointers[private] = _in_scratch(wave, own >> _LANE_SHIFT & LANES - 1, offsets, size)
        to_lds, to_memory = shared.nonzero()[0], (wave.mask ^ shared).nonzero()[0]
        return (
            (memory_slot, to_memory, wave.memory.locate(pointers[to_memory], size, writes)),
            (lds_slot, to_lds, wave.lds.locate(pointers[to_lds] & 0xFFFF_FFFF, size, writes)),
        )

    return locate


class _Clipped(Access):
    """The parts of an access that lie inside its buffer. The others read as zero, and are not written."""

    __slots__ = ("_inside",)

    def __init__(self, kept: Access, inside: Array) -> None:
        super().__init__(kept.space, kept.region, kept.addresses, kept.size, kept.writes, kept.low, kept.high)
        self._inside = inside

    @property
    def has_lanes(self) -> bool:
        return len(self._inside) > 0

    def read(self) -> Array:
        data = np.zeros((len(self._inside), self.size), np.uint8)
        data[self._inside] = super().read()
        return data

    def write(self, data: Array) -> None:
        super().write(np.frombuffer(data.tobytes(), np.uint8).reshape(-1, self.size)[self._inside])


def buffer_locator(op: Decoding, size: int, writes: bool, whole: bool = False) -> Locator:
    """Raw buffers. Each dword is checked against the size on its own; a `whole` access loses the lane."""
    offset, slot = np.full(LANES, op.modifier("offset", 0)), op.slots[0]
    index = op.source(1, "u32", SRC0) if op.modifier("offen") else None
    descriptor, scalar_offset = op.scalar(2), op.scalar(3)
    unit = size if whole else min(size, 4)

    def locate(wave: Wave) -> tuple[Piece, ...]:
        base, records = buffer_extent(op, descriptor(wave))
        base += scalar_offset(wave)
        lanes = wave.lanes
        offsets = (index(wave) + offset if index else offset)[lanes]
        if max(offsets.tolist(), default=0) + size <= records:
            return ((slot, lanes, wave.memory.locate(offsets + base, size, writes)),)
        offsets = (offsets[:, None] + np.arange(0, size, unit)).ravel()
        inside = offsets + unit <= records
        kept = wave.memory.locate(offsets[inside] + base, unit, writes)
        if whole:
            return ((slot, LANE_IDS[lanes][inside], kept),)
        return ((slot, lanes, _Clipped(kept, inside)),)

    return locate


def buffer_extent(op: Decoding, descriptor: int) -> tuple[int, int]:
    """The base address and the size in bytes."""
    if descriptor >> _BUFFER_BASE_BITS + _BUFFER_SIZE_BITS:
        raise op.unsupported("a buffer descriptor with a stride, flags or a type")
    records, base = divmod(descriptor, 1 << _BUFFER_BASE_BITS)
    return base, records


def _in_scratch(wave: Wave, lanes: Array, offsets: Array, size: int) -> Array:
    limit = wave.group.scratch_bytes
    ordered = sorted(offsets.tolist())
    if ordered and (ordered[0] < 0 or ordered[-1] + size > limit):
        stray = ordered[0] if ordered[0] < 0 else ordered[-1]
        raise Crash(f"access outside the lane's scratch\n{size} bytes at {stray}, where it has {limit}")
    return np.asarray(lanes * limit + offsets + wave.scratch().address)


def signed(value: int, bits: int = 64) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half
