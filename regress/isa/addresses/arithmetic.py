"""The integer instructions that LDS addresses and lane masks are made of, as functions on ranges."""

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial, reduce

import numpy as np

from regress.isa.addresses import ranges as r
from regress.isa.addresses.ranges import ANY, Range, constant

Formula = Callable[..., Range]
_SIGN = 1 << 31
_TWO_INPUT_TABLES = {0x40: r.bit_and, 0x54: r.bit_or, 0x14: r.bit_xor}


def _field(value: Range, offset: Range, width: Range) -> Range:
    mask = r.subtract(r.shift_left(constant(1), width), constant(1))
    return r.bit_and(r.shift_right(value, offset), mask)


def _signed(operation: Callable[[Range, Range], Range]) -> Formula:
    """Adding the sign bit turns the signed order into the unsigned one."""
    sign = constant(_SIGN)
    return lambda a, b: r.add(operation(r.add(a, sign), r.add(b, sign)), sign)


def _arithmetic_shift(value: Range, count: Range) -> Range:
    sign = constant(_SIGN)
    return r.subtract(r.shift_right(r.add(value, sign), count), r.shift_right(sign, count))


def unsigned(bits: int, value: Range) -> Range:
    value = r.plain(value)
    return value if value.high.max() >> bits == 0 else r.bit_and(value, constant((1 << bits) - 1))


def extended(bits: int, value: Range) -> Range:
    sign = constant(1 << (bits - 1))
    return r.subtract(unsigned(bits, r.add(value, sign)), sign)


def _multiply24(narrow: Callable[[int, Range], Range], a: Range, b: Range) -> Range:
    return r.multiply(narrow(24, a), narrow(24, b))


def _shift_add(value: Range, count: Range, base: Range) -> Range:
    return r.add(r.shift_left(value, count), base)


def _scalar_field(value: Range, control: Range) -> Range:
    if control.number is None or (control.number >> 16) & 0x7F > 31:
        return ANY
    return _field(value, constant(control.number & 31), constant(control.number >> 16))


def bit_operation(table: int, *inputs: Range) -> Range:
    """`bitop3`: bit 4a + 2b + c of the table, for each bit. A missing input is 0."""
    if len(inputs) == 2 and table in _TWO_INPUT_TABLES:
        return _TWO_INPUT_TABLES[table](*inputs)
    a, b, c = (*inputs, constant(0))[:3]
    terms = [
        reduce(r.bit_and, (x if row & (1 << bit) else r.bit_not(x) for x, bit in ((a, 2), (b, 1), (c, 0))))
        for row in range(8)
        if table & (1 << row)
    ]
    return reduce(r.bit_or, terms, constant(0))


_FORMULAS: dict[str, Formula] = {
    r"[sv]_mov_b32|v_accvgpr_\w+|v_mov_b16": lambda a: a,
    r"s_movk_i32|s_sext_i32_i16": partial(extended, 16),
    r"s_add(_co)?_[iu]32|v_add(_nc|_co)?_u(16|32)|[sv]_add_nc_u64": r.add,
    r"s_sub(_co)?_[iu]32|v_sub(_nc|_co)?_u(16|32)": r.subtract,
    r"v_subrev(_nc|_co)?_u32": lambda a, b: r.subtract(b, a),
    r"s_addk(_co)?_i32": lambda a, b: r.add(a, extended(16, b)),
    r"s_mulk_i32": lambda a, b: r.multiply(a, extended(16, b)),
    r"s_mul_i32|v_mul_lo_u(16|32)": r.multiply,
    r"[sv]_mul_hi_u32": r.multiply_high,
    r"v_mul_u32_u24": partial(_multiply24, unsigned),
    r"v_mul_i32_i24": partial(_multiply24, extended),
    r"v_mad_u32_u24": lambda a, b, c: r.add(_multiply24(unsigned, a, b), c),
    r"v_mad_i32_i24": lambda a, b, c: r.add(_multiply24(extended, a, b), c),
    r"v_mad(_legacy)?_u16|v_mad_u32|v_mad(_nc|_co)?_[iu]64_[iu]32": lambda a, b, c: r.add(r.multiply(a, b), c),
    r"s_lshl_b32": r.shift_left,
    r"s_lshr_b32": r.shift_right,
    r"s_ashr_i32": _arithmetic_shift,
    r"v_lshlrev_b32": lambda a, b: r.shift_left(b, a),
    r"v_lshrrev_b32": lambda a, b: r.shift_right(b, a),
    r"v_lshlrev_b16": lambda a, b: r.shift_left(b, unsigned(4, a)),
    r"v_lshrrev_b16": lambda a, b: r.shift_right(unsigned(16, b), unsigned(4, a)),
    r"v_cvt_u32_u16": partial(unsigned, 16),
    r"v_mad_u32_u16": lambda a, b, c: r.add(r.multiply(unsigned(16, a), unsigned(16, b)), c),
    r"v_ashrrev_i32": lambda a, b: _arithmetic_shift(b, a),
    r"[sv]_and_b(16|32)": r.bit_and,
    r"[sv]_or_b(16|32)": r.bit_or,
    r"[sv]_xor_b(16|32)": r.bit_xor,
    r"[sv]_not_b32": r.bit_not,
    r"s_(and_not1|andn2)_b32": lambda a, b: r.bit_and(a, r.bit_not(b)),
    r"s_(or_not1|orn2)_b32": lambda a, b: r.bit_or(a, r.bit_not(b)),
    r"s_bitset0_b32": lambda a, b: r.bit_and(a, r.bit_not(r.shift_left(constant(1), b))),
    r"s_bitset1_b32": lambda a, b: r.bit_or(a, r.shift_left(constant(1), b)),
    r"s_pack_ll_b32_b16": lambda a, b: _shift_add(b, constant(16), unsigned(16, a)),
    r"[sv]_min_u32": r.minimum,
    r"[sv]_max_u32": r.maximum,
    r"[sv]_min_i32": _signed(r.minimum),
    r"[sv]_max_i32": _signed(r.maximum),
    r"s_bfe_u32": _scalar_field,
    r"v_bfe_u32": _field,
    r"v_bfi_b32": lambda a, b, c: r.bit_or(r.bit_and(a, b), r.bit_and(r.bit_not(a), c)),
    r"v_add3_u32": lambda a, b, c: r.add(r.add(a, b), c),
    r"v_or3_b32": lambda a, b, c: r.bit_or(r.bit_or(a, b), c),
    r"v_xor3_b32": lambda a, b, c: r.bit_xor(r.bit_xor(a, b), c),
    r"v_xad_u32": lambda a, b, c: r.add(r.bit_xor(a, b), c),
    r"v_and_or_b32": lambda a, b, c: r.bit_or(r.bit_and(a, b), c),
    r"v_lshl_or_b32": lambda a, b, c: r.bit_or(r.shift_left(a, b), c),
    r"v_lshl_add_u(32|64)": _shift_add,
    r"v_add_lshl_u32": lambda a, b, c: r.shift_left(r.add(a, b), c),
    r"s_lshl1_add_u32": lambda a, b: _shift_add(a, constant(1), b),
    r"s_lshl2_add_u32": lambda a, b: _shift_add(a, constant(2), b),
    r"s_lshl3_add_u32": lambda a, b: _shift_add(a, constant(3), b),
    r"s_lshl4_add_u32": lambda a, b: _shift_add(a, constant(4), b),
}


@cache
def formula(name: str) -> Formula | None:
    """The low dword of the result, from the low dword of each source."""
    return next((found for pattern, found in _FORMULAS.items() if re.fullmatch(pattern, name)), None)


def negate(truth: Range) -> Range:
    return r.subtract(constant(1), truth)


def compare(relation: str, signed: bool, a: Range, b: Range) -> Range:
    """1 where the relation (`lt`, `eq`, `lg` and so on) holds, and 0 where it does not."""
    if relation in ("eq", "ne", "lg"):
        return r.equal(a, b) if relation == "eq" else negate(r.equal(a, b))
    if signed:
        a, b = r.add(a, constant(_SIGN)), r.add(b, constant(_SIGN))
    holds = r.less(a, b) if relation in ("lt", "ge") else r.less(b, a)
    return holds if relation in ("lt", "gt") else negate(holds)


def choose(truth: Range, a: Range, b: Range) -> Range:
    return r.select(truth.low, a, b) if truth.exact else r.join(a, b)


def pack(truth: Range, wave_size: int) -> list[Range]:
    """A lane mask, one range for each of its dwords."""
    if not truth.exact:
        return [ANY] * (wave_size // 32)
    bits = np.broadcast_to(truth.low, (len(truth.low), wave_size)).reshape(len(truth.low), -1, 32)
    words = (bits << r.lanes(range(32))).sum(axis=2, dtype=np.uint64)
    return [Range(words[:, half : half + 1]) for half in range(wave_size // 32)]


@lru_cache(1 << 8)
def unpack(*words: Range) -> Range:
    """1 in the lanes of a mask, and 0 in the others."""
    if not all(word.exact for word in words):
        return r.EITHER
    halves = np.broadcast_arrays(*((word.low >> r.lanes(range(32))) & 1 for word in words))
    bits = np.concatenate(halves, axis=1)
    return constant(1) if bits.all() else Range(bits)


def from_lane(value: Range, lane: int | None) -> Range:
    """What each wave has in that lane, or in some lane."""
    value = r.plain(value)
    low, high = np.broadcast_arrays(value.low, value.high)
    if lane is None:
        return Range(low.min(axis=1, keepdims=True), high.max(axis=1, keepdims=True))
    column = [min(lane, low.shape[1] - 1)]
    return Range(low[:, column], high[:, column], value.step)


def with_half(half: str, value: Range, old: Range) -> Range:
    """A register after a 16-bit result is written to its `l` or `h` half."""
    if half == "h":
        return r.add(r.shift_left(value, constant(16)), unsigned(16, old))
    return r.add(r.bit_and(old, constant(0xFFFF_0000)), unsigned(16, value))
