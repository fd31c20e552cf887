"""Merges in another regress database. A run keeps its uuid, so a second merge adds only what is new."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from sqlalchemy import Connection, Table

from regress.db import schema
from regress.db.database import Database
from regress.errors import InputError
from regress.model import Record

FILE_NOTE = "imported file "  # This plus a digest is the key of a note that holds the file's attempt number.
_SQLITE_HEADER = b"SQLite format 3\0"
_ROWS_AT_ONCE = 1000  # Limits memory, as a row may hold a log.

Ids = dict[int, int]  # Maps an id in the source database to the id in the target.


class Merged(Record):
    path: str
    runs: int  # This and `attempts` count only what was new to the target.
    attempts: int


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


@contextmanager
def snapshot_of(path: Path) -> Iterator[Database]:
    """A private copy: the original may be in use, read-only or of an older schema, and stays as it is."""
    with ExitStack() as stack:
        try:
            database = stack.enter_context(Database(path, snapshot=True))
            database.check_integrity()
        except InputError as error:
            raise InputError(str(error).partition("; ")[0]) from error  # The advice is about --db, not this file.
        yield database


def merge(source: Connection, target: Connection, path: Path) -> Merged:
    """Works inside the caller's transaction."""
    runs_before = _count_runs(target)
    runs = _copy_rows(source, target, schema.runs, ("uuid",))
    _update_statuses(source, target)
    known_files = _copy_notes(source, target, runs)
    cases, toolchains, devices = (
        _copy_rows(source, target, table, ("record_digest",))
        for table in (schema.cases, schema.toolchains, schema.devices)
    )
    links = {"run_id": runs, "case_id": cases, "toolchain_id": toolchains}
    jobs = _copy_rows(source, target, schema.jobs, ("run_id", "case_id", "side"), links)
    attempts = sum(
        _copy_attempts(source, target, job, jobs[job], devices, known_files.get(run, set()))
        for job, run in source.exec_driver_sql("SELECT id, run_id FROM jobs").all()
    )
    return Merged(str(path), _count_runs(target) - runs_before, attempts)


def _count_runs(connection: Connection) -> int:
    return int(connection.exec_driver_sql("SELECT count(*) FROM runs").scalar_one())


def _columns(table: Table) -> list[str]:
    return [column.name for column in table.columns if column.name != "id"]


def _insert(table: Table) -> str:
    """Plain SQL, so that JSON is copied as text and not decoded."""
    columns = _columns(table)
    return f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES (:{', :'.join(columns)})"


def _copy_rows(
    source: Connection,
    target: Connection,
    table: Table,
    key: tuple[str, ...],
    links: dict[str, Ids] | None = None,
) -> Ids:
    find = f"SELECT id FROM {table.name} WHERE {' AND '.join(f'{column} = :{column}' for column in key)}"
    ids = {}
    for theirs in source.exec_driver_sql(f"SELECT * FROM {table.name} ORDER BY id").mappings():
        row = {**theirs, **{column: ours[theirs[column]] for column, ours in (links or {}).items()}}
        found = target.exec_driver_sql(find, row).scalar()
        ids[theirs["id"]] = found or target.exec_driver_sql(_insert(table), row).lastrowid
    return ids


def _update_statuses(source: Connection, target: Connection) -> None:
    """A run may have continued, or ended, since it was last merged."""
    update = (
        "UPDATE runs SET status = :status, finished = :finished, report = :report "
        "WHERE uuid = :uuid AND coalesce(finished, 0) < :finished"
    )
    for run in source.exec_driver_sql("SELECT uuid, status, finished, report FROM runs").mappings():
        target.exec_driver_sql(update, dict(run))


def _copy_notes(source: Connection, target: Connection, runs: Ids) -> dict[int, set[int]]:
    """Returns, for each source run, the numbers of the attempts whose files the target has imported too."""
    ours = set(target.exec_driver_sql("SELECT key FROM notes WHERE key LIKE ?", (f"{FILE_NOTE}%",)).scalars())
    known: dict[int, set[int]] = {}
    for note in source.exec_driver_sql("SELECT * FROM notes").mappings():
        if note["key"] in ours:
            known.setdefault(note["run_id"], set()).add(int(note["value"]))
        else:
            row = {**note, "run_id": runs[note["run_id"]]}
            target.exec_driver_sql(f"{_insert(schema.notes)} ON CONFLICT DO NOTHING", row)
    return known


def _copy_attempts(
    source: Connection, target: Connection, their_job: int, job: int, devices: Ids, left_out: set[int]
) -> int:
    """An attempt is copied with all its tests, or not at all."""
    here = left_out | set(target.exec_driver_sql("SELECT number FROM attempts WHERE job_id = ?", (job,)).scalars())
    theirs = source.exec_driver_sql("SELECT * FROM attempts WHERE job_id = ? ORDER BY number, position", (their_job,))
    rows = (
        {**row, "job_id": job, "device_id": devices[row["device_id"]]}
        for row in theirs.mappings()
        if row["number"] not in here
    )
    copied = 0
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        target.exec_driver_sql(_insert(schema.attempts), batch)
        copied += sum(row["position"] == 0 for row in batch)
    return copied
