"""The bytes of LDS that an instruction touches, wave by wave. A set of bytes is an integer with those bits set."""

import re
from functools import cache, lru_cache, reduce
from math import prod
from operator import or_
from typing import NamedTuple

import numpy as np

from regress.isa.addresses import ranges as r
from regress.isa.addresses.pairs import Overlap
from regress.isa.addresses.paths import StateBeforeAccess
from regress.isa.addresses.ranges import ANY, Range, constant
from regress.isa.addresses.values import Terms, Value, from_range
from regress.isa.code_object import KernelCode
from regress.isa.disassembly import Instruction
from regress.isa.effects import Lds
from regress.isa.flow.graph import Step

LDS_BYTES = 320 << 10  # The most that any target has. An access beyond it touches nothing.
_REACH = 1 << 17  # The largest offset that is followed, so a base this far outside LDS can still count.
_UNBOUNDED_BLOCK = 1024  # What a kernel without launch bounds declares.
_SIZES = {"byte": 1, "short": 2, "dword": 4, "dwordx2": 8, "dwordx3": 12, "dwordx4": 16}


class Workgroup(NamedTuple):
    waves: int
    wave_size: int
    certain_items: int  # The work-items that any launch of more than one wave is taken to have.


class _Bytes:
    def __init__(self, by_wave: tuple[int, ...]) -> None:
        self.by_wave = by_wave
        self.of_any = self.of_several = 0  # Those that at least one wave touches, and at least two.
        for bits in by_wave:
            self.of_several |= self.of_any & bits
            self.of_any |= bits

    def meets(self, later: "_Bytes", distance: int, same_wave: bool) -> bool:
        """`later` starts that far above these."""
        if not (common := (self.of_any >> distance) & later.of_any):
            return False
        in_one_wave = ((ours >> distance) & theirs for ours, theirs in zip(self.by_wave, later.by_wave, strict=True))
        if same_wave:
            return any(in_one_wave)
        return bool(common & ((self.of_several >> distance) | later.of_several)) or common != reduce(or_, in_one_wave)


class Pattern:
    """For each `Overlap` above NONE, the bytes from `start` on. One object serves all equal accesses."""

    def __init__(self, start: int, levels: list[_Bytes]) -> None:
        self.start, self.levels = start, levels
        self.length = levels[0].of_any.bit_length()


class Footprint(NamedTuple):
    pattern: Pattern
    start: int  # Counted from the sum of `terms`.
    terms: Terms = ()  # Unknowns that are the same for every wave, at all times.
    absolute: "Footprint | None" = None  # Where there are terms: the same with them forgotten.


class _Tiles(NamedTuple):
    by_wave: tuple[int, ...]  # The bytes of each wave's tensor copy, from its LDS address.
    moved: Range  # 1 where it surely moves all of them, and 0 where it moves none.
    exact: bool  # Otherwise these are the largest that the tiles can be.


def workgroup_of(kernel: KernelCode) -> Workgroup:
    waves = -(-kernel.max_block // kernel.wave_size)
    return Workgroup(waves, kernel.wave_size, kernel.max_block if has_launch_bounds(kernel) else 2 * kernel.wave_size)


def has_launch_bounds(kernel: KernelCode) -> bool:
    is_bounded = kernel.max_block < _UNBOUNDED_BLOCK and not kernel.block_is_inferred
    return is_bounded or kernel.required_block is not None or kernel.from_triton


def proves_partial_wave(moment: StateBeforeAccess, kernel: KernelCode) -> bool:
    """Whether some wave gets there with a lane that is surely on and another that is surely off."""
    group = workgroup_of(kernel)
    active = r.minimum(moment.active, moment.waves)
    waves = -(-group.certain_items // group.wave_size)
    return bool((active.low[:waves].any(axis=1) & ~active.high[:waves].all(axis=1)).any())


def overlap(one: Footprint, other: Footprint, same_wave: bool) -> Overlap:
    """Between the accesses of one wave, or between those of two different waves."""
    if one.terms != other.terms:
        one, other = one.absolute or one, other.absolute or other
    distance = other.start - one.start
    if distance >= one.pattern.length or -distance >= other.pattern.length:
        return Overlap.NONE
    if distance < 0:
        one, other = other, one
    return _overlap(one.pattern, other.pattern, abs(distance), same_wave)


@lru_cache(1 << 14)
def _overlap(first: Pattern, second: Pattern, distance: int, same_wave: bool) -> Overlap:
    found = Overlap.NONE
    for level, (ours, theirs) in enumerate(zip(first.levels, second.levels, strict=True)):
        repeated = level and ours is first.levels[level - 1] and theirs is second.levels[level - 1]
        if not repeated and not ours.meets(theirs, distance, same_wave):
            break
        found = Overlap(level + 1)
    return found


def footprint(step: Step, moment: StateBeforeAccess, group: Workgroup) -> Footprint:
    instruction, effects = step
    address, anywhere = moment.address, moment.anywhere
    if instruction.opcode.startswith("tensor_"):
        tiles, offset = _tiles(moment.descriptor, group, Lds.WRITE in effects.lds), 0
        if tiles is None:
            address, anywhere, tiles = Value(ANY), ANY, _Tiles((1,) * group.waves, constant(1), False)
        touched, active = tiles.by_wave, r.minimum(moment.waves, tiles.moved)
        group = group if tiles.exact else group._replace(certain_items=0)
    else:
        offset, chunks, stride = layout_of(instruction)
        touched, active = (chunks,) * group.waves, r.minimum(moment.active, moment.waves)
        if stride:  # The address is the wave's, and each lane has a place after it.
            lanes = Range(r.lanes(range(group.wave_size)) * stride)
            address, anywhere = address._replace(lanes=r.add(address.lanes, lanes)), r.add(anywhere, lanes)
    shared = all(not symbol.per_wave and not symbol.in_loop for symbol, _ in address.terms)
    relative = shared and _is_compact(address.lanes)
    absolute = None
    if address.terms or not relative:
        if abs(offset) > _REACH:
            anywhere, offset = ANY, 0
        elif anywhere.stray is not None and (anywhere.stray + offset) & r.MASK < LDS_BYTES:
            anywhere = r.plain(anywhere)
        pattern = _pattern(anywhere, touched, active, group, -_REACH)
        absolute = _in_lds(Footprint(pattern, pattern.start + offset))
        if not relative:
            return absolute
    pattern = _pattern(address.lanes, touched, active, group, -LDS_BYTES)
    found = Footprint(pattern, pattern.start + address.offset + offset, address.terms, absolute)
    return found if address.terms else _in_lds(found)


def lane_bytes(step: Step, moment: StateBeforeAccess, group: Workgroup) -> tuple[bytes, int] | None:
    """Each lane's address and its bytes from there, provided that they are known and no two lanes share any."""
    offset, chunks, stride = layout_of(step.instruction)
    where, grid = moment.anywhere, (group.waves, group.wave_size)
    if moment.descriptor or (where.low != where.high).any():
        return None
    starts = np.broadcast_to(where.low.astype(np.int64) + offset + np.arange(group.wave_size) * stride, grid)
    is_far = where.stray is None or (where.stray + offset) & r.MASK >= LDS_BYTES
    return (starts.tobytes(), chunks) if is_far and np.diff(np.sort(starts)).min() >= chunks.bit_length() else None


_NOTHING = Footprint(Pattern(0, [_Bytes((0,))] * 3), -r.WORD)


def _in_lds(footprint: Footprint) -> Footprint:
    return (
        footprint if footprint.pattern.length and -footprint.pattern.length < footprint.start < LDS_BYTES else _NOTHING
    )


@lru_cache(1 << 10)
def _is_compact(lanes: Range) -> bool:
    return lanes.exact and int(np.abs(lanes.low.astype(np.uint32).view(np.int32).astype(np.int64)).max()) < LDS_BYTES


def layout_of(instruction: Instruction) -> tuple[int, int, int]:
    """The first byte's offset, the bytes of one lane from there, and the stride where lanes have no address."""
    name = instruction.opcode
    size, unit, stride = _sizes(name, "lds" in instruction.modifiers)
    first, second, only = (instruction.modifiers.get(key, 0) for key in ("offset0", "offset1", "offset"))
    assert isinstance(first, int) and isinstance(second, int) and isinstance(only, int)  # noqa: PT018
    element = (1 << size) - 1
    if unit:
        return min(first, second) * unit, element | (element << (abs(first - second) * unit)), stride
    return only, element, stride


@cache
def _sizes(name: str, to_lds: bool) -> tuple[int, int, int]:
    """In bytes: one element; an offset of 1, in a form with two addresses; and a lane's stride after M0."""
    if bits := re.search(r"_(?:b|u|i|f|bf)(\d+)", name):
        size = int(bits[1]) // 8 * (2 if "_pk_" in name else 1)
    else:
        word = re.search(r"byte|short|dword(x\d)?", name)
        size = _SIZES[word[0]] if word else 16
    unit = 0
    if re.search(r"2addr|(read|write|xchg)2", name):
        unit = size * (64 if re.search("st64|stride64", name) else 1)
    by_m0 = to_lds or re.search("addtid|_load_lds|_store_lds", name)
    return (max(size, 4), unit, 4 if size <= 4 else 16) if by_m0 else (size, unit, 0)


def has_known_tile(step: Step, moment: StateBeforeAccess, group: Workgroup) -> bool:
    tiles = _tiles(moment.descriptor, group, Lds.WRITE in step.effects.lds)
    return tiles is not None and tiles.exact


@lru_cache(1 << 8)
def descriptor_field(word: Range, shift: int, bits: int) -> Range:
    return from_range(r.bit_and(r.shift_right(word, constant(shift)), constant((1 << bits) - 1))).base


@lru_cache(1 << 8)
def _tiles(descriptor: tuple[Range, ...], group: Workgroup, loads: bool) -> _Tiles | None:
    mode, control, third, fourth, *more = descriptor
    valid, gathers = descriptor_field(mode, 0, 2), descriptor_field(mode, 31, 1)
    settings = descriptor_field(control, 16, 16)
    sizes = [descriptor_field(third, 16, 16), descriptor_field(fourth, 0, 16)]
    if gathers.number != 1:  # A gather has row numbers in place of further dimensions.
        sizes += [descriptor_field(word, 16, 16) for word in (fourth, *more)]
    if settings.number is None or settings.number & (1 << 3) or gathers.number is None:
        return None  # Bit 3 repeats the tile at a distance, which is not followed.
    element, padding = 1 << (settings.number & 3), 0
    if loads and settings.number & (1 << 4):  # A store ignores the padding.
        padding = 4 * ((settings.number >> 9) + 1)
    highs = [np.broadcast_to(size.high.max(axis=1), group.waves).tolist() for size in sizes]
    totals = [element * prod(size or 1 for size in wave) for wave in zip(*highs, strict=True)]
    if max(totals) > LDS_BYTES:
        return None
    interval = 8 << ((settings.number >> 6) & 7)
    moved = r.minimum(valid, constant(1) if loads else r.EITHER)  # A store skips what is outside the tensor.
    return _Tiles(
        tuple(_padded(total, interval, padding) for total in totals), moved, all(size.exact for size in sizes)
    )


@lru_cache(1 << 6)
def _padded(size: int, interval: int, padding: int) -> int:
    rows, rest = divmod(size, interval)
    return _repeated((1 << interval) - 1, interval + padding, rows) | (
        ((1 << rest) - 1) << (rows * (interval + padding))
    )


def _repeated(bits: int, step: int, count: int) -> int:
    """`count` copies, each `step` above the last."""
    if count <= 1:
        return bits if count else 0
    half = _repeated(bits, step, count // 2)
    return half | (half << (count // 2 * step)) | (bits << ((count - 1) * step))


@lru_cache(1 << 9)
def _pattern(address: Range, touched: tuple[int, ...], active: Range, group: Workgroup, lowest: int) -> Pattern:
    """Addresses below `lowest`, or far above LDS, are left out."""
    grid, step = (group.waves, group.wave_size), address.step
    low, high = (np.broadcast_to(end.astype(np.uint32).view(np.int32), grid) for end in (address.low, address.high))
    is_exact = (low == high) & (address.stray is None)
    wraps = low > high
    start = np.where(wraps | (low < lowest), lowest + (low.astype(np.int64) - lowest) % step, low)
    counts = (np.minimum(np.where(wraps, 1 << 30, high), LDS_BYTES + _REACH) - start) // step + 1
    maybe = (active.high != 0) & (counts > 0)
    exact = maybe & is_exact & (np.arange(group.waves * group.wave_size).reshape(grid) < group.certain_items)
    base = int(start[maybe].min(initial=LDS_BYTES))

    def bytes_of(chosen: r.Lanes) -> tuple[int, ...]:
        rows = zip((start - base).tolist(), counts.tolist(), chosen.tolist(), touched, strict=True)
        return tuple(
            _wave_bytes(frozenset((at, n) for at, n, on in zip(*row, strict=True) if on), step, bits)
            for *row, bits in rows
        )

    levels = [_Bytes(bytes_of(maybe))]
    for before, chosen in ((maybe, exact), (exact, exact & (active.low != 0))):
        levels.append(levels[-1] if (before == chosen).all() else _Bytes(bytes_of(chosen)))
    return Pattern(base, levels)


@lru_cache(1 << 7)
def _wave_bytes(lanes: frozenset[tuple[int, int]], step: int, touched: int) -> int:
    """Each lane has a first address, and a number of addresses that it may have, `step` apart."""
    first = min((start for start, _ in lanes), default=0)
    by_count: dict[int, int] = {}
    for start, count in lanes:
        by_count[count] = by_count.get(count, 0) | (touched << (start - first))
    if len(by_count) > 4:  # One run from the lowest to the highest is much quicker, and includes them all.
        last = max(start + (count - 1) * step for start, count in lanes) + touched.bit_length()
        return ((1 << (last - first)) - 1) << first
    return reduce(or_, (_repeated(bits, step, count) for count, bits in by_count.items()), 0) << first
