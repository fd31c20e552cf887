"""Names the pass that brings the fault into the reduced kernel."""

import re
from pathlib import Path

from msgspec.structs import replace

from regress.bisect.measuring.symptom import BisectOptions
from regress.bisect.passes import bisect_passes
from regress.engine.policy import StopReason
from regress.engine.session import Session
from regress.engine.settings import Settings
from regress.model import Case, Toolchain
from regress.reduce.faults import Fault
from regress.reduce.machine_code import FaultSite
from regress.reduce.summary import BlamedPass
from regress.toolchains.compiling import compile_flags, compile_object

_SEARCH_RUNS, _SEARCH_SECONDS = 3000, 300
_MOST_NAMED_PASSES = 3
_DUMP = re.compile(r"^# \*\*\* IR Dump After .*\(([\w-]+)\) \*\*\*", re.MULTILINE)


def searched_pass(case: Case, toolchain: Toolchain, fault: Fault, seed: int, scratch: Path) -> BlamedPass:
    """By `bisect passes`, in a database that is thrown away. Half-optimised code may fail in other ways."""
    options = BisectOptions(signature=fault.signature if fault.is_only_a_symptom else None)
    settings = Settings(db=scratch / "passes.db", slots=1, seed=seed, budget=_SEARCH_SECONDS, simulate=True)
    with Session("bisect", settings) as session:
        summary = bisect_passes(session, [replace(case, source="")], toolchain, options, _SEARCH_RUNS)
    if session.stop_reason is StopReason.INTERRUPTED:
        raise KeyboardInterrupt
    if summary.status == "no_change":
        return BlamedPass(None, "With -opt-bisect-limit=0 the fault is still there, so no optional pass causes it.")
    if not summary.has_culprit:
        return BlamedPass(None, "A search over -opt-bisect-limit gave no answer.")
    names = " or ".join(dict.fromkeys(summary.culprits))
    suspects = summary.levels[summary.decisive].suspects
    suspect = suspects[-1]
    if len(set(summary.culprits)) > _MOST_NAMED_PASSES:
        span = f"between {summary.culprits[0]} ({suspects[0].subject}) and {summary.culprits[-1]} ({suspect.subject})"
        return BlamedPass(
            None, f"A search over -opt-bisect-limit finds that the fault appears {span}, where other failures hide it."
        )
    return BlamedPass(
        names, f"A search over -opt-bisect-limit finds that the fault appears with {names} ({suspect.subject})."
    )


def pass_that_drops_wait(case: Case, toolchain: Toolchain, site: FaultSite) -> BlamedPass | None:
    """-opt-bisect-limit cannot skip the passes that place waits. So this follows the missing wait through the MIR."""
    missing = re.fullmatch(r"(?:s_wait_(\w+cnt)|s_waitcnt) .* before (s_barrier\w*)", site.missing)
    if case.kernel is None or missing is None:
        return None
    counter, before = missing.groups()
    wait = rf"S_WAIT_\w*{counter.upper()}\w*" if counter else r"S_WAITCNT\w*"
    guarded = re.compile(rf"^ +{wait} .*\n(?: +S_WAIT.*\n)* +{before.upper()}", re.MULTILINE)
    flags = [*compile_flags(case.kernel, case.arch, toolchain), "-mllvm", "-print-after-all"]
    _, *parts = _DUMP.split(compile_object(case.kernel, flags, toolchain).log)
    adder, count = None, 0
    for name, dump in zip(parts[::2], parts[1::2], strict=True):
        previous, count = count, len(guarded.findall(dump))
        if count > previous:
            adder = name
        elif count < previous:
            story = f"{adder} puts the wait before {before}, and {name} removes it"
            return BlamedPass(name, f"The output of -print-after-all shows that {story}.")
    return None
