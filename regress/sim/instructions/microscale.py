"""Conversions to and from 8-, 6- and 4-bit floats, with and without a scale."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from regress.sim.decoding import MODE_FP16_OVERFLOW, SRC0, Builder, Decoding, Reader, Step
from regress.sim.fragments import fragment_destination, fragment_source
from regress.sim.lanewise import Function, Lanewise, configured
from regress.sim.memory import Array
from regress.sim.number_formats import FORMATS, unpack
from regress.sim.wave import LANE_IDS, Wave

_HALF_WAVE = 16
_LOWEST_SCALE = 2.0**-127

# By `scale_sel // 2`: which byte of the scale register the lower and the upper 16 lanes use.
_SCALE_BYTES_FOR_8_BITS = ((0, 0), (2, 2), (1, 1), (3, 3))
_SCALE_BYTES_BELOW_8_BITS = ((0, 1), (2, 3), (0, 2), (1, 3))


def _encoder(op: Decoding, name: str) -> Callable[[Array], Array]:
    saturate = bool(op.mode & MODE_FP16_OVERFLOW) and name in ("f16", "fp8", "bf8")
    return partial(FORMATS[name].encode, saturate=saturate)


def _shared_scale(op: Decoding, width: int) -> Reader:
    """The scale comes from lane L % 16 of the half of the wave that `scale_sel` names, not from lane L."""
    pair, half = divmod(op.modifier("scale_sel", 0), 2)
    table = _SCALE_BYTES_FOR_8_BITS if width == 8 else _SCALE_BYTES_BELOW_8_BITS
    if pair >= len(table):
        raise op.unsupported("a scale_sel above 7")
    lanes = LANE_IDS % _HALF_WAVE + _HALF_WAVE * half
    shifts = 8 * np.repeat(table[pair], _HALF_WAVE).astype(np.uint32)
    words, per_lane = op.source(2, "u32"), op.operands[2].kind == "v"

    def read(wave: Wave) -> Array:
        if per_lane and not wave.mask[lanes[wave.lanes]].all():
            raise op.unsupported("a scale that comes from an inactive lane")
        return FORMATS["e8m0"].decode(words(wave)[lanes] >> shifts & 0xFF)

    return read


def _reciprocal_of_own_scale(op: Decoding, width: int) -> Reader:
    scales = op.source(2, "b32")

    def read(wave: Wave) -> Array:
        values = scales(wave).view(np.float32).astype(np.float64)
        active = values[wave.lanes]
        if ((np.frexp(active)[0] != 0.5) | (active < _LOWEST_SCALE)).any():
            raise op.unsupported("a scale that is not a power of two from 2^-127 up")
        return 1 / values

    return read


def _scaled(factor: Callable[[Decoding, int], Reader], source: str, result: str, op: Decoding) -> Step:
    """The product is exact in f64, so there is one rounding."""
    number = FORMATS[source]
    codes, factors = fragment_source(op, 1, SRC0, number.width), factor(op, number.width)
    encode, write = _encoder(op, result), fragment_destination(op, FORMATS[result].width)
    return lambda wave: write(wave, encode(np.multiply(number.decode(codes(wave)), factors(wave), dtype=float)))


def _widen_one(source: str, result: str, op: Decoding) -> Function:
    """`clamp` on the fp8 to f32 form selects unsigned E5M3 in its place."""
    is_e5m3 = (source, result) == ("fp8", "f32") and op.modifier("clamp")
    number, shift = FORMATS["e5m3" if is_e5m3 else source], 8 * op.modifier("byte_sel", 0)
    return lambda words: FORMATS[result].encode(number.decode(words >> shift & 0xFF))


def _widen_pair(source: str, result: str, halves: Array) -> Array:
    codes = unpack(halves[None].astype(np.uint32), 8)[:2]
    low, high = FORMATS[result].encode(FORMATS[source].decode(codes)).astype(np.uint64)
    return np.asarray(low | high << FORMATS[result].width)


def _narrow_pair(source: str, result: str, op: Decoding) -> Function:
    number, encode = FORMATS[source], _encoder(op, result)

    def narrow(*registers: Array) -> Array:
        low, high = encode(number.decode(unpack(np.stack(registers), number.width)))
        return np.asarray(low | high << 8)

    return narrow


INSTRUCTIONS: dict[str, Builder] = {}
for _narrow, _wide in product(("fp8", "bf8", "fp6", "bf6", "fp4"), ("f32", "f16", "bf16")):
    _count = 16 if FORMATS[_narrow].width == 6 else 8
    INSTRUCTIONS |= {
        f"v_cvt_scale_pk{_count}_{_wide}_{_narrow}": partial(_scaled, _shared_scale, _narrow, _wide),
        f"v_cvt_scalef32_pk{_count}_{_narrow}_{_wide}": partial(_scaled, _reciprocal_of_own_scale, _wide, _narrow),
    }
for _narrow in ("fp8", "bf8"):
    INSTRUCTIONS |= {
        f"v_cvt_f32_{_narrow}": configured("u32 = u32", partial(_widen_one, _narrow, "f32")),
        f"v_cvt_f16_{_narrow}": configured("u16 = u32", partial(_widen_one, _narrow, "f16")),
        f"v_cvt_pk_f32_{_narrow}": Lanewise("u64 = u16", partial(_widen_pair, _narrow, "f32")),
        f"v_cvt_pk_f16_{_narrow}": Lanewise("u32 = u16", partial(_widen_pair, _narrow, "f16")),
        f"v_cvt_pk_{_narrow}_f32": configured("u16 = b32 b32", partial(_narrow_pair, "f32", _narrow)),
        f"v_cvt_pk_{_narrow}_f16": configured("u16 = u32", partial(_narrow_pair, "f16", _narrow)),
    }
