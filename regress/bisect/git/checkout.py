"""Checks a revision out in a private repository, which borrows the user's objects and never writes to them."""

import os
import shutil
from pathlib import Path

from regress.bisect.git.repository import SUBMODULE_MODE, Repository, git, inherited_git_variables
from regress.bisect.git.revisions import Revision
from regress.bisect.history import UntestableError
from regress.engine.guarded import log_tail, run_guarded
from regress.errors import MachineError

# The user's hooks and file watchers must not run here, and `_fill` checks out the submodules itself.
_QUIET = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "submodule.recurse=false")


def check_out(source: Repository, revision: Revision, folder: Path, *, submodules: bool) -> None:
    """Where the folder holds another revision, only the files that differ are touched."""
    moved = {override.path: override.commit for override in revision.overrides if override.replaces is None}
    _fill(source, revision.commit, folder, moved, submodules)
    for override in revision.overrides:
        if override.replaces is not None:
            file = folder / override.path
            file.write_bytes(file.read_bytes().replace(override.replaces.encode(), override.commit.encode()))


def _fill(source: Repository, commit: str, folder: Path, moved: dict[str, str], submodules: bool) -> None:
    _switch(source, commit, folder)
    for path, committed in source.submodule_pins(commit).items():
        pin = moved.get(path, committed)
        inner = {each.removeprefix(f"{path}/"): moved[each] for each in moved if each.startswith(f"{path}/")}
        if pin != committed:  # So that a build's own `git submodule update` puts it there too.
            git(folder, *_QUIET, "update-index", "--cacheinfo", SUBMODULE_MODE, pin, path)
        if not submodules:
            continue
        copies = source.submodule_sources(commit, path)
        if holder := next((copy for copy in copies if copy.find(pin)), None):
            _fill(holder, pin, folder / path, inner, submodules)
        elif copies:  # If it were left empty at some commits only, that would look like the change.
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
    log, unset = alternates.with_name("checkout.log"), inherited_git_variables()
    if known:  # In a copied checkout every file looks changed, and would be written again.
        refresh = ["git", *_QUIET, "update-index", "-q", "--ignore-submodules", "--refresh"]
        run_guarded(refresh, cwd=folder, env={}, log=log, unset=unset)
    switch = ["git", *_QUIET, "checkout", "--quiet", "--force", "--detach", commit, "--"]
    if run_guarded(switch, cwd=folder, env={}, log=log, unset=unset):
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
