"""Operands that are a run of VGPRs holding packed elements, as [element, lane]."""

from collections.abc import Callable

from regress.sim.decoding import DST, Decoding
from regress.sim.number_formats import Words, pack, unpack
from regress.sim.wave import Wave


def fragment_source(op: Decoding, position: int, field: int | None, width: int) -> Callable[[Wave], Words]:
    """The codes are a copy, so a result may overwrite the registers."""
    first = op.register(position, field)
    end = first + op.operands[position].count
    return lambda wave: unpack(wave.views["u32"][first:end], width)


def fragment_destination(op: Decoding, width: int) -> Callable[[Wave, Words], None]:
    first = op.register(0, DST)
    end = first + op.operands[0].count

    def write(wave: Wave, codes: Words) -> None:
        wave.vgprs[wave.lanes, first:end] = pack(codes, width).T[wave.lanes]

    return write


def runs_on_whole_wave(op: Decoding, wave: Wave) -> bool:
    """False where no lane is active: compilers may let an instruction run then, expecting no effect."""
    if not wave.all_active and wave.mask.any():
        raise op.unsupported("a partial EXEC mask")
    return wave.all_active
