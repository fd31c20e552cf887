import os
import subprocess

import pytest

from regress.db.origin import Origin, find_origin
from regress.errors import InputError


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, "-C", folder, *words], text=True).strip()


def project(folder):
    """A repository with a suite. Returns its two commits."""
    folder.mkdir()
    (folder / "s.toml").write_text(f'[[cases]]\nname = "{folder.name}"\ncommand = "true"\n')
    git(folder, "init", "--quiet")
    git(folder, "add", ".")
    for subject in ("one", "two"):
        git(folder, "commit", "--quiet", "--allow-empty", "-m", subject)
    return git(folder, "rev-list", "--reverse", "HEAD").split()


@pytest.fixture(autouse=True)
def outside_ci(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.endswith(("_URL", "URI")):
            monkeypatch.delenv(name)


def test_the_commit_is_that_of_the_suites_repository_or_else_the_working_folders(tmp_path, monkeypatch):
    ours, theirs = project(tmp_path / "ours"), project(tmp_path / "theirs")
    assert find_origin() == Origin()
    monkeypatch.chdir(tmp_path / "ours")
    assert find_origin(suite=tmp_path / "theirs/s.toml") == Origin(theirs[1], False)
    assert find_origin(suite=tmp_path / "loose.toml") == Origin(ours[1], False)
    (tmp_path / "ours/untracked.log").touch()
    assert find_origin().dirty is False
    (tmp_path / "ours/s.toml").write_text("")
    assert find_origin("HEAD") == Origin(ours[1], True)


def test_a_given_commit(tmp_path, monkeypatch):
    first, _ = project(tmp_path / "ours")
    assert find_origin("v1.2") == Origin("v1.2")
    monkeypatch.chdir(tmp_path / "ours")
    assert find_origin("HEAD~") == Origin(first)
    assert find_origin("ABCDEF0123") == Origin("abcdef0123")
    with pytest.raises(InputError, match="has no such commit"):
        find_origin("--all")


@pytest.mark.parametrize(
    ("env", "url"),
    [
        (
            {"GITHUB_SERVER_URL": "https://ci.invalid", "GITHUB_REPOSITORY": "a/b", "GITHUB_RUN_ID": "7"},
            "https://ci.invalid/a/b/actions/runs/7",
        ),
        ({"BUILD_URL": "https://me:secret@ci.invalid/job/7/"}, "https://ci.invalid/job/7/"),
        ({"CI_JOB_URL": "javascript:alert(1)"}, None),
    ],
)
def test_the_ci_jobs_url(monkeypatch, env, url):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert find_origin().ci_url == url


def test_a_run_stores_it_and_a_merge_keeps_it(regress, tmp_path):
    _, head = project(tmp_path / "ours")
    regress("run", "ours/s.toml", "-n", 1, env={"CI_JOB_URL": "https://ci.invalid/7"})
    regress("import", "history.db", "--db", "merged.db")
    shown = regress("show", 1, "--db", "merged.db", "--json").json
    assert (shown["commit"], shown["dirty"], shown["ci_url"]) == (head, False, "https://ci.invalid/7")
