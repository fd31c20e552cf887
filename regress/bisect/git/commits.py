"""`bisect git`: searches a line of commits, and goes on into the merge or the moved pin that it finds."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from regress.bisect.bisection import Bisection
from regress.bisect.git.build_store import BuildStore
from regress.bisect.git.builder import Builder, BuildOptions
from regress.bisect.git.repository import Repository
from regress.bisect.git.revisions import CommitLine, InnerLines, Revision
from regress.bisect.git.targets import Target
from regress.bisect.history import History, Label
from regress.bisect.measuring.state import SearchState
from regress.bisect.measuring.symptom import BisectOptions
from regress.bisect.summary import BisectSummary
from regress.engine.session import Session
from regress.errors import InputError
from regress.model import NO_TOOLCHAIN, Job, Toolchain

END_STEPS = (1, 2, 4, 8, 16)  # An inner line's untestable end moves inwards by each of these in turn.
_SHARED_INSTALL = (
    "If --build installs outside its checkout, as `pip install` does, both ends ran the same build: "
    "have it install under $REGRESS_CHECKOUT."
)


@dataclass(frozen=True)
class GitBisect:
    repository: Repository
    good: str
    bad: str
    target: Target
    build: BuildOptions = field(default_factory=BuildOptions)
    toolchain: Toolchain = NO_TOOLCHAIN
    pins: Mapping[str, Repository] = field(default_factory=dict)
    skipped: frozenset[str] = frozenset()
    descend: bool = True
    likely: tuple[str, ...] = ()  # Pathspecs.


def bisect_git(session: Session, plan: GitBisect, options: BisectOptions, max_runs: int | None) -> BisectSummary:
    line = _outermost_line(plan, options)
    _check_pins(plan)
    if plan.likely:
        count = len(line.points_that_touch(plan.likely))
        session.listener.announce(f"--likely matches {count:,} of the {len(line.commits) - 1:,} commits")
    builder = Builder(plan.repository, plan.build, plan.toolchain, session.deadline)
    inputs = {
        "revisions": [line.commits[0], line.commits[-1]],
        "build": [builder.digest, plan.build.compiler],
        "cases": plan.target.inputs,
        "question": options,
        "pins": {path: str(repository.folder) for path, repository in plan.pins.items()},
    }
    session.begin(inputs, plan.repository.folder)
    waiting = "Waiting for another bisect that has the same repository and build"
    with builder.workspace.locked(lambda: session.listener.announce(waiting)):
        store, bisection = BuildStore(session, builder, plan.target), Bisection(session, options, max_runs)
        state = bisection.compare_ends(CommitHistory(line, store, plan))
        states = [bisection.find_culprit(state) if state.search.ends_differ else state]
        path, notes = _descend(bisection, states, plan, store) if plan.descend else ([0], [])
        if plan.build.command and states[0].search.conclusion().status == "no_change":
            notes.append(_SHARED_INSTALL)
        summary = replace(bisection.summary("git", states, path), notes=(*notes, *store.notes()))
        store.clean_up(finished=not bisection.stopped)
    return summary


def _outermost_line(plan: GitBisect, options: BisectOptions) -> CommitLine:
    good, bad, repository = plan.good, plan.bad, plan.repository
    if good == bad:
        raise InputError(f"--good and --bad are the same commit, {good[:12]}; give two different ones")
    base = repository.merge_base(good, bad)
    if base == bad and not options.find_fix:
        raise InputError(
            f"--bad {bad[:12]} is an ancestor of --good {good[:12]}; swap them, or add --find fix to look for "
            "the commit that fixed the case"
        )
    # The search for a fix goes from the older commit to the newer, whichever of them is called good.
    start, end = (bad, good) if options.find_fix and base != good else (good, bad)
    return CommitLine(repository.folder.name, repository, *repository.route(start, end), Revision(start), {})


def _check_pins(plan: GitBisect) -> None:
    """Without this check, a mistyped file would show only after the last build."""
    repository, ends = plan.repository, (plan.good, plan.bad)
    for path in plan.pins:
        in_submodule = any(path.startswith(f"{inner}/") for end in ends for inner in repository.submodule_pins(end))
        if not (in_submodule or any(repository.text_of(f"{end}:{path}") for end in ends)):
            raise InputError(f"--pin {path}: neither end has that file; give its path from the top of the repository")


def _descend(
    bisection: Bisection, states: list[SearchState], plan: GitBisect, store: BuildStore
) -> tuple[list[int], list[str]]:
    """Appends each inner search to `states`. Returns the indexes of those that led to the culprit, and any notes."""
    path, notes = [0], list[str]()
    while (found := states[path[-1]].search.conclusion()).status == "found":
        outer = states[path[-1]]
        assert isinstance(outer.history, CommitHistory)
        inner = InnerLines(outer.history.line, found.first, dict(plan.pins))
        store.needed = {outer.history.line.revision(point).key for point in (found.first - 1, found.first)}
        for line in _lines_to_try(inner, states):
            bisection.session.listener.announce(f"Going on inside {line.title}")
            history = CommitHistory(line, store, plan, f"#{len(states)}")
            states.append(bisection.search_inside(outer, history, len(path)))
            if bisection.stopped or states[-1].search.ends_differ:
                break
        notes += inner.notes
        if states[-1] is outer or not states[-1].search.ends_differ:
            break
        path.append(len(states) - 1)
    return path, notes


def _lines_to_try(inner: InnerLines, states: list[SearchState]) -> Iterator[CommitLine]:
    """The caller appends each line's search to `states` before it asks for the next line."""
    for variants in filter(None, inner.choices()):
        for line in variants:
            yield line
            if not states[-1].untestable_ends:
                break
        for steps in END_STEPS:
            ends = states[-1].untestable_ends
            if not ends or len(line.commits) - steps * len(ends) < 2:
                break
            line = line.shortened(steps if 0 in ends else 0, steps if len(line.commits) - 1 in ends else 0)
            states.pop()  # The shorter line takes the longer one's place, and so keeps its attempts.
            yield line


class CommitHistory(History):
    def __init__(self, line: CommitLine, store: BuildStore, plan: GitBisect, suffix: str = "") -> None:
        """`suffix` keeps apart the attempts of a commit that two lines share."""
        self.line, self.title, self.size, self.base = line, line.title, len(line.commits), line.base
        self._store, self._suffix = store, suffix
        self._points = {line.revision(point).key: point for point in range(self.size)}
        self.likely = line.points_that_touch(plan.likely)
        self._skipped = {point for point in range(1, self.size - 1) if line.commits[point] in plan.skipped}

    def side(self, point: int) -> str:
        return self.line.commits[point] + self._suffix

    def short_name(self, point: int) -> str:
        return self.line.commits[point][:12]

    def labels(self, points: list[int]) -> list[Label]:
        commits = [self.line.commits[point] for point in points]
        subjects = self.line.repository.subjects(commits) if commits else {}
        return [Label(commit, subjects[commit]) for commit in commits]

    def jobs_at(self, point: int, case: str | None) -> list[Job]:
        keys = sorted(self._store.workspace.built())
        nearest = min(keys, key=lambda key: abs(self._points.get(key, math.inf) - point), default=None)
        return self._store.jobs_of(self.line.revision(point), nearest, case, self.side(point))

    def activate(self, point: int) -> None:
        self._store.workspace.activate(self.line.revision(point).key)

    def built(self) -> set[int]:
        return {self._points[key] for key in self._store.tried() if key in self._points}

    def excluded(self) -> set[int]:
        return self._skipped | {self._points[key] for key in self._store.record.dropped if key in self._points}

    def free_disk(self, focus: float) -> None:
        self._store.free_disk({self.line.revision(point).key: abs(point - focus) for point in self.built()})
