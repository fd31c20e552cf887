"""The vocabulary as frozen records. They serialise as they are: to workers, and into the database.

Stored runs hold these records as JSON, so a field may be added (with a default) but never renamed.
"""

import hashlib
from collections import Counter
from datetime import date
from enum import StrEnum
from typing import Any, Literal, dataclass_transform

import msgspec

Param = str | int | float | bool


@dataclass_transform(frozen_default=True)  # Type checkers do not see that `frozen` is inherited.
class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


def digest_of(value: Any) -> str:
    """The SHA-256 of bytes, or of the canonical JSON of records and plain data."""
    data = value if isinstance(value, bytes) else msgspec.json.encode(value, order="sorted")
    return hashlib.sha256(data).hexdigest()


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    CRASH = "crash"
    TIMEOUT = "timeout"
    SKIP = "skip"
    BUILD_ERROR = "build_error"
    ERROR = "error"


HITS = frozenset({Outcome.FAIL, Outcome.CRASH, Outcome.TIMEOUT})
COUNTED = HITS | {Outcome.PASS}


class Verdict(StrEnum):
    PASS = "pass"
    FLAKY = "flaky"
    FAIL = "fail"
    SKIP = "skip"
    ERROR = "error"


class Kernel(Record):
    path: str
    flags: tuple[str, ...] = ()
    prebuilt: bool = False  # A ready code object, which no toolchain compiles.
    folder: str | None = None  # What the paths in `flags` are relative to, if not the source's folder.
    has_host_code: bool = False  # Our headers then declare HIP's host API, which makes a build slower.
    optimize: bool = False  # IR goes through the optimiser too, and not only through code generation.


class Argument(Record, forbid_unknown_fields=True):
    """A scalar (`value`), a by-value struct (`fields`) or a buffer."""

    name: str
    dtype: str | None = None
    value: int | float | bool | tuple[int | float, ...] | None = None
    fields: tuple["Argument", ...] = ()
    shape: tuple[int, ...] | None = None
    init: str | None = None
    file: str | None = None
    output: bool = False
    expect: str | None = None
    rtol: float | None = None
    atol: float | None = None
    same_as: str | None = None  # Another buffer of the case, whose address this argument gets too.


class Launch(Record, tag="launch"):
    kernel: Kernel
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    args: tuple[Argument, ...]
    entry: str | None = None
    shared_bytes: int = 0
    reference: str | None = None
    vary_inputs: bool = False  # Draw the inputs from each attempt's seed.
    isolate: bool = False  # A fresh process for each launch on a GPU.
    cluster: tuple[int, int, int] | None = None  # Workgroups in a cluster. None: what the kernel fixes, or no cluster.


class Waiver(Record, forbid_unknown_fields=True):
    rule: str
    reason: str
    match: str = ""  # A regular expression over the finding; empty waives the whole rule.


class Limit(Record, forbid_unknown_fields=True):
    min: float | None = None
    max: float | None = None


class StaticCheck(Record, tag="static"):
    kernel: Kernel
    entry: str | None = None  # None: every kernel in the code object.
    rules: tuple[str, ...] | None = None  # None: every rule.
    waive: tuple[Waiver, ...] = ()
    counts: dict[str, str] = {}  # A measure's name, to the pattern of the instructions that it counts.
    limits: dict[str, Limit] = {}
    filecheck: str | None = None  # The patterns themselves.
    block: tuple[int, int, int] | None = None  # The workgroup that it is launched with, where the user has said.


class Metric(Record, forbid_unknown_fields=True):
    pattern: str = ""
    better: Literal["higher", "lower"] | None = None
    threshold: float | None = None  # The change for the worse that a gate rejects, as a fraction.


class Needs(Record, forbid_unknown_fields=True):
    """What must be there, or else the case skips. `$NAME` in a path is taken from the environment."""

    env: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    hint: str = ""


class Command(Record, tag="command"):
    line: str | tuple[str, ...]  # A string goes to sh.
    cwd: str
    fail_on: tuple[str, ...] = ()
    pass_on: tuple[str, ...] = ()
    skip_on: tuple[str, ...] = ()
    metrics: dict[str, Metric] = {}
    count: str | None = None  # A pattern with the groups `k` and `n`, for hits counted inside the program.
    readers: tuple[str, ...] | None = None  # None: whichever recognise the output.
    results: str | None = None  # A result file that the command writes.
    build: str | tuple[str, ...] | None = None  # Run once for each toolchain, into $REGRESS_BUILD_DIR.
    needs: Needs | None = None
    gpu: bool = True  # Takes a GPU to itself, where the host has any.
    program: Kernel | None = None  # A HIP source with a main(). Its executable replaces the first word of `line`.


class KnownFailure(Record, forbid_unknown_fields=True):
    """An `xfail` entry."""

    reason: str
    toolchains: tuple[str, ...] = ()
    signature: str = ""
    ticket: str = ""
    test: str = ""  # A pattern over the names of a command's inner tests. Empty means the whole case.
    until: date | None = None  # The last day on which the entry excuses anything.
    tolerance: float | None = None  # The rise that a gate must exclude, in place of --tolerance.


class Case(Record):
    id: str
    body: Launch | Command | StaticCheck
    suite: str = ""
    name: str = ""
    params: dict[str, Param] = {}
    source: str = ""  # The suite file.
    arch: str = "gfx1250"
    repeat: int = 20
    timeout: float = 300.0
    env: dict[str, str] = {}
    xfail: tuple[KnownFailure, ...] = ()  # Only those whose params match this case.
    deterministic: bool = False
    file_digests: dict[str, str] = {}  # Of the references and data that the case reads, by path.
    races: bool = False  # A race that the simulator sees is a hit, even where the outputs are right.
    unset_env: tuple[str, ...] = ()  # Inherited variables that its commands must not see.
    only_tests: tuple[str, ...] = ()  # The patterns of --test. Empty means all inner tests.
    simulate: bool = False  # Its launches go to the simulator, and its commands see one simulated GPU.

    @property
    def kernel(self) -> Kernel | None:
        """Where the case's device code comes from. Only a plain command has none."""
        return self.body.program if isinstance(self.body, Command) else self.body.kernel

    @property
    def is_static(self) -> bool:
        """Whether the case checks machine code without running it, so that it has a result but no hit rate."""
        return isinstance(self.body, StaticCheck)


class Pin(Record):
    name: str
    path: str
    url: str
    commit: str | None


class Toolchain(Record):
    name: str
    digest: str
    version: str = ""
    version_line: str = ""
    compiler: str | None = None
    root: str | None = None
    linker: str | None = None
    objdump: str | None = None
    filecheck: str | None = None
    borrowed: tuple[str, ...] = ()  # Which of the last three come from another install.
    commit: str | None = None  # The compiler's own, where its version line has one.
    repository: str | None = None
    manifest_commit: str | None = None  # TheRock's, with its `pins`.
    pins: tuple[Pin, ...] = ()
    flags: tuple[str, ...] = ()
    env: dict[str, str] = {}
    launcher: tuple[str, ...] = ()
    launcher_digest: str = ""  # Of its program and the files that it names.
    runner_settings: dict[str, dict[str, Param]] = {}
    rocm: str | None = None  # The root of the HIP headers and device libraries, if that is not `root`.


NO_TOOLCHAIN = Toolchain(name="none", digest="none")


class Device(Record):
    """Where an attempt ran. The simulator and a host without GPUs have no `id`."""

    host: str
    id: str = ""
    model: str = ""
    details: dict[str, str] = {}


IMPORT_RUNNER = "import"  # Stored as the runner of results that were read from files.


class Request(Record):
    """All that a runner needs for a case, the same for every attempt of it."""

    case: Case
    toolchain: Toolchain
    runner: str
    blobs: dict[str, str] = {}  # Digests in the cache, by role: "artifact", "workload", and a runner's own.
    env: dict[str, str] = {}  # The variables that regress, the toolchain and the suite set.

    @property
    def is_imported(self) -> bool:
        """Whether the results were read from files, so that regress cannot run the case again."""
        return self.runner == IMPORT_RUNNER


class Turn(Record):
    """What differs from one attempt of a request to the next."""

    seed: int
    device: Device
    tests: tuple[str, ...] = ()  # Where given, the only inner tests that are still of interest.


class Result(Record):
    """What one attempt showed of the case, or of one test inside it."""

    outcome: Outcome
    test: str = ""
    message: str = ""  # The first line names the fault, and the signature is made from it.
    signature: str = ""  # Left empty by a runner, unless it knows a better one.
    k_of_n: tuple[int, int] | None = None  # Hits and trials counted inside the program.
    metrics: dict[str, float] = {}
    log: str = ""
    evidence: dict[str, Any] = {}
    machine_fault: bool = False  # For an `error`: the machine failed, as opposed to there being no answer.
    outputs: dict[str, bytes] = {}  # A launch's outputs that had no expected bits. Never stored.
    device: Device | None = None  # Where the runner learnt more of the device than it was told.

    @property
    def runs(self) -> int:
        if self.outcome not in COUNTED:
            return 0
        return self.k_of_n[1] if self.k_of_n else 1

    @property
    def hits(self) -> int:
        if self.outcome not in HITS:
            return 0
        return self.k_of_n[0] if self.k_of_n else 1


class Job(Record):
    """A case as built by one toolchain for one runner: the thing whose attempts are counted."""

    request: Request
    side: str  # What tells it from the case's other jobs: "baseline", a toolchain's name, a commit.
    simulated: bool = False
    code_digest: str | None = None  # Of the artifact's machine code alone, without names and versions.
    settled: Result | None = None  # Known without running: a build error, a skip. It is the only attempt.

    @property
    def key(self) -> tuple[str, str]:
        return self.request.case.id, self.side


JobKey = tuple[str, str]


class Step(Record):
    """One attempt that a policy asks for. The two attempts of a pair have the same number."""

    job: JobKey
    number: int
    tests: tuple[str, ...] = ()


Order = tuple[Step, ...]  # Runs in sequence on one device.


class Attempt(Record):
    job: JobKey
    number: int
    seed: int
    device: Device
    finished: float
    seconds: float
    results: tuple[Result, ...]
    tests: tuple[str, ...] = ()  # The inner tests that the program was told to run. Empty means all of them.

    @property
    def leftover(self) -> Result | None:
        """The case's own result. Where inner tests ran and account for everything, that is a pass."""
        own = next((result for result in self.results if not result.test), None)
        return own or (Result(Outcome.PASS) if any(result.runs for result in self.results) else None)


class Tally:
    """The running counts of one case, or of one test inside it."""

    def __init__(self) -> None:
        self.runs = 0
        self.hits = 0
        self.outcomes: Counter[Outcome] = Counter()

    def add(self, result: Result) -> None:
        self.runs += result.runs
        self.hits += result.hits
        self.outcomes[result.outcome] += 1

    @property
    def verdict(self) -> Verdict:
        if self.hits:
            return Verdict.FAIL if self.hits == self.runs else Verdict.FLAKY
        if self.runs:
            return Verdict.PASS
        return Verdict.SKIP if set(+self.outcomes) == {Outcome.SKIP} else Verdict.ERROR
