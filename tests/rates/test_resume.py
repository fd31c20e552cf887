"""What `--resume` goes on with, and what it refuses."""

import shlex
import sqlite3
import sys
from pathlib import Path

import pytest

from regress import api
from regress.cli.main import cli
from regress.cli.resuming import complete_command_line
from regress.engine.session import Session
from regress.engine.settings import Settings

LAUNCH = """
[kernels.k]
source = "k.hip"
[[cases]]
name = "c"
kernel = "k"
grid = [1]
block = [1]
args = [{ name = "out", dtype = "int32", shape = [1], output = true }, { name = "a", dtype = "float32", value = inf }]
reference = "reference.py:expected"
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PWD", str(tmp_path))
    monkeypatch.delenv("REGRESS_DB", raising=False)


@pytest.fixture
def store(monkeypatch):
    def store(line):
        monkeypatch.setattr(sys, "argv", ["regress", *shlex.split(line)])
        with Session(line.split()[0], Settings(db="d")) as session:
            session.begin({})

    return store


@pytest.mark.parametrize(
    ("stored", "typed", "whole"),
    [
        (
            "gate s --baseline a --candidate=b -j2 --json --markdown m --db d",
            "gate --resume --db d -j 4",
            "gate -j 4 --resume 1 --db d s --baseline a --candidate b --markdown m",
        ),
        (
            "repeat --budget 1h --fail-on --json --junit - ./test --json -j 2",
            "repeat --db=d --resume 1 --budget 2h",
            "repeat --budget 2h --resume 1 --db d --fail-on --json ./test --json -j 2",
        ),
        (
            "bisect git --good a --bad b --no-descend -- make --db x",
            "bisect --resume --json --db d",
            "bisect git --json --resume 1 --db d --good a --bad b --no-descend -- make --db x",
        ),
        ("run s", "run --resume t --db d", "run --resume latest t --db d"),
        ("run s", "repeat ./test --resume", "repeat ./test --resume"),
    ],
)
def test_alone_it_takes_the_stored_command(store, stored, typed, whole):
    store(stored)
    assert shlex.join(complete_command_line(cli, shlex.split(typed))) == whole


def test_another_kind_of_bisect_is_not_taken(store):
    store("bisect passes --suite s")
    with pytest.raises(api.InputError, match="was not started as `regress bisect git`"):
        complete_command_line(cli, ["bisect", "git", "--resume", "--db", "d"])


def test_it_goes_on_in_the_stored_folder_and_still_refuses_changed_inputs(regress, tmp_path):
    suite, elsewhere = tmp_path / "s.toml", tmp_path / "elsewhere"
    suite.write_text('[[cases]]\nname = "c"\ncommand = "echo >> calls"\nrepeat = 5')
    elsewhere.mkdir()
    assert regress("run", "s.toml", "--max-runs", 2).code == 3
    # The budget is a limit here, and not the rule.
    done = regress("run", "--resume", "--max-runs", 9, "--budget", "1h", "--junit", "j.xml", cwd=elsewhere)
    assert (done.code, (tmp_path / "calls").read_text(), (elsewhere / "j.xml").exists()) == (0, "\n" * 5, True)
    suite.write_text(suite.read_text().replace("5", "6"))
    assert "inputs have changed (cases)" in regress("run", "--resume", 1).err


def test_a_changed_helper_of_the_reference_is_refused_and_an_infinite_scalar_is_not(llvm):
    Path("s.toml").write_text(LAUNCH)
    Path("k.hip").write_text("__global__ void k(int* out, float a) { *out = 1; }")
    Path("reference.py").write_text("import helper\ndef expected():\n    return [helper.VALUE]")
    Path("helper.py").write_text("VALUE = 1")
    options = {"toolchains": [llvm(22).name], "repeat": 1, "jobs": 1}
    assert [api.run("s.toml", resume=resume, **options).exit_code for resume in (False, True)] == [0, 0]
    Path("helper.py").write_text("VALUE = 2")
    with pytest.raises(api.InputError, match=r"have changed \(data\)"):
        api.run("s.toml", resume=True, **options)
    assert sqlite3.connect(".regress/history.db").execute("SELECT status FROM runs").fetchall() == [("finished",)]


def test_passes_do_not_stand_for_a_case_that_no_longer_builds(monkeypatch, tmp_path):
    monkeypatch.setenv("REGRESS_CACHE", str(tmp_path / "cache"))
    Path("s.toml").write_text('[[cases]]\nname = "c"\nbuild = "test ! -e broken"\ncommand = "true"')
    Path("regress.toml").write_text("[toolchains.plain]")
    assert api.run("s.toml", toolchains=["plain"], max_runs=2).exit_code == 3
    Path("broken").touch()
    with pytest.raises(api.InputError, match="ran before and now cannot"):
        api.run("s.toml", toolchains=["plain"], resume=True)
