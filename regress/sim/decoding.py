"""What the builder of an instruction gets: its operands and modifiers, made into readers and writers.

A builder runs once for each instruction, and returns a step, which runs each time that a wave executes it:

    def _build(op: Decoding) -> Step:
        source, write = op.source(1, "f32"), op.destination(0, "f32")
        return lambda wave: write(wave, np.abs(source(wave)))

Types are u, i or f with 16, 32 or 64; `bf16`, which is read as f32; and `b16` and `b32`, unsigned bits whose
sign a source modifier may change. A modifier that no builder asks for makes the instruction unsupported.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from regress.isa.counters import slots_of
from regress.isa.disassembly import Instruction, Operand
from regress.sim import floats
from regress.sim.faults import Crash, Unsupported
from regress.sim.memory import Array
from regress.sim.wave import (
    ALL_LANES,
    APERTURE_SHIFT,
    EXEC,
    LANES,
    LDS_APERTURE,
    M0,
    NULL,
    SCRATCH_APERTURE,
    TTMP0,
    VCC,
    VIEW_TYPES,
    Wave,
)

ARCH = "gfx1250"

Step = Callable[[Wave], bool | None]  # True ends the wave's turn.
Builder = Callable[["Decoding"], Step]
Reader = Callable[[Wave], Array]  # 32 values. They may be the register itself: copy what is kept.
Writer = Callable[[Wave, Array], None]
ScalarReader = Callable[[Wave], int]
ScalarWriter = Callable[[Wave, int], None]

# The fields of `s_set_vgpr_msb`, numbered as they lie in MODE from bit 12 on.
DST, SRC0, SRC1, SRC2 = range(4)
MODE_BANK_SHIFT = 12
MODE_FP16_OVERFLOW = 1 << 23

_STORED_AS = {"b16": "u16", "b32": "u32", "bf16": "u16"}
_NAMED_REGISTERS = {"vcc": VCC, "vcc_lo": VCC, "vcc_hi": VCC + 1, "m0": M0, "null": NULL}
_NAMED_REGISTERS |= {"exec": EXEC, "exec_lo": EXEC, "exec_hi": EXEC + 1}
_APERTURES = {
    "src_shared_base": LDS_APERTURE << APERTURE_SHIFT,
    "src_shared_limit": LDS_APERTURE << APERTURE_SHIFT | 0xFFFF_FFFF,
    "src_flat_scratch_base_lo": SCRATCH_APERTURE << APERTURE_SHIFT,
    "src_flat_scratch_base_hi": SCRATCH_APERTURE << APERTURE_SHIFT - 32,
    "null": 0,
}
_CACHE_HINTS = ("th", "scope", "nv")  # With one coherent memory they change no value.


def bits_in(kind: str) -> int:
    return int(kind[-2:])


def is_float(kind: str) -> bool:
    return "f" in kind


@lru_cache(maxsize=8192)
def splat(bits: int, stored: str) -> Array:
    """The same bits in every lane. Shared, so never written to."""
    return np.frombuffer(bits.to_bytes(bits_in(stored) // 8, "little") * LANES, VIEW_TYPES[stored])


class Decoding:
    def __init__(self, instruction: Instruction, mode: int, vgprs: int, settings: Mapping[str, str]) -> None:
        self.instruction = instruction
        self.operands = instruction.operands
        self.mode = mode  # The MODE register: an instruction is decoded anew for each value of it.
        self.vgprs = vgprs
        self.settings = settings
        self.slots = slots_of(instruction, ARCH)
        self.unread_modifiers = set(instruction.modifiers).difference(_CACHE_HINTS)
        self._unread_signs = {n for n, each in enumerate(self.operands) if each.neg or each.abs or each.sext}
        self._unread_halves = {n for n, each in enumerate(self.operands) if each.half == "h"}
        self.reads: set[str] = set()  # Registers by name, for finding one that is read before its load.
        self.writes: set[str] = set()

    def modifier(self, name: str, default: Any = None) -> Any:
        """Asking for a modifier says that it is modelled."""
        self.unread_modifiers.discard(name)
        return self.instruction.modifiers.get(name, default)

    def check_modifiers(self) -> None:
        if self.unread_modifiers:
            raise self.unsupported(f"the modifier {min(self.unread_modifiers)}")
        if self._unread_signs:
            raise self.unsupported(f"a source modifier on operand {min(self._unread_signs)}")
        if self._unread_halves:
            raise self.unsupported(f"the high half as operand {min(self._unread_halves)}")

    def unsupported(self, what: str) -> Unsupported:
        return Unsupported(f"the simulator does not model {what} of {self.instruction.opcode}")

    def register(self, position: int, field: int | None, is_source: bool = False) -> int:
        """The number of the operand's first VGPR, in the bank that `field` selects.

        One in the `DST` bank is taken to be a result, unless `is_source`.
        """
        operand = self.operands[position]
        if operand.kind != "v":
            raise self.unsupported(f"{operand.text} as operand {position}")
        bank = 0 if field is None else self.mode >> MODE_BANK_SHIFT + 2 * field & 3
        first = operand.index + 256 * bank
        if first + operand.count > self.vgprs:
            last = first + operand.count - 1
            raise Crash(f"use of a register that the kernel did not ask for\nv{last}, where it has {self.vgprs}")
        names = (f"v{number}" for number in range(first, first + operand.count))
        (self.writes if field == DST and not is_source else self.reads).update(names)
        return first

    def source(self, position: int, kind: str, field: int | None = None, part: int = 0) -> Reader:
        """Each lane's value. `part` picks a half of a packed operand; `field` defaults to the position."""
        operand = self.operands[position]
        stored = _STORED_AS.get(kind, kind)
        if operand.kind == "v":
            index = self._index(position, stored, position if field is None else field, part, True)
            read: Reader = lambda wave: wave.views[stored][index]  # noqa: E731
        else:
            read = self._uniform(position, kind, part)
        if (operand.neg or operand.abs) and kind[0] in "bf":
            self._unread_signs.discard(position)
            read = with_sign(read, stored, operand.abs, operand.neg)
        if kind == "bf16":
            return _then(read, floats.from_bf16)
        return _then(read, floats.flushed) if is_float(kind) and not self._denormals(kind) & 1 else read

    def destination(self, position: int, kind: str, part: int = 0, field: int = DST) -> Writer:
        """Writes the active lanes, converting to the type as NumPy does. An SGPR takes the first lane."""
        stored = _STORED_AS.get(kind, kind)
        if self.operands[position].kind == "v":
            write = _register_writer(stored, self._index(position, stored, field, part, False))
        else:
            write = _first_lane_writer(stored, self.scalar_destination(position))
        if kind == "bf16":
            return _before(write, floats.to_bf16)
        if not is_float(kind):
            return write
        self.require_default_rounding(kind)
        if self.keeps_subnormal_results(kind):
            return write
        return _before(write, lambda values: floats.flushed(values.astype(VIEW_TYPES[stored])))

    def require_default_rounding(self, kind: str) -> None:
        if self.mode >> (0 if kind == "f32" else 2) & 3:
            raise self.unsupported("a rounding mode other than to nearest even")
        if kind == "f16" and self.mode & MODE_FP16_OVERFLOW:
            raise self.unsupported("the mode FP16_OVFL")

    def keeps_subnormal_results(self, kind: str) -> bool:
        return bool(self._denormals(kind) & 2)

    def scalar(self, position: int, kind: str = "u32") -> ScalarReader:
        """The bits of an SGPR, a run of them or a constant, as an unsigned number."""
        operand = self.operands[position]
        constant = self.constant(position, kind)
        if constant is not None:
            return lambda wave: constant
        if operand.text == "src_scc":
            return lambda wave: int(wave.scc)
        first = self.scalar_register(position)
        count = max(operand.count, bits_in(kind) // 32)
        self.reads.update(f"s{number}" for number in range(first, first + count))
        if count == 1:
            return lambda wave: wave.sgprs[first]
        if count == 2:
            return lambda wave: wave.sgprs[first] | wave.sgprs[first + 1] << 32
        return lambda wave: sum(wave.sgprs[first + word] << 32 * word for word in range(count))

    def scalar_destination(self, position: int, bits: int = 32) -> ScalarWriter:
        """Takes an unsigned number that fits."""
        first = self.scalar_register(position)
        if first == NULL:
            return lambda wave, value: None
        if first == EXEC:  # A wave of 32 lanes has no use for the high half.
            return lambda wave, value: wave.set_exec(value & 0xFFFF_FFFF)

        def write_one(wave: Wave, value: int) -> None:
            wave.sgprs[first] = value

        def write_two(wave: Wave, value: int) -> None:
            wave.sgprs[first + 1], wave.sgprs[first] = divmod(value, 1 << 32)

        return write_two if bits == 64 else write_one

    def scalar_register(self, position: int) -> int:
        operand = self.operands[position]
        if operand.kind in ("s", "ttmp"):
            return operand.index + (TTMP0 if operand.kind == "ttmp" else 0)
        if operand.text not in _NAMED_REGISTERS:
            raise self.unsupported(f"the operand {operand.text}")
        return _NAMED_REGISTERS[operand.text]

    def constant(self, position: int, kind: str) -> int | None:
        """The bits of an operand that is known without a wave: 64 for a 64-bit type, and otherwise 32."""
        operand = self.operands[position]
        width = max(bits_in(kind), 32)
        if operand.kind == "float":
            return _float_bits(operand, kind)
        if operand.kind != "int":
            known = _APERTURES.get(operand.text)
            return None if known is None else known % (1 << width)
        value = int(operand.value)
        if width == 64 and operand.text.startswith("0x") and value >> 32 == 0:
            return self._short_literal(value, kind)
        return value % (1 << width)

    def _short_literal(self, value: int, kind: str) -> int:
        """The listing shows 32 bits of a 64-bit operand. The encoding tells which they are."""
        if self.instruction.words[-2:] == (value, 0):
            return value
        if kind == "f64":
            return value << 32
        if value >> 31:
            raise self.unsupported("a 32-bit literal with its top bit set in a 64-bit operand")
        return value

    def _index(self, position: int, stored: str, field: int, part: int, is_source: bool) -> int:
        """The operand's place in the view of that type."""
        first = self.register(position, field, is_source)
        if bits_in(stored) == 16:
            self._unread_halves.discard(position)
            return 2 * first + (part or self.operands[position].half == "h")
        if bits_in(stored) == 32:
            return first + part
        if first % 2:
            raise self.unsupported("a pair of registers that starts at an odd one")
        return first // 2

    def _uniform(self, position: int, kind: str, part: int) -> Reader:
        """A packed f32 instruction reads one dword of a scalar, for both halves."""
        stored = _STORED_AS.get(kind, kind)
        shift, ones = 16 * part if bits_in(kind) == 16 else 0, (1 << bits_in(kind)) - 1
        constant = self.constant(position, kind)
        if constant is not None:
            values = splat(constant >> shift & ones, stored)
            return lambda wave: values
        read = self.scalar(position, kind)
        return lambda wave: splat(read(wave) >> shift & ones, stored)

    def _denormals(self, kind: str) -> int:
        """Bit 0 keeps them in sources, and bit 1 in results."""
        return self.mode >> (4 if kind == "f32" else 6) & 3


def with_sign(read: Reader, stored: str, absolute: bool, negate: bool) -> Reader:
    """Changes only the sign bit, of a NaN too."""
    unsigned = f"u{bits_in(stored)}"
    raw, dtype = VIEW_TYPES[unsigned], VIEW_TYPES[stored]
    sign = 1 << bits_in(stored) - 1
    if absolute and not negate:
        return lambda wave: (read(wave).view(raw) & splat(sign - 1, unsigned)).view(dtype)
    change = np.bitwise_or if absolute else np.bitwise_xor
    return lambda wave: change(read(wave).view(raw), splat(sign, unsigned)).view(dtype)


def _float_bits(operand: Operand, kind: str) -> int:
    """An inline constant has the format of its operand. A 16-bit integer gets the low half of the f32."""
    if kind == "bf16":
        return int(np.float32(operand.value).view(np.uint32)) >> 16
    if bits_in(kind) == 64:
        exact = 0.15915494309189532 if abs(operand.value - 0.159) < 0.001 else operand.value  # 1 / (2 pi)
        return int(np.float64(exact).view(np.uint64))
    if kind == "f16":
        return int(np.float16(operand.value).view(np.uint16))
    return int(np.float32(operand.value).view(np.uint32))


def _register_writer(stored: str, index: int) -> Writer:
    def write(wave: Wave, values: Array) -> None:
        if wave.lanes is ALL_LANES:
            wave.views[stored][index] = values
        else:
            np.copyto(wave.views[stored][index], values, "unsafe", wave.mask)

    return write


def _first_lane_writer(stored: str, write: ScalarWriter) -> Writer:
    dtype = VIEW_TYPES[stored]
    return lambda wave, values: write(wave, int.from_bytes(values[:1].astype(dtype).tobytes(), "little"))


def _then(read: Reader, convert: Callable[[Array], Array]) -> Reader:
    return lambda wave: convert(read(wave))


def _before(write: Writer, convert: Callable[[Array], Array]) -> Writer:
    return lambda wave, values: write(wave, convert(values))
