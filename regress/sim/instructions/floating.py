"""Floating-point arithmetic and conversions, vector and scalar."""

from collections.abc import Callable
from functools import partial

import numpy as np

from regress.sim import floats
from regress.sim.decoding import Builder, Decoding, Reader, Step
from regress.sim.floats import fma, max_num, maximum, min_num, minimum, to_integer
from regress.sim.lanewise import Function, Lanewise, applied, configured
from regress.sim.memory import Array
from regress.sim.wave import VIEW_TYPES


def _same(kind: str, count: int, function: Function) -> Lanewise:
    return Lanewise(f"{kind} = {' '.join([kind] * count)}", function)


def _approximation(function: Callable[[Array], Array], kind: str) -> Lanewise:
    """The hardware is within an ulp or so; this is the nearest value. In f32 it knows no subnormals."""
    if kind == "f32":
        return _same(kind, 1, lambda a: floats.flushed(function(floats.flushed(a).astype(float)).astype(a.dtype)))
    return _same(kind, 1, lambda a: function(a.astype(float)))


def _sine_of_turns(turns: Array) -> Array:
    """Folded first, so that whole and half turns give an exact zero."""
    part = turns - np.rint(turns)
    folded = np.where(np.abs(part) > 0.25, np.copysign(0.5, part) - part, part)
    return np.where(turns == 0, turns, np.sin(2 * np.pi * folded))


_APPROXIMATIONS: dict[str, Callable[[Array], Array]] = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsq": lambda a: 1 / np.sqrt(a),
    "exp": np.exp2,
    "log": np.log2,
    "tanh": np.tanh,
    "sin": _sine_of_turns,
    "cos": lambda a: _sine_of_turns(a % 1 + 0.25),
}
_ROUNDINGS = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rndne": np.rint}
_FAR_EXPONENT = 5000  # Past the range of any format, and within what `ldexp` takes.


def _fraction(a: Array) -> Array:
    return np.asarray(np.minimum(a - np.floor(a), np.nextafter(a.dtype.type(1), a.dtype.type(0))))


def _median(a: Array, b: Array, c: Array) -> Array:
    ordered = max_num(min_num(a, b), min_num(max_num(a, b), c))
    return np.where(np.isnan(a) | np.isnan(b) | np.isnan(c), min_num(min_num(a, b), c), ordered)


def _exponent(values: Array) -> Array:
    """The biased field."""
    bits = values.view(f"u{values.itemsize}")
    return np.asarray((bits << 1 >> np.finfo(values.dtype).nmant + 1).astype(np.int32))


def _division_step(dtype: np.dtype[np.floating]) -> int:
    return 64 if dtype == np.float32 else 128


def _division_scale(value: Array, denominator: Array, numerator: Array) -> tuple[Array, Array]:
    """Scales `value`, which is one of the other two, so that refining their quotient meets no subnormal.

    The flag says that the quotient is then off by one step, which `v_div_fmas` takes back.
    """
    limits, step = np.finfo(value.dtype), _division_step(value.dtype)
    huge_quotient = _exponent(numerator) - _exponent(denominator) >= limits.maxexp * 3 // 4
    tiny_quotient = np.abs(numerator / denominator) < limits.tiny
    tiny_denominator, huge_denominator = (
        np.abs(denominator) < limits.tiny,
        np.abs(denominator) > 1 / limits.tiny,
    )
    cases = [
        (huge_quotient, step * (value == denominator), True),
        (tiny_denominator, step, False),
        (huge_denominator & tiny_quotient, -step * (value == denominator), True),
        (huge_denominator, -step, False),
        (tiny_quotient, step * (value == numerator), True),
        (_exponent(numerator) <= limits.nmant + 1, step, False),
    ]
    conditions, shifts, flags = zip(*cases, strict=True)
    undefined = (numerator == 0) | (denominator == 0)
    scaled = np.ldexp(value, np.select(conditions, shifts, 0))
    return np.where(undefined, np.nan, scaled), np.select(conditions, flags, False) & ~undefined


def _division_fma(a: Array, b: Array, quotient: Array, scaled: Array) -> Array:
    step = _division_step(a.dtype)
    return floats.scaled_fma(a, b, quotient, np.where(np.abs(quotient) >= 2, step, -step) * scaled)


def _division_fixup(quotient: Array, denominator: Array, numerator: Array) -> Array:
    """The special cases, and the sign. Otherwise the quotient stays as it was computed."""
    plain = numerator / denominator
    limits = np.finfo(quotient.dtype)
    special = ~np.isfinite(numerator) | ~np.isfinite(denominator) | (numerator == 0) | (denominator == 0)
    special |= _exponent(numerator) - _exponent(denominator) < limits.minexp - limits.nmant - 1
    special |= np.isinf(plain) & ~np.isfinite(quotient)
    return np.where(special, plain, np.copysign(quotient, plain))


def _basics(kind: str) -> dict[str, Lanewise]:
    whole = "i16" if kind == "f16" else "i32"
    return {
        **{f"v_{name}_{kind}": _same(kind, 1, rounding) for name, rounding in _ROUNDINGS.items()},
        **{f"v_{name}_{kind}": _same(kind, 3, fma) for name in ("fma", "fmaak", "fmamk")},
        f"v_fmac_{kind}": Lanewise(f"{kind} = {kind} {kind} acc", fma),
        f"v_add_{kind}": _same(kind, 2, np.add),
        f"v_mul_{kind}": _same(kind, 2, np.multiply),
        f"v_min_num_{kind}": _same(kind, 2, min_num),
        f"v_max_num_{kind}": _same(kind, 2, max_num),
        f"v_minimum_{kind}": _same(kind, 2, minimum),
        f"v_maximum_{kind}": _same(kind, 2, maximum),
        f"v_fract_{kind}": _same(kind, 1, _fraction),
        f"v_ldexp_{kind}": Lanewise(
            f"{kind} = {kind} {whole}", lambda a, n: np.ldexp(a, np.clip(n, -_FAR_EXPONENT, _FAR_EXPONENT))
        ),
        f"v_frexp_mant_{kind}": _same(kind, 1, lambda a: np.frexp(a)[0]),
        f"v_frexp_exp_{whole}_{kind}": Lanewise(f"{whole} = {kind}", lambda a: np.frexp(a)[1] * np.isfinite(a)),
        f"v_div_fixup_{kind}": _same(kind, 3, _division_fixup),
    }


def _nested(kind: str, inner: Function, outer: Function) -> Lanewise:
    return _same(kind, 3, lambda a, b, c: outer(inner(a, b), c))


def _below_f64(kind: str) -> dict[str, Lanewise]:
    return {
        f"v_sub_{kind}": _same(kind, 2, np.subtract),
        f"v_subrev_{kind}": _same(kind, 2, lambda a, b: b - a),
        f"v_med3_num_{kind}": _same(kind, 3, _median),
        f"v_min3_num_{kind}": _nested(kind, min_num, min_num),
        f"v_max3_num_{kind}": _nested(kind, max_num, max_num),
        f"v_minmax_num_{kind}": _nested(kind, min_num, max_num),
        f"v_maxmin_num_{kind}": _nested(kind, max_num, min_num),
        f"v_minimum3_{kind}": _nested(kind, minimum, minimum),
        f"v_maximum3_{kind}": _nested(kind, maximum, maximum),
        f"v_minimummaximum_{kind}": _nested(kind, minimum, maximum),
        f"v_maximumminimum_{kind}": _nested(kind, maximum, minimum),
    }


def _division(kind: str) -> dict[str, Lanewise]:
    return {
        f"v_div_scale_{kind}": Lanewise(f"{kind} mask = {kind} {kind} {kind}", _division_scale),
        f"v_div_fmas_{kind}": Lanewise(f"{kind} = {kind} {kind} {kind} mask", _division_fma),
    }


def _pair(low: Array, high: Array) -> Array:
    return np.asarray(low.view(np.uint16) | high.view(np.uint16).astype(np.uint32) << 16)


def _packing(convert: Callable[[Array], Array]) -> Lanewise:
    return Lanewise("u32 = f32 f32", lambda a, b: _pair(convert(a), convert(b)))


def _float_pair(convert: Callable[[Array], Array], op: Decoding) -> Function:
    """0 and 1 are exact in any format, so `clamp` may come before the rounding."""
    limit = floats.clamped if op.modifier("clamp") else np.asarray
    return lambda a, b: _pair(convert(limit(a)), convert(limit(b)))


def _nearest_halves(op: Decoding) -> Function:
    op.require_default_rounding("f16")
    if not op.keeps_subnormal_results("f16"):
        raise op.unsupported("the flushing of f16 results")
    return _float_pair(lambda a: a.astype(np.float16), op)


def _byte_as_float(byte: int) -> Lanewise:
    return Lanewise("f32 = u32", lambda a: a >> 8 * byte & 0xFF)


def _mixed_source(op: Decoding, position: int, narrow: str) -> Reader:
    """`op_sel_hi` says that a source has 16 bits, and `op_sel` then which half it is."""
    if not op.modifier("op_sel_hi", (0, 0, 0))[position - 1]:
        return op.source(position, "f32")
    half = op.modifier("op_sel", (0, 0, 0))[position - 1]
    if narrow == "bf16" and op.operands[position].kind == "float":
        # Here an inline constant is an f32, whose high half is the bf16.
        if not half:
            raise op.unsupported("the low half of an inline constant")
        half = 0
    read = op.source(position, narrow, part=half)
    return lambda wave: read(wave).astype(np.float32)


def _mixed_fma(narrow: str, half: int | None, op: Decoding) -> Step:
    op.modifier("op_sel")
    result = "f32" if half is None else narrow
    function = Lanewise(f"{result} =", lambda a, b, c: fma(a, b, c).astype(np.float32)).finished(op)
    compute = applied(function, [_mixed_source(op, position, narrow) for position in (1, 2, 3)])
    write = op.destination(0, result, half or 0)
    return lambda wave: write(wave, compute(wave))


_TO_FLOATS = "f32_f16 f16_f32 f32_f64 f64_f32 f32_bf16 f32_i32 f32_u32 f64_i32 f64_u32 f16_i16 f16_u16"
_TO_INTEGERS = "i32_f32 u32_f32 i32_f64 u32_f64 i16_f16 u16_f16"

ARITHMETIC: dict[str, Lanewise] = {
    **_basics("f16") | _basics("f32") | _basics("f64"),
    **_below_f64("f16") | _below_f64("f32") | _division("f32") | _division("f64"),
    **{
        f"v_{name}_{kind}": _approximation(function, kind)
        for name, function in _APPROXIMATIONS.items()
        for kind in ("f16", "bf16", "f32", "f64")
        if kind != "f64" or name in ("rcp", "sqrt", "rsq")
    },
    "v_rcp_iflag_f32": _approximation(np.reciprocal, "f32"),
    "v_mul_dx9_zero_f32": _same("f32", 2, lambda a, b: np.where((a == 0) | (b == 0), 0, a * b)),
    **{f"v_cvt_{types}": Lanewise(types.replace("_", " = "), np.asarray) for types in _TO_FLOATS.split()},
    **{
        f"v_cvt_{types}": Lanewise(types.replace("_", " = "), partial(to_integer, dtype=VIEW_TYPES[types[:3]]))
        for types in _TO_INTEGERS.split()
    },
    **{f"v_cvt_f32_ubyte{byte}": _byte_as_float(byte) for byte in range(4)},
    "v_cvt_floor_i32_f32": Lanewise("i32 = f32", lambda a: to_integer(np.floor(a), np.int32)),
    "v_cvt_nearest_i32_f32": Lanewise("i32 = f32", lambda a: to_integer(np.floor(a + 0.5), np.int32)),
    "v_cvt_pk_f16_f32": configured("u32 = f32 f32", _nearest_halves),
    "v_cvt_pk_bf16_f32": configured("u32 = f32 f32", partial(_float_pair, floats.to_bf16)),
    "v_cvt_pk_rtz_f16_f32": configured("u32 = f32 f32", partial(_float_pair, floats.to_f16_towards_zero)),
    "v_cvt_pk_i16_f32": _packing(partial(to_integer, dtype=np.int16)),
    "v_cvt_pk_u16_f32": _packing(partial(to_integer, dtype=np.uint16)),
    "v_pack_b32_f16": Lanewise("u32 = f16 f16", _pair),
}

# The scalar unit computes what the vector unit does. Its result is an SGPR, which takes the first lane.
_IN_BOTH_WIDTHS = "add sub mul fmac min_num max_num minimum maximum floor ceil trunc rndne"
_SCALAR = [f"{name}_{kind}" for name in _IN_BOTH_WIDTHS.split() for kind in ("f16", "f32")]
_SCALAR += ["fmaak_f32", "fmamk_f32", "cvt_pk_rtz_f16_f32"]
_SCALAR += [f"cvt_{types}" for types in ("f32_i32", "f32_u32", "i32_f32", "u32_f32", "f16_f32", "f32_f16")]

INSTRUCTIONS: dict[str, Builder] = {
    **ARITHMETIC,
    **{f"s_{name}": ARITHMETIC[f"v_{name}"] for name in _SCALAR},
    **{
        f"v_s_{name}_{kind}": ARITHMETIC[f"v_{name}_{kind}"]
        for name in ("exp", "log", "rcp", "rsq", "sqrt")
        for kind in ("f16", "f32")
    },
    "s_cvt_hi_f32_f16": Lanewise("f32 = u32", lambda a: (a >> 16).astype(np.uint16).view(np.float16)),
    "v_fma_mix_f32": partial(_mixed_fma, "f16", None),
    "v_fma_mix_f32_bf16": partial(_mixed_fma, "bf16", None),
    **{
        f"v_fma_mix{name}_{narrow}": partial(_mixed_fma, narrow, half)
        for half, name in enumerate(("lo", "hi"))
        for narrow in ("f16", "bf16")
    },
}
