"""The keys of a suite file, once its templates are filled in."""

from datetime import date
from typing import Annotated, Any, Literal

from msgspec import Meta

from regress.model import Argument, Limit, Needs, Param, Record, Waiver
from regress.targets import TARGET_PATTERN

Positive = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]
Axes = Positive | Annotated[tuple[Positive, ...], Meta(min_length=1, max_length=3)]
Line = str | tuple[Param, ...]
Patterns = str | tuple[str, ...]


class Table(Record, forbid_unknown_fields=True):
    pass


class Defaults(Table):
    """Keys that may stand at the top of the file or in a case."""

    arch: Annotated[str, Meta(pattern=TARGET_PATTERN)] | None = None
    repeat: Positive | None = None
    timeout: Seconds | None = None
    env: dict[str, Param] = {}
    build: Line | None = None
    needs: Needs | None = None
    races: bool | None = None
    simulate: bool | None = None


class SuiteTable(Defaults):
    kernels: dict[str, dict[str, Any]] = {}
    cases: list[dict[str, Any]] = []


class KernelTable(Table):
    source: str | None = None
    code_object: str | None = None
    flags: tuple[Param, ...] = ()
    compile_commands: str | None = None
    optimize: bool = False


class CheckTable(Table):
    rules: tuple[str, ...] | None = None
    waive: tuple[Waiver, ...] = ()
    counts: dict[str, str] = {}
    limits: dict[str, float | Limit] = {}
    filecheck: str | None = None


class XfailTable(Table):
    reason: str | None = None
    params: dict[str, Param | tuple[Param, ...]] = {}
    toolchains: Patterns = ()
    signature: str = ""
    test: str = ""
    ticket: str | int = ""
    until: date | None = None
    tolerance: str | None = None


class ConfigXfailTable(XfailTable):
    """An `[[xfail]]` of regress.toml."""

    case: str = ""


class MetricTable(Table):
    pattern: str = ""
    better: Literal["higher", "lower"] | None = None
    threshold: str | None = None


class CaseTable(Defaults, kw_only=True):
    name: Annotated[str, Meta(min_length=1)]
    params: dict[str, Any] = {}
    xfail: str | tuple[XfailTable, ...] | XfailTable = ()
    deterministic: bool = False

    kernel: str | None = None
    entry: str | None = None
    check: CheckTable | None = None

    grid: Axes | None = None
    block: Axes | None = None
    cluster: Axes | None = None
    shared_bytes: Annotated[int, Meta(ge=0)] = 0
    args: tuple[Argument, ...] = ()
    reference: str | None = None
    vary_inputs: bool = False
    isolate: bool = False

    command: Line | None = None
    cwd: str = "."
    fail_on: Patterns = ()
    pass_on: Patterns = ()
    skip_on: Patterns = ()
    metrics: dict[str, str | MetricTable] = {}
    count: str | None = None
    readers: Patterns | None = None
    results: str | None = None
    gpu: bool = True


class ProgramTable(CaseTable, kw_only=True):
    """A case with `program`. Its `args` are words, where a launch's are tables."""

    program: str
    flags: tuple[Param, ...] = ()
    compile_commands: str | None = None
    args: tuple[Param, ...] = ()  # type: ignore[assignment]


LAUNCH_KEYS = frozenset({"grid", "block", "cluster", "shared_bytes", "args", "reference", "vary_inputs", "isolate"})
KERNEL_KEYS = frozenset({"kernel", "entry", "check"}) | LAUNCH_KEYS
PROGRAM_KEYS = frozenset({"program", "flags", "compile_commands"})
COMMAND_KEYS = frozenset(
    {
        "command",
        "cwd",
        "metrics",
        "fail_on",
        "pass_on",
        "skip_on",
        "count",
        "readers",
        "results",
        "gpu",
        "build",
        "needs",
    }
)
