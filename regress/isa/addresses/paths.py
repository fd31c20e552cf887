"""Follows the values behind LDS addresses along a kernel's paths.

Without a plan, each block has one state, in which all paths are joined. With one, paths that differ in what they know
are kept apart: the result is a graph with a copy of a block for each turn of a ring, and with only the edges that can
be taken. All the waves of a workgroup follow the same copies, except after one of the `forks`.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from copy import copy as shallow_copy
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from regress.isa.addresses import ranges as r
from regress.isa.addresses import values as v
from regress.isa.addresses.algebra import Algebra, Purpose
from regress.isa.addresses.facts import Facts
from regress.isa.addresses.hidden_arguments import block_size_loads
from regress.isa.addresses.loops import Loops, Plan, State
from regress.isa.addresses.machine import Machine, Mask, Registers, entry_values
from regress.isa.addresses.ranges import Range
from regress.isa.addresses.slicing import Slice, address_registers
from regress.isa.addresses.values import LOOP_HEAD, Infeasible, Site, Symbol, Value
from regress.isa.code_object import KernelCode
from regress.isa.flow.divergence import Divergence
from regress.isa.flow.exec_mask import ExecMasks
from regress.isa.flow.graph import Graph
from regress.isa.registers import EXEC, SCC, SGPR, VCC, bits_in

VISITS_BEFORE_WIDENING = 2
MAX_COPIES = 400  # Of one block. Further paths share one more.

Remainders = tuple[tuple[Site, tuple[int, int]], ...]


class TooLarge(Exception):
    """The pass would take more steps than it may."""


class StateBeforeAccess(NamedTuple):
    """Just before an LDS or matrix instruction."""

    address: Value
    anywhere: Range  # The address, with its unknowns forgotten.
    descriptor: tuple[Range, ...]  # The rest of its `address_registers`.
    active: Range  # 1 in the lanes that execute it, and 0 or 1 where that is not known.
    waves: Range  # The same, for whole waves.
    users: Mask  # It has every lane that touches LDS.


@dataclass(slots=True)
class Copy:
    """One block, on the paths that share a state there."""

    block: int
    state: State
    remainders: Remainders
    fork: int | None  # In a detour, the copy whose branch began it.
    visits: int = 0
    successors: tuple[int, ...] = ()
    forks: bool = False
    moments: dict[int, StateBeforeAccess] = field(default_factory=dict)  # By position.


class AddressContext:
    """What all passes over a kernel share."""

    def __init__(self, graph: Graph, masks: ExecMasks, kernel: KernelCode, divergence: Divergence) -> None:
        self.graph, self.masks, self.kernel, self.divergence = graph, masks, kernel, divergence
        self.slice = Slice(graph, masks, divergence.relevant)
        depends_on_ids = self.slice.live[0].address & 1
        self.needs_block_shape = bool(depends_on_ids) and 0 not in entry_values(kernel)
        self.loops = {loop.start: loop for loop in graph.loops}
        # The state of a loop's head is its own, so a detour that ends at one cannot be joined there by force.
        detours = {
            at: detour
            for at, detour in divergence.detours.items()
            if detour.end not in self.loops and at not in detour.blocks
        }
        self.known_loads = block_size_loads(graph, kernel, kernel.required_block) if kernel.required_block else {}
        self.in_detours = {block for detour in detours.values() for block in detour.blocks}
        self.detour_starts = detours.keys() - self.in_detours

    def resized(self, block: int, fills_block: bool) -> "AddressContext":
        """For workgroups of up to that many work-items, or with `fills_block`, for those of just that many."""
        other = shallow_copy(self)
        if block < self.kernel.max_block:
            other.kernel = replace(self.kernel, max_block=block, block_is_inferred=True)
        if fills_block:
            other.known_loads = block_size_loads(self.graph, self.kernel, (block, 1, 1))
        return other

    def mentions(self, *names: str) -> bool:
        return any(name in step.instruction.text for _, step in self.graph.steps() for name in names)


class Paths:
    def __init__(self, code: AddressContext, plan: Plan | None = None, max_steps: float = float("inf")) -> None:
        self.copies: list[Copy] = []
        self.steps = 0  # The work done.
        self.lessons = Plan()
        self._code, self._plan = code, plan
        self._algebra = Algebra()
        self._loops = Loops(self._algebra, plan or Plan(), self.lessons)
        self._numbers: dict[Hashable, int] = {}
        self._counts: Counter[Hashable] = Counter()
        self._queue: list[tuple[int, int]] = []
        self._queued: set[int] = set()
        self._splits: dict[int, list[Remainders]] = defaultdict(list)
        for site, divisor in plan.cases.items() if plan else ():
            if site.position != LOOP_HEAD:
                self._splits[site.block].append(tuple((site, (divisor, each)) for each in range(divisor)))
        # The first copy only leads to those of the entry, of which there may be several.
        entry = State(self._entry_values(), {}, Facts({}), r.constant(1), {})
        self.copies.append(Copy(-1, entry, (), None))
        self.copies[0].successors = self._arrive(0, 0, entry)
        while self._queue:
            _, number = heapq.heappop(self._queue)
            self._queued.remove(number)
            self._evaluate(number)
            if self.steps > max_steps:
                raise TooLarge
        self.lessons.cases = self._algebra.requests()

    def _entry_values(self) -> Registers:
        values = entry_values(self._code.kernel)
        for register in bits_in(self._code.slice.live[0].branch):
            if SGPR <= register <= SCC and register not in values:  # Workgroup ids and preloaded arguments.
                values[register] = self._algebra.leaf("input", Site(-1, 0, register), False, False)
        return values

    def _evaluate(self, number: int) -> None:
        copy, algebra = self.copies[number], self._algebra
        algebra.facts, algebra.remainders = copy.state.facts, dict(copy.remainders)
        machine = Machine(algebra, copy.state.values, copy.state.masked, self._code.kernel.wave_size)
        self.steps += 8 + len(self._code.slice.tasks[copy.block])
        try:
            copy.moments = self._run_block(copy, machine)
            sides = list(self._sides(copy, machine))
        except Infeasible:
            copy.moments, sides = {}, []
        successors: list[int] = []
        for after, state in sides:
            with suppress(Infeasible):
                successors += self._arrive(number, after, state)
        copy.successors = tuple(dict.fromkeys(successors))
        copy.forks = len(sides) > 1 and copy.block in self._code.divergence.branches

    def _run_block(self, copy: Copy, machine: Machine) -> dict[int, StateBeforeAccess]:
        code, algebra, number = self._code, self._algebra, copy.block
        steps, in_loop = code.graph.blocks[number].steps, bool(code.graph.loops_around(number))
        waves = r.minimum(copy.state.waves, r.EITHER) if copy.state.unsure else copy.state.waves
        moments = {}
        for position, narrowed, watched, results, purpose in code.slice.tasks[number]:
            machine.set_narrowed(narrowed)
            if watched:
                registers = address_registers(steps[position]) or [-1]
                address, *rest = map(machine.read, registers)
                descriptor, users = tuple(map(machine.range_of, rest)), machine.users_of(registers[0])
                moments[position] = StateBeforeAccess(
                    address, machine.range_of(address), descriptor, machine.active(), waves, users
                )
                for symbol, _ in address.terms:
                    if symbol.operation == "turns":
                        self.lessons.counted.add(symbol.block)
            if results or not watched:
                algebra.start((number, position), purpose)
                make_input = partial(algebra.input, (number, position) in code.divergence.varying, in_loop)
                machine.execute(steps[position], results, None if purpose is Purpose.DESCRIPTOR else make_input)
                if loaded := code.known_loads.get((number, position)):
                    machine.values |= {register: v.number(value) for register, value in loaded.items()}
        machine.set_narrowed(code.masks.narrowed((number, len(steps))))
        algebra.start(None, Purpose.BRANCH)
        return moments

    def _sides(self, copy: Copy, machine: Machine) -> Iterator[tuple[int, State]]:
        """The successors that some wave may take, each with the state on the way there."""
        code, block = self._code, self._code.graph.blocks[copy.block]
        state = copy.state._replace(values=machine.values, masked=machine.masked)
        name, relevant = block.last.instruction.opcode, code.divergence.relevant
        if not name.startswith(("s_cbranch_scc", "s_cbranch_vcc", "s_cbranch_exec")) or len({*block.successors}) < 2:
            yield from ((after, state) for after in block.successors if after in relevant)
            return
        if relevant.isdisjoint(block.successors):
            return
        truth = machine.is_nonzero(SCC if "scc" in name else VCC if "vcc" in name else EXEC)
        nonzero = r.minimum(machine.range_of(truth), r.constant(1))
        if not nonzero.exact:
            state = self._undecided(copy.block, state)
        taken_if_nonzero = name.endswith(("1", "nz"))
        for after, if_nonzero in zip(block.successors, (taken_if_nonzero, not taken_if_nonzero), strict=True):
            side = nonzero if if_nonzero else r.subtract(r.constant(1), nonzero)
            waves = r.minimum(state.waves, Range(side.high)) if side.low.size > 1 or side.number == 0 else state.waves
            if after in relevant and waves.low.any():
                with suppress(Infeasible):
                    leaving = self._live_at(after, state)._replace(waves=waves)
                    learns = self._plan and copy.block not in code.detour_starts  # A detour's sides are soon joined.
                    yield after, self._assuming(leaving, truth, if_nonzero) if learns else leaving

    def _undecided(self, number: int, state: State) -> State:
        successors = self._code.graph.blocks[number].successors
        loops = self._code.graph.loops_around(number)
        exits = [loop.start for loop in loops if loop.start in state.turns and not all(at in loop for at in successors)]
        turns = state.turns | {head: state.turns[head]._replace(may_have_left=True) for head in exits}
        return state._replace(turns=turns, unsure=state.unsure or number in self._code.divergence.branches)

    def _assuming(self, state: State, truth: Value, nonzero: bool) -> State:
        if not truth.uniform or not truth.terms:
            return state
        self._algebra.facts = facts = state.facts.assuming(truth, nonzero)
        done: dict[Symbol, Value] = {}
        values = {
            at: self._algebra.resolved(value, done) if value.terms else value for at, value in state.values.items()
        }
        return state._replace(values=values, facts=facts)

    def _live_at(self, number: int, state: State) -> State:
        live = self._code.slice.live[number].descriptor
        values = {register: value for register, value in state.values.items() if (live >> register) & 1}
        masked = {register: value for register, value in state.masked.items() if register in values}
        return state._replace(values=values, masked=masked)

    def _arrive(self, origin: int, number: int, state: State) -> tuple[int, ...]:
        """The copies of block `number` that follow the copy `origin`."""
        code, before = self._code, self.copies[origin]
        state = self._live_at(number, state)
        if state.unsure and number not in code.divergence.controlled:
            state = state._replace(unsure=False)
        fork = (
            origin if before.block in code.detour_starts else before.fork if before.block in code.in_detours else None
        )
        loop = code.loops.get(number)
        repeats = loop is not None and before.block in loop
        if repeats:
            state = state._replace(values={at: _without_users(value) for at, value in state.values.items()})
        label: Hashable = None
        if self._plan is None or fork is not None or self._counts[number] >= MAX_COPIES:
            label = fork if self._plan else None
            state = self._loops.forget(loop, state) if loop and repeats else state
        else:
            state, label = self._labelled(origin, number, state)
        cases = product(*self._splits[number]) if number in self._splits else [()]
        return tuple(self._join_copy(number, label, remainders, state, fork) for remainders in cases)

    def _labelled(self, origin: int, number: int, state: State) -> tuple[State, Hashable]:
        """Paths with equal labels share a copy."""
        code = self._code
        followed = code.slice.live[number].branch
        if state.turns:
            around = [loop.start for loop in code.graph.loops_around(number)]
            state = state._replace(turns={head: turn for head, turn in state.turns.items() if head in around})
        if (loop := code.loops.get(number)) and self.copies[origin].block in loop:
            state = self._loops.repeat(
                loop, state, followed & ~code.slice.cycling(loop), number in code.divergence.controlled
            )
            if state.turns[number].tired:
                return self._loops.forget(loop, state), ("tired", state.turns[number].entry)
        elif loop:
            state = self._loops.enter(loop, state, origin)
        elif len(code.graph.predecessors[number]) < 2:
            return state, ("after", origin)
        known = frozenset(item for item in state.values.items() if (followed >> item[0]) & 1 and item[1].lanes.exact)
        phases = tuple(-1 - turn.made if turn.phase is None else turn.phase for turn in state.turns.values())
        return state, (known, phases, state.waves)

    def _join_copy(self, block: int, label: Hashable, remainders: Remainders, state: State, fork: int | None) -> int:
        number = self._numbers.setdefault((block, label, remainders), len(self.copies))
        if number == len(self.copies):
            self.copies.append(Copy(block, state, remainders, fork))
            self._counts[block] += 1
        else:
            copy = self.copies[number]
            joined = _join(copy.state, state, block in self._code.loops and copy.visits >= VISITS_BEFORE_WIDENING)
            if joined == copy.state:
                return number
            copy.state = joined
            copy.visits += 1
        if number not in self._queued:
            self._queued.add(number)
            heapq.heappush(self._queue, (block, number))
        return number


def _without_users(value: Value) -> Value:
    """A lane mask of one turn of a loop says nothing of the next."""
    near = value.lanes
    return value._replace(lanes=Range(near.low, near.high, near.step, near.stray)) if near.users else value


def _join(old: State, new: State, widening: bool) -> State:
    join = r.widen if widening else r.join

    def either(one: Value, other: Value) -> Value:
        return one if one == other else v.from_range(join(old.facts.to_range(one), new.facts.to_range(other)))

    values = {at: either(value, new.values[at]) for at, value in old.values.items() if at in new.values}
    masked = {
        at: either(old.masked.get(at, old.values[at]), new.masked.get(at, new.values[at]))
        for at in (old.masked.keys() | new.masked.keys()) & values.keys()
    }
    facts = old.facts.joined(new.facts, widening)
    return State(values, masked, facts, r.maximum(old.waves, new.waves), old.turns, old.unsure or new.unsure)
