"""`bisect toolchains`: searches releases or nightlies, and downloads only those that the search asks for."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from regress.bisect.bisection import Bisection
from regress.bisect.history import History, Label
from regress.bisect.measuring.symptom import BisectOptions
from regress.bisect.source_history import git_bisect_command, moved_pins
from regress.bisect.summary import BisectSummary
from regress.engine.session import Session
from regress.errors import InputError
from regress.model import Case, Job, Toolchain
from regress.toolchains.resolve import check_spelling, expand_ranges, resolve_toolchain


class ToolchainRecord(msgspec.Struct):
    toolchains: list[str] = []  # With ranges expanded. The index of nightlies may have changed by a resume.


class ToolchainHistory(History):
    def __init__(
        self, session: Session, cases: Sequence[Case], specs: Sequence[str], known: dict[str, Toolchain]
    ) -> None:
        self.title, self.size = f"{specs[0]} to {specs[-1]}", len(specs)
        self._session, self._cases, self._specs, self._known = session, cases, specs, known

    def side(self, point: int) -> str:
        return self._specs[point]

    def toolchain(self, point: int) -> Toolchain:
        spec = self._specs[point]
        if spec not in self._known:
            self._known[spec] = resolve_toolchain(spec)
        return self._known[spec]

    def labels(self, points: list[int]) -> list[Label]:
        versions = {spec: toolchain.version_line for spec, toolchain in self._known.items()}
        return [Label(spec, versions.get(spec, "")) for spec in map(self.side, points)]

    def jobs_at(self, point: int, case: str | None) -> list[Job]:
        chosen = [each for each in self._cases if case in (None, each.id)]
        return self._session.plan(chosen, self.toolchain(point), self.side(point))


def bisect_toolchains(
    session: Session, cases: Sequence[Case], specs: Sequence[str], options: BisectOptions, max_runs: int | None
) -> BisectSummary:
    expanded = [] if session.settings.resume else _expand(specs)
    session.begin({"cases": cases, "toolchains": specs, "question": options}, cases[0].source)
    record = session.load_state(ToolchainRecord)
    specs = record.toolchains = record.toolchains or expanded or _expand(specs)
    session.save_state(record)
    bisection, known, notes = Bisection(session, options, max_runs), dict[str, Toolchain](), []
    while True:
        history = ToolchainHistory(session, cases, specs, known)
        state = bisection.compare_ends(history)
        broken = {end: state.untestable[end].reason for end in state.untestable_ends}
        # An old compiler whose code cannot run is left out too, or it would hide the fix that the user asks for.
        if state.symptom.error and options.find_fix and not options.signature:
            broken = {0: state.symptom.error}
        if len(specs) - len(broken) < 2 or not broken or bisection.stopped:
            break
        # An old release may not know the architecture at all; the next one then serves as the end.
        notes += [f"{specs[end]} was left out: {reason}" for end, reason in broken.items()]
        specs = [spec for point, spec in enumerate(specs) if point not in broken]
    if state.search.ends_differ:
        state = bisection.find_culprit(state)
    summary = replace(bisection.summary("toolchains", [state], [0]), notes=tuple(notes))
    if not (found := state.search.conclusion()).has_culprit:
        return summary
    before, after = history.toolchain(found.first - 1), history.toolchain(found.last)
    case = next(case for case in cases if case.id == state.symptom.case)
    command = git_bisect_command(before, after, case, state.symptom, options)
    return replace(summary, pins=moved_pins(before, after), next_command=command)


def _expand(specs: Sequence[str]) -> list[str]:
    expanded = expand_ranges(specs)
    if len(expanded) < 2 or len(set(expanded)) < len(expanded):
        raise InputError("give two or more different toolchains, each once, the oldest first")
    for spec in expanded:
        check_spelling(spec)
    return expanded
