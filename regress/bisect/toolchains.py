"""`bisect toolchains`: searches releases or nightlies, and downloads only those that the search asks for."""

import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from regress.bisect.bisection import Bisection
from regress.bisect.history import History, Label
from regress.bisect.measuring.symptom import BisectOptions, Symptom
from regress.bisect.summary import BisectSummary, MovedPin
from regress.engine.session import Session
from regress.errors import InputError
from regress.model import Case, Job, Toolchain
from regress.toolchains.resolve import check_spelling, resolve_toolchain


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
    if len(specs) < 2 or len(set(specs)) < len(specs):
        raise InputError("give two or more different toolchains, each once, the oldest first")
    for spec in specs:
        check_spelling(spec)
    session.begin({"cases": cases, "toolchains": specs, "question": options}, cases[0].source)
    bisection, known, notes = Bisection(session, options, max_runs), dict[str, Toolchain](), []
    while True:
        history = ToolchainHistory(session, cases, specs, known)
        state = bisection.compare_ends(history)
        broken = {end: state.untestable[end].reason for end in state.untestable_ends}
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
    command = _git_bisect(before, after, case, state.symptom, options)
    return replace(summary, pins=moved_pins(before, after), next_command=command)


def _source_commit(toolchain: Toolchain) -> str | None:
    """conda-forge's compilers give the commit of their packaging recipe, which is not the compiler's."""
    return None if (toolchain.repository or "").endswith("-feedstock") else toolchain.commit


def moved_pins(before: Toolchain, after: Toolchain) -> tuple[MovedPin, ...]:
    old, new = (
        {"TheRock": each.manifest_commit}
        | {pin.path or pin.name: pin.commit for pin in each.pins}
        | {"the compiler": _source_commit(each)}
        for each in (before, after)
    )
    pairs = ((name, old[name], new.get(name)) for name in old)
    return tuple(MovedPin(name, one, other) for name, one, other in pairs if one and other and one != other)


def _git_bisect(
    before: Toolchain, after: Toolchain, case: Case, symptom: Symptom, options: BisectOptions
) -> str | None:
    """TheRock's history is preferred, as the bisect goes on from there into whichever submodule it was."""
    ends, repository = (before.manifest_commit, after.manifest_commit), "TheRock"
    if not all(ends) or ends[0] == ends[1]:
        ends = (_source_commit(before), _source_commit(after))
        repository = PurePosixPath(after.repository or "llvm-project").name.removesuffix(".git")
    if not all(ends) or ends[0] == ends[1]:
        return None
    good, bad = ends[::-1] if options.find_fix else ends
    arguments = {
        "--repo": repository,
        "--good": good,
        "--bad": bad,
        "--find": "fix" if options.find_fix else None,
        "--build": "YOUR BUILD COMMAND",
        "--suite": case.source,
        "-k": case.id,
        "--test": symptom.test,
        "--signature": options.signature,
        "--metric": options.metric,
    }
    words = [word for option, value in arguments.items() if value for word in (option, value)]
    return shlex.join(["regress", "bisect", "git", *words])
