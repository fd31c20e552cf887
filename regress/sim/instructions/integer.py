"""Vector integer and bit arithmetic."""

from functools import partial, reduce

import numpy as np

from regress.sim.decoding import Builder, Decoding
from regress.sim.lanewise import Function, Lanewise, configured
from regress.sim.memory import Array
from regress.sim.wave import LANE_IDS

_LOWER_LANES = ((1 << LANE_IDS) - 1).astype(np.uint32)
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


def _same(kind: str, count: int, function: Function, saturates: bool = False) -> Lanewise:
    return Lanewise(f"{kind} = {' '.join([kind] * count)}", function, saturates)


def _wide(values: Array) -> Array:
    """Room for any product or sum of 32-bit values. With `clamp` they are Python's own numbers already."""
    return values if values.dtype == object else values.astype(np.int64)


def _low_24(values: Array, is_signed: bool) -> Array:
    low = _wide(values) & 0xFF_FFFF
    return (low ^ 0x80_0000) - 0x80_0000 if is_signed else low


def _with_carry(total: Array) -> tuple[Array, Array]:
    return total, total >> 32 != 0


def _mad_with_carry(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """The carry is bit 64 of the exact result."""
    product = a.astype(c.dtype) * b
    total = product + c
    if c.dtype == np.uint64:
        return total, total < c
    return total, np.where((product < 0) == (c < 0), c < 0, total < 0)


def _bit_length(values: Array) -> Array:
    return np.asarray(np.frexp(values.astype(np.float64))[1])


def _leading_zeros(values: Array) -> Array:
    return np.where(values == 0, -1, 32 - _bit_length(values))


def _unsigned_field(values: Array, offset: Array, width: Array) -> Array:
    return np.asarray(values >> (offset & 31) & (1 << (width & 31)) - 1)


def _signed_field(values: Array, offset: Array, width: Array) -> Array:
    sign = 1 << (width & 31) >> 1
    return np.asarray((_unsigned_field(values, offset, width) ^ sign) - sign)


def _funnel(high: Array, low: Array, shift: Array) -> Array:
    return np.asarray((high.astype(np.uint64) << 32 | low) >> shift)


def _bytes(values: Array, dtype: type[np.integer] = np.uint8) -> Array:
    return np.ascontiguousarray(values, np.uint32).view(dtype).reshape(len(values), -1)


def _permute_bytes(high: Array, low: Array, selectors: Array) -> Array:
    """Selectors 0 to 7 pick a byte, 8 to 11 the sign of an odd one, 12 gives 0 and the rest 0xff."""
    choices = np.zeros((len(low), 14), np.uint8)
    choices[:, :4], choices[:, 4:8], choices[:, 13] = _bytes(low), _bytes(high), 0xFF
    choices[:, 8:12] = (choices[:, 1:8:2] >> 7) * 0xFF
    return np.asarray(choices[LANE_IDS[:, None], np.minimum(_bytes(selectors), 13)].view(np.uint32)[:, 0])


def _absolute_differences(dtype: type[np.integer], a: Array, b: Array, c: Array) -> Array:
    return np.asarray(np.abs(_bytes(a, dtype).astype(np.int64) - _bytes(b, dtype)).sum(axis=1) + c)


def _elements(values: Array, bits: int, is_signed: bool) -> Array:
    fields = values.astype(np.int64)[:, None] >> np.arange(0, 32, bits) & (1 << bits) - 1
    return (fields ^ 1 << bits - 1) - (1 << bits - 1) if is_signed else fields


def _dot(bits: int, mixed: bool, op: Decoding) -> Function:
    """In the mixed forms `neg_lo` marks the sources that are signed."""
    signs = op.modifier("neg_lo", (0, 0)) if mixed else (False, False)
    return lambda a, b, c: (_elements(a, bits, signs[0]) * _elements(b, bits, signs[1])).sum(axis=1) + c


def _truth_table(op: Decoding) -> Function:
    """Bit 4a + 2b + c of the table is the result. As an XOR of ANDs, the common tables take few steps."""
    coefficients = [op.modifier("bitop3", 0) >> row & 1 for row in range(8)]
    for bit in (1, 2, 4):
        coefficients = [
            value ^ coefficients[row ^ bit] if row & bit else value for row, value in enumerate(coefficients)
        ]
    terms = [[source for source in range(3) if row & 4 >> source] for row in range(1, 8) if coefficients[row]]
    terms = [term for term in terms if max(term) < len(op.operands) - 1]  # A missing source is zero.

    def evaluate(*sources: Array) -> Array:
        products = [reduce(np.bitwise_and, [sources[source] for source in term]) for term in terms]
        total = reduce(np.bitwise_xor, products) if products else np.zeros_like(sources[0])
        return ~total if coefficients[0] else total

    return evaluate


def _pack(low: Array, high: Array, bits: int, dtype: type[np.integer]) -> Array:
    """Two values, each saturated to the type, side by side."""
    limits, ones = np.iinfo(dtype), (1 << bits) - 1
    low, high = (np.clip(_wide(values), limits.min, limits.max) & ones for values in (low, high))
    return np.asarray(low | high << bits)


def _saturating_add(a: Array, b: Array) -> Array:
    limits = np.iinfo(a.dtype)
    return np.asarray(np.clip(_wide(a) + b, limits.min, limits.max))


def _ordering(kind: str) -> dict[str, Lanewise]:
    low, high = np.minimum, np.maximum
    table = {f"v_min_{kind}": _same(kind, 2, low), f"v_max_{kind}": _same(kind, 2, high)}
    if not kind.endswith("64"):
        table[f"v_min3_{kind}"] = _same(kind, 3, lambda a, b, c: low(low(a, b), c))
        table[f"v_max3_{kind}"] = _same(kind, 3, lambda a, b, c: high(high(a, b), c))
        table[f"v_med3_{kind}"] = _same(kind, 3, lambda a, b, c: high(low(a, b), low(high(a, b), c)))
    if kind.endswith("32"):
        table[f"v_minmax_{kind}"] = _same(kind, 3, lambda a, b, c: high(low(a, b), c))
        table[f"v_maxmin_{kind}"] = _same(kind, 3, lambda a, b, c: low(high(a, b), c))
        table[f"v_add_min_{kind}"] = add_then(kind, low)
        table[f"v_add_max_{kind}"] = add_then(kind, high)
    return table


def add_then(kind: str, choose: Function) -> Lanewise:
    return _same(kind, 3, lambda a, b, c: choose(_saturating_add(a, b), c))


def _shifts(bits: int) -> dict[str, Lanewise]:
    count = "u16" if bits == 16 else "u32"
    u, i, last = f"u{bits}", f"i{bits}", bits - 1
    return {
        f"v_lshlrev_b{bits}": Lanewise(f"{u} = {count} {u}", lambda n, a: a << (n & last)),
        f"v_lshrrev_b{bits}": Lanewise(f"{u} = {count} {u}", lambda n, a: a >> (n & last)),
        f"v_ashrrev_{i}": Lanewise(f"{i} = i{count[1:]} {i}", lambda n, a: a >> (n & last)),
    }


def _logic(bits: int) -> dict[str, Lanewise]:
    u, b = f"u{bits}", f"b{bits}"
    return {
        f"v_mov_{b}": _same(b, 1, np.asarray),
        f"v_not_{b}": _same(u, 1, np.invert),
        f"v_and_{b}": _same(u, 2, np.bitwise_and),
        f"v_or_{b}": _same(u, 2, np.bitwise_or),
        f"v_xor_{b}": _same(u, 2, np.bitwise_xor),
        f"v_bitop3_{b}": configured(f"{u} = {u} {u} {u}", _truth_table),
        f"v_cndmask_{b}": Lanewise(f"{u} = {b} {b} mask", lambda a, b, chosen: np.where(chosen, b, a)),
    }


def _products_of_24_bits(kind: str) -> dict[str, Lanewise]:
    def product(a: Array, b: Array) -> Array:
        return np.asarray(_low_24(a, kind[0] == "i") * _low_24(b, kind[0] == "i"))

    return {
        f"v_mul_{kind}_{kind[0]}24": _same(kind, 2, product, saturates=True),
        f"v_mul_hi_{kind}_{kind[0]}24": _same(kind, 2, lambda a, b: product(a, b) >> 32),
        f"v_mad_{kind}_{kind[0]}24": _same(kind, 3, lambda a, b, c: product(a, b) + c, saturates=True),
    }


def _mad(a: Array, b: Array, c: Array) -> Array:
    return np.asarray(a.astype(c.dtype) * b + c)


_SUMS = ("u16", "i16", "u32", "i32", "u64")

ARITHMETIC: dict[str, Lanewise] = {
    **{name: entry for kind in (*_SUMS, "i64") for name, entry in _ordering(kind).items()},
    **_shifts(16) | _shifts(32) | _shifts(64) | _logic(16) | _logic(32),
    **_products_of_24_bits("u32") | _products_of_24_bits("i32"),
    **{f"v_add_nc_{kind}": _same(kind, 2, np.add, saturates=True) for kind in _SUMS},
    **{f"v_sub_nc_{kind}": _same(kind, 2, np.subtract, saturates=True) for kind in _SUMS},
    "v_subrev_nc_u32": _same("u32", 2, lambda a, b: b - a, saturates=True),
    "v_add_co_u32": Lanewise("u32 mask = u32 u32", lambda a, b: _with_carry(_wide(a) + b), True),
    "v_sub_co_u32": Lanewise("u32 mask = u32 u32", lambda a, b: _with_carry(_wide(a) - b), True),
    "v_subrev_co_u32": Lanewise("u32 mask = u32 u32", lambda a, b: _with_carry(_wide(b) - a), True),
    "v_add_co_ci_u32": Lanewise("u32 mask = u32 u32 mask", lambda a, b, c: _with_carry(_wide(a) + b + c)),
    "v_sub_co_ci_u32": Lanewise("u32 mask = u32 u32 mask", lambda a, b, c: _with_carry(_wide(a) - b - c)),
    "v_subrev_co_ci_u32": Lanewise("u32 mask = u32 u32 mask", lambda a, b, c: _with_carry(_wide(b) - a - c)),
    "v_mul_lo_u16": _same("u16", 2, np.multiply),
    "v_mul_lo_u32": _same("u32", 2, np.multiply),
    "v_mul_u64": _same("u64", 2, np.multiply),
    "v_mul_hi_u32": _same("u32", 2, lambda a, b: a.astype(np.uint64) * b >> 32),
    "v_mul_hi_i32": _same("i32", 2, lambda a, b: _wide(a) * b >> 32),
    "v_mad_u16": _same("u16", 3, _mad, saturates=True),
    "v_mad_i16": _same("i16", 3, _mad, saturates=True),
    "v_mad_u32": _same("u32", 3, _mad),
    "v_mad_u32_u16": Lanewise("u32 = u16 u16 u32", _mad, True),
    "v_mad_i32_i16": Lanewise("i32 = i16 i16 i32", _mad, True),
    "v_mad_nc_u64_u32": Lanewise("u64 = u32 u32 u64", _mad, True),
    "v_mad_nc_i64_i32": Lanewise("i64 = i32 i32 i64", _mad, True),
    "v_mad_co_u64_u32": Lanewise("u64 mask = u32 u32 u64", _mad_with_carry),
    "v_mad_co_i64_i32": Lanewise("i64 mask = i32 i32 i64", _mad_with_carry),
    "v_mov_b64": _same("u64", 1, np.asarray),
    "v_xnor_b32": _same("u32", 2, lambda a, b: ~(a ^ b)),
    "v_dual_bitop2_b32": configured("u32 = u32 u32", _truth_table),
    "v_add3_u32": _same("u32", 3, lambda a, b, c: a + b + c),
    "v_or3_b32": _same("u32", 3, lambda a, b, c: a | b | c),
    "v_xor3_b32": _same("u32", 3, lambda a, b, c: a ^ b ^ c),
    "v_and_or_b32": _same("u32", 3, lambda a, b, c: a & b | c),
    "v_xad_u32": _same("u32", 3, lambda a, b, c: (a ^ b) + c),
    "v_lshl_add_u32": _same("u32", 3, lambda a, n, c: (a << (n & 31)) + c),
    "v_lshl_add_u64": Lanewise("u64 = u64 u32 u64", lambda a, n, c: (a << (n & 7)) + c),
    "v_lshl_or_b32": _same("u32", 3, lambda a, n, c: a << (n & 31) | c),
    "v_add_lshl_u32": _same("u32", 3, lambda a, b, n: a + b << (n & 31)),
    "v_bfe_u32": _same("u32", 3, _unsigned_field),
    "v_bfe_i32": _same("i32", 3, _signed_field),
    "v_bfi_b32": _same("u32", 3, lambda chosen, a, b: chosen & a | ~chosen & b),
    "v_bfm_b32": _same("u32", 2, lambda width, offset: (1 << (width & 31)) - 1 << (offset & 31)),
    "v_bfrev_b32": _same("u32", 1, lambda a: _REVERSED_BYTES[_bytes(a)].view(">u4")[:, 0]),
    "v_bcnt_u32_b32": _same("u32", 2, lambda a, b: np.bitwise_count(a) + b),
    "v_mbcnt_lo_u32_b32": _same("u32", 2, lambda a, b: np.bitwise_count(a & _LOWER_LANES) + b),
    "v_mbcnt_hi_u32_b32": _same("u32", 2, lambda a, b: b),
    "v_clz_i32_u32": Lanewise("i32 = u32", _leading_zeros),
    "v_cls_i32": Lanewise("i32 = i32", lambda a: _leading_zeros(a ^ a >> 31)),
    "v_ctz_i32_b32": Lanewise("i32 = u32", lambda a: _bit_length(a & -a) - 1),
    "v_alignbit_b32": _same("u32", 3, lambda a, b, n: _funnel(a, b, n & 31)),
    "v_alignbyte_b32": _same("u32", 3, lambda a, b, n: _funnel(a, b, 8 * (n & 3))),
    "v_perm_b32": _same("u32", 3, _permute_bytes),
    "v_sad_u8": _same("u32", 3, partial(_absolute_differences, np.uint8), saturates=True),
    "v_sad_u16": _same("u32", 3, partial(_absolute_differences, np.uint16), saturates=True),
    "v_sad_u32": _same("u32", 3, partial(_absolute_differences, np.uint32), saturates=True),
    "v_dot4_u32_u8": configured("u32 = u32 u32 u32", partial(_dot, 8, False), saturates=True),
    "v_dot8_u32_u4": configured("u32 = u32 u32 u32", partial(_dot, 4, False), saturates=True),
    "v_dot4_i32_iu8": configured("i32 = u32 u32 i32", partial(_dot, 8, True), saturates=True),
    "v_dot8_i32_iu4": configured("i32 = u32 u32 i32", partial(_dot, 4, True), saturates=True),
    "v_cvt_i32_i16": Lanewise("i32 = i16", np.asarray),
    "v_cvt_u32_u16": Lanewise("u32 = u16", np.asarray),
    "v_cvt_pk_u16_u32": _same("u32", 2, lambda a, b: _pack(a, b, 16, np.uint16)),
    "v_cvt_pk_i16_i32": Lanewise("u32 = i32 i32", lambda a, b: _pack(a, b, 16, np.int16)),
    "v_sat_pk_u8_i16": Lanewise("u16 = i32", lambda a: _pack(a.astype(np.int16), a >> 16, 8, np.uint8)),
    "v_ashr_pk_i8_i32": Lanewise("u16 = i32 i32 i32", lambda a, b, n: _pack(a >> (n & 31), b >> (n & 31), 8, np.int8)),
    "v_ashr_pk_u8_i32": Lanewise("u16 = i32 i32 i32", lambda a, b, n: _pack(a >> (n & 31), b >> (n & 31), 8, np.uint8)),
}

INSTRUCTIONS: dict[str, Builder] = dict(ARITHMETIC)
