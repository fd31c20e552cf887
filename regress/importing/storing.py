"""Stores the files of one import as the attempts of one case, and merges its databases, all or nothing."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import Connection, select

from regress.db import reading, schema, writing
from regress.db.database import Database
from regress.db.merge import FILE_NOTE, Merged, merge
from regress.db.origin import Origin, find_origin
from regress.engine.policy import StopReason
from regress.importing.sources import SavedFile, read_sources
from regress.model import IMPORT_RUNNER, Attempt, Case, Command, Device, Job, Record, Request, Toolchain, digest_of
from regress.plugins.manager import output_readers
from regress.rates.stopping import RepeatPolicy, StoppingRule
from regress.rates.summary import RunSummary, rows_of
from regress.suite.quarantine import with_config_entries
from regress.toolchains.labels import label_toolchain

KIND = "import"  # The run's kind, and the case's suite.
_UNKNOWN_DEVICE = Device("imported")


class _StoredAttempt(Record):
    run: int
    job: int
    number: int


class ImportSummary(Record):
    new_files: list[str]
    known_files: list[str]  # Their content was imported before, or with another file of this import.
    rates: RunSummary | None  # These cover each distinct file, whether or not it is new.
    merged: list[Merged]
    origin: Origin
    merged_runs: list[int]  # The ids of the runs that the other databases added.


def import_paths(
    paths: Sequence[Path], db: Path, label: str | None, name: str | None, commit: str | None = None
) -> ImportSummary:
    toolchain, origin = label_toolchain(label or None), find_origin(commit)
    with ExitStack() as stack:
        files, others = read_sources(paths, list(output_readers().values()), stack)
        database = stack.enter_context(Database(db, create=True))
        with database.writing() as connection:
            merged = []
            merged_runs: list[int] = []
            for path, other in others.items():
                with other.reading() as source:
                    before = set(connection.scalars(select(schema.runs.c.id)))
                    merged.append(merge(source, connection, path))
                    added = set(connection.scalars(select(schema.runs.c.id))) - before
                    merged_runs += added or _latest_run(source, connection)
            distinct = _first_of_each(files)
            job = _job(name or default_name([file.path for file in files]), toolchain)
            known = _stored_attempts(connection)
            new = [file for file in distinct if _note_key(file, job) not in known]
            _store(connection, job, new, origin)
            rates = replace(_rates(connection, job, distinct, db), origin=origin) if files else None
    new_ids = set(map(id, new))
    known_files = [_shown(file.path) for file in files if id(file) not in new_ids]
    return ImportSummary([_shown(file.path) for file in new], known_files, rates, merged, origin, merged_runs)


def _latest_run(source: Connection, target: Connection) -> list[int]:
    """The target's id of the source's latest run, so that a second merge is judged as the first one was."""
    runs = schema.runs
    latest = source.scalar(select(runs.c.uuid).order_by(runs.c.started.desc()).limit(1))
    return list(target.scalars(select(runs.c.id).where(runs.c.uuid == latest)))


def default_name(paths: Sequence[Path]) -> str:
    """What the names start with, without a run's number or date: gemm-1.log and gemm-2.log give "gemm"."""
    columns = zip(*(re.findall(r"\d+|[^\W\d_]+|.", _shown(Path(path.stem))) for path in paths), strict=False)
    common = "".join(words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns))
    return re.sub(r"[-_. ][-_.\d ]*$", "", common) or "results"


def _first_of_each(files: list[SavedFile]) -> list[SavedFile]:
    by_content: dict[str, SavedFile] = {}
    for file in files:
        by_content.setdefault(file.digest, file)
    return list(by_content.values())


def _shown(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")


def _job(name: str, toolchain: Toolchain) -> Job:
    [case] = with_config_entries([Case(f"{KIND}::{name}", Command("", ""), KIND, name)])
    return Job(Request(case, toolchain, IMPORT_RUNNER), toolchain.name)


def _note_key(file: SavedFile, job: Job) -> str:
    """Two compilers may well print the same log, and their counts are never added together."""
    return FILE_NOTE + digest_of([file.digest, job.request.toolchain.digest])


def _stored_attempts(connection: Connection) -> dict[str, _StoredAttempt]:
    notes, jobs = schema.notes, schema.jobs
    query = select(notes.c.key, notes.c.run_id, jobs.c.id, notes.c.value).where(
        notes.c.key.startswith(FILE_NOTE), jobs.c.run_id == notes.c.run_id
    )
    return {key: _StoredAttempt(*columns) for key, *columns in connection.execute(query)}


def _attempt(file: SavedFile, job: Job, number: int) -> Attempt:
    results = tuple(replace(each, evidence=each.evidence | {"file": _shown(file.path)}) for each in file.results)
    return Attempt(job.key, number, 0, _UNKNOWN_DEVICE, file.modified, 0.0, results)


def _store(connection: Connection, job: Job, files: list[SavedFile], origin: Origin) -> None:
    if not files:
        return
    run = writing.add_run(connection, KIND, 0, {}, origin, status="finished", finished=time.time())
    writer = writing.RunWriter(run)
    writer.add_jobs(connection, [job])
    for number, file in enumerate(files):
        writer.add_attempts(connection, [_attempt(file, job, number)])
        writing.set_note(connection, run, _note_key(file, job), number)


def _rates(connection: Connection, job: Job, files: list[SavedFile], db: Path) -> RunSummary:
    stored = _stored_attempts(connection)
    places = [stored[_note_key(file, job)] for file in files]
    rule = StoppingRule(repeat=len(files))
    policy = RepeatPolicy([job], rule)
    for number, file in enumerate(files):
        policy.observe(_attempt(file, job, number))
    rows = rows_of(policy, lambda _, n, test: reading.attempt_id(connection, places[n].job, places[n].number, test))
    readers = sorted(policy.evidence[0].readers)
    *earlier, latest = sorted({place.run for place in places})
    return RunSummary(latest, 0, str(db), rule, StopReason.DONE, rows, readers, earlier_runs=tuple(earlier))
