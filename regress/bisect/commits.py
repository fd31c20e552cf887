"""`bisect git`: searches a line of commits, and goes on into the merge or the moved pin that it finds."""

import math
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from regress.bisect.bisection import Bisection
from regress.bisect.building import UNTESTABLE_STATUS, Builder, Recipe
from regress.bisect.git import Repository
from regress.bisect.history import History, Label, UntestableError
from regress.bisect.revisions import Descent, Line, Revision, top_line
from regress.bisect.subject import Question
from regress.bisect.summary import Summary
from regress.bisect.targets import Target
from regress.bisect.trail import Trail
from regress.engine.session import Session
from regress.errors import InputError
from regress.model import NO_TOOLCHAIN, Case, Command, Job, Toolchain
from regress.rates.measuring import is_built, toolchain_by_default
from regress.runners.command.runner import SKIP_STATUS

DEFAULT_DISK = 200 << 30  # About a dozen release builds of LLVM; never more than half of what is free.
RETREATS = (1, 2, 4, 8, 16)  # How far, each time, an inner line gives up an end that cannot be tested.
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
    recipe: Recipe = field(default_factory=Recipe)
    toolchain: Toolchain = NO_TOOLCHAIN
    pins: Mapping[str, Repository] = field(default_factory=dict)
    skipped: frozenset[str] = frozenset()
    descend: bool = True
    rebuild: bool = False
    disk: int | None = None


def bisect_git(session: Session, plan: GitBisect, question: Question, max_runs: int | None) -> Summary:
    line = _first_line(plan, question)
    _check_pins(plan)
    builder = Builder(plan.repository, plan.recipe, plan.toolchain, session.deadline)
    pins = {path: str(repository.folder) for path, repository in plan.pins.items()}
    ends = [line.commits[0], line.commits[-1]]
    build = [builder.digest, plan.recipe.compiler]
    session.begin({"revisions": ends, "build": build, "cases": plan.target.inputs, "question": question, "pins": pins})
    waiting = "Waiting for another bisect that has the same repository and build"
    with builder.workspace.held(lambda: session.listener.announce(waiting)):
        yard = _Yard(session, plan, builder)
        bisection = Bisection(session, question, max_runs)
        history = Commits(line, yard, "")
        trail = bisection.survey(history)
        trails = [bisection.follow(trail) if trail.search.ends_differ else trail]
        path, notes = _descend(bisection, trails, plan, yard) if plan.descend else ([0], [])
        if plan.recipe.command and trails[0].search.answer().status == "no_change":
            notes.append(_SHARED_INSTALL)
        summary = bisection.summary("git", trails, path, notes=(*notes, *yard.notes()))
        yard.tidy(finished=not bisection.stopped)
    return summary


def _first_line(plan: GitBisect, question: Question) -> Line:
    good, bad, repository = plan.good, plan.bad, plan.repository
    if good == bad:
        raise InputError(f"--good and --bad are the same commit, {good[:12]}; give two different ones")
    base = repository.merge_base(good, bad)
    if base == bad and not question.find_fix:
        raise InputError(
            f"--bad {bad[:12]} is an ancestor of --good {good[:12]}; swap them, or add --find fix to look for "
            "the commit that cured the case"
        )
    # A fix is looked for from the older commit to the newer, whichever of the two names each was given.
    start, end = (bad, good) if question.find_fix and base != good else (good, bad)
    return top_line(repository, start, end)


def _check_pins(plan: GitBisect) -> None:
    """A mistyped file would otherwise show only after the last build, as a pin that was not entered."""
    repository, ends = plan.repository, (plan.good, plan.bad)
    for path in plan.pins:
        in_submodule = any(path.startswith(f"{inner}/") for end in ends for inner in repository.submodule_pins(end))
        if not (in_submodule or any(repository.text_of(f"{end}:{path}") for end in ends)):
            raise InputError(f"--pin {path}: neither end has that file; give its path from the top of the repository")


def _descend(bisection: Bisection, trails: list[Trail], plan: GitBisect, yard: "_Yard") -> tuple[list[int], list[str]]:
    """Adds a trail for each line that it searches. Returns those that led to the culprit, and any notes."""
    path, notes = [0], list[str]()
    while (answer := trails[path[-1]].search.answer()).status == "found":
        outer = trails[path[-1]]
        assert isinstance(outer.history, Commits)
        descent = Descent(outer.history.line, answer.first, dict(plan.pins))
        known = outer.search.pooled(answer.first, answer.last)
        yard.needed = {outer.history.line.revision(point).key for point in (answer.first - 1, answer.first)}
        for line in _lines_to_try(descent, trails):
            bisection.bench.session.listener.announce(f"Going on inside {line.title}")
            inner = bisection.trail(Commits(line, yard, f"#{len(trails)}"), outer.subject, known, len(path))
            trails.append(bisection.follow(inner))
            if bisection.stopped or trails[-1].search.ends_differ:
                break
        notes += descent.notes
        if trails[-1] is outer or not trails[-1].search.ends_differ:
            break
        path.append(len(trails) - 1)
    return path, notes


def _lines_to_try(descent: Descent, trails: list[Trail]) -> Iterator[Line]:
    """The caller adds each line's trail to `trails` before it asks for the next."""
    for ways in filter(None, descent.choices()):
        for line in ways:
            yield line
            if not trails[-1].broken_ends:
                break
        for steps in RETREATS:
            broken = trails[-1].broken_ends
            if not broken or len(line.commits) - steps * len(broken) < 2:
                break
            line = line.shortened(steps * (0 in broken), steps * (len(line.commits) - 1 in broken))
            trails.pop()  # The shorter line takes its place, and so its attempts.
            yield line


class _Yard:
    """What all the lines of one bisect share: their builds, and the way from a checkout to its jobs."""

    def __init__(self, session: Session, plan: GitBisect, builder: Builder) -> None:
        self.skipped, self.workspace = plan.skipped, builder.workspace
        self._session, self._plan, self._builder = session, plan, builder
        self._failures: dict[str, tuple[str, str]] = session.note("failed builds") or {}  # Reason and log.
        self._has_builds = plan.recipe.command is not None
        self._opened: set[str] = set(session.note("opened") or ())
        self._distances: dict[str, float] = {}  # Of the builds from the suspects.
        self._default: Toolchain | None = None
        self.needed: set[str] = set()  # The culprit and its parent, whose builds the lines inside it share.
        # A bisect builds a commit at most once: one that it used and then dropped is out of the search.
        self.dropped: set[str] = set(session.note("dropped") or ())
        # What is kept counts as room, or each resume would halve the limit.
        room = shutil.disk_usage(self.workspace.folder).free + self.workspace.size()
        self.disk = plan.disk or min(DEFAULT_DISK, room // 2)
        if plan.rebuild and not session.note("rebuilt"):
            self._drop_all()
            session.set_note("rebuilt", True)
        if kept := len(self.workspace.built()):
            session.listener.announce(f"Builds kept from before: {kept} (--rebuild drops them)")

    def tried(self) -> set[str]:
        """The revisions that cost no build."""
        return self.workspace.built() | self._failures.keys() | self.dropped

    def jobs_of(self, revision: Revision, like: str | None, case: str | None, side: str) -> list[Job]:
        if revision.key in self._failures:
            raise UntestableError(*self._failures[revision.key])
        if revision.key in self.dropped:
            raise UntestableError("its build was dropped to stay within --disk")
        if revision.key in self.workspace.built():
            self.workspace.activate(revision.key)
        else:
            try:
                self._builder.build(revision, like)
            except UntestableError as error:
                self._failures[revision.key] = (str(error), error.log)
                self._session.set_note("failed builds", self._failures)
                raise
        self._distances[revision.key] = 0
        self._opened.add(revision.key)
        self._session.set_note("opened", sorted(self._opened))
        env = self._builder.environment(revision) | {SKIP_STATUS: str(UNTESTABLE_STATUS)}
        cases = self._plan.target.cases_in(self.workspace.checkout)
        self._has_builds |= any(isinstance(each.body, Command) and each.body.build for each in cases)
        chosen = [replace(each, env=each.env | env) for each in cases if case in (None, each.id)]
        return self._session.plan(chosen, self._toolchain_for(revision, cases), side)

    def _toolchain_for(self, revision: Revision, cases: list[Case]) -> Toolchain:
        """The first commit decides whether builds make a compiler, so that no commit is judged by another one."""
        makes_one = self._session.note("makes a compiler")
        try:
            built = self._builder.compiler_of(revision) if makes_one is not False else None
        except InputError:
            if makes_one or self._plan.recipe.compiler or any(map(is_built, cases)):
                raise
            built = None  # A file that is only named like a compiler, where the test needs none.
        if makes_one is None:
            self._session.set_note("makes a compiler", built is not None)
        elif makes_one and built is None:
            raise UntestableError("the build made no compiler")
        if built or self._plan.toolchain != NO_TOOLCHAIN:
            return built or self._plan.toolchain
        self._default = self._default or toolchain_by_default(cases)
        return self._default

    def make_room(self, distances: dict[str, float]) -> None:
        before, self._distances = self.workspace.built(), distances
        self.workspace.trim(self.disk, lambda key: 0 if key in self.needed else -distances.get(key, math.inf))
        if lost := (before - self.workspace.built()) & self._opened:
            self.dropped |= lost
            self._session.set_note("dropped", sorted(self.dropped))

    def notes(self) -> list[str]:
        notes = []
        if self._default and self._default.compiler:
            hint = " If --build makes a compiler, name it with --compiler." if self._plan.recipe.command else ""
            notes.append(f"Every commit was compiled with {self._default.name}.{hint}")
        if self.dropped:
            notes.append(f"{len(self.dropped)} builds were dropped to stay within --disk, and not run again.")
        return notes

    def tidy(self, *, finished: bool) -> None:
        if finished and not self._has_builds:  # A bare checkout is quickly made again.
            self._drop_all()
        self.make_room(self._distances)

    def _drop_all(self) -> None:
        for key in self.workspace.built():
            self.workspace.drop(key)


class Commits(History):
    def __init__(self, line: Line, yard: _Yard, suffix: str) -> None:
        """`suffix` keeps apart the attempts of a commit that two lines share."""
        self.line, self.title, self.size, self.base = line, line.title, len(line.commits), line.base
        # With the ends on two branches, their merge base says which branch holds the change.
        self.landmark = line.base if 0 < line.base < self.size - 1 else None
        self._yard, self._suffix = yard, suffix
        self._points = {line.revision(point).key: point for point in range(self.size)}
        self._skipped = {point for point in range(1, self.size - 1) if line.commits[point] in yard.skipped}

    def side(self, point: int) -> str:
        return self.line.commits[point] + self._suffix

    def short_name(self, point: int) -> str:
        return self.line.commits[point][:12]

    def labels(self, points: list[int]) -> list[Label]:
        commits = [self.line.commits[point] for point in points]
        subjects = self.line.repository.subjects(commits) if commits else {}
        return [Label(commit, subjects[commit]) for commit in commits]

    def jobs_at(self, point: int, case: str | None) -> list[Job]:
        keys = sorted(self._yard.workspace.built())
        nearest = min(keys, key=lambda key: abs(self._points.get(key, math.inf) - point), default=None)
        return self._yard.jobs_of(self.line.revision(point), nearest, case, self.side(point))

    def activate(self, point: int) -> None:
        self._yard.workspace.activate(self.line.revision(point).key)

    def built(self) -> set[int]:
        return {self._points[key] for key in self._yard.tried() & self._points.keys()}

    def closed(self) -> set[int]:
        return self._skipped | {self._points[key] for key in self._yard.dropped & self._points.keys()}

    def make_room(self, focus: float) -> None:
        self._yard.make_room({self.line.revision(point).key: abs(point - focus) for point in self.built()})
