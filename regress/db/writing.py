"""Writes a run, its jobs and its attempts. Each function works inside the caller's transaction."""

import os
import socket
import sys
import time
import uuid
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, insert, select, update
from sqlalchemy.dialects import sqlite

from regress.db import schema
from regress.db.database import json_text
from regress.db.origin import Origin
from regress.model import Attempt, Case, Command, Device, Job, JobKey, Launch, Record, Toolchain, digest_of

_ATTEMPT_COLUMNS = [column.name for column in schema.attempts.columns][1:]
# Plain SQL with tuples: binding through SQLAlchemy would cost more than the rest of a quick attempt.
_INSERT_ATTEMPT = (
    f"INSERT INTO attempts ({', '.join(_ATTEMPT_COLUMNS)}) VALUES ({', '.join('?' * len(_ATTEMPT_COLUMNS))}) "
    "ON CONFLICT DO NOTHING"
)


def add_run(
    connection: Connection,
    kind: str,
    seed: int,
    inputs: Mapping[str, str],
    origin: Origin | None = None,
    **columns: Any,
) -> int:
    row = {
        "uuid": uuid.uuid4().hex,
        "kind": kind,
        "status": "running",
        "started": time.time(),
        "host": socket.gethostname(),
        "version": version("gpu-regress"),
        "seed": seed,
        "argv": [os.fsencode(word).decode(errors="replace") for word in sys.argv[1:]],
        "cwd": os.getcwd(),
        "inputs": inputs,
    }
    if origin is not None:
        row |= {"project_commit": origin.commit, "dirty": origin.dirty, "ci_url": origin.ci_url}
    run: int = connection.execute(insert(schema.runs).returning(schema.runs.c.id), row | columns).scalar_one()
    return run


def update_run(connection: Connection, run: int, **columns: Any) -> None:
    connection.execute(update(schema.runs).where(schema.runs.c.id == run).values(columns))


def set_note(connection: Connection, run: int, key: str, value: Any) -> None:
    connection.execute(insert(schema.notes).prefix_with("OR REPLACE"), {"run_id": run, "key": key, "value": value})


def pool_of(job: Job) -> str | None:
    """A digest of all that decides a job's results. A command has none, as its binary may have been rebuilt."""
    request, case = job.request, job.request.case
    if isinstance(case.body, Command) or "artifact" not in request.blobs:
        return None
    if isinstance(case.body, Launch):
        definition: Any = [
            request.blobs.get("workload"),
            case.body.vary_inputs,
            case.body.isolate,
            case.timeout,
        ]
        if case.races:
            definition.append("races")
        if case.body.vary_inputs:
            definition += sorted(case.file_digests.values())
    else:
        definition = msgspec.structs.asdict(case.body) | {"kernel": None}
    return digest_of(
        [case.id, definition, case.env, request.blobs["artifact"], request.toolchain.digest, request.runner]
    )


class RunWriter:
    """Writes one run's jobs and attempts, and remembers the ids of the rows that they refer to."""

    def __init__(self, run: int) -> None:
        self.run = run
        self.job_ids: dict[JobKey, int] = {}
        self._record_ids: dict[bytes, int] = {}

    def add_jobs(self, connection: Connection, jobs: Iterable[Job]) -> None:
        for job in jobs:
            request = job.request
            row = {
                "run_id": self.run,
                "case_id": self._case_id(connection, request.case),
                "side": job.side,
                "toolchain_id": self._toolchain_id(connection, request.toolchain),
                "runner": request.runner,
                "simulated": job.simulated,
                "code_digest": job.code_digest,
                "pool": pool_of(job),
                "blobs": request.blobs,
                "env": request.env,
            }
            self.job_ids[job.key] = connection.execute(_INSERT_JOB, row).scalar_one()

    def add_attempts(self, connection: Connection, attempts: Iterable[Attempt]) -> None:
        """An attempt that is already stored is left as it is."""
        rows = [
            (
                self.job_ids[attempt.job],
                attempt.number,
                position,
                result.test,
                result.outcome.value,
                result.runs,
                result.hits,
                attempt.seed,
                device,
                attempt.finished,
                attempt.seconds,
                result.machine_fault,
                result.signature,
                result.message,
                json_text(result.metrics) if result.metrics else None,
                json_text(result.evidence) if result.evidence else None,
                result.log or None,
                json_text(attempt.tests) if attempt.tests else None,
            )
            for attempt in attempts
            for device in [self._device_id(connection, attempt.device)]
            for position, result in enumerate(attempt.results)
        ]
        if rows:
            connection.exec_driver_sql(_INSERT_ATTEMPT, rows)

    def _case_id(self, connection: Connection, case: Case) -> int:
        kind = case.body.__struct_config__.tag
        return self._id_of(connection, schema.cases, case, name=case.id, suite=case.suite, kind=kind)

    def _toolchain_id(self, connection: Connection, toolchain: Toolchain) -> int:
        columns = {"digest": toolchain.digest, "name": toolchain.name, "version": toolchain.version}
        return self._id_of(connection, schema.toolchains, toolchain, **columns)

    def _device_id(self, connection: Connection, device: Device) -> int:
        return self._id_of(connection, schema.devices, device, host=device.host, name=device.id, model=device.model)

    def _id_of(self, connection: Connection, table: Table, record: Record, **columns: Any) -> int:
        encoded = msgspec.json.encode(record)
        if encoded not in self._record_ids:
            row = {"record_digest": digest_of(record), "record": record, **columns}
            connection.execute(_INSERT_RECORD[table], row)
            self._record_ids[encoded] = connection.execute(_FIND_RECORD[table], row).scalar_one()
        return self._record_ids[encoded]


_RECORD_TABLES = (schema.cases, schema.toolchains, schema.devices)
_INSERT_RECORD = {table: sqlite.insert(table).on_conflict_do_nothing() for table in _RECORD_TABLES}
_FIND_RECORD = {
    table: select(table.c.id).where(table.c.record_digest == bindparam("record_digest")) for table in _RECORD_TABLES
}
_INSERT_JOB = (
    sqlite.insert(schema.jobs)
    .on_conflict_do_update(
        ["run_id", "case_id", "side"], set_={"side": schema.jobs.c.side}
    )  # So that its id is returned.
    .returning(schema.jobs.c.id)
)
