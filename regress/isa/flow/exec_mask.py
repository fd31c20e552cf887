"""Where EXEC is proved to be all ones, however it was narrowed and restored before.

A fact is a cover: a set of masks that together have every lane. `{exec}` means that EXEC is full; inside an `if` it
is `{exec, s0}`, and `s_or_b32 exec, exec, s0` turns that back. A wave64 mask is two masks of 32 lanes.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import count, islice, product
from typing import NamedTuple

from regress.isa.disassembly import Instruction
from regress.isa.flow.graph import Graph, Point, Step, solve
from regress.isa.flow.spills import Place, moves
from regress.isa.registers import EXEC, EXEC_REGISTERS

Mask = int  # A name for a value. Places that hold copies of it share the name.
Cover = frozenset[Mask]

MAX_COVERS = 64  # The smallest are kept. Forgetting one can only make EXEC seem narrowed.
_LOGIC = re.compile(r"s_(and|or|xor|and_not1|andn2|or_not1|orn2|cselect)(_saveexec|_wrexec)?_b(32|64)$")
_ON_MASKS = ("s_mov_b", "s_and", "s_or", "s_xor", "s_not", "s_cselect", "v_writelane", "scratch_")
_ONES: Mask = 0
_FULL = frozenset([_ONES])


class _Facts(NamedTuple):
    masks: dict[Place, Mask]
    covers: frozenset[Cover]  # Each has two masks or more: a cover of one is `_ONES` by name.


class ExecMasks:
    def __init__(self, graph: Graph, wave_size: int) -> None:
        self.graph = graph
        self._halves: list[Place] = [(EXEC + half, 0) for half in range(wave_size // 32)]
        self._narrowers: dict[int, list[Instruction | None]] = {}
        self._inherited: dict[int, Instruction] = {}
        if any(step.effects.writes & EXEC_REGISTERS for block in graph.blocks for step in block.steps):
            self._trusts_barriers = _is_unoptimised(graph)
            solve(_Facts(dict.fromkeys(self._halves, _ONES), frozenset()), self._leave, _join)

    def narrower(self, point: Point) -> Instruction | None:
        """What may have turned a lane off before that step, if anything. The position may be the block's length."""
        return self._narrowers[point[0]][point[1]] if point[0] in self._narrowers else None

    def narrowed(self, point: Point) -> bool:
        return point[0] in self._narrowers and self._narrowers[point[0]][point[1]] is not None

    def _leave(self, number: int, facts: _Facts) -> dict[int, _Facts]:
        block = self.graph.blocks[number]
        tracker = _MaskTracker(facts)
        narrower = self._inherited.get(number) if tracker.lacks_lanes(self._halves) else None
        narrowers = self._narrowers[number] = [narrower]
        for step in block.steps:
            instruction, effects = step
            if (effects.reads | effects.writes) & tracker.held or instruction.opcode.startswith(_ON_MASKS):
                tracker.execute(step)
                narrower = (narrower or instruction) if tracker.lacks_lanes(self._halves) else None
            narrowers.append(narrower)
        if narrower:
            self._inherited |= dict.fromkeys(block.successors, narrower)
        if self._trusts_barriers and block.last.effects.awaits == "workgroup":
            tracker.masks |= dict.fromkeys(self._halves, _ONES)
        leaving = dict.fromkeys(block.successors, _normalised(tracker.masks, tracker.covers))
        name = block.last.instruction.opcode
        if name.startswith("s_cbranch_exec") and len(leaving) == 2:
            when_empty = block.successors[1 if name.endswith("nz") else 0]
            empty = {tracker.masks.get(half) for half in self._halves}
            covers = {cover - empty for cover in tracker.covers}
            if _ONES in empty or frozenset() in covers:
                del leaving[when_empty]
            else:
                leaving[when_empty] = _normalised(tracker.masks, covers)
        return leaving


def _is_unoptimised(graph: Graph) -> bool:
    """At -O0 locals live behind flat pointers and masks in spills, so even a counted loop narrows EXEC.

    There a barrier is the only sign that a branch is uniform, since every work-item has to reach it.
    """
    own = graph.blocks[0].steps[0].instruction.function
    lines = [step.instruction.text for _, step in graph.steps() if step.instruction.function == own]
    return any(line.startswith("s_or_saveexec") and line.endswith(", -1") for line in lines) and any(
        "src_private_base" in line or "src_flat_scratch_base" in line for line in lines
    )


class _MaskTracker:
    """Updates the facts for each instruction of one block."""

    def __init__(self, facts: _Facts) -> None:
        self.masks, self.covers = dict(facts.masks), set(facts.covers)
        self.held = sum({1 << holder for holder, _ in self.masks if isinstance(holder, int)})
        self._opposites: dict[Mask, Mask] = {}
        self._fresh = count(max(self.masks.values(), default=_ONES) + 1)

    def lacks_lanes(self, halves: list[Place]) -> bool:
        return any(self.masks.get(half) != _ONES for half in halves)

    def execute(self, step: Step) -> None:
        name, operands = step.instruction.opcode, step.effects.operands
        halves = range(2 if name.endswith("64") else 1)
        results: dict[Place, Mask] = {}
        if name.startswith("s_mov_b"):
            results = {(to, 0): self._source(step, 1, half) for half, to in enumerate(operands[0])}
        elif name in ("s_not_b32", "s_not_b64"):
            results = {(to, 0): self._opposite(self._source(step, 1, half)) for half, to in enumerate(operands[0])}
        elif logic := _LOGIC.match(name):
            for half in halves:
                other = self._at((EXEC + half, 0)) if logic[2] else self._source(step, 2, half)
                result = self._combine(logic[1], self._source(step, 1, half), other)
                if operands[0]:
                    results[operands[0][half], 0] = other if logic[2] == "_saveexec" else result
                if logic[2]:
                    results[EXEC + half, 0] = result
        copies, lost = moves(step, self.masks)
        results = results or {to: self._at(source) for to, source in copies}
        for place in lost:
            self.masks.pop(place, None)
        for place, mask in results.items():
            self._set(place, mask)

    def _set(self, place: Place, mask: Mask) -> None:
        self.masks[place] = mask
        if isinstance(place[0], int):
            self.held |= 1 << place[0]

    def _at(self, place: Place) -> Mask:
        if place not in self.masks:
            self._set(place, next(self._fresh))
        return self.masks[place]

    def _source(self, step: Step, position: int, half: int) -> Mask:
        if registers := step.effects.operands[position]:
            return self._at((registers.start + half, 0))
        all_ones = (int(step.instruction.operands[position].value) >> (32 * half)) & 0xFFFF_FFFF == 0xFFFF_FFFF
        return _ONES if all_ones else next(self._fresh)

    def _opposite(self, mask: Mask) -> Mask:
        if mask not in self._opposites:
            opposite = self._combine("xor", _ONES, mask)
            self._opposites |= {mask: opposite, opposite: mask}
        return self._opposites[mask]

    def _combine(self, operation: str, first: Mask, second: Mask) -> Mask:
        """A mask in a cover may be replaced by any masks that together include it."""
        if len(self.covers) > MAX_COVERS:
            self.covers = _minimal(self.covers, {*self.masks.values(), first, second})
        if operation == "and" and _ONES in (first, second):
            return second if first == _ONES else first
        with_first, with_second = (
            [cover - {mask} for cover in (_FULL, *self.covers) if mask in cover] for mask in (first, second)
        )
        if operation == "or":
            rests = [cover - {first, second} for cover in with_first + with_second]
        elif operation in ("and", "cselect"):
            rests = [one | other for one in with_first for other in with_second]
        elif operation in ("or_not1", "orn2"):
            rests = with_first
        else:  # The lanes that `and_not1` or `xor` clears in one mask are set in the other.
            rests = [cover | {second} for cover in with_first]
            rests += [cover | {first} for cover in with_second if operation == "xor"]
        if frozenset() in rests:
            return _ONES
        result = next(self._fresh)
        self.covers |= {rest | {result} for rest in rests if _ONES not in rest}
        return result


def _minimal(covers: Iterable[Cover], held: set[Mask]) -> set[Cover]:
    kept: list[Cover] = []
    for cover in sorted({cover for cover in covers if cover <= held}, key=lambda each: (len(each), sorted(each))):
        if len(kept) < MAX_COVERS and not any(smaller <= cover for smaller in kept):
            kept.append(cover)
    return set(kept)


def _normalised(masks: dict[Place, Mask], covers: Iterable[Cover]) -> _Facts:
    """Names the masks in a fixed order, so that equal facts compare equal, and drops the masks with no facts."""
    covers = _minimal(covers, set(masks.values()))
    names = {mask: _ONES for cover in (_FULL, *covers) if len(cover) == 1 for mask in cover}
    known = set(names).union(*covers)
    seen: set[Mask] = set()
    for mask in masks.values():
        (known if mask in seen else seen).add(mask)
    fresh = count(_ONES + 1)
    renamed = {}
    for place in sorted(masks, key=str):
        if (mask := masks[place]) in known:
            renamed[place] = names[mask] if mask in names else names.setdefault(mask, next(fresh))
    return _Facts(renamed, frozenset(frozenset(names[mask] for mask in cover) for cover in covers if len(cover) > 1))


def _join(old: _Facts, new: _Facts) -> _Facts:
    """Each pair of names that meets in a place is a new mask. A cover holds if it includes one of each side."""
    if old == new:
        return old
    names = {(_ONES, _ONES): _ONES}
    masks: dict[Place, Mask] = {}
    for place in sorted(old.masks.keys() | new.masks.keys(), key=str):
        alone = -len(masks) - 1  # Where a side knows nothing of the place.
        masks[place] = names.setdefault((old.masks.get(place, alone), new.masks.get(place, alone)), len(names))
    covers = [
        frozenset(names[pair] for pair in pairs)
        for side, facts in enumerate((old, new))
        for pairs in _choices(names, side, facts)
        if any(cover <= {pair[1 - side] for pair in pairs} for cover in (_FULL, *(new, old)[side].covers))
    ]
    return _normalised(masks, (cover for cover in covers if _ONES not in cover))


def _choices(pairs: Iterable[tuple[Mask, Mask]], side: int, facts: _Facts) -> Iterable[tuple[tuple[Mask, Mask], ...]]:
    """Every way of writing one side's covers in the new masks."""
    successors = defaultdict(list)
    for pair in pairs:
        successors[pair[side]].append(pair)
    for cover in facts.covers:
        yield from islice(product(*(successors[mask] for mask in cover)), MAX_COVERS)
