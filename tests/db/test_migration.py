"""What version 0.1.0 stored keeps its meaning."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from regress.db import reading, writing
from regress.db.database import Database
from regress.db.state import notes_from_state, state_from_notes
from regress.model import Pin, Toolchain, digest_of
from regress.toolchains.manifest import digest_with_manifest

RELEASED = Path(__file__).parent / "released/0.1.0.db"


class State(msgspec.Struct):
    builds: int = 0
    failed_builds: dict[str, tuple[str, str]] = {}
    subject: dict[str, int] = {}
    opened: set[str] = set()


def test_notes_load_as_a_record_and_back():
    notes = {"builds": 3, "failed builds": {"a": ["why", "log"]}, "subject a b": 7, "another record's": 1}
    state = state_from_notes(State, notes)
    assert state == State(3, {"a": ("why", "log")}, {"a b": 7})
    state.opened |= {"y", "x"}
    assert state_from_notes(State, notes | notes_from_state(state)) == state


def test_a_root_with_a_manifest_gets_the_digest_and_the_pools_of_its_new_runs(tmp_path):
    path, pin = shutil.copy(RELEASED, tmp_path / "h.db"), Pin("clr", "rocm/clr", "url", "c" * 40)
    with closing(sqlite3.connect(path)) as old, old:
        toolchain_id, record = old.execute("SELECT id, record FROM toolchains WHERE name = 'llvm@22'").fetchone()
        record = json.loads(record) | {"manifest_commit": "m" * 40, "pins": [msgspec.to_builtins(pin)]}
        old.execute("UPDATE toolchains SET record = ? WHERE id = ?", (json.dumps(record), toolchain_id))
    with Database(path) as database, database.reading() as connection:
        job_id, job = next(iter(reading.jobs_of(connection, 1).items()))
        query = (
            "SELECT digest, record_digest, pool FROM jobs JOIN toolchains t ON t.id = toolchain_id WHERE jobs.id = ?"
        )
        stored = connection.exec_driver_sql(query, (job_id,)).one()
    today = digest_with_manifest(msgspec.convert(record, Toolchain))
    assert job.request.toolchain.digest == today != record["digest"]
    assert tuple(stored) == (today, digest_of(job.request.toolchain), writing.pool_of(job))
