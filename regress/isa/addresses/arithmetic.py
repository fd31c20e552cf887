"""The integer instructions that LDS addresses and lane masks are made of, as formulas."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache, partialmethod, reduce

from regress.isa.addresses.values import Value, number

Apply = Callable[[str, Value, Value], Value]


class Formula:
    """An operation of `ranges.OPERATIONS` on two formulas or numbers. Without an operation, it is a source."""

    def __init__(self, operation: str, left: Formula | int, right: Formula | int = 0) -> None:
        self.operation, self.left, self.right = operation, left, right

    def evaluate(self, sources: Sequence[Value], apply: Apply) -> Value:
        left, right = self.left, self.right
        if isinstance(left, int) and not self.operation:
            return sources[left]
        a = number(left) if isinstance(left, int) else left.evaluate(sources, apply)
        return apply(self.operation, a, number(right) if isinstance(right, int) else right.evaluate(sources, apply))

    def _with(self, operation: str, other: Formula | int) -> Formula:
        return Formula(operation, self, other)

    __add__ = partialmethod(_with, "add")
    __sub__ = partialmethod(_with, "subtract")
    __mul__ = partialmethod(_with, "multiply")
    __and__ = partialmethod(_with, "and")
    __or__ = partialmethod(_with, "or")
    __xor__ = partialmethod(_with, "xor")
    __lshift__ = partialmethod(_with, "shift_left")
    __rshift__ = partialmethod(_with, "shift_right")

    def __invert__(self) -> Formula:
        return self ^ -1


A, B, C = (Formula("", position) for position in range(3))
_LOW_HALF, _LOW_24 = 0xFFFF, 0xFF_FFFF


def extended(bits: int, value: Formula) -> Formula:
    sign = 1 << (bits - 1)
    return ((value + sign) & (2 * sign - 1)) - sign


def _bit(position: Formula) -> Formula:
    return Formula("shift_left", 1, position)


_FORMULAS: dict[str, Formula] = {
    r"[sv]_mov_b32|v_accvgpr_\w+|v_mov_b16": A,
    r"s_movk_i32|s_sext_i32_i16": extended(16, A),
    r"s_add(_co)?_[iu]32|v_add(_nc|_co)?_[iu](16|32)|[sv]_add_nc_u64": A + B,
    r"s_sub(_co)?_[iu]32|v_sub(_nc|_co)?_[iu](16|32)|[sv]_sub_nc_u64": A - B,
    r"v_subrev(_nc|_co)?_u32": B - A,
    r"s_addk(_co)?_i32": A + extended(16, B),
    r"s_mulk_i32": A * extended(16, B),
    r"s_mul_i32|v_mul_lo_u(16|32)|[sv]_mul_u64": A * B,
    r"[sv]_mul_hi_u32": Formula("multiply_high", A, B),
    r"[sv]_mul_hi_i32": Formula("multiply_high_signed", A, B),
    r"v_mul_u32_u24": (A & _LOW_24) * (B & _LOW_24),
    r"v_mul_hi_u32_u24": Formula("multiply_high", A & _LOW_24, B & _LOW_24),
    r"v_mul_i32_i24": extended(24, A) * extended(24, B),
    r"v_mad_u32_u24": (A & _LOW_24) * (B & _LOW_24) + C,
    r"v_mad_i32_i24": extended(24, A) * extended(24, B) + C,
    r"v_mad(_legacy)?_u16|v_mad_u32|v_mad(_nc|_co)?_[iu]64_[iu]32": A * B + C,
    r"v_mad_u32_u16": (A & _LOW_HALF) * (B & _LOW_HALF) + C,
    r"s_lshl_b32": A << B,
    r"s_lshr_b32": A >> B,
    r"s_ashr_i32": Formula("shift_right_signed", A, B),
    r"v_lshlrev_b32": B << A,
    r"v_lshrrev_b32": B >> A,
    r"v_ashrrev_i32": Formula("shift_right_signed", B, A),
    r"v_lshlrev_b16": B << (A & 15),
    r"v_lshrrev_b16": (B & _LOW_HALF) >> (A & 15),
    r"v_cvt_u32_u16": A & _LOW_HALF,
    r"[sv]_and_b(16|32)": A & B,
    r"[sv]_or_b(16|32)": A | B,
    r"[sv]_xor_b(16|32)": A ^ B,
    r"[sv]_not_b32": ~A,
    r"s_(and_not1|andn2)_b32": A & ~B,
    r"s_(or_not1|orn2)_b32": A | ~B,
    r"s_bitset0_b32": A & ~_bit(B),
    r"s_bitset1_b32": A | _bit(B),
    r"s_pack_ll_b32_b16": (B << 16) + (A & _LOW_HALF),
    r"s_pack_lh_b32_b16": (B & ~_LOW_HALF) + (A & _LOW_HALF),
    r"s_pack_hl_b32_b16": (B << 16) + (A >> 16),
    r"s_pack_hh_b32_b16": (B & ~_LOW_HALF) + (A >> 16),
    r"[sv]_min_u32": Formula("minimum", A, B),
    r"[sv]_max_u32": Formula("maximum", A, B),
    r"[sv]_min_i32": Formula("minimum_signed", A, B),
    r"[sv]_max_i32": Formula("maximum_signed", A, B),
    r"v_bfe_u32": (A >> B) & (_bit(C) - 1),
    r"[sv]_bfm_b32": (_bit(A) - 1) << B,
    r"v_bfi_b32": (A & B) | (~A & C),
    r"v_add3_u32": A + B + C,
    r"v_or3_b32": A | B | C,
    r"v_xor3_b32": A ^ B ^ C,
    r"v_xad_u32": (A ^ B) + C,
    r"v_and_or_b32": (A & B) | C,
    r"v_lshl_or_b32": (A << B) | C,
    r"v_lshl_add_u(32|64)": (A << B) + C,
    r"v_add_lshl_u32": (A + B) << C,
    **{f"s_lshl{count}_add_u32": (A << count) + B for count in range(1, 5)},
}
# A register after a 16-bit result A is written to one half of its old value B.
WITH_HALF = {"l": (B & ~_LOW_HALF) + (A & _LOW_HALF), "h": (A << 16) + (B & _LOW_HALF)}


@cache
def formula(name: str) -> Formula | None:
    """The low dword of the result, from the low dword of each source."""
    return next((found for pattern, found in _FORMULAS.items() if re.fullmatch(pattern, name)), None)


@cache
def comparison(relation: str, signed: bool) -> Formula:
    """1 where the relation (`lt`, `eq`, `lg` and so on) holds, and 0 where it does not."""
    if relation in ("eq", "ne", "lg"):
        holds = Formula("equal", A, B)
    else:
        holds = Formula("less_signed" if signed else "less", *((A, B) if relation in ("lt", "ge") else (B, A)))
    return holds if relation in ("eq", "lt", "gt") else Formula("subtract", 1, holds)


@cache
def bit_field(offset: int, width: int, signed: bool) -> Formula:
    if signed and 0 < width < 32 - offset:
        return extended(width, A >> offset)
    if signed and width:
        return Formula("shift_right_signed", A, offset)
    return (A >> offset) & ((1 << min(width, 32)) - 1)


@cache
def bit_operation(table: int) -> Formula:
    """`bitop3`: bit 4a + 2b + c of the table, for each bit."""
    rows = [row for row in range(8) if table & (1 << row)]
    products = [(A if row & 4 else ~A) & (B if row & 2 else ~B) & (C if row & 1 else ~C) for row in rows]
    # A short form keeps a sum of unknowns as it is, where the sum of products would lose it.
    short = {0xFE: A | B | C, 0x96: A ^ B ^ C, 0xEA: (A & B) | C, 0xEC: (A & C) | B, 0xF8: A | (B & C)}
    return short.get(table) or (reduce(lambda one, other: one | other, products) if products else A & 0)


@cache
def two_input_bit_operation(table: int) -> Formula:
    """`bitop2`, whose third input is 0."""
    return {0x40: A & B, 0x54: A | B, 0x14: A ^ B}.get(table & 0x55) or bit_operation(table)
