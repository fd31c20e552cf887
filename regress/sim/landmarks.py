"""What a kernel's loops tell the simulator: the places that a pass should have covered, and its polling loads."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from regress.isa.counters import returns_value
from regress.isa.disassembly import Instruction
from regress.isa.effects import effects_of
from regress.isa.registers import EXEC_REGISTERS

ARCH = "gfx1250"

_REACHED, _BRANCHED, _FELL_THROUGH = 1, 2, 4  # As `Line::covered` has them.
_LONGEST_POLLING_LOOP = 48  # Instructions.
_NEARBY = 24  # How far before its loop the compiler puts a first load, in instructions.

_LOAD = re.compile(r"(ds|flat|global|buffer|s|s_buffer)_load_(?!async|tr)")
_COPY = re.compile(r"\w+_(to|from)_lds")
_STORE_OR_BARRIER = re.compile(r"(?!scratch|ds_storexchg|ds_cmpstore)\w+_store|s_barrier|tensor_|\w+_to_lds")
_COMPARE_AND_SWAP = re.compile(r"ds_cmpstore|\w+_cmpswap")
_ENDS_PATH = ("s_branch", "s_endpgm", "s_set_pc_i64", "s_add_pc_i64", "s_code_end")


class Landmark(NamedTuple):
    address: int
    needed: int
    kind: str


def landmarks_of(instructions: Sequence[Instruction], entry: int, polls: set[int]) -> list[Landmark]:
    """The barriers, copies and loop back edges of one function. A polling loop need not go round."""
    found = [Landmark(each.address, _REACHED, "barrier") for each in instructions if each.opcode == "s_barrier_wait"]
    found += [Landmark(each.address, _REACHED, "copy") for each in instructions if _COPY.match(each.opcode)]
    graph = _Graph(instructions)
    for latch, header in graph.back_edges([entry]):
        if any(each.address in polls for each in graph.short_loop(latch, header)):
            continue
        last = graph.instructions[latch]
        needed = _BRANCHED if last.target == header else _FELL_THROUGH if "branch" in last.opcode else _REACHED
        found.append(Landmark(latch, needed, "loop"))
    return sorted(found)


def can_acquire(instruction: Instruction) -> bool:
    """Whether it is an atomic that returns a value, or a load that goes past the workgroup's cache."""
    name = instruction.opcode
    if "_atomic_" in name and returns_value(instruction):
        return True
    return (name.startswith("ds_") and "_rtn_" in name) or ("scope" in instruction.modifiers and "_load" in name)


def polling_loads(instructions: Sequence[Instruction]) -> set[int]:
    """The addresses of the loads that are meant to race: they wait for a flag, or start a compare-and-swap loop.

    Within a workgroup an atomic load is the same instruction as any other. But a compiler moves any other out of a
    loop that stores nothing, unless its address changes.
    """
    graph = _Graph(instructions)
    found: set[int] = set()
    for latch, header in graph.back_edges(each.address for each in instructions):
        body = graph.short_loop(latch, header)
        if any(_STORE_OR_BARRIER.match(each.opcode) for each in body):
            continue
        polls = list(_invariant_loads(body))
        swaps = any(_COMPARE_AND_SWAP.match(each.opcode) for each in body)
        peeled = [
            each
            for each in graph.before(header, body)
            if _LOAD.match(each.opcode) and any(_loads_alike(each, poll) for poll in polls)
        ]
        if swaps:
            peeled += islice((each for each in graph.before(header, body) if _is_vector_load(each)), 1)
        found.update(each.address for each in (*polls, *peeled))
    return found


def _is_vector_load(instruction: Instruction) -> bool:
    return bool(_LOAD.match(instruction.opcode)) and not instruction.opcode.startswith("s_")


def _loads_alike(one: Instruction, other: Instruction) -> bool:
    return (one.opcode, one.modifiers) == (other.opcode, other.modifiers)


def _invariant_loads(body: Sequence[Instruction]) -> Iterator[Instruction]:
    effects = [effects_of(each, ARCH, 32) for each in body]
    varying = 0
    for effect in effects:
        varying |= effect.writes & ~EXEC_REGISTERS
    for instruction, effect in zip(body, effects, strict=True):
        is_invariant = not effect.reads & varying
        if is_invariant and _LOAD.match(instruction.opcode):
            yield instruction
        if is_invariant and not effect.slots and "readfirstlane" not in instruction.opcode:
            varying &= ~effect.writes
        else:
            varying |= effect.writes & ~EXEC_REGISTERS


class _Graph:
    """Control flow between instructions, by their addresses. A call is taken to return."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self.instructions = {each.address: each for each in instructions}
        self._successors: dict[int, list[int]] = {}
        self._predecessors: dict[int, list[int]] = {address: [] for address in self.instructions}
        for each in instructions:
            following = [] if each.opcode in _ENDS_PATH else [each.address + each.size]
            if each.target is not None and "branch" in each.opcode:
                following.append(each.target)
            self._successors[each.address] = [address for address in following if address in self.instructions]
            for address in self._successors[each.address]:
                self._predecessors[address].append(each.address)

    def back_edges(self, roots: Iterable[int]) -> Iterator[tuple[int, int]]:
        """The latch and the header of each edge that closes a loop in a depth-first search."""
        on_path: dict[int, bool] = {}
        for root in roots:
            if root in on_path or root not in self.instructions:
                continue
            on_path[root] = True
            path = [(root, iter(self._successors[root]))]
            while path:
                address, successors = path[-1]
                following = next(successors, None)
                if following is None:
                    on_path[path.pop()[0]] = False
                elif following not in on_path:
                    on_path[following] = True
                    path.append((following, iter(self._successors[following])))
                elif on_path[following]:
                    yield address, following

    def short_loop(self, latch: int, header: int) -> list[Instruction]:
        """The loop's instructions from its header on, or none if it is too long to be polling."""
        body, waiting = {header}, [latch]
        while waiting:
            if len(body) > _LONGEST_POLLING_LOOP:
                return []
            if (address := waiting.pop()) not in body:
                body.add(address)
                waiting += self._predecessors[address]
        return [self.instructions[address] for address in sorted(body, key=lambda address: (address < header, address))]

    def before(self, header: int, body: Sequence[Instruction]) -> Iterator[Instruction]:
        """The instructions that lead into a loop, nearest first, back to a store or a barrier."""
        seen = {each.address for each in body}
        for _ in range(_NEARBY if body else 0):
            entries = [address for address in self._predecessors[header] if address not in seen]
            if not entries or _STORE_OR_BARRIER.match(self.instructions[entries[-1]].opcode):
                return
            header = entries[-1]
            seen.add(header)
            yield self.instructions[header]
