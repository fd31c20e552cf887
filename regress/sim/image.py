"""Loads a code object's segments, as the runtime does: its constants, its variables and their relocations."""

import numpy as np

from regress.isa.code_object import CodeObject
from regress.sim.faults import Unsupported
from regress.sim.memory import Region

IMAGE_ADDRESS = 0x0100_0000_0000

_ABS64, _RELATIVE64 = 3, 13
_PADDING = 64  # Compilers widen a scalar load of constants up to its alignment.


def load_image(code_object: CodeObject) -> list[Region]:
    """Fresh regions, in which every variable has its initial value."""
    regions = []
    for segment in code_object.segments:
        data = np.zeros(segment.size + -(segment.address + segment.size) % _PADDING, np.uint8)
        data[: len(segment.data)] = np.frombuffer(segment.data, np.uint8)
        name = "the code object's " + ("variables" if segment.writable else "constants")
        regions.append(Region(name, IMAGE_ADDRESS + segment.address, data, segment.writable))
    for relocation in code_object.relocations:
        symbol = relocation.symbol
        if relocation.kind not in (_ABS64, _RELATIVE64):
            raise Unsupported(f"the simulator does not model relocations of type {relocation.kind}")
        if symbol and not symbol.defined:
            raise Unsupported(f"the code object needs {symbol.name}, which it does not define")
        value = IMAGE_ADDRESS + (symbol.address if symbol else 0) + relocation.addend
        place = IMAGE_ADDRESS + relocation.address
        region = next(region for region in regions if region.address <= place < region.end)
        region.data[place - region.address :][:8] = np.frombuffer(value.to_bytes(8, "little"), np.uint8)
    return regions
