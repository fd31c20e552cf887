"""What a static rule is, and what it can report. Public: plugins subclass `Rule`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from regress.isa.checks.analysis import KernelAnalysis
    from regress.isa.disassembly import Instruction
    from regress.isa.findings import Fix


class Hazard(NamedTuple):
    """What a rule found at one instruction."""

    at: Instruction
    message: str
    certain: bool = False
    involved: tuple[Instruction, ...] = ()  # The other instructions to show.
    subject: str = ""  # Tells it from the rule's other hazards in a gate. No addresses or register numbers.
    fix: Fix | None = None  # The smallest change that closes it.
    path: tuple[Instruction, ...] = ()  # The instruction that starts the hazard, then the branches taken to `at`.
    doubt: str = ""  # Why it is not certain.
    cause: str = ""  # Hazards with the same cause, subject, certainty and source line are reported as one.
    advice: str = ""  # Takes the place of the rule's `cure`.


class Unknown(NamedTuple):
    """The rule cannot decide. A kernel with no hazard is then unknown, and not clean."""

    reason: str


class NotChecked(NamedTuple):
    """A kind of hazard that the rule does not look for in this kernel. The report lists it, and it fails nothing."""

    what: str  # A noun phrase, such as "pipeline hazards on gfx1201".


class Note(NamedTuple):
    """A sentence that fails nothing. The report says it once, however many kernels have it."""

    text: str


class Rule(ABC):
    name: str
    summary: str  # The fault in a few words that never vary, since signatures are made of them.
    cure: str  # General advice, which follows a hazard's own fix.

    def applies_to(self, instruction_set: str) -> bool:
        """False where the hazard does not exist. The report then does not list the rule as checked."""
        return True

    @abstractmethod
    def check(self, analysis: KernelAnalysis) -> Iterable[Hazard | Unknown | NotChecked | Note]:
        """What it finds in one kernel."""


def mention(instruction: Instruction) -> str:
    """How a message names an instruction."""
    return f"{instruction.opcode} at {instruction.address:#x}"
