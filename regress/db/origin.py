"""Where a run came from: the commit of the user's project, and the CI job."""

import os
import re
import subprocess
from pathlib import Path
from string import Template

from regress.errors import InputError
from regress.model import Record

_CI_URLS = (
    Template("$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"),
    Template("$CI_JOB_URL"),  # GitLab
    Template("$BUILDKITE_BUILD_URL"),
    Template("$CIRCLE_BUILD_URL"),
    Template("$SYSTEM_COLLECTIONURI$SYSTEM_TEAMPROJECTID/_build/results?buildId=$BUILD_BUILDID"),  # Azure Pipelines
    Template("$BUILD_URL"),  # Jenkins
)


class Origin(Record):
    """Each field is None where it is not known."""

    commit: str | None = None
    dirty: bool | None = None  # Whether any tracked file differed from the commit.
    ci_url: str | None = None

    def as_json(self) -> dict[str, str | bool | None]:
        return {"commit": self.commit, "dirty": self.dirty, "ci_url": self.ci_url}


def find_origin(revision: str | None = None, suite: str | Path | None = None) -> Origin:
    """`revision` is the value of `--commit`. The repository is the suite's, or else that of the working folder."""
    folders = [Path()]
    if suite:
        folders.insert(0, Path(suite) if os.path.isdir(suite) else Path(suite).parent)
    for folder in folders:
        if head := _commit_named("HEAD", folder):
            commit = head if revision is None else _resolve(revision, folder)
            return Origin(commit, _is_dirty(folder) if commit == head else None, _ci_url())
    return Origin(revision or None, None, _ci_url())


def _resolve(revision: str, folder: Path) -> str:
    if commit := _commit_named(revision, folder):
        return commit
    if re.fullmatch("[0-9a-fA-F]{7,64}", revision):  # A shallow clone may lack the commit.
        return revision.lower()
    raise InputError(
        f"--commit {revision!r}: the repository at {folder.absolute()} has no such commit; give a hash, tag or branch"
    )


def _commit_named(revision: str, folder: Path) -> str | None:
    return _git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")


def _is_dirty(folder: Path) -> bool | None:
    changes = _git(folder, "status", "--porcelain", "--untracked-files=no")
    return None if changes is None else bool(changes)


def _git(folder: Path, *arguments: str) -> str | None:
    """What git printed, or None if it failed or is not installed."""
    # Inside a git hook, these name the hook's repository in place of the folder's.
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        return subprocess.check_output(command, env=env, stderr=subprocess.DEVNULL, errors="replace").strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def _ci_url() -> str | None:
    known = [url for url in _CI_URLS if all(os.environ.get(name) for name in url.get_identifiers())]
    # A user name and password before the host are left out, as the database may be published.
    parts = known and re.fullmatch(r"(https?://)(?:[^/]*@)?([!-~]+)", known[0].substitute(os.environ))
    return parts[1] + parts[2] if parts else None
