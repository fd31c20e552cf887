"""Atomics on LDS and global memory.

Lanes that share an address take their turns from the lowest up, and nothing comes between them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from regress.isa.counters import returns_value
from regress.sim import addressing, floats
from regress.sim.addressing import Locator
from regress.sim.decoding import DST, SRC1, Builder, Decoding, Step
from regress.sim.lanewise import Function
from regress.sim.memory import Access, Array
from regress.sim.pending import issue
from regress.sim.wave import VIEW_TYPES, Lanes, Wave


@dataclass(frozen=True)
class _Update:
    kind: str
    function: Function  # The new value, from the old one and the data.
    operands: int = 1

    @property
    def size(self) -> int:
        return VIEW_TYPES[self.kind].itemsize

    def apply(self, access: Access, data: list[Array]) -> Array:
        """Returns what each lane found."""
        found = access.read().view(VIEW_TYPES[self.kind])[:, 0]
        before, new = found.tobytes(), found.copy()
        for lanes, previous in _turns(access.addresses):
            if previous:
                found[lanes] = new[previous]
            new[lanes] = self.function(found[lanes], *[values[lanes] for values in data])
        if new.tobytes() != before:  # So that a wave which spins on a lock is seen to change nothing.
            access.write(new)
        return found


def _turns(addresses: Array) -> list[tuple[Lanes | list[int], list[int]]]:
    """For each turn, the lanes that take it, and the lanes whose results they find."""
    listed = addresses.tolist()
    if len(set(listed)) == len(listed):
        return [(slice(None), [])]
    sharers: dict[int, list[int]] = {}
    for lane, address in enumerate(listed):
        sharers.setdefault(address, []).append(lane)
    turns: list[tuple[Lanes | list[int], list[int]]] = [([lanes[0] for lanes in sharers.values()], [])]
    for turn in range(1, max(map(len, sharers.values()))):
        waiting = [lanes for lanes in sharers.values() if len(lanes) > turn]
        turns.append(([lanes[turn] for lanes in waiting], [lanes[turn - 1] for lanes in waiting]))
    return turns


def _step(op: Decoding, update: _Update, locate: Locator, sources: list[int], returns: bool) -> Step:
    """`sources` are the first VGPRs of the data."""
    result = op.register(0, DST) * 4 // update.size if returns else None
    indexes = [register * 4 // update.size for register in sources]

    def land(wave: Wave, lanes: Lanes, access: Access, data: list[Array]) -> None:
        found = update.apply(access, data)
        if result is not None:
            wave.views[update.kind][result, lanes] = found

    def step(wave: Wave) -> None:
        registers = wave.views[update.kind]
        for slot, lanes, access in locate(wave):
            data = [registers[index, lanes].copy() for index in indexes]
            issue(
                wave,
                op,
                partial(land, wave, lanes, access, data) if access.has_lanes else None,
                access,
                slot=slot,
            )

    return step


def _side_by_side(op: Decoding, update: _Update, position: int, field: int) -> list[int]:
    first = op.register(position, field, is_source=True)
    return [first + number * update.size // 4 for number in range(update.operands)]


def _in_lds(update: _Update, returns: bool, op: Decoding) -> Step:
    sources = [op.register(returns + 1 + number, SRC1 + number) for number in range(update.operands)]
    return _step(op, update, addressing.lds_locator(op, returns, update.size, True), sources, returns)


def _by_pointer(locator: Callable[..., Locator], update: _Update, op: Decoding) -> Step:
    returns = returns_value(op.instruction)
    locate = locator(op, returns, returns + 2, update.size, True)
    return _step(op, update, locate, _side_by_side(op, update, returns + 1, SRC1), returns)


def _in_buffer(update: _Update, op: Decoding) -> Step:
    returns = returns_value(op.instruction)
    locate = addressing.buffer_locator(op, update.size, True, whole=True)

    def locate_all(wave: Wave) -> tuple[addressing.Piece, ...]:
        pieces = locate(wave)
        if len(pieces[0][2].addresses) < np.count_nonzero(wave.mask):
            raise op.unsupported("the result for an address outside the buffer")
        return pieces

    return _step(op, update, locate_all if returns else locate, _side_by_side(op, update, 0, DST), returns)


def _add_f16_pairs(old: Array, data: Array) -> Array:
    return np.asarray((old.copy().view(np.float16) + data.view(np.float16)).view(np.uint32))


def _add_bf16_pairs(old: Array, data: Array) -> Array:
    first, second = (floats.from_bf16(values.copy().view(np.uint16)) for values in (old, data))
    return floats.to_bf16(first + second).view(np.uint32)


def _of_width(bits: int) -> dict[tuple[str, str], _Update]:
    u, i, f, b = (f"{letter}{bits}" for letter in "uifb")
    return {
        ("add", u): _Update(u, np.add),
        ("sub", u): _Update(u, np.subtract),
        ("inc", u): _Update(u, lambda old, limit: np.where(old >= limit, 0, old + 1)),
        ("dec", u): _Update(u, lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1)),
        **{("min", kind): _Update(kind, np.minimum) for kind in (u, i)},
        **{("max", kind): _Update(kind, np.maximum) for kind in (u, i)},
        ("and", b): _Update(u, np.bitwise_and),
        ("or", b): _Update(u, np.bitwise_or),
        ("xor", b): _Update(u, np.bitwise_xor),
        ("swap", b): _Update(u, lambda old, new: new),
        ("cmpswap", b): _Update(u, lambda old, new, wanted: np.where(old == wanted, new, old), operands=2),
        ("add", f): _Update(f, np.add),
        ("min_num", f): _Update(f, floats.min_num),
        ("max_num", f): _Update(f, floats.max_num),
    }


_UPDATES = {
    **_of_width(32),
    **_of_width(64),
    ("cond_sub", "u32"): _Update("u32", lambda old, data: np.where(old >= data, old - data, old)),
    ("sub_clamp", "u32"): _Update("u32", lambda old, data: old - np.minimum(old, data)),
    ("pk_add", "f16"): _Update("u32", _add_f16_pairs),
    ("pk_add", "bf16"): _Update("u32", _add_bf16_pairs),
}
_NAMES_IN_LDS = {"swap": "storexchg", "cmpswap": "cmpstore"}

INSTRUCTIONS: dict[str, Builder] = {}
for (_name, _kind), _update in _UPDATES.items():
    INSTRUCTIONS |= {
        f"global_atomic_{_name}_{_kind}": partial(_by_pointer, addressing.global_locator, _update),
        f"flat_atomic_{_name}_{_kind}": partial(_by_pointer, addressing.flat_locator, _update),
        f"buffer_atomic_{_name}_{_kind}": partial(_in_buffer, _update),
        f"ds_{_NAMES_IN_LDS.get(_name, _name)}_rtn_{_kind}": partial(_in_lds, _update, True),
    }
    if _name != "swap":
        INSTRUCTIONS[f"ds_{_NAMES_IN_LDS.get(_name, _name)}_{_kind}"] = partial(_in_lds, _update, False)
