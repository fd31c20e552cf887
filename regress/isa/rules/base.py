"""What a static rule is. Public: plugins subclass `Rule`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from regress.isa.checks.analysis import KernelAnalysis
    from regress.isa.disassembly import Instruction


class Hazard(NamedTuple):
    """What a rule found at one instruction."""

    at: Instruction
    message: str
    certain: bool = False
    involved: tuple[Instruction, ...] = ()  # The other instructions to show.
    subject: str = ""  # Tells it from the rule's other hazards in a gate. No addresses or register numbers.


class Rule(ABC):
    name: str
    summary: str  # The fault in a few words that never vary, since signatures are made of them.
    cure: str

    @abstractmethod
    def check(self, analysis: KernelAnalysis) -> Iterable[Hazard]:
        """The hazards in one kernel."""
