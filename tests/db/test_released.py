"""A database written by any release opens whole. Beside each one is what that release said of it."""

import json
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

from regress.db import reading
from regress.db.database import Database
from regress.errors import MachineError
from tests.db.test_database import NOBODY

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(params=sorted(RELEASED.glob("*.db")), ids=lambda path: path.stem)
def facts(request, tmp_path):
    shutil.copy(request.param, tmp_path / "history.db")
    return json.loads(request.param.with_suffix(".json").read_text())


def missing_from_history(regress, facts, *options):
    rows = regress("history", "--json", *options).json["results"]
    found = [{key: row.get(key) for key in facts["history"][0]} for row in rows]
    return [row for row in facts["history"] if row not in found]


def test_this_release_has_its_database():
    assert (RELEASED / f"{version('gpu-regress')}.db").exists(), "run: python -m tests.db.write_released"


def test_every_row_is_kept_and_can_be_read(facts, tmp_path):
    with Database(tmp_path / "history.db") as database, database.reading() as connection:
        results = [
            result
            for run in range(1, facts["rows"]["runs"] + 1)
            for job_id, job in reading.jobs_of(connection, run).items()
            for attempt in reading.attempts_of(connection, job_id, job.key)
            for result in attempt.results
        ]
    assert len(results) == facts["rows"]["attempts"]
    with closing(sqlite3.connect(tmp_path / "history.db")) as database:
        rows = {table: database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in facts["rows"]}
    assert rows == facts["rows"]


def test_it_takes_new_runs_and_gives_the_same_history(facts, regress):
    assert regress("repeat", "-n", 1, "--", "true").code == 0
    assert missing_from_history(regress, facts) == []
    assert "lds-drain::pipeline" in regress("show", 1).out


def test_it_can_be_merged_and_drawn(facts, regress, tmp_path):
    regress("import", "history.db", "--db", "merged.db")
    assert missing_from_history(regress, facts, "--db", "merged.db") == []
    assert regress("dashboard", "--out", "site").code == 0
    assert any(facts["culprit"][:10] in page.read_text() for page in (tmp_path / "site").rglob("*.html"))


def test_it_is_read_from_a_read_only_folder_and_stays_as_it_is(facts, tmp_path):
    Database(tmp_path / "new.db", create=True).close()  # Imports Alembic while its files can still be read.
    before, user = (tmp_path / "history.db").read_bytes(), os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "h.db").write_bytes(before)
        os.chmod(folder, 0o555)
        os.seteuid(user or NOBODY)  # Root may write anywhere.
        try:
            with Database(Path(folder, "h.db")) as database:
                with database.reading() as connection:
                    count = connection.exec_driver_sql("SELECT count(*) FROM attempts WHERE tests IS NULL").scalar()
                with pytest.raises(MachineError, match="read-only"), database.writing() as connection:
                    connection.exec_driver_sql("DELETE FROM notes")
        finally:
            os.seteuid(user)
        assert count == facts["rows"]["attempts"]
        assert [path.read_bytes() for path in Path(folder).iterdir()] == [before]
