"""Finds the accesses that nothing ordered. It explains a hit, and never makes one.

Two accesses to an LDS byte, one of them a write, are ordered if the first was retired before its wave
signalled a barrier, and the second was issued after its own wave had passed that barrier. Within a wave the
first must be retired before the second is issued, unless both go through the same in-order queue.
"""

from typing import Literal

import numpy as np

from regress.isa.counters import Counter
from regress.model import Record
from regress.sim.decoding import Decoding
from regress.sim.memory import Access, Array
from regress.sim.pending import Operation
from regress.sim.program import describe
from regress.sim.wave import Wave

MOST_CLASHES = 8  # Pairs of instructions. An unrolled loop has many, and all tell the same story.


class Party(Record, frozen=True):
    wave: int
    action: Literal["reads", "writes", "updates"]
    instruction: str


class Clash(Record, frozen=True):
    """`first` took effect first. `overtook` says that `second` was meant to, having been issued earlier."""

    workgroup: tuple[int, int, int]
    first: Party
    second: Party
    overtook: bool
    lds_address: int | None = None
    register: str | None = None

    def __str__(self) -> str:
        what = self.register or f"LDS address {self.lds_address:#x}"
        link = "while this earlier access is still pending:" if self.overtook else "and nothing orders that with:"
        return (
            f"clash on {what} in workgroup {self.workgroup}:\n"
            f"  wave {self.first.wave} {self.first.action} it, {self.first.instruction}\n"
            f"  {link}\n"
            f"  wave {self.second.wave} {self.second.action} it, {self.second.instruction}"
        )


Clashes = dict[frozenset[int], Clash]  # By the addresses of the two instructions.


def gravest(clashes: Clashes) -> list[Clash]:
    return sorted(clashes.values(), key=lambda clash: not clash.overtook)[:MOST_CLASHES]


class ClashFinder:
    """Of one workgroup. For each LDS byte it keeps the last write, and each wave's last read."""

    def __init__(self, lds_bytes: int, waves: int, found: Clashes) -> None:
        self._found = found
        self._operations: list[tuple[Operation, Party]] = []
        self._last: Array = np.zeros((1 + waves, lds_bytes), np.int32)  # Counted from 1; row 0 has the writes.

    def landed(self, operation: Operation) -> None:
        for access in operation.accesses:
            if access.space is operation.wave.lds:
                self._touch(operation, access)

    def executing(self, wave: Wave, op: Decoding) -> None:
        """Notes a register that the instruction reads while a load into it is pending."""
        for operations in wave.in_flight.values():
            for load in operations:
                key = _pair(op, load.op)
                if (early := op.reads & load.op.writes) and key not in self._found:
                    reader = Party(wave.number, "reads", describe(op.instruction))
                    writer = Party(wave.number, "writes", describe(load.op.instruction))
                    self._found[key] = Clash(wave.group.position, reader, writer, True, register=min(early))

    def _touch(self, operation: Operation, access: Access) -> None:
        places = (access.addresses[:, None] + np.arange(access.size)).ravel()
        party = Party(operation.wave.number, _action(operation, access), describe(operation.op.instruction))
        rivals = self._last[:, places] if access.writes else self._last[:1, places]
        for number in np.unique(rivals[rivals > 0]).tolist():
            earlier, earlier_party = self._operations[number - 1]
            if _ordered(earlier, operation) or party.action == earlier_party.action == "updates":
                continue
            overtook = _meant_to_precede(operation, earlier)
            key = _pair(earlier.op, operation.op)
            if key not in self._found or (overtook and not self._found[key].overtook):
                address = int(places[(rivals == number).any(axis=0)].min())
                self._found[key] = Clash(operation.wave.group.position, earlier_party, party, overtook, address)
        self._operations.append((operation, party))
        self._last[0 if access.writes else 1 + operation.wave.number, places] = len(self._operations)


def _pair(first: Decoding, second: Decoding) -> frozenset[int]:
    return frozenset((first.instruction.address, second.instruction.address))


def _action(operation: Operation, access: Access) -> Literal["reads", "writes", "updates"]:
    if not access.writes:
        return "reads"
    name = operation.op.instruction.opcode
    return "writes" if "_store_" in name or "_load_" in name else "updates"


def _ordered(first: Operation, second: Operation) -> bool:
    if first.wave is not second.wave:
        return first.retired is not None and first.retired[0] < second.barriers_passed
    if first.slot.counter == second.slot.counter != Counter.ASYNC:
        return True
    return first.retired is not None and first.retired[1] < second.number


def _meant_to_precede(first: Operation, second: Operation) -> bool:
    if first.wave is second.wave:
        return first.number < second.number
    return first.barriers_passed < second.barriers_passed
