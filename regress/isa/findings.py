"""What a static check found, as it is reported, stored and compared."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from regress.model import Record


class Fix(Record, omit_defaults=False):
    """One change to the machine code that closes a hazard."""

    instruction: str  # As the assembler takes it. Several are separated by semicolons.
    address: int  # It goes before the instruction at this address,
    replaces: bool = False  # or in its place.

    def __str__(self) -> str:
        if self.replaces:
            return f"change the instruction at {self.address:#x} to `{self.instruction}`"
        return f"insert `{self.instruction}` before {self.address:#x}"


class Finding(Record, omit_defaults=False):
    rule: str
    certainty: Literal["certain", "possible"]
    address: int | None  # None for a broken limit or a FileCheck mismatch.
    message: str
    kernel: str
    key: str  # The same for one bug under any compiler.
    summary: str
    cure: str = ""
    source: str = ""
    context: str = ""
    waived: str = ""  # The reason.
    doubt: str = ""  # Why it is only possible.
    path: tuple[int, ...] = ()  # The first instruction involved, the branches taken from there, and `address`.
    fixes: tuple[Fix, ...] = ()  # For `address` and for the repeats.
    repeats: tuple[int, ...] = ()  # The other addresses with the same cause.

    @property
    def places(self) -> int:
        return 1 + len(self.repeats)


def unknown_key(rule: str) -> str:
    """A waiver of this key accepts what the rule cannot decide, and none of its findings."""
    return f"{rule}:unknown"


class StaticEvidence(Record, omit_defaults=False):
    """The `evidence` of a static case's result."""

    findings: tuple[Finding, ...] = ()
    unknown: tuple[str, ...] = ()  # What could not be followed.


def static_evidence(evidence: Mapping[str, Any]) -> StaticEvidence:
    """Empty for the evidence of any other runner, even if a plugin's has a key of the same name."""
    try:
        return msgspec.convert(evidence, StaticEvidence)
    except msgspec.ValidationError:
        return StaticEvidence()
