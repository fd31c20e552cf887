"""A pair of LDS accesses that nothing orders, and the table in which one pass collects them."""

from collections.abc import Callable
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from regress.isa.counters import Slot
from regress.isa.disassembly import Instruction
from regress.isa.flow.graph import Point


class Overlap(IntEnum):
    NONE = 0
    UNKNOWN = 1  # An address is not known well enough.
    IF_ACTIVE = 2  # The addresses are equal, in lanes or waves that may not execute the access.
    SURE = 3


class Kind(Enum):
    READ_AT_BARRIER = auto()
    WRITE_AT_BARRIER = auto()
    OWN_COPY = auto()
    NO_BARRIER = auto()


class Skipped(Enum):
    """The kinds of missing barrier that are not looked for, as the report names them."""

    ONE_STORE = "whether waves that run one store on the same bytes of LDS store the same value"
    TWO_STORES = "missing barriers between two stores to LDS, which need launch bounds or --block"
    FLAT = "missing barriers between flat accesses, where the stack is reached by flat pointers too, as at -O0"


class Race(NamedTuple):
    """Its points are in the kernel's own graph."""

    kind: Kind
    at: Point  # The barrier's signal, or else `second`.
    first: Point
    second: Point
    overlap: Overlap
    doubt: str  # Any doubt other than about the overlap.
    path: Callable[[], tuple[Instruction, ...]]  # It is searched for only if the race is reported.
    slot: Slot | None = None  # Where `first` is in flight,
    younger: int = 0  # the weakest wait that completes it,
    in_flight: int = 0  # and how many are in flight in its stream.

    @property
    def certain(self) -> bool:
        return self.overlap is Overlap.SURE and not self.doubt


Key = tuple[Kind, Point, Point | Slot | None]  # The same for one race in every pass.


class RaceTable:
    """Of the races with one key, it keeps the surest, with a wait that closes them all."""

    def __init__(self) -> None:
        self.races: dict[Key, Race] = {}
        # Accesses with no barrier after another, where an address is not known. Each has that other access.
        self.undecided: dict[Point, Point] = {}
        self.unpaired: tuple[Point, Point] | None = None  # Two that may overlap, on branches that were not compared.
        self.skipped: set[Skipped] = set()

    @property
    def has_gaps(self) -> bool:
        """Whether a closer pass may find a missing barrier at an access that is not among the undecided."""
        return self.unpaired is not None or Skipped.TWO_STORES in self.skipped

    def wants(self, key: Key, overlap: Overlap, doubtful: bool, younger: int = 0) -> bool:
        """Whether such a race could be surer than the one that it has."""
        if (known := self.races.get(key)) is None:
            return True
        if younger < known.younger:
            self.races[key] = known._replace(younger=younger)
        return overlap > known.overlap or (overlap is Overlap.SURE and not doubtful and not known.certain)

    def add(self, key: Key, race: Race) -> None:
        self.races[key] = race._replace(younger=min(race.younger, self.races.get(key, race).younger))
