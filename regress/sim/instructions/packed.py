"""Packed arithmetic.

Each computes two results, as the plain instruction would. `op_sel` and `neg_lo` say which half of each source
the low result takes, and with what sign; `op_sel_hi` and `neg_hi` say so for the high one.
"""

from functools import partial

import numpy as np

from regress.sim.decoding import DST, Builder, Decoding, Reader, Step, Writer, is_float, with_sign
from regress.sim.instructions import floating, integer
from regress.sim.lanewise import Lanewise, applied, together

_MODIFIERS = (("op_sel", "neg_lo"), ("op_sel_hi", "neg_hi"))


def _half(plain: Lanewise, op: Decoding, half: int) -> tuple[Reader, Writer]:
    selection, negation = _MODIFIERS[half]
    parts, negated = op.modifier(selection, (half,) * 3), op.modifier(negation, (0,) * 3)
    result = plain.results[0]
    readers = []
    for number, kind in enumerate(plain.sources):
        if kind == "acc":
            readers.append(op.source(0, result, DST, half))
            continue
        # The one short form, `v_pk_fmac_f16`, has an inline constant in both halves.
        repeated = op.instruction.size == 4 and op.operands[1 + number].kind in ("int", "float")
        read = op.source(1 + number, kind, part=0 if repeated else parts[number])
        if negated[number] and not is_float(kind):
            raise op.unsupported("the negation of an integer operand")
        readers.append(with_sign(read, kind.replace("bf16", "f32"), False, True) if negated[number] else read)
    return applied(plain.finished(op), readers), op.destination(0, result, half)


def _packed(plain: Lanewise, op: Decoding) -> Step:
    return together(_half(plain, op, 0), _half(plain, op, 1))


def _in_bf16(plain: Lanewise) -> Lanewise:
    return Lanewise(plain.signature.replace("f32", "bf16"), plain.function)


_FLOATS = """
    add_f32 mul_f32 fma_f32 add_f16 mul_f16 fma_f16 fmac_f16 min_num_f16 max_num_f16 minimum_f16 maximum_f16
    min3_num_f16 max3_num_f16 minimum3_f16 maximum3_f16
"""
_INTEGERS = """
    mul_lo_u16 mad_i16 mad_u16 lshlrev_b16 lshrrev_b16 ashrrev_i16 min_i16 min_u16 max_i16 max_u16
    min3_i16 min3_u16 max3_i16 max3_u16
"""
_PLAIN = {
    **{name: floating.ARITHMETIC[f"v_{name}"] for name in _FLOATS.split()},
    **{name: integer.ARITHMETIC[f"v_{name}"] for name in _INTEGERS.split()},
    **{
        f"{name}_bf16": _in_bf16(floating.ARITHMETIC[f"v_{name}_f32"])
        for name in ("add", "mul", "fma", "min_num", "max_num")
    },
}
for _kind in ("i16", "u16"):
    _PLAIN[f"add_{_kind}"] = integer.ARITHMETIC[f"v_add_nc_{_kind}"]
    _PLAIN[f"sub_{_kind}"] = integer.ARITHMETIC[f"v_sub_nc_{_kind}"]
    _PLAIN[f"add_min_{_kind}"] = integer.add_then(_kind, np.minimum)
    _PLAIN[f"add_max_{_kind}"] = integer.add_then(_kind, np.maximum)

INSTRUCTIONS: dict[str, Builder] = {f"v_pk_{name}": partial(_packed, plain) for name, plain in _PLAIN.items()}
