"""Makes a folder hold a revision. It is a repository of its own, which only borrows the user's objects."""

import os
import shutil
from pathlib import Path

from regress.bisect.git import SUBMODULE_MODE, Repository, git
from regress.bisect.history import UntestableError
from regress.bisect.revisions import Override, Revision
from regress.engine.guarded import log_tail, run_guarded
from regress.errors import MachineError

# The user's hooks and file watchers have no business here, and submodules are filled in below.
_QUIET = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "submodule.recurse=false")


def check_out(source: Repository, revision: Revision, folder: Path) -> None:
    """Where the folder holds another revision, only the files that differ are touched."""
    moved = {override.path: override.commit for override in revision.overrides if not override.replaces}
    _fill(source, revision.commit, folder, moved)
    for override in revision.overrides:
        if override.replaces:
            _move_pin_in_file(folder / override.path, override)


def _fill(source: Repository, commit: str, folder: Path, moved: dict[str, str]) -> None:
    if not (folder / ".git").exists():
        _create(source, folder)
    # A submodule's commits may come from another copy of it than last time.
    alternates = Repository(folder).git_path("objects/info/alternates")
    known = alternates.read_bytes().splitlines() if alternates.exists() else []
    alternates.write_bytes(b"\n".join(dict.fromkeys([*known, os.fsencode(source.git_path("objects"))])) + b"\n")
    log = alternates.with_name("checkout.log")
    switch = ["git", *_QUIET, "checkout", "--quiet", "--force", "--detach", commit, "--"]
    if run_guarded(switch, cwd=folder, env={}, log=log):
        raise MachineError(f"git cannot check out {commit} of {source.folder}: {log_tail(log).strip()}")
    for path, pin in source.submodule_pins(commit).items():
        if path in moved:  # So that a build's own `git submodule update` leaves it there.
            git(folder, *_QUIET, "update-index", "--cacheinfo", SUBMODULE_MODE, moved[path], path)
        if copy := _copy_holding(source, commit, path, moved.get(path, pin)):
            inner = {p.removeprefix(f"{path}/"): c for p, c in moved.items() if p.startswith(f"{path}/")}
            _fill(copy, moved.get(path, pin), folder / path, inner)


def _copy_holding(source: Repository, commit: str, path: str, pin: str) -> Repository | None:
    """None for a submodule that the user has not initialised: it stays empty here too."""
    copies = source.submodule_sources(commit, path)
    holder = next((copy for copy in copies if copy.find(pin)), None)
    if copies and holder is None:
        raise UntestableError(f"submodule {path} lacks {pin}; run `git fetch origin {pin}` in {copies[0].folder}")
    return holder


def _create(source: Repository, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    hashes = git(source.folder, "rev-parse", "--show-object-format")
    git(folder, "init", "--quiet", "--template=", f"--object-format={hashes}")
    # Builds ask for `git describe`, and partial clones and relative submodule URLs need the remotes.
    tags = git(source.folder, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    if tags:
        (folder / ".git/packed-refs").write_bytes(os.fsencode(tags) + b"\n")
    for key, value in source.settings(r"^remote\..*\.(url|promisor|partialclonefilter)$"):
        git(folder, "config", "--add", key, value)
    if source.is_shallow:
        shutil.copyfile(source.git_path("shallow"), folder / ".git/shallow")


def _move_pin_in_file(file: Path, override: Override) -> None:
    file.write_bytes(file.read_bytes().replace(override.replaces.encode(), override.commit.encode()))
