"""Matrix multiply-accumulate (WMMA).

Lane L holds part of row L % 16 of A and of column L % 16 of B. Here both become [K, 16].
"""

from functools import partial
from itertools import product

import numpy as np

from regress.sim.decoding import MODE_FP16_OVERFLOW, SRC0, SRC2, Builder, Decoding, Reader, Step, splat
from regress.sim.fragments import fragment_destination, fragment_source, runs_on_whole_wave
from regress.sim.memory import Array
from regress.sim.number_formats import FORMATS
from regress.sim.wave import LANES, Wave

SIDE = 16
A, B = 0, 1  # Their places in `neg_lo` and `neg_hi`, and among the sources.
C = 2

# By element width: how many consecutive values of K a lane holds, before the lane 16 above has as many.
_RUNS = {32: 2, 16: 8, 8: 16, 6: 32, 4: 32}


def _products_first(terms: Array, c: Array) -> Array:
    return np.asarray(_in_order(terms) + c)


def _one_by_one(terms: Array, c: Array) -> Array:
    terms[0] += c
    return _in_order(terms)


def _in_order(terms: Array) -> Array:
    """NumPy adds pairwise only along the axis that is contiguous, which K is not."""
    return np.asarray(np.add.reduce(np.ascontiguousarray(terms), axis=0, initial=-0.0))


_ACCUMULATIONS = {"products-first": _products_first, "one-by-one": _one_by_one}


def _by_depth(elements: Array, width: int) -> Array:
    """From [element, lane] to [K, row or column]."""
    return elements.reshape(-1, _RUNS[width], 2, SIDE).swapaxes(1, 2).reshape(-1, SIDE)


def _by_row(elements: Array) -> Array:
    """From [element, lane] to [row, column]: the upper lanes hold the last eight rows."""
    return elements.reshape(SIDE // 2, 2, SIDE).swapaxes(0, 1).reshape(SIDE, SIDE)


def _by_lane(matrix: Array) -> Array:
    return matrix.reshape(2, SIDE // 2, SIDE).swapaxes(0, 1).reshape(SIDE // 2, LANES)


def _modifiers_of(op: Decoding, source: int) -> tuple[bool, bool]:
    low, high = (op.modifier(name, (0, 0, 0))[source] for name in ("neg_lo", "neg_hi"))
    return bool(low), bool(high)


def _factor(op: Decoding, source: int, name: str) -> Reader:
    """A or B. LLVM 22 lets `neg_lo` and `neg_hi` negate them, but those bits have since been reserved."""
    if any(_modifiers_of(op, source)):
        raise op.unsupported("a negation of A or B")
    number = FORMATS[name]
    codes = fragment_source(op, 1 + source, SRC0 + source, number.width)
    return lambda wave: _by_depth(number.decode(codes(wave)), number.width)


def _addend_codes(op: Decoding, kind: str, width: int) -> Reader:
    constant = op.constant(1 + C, kind)
    if constant is None:
        codes = fragment_source(op, 1 + C, SRC2, width)
        return lambda wave: _by_row(codes(wave))
    everywhere = np.full((SIDE, SIDE), constant % (1 << width), np.uint32)
    return lambda wave: everywhere


def _addend(op: Decoding, name: str) -> Reader:
    """C. `neg_hi` takes its absolute value, and `neg_lo` then negates it."""
    number = FORMATS[name]
    codes = _addend_codes(op, name, number.width)
    negate, absolute = _modifiers_of(op, C)
    sign = 1 << number.width - 1
    cleared, flipped = np.uint32(sign * absolute), np.uint32(sign * negate)
    return lambda wave: number.decode(codes(wave) & ~cleared ^ flipped)


def _step(op: Decoding, width: int, compute: Reader) -> Step:
    op.modifier("matrix_a_reuse"), op.modifier("matrix_b_reuse")  # Hints, which change no value.
    write = fragment_destination(op, width)

    def step(wave: Wave) -> None:
        if runs_on_whole_wave(op, wave):
            write(wave, _by_lane(compute(wave)))

    return step


def _floating(op: Decoding, a: Reader, b: Reader, addend: str = "f32", result: str = "f32") -> Step:
    """Each product is rounded to f32, and so is each sum. Only the last rounding is to the result's type."""
    if result != "f32" and op.mode & MODE_FP16_OVERFLOW:
        raise op.unsupported("the mode FP16_OVFL")
    c, number, accumulate = _addend(op, addend), FORMATS[result], _ACCUMULATIONS[op.settings["accumulate"]]

    def compute(wave: Wave) -> Array:
        terms = (a(wave)[:, :, None] * b(wave)[:, None, :]).astype(np.float32, copy=False)
        return number.encode(accumulate(terms, c(wave)))

    return _step(op, number.width, compute)


def _fixed_formats(result: str, addend: str, a: str, b: str, op: Decoding) -> Step:
    return _floating(op, _factor(op, A, a), _factor(op, B, b), addend, result)


def _formats_of(op: Decoding, source: int) -> tuple[str, str]:
    """Of the values and of the scales. `MATRIX_FMT_FP4` is fp4, and `MATRIX_SCALE_FMT_E4M3` fp8."""
    values, scales = (
        str(op.modifier(f"matrix_{'ab'[source]}_{key}", default)).rpartition("_")[2].lower().replace("e4m3", "fp8")
        for key, default in (("fmt", "fp8"), ("scale_fmt", "e8m0"))
    )
    if values not in FORMATS or scales not in FORMATS:
        raise op.unsupported("a reserved format")
    return values, scales


def _chosen_factor(op: Decoding, source: int) -> Reader:
    name = _formats_of(op, source)[0]
    if op.operands[1 + source].count * 32 != 64 * FORMATS[name].width:
        raise op.unsupported(f"{op.operands[1 + source].text} as {name} values")
    return _factor(op, source, name)


def _scale_bytes(op: Decoding, position: int, count: int) -> Reader:
    if op.operands[position].kind == "v":
        return fragment_source(op, position, None, 8)
    bits = op.scalar(position, f"u{8 * count}")

    def read(wave: Wave) -> Array:
        # Which of a scalar's bytes count is not known, and an inline 0 may mean "no scale".
        distinct = set(bits(wave).to_bytes(count, "little"))
        if len(distinct) > 1 or 0 in distinct:
            raise op.unsupported("a scale outside VGPRs that is zero, or has unequal bytes,")
        return np.broadcast_to(splat(distinct.pop(), "u32"), (count, LANES))

    return read


def _scaled_factor(op: Decoding, source: int, blocks: int) -> Reader:
    """In f64, where a value times its scale cannot overflow."""
    values, codes = _chosen_factor(op, source), _scale_bytes(op, 4 + source, blocks)
    number = FORMATS[_formats_of(op, source)[1]]
    first = SIDE * (op.modifier(f"matrix_{'ab'[source]}_scale") == "MATRIX_SCALE_ROW1")

    def read(wave: Wave) -> Array:
        scales = number.decode(codes(wave)[:, None, first : first + SIDE]).astype(np.float64)
        return (values(wave).reshape(blocks, -1, SIDE) * scales).reshape(-1, SIDE)

    return read


def _unscaled(op: Decoding) -> Step:
    return _floating(op, _chosen_factor(op, A), _chosen_factor(op, B))


def _scaled(blocks: int, op: Decoding) -> Step:
    """As in LLVM 23's assembler, only fp4 may have a scale other than E8M0, and two fp4s must agree on it."""
    formats = _formats_of(op, A), _formats_of(op, B)
    of_fp4 = {scales for values, scales in formats if values == "fp4"}
    if len(of_fp4) > 1 or any(scales != "e8m0" for values, scales in formats if values != "fp4"):
        raise op.unsupported("that combination of value and scale formats")
    return _floating(op, _scaled_factor(op, A, blocks), _scaled_factor(op, B, blocks))


def _integer_factor(op: Decoding, source: int) -> Reader:
    """Here `neg_lo` says that the bytes are signed."""
    codes = fragment_source(op, 1 + source, SRC0 + source, 8)
    kind = np.int8 if _modifiers_of(op, source)[0] else np.uint8
    return lambda wave: _by_depth(codes(wave).astype(kind), 8).astype(np.int64)


def _integer(op: Decoding) -> Step:
    a, b, c = _integer_factor(op, A), _integer_factor(op, B), _addend_codes(op, "i32", 32)
    saturates, limits = op.modifier("clamp"), np.iinfo(np.int32)

    def compute(wave: Wave) -> Array:
        sums: Array = a(wave).T @ b(wave) + c(wave).view(np.int32)
        return (sums.clip(limits.min, limits.max) if saturates else sums).astype(np.uint32)

    return _step(op, 32, compute)


INSTRUCTIONS: dict[str, Builder] = {
    "v_wmma_f32_16x16x4_f32": partial(_fixed_formats, "f32", "f32", "f32", "f32"),
    "v_wmma_f32_16x16x32_f16": partial(_fixed_formats, "f32", "f32", "f16", "f16"),
    "v_wmma_f16_16x16x32_f16": partial(_fixed_formats, "f16", "f16", "f16", "f16"),
    "v_wmma_f32_16x16x32_bf16": partial(_fixed_formats, "f32", "f32", "bf16", "bf16"),
    "v_wmma_bf16_16x16x32_bf16": partial(_fixed_formats, "bf16", "bf16", "bf16", "bf16"),
    "v_wmma_bf16f32_16x16x32_bf16": partial(_fixed_formats, "bf16", "f32", "bf16", "bf16"),
    **{
        f"v_wmma_{result}_16x16x{depth}_{a}_{b}": partial(_fixed_formats, result, result, a, b)
        for result, depth, a, b in product(("f32", "f16"), (64, 128), ("fp8", "bf8"), ("fp8", "bf8"))
    },
    "v_wmma_f32_16x16x128_f8f6f4": _unscaled,
    "v_wmma_scale_f32_16x16x128_f8f6f4": partial(_scaled, 4),
    "v_wmma_scale16_f32_16x16x128_f8f6f4": partial(_scaled, 8),
    "v_wmma_i32_16x16x64_iu8": _integer,
}
