"""Scalar integer arithmetic, comparisons and changes of EXEC."""

import operator
from collections.abc import Callable
from functools import partial

from regress.sim.addressing import signed
from regress.sim.decoding import Builder, Decoding, ScalarReader, Step, bits_in
from regress.sim.wave import EXEC, FULL_EXEC, M0, VCC, Wave

Function = Callable[..., int]
Condition = Callable[[int, int], bool]  # SCC, from the exact result and from the bits that are kept of it.


def _nonzero(exact: int, kept: int) -> bool:
    return kept != 0


def _carry(exact: int, kept: int) -> bool:
    return exact != kept


def _overflow(exact: int, kept: int) -> bool:
    return not -(2**31) <= exact < 2**31


def _reader(op: Decoding, position: int, kind: str) -> ScalarReader:
    """Beside the types: `scc`; `old` and `iold`, the result's own value; `k16`, a signed immediate."""
    if kind == "scc":
        return lambda wave: wave.scc
    if kind == "k16":
        immediate = signed(op.instruction.words[0], 16)
        return lambda wave: immediate
    if kind.endswith("old"):
        position, kind = 0, "i32" if kind == "iold" else f"u{32 * op.operands[0].count}"
    read = op.scalar(position, kind)
    if kind[0] == "u":
        return read
    sign = 1 << bits_in(kind) - 1
    return lambda wave: (read(wave) ^ sign) - sign


def _applied(function: Function, op: Decoding, kinds: list[str], first: int) -> ScalarReader:
    match [_reader(op, first + number, kind) for number, kind in enumerate(kinds)]:
        case [a]:
            return lambda wave: function(a(wave))
        case [a, b]:
            return lambda wave: function(a(wave), b(wave))
        case readers:
            return lambda wave: function(*[read(wave) for read in readers])


def _arithmetic(signature: str, function: Function, condition: Condition | None, op: Decoding) -> Step:
    result, _, *sources = signature.split()
    compute = _applied(function, op, sources, 1)
    write, ones = op.scalar_destination(0, bits_in(result)), (1 << bits_in(result)) - 1
    if condition is None:
        return lambda wave: write(wave, compute(wave) & ones)

    def step(wave: Wave) -> None:
        exact = compute(wave)
        wave.scc = condition(exact, exact & ones)
        write(wave, exact & ones)

    return step


def _op(signature: str, function: Function, condition: Condition | None = None) -> Builder:
    return partial(_arithmetic, signature, function, condition)


def _compare(sources: str, function: Function, op: Decoding) -> Step:
    compute = _applied(function, op, sources.split(), 0)

    def step(wave: Wave) -> None:
        wave.scc = bool(compute(wave))

    return step


def _select(kind: str, choose: Function, prefer_first: Function, op: Decoding) -> Step:
    """The minimum or maximum. SCC says whether it was the first source."""
    arithmetic = _arithmetic(f"{kind} = {kind} {kind}", choose, None, op)
    chose_first = _applied(prefer_first, op, [kind, kind], 1)

    def step(wave: Wave) -> None:
        wave.scc = bool(chose_first(wave))
        arithmetic(wave)

    return step


def _change_exec(function: Function, saves_old: bool, op: Decoding) -> Step:
    read, write = op.scalar(1), op.scalar_destination(0)

    def step(wave: Wave) -> None:
        old = wave.sgprs[EXEC]
        new = function(read(wave), old) & FULL_EXEC
        write(wave, old if saves_old else new)
        wave.set_exec(new)
        wave.scc = new != 0

    return step


def _move_relative(count: int, indexes_source: bool, op: Decoding) -> Step:
    """Past the last SGPR, a source is s0 and a result is dropped."""
    first = op.scalar_register(1 if indexes_source else 0)
    read, write = op.scalar(1, f"u{32 * count}"), op.scalar_destination(0, 32 * count)

    def step(wave: Wave) -> None:
        moved = (first + wave.sgprs[M0]) % 2**32
        exists = moved + count <= VCC
        if indexes_source:
            write(wave, sum(wave.sgprs[moved * exists + word] << 32 * word for word in range(count)))
        elif exists:
            wave.sgprs[moved : moved + count] = [read(wave) >> 32 * word & FULL_EXEC for word in range(count)]

    return step


def _field(bits: int, extend: bool, value: int, control: int) -> int:
    width = min(control >> 16 & 127, bits)
    field = value >> control % bits & (1 << width) - 1
    return signed(field, width) if extend and width else field


def _leading_signs(bits: int, value: int) -> int:
    return bits - (~value if value < 0 else value).bit_length() if value not in (0, -1) else -1


_LOGIC: dict[str, Function] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "and_not1": lambda a, b: a & ~b,
    "or_not1": lambda a, b: a | ~b,
}
_EXEC_LOGIC = _LOGIC | {"and_not0": lambda a, b: ~a & b, "or_not0": lambda a, b: ~a | b}
_RELATIONS = {name: getattr(operator, name.replace("lg", "ne")) for name in ("eq", "lg", "gt", "ge", "lt", "le")}


def _of_width(bits: int) -> dict[str, Builder]:
    u, i, b = f"u{bits}", f"i{bits}", f"b{bits}"
    return {
        **{f"s_{name}_{b}": _op(f"{u} = {u} {u}", logic, _nonzero) for name, logic in _LOGIC.items()},
        f"s_mov_{b}": _op(f"{u} = {u}", int),
        f"s_cmov_{b}": _op(f"{u} = {u} old scc", lambda a, old, scc: a if scc else old),
        f"s_cselect_{b}": _op(f"{u} = {u} {u} scc", lambda a, b, scc: a if scc else b),
        f"s_not_{b}": _op(f"{u} = {u}", operator.invert, _nonzero),
        f"s_lshl_{b}": _op(f"{u} = {u} u32", lambda a, n: a << n % bits, _nonzero),
        f"s_lshr_{b}": _op(f"{u} = {u} u32", lambda a, n: a >> n % bits, _nonzero),
        f"s_ashr_{i}": _op(f"{u} = {i} u32", lambda a, n: a >> n % bits, _nonzero),
        f"s_bfe_{u}": _op(f"{u} = {u} u32", partial(_field, bits, False), _nonzero),
        f"s_bfe_{i}": _op(f"{u} = {i} u32", partial(_field, bits, True), _nonzero),
        f"s_bfm_{b}": _op(f"{u} = u32 u32", lambda width, at: (1 << width % bits) - 1 << at % bits),
        f"s_brev_{b}": _op(f"{u} = {u}", lambda a: int(f"{a:0{bits}b}"[::-1], 2)),
        f"s_bcnt0_i32_{b}": _op(f"u32 = {u}", lambda a: bits - a.bit_count(), _nonzero),
        f"s_bcnt1_i32_{b}": _op(f"u32 = {u}", int.bit_count, _nonzero),
        f"s_ctz_i32_{b}": _op(f"u32 = {u}", lambda a: (a & -a).bit_length() - 1),
        f"s_clz_i32_{u}": _op(f"u32 = {u}", lambda a: bits - a.bit_length() if a else -1),
        f"s_bitset0_{b}": _op(f"{u} = u32 old", lambda n, old: old & ~(1 << n % bits)),
        f"s_bitset1_{b}": _op(f"{u} = u32 old", lambda n, old: old | 1 << n % bits),
        f"s_bitcmp0_{b}": partial(_compare, f"{u} u32", lambda a, n: ~a >> n % bits & 1),
        f"s_bitcmp1_{b}": partial(_compare, f"{u} u32", lambda a, n: a >> n % bits & 1),
        f"s_movrels_{b}": partial(_move_relative, bits // 32, True),
        f"s_movreld_{b}": partial(_move_relative, bits // 32, False),
    }


def _shift_add(shift: int) -> Builder:
    return _op("u32 = u32 u32", lambda a, b: (a << shift) + b, _carry)


INSTRUCTIONS: dict[str, Builder] = {
    **_of_width(32),
    **_of_width(64),
    **{f"s_lshl{shift}_add_u32": _shift_add(shift) for shift in (1, 2, 3, 4)},
    **{f"s_{name}_saveexec_b32": partial(_change_exec, logic, True) for name, logic in _EXEC_LOGIC.items()},
    **{f"s_{name}_wrexec_b32": partial(_change_exec, _EXEC_LOGIC[name], False) for name in ("and_not0", "and_not1")},
    **{
        f"s_cmp_{name}_{kind}": partial(_compare, f"{kind} {kind}", relation)
        for name, relation in _RELATIONS.items()
        for kind in ("i32", "u32", "u64")
        if kind != "u64" or name in ("eq", "lg")
    },
    **{f"s_min_{kind}": partial(_select, kind, min, operator.lt) for kind in ("i32", "u32")},
    **{f"s_max_{kind}": partial(_select, kind, max, operator.ge) for kind in ("i32", "u32")},
    "s_add_co_u32": _op("u32 = u32 u32", operator.add, _carry),
    "s_sub_co_u32": _op("u32 = u32 u32", operator.sub, _carry),
    "s_add_co_i32": _op("u32 = i32 i32", operator.add, _overflow),
    "s_sub_co_i32": _op("u32 = i32 i32", operator.sub, _overflow),
    "s_add_co_ci_u32": _op("u32 = u32 u32 scc", lambda a, b, carry: a + b + carry, _carry),
    "s_sub_co_ci_u32": _op("u32 = u32 u32 scc", lambda a, b, borrow: a - b - borrow, _carry),
    "s_add_nc_u64": _op("u64 = u64 u64", operator.add),
    "s_sub_nc_u64": _op("u64 = u64 u64", operator.sub),
    "s_mul_i32": _op("u32 = u32 u32", operator.mul),
    "s_mul_u64": _op("u64 = u64 u64", operator.mul),
    "s_mul_hi_u32": _op("u32 = u32 u32", lambda a, b: a * b >> 32),
    "s_mul_hi_i32": _op("u32 = i32 i32", lambda a, b: a * b >> 32),
    "s_abs_i32": _op("u32 = i32", abs, _nonzero),
    "s_absdiff_i32": _op("u32 = i32 i32", lambda a, b: abs(signed(a - b, 32)), _nonzero),
    "s_cls_i32": _op("u32 = i32", partial(_leading_signs, 32)),
    "s_cls_i32_i64": _op("u32 = i64", partial(_leading_signs, 64)),
    "s_sext_i32_i8": _op("u32 = u32", lambda a: signed(a, 8)),
    "s_sext_i32_i16": _op("u32 = u32", lambda a: signed(a, 16)),
    "s_bitreplicate_b64_b32": _op("u64 = u32", lambda a: 3 * int(f"{a:b}", 4)),
    "s_pack_ll_b32_b16": _op("u32 = u32 u32", lambda a, b: a & 0xFFFF | b << 16),
    "s_pack_lh_b32_b16": _op("u32 = u32 u32", lambda a, b: a & 0xFFFF | b & 0xFFFF_0000),
    "s_pack_hl_b32_b16": _op("u32 = u32 u32", lambda a, b: a >> 16 | b << 16),
    "s_pack_hh_b32_b16": _op("u32 = u32 u32", lambda a, b: a >> 16 | b & 0xFFFF_0000),
    "s_movk_i32": _op("u32 = k16", int),
    "s_cmovk_i32": _op("u32 = k16 old scc", lambda k, old, scc: k if scc else old),
    "s_addk_co_i32": _op("u32 = k16 iold", operator.add, _overflow),
    "s_mulk_i32": _op("u32 = k16 iold", operator.mul),
}
