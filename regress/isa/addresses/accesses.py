"""The LDS accesses of one pass over a kernel, and which of them overlap. A set of accesses is an integer."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from regress.isa.addresses.footprints import (
    Footprint,
    descriptor_field,
    footprint,
    has_known_tile,
    lane_bytes,
    overlap,
    workgroup_of,
)
from regress.isa.addresses.machine import complement
from regress.isa.addresses.pairs import Overlap
from regress.isa.addresses.paths import AddressContext, Paths, StateBeforeAccess
from regress.isa.effects import Lds
from regress.isa.flow.graph import Block, Graph, Point, Step, no_step
from regress.isa.registers import bits_in

MAX_COMPARISONS = 500_000  # After so many, any further pair may overlap. That keeps the analysis linear.
_MULTICAST_MASK, _SIGNALS_BARRIER = (0, 16), (18, 1)  # Fields in a tensor descriptor's control word.


class Access(NamedTuple):
    """Instructions that do the same to the same bytes are one access."""

    use: Lds
    footprint: Footprint
    flat: bool
    multicast: bool


class Accesses:
    """`graph` has the copies of the blocks that `paths` made, with only the steps that bear on memory."""

    def __init__(self, code: AddressContext, paths: Paths) -> None:
        self.code = code
        self.all: list[Access] = []
        self.at: dict[Point, int] = {}  # The number in `all` of the access at each point.
        self.examples: list[Point] = []  # A point for each of `all`.
        self.has_barrier_object = False
        self.tensor_multicasts: dict[Point, bool] = {}  # The loads that may have a mask, and whether they surely do.
        self.inexact: set[Point] = set()
        self.unsized: set[Point] = set()
        self._numbers: dict[Access, int] = {}
        self._block_copies = paths.copies
        self._compared: dict[tuple[int, bool], list[int]] = {}
        self._comparisons = 0
        kept = {copy.block: self._positions(copy.block) for copy in paths.copies[1:]}
        steps = {number: [code.graph[number, at] for at in positions] for number, positions in kept.items()}
        steps[-1] = [no_step(code.graph[0, 0].instruction.address)]
        self._kept = kept
        self.graph = Graph([Block(steps[copy.block], copy.successors, n) for n, copy in enumerate(paths.copies)])
        group = workgroup_of(code.kernel)
        for number, block in enumerate(self.graph.blocks):
            copy = paths.copies[block.label]
            for position, step in enumerate(block.steps):
                if step.effects.lds and (moment := copy.moments.get(kept[copy.block][position])):
                    self._add((number, position), step, footprint(step, moment, group), moment)
        self.writes = self._where(lambda access: Lds.WRITE in access.use)
        self.copies = self._where(lambda access: Lds.COPY in access.use)
        self.flat = self._where(lambda access: access.flat)
        self.multicasts = self._where(lambda access: access.multicast)
        self.atomics = self._where(lambda access: access.use == Lds.READ | Lds.WRITE)

    def _where(self, test: Callable[[Access], bool]) -> int:
        return sum(1 << number for number, access in enumerate(self.all) if test(access))

    def _positions(self, number: int) -> list[int]:
        last = len(self.code.graph.blocks[number].steps) - 1
        return sorted({0, last, *(position for (_, position), _ in self.code.graph.memory_steps[number])})

    def _add(self, point: Point, step: Step, where: Footprint, moment: StateBeforeAccess) -> None:
        name = step.instruction.opcode
        multicast = name.startswith("cluster_")
        if name.startswith("tensor_"):
            mask = descriptor_field(moment.descriptor[1], *_MULTICAST_MASK)
            if multicast := Lds.WRITE in step.effects.lds and mask.number != 0:
                place = self.original(point)
                self.tensor_multicasts[place] = self.tensor_multicasts.get(place) or bool(mask.low.any())
            self.has_barrier_object |= bool(descriptor_field(moment.descriptor[1], *_SIGNALS_BARRIER).low.any())
            if not has_known_tile(step, moment, workgroup_of(self.code.kernel)):
                self.unsized.add(self.original(point))
        if not moment.anywhere.exact:
            self.inexact.add(self.original(point))
        access = Access(step.effects.lds, where, name.startswith("flat_"), multicast)
        self.at[point] = self._numbers.setdefault(access, len(self.all))
        if self.at[point] == len(self.all):
            self.all.append(access)
            self.examples.append(point)

    def original(self, point: Point) -> Point:
        """The same instruction in the kernel's own graph."""
        number = self._block_copies[self.graph.blocks[point[0]].label].block
        return number, self._kept[number][point[1]]

    def forks(self) -> Iterator[int]:
        return (number for number, block in enumerate(self.graph.blocks) if self._block_copies[block.label].forks)

    def in_detour(self, number: int) -> bool:
        """Whether the block is in a detour or begins one, so that the waves that part there soon meet again."""
        copy = self._block_copies[self.graph.blocks[number].label]
        return copy.block in self.code.detour_starts or (copy.fork is not None and copy.block in self.code.in_detours)

    @cached_property
    def in_blocks(self) -> list[int]:
        found = [0] * len(self.graph.blocks)
        for (number, _), access in self.at.items():
            found[number] |= 1 << access
        return found

    def point_of(self, chosen: int, blocks: Iterable[int]) -> Point:
        """The first point in those blocks that has one of the accesses."""
        number = next(number for number in blocks if self.in_blocks[number] & chosen)
        points = (point for point, _ in self.graph.memory_steps[number] if point in self.at)
        return next(point for point in points if (chosen >> self.at[point]) & 1)

    def in_other_lanes(self, one: Point, other: Point) -> bool:
        """Whether each lane has bytes of its own, and makes at most one of the two accesses to them.

        Triton fills with a store just the lanes that it masks out of a copy.
        """
        ours, theirs = self._moment(one), self._moment(other)
        if not all(word.uniform for word in ours.users) or complement(ours.users) != theirs.users:
            return False
        group = workgroup_of(self.code.kernel)
        bytes_by_lane = [lane_bytes(self.graph[point], self._moment(point), group) for point in (one, other)]
        return bytes_by_lane[0] is not None and bytes_by_lane[0] == bytes_by_lane[1]

    def _moment(self, point: Point) -> StateBeforeAccess:
        return self._block_copies[self.graph.blocks[point[0]].label].moments[self.original(point)[1]]

    def rivals(self, access: int) -> int:
        """Those that need an order with it, if they overlap. Two atomics need none."""
        if not (self.writes >> access) & 1:
            return self.writes
        return ~self.atomics if (self.atomics >> access) & 1 else -1

    def worst_overlap(self, access: int, among: int, same_wave: bool) -> tuple[Overlap, int]:
        """The surest overlap of the access with any of those, and the ones that have it."""
        levels = self._compared.setdefault((access, same_wave), [0] * len(Overlap))
        if fresh := among & ~(levels[0] | levels[1] | levels[2] | levels[3]):
            self._comparisons += fresh.bit_count()
            if self._comparisons > MAX_COMPARISONS:
                return Overlap.UNKNOWN, among
            ours = self.all[access].footprint
            for other in bits_in(fresh):
                levels[overlap(ours, self.all[other].footprint, same_wave)] |= 1 << other
        for level in (Overlap.SURE, Overlap.IF_ACTIVE, Overlap.UNKNOWN):
            if levels[level] & among:
                return level, levels[level] & among
        return Overlap.NONE, 0
