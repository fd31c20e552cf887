"""The bytes of LDS that an instruction may touch, and those that it surely touches, wave by wave."""

import re
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache, reduce
from itertools import accumulate
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from regress.isa.addresses import ranges as r
from regress.isa.addresses.ranges import ANY, Range, constant
from regress.isa.code_object import KernelCode
from regress.isa.flow.graph import Step
from regress.isa.registers import M0

LDS_BYTES = 320 << 10  # The most that any target has. An access beyond it touches nothing.
_REACH = 1 << 17  # The largest offset that is followed, so a base this far outside LDS can still count.
_UNBOUNDED_BLOCK = 1024  # What a kernel without launch bounds declares.
_ALL_BYTES = (1 << LDS_BYTES) - 1
_SIZES = {"byte": 1, "short": 2, "dword": 4, "dwordx2": 8, "dwordx3": 12, "dwordx4": 16}


class Moment(NamedTuple):
    """Just before an LDS or matrix instruction."""

    values: dict[int, Range]  # Of its `address_registers`.
    active: Range  # 1 in the lanes that execute it.
    waves: Range  # 1 for the waves that may get there.


class Bytes:
    """For each wave, a set of LDS addresses as the bits of an integer."""

    def __init__(self, by_wave: Iterable[int]) -> None:
        self.by_wave = tuple(by_wave)

    def __or__(self, other: "Bytes") -> "Bytes":
        return Bytes(map(or_, self.by_wave, other.by_wave))

    @cached_property
    def _of_the_others(self) -> list[int]:
        before = [0, *accumulate(self.by_wave, or_)]
        after = [*reversed([*accumulate(reversed(self.by_wave), or_)]), 0]
        return list(map(or_, before, after[1:]))

    def meets(self, other: "Bytes", same_wave: bool) -> bool:
        ours = self.by_wave if same_wave else self._of_the_others
        return any(map(and_, ours, other.by_wave))


class Footprint(NamedTuple):
    maybe: Bytes
    surely: Bytes

    def union(self, other: "Footprint") -> "Footprint":
        return Footprint(self.maybe | other.maybe, self.surely | other.surely)


class _Shape(NamedTuple):
    waves: int
    width: int
    certain_items: int  # The work-items that any launch of more than one wave is taken to have.


def address_registers(step: Step) -> list[int]:
    """The registers that say where in LDS it goes. There are none for a flat address, which is not followed."""
    instruction, effects = step
    name = instruction.opcode
    if not effects.lds or name.startswith("flat_") or name.startswith(("ds_append", "ds_consume")):
        return []
    if name.startswith("tensor_"):
        return [*effects.operands[0], *effects.operands[1]]
    if name.startswith("ds_") and "addtid" not in name:
        return [effects.operands[len(effects.results)].start]
    return [effects.operands["_store_" in name].start] if "_async_" in name else [M0]


def _shape(kernel: KernelCode) -> _Shape:
    waves = -(-kernel.max_block // kernel.wave_size)
    bounded = kernel.max_block < _UNBOUNDED_BLOCK or kernel.required_block is not None
    return _Shape(waves, kernel.wave_size, kernel.max_block if bounded else 2 * kernel.wave_size)


def proves_partial_wave(moment: Moment, kernel: KernelCode) -> bool:
    """Whether some wave gets there with a lane that is surely on and another that is surely off."""
    shape = _shape(kernel)
    active = r.minimum(moment.active, moment.waves)
    waves = -(-shape.certain_items // shape.width)
    return bool((active.low[:waves].any(axis=1) & ~active.high[:waves].all(axis=1)).any())


def footprint(step: Step, moment: Moment, kernel: KernelCode) -> Footprint:
    shape = _shape(kernel)
    name, modifiers = step.instruction.opcode, step.instruction.modifiers
    held = [moment.values[register] for register in address_registers(step)]
    if name.startswith("tensor_"):
        size, dense = _tile_bytes(step, held)
        active = moment.waves if dense else r.minimum(moment.waves, r.EITHER)
        return _placed(held[1] if size else ANY, (0,), size or 1, active, shape)
    address, size = held[0] if held else ANY, _access_bytes(name)
    if M0 in moment.values:  # Each lane has a dword, or four for the wider loads.
        stride = 4 if size <= 4 else 16
        address = r.add(address, Range(r.lanes(range(kernel.wave_size)) * stride))
    first, second, only = (modifiers.get(key, 0) for key in ("offset0", "offset1", "offset"))
    assert isinstance(first, int) and isinstance(second, int) and isinstance(only, int)  # noqa: PT018
    unit = size * _pair_stride(name)
    offsets = (first * unit, second * unit) if unit else (only,)
    return _placed(address, offsets, size, r.minimum(moment.active, moment.waves), shape)


@cache
def _pair_stride(name: str) -> int:
    """For a form with two addresses, the elements that an offset of 1 stands for. For others, 0."""
    return 0 if not re.search(r"2addr|(read|write|xchg)2", name) else 64 if re.search("st64|stride64", name) else 1


@cache
def _access_bytes(name: str) -> int:
    if bits := re.search(r"_(?:b|u|i|f|bf)(\d+)", name):
        return int(bits[1]) // 8 * (2 if "_pk_" in name else 1)
    word = re.search(r"byte|short|dword(x\d)?", name)
    return _SIZES[word[0]] if word else 16


def _tile_bytes(step: Step, descriptor: list[Range]) -> tuple[int | None, bool]:
    """How far a tensor operation reaches from its LDS address, and whether it surely covers all of that."""

    def field(word: int, shift: int, bits: int) -> int | None:
        value = r.bit_and(r.shift_right(descriptor[word], constant(shift)), constant((1 << bits) - 1))
        return int(value.low.max()) if value.exact and value.low.min() == value.low.max() else None

    control, tiles = field(4, 16, 16), [field(7, 16, 16), field(8, 0, 16), field(8, 16, 16)]
    gathers, iterates = field(0, 31, 1) != 0, control is None or control >> 3 & 1
    if control is None or gathers or iterates or None in tiles or (tiles[2] and any(step.effects.operands[2:])):
        return None, False
    size = reduce(lambda total, tile: total * (tile or 1), tiles, 1 << (control & 3))
    if control >> 4 & 1:
        return size + size // (8 << (control >> 6 & 7)) * 4 * ((control >> 9) + 1), False
    return size, field(0, 0, 2) == 1


@lru_cache(1 << 10)
def _placed(address: Range, offsets: tuple[int, ...], size: int, active: Range, shape: _Shape) -> Footprint:
    if address.stray is not None and any(address.stray + offset & r.MASK < LDS_BYTES for offset in offsets):
        address = r.plain(address)
    if max(map(abs, offsets)) > _REACH:
        address, offsets = ANY, (0,)
    base, *patterns = _pattern(address, size, active, shape)

    def moved(bits: int) -> int:
        shifts = (base + offset for offset in offsets)
        return reduce(or_, (bits << shift if shift > 0 else bits >> -shift for shift in shifts)) & _ALL_BYTES

    return Footprint(*(Bytes(map(moved, pattern)) for pattern in patterns))


@lru_cache(1 << 8)
def _pattern(address: Range, size: int, active: Range, shape: _Shape) -> tuple[int, list[int], list[int]]:
    """The lowest address, and the bytes that may be and surely are touched, counted from it."""
    grid = (shape.waves, shape.width)
    low, high = (np.broadcast_to(end.astype(np.uint32).view(np.int32), grid) for end in (address.low, address.high))
    wraps = low > high
    starts = np.where(wraps, -_REACH, low).clip(-_REACH, LDS_BYTES + _REACH)
    ends = (np.where(wraps, 1 << 30, high).astype(np.int64) + size).clip(-_REACH, LDS_BYTES + _REACH)
    maybe = (active.high != 0) & (starts < ends)
    exists = np.arange(shape.waves * shape.width).reshape(grid) < shape.certain_items
    surely = maybe & (active.low != 0) & (low == high) & exists & (address.stray is None)
    base = int(starts[maybe].min(initial=LDS_BYTES))

    def bits(wave: int, chosen: r.Lanes) -> int:
        spans = set(zip(starts[wave][chosen[wave]].tolist(), ends[wave][chosen[wave]].tolist(), strict=True))
        return reduce(or_, ((1 << end - start) - 1 << start - base for start, end in spans), 0)

    maybe_bits, sure_bits = ([bits(wave, chosen) for wave in range(shape.waves)] for chosen in (maybe, surely))
    return base, maybe_bits, sure_bits
