"""`bisect toolchains`: releases or nightlies in order, of which only those that the search asks for are fetched."""

import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

from regress.bisect.bisection import Bisection
from regress.bisect.history import History, Label
from regress.bisect.subject import Question, Subject
from regress.bisect.summary import MovedPin, Summary
from regress.engine.session import Session
from regress.errors import InputError
from regress.model import Case, Job, Toolchain
from regress.toolchains.resolve import check_spelling, resolve_toolchain


class Toolchains(History):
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
        known = (self._known.get(self._specs[point]) for point in points)
        return [
            Label(self._specs[point], each.version_line if each else "")
            for point, each in zip(points, known, strict=True)
        ]

    def jobs_at(self, point: int, case: str | None) -> list[Job]:
        chosen = [each for each in self._cases if case in (None, each.id)]
        return self._session.plan(chosen, self.toolchain(point), self.side(point))


def bisect_toolchains(
    session: Session, cases: Sequence[Case], specs: Sequence[str], question: Question, max_runs: int | None
) -> Summary:
    if len(specs) < 2 or len(set(specs)) < len(specs):
        raise InputError("give two or more different toolchains, each once, the oldest first")
    for spec in specs:
        check_spelling(spec)
    session.begin({"cases": cases, "toolchains": specs, "question": question})
    bisection, known, notes = Bisection(session, question, max_runs), dict[str, Toolchain](), []
    while True:
        history = Toolchains(session, cases, specs, known)
        trail = bisection.survey(history)
        broken = {end: trail.excuses[end][0] for end in trail.broken_ends}
        if trail.subject.error and question.find_fix and not question.signature:
            broken = {0: trail.subject.error}
        if len(specs) - len(broken) < 2 or not broken or bisection.stopped:
            break
        # An old release may not know the architecture at all; the next one then serves as the end.
        notes += [f"{specs[end]} was left out: {reason}" for end, reason in broken.items()]
        specs = [spec for point, spec in enumerate(specs) if point not in broken]
    if trail.search.ends_differ:
        trail = bisection.follow(trail)
    answer, pins, command = trail.search.answer(), tuple[MovedPin, ...](), ""
    if answer.status in ("found", "range"):
        before, after = history.toolchain(answer.first - 1), history.toolchain(answer.last)
        case = next(case for case in cases if case.id == trail.subject.case)
        pins, command = moved_pins(before, after), git_command(before, after, case, trail.subject, question)
    return bisection.summary("toolchains", [trail], [0], notes=tuple(notes), pins=pins, next_command=command)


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


def git_command(before: Toolchain, after: Toolchain, case: Case, subject: Subject, question: Question) -> str:
    """TheRock's history is preferred, as the bisect goes on from there into whichever submodule it was."""
    ends, repository = (before.manifest_commit, after.manifest_commit), "TheRock"
    if not all(ends) or ends[0] == ends[1]:
        ends = (_source_commit(before), _source_commit(after))
        repository = PurePosixPath(after.repository or "llvm-project").name.removesuffix(".git")
    if not all(ends) or ends[0] == ends[1]:
        return ""
    good, bad = ends[::-1] if question.find_fix else ends
    options = {
        "--repo": repository,
        "--good": good,
        "--bad": bad,
        "--find": "fix" if question.find_fix else None,
        "--build": "YOUR BUILD COMMAND",
        "--suite": case.source,
        "-k": case.id,
        "--test": subject.test,
        "--signature": question.signature,
        "--metric": question.metric,
    }
    words = [word for option, value in options.items() if value for word in (option, value)]
    return shlex.join(["regress", "bisect", "git", *words])
