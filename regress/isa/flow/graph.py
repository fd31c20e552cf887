"""A control-flow graph, its loops, and the solver that every dataflow analysis uses."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

from regress.isa.disassembly import Instruction
from regress.isa.effects import Effects

State = TypeVar("State")
Point = tuple[int, int]  # A block's number, and a position in it.


class Step(NamedTuple):
    instruction: Instruction
    effects: Effects

    def halves(self) -> "tuple[Step, ...]":
        """Both instructions of a VOPD pair, each with its own effects. Any other step is its only half."""
        if not self.instruction.dual:
            return (self,)
        first, second = self.effects.halves
        return Step(self.instruction, first), Step(self.instruction.dual, second)


def no_step(address: int) -> Step:
    """Fills a block that has no instruction."""
    return Step(Instruction(address, 0, "", "s_nop 0", "s_nop", "s_nop", (), {}), Effects(0, 0, (), ()))


class Block(NamedTuple):
    """A barrier's signal or wait ends a block. After a conditional branch, the taken side comes first."""

    steps: list[Step]
    successors: tuple[int, ...]
    label: int = 0  # The graph renumbers its blocks. This is for whoever builds one, to know them again.

    @property
    def last(self) -> Step:
        return self.steps[-1]


class Graph:
    """Block 0 is the entry. Each loop is a run of blocks, and only a loop's back edges lead to lower numbers."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        order, self.loops = _nested_order([block.successors for block in blocks])
        number = {old: new for new, old in enumerate(order)}
        self.blocks = [
            blocks[old]._replace(successors=tuple(number[after] for after in blocks[old].successors)) for old in order
        ]

    def __getitem__(self, point: Point) -> Step:
        return self.blocks[point[0]].steps[point[1]]

    def end_of(self, number: int) -> Point:
        return number, len(self.blocks[number].steps) - 1

    def steps(self) -> Iterator[tuple[Point, Step]]:
        for number, block in enumerate(self.blocks):
            for position, step in enumerate(block.steps):
                yield (number, position), step

    @cached_property
    def predecessors(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.blocks]
        for number, block in enumerate(self.blocks):
            for after in dict.fromkeys(block.successors):
                found[after].append(number)
        return found

    def branches_taken(self, route: Sequence[int]) -> list[Instruction]:
        """The instructions that jump, on the way through those blocks."""
        pairs = ((self.blocks[one].last.instruction, self.blocks[other].steps[0]) for one, other in pairwise(route))
        return [last for last, first in pairs if first.instruction.address != last.address + last.size]

    def loops_around(self, number: int) -> tuple[range, ...]:
        """Outermost first."""
        return self._loops_around.get(number, ())

    def last_block_reaching(self, number: int) -> int:
        """No block with a higher number has a path to that one."""
        return loops[0][-1] if (loops := self.loops_around(number)) else number

    @cached_property
    def _loops_around(self) -> dict[int, tuple[range, ...]]:
        around: dict[int, tuple[range, ...]] = {}
        for loop in self.loops:
            around |= dict.fromkeys(loop, (*around.get(loop.start, ()), loop))
        return around

    @cached_property
    def memory_steps(self) -> list[list[tuple[Point, Effects]]]:
        """For each block, its memory operations and its waits. Most passes need no others."""
        return [
            [((number, at), effects) for at, (_, effects) in enumerate(block.steps) if effects.slots or effects.waits]
            for number, block in enumerate(self.blocks)
        ]


def solve(
    entry: State,
    leave: Callable[[int, State], Mapping[int, State]],
    join: Callable[[State, State], State],
) -> dict[int, State]:
    """The state at the start of each block that is reached. `leave` gives the state for each successor."""
    states = {0: entry}
    queue, queued = [0], {0}
    while queue:
        number = heapq.heappop(queue)  # Lowest first, so that a loop converges before the code after it.
        queued.remove(number)
        for after, state in leave(number, states[number]).items():
            if after in states and (state := join(states[after], state)) == states[after]:
                continue
            states[after] = state
            if after not in queued:
                queued.add(after)
                heapq.heappush(queue, after)
    return states


def _nested_order(successors: list[tuple[int, ...]]) -> tuple[list[int], list[range]]:
    """Bourdoncle's weak topological order: a loop is its head, then the order of the rest of it."""
    order: list[int] = []
    loops = []
    work = _components([0], set(range(len(successors))), successors)
    while work:
        head, *body = work.pop()
        if body or head in successors[head]:
            loops.append(range(len(order), len(order) + len(body) + 1))
            work += _components(successors[head], set(body), successors)
        order.append(head)
    return order, loops


def _components(roots: Sequence[int], unseen: set[int], successors: list[tuple[int, ...]]) -> list[list[int]]:
    """The strongly connected components among `unseen`, last first, by Gabow's path-based search."""
    found = []
    stack: list[int] = []
    bounds: list[int] = []
    depth: dict[int, int] = {}
    path = [(-1, iter(roots))]
    while path:
        node, rest = path[-1]
        after = next(rest, None)
        if after is None:
            path.pop()
            if path and bounds[-1] == depth[node]:
                found.append(stack[bounds.pop() :])
                del stack[depth[node] :]
                for member in found[-1]:
                    del depth[member]
        elif after in unseen:
            unseen.remove(after)
            depth[after] = len(stack)
            bounds.append(len(stack))
            stack.append(after)
            path.append((after, iter(successors[after])))
        elif after in depth:
            while bounds[-1] > depth[after]:
                bounds.pop()
    return found
