"""Loads, stores and asynchronous copies."""

from collections.abc import Callable
from functools import partial

import numpy as np

from regress.sim import addressing
from regress.sim.addressing import Locator
from regress.sim.decoding import DST, SRC1, SRC2, Builder, Decoding, Step
from regress.sim.memory import Access, Array
from regress.sim.pending import issue
from regress.sim.wave import Lanes, Wave

_WHOLE = {"b32": 4, "b64": 8, "b96": 12, "b128": 16}
_NARROW: dict[str, type[np.integer]] = {"u8": np.uint8, "i8": np.int8, "u16": np.uint16, "i16": np.int16}
_HALVES = {"d16": 0, "d16_hi": 1}
_STORES = {"b8": 1, "b16": 2} | _WHOLE

Deliver = Callable[[Wave, Lanes, Access], None]
Addressing = Callable[[Decoding, int, bool], Locator]  # Takes the size, and whether it writes.


def _bytes_into(op: Decoding) -> Deliver:
    start, size = 4 * op.register(0, DST), 4 * op.operands[0].count

    def deliver(wave: Wave, lanes: Lanes, access: Access) -> None:
        wave.bytes[lanes, start : start + size] = access.read().reshape(-1, size)

    return deliver


def _extended_into(op: Decoding, dtype: type[np.integer], half: int | None) -> Deliver:
    register = op.register(0, DST)
    view, index = ("u32", register) if half is None else ("u16", 2 * register + half)

    def deliver(wave: Wave, lanes: Lanes, access: Access) -> None:
        wave.views[view][index, lanes] = access.read().view(dtype)[:, 0]

    return deliver


def _load(where: Addressing, form: str, half: int | None, op: Decoding) -> Step:
    if form in _WHOLE:
        size, deliver = _WHOLE[form], _bytes_into(op)
    else:
        size, deliver = np.dtype(_NARROW[form]).itemsize, _extended_into(op, _NARROW[form], half)
    locate = where(op, size, False)

    def step(wave: Wave) -> None:
        for slot, lanes, access in locate(wave):
            issue(
                wave,
                op,
                partial(deliver, wave, lanes, access) if access.has_lanes else None,
                access,
                slot=slot,
            )

    return step


def _store(where: Addressing, data: dict[int, int], size: int, skip: int, op: Decoding) -> Step:
    """`data` maps the position of each data operand to its field of `s_set_vgpr_msb`."""
    starts = [4 * op.register(position, field, is_source=True) + skip for position, field in data.items()]
    columns = np.concatenate([np.arange(start, start + size) for start in starts])
    locate = where(op, size, True)

    def step(wave: Wave) -> None:
        held = wave.bytes.take(columns, axis=1)
        for slot, lanes, access in locate(wave):
            issue(wave, op, partial(access.write, held[lanes]) if access.has_lanes else None, access, slot=slot)

    return step


def _family(prefix: str, load: Addressing, store: Addressing, data: dict[int, int]) -> dict[str, Builder]:
    table: dict[str, Builder] = {}
    for form in _WHOLE | _NARROW:
        table[f"{prefix}_load_{form}"] = partial(_load, load, form, None)
    for form, size in _STORES.items():
        table[f"{prefix}_store_{form}"] = partial(_store, store, data, size, 0)
    in_lds = prefix == "ds"  # LDS instructions name the half last.
    for name, half in _HALVES.items():
        for form in ("u8", "i8", "u16"):
            suffix = f"{form}_{name}" if in_lds else f"{name}_{form.replace('u16', 'b16')}"
            table[f"{prefix}_load_{suffix}"] = partial(_load, load, form, half)
    for form in ("b8", "b16"):
        suffix = f"{form}_d16_hi" if in_lds else f"d16_hi_{form}"
        table[f"{prefix}_store_{suffix}"] = partial(_store, store, data, _STORES[form], 2)
    return table


def _lds(position: int) -> Addressing:
    return lambda op, size, writes: addressing.lds_locator(op, position, size, writes)


def _lds_pair(position: int, stride: int) -> Addressing:
    return lambda op, size, writes: addressing.lds_pair_locator(op, position, size, writes, stride)


def _pointer_family(prefix: str, locator: Callable[[Decoding, int, int, int, bool], Locator]) -> dict[str, Builder]:
    return _family(
        prefix,
        lambda op, size, writes: locator(op, 1, 2, size, writes),
        lambda op, size, writes: locator(op, 0, 2, size, writes),
        {1: SRC1},
    )


def _copy(source: Access, target: Access) -> None:
    target.write(source.read())


def _async_load(size: int, op: Decoding) -> Step:
    targets, sources = addressing.lds_addresses(op, 0, DST), addressing.global_addresses(op, 1, 2, size)

    def step(wave: Wave) -> None:
        addresses = targets(wave)
        lanes = wave.mask & (addresses <= wave.lds.size - size)  # Compilers mask a lane by aiming it outside.
        source = wave.memory.locate(sources(wave)[lanes], size)
        target = wave.lds.locate(addresses[lanes], size, writes=True)
        issue(wave, op, partial(_copy, source, target), source, target)

    return step


def _async_store(size: int, op: Decoding) -> Step:
    targets, sources = addressing.global_addresses(op, 0, 2, size), addressing.lds_addresses(op, 1, SRC1)

    def step(wave: Wave) -> None:
        source = wave.lds.locate(sources(wave)[wave.lanes], size)
        target = wave.memory.locate(targets(wave)[wave.lanes], size, writes=True)
        issue(wave, op, partial(_copy, source, target), source, target)

    return step


def _scalar_load(form: str, op: Decoding) -> Step:
    first, count = op.scalar_register(0), op.operands[0].count
    count += op.operands[0].text == "vcc"
    op.writes.update(f"s{number}" for number in range(first, first + count))
    dtype = np.dtype(_NARROW.get(form, np.uint32))
    size = dtype.itemsize * count
    base, index, offset = op.scalar(1, "u64"), op.scalar(2), op.modifier("offset", 0)
    scale = size if op.modifier("scale_offset") else 1
    if op.operands[2].kind == "int":  # An immediate is signed, and never scaled.
        offset, scale = int(op.operands[2].value), 0

    def deliver(wave: Wave, access: Access) -> None:
        values: Array = access.read().view(dtype)[0]
        wave.sgprs[first : first + count] = values.astype(np.uint32).tolist()

    def step(wave: Wave) -> None:
        address = (base(wave) + index(wave) * scale + offset) % 2**64 & -dtype.itemsize
        access = wave.memory.locate_one(address, size)
        issue(wave, op, partial(deliver, wave, access), access)

    return step


def _cache_control(op: Decoding) -> Step:
    """No value changes in one coherent memory, but it holds a slot."""
    return lambda wave: issue(wave, op, None)


INSTRUCTIONS: dict[str, Builder] = {
    **_family("ds", _lds(1), _lds(0), {1: SRC1}),
    **_pointer_family("global", addressing.global_locator),
    **_pointer_family("scratch", addressing.scratch_locator),
    **_pointer_family("flat", addressing.flat_locator),
    **_family("buffer", addressing.buffer_locator, addressing.buffer_locator, {0: DST}),
    **dict.fromkeys(("global_inv", "global_wb", "global_wbinv"), _cache_control),
}
for _name, _stride in {"2addr": 1, "2addr_stride64": 64}.items():
    for _form in ("b32", "b64"):
        INSTRUCTIONS[f"ds_load_{_name}_{_form}"] = partial(_load, _lds_pair(1, _stride), _form, None)
        INSTRUCTIONS[f"ds_store_{_name}_{_form}"] = partial(
            _store, _lds_pair(0, _stride), {1: SRC1, 2: SRC2}, _WHOLE[_form], 0
        )
for _form in ("b8", "b32", "b64", "b128"):
    INSTRUCTIONS[f"global_load_async_to_lds_{_form}"] = partial(_async_load, _STORES[_form])
    INSTRUCTIONS[f"global_store_async_from_lds_{_form}"] = partial(_async_store, _STORES[_form])
for _form in (*_WHOLE, "b256", "b512", *_NARROW):
    INSTRUCTIONS[f"s_load_{_form}"] = partial(_scalar_load, _form)
