"""A fault of the machine is never charged to a build or an attempt."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from regress import api
from regress.errors import MachineError, raise_for_machine_fault
from tests.engine.killing import processes_of, query, start, wait_until


@pytest.mark.parametrize(
    "line",
    [
        "head -c 1 /dev/zero > /dev/full",
        "kill -KILL $$",
        "sh -c 'kill -TERM $$'; exit $?",
        "printf 'all:\\n\\t@kill -KILL $$$$\\n' | make -f -",
        "ulimit -v 200000; python3 -c 'bytes(10**9)'",
        "echo 'g++: fatal error: Killed signal terminated program cc1plus'; exit 1",
    ],
)
def test_a_build_that_the_machine_ended(line, tmp_path):
    done = subprocess.run(line, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    with pytest.raises(MachineError, match="the build"):
        raise_for_machine_fault("the build", done.returncode, done.stdout, tmp_path)


def test_a_source_line_that_a_diagnostic_quotes_is_no_fault_of_the_machine(tmp_path):
    output = "k.c:3:5: error: expected ';'\n    3 | puts(\"No space left on device\")\n"
    assert raise_for_machine_fault("the build", 1, output, tmp_path) is None


def test_a_full_disk_in_a_build_step_leaves_nothing_for_resume_to_trust(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REGRESS_CACHE", str(tmp_path / "cache"))
    build = 'test ! -e full || { touch "$REGRESS_BUILD_DIR/cut"; head -c 1 /dev/zero > /dev/full; }'
    command = 'test ! -e "$REGRESS_BUILD_DIR/cut"'
    Path("s.toml").write_text(f"[[cases]]\nname = 'c'\nbuild = '{build}'\ncommand = '{command}'\nrepeat = 2")
    Path("regress.toml").write_text("[toolchains.plain]")
    options = {"toolchains": ["plain"], "db": "h.db"}
    assert api.run("s.toml", max_runs=1, **options).exit_code == 3
    Path("full").touch()
    with pytest.raises(MachineError, match="the disk filled up"):
        api.run("s.toml", resume=True, **options)
    Path("full").unlink()
    assert api.run("s.toml", resume=True, **options).data["results"][0]["outcomes"] == {"pass": 2}


def descendants(pid):
    children = [int(word) for file in Path(f"/proc/{pid}/task").glob("*/children") for word in file.read_text().split()]
    return [each for child in children for each in (child, *descendants(child))]


@pytest.mark.parametrize("order", [list, reversed], ids=["parents first", "children first"])
def test_a_sigterm_to_the_whole_tree_stores_nothing_that_it_cut_off(tmp_path, order):
    with start(tmp_path, ["repeat", "--", "sh", "-c", "touch started; exec sleep 600"]) as regress:
        wait_until((tmp_path / "started").exists)
        subprocess.run(["sh", "-c", 'kill "$@"', "sh", *map(str, order([regress.pid, *descendants(regress.pid)]))])
        regress.stdout.read()
    assert (regress.returncode, query(tmp_path, "SELECT outcome FROM attempts")) == (130, [])


def test_a_worker_that_cannot_clean_up_does_not_outlive_a_kill(tmp_path):
    with start(tmp_path, ["repeat", "--", "sh", "-c", "kill -STOP $PPID; touch started; exec sleep 600"]) as regress:
        wait_until((tmp_path / "started").exists)
        os.kill(regress.pid, signal.SIGKILL)
    wait_until(lambda: not processes_of(tmp_path), seconds=30)
    assert processes_of(tmp_path) == []


def test_a_sigint_to_the_workers_parent_alone_changes_nothing(regress):
    line = "kill -INT $(cut -d ' ' -f 4 /proc/$PPID/stat)"
    assert regress("repeat", "-n", 2, "--json", "--", "sh", "-c", line).json["results"][0]["outcomes"] == {"pass": 2}
