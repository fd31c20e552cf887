"""What a bisect found. The levels are stored with the run as JSON, and the dashboard draws them."""

from typing import Literal

from regress.bisect.history import Label, Limit
from regress.bisect.measuring.symptom import BisectOptions, Symptom
from regress.db.origin import Origin
from regress.model import Record

Kind = Literal["git", "toolchains", "passes", "tests"]
Status = Literal["found", "range", "no_change", "inconclusive"]


class Count(Record):
    hits: int
    runs: int
    median: float | None = None  # Of the metric, where one is followed.


class TestedPoint(Record):
    point: int
    label: Label
    count: Count
    untestable: str = ""  # The reason, where the point cannot be tested.
    same_code_as: int | None = None  # The tested point whose runs stand for this one.


class Segment(Record):
    """Neighbouring points that are equally likely to be the culprit."""

    first: int
    last: int
    probability: float  # Of all of them together.


class Level(Record):
    """The search of one history. A merge or a moved pin leads to a further one."""

    title: str
    size: int
    status: Status
    probability: float
    first: int  # The first and the last suspect. In JSON, a level with no suspects has 1 and 0.
    last: int
    suspects: list[Label]  # Where there are many, only the first and the last few.
    before: Count  # All runs before the suspects, and all after them. With no suspects, the runs at the ends.
    after: Count
    tried: list[TestedPoint]
    segments: list[Segment]
    signatures: tuple[dict[str, int], dict[str, int]]  # Of all hits before, and after.
    warnings: list[str]
    obstacle: str = ""  # The log of an end that could not be tested.
    reverted: bool = False  # The history runs backwards there: the change is that the suspects were lost.


class MovedPin(Record):
    name: str
    before: str
    after: str


class ExampleHit(Record):
    message: str
    attempt: int | None  # Its number for `regress show`.


class BisectSummary(Record):
    kind: Kind
    options: BisectOptions
    symptom: Symptom | None
    status: Status
    culprits: list[str]
    probability: float
    runs: int
    builds: int
    levels: list[Level]
    decisive: int  # The level that gave the culprits.
    run: int
    origin: Origin
    stopped: Limit | None
    simulated: bool
    runner: str
    compiler: str  # The version line of the compiler that built the kernel at the culprit.
    example: ExampleHit | None
    isa: tuple[str, str] | None  # The kernel's listing just before the culprit, and just after.
    notes: tuple[str, ...] = ()
    pins: tuple[MovedPin, ...] = ()  # What differs between two neighbouring toolchains.
    next_command: str | None = None
    reduce_command: str | None = None

    @property
    def has_culprit(self) -> bool:
        return self.status in ("found", "range")
