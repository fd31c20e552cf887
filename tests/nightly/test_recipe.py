"""The workflows of docs/ci.md. Their shell steps run as they are written; only GitHub itself is stood in for."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.conftest import ROOT
from tests.project.test_docs import blocks
from tests.tools import installed

WORKFLOWS = blocks(ROOT / "docs/ci.md", "yaml")
SUITE = """
[[cases]]
name = "flaky"
command = "mkdir -p n; touch n/$REGRESS_SEED; test $(($(ls n | wc -l) % 4)) != 0"
[[cases]]
name = "steady"
command = "true"
[[cases]]
name = "breaks"
command = "test ! -e broken"
"""


@pytest.mark.parametrize("workflow", WORKFLOWS, ids=["nightly", "gate"])
def test_the_workflow_passes_actionlint(workflow):
    lint = [installed("actionlint") / "bin/actionlint", "-ignore", 'label "gfx1250" is unknown', "-"]
    done = subprocess.run(lint, input=workflow, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def run_job(job, machine, **env):
    """Returns whether its shell steps all succeeded."""
    path = os.pathsep.join([str(machine.parent / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | job.get("env", {}) | {"PATH": path, "GITHUB_STEP_SUMMARY": "summary.md"} | env
    env["REGRESS_CACHE"] = str(machine / "cache")
    scripts = [step["run"] for step in job["steps"] if "run" in step and step["name"] != "Install regress"]
    return all(subprocess.run(["bash", "-e", "-c", each], cwd=machine, env=env).returncode == 0 for each in scripts)


def test_the_nightly_is_red_only_on_the_nights_when_something_is_new(tmp_path):
    jobs, project, saved = yaml.safe_load(WORKFLOWS[0])["jobs"], tmp_path / "project", tmp_path / "saved"
    git = ["git", "-C", project, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    (project / "suites").mkdir(parents=True)
    (project / "suites/s.toml").write_text(SUITE)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gh").write_text('#!/bin/sh\nfor last; do :; done; cp "$last" issue.md\n')
    (tmp_path / "bin/gh").chmod(0o755)
    saved.mkdir()
    subprocess.run([*git, "init", "-q"], check=True)
    issues = []
    for night in range(4):
        if night == 2:
            (project / "suites/broken").touch()
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", f"night {night}", "--allow-empty"], check=True)
        last = shutil.copytree(project, tmp_path / f"report-{night}")
        for shard in jobs["shard"]["strategy"]["matrix"]["shard"]:
            machine = shutil.copytree(project, tmp_path / f"shard-{night}-{shard}")
            assert run_job(jobs["shard"], machine, SHARD=str(shard))
            shutil.copytree(machine / "shards", last / "shards", dirs_exist_ok=True)
        shutil.copytree(saved, last / "history")
        is_green = run_job(jobs["report"], last, SHARDS="success")
        saved = last / "history"
        assert is_green != (last / "issue.md").exists()
        issues.append(None if is_green else (last / "issue.md").read_text())
    assert [issue and issue.count("New failure") for issue in issues] == [1, None, 1, None]
    good, bad = subprocess.check_output([*git, "rev-parse", "HEAD~2", "HEAD~1"], text=True).split()
    assert ("s::breaks" in issues[2], f"{good[:12]}..{bad[:12]}" in issues[2]) == (True, True)
    overview = (last / "site/index.html").read_text()
    assert '<span class="count">1</span> got worse' in overview
    assert f"{good[:12]}..{bad[:12]}" in overview
