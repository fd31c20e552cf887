"""Makes a vector instruction of a signature and a NumPy function, with its modifiers, DPP and dual issue.

A signature lists the operands as the listing does: "u32 mask = u32 u32" has two results and two sources.
Beside the types of `decoding`, `mask` is a bit for each lane in an SGPR (VCC, if the listing has none),
`exec` is a result that goes to EXEC, and a source `acc` is the old value of the result.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from regress.sim.decoding import DST, SRC0, Builder, Decoding, Reader, Step, Writer, is_float
from regress.sim.dpp import Dpp
from regress.sim.faults import Unsupported
from regress.sim.floats import clamped
from regress.sim.memory import Array
from regress.sim.wave import EXEC, VCC, VIEW_TYPES, Wave, bits_of, lanes_of

Function = Callable[..., Any]


@dataclass(frozen=True)
class Lanewise:
    signature: str
    function: Function
    saturates: bool = False  # `clamp` is modelled for its integer result.
    configure: Callable[[Decoding], Function] | None = None  # Gives the function, where a modifier picks it.

    @property
    def results(self) -> list[str]:
        return self.signature.partition("=")[0].split()

    @property
    def sources(self) -> list[str]:
        return self.signature.partition("=")[2].split()

    def __call__(self, op: Decoding) -> Step:
        dpp = Dpp.of(op)
        compute, write = self.plan(op, dpp)
        if dpp is None:
            return lambda wave: write(wave, compute(wave))
        if "exec" in self.results:
            raise op.unsupported("the DPP form")
        return dpp.step(compute, write)

    def plan(self, op: Decoding, dpp: Dpp | None = None) -> tuple[Reader, Writer]:
        """Reading and computing apart from writing."""
        first = len([kind for kind in self.results if kind != "exec"])
        halves = self._halves(op)
        readers = [
            self._reader(op, first + number, kind, SRC0 + number, halves[number], halves[-1])
            for number, kind in enumerate(self.sources)
        ]
        if dpp:
            readers[0] = dpp.moved(readers[0])
        writers = [_writer(op, position, kind, halves[-1]) for position, kind in enumerate(self.results)]
        return applied(self.finished(op), readers), writers[0] if len(writers) == 1 else _both(*writers)

    def finished(self, op: Decoding) -> Function:
        """The function, followed by the output modifiers."""
        function = self.configure(op) if self.configure else self.function
        kind = self.results[0]
        if is_float(kind) and len(self.results) == 1:
            return _with_float_modifiers(function, op, kind)
        if self.saturates and op.modifier("clamp"):
            return _saturated(function, kind)
        return function

    def _halves(self, op: Decoding) -> list[int]:
        """Which sources, and last whether the result, `op_sel` puts in the high half of a register."""
        kinds = [*self.sources, self.results[0]]
        chosen = list(op.modifier("op_sel", ()))
        if len(chosen) == len(kinds) - 1 and "acc" in kinds:
            chosen.insert(-1, chosen[-1])
        chosen += [0] * (len(kinds) - len(chosen))
        if any(high and kind[-2:] not in ("16", "cc") for high, kind in zip(chosen, kinds, strict=False)):
            raise op.unsupported("op_sel on an operand that is not of 16 bits")
        return chosen

    def _reader(self, op: Decoding, position: int, kind: str, field: int, half: int, result_half: int) -> Reader:
        if kind == "acc":
            return op.source(0, self.results[0], DST, result_half)
        if kind != "mask":
            return op.source(position, kind, field, half)
        if position >= len(op.operands):
            return lambda wave: lanes_of(wave.sgprs[VCC])[0]
        bits = op.scalar(position)
        return lambda wave: lanes_of(bits(wave))[0]


def configured(signature: str, configure: Callable[[Decoding], Function], saturates: bool = False) -> Lanewise:
    return Lanewise(signature, configure, saturates, configure)


def applied(function: Function, readers: list[Reader]) -> Reader:
    """Spelt out for the common arities, which saves building a list for every instruction executed."""
    match readers:
        case [a]:
            return lambda wave: function(a(wave))
        case [a, b]:
            return lambda wave: function(a(wave), b(wave))
        case [a, b, c]:
            return lambda wave: function(a(wave), b(wave), c(wave))
    return lambda wave: function(*[read(wave) for read in readers])


def together(first: tuple[Reader, Writer], second: tuple[Reader, Writer]) -> Step:
    """Both read their sources before either writes."""
    (compute_first, write_first), (compute_second, write_second) = first, second

    def step(wave: Wave) -> None:
        held = compute_first(wave).copy()
        write_second(wave, compute_second(wave))
        write_first(wave, held)

    return step


def dual_step(first: Decoding, second: Decoding, builders: Mapping[str, Builder]) -> Step:
    def plan(op: Decoding) -> tuple[Reader, Writer]:
        builder = builders.get(op.instruction.opcode) or builders.get(op.instruction.opcode.replace("dual_", ""))
        if not isinstance(builder, Lanewise):
            raise Unsupported(f"the simulator does not model {op.instruction.opcode}")
        return builder.plan(op)

    return together(plan(first), plan(second))


def _writer(op: Decoding, position: int, kind: str, half: int) -> Writer:
    if kind not in ("mask", "exec"):
        return op.destination(position, kind, half)
    write = Wave.set_exec if kind == "exec" else op.scalar_destination(position)
    return lambda wave, values: write(wave, bits_of(values) & wave.sgprs[EXEC])


def _both(write_first: Writer, write_second: Writer) -> Writer:
    def write(wave: Wave, values: Array) -> None:
        write_first(wave, values[0])
        write_second(wave, values[1])

    return write


def _with_float_modifiers(function: Function, op: Decoding, kind: str) -> Function:
    factor = op.modifier("mul", 1) / op.modifier("div", 1)
    if factor != 1:
        # The hardware ignores them while it keeps subnormal results, and compilers then do not use them.
        if op.keeps_subnormal_results(kind):
            raise op.unsupported("an output multiplier while subnormals are kept")
        unscaled = function
        function = lambda *sources: unscaled(*sources) * factor + 0  # noqa: E731
    return (lambda *sources: clamped(function(*sources))) if op.modifier("clamp") else function


def _saturated(function: Function, kind: str) -> Function:
    limits = np.iinfo(VIEW_TYPES[kind].str)

    def saturated(*sources: Array) -> Any:
        exact = function(*[values.astype(object) for values in sources])
        if isinstance(exact, tuple):
            return np.clip(exact[0], limits.min, limits.max).astype(limits.dtype), exact[1].astype(bool)
        return np.clip(exact, limits.min, limits.max).astype(limits.dtype)

    return saturated
