import os
import sqlite3
import subprocess
import sys

import pytest

from regress.resources import shipped

TESTS = """
import os, pathlib, unittest, pytest

def tick(name):
    with open(name, "a") as file:
        file.write(".")
    return len(pathlib.Path(name).read_text())

@pytest.fixture(scope="module")
def shared():
    tick("module set-ups")

@pytest.fixture
def fresh():
    return []

def test_third(shared, fresh):
    fresh.append(1)
    assert fresh == [1] and int(os.environ["REGRESS_SEED"]) >= 0
    assert tick("third") % 3

class TestState(unittest.TestCase):
    def test_fresh_instance(self):
        assert not hasattr(self, "used")
        self.used = True

def test_subtest(subtests):
    with subtests.test():
        assert tick("subtest") != 2

@pytest.mark.xfail(strict=True)
def test_known():
    assert tick("known") > 3

def test_skipped():
    pytest.skip("no GPU")

def test_broken_fixture(missing):
    pass
"""
MARKED = """
import os, pytest

@pytest.mark.regress_repeat(5)
def test_aborts():
    with open("calls", "a") as file:
        file.write(".")
    if os.path.getsize("calls") == 3:
        os.abort()

def test_unmarked():
    pass
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(*args):
        env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "REGRESS_DB"))}
        # An editable install has a start-up module, which pytest warns about and counts in its summary.
        argv = [sys.executable, "-m", "pytest", "-q", "-Wignore::pytest.PytestAssertRewriteWarning", *map(str, args)]
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def outcomes(folder):
    database = sqlite3.connect(folder / ".regress/history.db")
    assert database.execute("SELECT kind, status FROM runs").fetchall() == [("pytest", "finished")]
    rows = database.execute(
        "SELECT cases.name, outcome, count(*) FROM attempts JOIN jobs ON jobs.id = job_id "
        "JOIN cases ON cases.id = case_id GROUP BY 1, 2"
    )
    return {(name.rpartition("::")[2], outcome): count for name, outcome, count in rows}


def test_suites_are_collected_and_xdist_writes_one_run(run_pytest, tmp_path):
    (tmp_path / "s.toml").write_text('[[cases]]\nname = "c"\ncommand = "exit {{ n }}"\nparams.n = [0, 1]\nrepeat = 3')
    race = shipped("suites") / "lds-drain.toml"
    done = run_pytest("--regress", ".", race, "-k", "not static", "-n", 2, "--regress-toolchain", "llvm@22")
    assert "1 failed, 2 passed, 1 xfailed" in done.stdout
    assert "s::c[n=1] on llvm@22, command: fail, 3/3" in done.stdout
    counts = outcomes(tmp_path)
    assert (counts["c[n=0]", "pass"], counts["c[n=1]", "fail"], counts["pipeline[drain=1]", "pass"]) == (3, 3, 20)


def test_each_python_test_gets_a_hit_rate(run_pytest, tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    done = run_pytest("--regress-repeat", 7)
    assert "4 failed, 1 passed, 1 skipped, 1 error" in done.stdout  # pytest counts the subtest and its test.
    assert "test_third: flaky, 2/7" in done.stdout
    assert (tmp_path / "module set-ups").read_text() == "."
    assert outcomes(tmp_path) == {
        ("test_third", "pass"): 5,
        ("test_third", "fail"): 2,
        ("test_fresh_instance", "pass"): 7,
        ("test_known", "pass"): 4,
        ("test_known", "fail"): 3,
        ("test_subtest", "pass"): 6,
        ("test_subtest", "fail"): 1,
        ("test_skipped", "skip"): 7,
        ("test_broken_fixture", "error"): 7,
    }


def test_the_marker_repeats_one_test_and_a_dead_worker_is_its_crash(run_pytest, tmp_path):
    (tmp_path / "test_it.py").write_text(MARKED)
    assert "1 failed, 1 passed" in run_pytest("-n", 1).stdout
    assert outcomes(tmp_path) == {("test_aborts", "pass"): 2, ("test_aborts", "crash"): 1}


def test_the_replay_of_a_failed_python_test_fails(run_pytest, regress, tmp_path):
    (tmp_path / "test_it.py").write_text("def test_wrong():\n    assert 1 == 2")
    run_pytest("--regress-repeat", 1, "--regress-db", "history.db")
    done = regress("replay", 1, "--json")
    assert (done.code, done.json["outcome"]) == (1, "fail")


def test_unasked_it_loads_nothing_and_writes_nothing(run_pytest, tmp_path):
    (tmp_path / "s.toml").write_text("not a suite")
    (tmp_path / "test_it.py").write_text(
        "import sys\ndef test():\n    assert {name for name in sys.modules if name.startswith('regress')} == "
        "{'regress', 'regress.pytest_plugin', 'regress.pytest_plugin.entry'}"
    )
    assert "1 passed" in run_pytest().stdout
    assert not (tmp_path / ".regress").exists()
