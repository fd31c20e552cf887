"""The shape of a target's table. A pattern is a regular expression for the start of a mnemonic.

A `Source` is a kind of instruction that leaves some registers busy. They stay busy until enough spacers have gone
by, or until a wait frees them, as its `Clock` says. Each `Use` is something that must not happen before then.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from regress.isa.flow.graph import Step

UNTIL_A_WAIT = 1 << 30  # No number of spacers is enough.

Registers = Callable[[Step], int]  # A set as in `operands.py`. An empty one means that the row does not apply.


class Busy(NamedTuple):
    """The registers that one instruction has left busy."""

    since: int  # The clock's reading just after that instruction.
    registers: int
    variant: Any  # What `Source.variant` said of it.


# Gives what is still busy after an instruction, from the clock's reading and what was busy before it, oldest first.
Release = Callable[[Step, int, list[Busy]], list[Busy]]


class Clock(NamedTuple):
    """How an instruction ages. In each mapping the first pattern that matches wins."""

    name: str  # The unit of distance, such as "wait states", or the name of the counter.
    ticks: Mapping[str, int | Callable[[Step], int]]
    limit: int  # The longest distance that any use needs, or the largest count that a wait can name.
    fix: str  # A spacer, or a wait with `{count}` for the number of younger operations that may remain.
    releases: Mapping[str, Release] = {}
    is_counter: bool = False  # Then age alone frees nothing.
    slow: str = "(?!)"  # Instructions that take longer than they count. One of them on the way may hide a hazard.


class Use(NamedTuple):
    pattern: str
    registers: Registers
    action: str  # Follows the instruction's name in the message. It may have `{register}` and `{source}`.
    distance: int | Callable[[Any, Step], int] = UNTIL_A_WAIT  # A function gets the source's variant and the use.
    doubt: str = ""  # Why it may be harmless. Such a use has a `subject` of its own, so that it can be waived alone.
    subject: str = ""


@dataclass(frozen=True, eq=False)
class Source:
    subject: str
    pattern: str
    registers: Registers
    clock: Clock
    uses: tuple[Use, ...]
    variant: Callable[[Step], Hashable] | None = None  # What a distance or a release needs to know about it.


def release_all(step: Step, now: int, busy: list[Busy]) -> list[Busy]:
    return []


def youngest(count: int, now: int, busy: list[Busy]) -> list[Busy]:
    """What a wait for that count leaves of operations that complete in order."""
    return [each for each in busy if now - each.since < count]
