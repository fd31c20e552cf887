import multiprocessing
import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from regress.db.database import Database
from regress.db.schema import REVISION, metadata
from regress.engine.session import Session
from regress.engine.settings import Resume, Settings
from regress.errors import InputError, MachineError
from regress.model import NO_TOOLCHAIN, Attempt, Case, Command, Device, Job, Outcome, Request, Result

NOBODY = 65534


def test_the_default_folder_stays_out_of_git_status(regress, tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    regress("repeat", "-n", 1, "--", "true", env={"REGRESS_DB": ""})
    assert (tmp_path / ".regress/history.db").exists()
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b""


def test_the_migrations_give_the_schema_in_wal_mode(tmp_path):
    with Database(tmp_path / "new" / "h.db", create=True) as database, database.reading() as connection:
        context = MigrationContext.configure(connection)
        assert (compare_metadata(context, metadata), context.get_current_revision()) == ([], REVISION)
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_a_result_comes_back_as_it_was_stored(tmp_path):
    job = Job(Request(Case("s::'; DROP TABLE runs; --", Command("x", ".")), NO_TOOLCHAIN, "command"), "side")
    hit = Result(Outcome.FAIL, "té\0st", "m", "s", k_of_n=(3, 9), metrics={"ms": 1.5}, log="l", evidence={"a": [1]})
    attempt = Attempt(
        job.key, 4, 77, Device("h", "0", "gfx1250", {"revision": "1"}), 1.0, 2.0, (hit, Result(Outcome.SKIP)), ("a",)
    )
    with Session("run", Settings(db=tmp_path / "h.db")) as session:
        session.begin({})
        session.register([job])
        session.store([attempt, attempt])
    with Session("run", Settings(db=tmp_path / "h.db", resume=Resume())) as session:
        session.begin({})
        assert session.stored(job.key) == [attempt]


def test_a_machine_fault_in_several_tests_of_one_attempt_counts_once(tmp_path):
    job = Job(Request(Case("s::c", Command("x", ".")), NO_TOOLCHAIN, "command"), "side")
    lost = tuple(Result(Outcome.ERROR, test, machine_fault=True) for test in "ab")
    with Session("gate", Settings(db=tmp_path / "h.db")) as session:
        session.begin({})
        session.register([job])
        session.store([Attempt(job.key, 0, 0, Device("h"), 0, 0, lost)])
        assert session.machine_faults == 1


def write_some(path, barrier):
    job = Job(Request(Case("s::c", Command("x", ".")), NO_TOOLCHAIN, "command"), "side")
    barrier.wait()
    with Session("run", Settings(db=path)) as session:
        session.begin({})
        session.register([job])
        for number in range(40):
            session.store([Attempt(job.key, number, 0, Device("h"), 0, 0, (Result(Outcome.PASS),))])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_eight_processes_writing_one_new_database_lose_nothing(tmp_path):
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(8)
    writers = [context.Process(target=write_some, args=(tmp_path / "h.db", barrier)) for _ in range(8)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 8
    counts = sqlite3.connect(tmp_path / "h.db").execute("SELECT count(*) FROM attempts GROUP BY job_id")
    assert counts.fetchall() == [(40,)] * 8


def foreign(path):
    sqlite3.connect(path).executescript("CREATE TABLE runs (mine)")


def newer(path):
    Database(path, create=True).close()
    connection = sqlite3.connect(path)
    connection.executescript("UPDATE alembic_version SET version_num = '9999'")
    connection.close()


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: path.write_text("my notes\n" * 200), "not a regress database"),
        (lambda path: path.write_text("x"), "not a regress database"),
        (foreign, "another program's database"),
        (newer, "written by a newer regress"),
    ],
)
def test_a_file_that_is_not_ours_is_left_as_it_is(tmp_path, make, said):
    make(tmp_path / "h.db")
    before = (tmp_path / "h.db").read_bytes()
    with pytest.raises(InputError, match=said):
        Database(tmp_path / "h.db", create=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_reading_a_missing_database_makes_no_file(tmp_path):
    with Database(tmp_path / "h.db") as database, database.reading() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM attempts").scalar() == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["h.db", "below/h.db"])
def test_a_read_only_folder_is_explained(name):
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o555)
        os.seteuid(user or NOBODY)  # Root may write anywhere.
        try:
            with pytest.raises(MachineError, match="--db"):
                Database(Path(folder, name), create=True)
        finally:
            os.seteuid(user)


def test_a_full_disk_is_explained_and_what_was_stored_is_resumed(regress, tmp_path):
    command = ["repeat", "-n", "60", "--json", "--", "sh", "-c", "yes | head -c 20000; sleep 0.01; false"]
    full = subprocess.run(
        [sys.executable, "-m", "regress", *command],
        cwd=tmp_path,
        env={**os.environ, "REGRESS_DB": "history.db"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (700_000, 700_000)),
        capture_output=True,
        text=True,
    )
    assert (full.returncode, "is the disk full?" in full.stderr, "Traceback" in full.stderr) == (4, True, False)
    database = sqlite3.connect(tmp_path / "history.db")
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert 0 < database.execute("SELECT count(*) FROM attempts").fetchone()[0] < 60
    assert regress("repeat", "--resume", *command[1:]).json["results"][0]["runs"] == 60
