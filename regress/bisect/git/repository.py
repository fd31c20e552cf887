"""Reads a git repository through git's command line. Nothing here writes to it."""

import os
import subprocess
from collections.abc import Mapping
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

from regress.errors import InputError, MachineError
from regress.model import Record

SUBMODULE_MODE = "160000"


@cache
def _repository_variables() -> list[str]:
    listing = _run(Path("/"), ("rev-parse", "--local-env-vars"), env=os.environ).stdout
    return [name for name in listing.decode().split() if not name.startswith("GIT_CONFIG")]


def inherited_git_variables() -> tuple[str, ...]:
    """In a hook or an alias, git exports variables that would point every checkout and build at the user's files."""
    return tuple(name for name in _repository_variables() if name in os.environ)


def _run(
    folder: Path, arguments: tuple[str, ...], stdin: str = "", env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    if env is None:
        env = {name: os.environ[name] for name in os.environ.keys() - _repository_variables()}
    # A submodule's git folder names a work tree, which may be gone.
    place = ("--git-dir=.", "--work-tree=.") if _is_git_folder(folder) else ()
    command = ["git", "-C", str(folder), *place, *arguments]
    try:
        done = subprocess.run(command, input=stdin.encode(), env=env, capture_output=True)
    except FileNotFoundError as error:
        raise MachineError("git was not found; install it, or put it on PATH") from error
    if done.returncode < 0:  # This must not pass for the answer "no".
        raise MachineError(f"git {arguments[0]} was killed by signal {-done.returncode} in {folder}")
    return done


def git(folder: Path, *arguments: str, stdin: str = "") -> str:
    done = _run(folder, arguments, stdin)
    if done.returncode:
        raise MachineError(f"git {arguments[0]} failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def git_or_none(folder: Path, *arguments: str) -> str | None:
    """For a command whose failure means "no"."""
    done = _run(folder, arguments)
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


class FileChange(Record):
    path: str
    submodule: bool
    old: str  # The blob, or the submodule's commit.
    new: str


class Repository:
    def __init__(self, folder: Path) -> None:
        """`folder` is a work tree, or a git folder itself."""
        self.folder = folder

    @classmethod
    def at(cls, folder: Path) -> "Repository":
        done = _run(folder, ("rev-parse", "--absolute-git-dir"))
        if done.returncode:
            reason = os.fsdecode(done.stderr).strip().removeprefix("fatal: ")
            raise InputError(f"{folder}: {reason}; name the folder of a git repository")
        work_tree = git_or_none(folder, "rev-parse", "--show-toplevel")
        return cls(Path(work_tree or os.fsdecode(done.stdout).removesuffix("\n")))

    def git_path(self, name: str) -> Path:
        return Path(git(self.folder, "rev-parse", "--path-format=absolute", "--git-path", name))

    @cached_property
    def objects(self) -> Path:
        return self.git_path("objects").resolve()

    @cached_property
    def is_shallow(self) -> bool:
        return git(self.folder, "rev-parse", "--is-shallow-repository") == "true"

    def find(self, revision: str) -> str | None:
        command = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        found = git_or_none(self.folder, *command, revision)
        return found and git_or_none(self.folder, *command, f"{found}^{{commit}}")

    def resolve(self, revision: str, option: str) -> str:
        if commit := self.find(revision):
            return commit
        advice = self._shallow_advice() if self.is_shallow else "check its spelling, or fetch it"
        raise InputError(f"{option} {revision}: {self.folder} has no such revision; {advice}")

    def _shallow_advice(self) -> str:
        return "it is a shallow clone, so run `git fetch --unshallow` there"

    def subjects(self, commits: list[str]) -> dict[str, str]:
        command = ("rev-list", "--no-walk", "--no-commit-header", "--encoding=UTF-8", "--format=%H %s", "--stdin")
        lines = os.fsencode(git(self.folder, *command, stdin="\n".join(commits))).decode(errors="replace")
        return {commit: subject for commit, _, subject in (line.partition(" ") for line in lines.split("\n"))}

    def parents(self, commit: str) -> list[str]:
        return git(self.folder, "rev-parse", f"{commit}^@").split()

    def merge_base(self, one: str, other: str) -> str | None:
        return git_or_none(self.folder, "merge-base", one, other)

    def route(self, start: str, end: str) -> tuple[list[str], int]:
        """The commits from `start` back to the merge base and on to `end`, and the place of that base."""
        base = self.merge_base(start, end)
        if base is None:
            advice = self._shallow_advice() if self.is_shallow else "give two commits of one history"
            raise InputError(f"{start[:12]} and {end[:12]} have no common ancestor in {self.folder}; {advice}")
        back = self._line(base, start)[::-1]
        return back + self._line(base, end)[1:], len(back) - 1

    def _line(self, ancestor: str, descendant: str) -> list[str]:
        """The commits from `ancestor` to `descendant`, by first parents wherever those lead to `ancestor`."""
        listing = git(self.folder, "rev-list", "--ancestry-path", "--parents", f"{ancestor}..{descendant}", "--")
        parents = {commit: others for commit, *others in map(str.split, listing.splitlines())}
        line = [descendant]
        while line[-1] != ancestor:
            line.append(next(parent for parent in parents[line[-1]] if parent in parents or parent == ancestor))
        return line[::-1]

    def commits_in(self, revisions: str) -> set[str]:
        """The commits of one revision, or of a range `A..B`."""
        start, dots, end = revisions.partition("..")
        if not dots:
            return {self.resolve(revisions, "--skip")}
        excluded, included = (self.resolve(revision or "HEAD", "--skip") for revision in (start, end))
        return set(git(self.folder, "rev-list", f"{excluded}..{included}", "--").split())

    def changes(self, old: str, new: str) -> list[FileChange]:
        fields = git(self.folder, "diff-tree", "-r", "-z", "--ignore-submodules=none", old, new).split("\0")
        changes = []
        for header, path in zip(fields[:-1:2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, _ = header.removeprefix(":").split()
            changes.append(FileChange(path, old_mode == new_mode == SUBMODULE_MODE, old_id, new_id))
        return changes

    def steps_that_touch(self, commits: list[str], pathspecs: list[str]) -> set[str]:
        """The commits that differ in those paths from the commit before them in the list."""
        pairs = "".join(f"{new} {old}\n" for old, new in pairwise(commits))
        command = ("diff-tree", "--stdin", "-r", "-s", "--ignore-submodules=none", "--", *pathspecs)
        done = _run(self.folder, command, pairs)
        if done.returncode:
            raise InputError(f"--likely: {os.fsdecode(done.stderr).strip().removeprefix('fatal: ')}")
        return set(done.stdout.decode().split())

    def text_of(self, name: str) -> str:
        """The text of a blob or of `commit:path`, which is empty if there is no such file."""
        return os.fsdecode(_run(self.folder, ("cat-file", "blob", name)).stdout)

    def settings(self, pattern: str, *source: str) -> list[tuple[str, str]]:
        found = git_or_none(self.folder, "config", *source, "-z", "--get-regexp", pattern) or ""
        return [(key, value) for key, _, value in (entry.partition("\n") for entry in found.split("\0")[:-1])]

    def submodule_pins(self, commit: str) -> dict[str, str]:
        paths = list(self._submodule_names(commit))
        listing = git(self.folder, "ls-tree", "-z", "--full-tree", commit, "--", *paths) if paths else ""
        entries = (entry.split("\t", 1) for entry in listing.split("\0")[:-1])
        return {path: about.split()[2] for about, path in entries if about.startswith(SUBMODULE_MODE)}

    def _submodule_names(self, commit: str) -> dict[str, str]:
        paths = self.settings(r"^submodule\..*\.path$", "--blob", f"{commit}:.gitmodules")
        return {path: key.removeprefix("submodule.").removesuffix(".path") for key, path in paths}

    def submodule_sources(self, commit: str, path: str) -> list["Repository"]:
        """The copies of a submodule's history that this machine has. Nothing is ever fetched."""
        places = [self.folder / path]
        if name := self._submodule_names(commit).get(path):
            urls = dict(self.settings(r"^submodule\..*\.url$", "--blob", f"{commit}:.gitmodules"))
            places.append(self.git_path("modules") / name)
            if url := urls.get(f"submodule.{name}.url"):
                origin = git_or_none(self.folder, "config", "remote.origin.url") or ""
                places.append(self.folder / origin.removeprefix("file://") / url.removeprefix("file://"))
        return [Repository(place) for place in places if os.path.exists(place / ".git") or _is_git_folder(place)]


def _is_git_folder(place: Path) -> bool:
    return os.path.isfile(place / "HEAD") and os.path.isdir(place / "objects")
