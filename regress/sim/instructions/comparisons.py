"""Vector comparisons, and scalar ones of floats."""

from functools import partial

import numpy as np

from regress.sim.decoding import Builder, Decoding, Step
from regress.sim.lanewise import Function, Lanewise
from regress.sim.memory import Array
from regress.sim.wave import Wave

_ORDERS: dict[str, Function] = {
    "eq": np.equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def _negated(relation: Function) -> Function:
    return lambda a, b: ~relation(a, b)


_OF_INTEGERS = _ORDERS | {"ne": np.not_equal}
_OF_FLOATS = _ORDERS | {"lg": lambda a, b: (a < b) | (a > b)}
_OF_FLOATS |= {f"n{name}": _negated(relation) for name, relation in _OF_FLOATS.items()}
_OF_FLOATS |= {"o": lambda a, b: (a == a) & (b == b), "u": lambda a, b: (a != a) | (b != b)}


def _in_class(dtype: type[np.floating], bits: Array, classes: Array) -> Array:
    """From bit 0: signalling and quiet NaN, then -infinity, normal, subnormal, zero, and back up."""
    values, limits = bits.view(dtype), np.finfo(dtype)
    size = np.abs(values)
    rank = (size > 0).astype(int) + (size >= limits.tiny) + np.isinf(size)
    quiet = (bits >> limits.nmant - 1 & 1).astype(int)
    place = np.where(np.isnan(values), quiet, np.where(np.signbit(values), 5 - rank, 6 + rank))
    return np.asarray(classes >> place & 1 == 1)


def _scalar(kind: str, relation: Function, op: Decoding) -> Step:
    first, second = op.source(0, kind), op.source(1, kind)

    def step(wave: Wave) -> None:
        wave.scc = bool(relation(first(wave), second(wave))[0])

    return step


_TESTS: dict[str, tuple[str, Function]] = {
    f"{name}_{letter}{bits}": (f"{letter}{bits} {letter}{bits}", relation)
    for letter, relations in {"i": _OF_INTEGERS, "u": _OF_INTEGERS, "f": _OF_FLOATS}.items()
    for name, relation in relations.items()
    for bits in (16, 32, 64)
} | {
    "class_f16": ("f16 u16", lambda a, classes: _in_class(np.float16, a.view(np.uint16), classes)),
    "class_f32": ("b32 u32", partial(_in_class, np.float32)),
    "class_f64": ("f64 u32", lambda a, classes: _in_class(np.float64, a.view(np.uint64), classes)),
}

INSTRUCTIONS: dict[str, Builder] = {
    **{f"v_cmp_{name}": Lanewise(f"mask = {sources}", test) for name, (sources, test) in _TESTS.items()},
    **{f"v_cmpx_{name}": Lanewise(f"exec = {sources}", test) for name, (sources, test) in _TESTS.items()},
    **{
        f"s_cmp_{name}_{kind}": partial(_scalar, kind, relation)
        for name, relation in _OF_FLOATS.items()
        for kind in ("f16", "f32")
    },
}
