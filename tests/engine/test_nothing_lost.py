"""Nothing is lost, left stale or run twice, whatever happens around a run."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from regress import api
from regress.db.database import Database
from regress.db.reading import stored_attempt
from regress.engine.policy import FixedOrders
from regress.engine.session import Session
from regress.engine.settings import Settings
from regress.errors import InputError
from regress.model import NO_TOOLCHAIN, Attempt, Case, Command, Device, Job, Outcome, Request, Result, Step
from regress.rates.replaying import replay
from regress.suite.adhoc import command_case

JOB = Job(Request(Case("s::c", Command("x", ".")), NO_TOOLCHAIN, "command"), "side")


def store_attempt(session, number):
    session.register([JOB])
    session.store([Attempt(JOB.key, number, 0, Device("h"), 0, 0, (Result(Outcome.PASS),))])


@pytest.mark.parametrize("replaced", [False, True])
def test_a_database_that_is_deleted_during_the_run_is_put_back(tmp_path, replaced):
    path = tmp_path / "folder/h.db"
    with Session("run", Settings(db=path)) as session:
        session.begin({})
        store_attempt(session, 0)
        shutil.rmtree(path.parent)
        if replaced:
            with Session("run", Settings(db=path)) as other:
                other.begin({})
        store_attempt(session, 1)
        session.finish()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT number FROM attempts").fetchall() == [(0,), (1,)]
        statuses = [status for (status,) in database.execute("SELECT status FROM runs")]
    assert statuses == (["failed", "finished"] if replaced else ["finished"])


def test_a_live_run_cannot_be_resumed_until_it_has_ended(tmp_path):
    (tmp_path / "s.toml").write_text('[[cases]]\nname = "c"\ncommand = "true"\nrepeat = 1')
    api.run(tmp_path / "s.toml", db=tmp_path / "h.db")
    with Database(tmp_path / "h.db") as holder:
        assert holder.lock_run(1)
        with pytest.raises(InputError, match="run 1 is still going"):
            api.run(tmp_path / "s.toml", db=tmp_path / "h.db", resume=True)
    assert api.run(tmp_path / "s.toml", db=tmp_path / "h.db", resume=True).exit_code == 0


def test_an_attempts_test_filter_is_stored_and_replayed(tmp_path):
    with Session("gate", Settings(db=tmp_path / "h.db")) as session:
        session.begin({})
        script = 'echo "[ RUN      ] A.b"; echo "filter $GTEST_FILTER"; echo "[  FAILED  ] A.b (0 ms)"; exit 1'
        [job] = session.plan([command_case(script, cwd=tmp_path)], NO_TOOLCHAIN)
        session.execute([job], FixedOrders([(Step(job.key, 0),), (Step(job.key, 1, ("A.b",)),)]))
        assert [attempt.tests for attempt in session.stored(job.key)] == [(), ("A.b",)]
        with session.database.reading() as connection:
            stored = stored_attempt(connection, 2)
        assert "filter A.b" in replay(session, stored).result.log


@pytest.mark.parametrize("words", [["repeat", "--", "./gone"], ["repeat", "--no-such-option", "--", "true"]])
def test_a_failed_command_does_not_leave_an_earlier_report(regress, tmp_path, words):
    for name in ("j.xml", "m.md"):
        (tmp_path / name).write_text("green")
    assert regress(words[0], "--junit", "j.xml", "--markdown=m.md", *words[1:]).code == 2
    assert 'errors="1"' in (tmp_path / "j.xml").read_text()
    assert (tmp_path / "m.md").read_text().startswith("regress")


def test_an_input_that_was_typed_as_a_report_is_kept(regress, tmp_path):
    (tmp_path / "results.xml").write_text("mine")
    assert regress("import", "--junit", "results.xml").code == 2
    assert (tmp_path / "results.xml").read_text() == "mine"


@pytest.mark.parametrize("redirect", ["2>&1", ">&- 2>&-"])
def test_a_closed_pipe_costs_neither_the_run_nor_its_exit_code(tmp_path, redirect):
    (tmp_path / "s.toml").write_text('[[cases]]\nname = "c"\nbuild = "true"\ncommand = "true"\nrepeat = 2')
    (tmp_path / "regress.toml").write_text("[toolchains.plain]")
    reader, writer = os.pipe()
    os.close(reader)
    line = f'"$0" -m regress run s.toml --toolchain plain --db h.db --junit j.xml {redirect}'
    env = os.environ | {"REGRESS_CACHE": str(tmp_path / "cache")}
    done = subprocess.run(["sh", "-c", line, sys.executable], cwd=tmp_path, env=env, stdout=writer)
    os.close(writer)
    assert (done.returncode, 'failures="0" errors="0"' in (tmp_path / "j.xml").read_text()) == (0, True)


def test_a_mistyped_database_is_bad_input(regress, tmp_path):
    done = regress("show", 1, "--db", "typo/h.db")
    assert (done.code, "there is no database at typo/h.db" in done.err, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize(
    "damage", ["UPDATE cases SET record = '{'", "UPDATE attempts SET outcome = 'x'", "DELETE FROM jobs"]
)
def test_a_damaged_row_is_explained(tmp_path, damage):
    with Session("run", Settings(db=tmp_path / "h.db")) as session:
        session.begin({})
        store_attempt(session, 0)
    with closing(sqlite3.connect(tmp_path / "h.db")) as database:
        database.executescript(damage)
    with pytest.raises(InputError, match="damaged"), Database(tmp_path / "h.db") as db, db.reading() as connection:
        stored_attempt(connection, 1)
    with pytest.raises(InputError, match="damaged"), Database(tmp_path / "h.db") as db:
        db.check_integrity()


def test_a_command_that_trips_over_a_damaged_row_names_it(regress, tmp_path):
    with Session("run", Settings(db=tmp_path / "history.db")) as session:
        session.begin({})
        store_attempt(session, 0)
    with closing(sqlite3.connect(tmp_path / "history.db")) as database:
        database.executescript("UPDATE attempts SET finished = 'yesterday'")
    done = regress("show", 1)
    assert (done.code, "row 1 of attempts" in done.err) == (2, True)
