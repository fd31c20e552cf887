"""`bisect passes`: the history is one compilation, stopped after each pass by `-opt-bisect-limit`."""

import re
from collections.abc import Sequence

from regress.bisect.bisection import Bisection
from regress.bisect.history import History, Label
from regress.bisect.measuring.state import SearchState
from regress.bisect.measuring.symptom import BisectOptions
from regress.bisect.summary import BisectSummary
from regress.cache import cache_folder, write_atomically
from regress.engine.session import Session
from regress.errors import InputError
from regress.model import Case, Job, Kernel, Toolchain
from regress.toolchains.artifacts import build_artifact
from regress.toolchains.resolve import with_flags

NO_LIMIT = -1
# Unoptimised code may not compile or run, so these limits are tried in turn for the first end.
FIRST_LIMITS = (0, 8, 32, 64, 128)
_RUNNING = re.compile(r"^BISECT: running pass \((\d+)\) (.+?) on (.+)$", re.MULTILINE)
_DUMP_HEADER = re.compile(r"IR Dump After (.+) \(([\w-]+)\) \*\*\*")


class PassHistory(History):
    def __init__(
        self, session: Session, cases: Sequence[Case], toolchain: Toolchain, first: int, passes: Sequence[Label] = ()
    ) -> None:
        """Each case has its own passes. So until one case is chosen, the history has only its two ends."""
        self._limits = [first, *range(first + 1, len(passes)), NO_LIMIT]
        self.title, self.size = f"the passes of {toolchain.name}", len(self._limits)
        self._session, self._cases, self._toolchain, self._passes = session, cases, toolchain, passes

    def side(self, point: int) -> str:
        return "no limit" if self._limits[point] == NO_LIMIT else f"limit {self._limits[point]}"

    def labels(self, points: list[int]) -> list[Label]:
        return [self._label(point) for point in points]

    def _label(self, point: int) -> Label:
        limit = self._limits[point]
        number = len(self._passes) if limit == NO_LIMIT else limit
        return self._passes[number - 1] if 0 < number <= len(self._passes) else Label(self.side(point))

    def jobs_at(self, point: int, case: str | None) -> list[Job]:
        chosen = [each for each in self._cases if case in (None, each.id)]
        return self._session.plan(chosen, _limited(self._toolchain, self._limits[point]), self.side(point))


def bisect_passes(
    session: Session, cases: Sequence[Case], toolchain: Toolchain, options: BisectOptions, max_runs: int | None
) -> BisectSummary:
    cases = [case for case in cases if _is_compiled(case)]
    if not cases:
        raise InputError("no selected case has a kernel that is compiled from HIP or LLVM IR, so there are no passes")
    session.begin({"cases": cases, "toolchain": toolchain.digest, "question": options}, cases[0].source)
    bisection = Bisection(session, options, max_runs)
    for first in FIRST_LIMITS:
        state = bisection.compare_ends(PassHistory(session, cases, toolchain, first))
        if state.untestable_ends != [0] or bisection.stopped:
            break
    if state.search.ends_differ:
        case = next(case for case in cases if case.id == state.symptom.case)
        history = PassHistory(session, cases, toolchain, first, passes_of(case, toolchain))
        state = bisection.find_culprit(SearchState(bisection.tester, history, state.symptom, options))
    return bisection.summary("passes", [state], [0])


def _is_compiled(case: Case) -> bool:
    return case.kernel is not None and not (case.kernel.prebuilt or case.kernel.path.endswith(".s"))


def _limited(toolchain: Toolchain, limit: int) -> Toolchain:
    name = toolchain.name if limit == NO_LIMIT else f"{toolchain.name} to pass {limit}"
    return with_flags(toolchain, ("-mllvm", f"-opt-bisect-limit={limit}"), name)


def passes_of(case: Case, toolchain: Toolchain) -> list[Label]:
    """The optional passes of the case's compilation, in order."""
    assert case.kernel is not None
    ran = _RUNNING.findall(build_artifact(case.kernel, case.arch, _limited(toolchain, NO_LIMIT)).log)
    if not ran:
        raise InputError(f"{toolchain.name} lists no passes for {case.id}; remove any flag that silences it")
    names = _short_names(toolchain, case.arch) if any(" " in name for _, name, _ in ran) else {}
    return [
        Label(names.get(name, name), f"pass {number} of {len(ran)}, on {_unit(unit)}") for number, name, unit in ran
    ]


def _unit(printed: str) -> str:
    if printed == "[module]" or printed.startswith("module ("):
        return "the whole module"
    function = re.fullmatch(r"(?:function )?\((.+)\)|(\S+)", printed)
    return f"function {function[1] or function[2]}" if function else printed


def _short_names(toolchain: Toolchain, arch: str) -> dict[str, str]:
    """Before LLVM 22, the list says "Machine code sinking". The headers of IR dumps map that to machine-sink."""
    empty = cache_folder("bisect-passes") / "empty.ll"
    write_atomically(empty, b"define amdgpu_kernel void @empty() { ret void }\n")
    log = build_artifact(Kernel(str(empty), ("-mllvm", "-print-after-all")), arch, toolchain).log
    return dict(_DUMP_HEADER.findall(log))
