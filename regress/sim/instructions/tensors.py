"""Tensor loads and stores.

One moves a whole tile between global memory and LDS, once for the wave and whatever EXEC is. Its descriptor
is in two or four groups of SGPRs.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from regress.sim.decoding import Builder, Decoding, Step
from regress.sim.faults import Crash
from regress.sim.memory import Access, Array
from regress.sim.pending import issue
from regress.sim.wave import Wave

Field = tuple[int, int, int]  # The group, the first bit and the number of bits.

_COUNT: Field = (0, 0, 2)  # 0 moves nothing.
_LDS_ADDRESS: Field = (0, 32, 32)
_GLOBAL_ADDRESS: Field = (0, 64, 57)
_LOG_ELEMENT_BYTES: Field = (1, 16, 2)
_PADDED: Field = (1, 20, 1)
_PAD_INTERVAL: Field = (1, 22, 3)
_PAD_AMOUNT: Field = (1, 25, 7)

# By dimension. The first is contiguous, and so has no stride.
_TILE: tuple[Field, ...] = ((1, 112, 16), (1, 128, 16), (1, 144, 16), (2, 112, 16), (3, 80, 16))
_EXTENTS: tuple[Field, ...] = ((1, 48, 32), (1, 80, 32), (2, 0, 32), (2, 32, 32), (3, 48, 32))
_STRIDES: tuple[Field, ...] = ((1, 160, 48), (1, 208, 48), (2, 64, 48), (3, 0, 48))

_NOT_MODELLED: dict[str, Field] = {
    "a count above 1": (0, 1, 1),
    "the gather mode": (0, 31, 1),
    "a multicast": (1, 0, 16),
    "an arrival at an LDS barrier": (1, 18, 1),
    "the iterate mode": (1, 19, 1),
}


@dataclass(frozen=True)
class _Descriptor:
    groups: list[int]

    def __getitem__(self, field: Field) -> int:
        group, first, count = field
        return self.groups[group] >> first & (1 << count) - 1 if group < len(self.groups) else 0

    @property
    def element_bytes(self) -> int:
        return 1 << self[_LOG_ELEMENT_BYTES]

    @property
    def elements(self) -> int:
        """A size of 0 marks a dimension that is not used."""
        return math.prod(self[size] or 1 for size in _TILE)

    def lds_addresses(self, stores: bool) -> Array:
        """A store ignores padding. Triton relies on that: it leaves the bit set, and widens the tile."""
        offsets = np.arange(self.elements) * self.element_bytes
        if self[_PADDED] and not stores:
            offsets += offsets // (8 << self[_PAD_INTERVAL]) * 4 * (self[_PAD_AMOUNT] + 1)
        return offsets + self[_LDS_ADDRESS]

    def global_addresses(self) -> tuple[Array, Array]:
        """Those of the tile's elements, in the order of LDS, and which of them are inside the tensor."""
        offsets, inside = np.zeros(1, np.int64), np.ones(1, bool)
        for size, extent, stride in zip(_TILE, _EXTENTS, (1, *(self[each] for each in _STRIDES)), strict=True):
            if self[size]:
                steps = np.arange(self[size])[:, None]
                offsets, inside = (
                    (steps * stride + offsets).ravel(),
                    ((steps < self[extent]) & inside).ravel(),
                )
        return offsets * self.element_bytes + self[_GLOBAL_ADDRESS], inside


def _check(op: Decoding, descriptor: _Descriptor, lds_bytes: int) -> None:
    for feature, field in _NOT_MODELLED.items():
        if descriptor[field]:
            raise op.unsupported(feature)
    if not descriptor[_TILE[0]]:
        raise op.unsupported("an empty tile")
    tile_bytes = descriptor.elements * descriptor.element_bytes
    if tile_bytes > lds_bytes:
        raise Crash(f"a tile larger than the workgroup's LDS\n{tile_bytes} bytes, where it has {lds_bytes}")


def _load(source: Access, target: Access, inside: Array) -> None:
    tile = np.zeros((len(inside), target.size), np.uint8)
    tile[inside] = source.read()
    target.write(tile)


def _store(source: Access, target: Access) -> None:
    target.write(source.read())


def _move(stores: bool, op: Decoding) -> Step:
    groups = [op.scalar(position) for position in range(len(op.operands))]

    def step(wave: Wave) -> None:
        descriptor = _Descriptor([group(wave) for group in groups])
        if not descriptor[_COUNT]:
            issue(wave, op, None)
            return
        _check(op, descriptor, wave.lds.size)
        size, (addresses, inside) = descriptor.element_bytes, descriptor.global_addresses()
        tensor = wave.memory.locate(addresses[inside], size, writes=stores)
        places = descriptor.lds_addresses(stores)
        tile = wave.lds.locate(places[inside] if stores else places, size, writes=not stores)
        effect = partial(_store, tile, tensor) if stores else partial(_load, tensor, tile, inside)
        issue(wave, op, effect, tensor, tile)

    return step


INSTRUCTIONS: dict[str, Builder] = {
    "tensor_load_to_lds": partial(_move, False),
    "tensor_store_from_lds": partial(_move, True),
}
