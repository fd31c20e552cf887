"""Data-parallel primitives: modifiers that take an instruction's first source from another lane."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regress.sim.decoding import Decoding, Reader, Step, Writer
from regress.sim.memory import Array
from regress.sim.wave import EXEC, LANE_IDS, Wave, bits_of

_ROW = 16
_POSITIONS = LANE_IDS % _ROW

# The position in its row that each lane reads. One outside the row is invalid.
_CONTROLS: dict[str, Callable[[Any], Array]] = {
    "quad_perm": lambda chosen: (_POSITIONS & ~3) + np.array(chosen)[_POSITIONS & 3],
    "dpp8": lambda chosen: (_POSITIONS & ~7) + np.array(chosen)[_POSITIONS & 7],
    "row_shl": lambda count: _POSITIONS + count,
    "row_shr": lambda count: _POSITIONS - count,
    "row_ror": lambda count: (_POSITIONS - count) % _ROW,
    "row_mirror": lambda _: _ROW - 1 - _POSITIONS,
    "row_half_mirror": lambda _: _POSITIONS ^ 7,
    "row_share": lambda position: np.full_like(_POSITIONS, position),
    "row_xmask": lambda bits: _POSITIONS ^ bits,
}


class Dpp:
    def __init__(self, op: Decoding, control: str) -> None:
        positions = _CONTROLS[control](op.modifier(control))
        self._in_row = (positions >= 0) & (positions < _ROW)
        self._sources = LANE_IDS - _POSITIONS + positions % _ROW
        rows, banks = op.modifier("row_mask", 15), op.modifier("bank_mask", 15)
        self._enabled = bits_of((rows >> LANE_IDS // _ROW) & (banks >> _POSITIONS // 4) & 1 == 1)
        self._invalid_is_zero = bool(op.modifier("bound_ctrl")) or control == "dpp8"
        self._reads_inactive = bool(op.modifier("fi"))

    @staticmethod
    def of(op: Decoding) -> "Dpp | None":
        control = next((name for name in op.instruction.modifiers if name in _CONTROLS), None)
        return Dpp(op, control) if control else None

    def moved(self, read: Reader) -> Reader:
        def read_moved(wave: Wave) -> Array:
            values: Array = read(wave)[self._sources]
            values[~self._valid(wave)] = 0
            return values

        return read_moved

    def step(self, compute: Reader, write: Writer) -> Step:
        def step(wave: Wave) -> None:
            values, active = compute(wave), wave.sgprs[EXEC]
            written = active & self._enabled
            wave.set_exec(written if self._invalid_is_zero else written & bits_of(self._valid(wave)))
            write(wave, values)
            wave.set_exec(active)

        return step

    def _valid(self, wave: Wave) -> Array:
        if self._reads_inactive or wave.all_active:
            return self._in_row
        return np.asarray(self._in_row & wave.mask[self._sources])
