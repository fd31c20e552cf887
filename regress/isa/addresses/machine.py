"""Evaluates instructions on what the registers may hold, for every lane of the largest workgroup at once."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np

from regress.isa.addresses import arithmetic
from regress.isa.addresses import ranges as r
from regress.isa.addresses import values as v
from regress.isa.addresses.algebra import Algebra
from regress.isa.addresses.arithmetic import Formula
from regress.isa.addresses.ranges import Range
from regress.isa.addresses.values import UNKNOWN, Value, number
from regress.isa.code_object import KernelCode
from regress.isa.disassembly import Instruction
from regress.isa.flow.graph import Step
from regress.isa.flow.spills import PER_LANE
from regress.isa.registers import EXEC, EXEC_REGISTERS, SCC, TTMP, VCC, bits_in

INDEXED = ("v_movrel", "v_swaprel", "s_movreld", "s_movrelsd", "s_set_gpr_idx_o")  # They may write any register.
_COMPARE = re.compile(r"[sv]_cmp[kx]?_(eq|ne|lg|lt|le|gt|ge)_([iu])32$|[sv]_cmpx?_(eq|ne|lg)_[iu]64$")
_MASK_LOGIC = re.compile(r"(s_(?:and|or|xor|and_not1|andn2|or_not1|orn2|not))(_saveexec)?_b(?:32|64)$")
_SPECIAL = re.compile(
    r"[sv]_mov_b64|s_cselect_b|s_bfe_.32|s_brev_b32|v_bfrev_b32|s_bitcmp._b32"
    r"|v_(bfe_i32|cndmask_b32|bitop._b32|mbcnt|read\w*lane|writelane|swap_b32)"
)
_SETS_SCC_IF_NONZERO = ("s_lshl_b32", "s_lshr_b32", "s_ashr_i32", "s_bfe_")
_NARROWS = ("s_and_saveexec", "v_cmpx")
_ALL_LANES = number(-1)
_IS_NONZERO = arithmetic.comparison("ne", False)

Mask = tuple[Value, ...]  # A lane mask, dword by dword.
Registers = dict[int, Value]  # A register that is missing may hold anything.


def entry_values(kernel: KernelCode) -> Registers:
    waves = -(-kernel.max_block // kernel.wave_size)
    wave = r.lanes(range(waves)).T
    item = wave * kernel.wave_size + r.lanes(range(kernel.wave_size))
    values = {TTMP + 8: Range(wave << 25, ((wave + 1) << 25) - 1)}  # The wave's number, above other fields.
    axes = kernel.descriptor.workitem_axes
    if kernel.required_block:
        x, y, _ = kernel.required_block
        packed = (item % x) | ((item // x % y) << 10) | ((item // (x * y)) << 20)
        values[0] = Range(packed & ((1 << (10 * axes)) - 1))
    elif axes == 1 or kernel.from_triton:
        values[0] = Range(item)
    return {register: v.from_range(value) for register, value in values.items()}


def is_modelled(instruction: Instruction) -> bool:
    if not instruction.modifiers:
        return _has_formula(instruction.opcode)
    halves_named = any(operand.half for operand in instruction.operands)
    return _has_formula(instruction.opcode) and instruction.modifiers.keys() <= {"op_sel" if halves_named else "bitop3"}


def complement(mask: Mask) -> Mask:
    return tuple(v.subtract(_ALL_LANES, word) for word in mask)


def inputs_of(step: Step, results: int) -> int:
    """The registers that `Machine` reads to compute those results."""
    inputs = 0
    for instruction, effects in step.halves():
        if effects.writes & results and is_modelled(instruction):
            inputs |= effects.reads | (effects.writes if _is_16_bit(instruction.opcode) else 0)
    return inputs


class Machine:
    """`values` are those of the active lanes. `masked` has the other lanes of VGPRs written since EXEC last grew."""

    def __init__(self, algebra: Algebra, values: Registers, masked: Registers, wave_size: int) -> None:
        self.values, self.masked = dict(values), dict(masked)
        self._algebra = algebra
        self._wave_size = wave_size
        self._narrowed = True
        self._keeps_unknowns = True

    def set_narrowed(self, narrowed: bool) -> None:
        if self._narrowed and not narrowed:
            self.values[EXEC] = self.values[EXEC + 1] = _ALL_LANES
        self._narrowed = narrowed

    def read(self, register: int) -> Value:
        value = self.values.get(register, UNKNOWN)
        return value if self._keeps_unknowns or not value.terms else v.from_range(self.range_of(value))

    def range_of(self, value: Value) -> Range:
        return self._algebra.facts.to_range(value)

    def active(self) -> Range:
        """1 in the lanes that EXEC has."""
        return self.range_of(self._lanes_in(EXEC)) if self._narrowed else r.constant(1)

    def users_of(self, address: int) -> Mask:
        """A mask that has every lane in which an access through that register reaches LDS."""
        return self.read(address).lanes.users or self._mask_at(EXEC)

    def _mask_at(self, first: int) -> Mask:
        return tuple(self.read(first + half) for half in range(self._wave_size // 32))

    def is_nonzero(self, first: int) -> Value:
        """Of SCC, or of a lane mask."""
        return self._any_set([self.read(first + half) for half in range(1 if first == SCC else self._wave_size // 32)])

    def execute(self, step: Step, wanted: int, make_input: Callable[[], Value] | None) -> None:
        """Computes the `wanted` results. `make_input` stands for an unknown scalar; without it none are kept."""
        if step.instruction.opcode.startswith(INDEXED):
            self.values.clear()
            self._narrowed = True
            return
        self._keeps_unknowns = make_input is not None
        results: Registers = {}
        for half in step.halves():
            if half.effects.writes & wanted and is_modelled(half.instruction):
                results |= self._results(half, wanted)
        self._keeps_unknowns = True
        for register in bits_in(wanted):
            per_lane = (PER_LANE >> register) & 1
            if per_lane and self._narrowed and step.instruction.opcode != "v_writelane_b32":
                self.masked[register] = self._in_any_lane(register)
            else:
                self.masked.pop(register, None)
            value = results.get(register, UNKNOWN)
            self.values[register] = make_input() if value is UNKNOWN and not per_lane and make_input else value
        if wanted & EXEC_REGISTERS:
            self._narrowed = True
            if not step.instruction.opcode.startswith(_NARROWS):
                self.values |= {register: self._in_any_lane(register) for register in self.masked}
                self.masked.clear()

    def _evaluate(self, formula: Formula, *sources: Value) -> Value:
        return formula.evaluate(sources, self._algebra.apply)

    def _either(self, a: Value, b: Value) -> Value:
        return a if a == b else v.from_range(r.join(self.range_of(a), self.range_of(b)))

    def _in_any_lane(self, register: int) -> Value:
        value = self.read(register)
        return self._either(value, self.masked[register]) if register in self.masked else value

    def _lanes_in(self, first: int) -> Value:
        """1 in the lanes of a mask, and 0 in the others."""
        words = self._mask_at(first)
        if words[0].uniform and words[0] == words[-1] and self._algebra.facts.bounds(words[0]) == (-1, 0):
            return v.scaled(words[0], -1)
        return v.from_range(r.unpack(*map(self.range_of, words)))

    def _any_set(self, words: list[Value]) -> Value:
        word = words[0] if words[0] == words[-1] else self._algebra.apply("or", *words)
        if word.uniform and (bounds := self._algebra.facts.bounds(word)) in ((0, 1), (-1, 0)):
            return v.scaled(word, sum(bounds))
        return self._evaluate(_IS_NONZERO, word, number(0))

    def _choose(self, truth: Value, a: Value, b: Value) -> Value:
        if truth.number is not None or a == b:
            return a if truth.offset else b
        if truth.uniform and (difference := v.subtract(a, b)).uniform:
            return v.add(b, self._algebra.apply("multiply", truth, difference))
        if truth.terms or not truth.lanes.exact:
            return self._either(a, b)
        if a.terms == b.terms:
            return v.add(v.from_range(r.select(truth.base.low, a.base, b.base)), Value(v.ZERO, 0, a.terms))
        return v.from_range(r.select(truth.base.low, self.range_of(a), self.range_of(b)))

    def _sources(self, step: Step, half: int = 0) -> list[Value]:
        instruction, effects = step
        first = 0 if instruction.opcode.startswith(("s_addk", "s_mulk", "s_bitset")) else len(effects.results)
        sources = []
        for operand, registers in zip(instruction.operands[first:], effects.operands[first:], strict=True):
            if operand.neg or operand.abs or operand.sext:
                sources.append(UNKNOWN)
            elif operand.half == "h":
                sources.append(self._algebra.apply("shift_right", self.read(registers.start), number(16)))
            elif registers:
                sources.append(self.read(registers.start + half))
            elif operand.kind == "float" and "32" in instruction.opcode and "64" not in instruction.opcode:
                sources.append(number(int(np.float32(operand.value).view(np.uint32))))  # Short for those bits.
            elif operand.text == "src_shared_base":  # Casting a flat pointer to LDS tests it for null.
                sources.append(v.from_range(r.between(1, 0xFFFF_0000)) if half else number(0))
            else:
                known = operand.kind == "int" or operand.text == "null"
                # How a 32-bit literal with its top bit set extends to 64 bits is not established.
                known = known and not (half and int(operand.value) >> 31 == 1)
                sources.append(number(int(operand.value) >> (32 * half)) if known else UNKNOWN)
        return sources

    def _results(self, step: Step, wanted: int) -> Registers:
        instruction, effects = step
        name = _base_name(instruction.opcode)
        to = effects.results[0] if effects.results else range(0)
        if logic := _MASK_LOGIC.match(name):
            return self._mask_logic(step, logic, to, wanted)
        if compare := _COMPARE.match(name):
            return self._comparison(step, compare, to)
        if name.startswith("s_bitcmp"):
            bit = self._evaluate((arithmetic.A >> arithmetic.B) & 1, *self._sources(step))
            return {SCC: bit if name.startswith("s_bitcmp1") else v.subtract(number(1), bit)}
        if name.endswith("_mov_b64"):
            return {register: self._sources(step, half)[0] for half, register in enumerate(to)}
        if name.startswith("s_cselect"):
            return {at: self._choose(self.is_nonzero(SCC), *self._sources(step, half)) for half, at in enumerate(to)}
        if name == "v_swap_b32":
            return {to.start: self.read(effects.results[1].start), effects.results[1].start: self.read(to.start)}
        formula, sources = arithmetic.formula(name), self._sources(step)
        value = self._evaluate(formula, *sources) if formula else self._special(step, sources)
        if _is_16_bit(name):  # gfx9 names no half, and its short encodings clear the upper one.
            half, clears = instruction.operands[0].half, instruction.size == 4 and self._wave_size == 64
            old = self.read(to.start) if half else number(0) if clears else UNKNOWN
            value = self._evaluate(arithmetic.WITH_HALF[half or "l"], value, old)
        results = dict.fromkeys(to[:1], value)
        adds_pairs = name.endswith("add_nc_u64") or (name == "v_lshl_add_u64" and sources[1].number == 0)
        if adds_pairs and to and wanted & (1 << to[-1]):
            upper = self._sources(step, 1)
            results[to[-1]] = v.add(v.add(upper[0], upper[-1]), v.from_range(r.EITHER))  # With or without a carry.
        if wanted & (1 << SCC) and name.startswith(_SETS_SCC_IF_NONZERO):
            results[SCC] = self._any_set([value])
        return results

    def _mask_logic(self, step: Step, logic: re.Match[str], to: range, wanted: int) -> Registers:
        formula = arithmetic.formula(f"{logic[1]}_b32")
        assert formula is not None
        halves = range(2 if logic[0].endswith("64") else 1)
        if logic[2]:
            masks = [self.read(EXEC + half) for half in halves]
            words = [self._evaluate(formula, self._sources(step, half)[0], masks[half]) for half in halves]
            results = dict(zip(to, masks, strict=False)) | dict(enumerate(words, EXEC))
        else:
            words = [self._evaluate(formula, *self._sources(step, half)) for half in halves]
            results = dict(zip(to, words, strict=False))
        return results | {SCC: self._any_set(words)} if wanted & (1 << SCC) else results

    def _comparison(self, step: Step, compare: re.Match[str], to: range) -> Registers:
        name, is_signed = compare[0], compare[2] == "i"
        a, b = self._sources(step)
        if name.startswith("s_cmpk") and is_signed:
            b = self._evaluate(arithmetic.extended(16, arithmetic.A), b)
        truth = self._evaluate(arithmetic.comparison(compare[1] or compare[3], is_signed), a, b)
        if compare[3]:  # Of 64 bits.
            upper = self._evaluate(arithmetic.comparison(compare[3], False), *self._sources(step, 1))
            truth = self._algebra.apply("and" if compare[3] == "eq" else "or", truth, upper)
        if name.startswith("s_"):
            return {SCC: truth}
        if truth.uniform and not self._narrowed:
            words = [v.scaled(truth, -1)] * (self._wave_size // 32)
        else:
            words = list(map(v.from_range, r.pack(r.minimum(self.range_of(truth), self.active()), self._wave_size)))
        results = dict(zip(to, words, strict=False))
        return results | dict(enumerate(words, EXEC)) if name.startswith("v_cmpx") else results

    def _special(self, step: Step, sources: list[Value]) -> Value:
        instruction, effects = step
        name = _base_name(instruction.opcode)
        if name.startswith("v_bitop"):
            table = instruction.modifiers.get("bitop3", 0)
            of_table = arithmetic.bit_operation if sources[2:] else arithmetic.two_input_bit_operation
            return self._evaluate(of_table(table), *sources, number(0)) if isinstance(table, int) else UNKNOWN
        if name.endswith("rev_b32"):
            return v.from_range(r.reverse_bits(self.range_of(sources[0])))
        if "_bfe_" in name:
            if any(source.number is None for source in sources[1:]):
                return UNKNOWN
            width = sources[2].offset & 31 if name.startswith("v_") else (sources[1].offset >> 16) & 0x7F
            return self._evaluate(arithmetic.bit_field(sources[1].offset & 31, width, "_i32" in name), sources[0])
        if name == "v_cndmask_b32":
            return self._select_by_mask(effects.operands[3] if sources[2:] else range(VCC, VCC + 1), *sources[:2])
        return self._across_lanes(step, sources)

    def _select_by_mask(self, mask: range, if_clear: Value, if_set: Value) -> Value:
        if not mask:
            return self._either(if_clear, if_set)
        result = self._choose(self._lanes_in(mask.start), if_set, if_clear)
        near, words = result.lanes, self._mask_at(mask.start)
        if near.stray is None or near.stray not in (if_clear.number, if_set.number) or result.offset:
            return result
        users = words if near.stray == if_clear.number else complement(words)
        return Value(Range(near.low, near.high, near.step, near.stray, users))

    def _across_lanes(self, step: Step, sources: list[Value]) -> Value:
        name, operands = step.instruction.opcode, step.effects.operands
        lane = r.lanes(range(self._wave_size))
        if name.startswith("v_mbcnt"):
            below = np.minimum(lane, 32) if "_lo_" in name else np.maximum(lane, 32) - 32
            return v.add(v.from_range(Range(below)), sources[1]) if sources[0] == _ALL_LANES else UNKNOWN
        if name == "v_readfirstlane_b32":
            return _from_lane(sources[0], None if self._narrowed else 0)
        chosen = None if sources[1].number is None else sources[1].offset % self._wave_size
        if name == "v_readlane_b32":
            return _from_lane(self._in_any_lane(operands[1].start), chosen)
        old = self._in_any_lane(operands[0].start)
        if chosen is None:
            return self._either(sources[0], old)
        return self._choose(v.from_range(Range(r.lanes(lane == chosen))), sources[0], old)


def _from_lane(value: Value, lane: int | None) -> Value:
    return v.add(v.from_range(r.from_lane(value.base, lane)), Value(v.ZERO, 0, value.terms))


def _base_name(opcode: str) -> str:
    return opcode.replace("v_dual_", "v_")


def _is_16_bit(name: str) -> bool:
    return name.startswith("v_") and name.endswith("16") and "32" not in name


@cache
def _has_formula(opcode: str) -> bool:
    name = _base_name(opcode)
    return bool(arithmetic.formula(name) or _COMPARE.match(name) or _MASK_LOGIC.match(name) or _SPECIAL.match(name))
