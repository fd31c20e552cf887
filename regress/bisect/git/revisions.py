"""Git histories as lines of revisions, and the lines that lie inside one commit: a merged branch, a moved pin."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from regress.bisect.git.repository import FileChange, Repository
from regress.model import Record, digest_of

_HASH = re.compile(r"\b[0-9a-f]{7,64}\b")
_FULL_HASH_DIGITS = 40
_SHORTENED = ", without its untestable end"
MAX_FILES_IN_A_BUMP = 20  # A larger commit is not read for pins that nobody declared.


class PinOverride(Record):
    """A pin that is set to another commit than the one that the revision records."""

    path: str  # From the top of the checkout.
    commit: str
    replaces: str | None = None  # For a pin in a file, the hash that the file has. None for a submodule.


class Revision(Record):
    """Everything that decides what a checkout holds."""

    commit: str
    overrides: tuple[PinOverride, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.commit}-{digest_of(self.overrides)[:12]}" if self.overrides else self.commit

    @property
    def moving_commit(self) -> str:
        return self.overrides[-1].commit if self.overrides else self.commit

    def moved_to(self, commit: str) -> "Revision":
        if not self.overrides:
            return Revision(commit)
        *held, moving = self.overrides
        return Revision(self.commit, (*held, PinOverride(moving.path, commit, moving.replaces)))


@dataclass(frozen=True)
class CommitLine:
    """Commits of one repository, each a parent or a child of the next, while everything else stays fixed."""

    title: str
    repository: Repository
    commits: list[str]
    base: int  # The place of the merge base. Up to there, the line runs backwards in time.
    template: Revision  # The fixed part. Its last override, or else its commit, moves along the line.
    equals: dict[str, Revision]  # Commits whose checkout is that of a revision further out.

    @property
    def pin(self) -> PinOverride | None:
        return self.template.overrides[-1] if self.template.overrides else None

    def revision(self, point: int) -> Revision:
        commit = self.commits[point]
        return self.equals.get(commit) or self.template.moved_to(commit)

    def shortened(self, at_start: int, at_end: int) -> "CommitLine":
        commits = self.commits[at_start : len(self.commits) - at_end]
        base = min(max(self.base - at_start, 0), len(commits) - 1)
        title = f"{self.title.removesuffix(_SHORTENED)}{_SHORTENED}"
        return replace(self, title=title, commits=commits, base=base)

    def points_that_touch(self, pathspecs: Sequence[str]) -> frozenset[int]:
        """A path may lead into a submodule. It then matches that submodule's bumps, and the commits inside it."""
        if not pathspecs:
            return frozenset()
        own = [spec.removeprefix(f"{self.pin.path}/") if self.pin else spec for spec in pathspecs]
        submodules = self.repository.submodule_pins(self.commits[-1])
        own += [path for path in submodules if any(spec.startswith(f"{path}/") for spec in own)]
        touched = self.repository.steps_that_touch(self.commits, own)
        return frozenset(point for point, commit in enumerate(self.commits) if commit in touched)

    def culprit(self, point: int) -> str:
        """The commit that the step to `point` adds or, going backwards, takes away."""
        return self.commits[point - 1 if point <= self.base else point]


class InnerLines:
    """The lines inside the step to one point of a line. `notes` says what could not be entered, and why."""

    def __init__(self, line: CommitLine, point: int, pin_repositories: dict[str, Repository]) -> None:
        self.notes: list[str] = []
        self._line, self._point = line, point
        self._old, self._new = line.commits[point - 1 : point + 1]
        self._pin_repositories = pin_repositories

    def choices(self) -> Iterator[list[CommitLine]]:
        """For each branch or pin that the commit brings in, the lines that can search it, best first."""
        for branch in self._branches():
            yield [branch]
        if self._line.pin and self._line.pin.replaces:
            return  # The build fetches that repository itself, so its own pins cannot be moved.
        changes = self._line.repository.changes(self._old, self._new)
        for change in changes:
            if change.submodule:
                yield self._submodule(change, alone=len(changes) == 1)
            elif self._path(change) in self._pin_repositories:
                yield self._pin_file(change, alone=len(changes) == 1)
            elif len(changes) <= MAX_FILES_IN_A_BUMP:
                self._note_undeclared_pin(change)

    def _branches(self) -> Iterator[CommitLine]:
        repository, merge = self._line.repository, self._line.culprit(self._point)
        mainline = self._old if merge == self._new else self._new
        for tip in repository.parents(merge):
            fork = repository.merge_base(mainline, tip)
            if fork is None:
                self.notes.append(
                    f"The commit merges {tip}, whose branch has no fork in {repository.folder}. "
                    "If that is a shallow clone, run `git fetch --unshallow` there and bisect again."
                )
            elif fork != tip:
                commits, base = repository.route(*((fork, tip) if merge == self._new else (tip, fork)))
                yield replace(self._line, title=f"the branch merged by {merge[:12]}", commits=commits, base=base)

    def _path(self, change: FileChange) -> str:
        return f"{self._line.pin.path}/{change.path}" if self._line.pin else change.path

    def _submodule(self, change: FileChange, *, alone: bool) -> list[CommitLine]:
        path = self._path(change)
        for source in self._line.repository.submodule_sources(self._new, change.path):
            if source.find(change.old) and source.find(change.new):
                return self._pinned_lines(f"submodule {path}", source, path, (change.old, change.new), alone)
        self.notes.append(
            f"The commit moves submodule {path} from {change.old} to {change.new}, which this machine does not "
            "have. Run `git submodule update --init` on it, fetch both commits there, and bisect again."
        )
        return []

    def _pin_file(self, change: FileChange, *, alone: bool) -> list[CommitLine]:
        path = self._path(change)
        source = self._pin_repositories[path]
        old_text, new_text = map(self._line.repository.text_of, (change.old, change.new))
        removed, added = ([word for word in words if source.find(word)] for words in _swapped(old_text, new_text))
        if len(removed) != 1 or len(added) != 1:
            self.notes.append(
                f"The commit changes {path}, but not from one commit of {source.folder} to another. "
                "If it moves the pin, fetch both commits there and bisect again."
            )
            return []
        alone = alone and old_text.replace(removed[0], added[0]) == new_text
        return self._pinned_lines(f"the pin in {path}", source, path, (removed[0], added[0]), alone, in_file=True)

    def _pinned_lines(
        self, title: str, source: Repository, path: str, pins: tuple[str, str], alone: bool, in_file: bool = False
    ) -> list[CommitLine]:
        """`alone` says that the commit changes nothing but this pin."""
        old, new = (source.resolve(pin, path) for pin in pins)
        if old == new:  # Only its spelling changed.
            return []
        if source.merge_base(old, new) is None:
            self.notes.append(
                f"The commit moves {title} from {old} to {new}, which have no common ancestor in {source.folder}. "
                "If that is a shallow clone, run `git fetch --unshallow` there and bisect again."
            )
            return []
        commits, base = source.route(old, new)
        before, after = self._line.revision(self._point - 1), self._line.revision(self._point)

        def held_at(outer: str, pin: str, equals: dict[str, Revision]) -> CommitLine:
            held = self._line.template.moved_to(outer)
            template = Revision(held.commit, (*held.overrides, PinOverride(path, old, pin if in_file else None)))
            return CommitLine(f"{title}, with the rest at {outer[:12]}", source, commits, base, template, equals)

        if alone:
            return [held_at(self._new, pins[1], {old: before, new: after})]
        # The commit may adapt the code to the new pin, and then only its parent builds with the old one.
        return [held_at(self._new, pins[1], {new: after}), held_at(self._old, pins[0], {old: before})]

    def _note_undeclared_pin(self, change: FileChange) -> None:
        texts = map(self._line.repository.text_of, (change.old, change.new))
        removed, added = ([word for word in words if len(word) == _FULL_HASH_DIGITS] for words in _swapped(*texts))
        if len(removed) == len(added) == 1:
            path = self._path(change)
            self.notes.append(
                f"{path} changes from {removed[0]} to {added[0]}. If that pins a repository, "
                f"bisect again with --pin {path}=ITS_CLONE to go on inside it."
            )


def _swapped(old_text: str, new_text: str) -> tuple[set[str], set[str]]:
    """The hashes that only the old text has, and those that only the new has."""
    old, new = set(_HASH.findall(old_text)), set(_HASH.findall(new_text))
    return old - new, new - old
