"""What a field of a hardware register may hold at each point of a kernel."""

from bisect import bisect_left
from collections import defaultdict

from regress.isa.flow.graph import Point, Step, solve
from regress.isa.pipeline.engine import IndexedKernel
from regress.isa.pipeline.operands import hardware_register_id

HW_REG_SCHED_MODE = 26

Values = frozenset[int | None]  # None is a value that is not known.


class ModeField:
    """Those bits of the register. They are zero at a kernel's entry."""

    def __init__(self, code: IndexedKernel, register: int, bits: range) -> None:
        self._writes: dict[int, list[tuple[int, Values]]] = defaultdict(list)
        for number, position in sorted(code.matching("s_setreg")):
            step = code.graph[number, position]
            if hardware_register_id(step) == register and (values := _written(step, bits)):
                self._writes[number].append((position, values))
        self.is_written = bool(self._writes)

        def leave(number: int, values: Values) -> dict[int, Values]:
            writes = self._writes.get(number)
            return dict.fromkeys(code.graph.blocks[number].successors, writes[-1][1] if writes else values)

        self._starts = solve(Values({0}), leave, Values.union) if self.is_written else {}

    def at(self, point: Point) -> Values:
        writes = self._writes.get(point[0], [])
        earlier = bisect_left(writes, point[1], key=lambda write: write[0])
        return writes[earlier - 1][1] if earlier else self._starts.get(point[0], Values({0}))


def _written(step: Step, bits: range) -> Values:
    """Empty if the `s_setreg` leaves those bits alone."""
    words = step.instruction.words
    offset, width = (words[0] >> 6) & 31, ((words[0] >> 11) & 31) + 1
    if bits.start >= offset + width or bits.stop <= offset:
        return Values()
    if step.instruction.opcode != "s_setreg_imm32_b32" or bits.start < offset or bits.stop > offset + width:
        return Values({None})
    return Values({(words[1] >> (bits.start - offset)) & ((1 << len(bits)) - 1)})
