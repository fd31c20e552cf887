"""Where EXEC is proved to be all ones, however it was narrowed and restored before.

A fact is a cover: a set of places whose masks together have every lane. `{exec}` means that EXEC is full; inside an
`if` it is `{exec, s0}`, and `s_or_b32 exec, exec, s0` turns that back. A wave64 mask is two masks of 32 lanes.
"""

import re
from collections.abc import Iterable

from regress.isa.disassembly import Instruction
from regress.isa.effects import EXEC, EXEC_REGISTERS
from regress.isa.graph import Graph, Point, Step, solve
from regress.isa.spills import Place, moves

Cover = frozenset[Place]
Covers = frozenset[Cover]

MAX_COVERS = 96  # The smallest are kept. Forgetting one can only make EXEC seem narrowed.
_LOGIC = re.compile(r"s_(and|or|xor|and_not1|andn2|or_not1|orn2|cselect)(_saveexec|_wrexec)?_b(32|64)$")
_ONES: Place = ("ones", 0)
_OTHER: Place = ("other", 0)
_ALWAYS = frozenset([_ONES])


class ExecMasks:
    def __init__(self, graph: Graph, wave_size: int) -> None:
        self.graph = graph
        self._halves = [(EXEC + half, 0) for half in range(wave_size // 32)]
        self._full = {frozenset([half]) for half in self._halves}
        self._narrowed: dict[int, list[bool]] = {}
        if any(step.effects.writes & EXEC_REGISTERS for block in graph.blocks for step in block.steps):
            solve(frozenset({_ALWAYS, *self._full}), self._leave, _join)

    def narrowed(self, point: Point) -> bool:
        """Whether EXEC may lack a lane before that step. The position may be one past the block's last."""
        return point[0] in self._narrowed and self._narrowed[point[0]][point[1]]

    def narrower(self, point: Point) -> Instruction | None:
        """The nearest instruction above it that writes EXEC."""
        for number in range(point[0], -1, -1):
            steps = self.graph.blocks[number].steps
            for instruction, effects in reversed(steps[: point[1]] if number == point[0] else steps):
                if effects.writes & EXEC_REGISTERS:
                    return instruction
        return None

    def _leave(self, number: int, covers: Covers) -> dict[int, Covers]:
        block = self.graph.blocks[number]
        flags = self._narrowed[number] = [not self._full <= covers]
        places, held = _places(covers)
        for step in block.steps:
            name, effects = step.instruction.opcode, step.effects
            touched = (effects.reads | effects.writes) & held
            if touched or name.startswith(("s_mov_b", "s_or", "s_cselect", "scratch_")):
                if (after := _transfer(step, covers, places)) is not covers:
                    covers = after
                    places, held = _places(covers)
            flags.append(not self._full <= covers if effects.writes & EXEC_REGISTERS else flags[-1])
        leaving = dict.fromkeys(block.successors, covers)
        name = block.last.instruction.opcode
        if name.startswith("s_cbranch_exec") and len(leaving) == 2:
            empty = block.successors[name.endswith("nz")]
            leaving[empty] = _minimal(cover.difference(self._halves) for cover in covers)
            if frozenset() in leaving[empty]:
                del leaving[empty]
        return leaving


def _places(covers: Covers) -> tuple[Cover, int]:
    places: Cover = frozenset().union(*covers)
    return places, sum({1 << holder for holder, _ in places if isinstance(holder, int)})


def _transfer(step: Step, covers: Covers, places: Cover) -> Covers:
    """Results first take names of their own, since the old value of a place may be a source too."""
    instruction = step.instruction
    copies, lost = moves(step, places)
    results: list[tuple[Place, str, Place, Place]] = [(to, "or", source, source) for to, source in copies]
    if instruction.opcode.startswith("s_mov_b"):
        results = [(_source(step, 0, half), "or", _source(step, 1, half), _OTHER) for half in _width(step)]
    elif logic := _LOGIC.match(instruction.opcode):
        for half in _width(step):
            to, first, mask = _source(step, 0, half), _source(step, 1, half), (EXEC + half, 0)
            if logic[2]:
                results.append((mask, logic[1], first, mask))
                results.append(
                    (to, "or", mask, mask) if logic[2] == "_saveexec" else (to, logic[1], first, mask)
                )
            else:
                results.append((to, logic[1], first, _source(step, 2, half)))
    results = [result for result in results if result[0] != _OTHER and places.intersection(result[2:])]
    if not results and places.isdisjoint(lost):
        return covers
    known = set(covers)
    names = {("new", index): to for index, (to, *_) in enumerate(results)}
    for name, (_, operation, first, second) in zip(names, results, strict=True):
        known |= _derive(known, name, operation, first, second)
    kept = (cover for cover in known if cover.isdisjoint(lost))
    return _minimal(frozenset(names.get(place, place) for place in cover) for cover in kept)  # type: ignore[arg-type]


def _width(step: Step) -> range:
    return range(2 if step.instruction.opcode.endswith("64") else 1)


def _source(step: Step, position: int, half: int) -> Place:
    if registers := step.effects.operands[position]:
        return registers.start + half, 0
    all_ones = step.instruction.operands[position].value in (-1, (1 << 32 * len(_width(step))) - 1)
    return _ONES if all_ones else _OTHER


def _derive(covers: set[Cover], result: Place, operation: str, first: Place, second: Place) -> set[Cover]:
    """A place in a cover may be replaced by any places that together include it."""
    with_first = [cover - {first} for cover in covers if first in cover]
    with_second = [cover - {second} for cover in covers if second in cover]
    if operation == "or":
        derived = [cover - {first, second} for cover in with_first + with_second]
    elif operation in ("and", "cselect"):
        derived = [one | other for one in with_first for other in with_second]
    elif operation in ("or_not1", "orn2"):
        derived = with_first
    else:  # What `and_not1` or `xor` takes from the first, the second has.
        derived = [cover | {second} for cover in with_first]
        if operation == "xor":
            derived += [cover | {first} for cover in with_second]
    return {cover | {result} for cover in derived if _OTHER not in cover and _ONES not in cover}


def _minimal(covers: Iterable[Cover]) -> Covers:
    kept: list[Cover] = []
    for cover in sorted(set(covers), key=len):
        if not any(smaller <= cover for smaller in kept):
            kept.append(cover)
    if len(kept) > MAX_COVERS:
        kept = sorted(kept, key=lambda cover: (len(cover), sorted(map(str, cover))))[:MAX_COVERS]
    return frozenset(kept)


def _join(old: Covers, new: Covers) -> Covers:
    """A cover of one side holds on both if it includes a cover of the other."""
    both = [cover for cover in old if any(other <= cover for other in new)]
    if len(both) == len(old):
        return old
    both += [cover for cover in new if any(other <= cover for other in old)]
    masks = {(EXEC, 0), (EXEC + 1, 0)}
    both += [one | other for one in old - new for other in new - old if one & other & masks]
    return _minimal(both)
