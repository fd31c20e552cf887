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


def check_out(source: Repository, revision: Revision, folder: Path, *, submodules: bool) -> None:
    """Where the folder holds another revision, only the files that differ are touched."""
    moved = {override.path: override.commit for override in revision.overrides if not override.replaces}
    _fill(source, revision.commit, folder, moved, submodules)
    for override in revision.overrides:
        if override.replaces:
            _move_pin_in_file(folder / override.path, override)


def _fill(source: Repository, commit: str, folder: Path, moved: dict[str, str], submodules: bool) -> None:
    _switch(source, commit, folder)
    for path, committed in source.submodule_pins(commit).items():
        pin = moved.get(path, committed)
        inner = {p.removeprefix(f"{path}/"): c for p, c in moved.items() if p.startswith(f"{path}/")}
        if pin != committed:  # So that a build's own `git submodule update` puts it there too.
            git(folder, *_QUIET, "update-index", "--cacheinfo", SUBMODULE_MODE, pin, path)
        if not submodules:
            continue
        copies = source.submodule_sources(commit, path)
        if holder := next((copy for copy in copies if copy.find(pin)), None):
            _fill(holder, pin, folder / path, inner, submodules)
        elif copies:  # Left empty at some commits only, it would pass for the change.
            raise UntestableError(
                f"submodule {path} lacks {pin}; run `git fetch origin {pin}` in {copies[0].folder}, "
                "or add --no-submodules"
            )


def _switch(source: Repository, commit: str, folder: Path) -> None:
    if not (folder / ".git").exists():
        _create(source, folder)
    # A submodule's commits may come from another copy of it than last time.
    alternates = Repository(folder).git_path("objects/info/alternates")
    known = alternates.read_bytes().splitlines() if alternates.exists() else []
    alternates.write_bytes(b"\n".join(dict.fromkeys([*known, os.fsencode(source.objects)])) + b"\n")
    log = alternates.with_name("checkout.log")
    if known:  # In a copied checkout every file looks changed, and would be written again.
        refresh = ["git", *_QUIET, "update-index", "-q", "--ignore-submodules", "--refresh"]
        run_guarded(refresh, cwd=folder, env={}, log=log)
    switch = ["git", *_QUIET, "checkout", "--quiet", "--force", "--detach", commit, "--"]
    if run_guarded(switch, cwd=folder, env={}, log=log):
        raise MachineError(f"git cannot check out {commit} of {source.folder}: {log_tail(log).strip()}")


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
