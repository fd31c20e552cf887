"""Moves between lanes, and between registers chosen at run time."""

from collections.abc import Callable
from functools import partial

import numpy as np

from regress.sim.addressing import lds_addresses
from regress.sim.decoding import DST, SRC0, Builder, Decoding, Reader, Step
from regress.sim.lanewise import together
from regress.sim.memory import Array
from regress.sim.pending import issue
from regress.sim.wave import EXEC, LANE_IDS, LANES, M0, Lanes, Wave

_ROW = 16
_ROW_STARTS = LANE_IDS & _ROW


def _read_lane(op: Decoding) -> Step:
    values, lane, write = op.source(1, "u32"), op.scalar(2), op.scalar_destination(0)
    return lambda wave: write(wave, values(wave).item(lane(wave) % LANES))


def _read_first_lane(op: Decoding) -> Step:
    values, write = op.source(1, "u32"), op.scalar_destination(0)

    def step(wave: Wave) -> None:
        active = wave.sgprs[EXEC] or 1
        write(wave, values(wave).item((active & -active).bit_length() - 1))

    return step


def _write_lane(op: Decoding) -> Step:
    register, value, lane = op.register(0, DST), op.scalar(1), op.scalar(2)

    def step(wave: Wave) -> None:
        wave.vgprs[lane(wave) % LANES, register] = value(wave)

    return step


def _positions_from_scalars(op: Decoding) -> Reader:
    """A nibble for each position in a row."""
    low, high, shifts = op.scalar(2), op.scalar(3), (LANE_IDS % _ROW * 4).astype(np.uint64)
    return lambda wave: ((low(wave) | high(wave) << 32) >> shifts & 15).astype(np.int64)


def _positions_from_vector(op: Decoding) -> Reader:
    positions = op.source(2, "i32")
    return lambda wave: positions(wave) & 15


def _permute_rows(crosses: bool, positions_from: Callable[[Decoding], Reader], op: Decoding) -> Step:
    """Here `op_sel` holds what DPP calls `fi` and `bound_ctrl`."""
    values, positions, register = op.source(1, "u32"), positions_from(op), op.register(0, DST)
    reads_inactive, invalid_is_zero, *_ = op.modifier("op_sel", (0, 0))
    starts = _ROW_STARTS ^ _ROW if crosses else _ROW_STARTS

    def step(wave: Wave) -> None:
        sources, target = starts + positions(wave), wave.views["u32"][register]
        moved = values(wave)[sources]
        if not (reads_inactive or wave.all_active):
            moved = np.where(wave.mask[sources], moved, 0 if invalid_is_zero else target)
        np.copyto(target, moved, where=wave.mask)

    return step


def _permute_groups(position_from: Callable[[Array, int, int], Array], op: Decoding) -> Step:
    """HIP's shuffles, in groups of a given width. A lane whose source lies outside its group reads itself."""
    values, amount, group_width = op.source(1, "u32"), op.scalar(2), op.scalar(3)
    write, flips = op.destination(0, "u32"), "xor" in op.instruction.opcode

    def step(wave: Wave) -> None:
        if not wave.sgprs[EXEC]:
            return
        width = group_width(wave)
        if width.bit_count() != 1 or width > LANES:
            raise op.unsupported(f"a width of {width}")
        if flips and width <= amount(wave) < LANES:  # HIP lets it reach an earlier group; the hardware may not.
            raise op.unsupported("a mask beyond the width")
        own = LANE_IDS % width
        positions = position_from(own, amount(wave), width)
        sources = np.where((positions >= 0) & (positions < width), LANE_IDS - own + positions, LANE_IDS)
        if not wave.mask[sources[wave.lanes]].all():
            raise op.unsupported("a read from an inactive lane")
        write(wave, values(wave)[sources])

    return step


def _swap_rows(op: Decoding) -> Step:
    """The upper row of the first register changes places with the lower row of the second."""
    first, second = op.register(0, DST), op.register(1, SRC0)

    def step(wave: Wave) -> None:
        if wave.all_active:
            upper, lower = wave.vgprs[_ROW:, first], wave.vgprs[:_ROW, second]
            upper[:], lower[:] = lower.copy(), upper.copy()
        elif wave.sgprs[EXEC]:
            raise op.unsupported("a partial EXEC mask")

    return step


def _swap(kind: str, op: Decoding) -> Step:
    first, second = op.source(0, kind, DST), op.source(1, kind)
    return together((second, op.destination(0, kind)), (first, op.destination(1, kind, field=SRC0)))


def _move_relative(indexes_source: bool, indexes_target: bool, op: Decoding) -> Step:
    """Past the last register, a source is v0 and a result is dropped."""
    values, target = op.source(1, "u32"), op.register(0, DST)
    source = op.register(1, SRC0) if indexes_source else 0

    def step(wave: Wave) -> None:
        registers, distance = wave.views["u32"], wave.sgprs[M0]
        read, written = (source + distance) % 2**32, (target + distance * indexes_target) % 2**32
        moved = registers[read if read < op.vgprs else 0] if indexes_source else values(wave)
        if written < op.vgprs:
            np.copyto(registers[written], moved, where=wave.mask)

    return step


def _through_lds_queue(op: Decoding, compute: Reader) -> Step:
    """It touches no LDS byte, but its result arrives as a load's does."""
    register = op.register(0, DST)

    def deliver(wave: Wave, lanes: Lanes, values: Array) -> None:
        wave.vgprs[lanes, register] = values[lanes]

    return lambda wave: issue(wave, op, partial(deliver, wave, wave.lanes, compute(wave)))


def _pull(reads_inactive: bool, op: Decoding) -> Step:
    addresses, values = lds_addresses(op, 1), op.source(2, "u32")

    def compute(wave: Wave) -> Array:
        offered = values(wave) if reads_inactive or wave.all_active else values(wave) * wave.mask
        return np.asarray(offered[addresses(wave) >> 2 & LANES - 1])

    return _through_lds_queue(op, compute)


def _push(op: Decoding) -> Step:
    addresses, values = lds_addresses(op, 1), op.source(2, "u32")

    def compute(wave: Wave) -> Array:
        received = np.zeros(LANES, np.uint32)
        received[(addresses(wave) >> 2 & LANES - 1)[wave.lanes]] = values(wave)[wave.lanes]
        return received

    return _through_lds_queue(op, compute)


def _swizzle(op: Decoding) -> Step:
    op.modifier("offset")  # The listing spells it out; the encoding is simpler.
    pattern, values = op.instruction.words[0] & 0xFFFF, op.source(1, "u32")
    if pattern >= 0xC000:
        raise op.unsupported("the rotate and FFT modes")
    if pattern & 0x8000:
        sources = (LANE_IDS & ~3) + (pattern >> 2 * (LANE_IDS & 3) & 3)
    else:
        sources = ((LANE_IDS & pattern | pattern >> 5) ^ pattern >> 10) & LANES - 1
    return _through_lds_queue(op, lambda wave: (values(wave) * wave.mask)[sources])


INSTRUCTIONS: dict[str, Builder] = {
    "v_readlane_b32": _read_lane,
    "v_readfirstlane_b32": _read_first_lane,
    "v_writelane_b32": _write_lane,
    "v_permlane16_b32": partial(_permute_rows, False, _positions_from_scalars),
    "v_permlanex16_b32": partial(_permute_rows, True, _positions_from_scalars),
    "v_permlane16_var_b32": partial(_permute_rows, False, _positions_from_vector),
    "v_permlanex16_var_b32": partial(_permute_rows, True, _positions_from_vector),
    "v_permlane16_swap_b32": _swap_rows,
    "v_permlane_bcast_b32": partial(_permute_groups, lambda own, lane, width: np.full(LANES, lane % width)),
    "v_permlane_up_b32": partial(_permute_groups, lambda own, distance, width: own - distance),
    "v_permlane_down_b32": partial(_permute_groups, lambda own, distance, width: own + distance),
    "v_permlane_xor_b32": partial(_permute_groups, lambda own, bits, width: own ^ bits),
    "v_swap_b16": partial(_swap, "u16"),
    "v_swap_b32": partial(_swap, "u32"),
    "v_movrels_b32": partial(_move_relative, True, False),
    "v_movreld_b32": partial(_move_relative, False, True),
    "v_movrelsd_b32": partial(_move_relative, True, True),
    "ds_bpermute_b32": partial(_pull, False),
    "ds_bpermute_fi_b32": partial(_pull, True),
    "ds_permute_b32": _push,
    "ds_swizzle_b32": _swizzle,
}
