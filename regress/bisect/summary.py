"""What a bisect found. It is stored with the run, and the dashboard draws from it."""

from typing import Literal

from regress.bisect.history import Label
from regress.bisect.subject import Question, Subject
from regress.model import Record

Kind = Literal["git", "toolchains", "passes"]
Status = Literal["found", "range", "no_change", "inconclusive"]


class Count(Record):
    hits: int
    runs: int
    median: float | None = None  # Of the metric, where one is followed.


class Tried(Record):
    point: int
    label: Label
    count: Count
    untestable: str = ""  # Why not, if so.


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
    first: int  # The suspects' points. There are none when `last` is less.
    last: int
    suspects: list[Label]  # Of many, only the first and the last few.
    before: Count  # All runs before the suspects, and all after them. With none, those of the ends.
    after: Count
    tried: list[Tried]
    segments: list[Segment]
    signatures: tuple[dict[str, int], dict[str, int]]  # Of all hits before, and after.
    warnings: list[str]
    obstacle: str = ""  # The log of an end that could not be tested.
    reverted: bool = False  # The history runs backwards there: the change is that the suspects were lost.


class MovedPin(Record):
    name: str
    before: str
    after: str


class Summary(Record):
    kind: Kind
    question: Question
    subject: Subject | None
    status: Status
    culprits: list[str]
    probability: float
    runs: int
    builds: int
    levels: list[Level]
    decisive: int  # The level that gave the culprits.
    run: int
    stopped: str  # Why it ended early: "budget", "max_runs", "interrupted" or "no_device".
    simulated: bool
    runner: str
    compiler: str  # The version line of the one that built the kernel at the culprit.
    example: str  # The message of one hit.
    example_attempt: int | None
    isa: tuple[str, str] | None  # The kernel's listing just before the culprit, and just after.
    notes: tuple[str, ...] = ()
    pins: tuple[MovedPin, ...] = ()  # What differs between two neighbouring toolchains.
    next_command: str = ""
