"""What a reduction found."""

from regress.engine.policy import StopReason
from regress.model import Launch, Record, StaticCheck, Toolchain
from regress.reduce.faults import Fault


class Measurement(Record, omit_defaults=False):
    """Runs of one kernel with one compiler. A kernel that is not launched has one."""

    kernel: str  # "original" or "reduced"
    toolchain: str
    runs: int
    with_fault: int
    failed: int  # With wrong values, a crash or a finding. A race alone does not count.


class BlamedPass(Record):
    name: str | None
    explanation: str


class LitTest(Record):
    header: str  # What stands before the IR.
    fails_on: str
    passes_on: str | None  # None: no compiler here gets a crashing kernel through.


class ReduceSummary(Record, kw_only=True):
    case: str
    arch: str
    folder: str
    fault: Fault
    toolchain: Toolchain
    baseline: Toolchain | None
    controls: list[str]  # The compilers that got every candidate right.
    front_end: str
    reducer: str  # The version of llvm-reduce.
    ir: str
    body: Launch | StaticCheck
    original_instructions: int
    instructions: int
    candidates: int
    stopped: StopReason
    measurements: list[Measurement]
    confirmed: bool  # On fresh seeds the fault shows, and the controls are clean.
    commands: list[str]
    explanation: str = ""  # Of one hit of the reduced kernel.
    missing: str = ""  # The instruction that would close the hazard, and what it goes before.
    barriers_release: bool | None = None  # Whether every barrier follows a release fence. None if there is none.
    may_be_rounding: bool = False  # The wrong values depend on flags that let the compiler choose how to round.
    same_code: bool = False  # The baseline gives the same machine code, so only its other settings differ.
    inputs: dict[str, list[str]] = {}  # For a wrong result or a kernel's crash, the values in each small buffer.
    listing: str = ""
    difference: str = ""  # From the baseline's machine code, where no instruction is known to be at fault.
    blamed: BlamedPass | None = None
    lit: LitTest | None = None
