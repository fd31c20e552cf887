"""What the registers behind LDS addresses, EXEC and branches may hold, in each lane of the largest workgroup.

Only the instructions that those depend on are evaluated. Whatever comes from memory or an argument is unknown.
"""

import re
from collections import Counter
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from regress.isa.addresses import arithmetic
from regress.isa.addresses import ranges as r
from regress.isa.addresses.footprints import Moment, address_registers
from regress.isa.addresses.ranges import ANY, Range, constant
from regress.isa.code_object import KernelCode
from regress.isa.disassembly import Instruction
from regress.isa.effects import Effects
from regress.isa.flow.exec_mask import ExecMasks
from regress.isa.flow.graph import Graph, Point, Step, solve
from regress.isa.registers import EXEC, EXEC_REGISTERS, SCC, SGPR, TTMP, VCC, VECTOR_REGISTERS

VISITS_BEFORE_WIDENING = 2
_COMPARE = re.compile(r"[sv]_cmp[kx]?_(eq|ne|lg|lt|le|gt|ge)_([iu])32$")
_MASK_LOGIC = re.compile(r"(s_(?:and|or|xor|and_not1|andn2|or_not1|orn2|not))(_saveexec)?_b(?:32|64)$")
_SPECIAL = re.compile(r"[sv]_mov_b64|s_cselect_b|v_(cndmask_b32|bitop._b32|mbcnt|read\w*lane|writelane)|s_bitcmp._b32")
_NARROWS = ("s_and_saveexec", "v_cmpx")
_INDEXED = ("v_movrel", "v_swaprel", "s_movreld", "s_movrelsd", "s_set_gpr_idx_o")


class State(NamedTuple):
    values: dict[int, Range]  # In the active lanes. A register that is missing may hold anything.
    masked: dict[int, Range]  # In the other lanes, for VGPRs written since EXEC last grew.
    waves: Range  # 1 for those that may get here.


class Values:
    def __init__(self, graph: Graph, masks: ExecMasks, kernel: KernelCode) -> None:
        self.graph = graph
        self.moments: dict[Point, Moment] = {}
        self.edges: dict[int, tuple[int, ...]] = {}  # The successors that some wave may take.
        self.decided: set[int] = set()  # The blocks whose branch is known for every wave.
        self._masks, self._width = masks, kernel.wave_size
        self._heads = {loop.start for loop in graph.loops}
        self._visits: Counter[int] = Counter()
        self._before: dict[int, State] = {}
        self._needed, self._live = _slice(graph, masks)
        solve(State(_entry_values(kernel), {}, constant(1)), self._leave, _join)

    def _leave(self, number: int, state: State) -> dict[int, State]:
        if number in self._heads:
            self._visits[number] += 1
            if self._visits[number] > VISITS_BEFORE_WIDENING:
                state = _join(self._before[number], state, widening=True)
            self._before[number] = state
        block = self.graph.blocks[number]
        machine = _Machine(state, self._width)
        for position, evaluate in self._needed[number]:
            step = block.steps[position]
            machine.set_full(not self._masks.narrowed((number, position)))
            if step.effects.lds or step.effects.matrix:
                held = {register: machine.read(register) for register in address_registers(step)}
                self.moments[number, position] = Moment(held, machine.active(), state.waves)
            if evaluate:
                machine.execute(step)
        machine.set_full(not self._masks.narrowed((number, len(block.steps))))
        leaving = {}
        for after, waves in self._sides(number, machine, state.waves):
            live = self._live[after]
            values = {register: value for register, value in machine.values.items() if live >> register & 1}
            masked = {register: value for register, value in machine.masked.items() if register in values}
            leaving[after] = State(values, masked, waves)
        self.edges[number] = tuple(leaving)
        return leaving

    def _sides(self, number: int, machine: "_Machine", waves: Range) -> list[tuple[int, Range]]:
        block = self.graph.blocks[number]
        name = block.last.instruction.opcode
        if not name.startswith(("s_cbranch_scc", "s_cbranch_vcc", "s_cbranch_exec")) or len({*block.successors}) < 2:
            return [(after, waves) for after in block.successors]
        tested = SCC if "scc" in name else VCC if "vcc" in name else EXEC
        words = [machine.read(tested + half) for half in range(1 if tested == SCC else self._width // 32)]
        taken = _any_set(words) if name.endswith(("1", "nz")) else arithmetic.negate(_any_set(words))
        (self.decided.add if taken.exact else self.decided.discard)(number)
        sides = (r.minimum(waves, Range(side.high)) for side in (taken, arithmetic.negate(taken)))
        return [(after, side) for after, side in zip(block.successors, sides, strict=True) if side.low.any()]


class _Machine:
    def __init__(self, state: State, width: int) -> None:
        self.values, self.masked = dict(state.values), dict(state.masked)
        self._width = width
        self._full = False

    def set_full(self, full: bool) -> None:
        self._full = full
        if full:
            self.values[EXEC] = self.values[EXEC + 1] = constant(-1)

    def read(self, register: int) -> Range:
        return self.values.get(register, ANY)

    def active(self) -> Range:
        return constant(1) if self._full else self._lanes_of(EXEC)

    def execute(self, step: Step) -> None:
        instruction, effects = step
        if instruction.opcode.startswith(_INDEXED):
            self.values.clear()
            return
        results = self._results(instruction, effects) if _is_modelled(instruction) else {}
        if instruction.dual and effects.dual and _is_modelled(instruction.dual):
            results |= self._results(instruction.dual, effects.dual)
        overwritten = [register for register in self.values if effects.writes >> register & 1]
        for register in {*overwritten, *results}:
            if register < SGPR and not self._full and instruction.opcode != "v_writelane_b32":
                self.masked[register] = self._in_any_lane(register)
            else:
                self.masked.pop(register, None)
            self.values[register] = results.get(register, ANY)
        if effects.writes & EXEC_REGISTERS and not instruction.opcode.startswith(_NARROWS):
            self.values |= {register: self._in_any_lane(register) for register in self.masked}
            self.masked.clear()

    def _in_any_lane(self, register: int) -> Range:
        value = self.read(register)
        return r.join(value, self.masked[register]) if register in self.masked else value

    def _lanes_of(self, first: int) -> Range:
        return arithmetic.unpack(*(self.read(first + half) for half in range(self._width // 32)))

    def _sources(self, instruction: Instruction, effects: Effects, half: int = 0) -> list[Range]:
        first = 0 if instruction.opcode.startswith(("s_addk", "s_mulk", "s_bitset")) else len(effects.results)
        sources = []
        for operand, registers in zip(instruction.operands[first:], effects.operands[first:], strict=True):
            if operand.neg or operand.abs or operand.sext:
                sources.append(ANY)
            elif operand.half == "h":
                sources.append(r.shift_right(self.read(registers.start), constant(16)))
            elif registers:
                sources.append(self.read(registers.start + half))
            else:
                known = operand.kind == "int" or operand.text == "null"
                sources.append(constant(int(operand.value) >> 32 * half) if known else ANY)
        return sources

    def _results(self, instruction: Instruction, effects: Effects) -> dict[int, Range]:
        name = _base_name(instruction.opcode)
        to = effects.results[0] if effects.results else range(0)
        sources = partial(self._sources, instruction, effects)
        if logic := _MASK_LOGIC.match(name):
            return self._mask_logic(logic, to, [sources(half) for half in range(1 + name.endswith("64"))])
        if compare := _COMPARE.match(name):
            a, b = sources()
            if name.startswith("s_cmpk") and compare[2] == "i":
                b = arithmetic.extended(16, b)
            return self._comparison(name, to, arithmetic.compare(compare[1], compare[2] == "i", a, b))
        if name.startswith("s_bitcmp"):
            bit = r.bit_and(r.shift_right(*sources()), constant(1))
            return {SCC: bit if name.startswith("s_bitcmp1") else arithmetic.negate(bit)}
        if name.endswith("_mov_b64"):
            return {register: sources(half)[0] for half, register in enumerate(to)}
        if name.startswith("s_cselect"):
            return {at: arithmetic.choose(self.read(SCC), *sources(half)) for half, at in enumerate(to)}
        formula = arithmetic.formula(name)
        value = formula(*sources()) if formula else self._lane_result(instruction, effects, sources())
        if _is_narrow(name):  # gfx9 names no half, and its short encodings clear the upper one.
            half, clears = instruction.operands[0].half, instruction.size == 4 and self._width == 64
            value = arithmetic.with_half(half, value, self.read(to.start) if half else constant(0) if clears else ANY)
        return dict.fromkeys(to[:1], value)

    def _mask_logic(self, logic: re.Match[str], to: range, sources: list[list[Range]]) -> dict[int, Range]:
        formula = arithmetic.formula(f"{logic[1]}_b32")
        assert formula is not None
        masks = [self.read(EXEC + half) for half in range(len(sources))]
        if not logic[2]:
            words = [formula(*each) for each in sources]
            return dict(zip(to, words, strict=False)) | {SCC: _any_set(words)}
        words = [formula(each[0], mask) for each, mask in zip(sources, masks, strict=True)]
        return dict(zip(to, masks, strict=False)) | dict(enumerate(words, EXEC)) | {SCC: _any_set(words)}

    def _comparison(self, name: str, to: range, truth: Range) -> dict[int, Range]:
        if name.startswith("s_"):
            return {SCC: truth}
        words = arithmetic.pack(r.minimum(truth, self.active()), self._width)
        results = dict(zip(to, words, strict=False))
        return results | dict(enumerate(words, EXEC)) if name.startswith("v_cmpx") else results

    def _lane_result(self, instruction: Instruction, effects: Effects, sources: list[Range]) -> Range:
        name = _base_name(instruction.opcode)
        lane = r.lanes(range(self._width))
        if name.startswith("v_bitop"):
            table = instruction.modifiers.get("bitop3", 0)
            return arithmetic.bit_operation(table, *sources) if isinstance(table, int) else ANY
        if name == "v_cndmask_b32":
            mask = effects.operands[3] if len(sources) > 2 else range(VCC, VCC + 1)
            return arithmetic.choose(self._lanes_of(mask.start) if mask else r.EITHER, sources[1], sources[0])
        if name.startswith("v_mbcnt"):
            below = np.minimum(lane, 32) if "_lo_" in name else np.maximum(lane, 32) - 32
            return r.add(Range(below), sources[1]) if sources[0].number == r.MASK else ANY
        if name == "v_readfirstlane_b32":
            return arithmetic.from_lane(sources[0], 0 if self._full else None)
        chosen = None if sources[1].number is None else sources[1].number % self._width
        if name == "v_readlane_b32":
            return arithmetic.from_lane(self._in_any_lane(effects.operands[1].start), chosen)
        old = self._in_any_lane(effects.operands[0].start)
        return r.join(sources[0], old) if chosen is None else r.select(lane == chosen, sources[0], old)


def _any_set(words: list[Range]) -> Range:
    return r.less(constant(0), r.maximum(words[0], words[-1]))


def _base_name(opcode: str) -> str:
    return opcode.replace("v_dual_", "v_")


def _is_modelled(instruction: Instruction) -> bool:
    halves_named = instruction.modifiers and any(operand.half for operand in instruction.operands)
    return _has_formula(instruction.opcode) and instruction.modifiers.keys() <= {"op_sel" if halves_named else "bitop3"}


def _is_narrow(name: str) -> bool:
    return name.startswith("v_") and name.endswith("16") and "32" not in name


@cache
def _has_formula(opcode: str) -> bool:
    name = _base_name(opcode)
    return bool(arithmetic.formula(name) or _COMPARE.match(name) or _MASK_LOGIC.match(name) or _SPECIAL.match(name))


def _entry_values(kernel: KernelCode) -> dict[int, Range]:
    waves = -(-kernel.max_block // kernel.wave_size)
    wave = r.lanes(range(waves)).T
    item = wave * kernel.wave_size + r.lanes(range(kernel.wave_size))
    values = {TTMP + 8: Range(wave << 25, (wave + 1 << 25) - 1)}  # The wave's number, above other fields.
    axes = kernel.descriptor.workitem_axes
    if kernel.required_block:
        x, y, _ = kernel.required_block
        values[0] = Range((item % x | (item // x % y) << 10 | (item // (x * y)) << 20) & (1 << 10 * axes) - 1)
    elif axes == 1:
        values[0] = Range(item)
    return values


def _join(old: State, new: State, widening: bool = False) -> State:
    join = r.widen if widening else r.join
    values = {key: join(value, new.values[key]) for key, value in old.values.items() if key in new.values}
    masked = {
        key: join(old.masked.get(key, old.values[key]), new.masked.get(key, new.values[key]))
        for key in (old.masked.keys() | new.masked.keys()) & values.keys()
    }
    return State(values, masked, r.maximum(old.waves, new.waves))


def _slice(graph: Graph, masks: ExecMasks) -> tuple[list[list[tuple[int, bool]]], list[int]]:
    """For each block, the positions to stop at (and whether to evaluate them), and the registers that it needs."""
    needed: list[list[tuple[int, bool]]] = [[] for _ in graph.blocks]
    live = [0] * len(graph.blocks)
    looked_at: list[int | None] = [None] * len(graph.blocks)
    changed = True
    while changed:
        changed = False
        for number in reversed(range(len(graph.blocks))):
            wanted = 0
            for after in graph.blocks[number].successors:
                wanted |= live[after]
            if wanted != looked_at[number]:
                looked_at[number], changed = wanted, True
                needed[number], live[number] = _slice_block(graph, masks, number, wanted)
    return needed, live


def _slice_block(graph: Graph, masks: ExecMasks, number: int, wanted: int) -> tuple[list[tuple[int, bool]], int]:
    steps = graph.blocks[number].steps
    if steps[-1].instruction.opcode.startswith("s_cbranch"):
        wanted |= steps[-1].effects.reads
    needed = []
    for position in reversed(range(len(steps))):
        instruction, effects = step = steps[position]
        evaluate = bool(effects.writes & (wanted | EXEC_REGISTERS)) or instruction.opcode.startswith(_INDEXED)
        if evaluate:
            wanted &= ~(effects.writes & ~VECTOR_REGISTERS if masks.narrowed((number, position)) else effects.writes)
            if _is_modelled(instruction) or (instruction.dual and _is_modelled(instruction.dual)):
                wanted |= effects.reads | (effects.writes if _is_narrow(instruction.opcode) else 0)
        if effects.lds:
            wanted |= sum({1 << register for register in address_registers(step)})
        watched = effects.lds or (effects.matrix and masks.narrowed((number, position)))
        if evaluate or watched:
            needed.append((position, evaluate))
    return needed[::-1], wanted | EXEC_REGISTERS
