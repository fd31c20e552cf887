"""Reads runs, jobs and attempts back as the records that were stored."""

import itertools
from collections.abc import Iterator
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, ScalarSelect, func, select

from regress.db.origin import Origin
from regress.db.schema import attempts, cases, devices, jobs, notes, runs, toolchains
from regress.errors import InputError
from regress.model import Attempt, Case, Device, Job, JobKey, Outcome, Record, Request, Result, Toolchain

_LARGEST_ID = 2**63 - 1
_JOBS = (
    select(jobs, cases.c.record.label("case"), toolchains.c.record.label("toolchain"))
    .join_from(jobs, cases)
    .join(toolchains)
)
_ATTEMPTS = select(attempts, devices.c.record.label("device")).join_from(attempts, devices)


class StoredAttempt(Record):
    """One stored result, with its job and its run."""

    id: int
    run: int
    job: Job
    attempt: Attempt
    origin: Origin


def runs_of_kind(connection: Connection, kind: str) -> list[Row[Any]]:
    """The runs of one command, newest first, without their reports."""
    columns = runs.c["id", "seed", "inputs", "argv", "cwd", "status"]
    return list(connection.execute(select(*columns).where(runs.c.kind == kind).order_by(runs.c.id.desc())))


def run_with_uuid(connection: Connection, uuid: str) -> tuple[int, int] | None:
    """The run's number and its seed."""
    row = connection.execute(select(runs.c.id, runs.c.seed).where(runs.c.uuid == uuid)).first()
    return (row.id, row.seed) if row else None


def simulator_model_of(job: ColumnElement[int]) -> ScalarSelect[int]:
    """The version of the simulator's model that ran a simulated job. Version 0.1.0 stored none, and had model 1."""
    version = func.coalesce(func.json_extract(attempts.c.evidence, "$.model"), 1)
    return select(version).where(attempts.c.job_id == job, attempts.c.runs > 0).limit(1).scalar_subquery()


def simulator_models_of(connection: Connection, run: int) -> set[int]:
    """The versions of the simulator's model that a run has used."""
    has_model = (jobs.c.runner == "sim") | (func.json_extract(cases.c.record, "$.simulate") == 1)
    query = select(simulator_model_of(jobs.c.id)).join_from(jobs, cases).where(jobs.c.run_id == run, has_model)
    return {model for model in connection.scalars(query) if model is not None}


def origin_of(connection: Connection, run: int) -> Origin:
    return Origin(
        *connection.execute(select(*runs.c["project_commit", "dirty", "ci_url"]).where(runs.c.id == run)).one()
    )


def notes_of(connection: Connection, run: int) -> dict[str, Any]:
    return {row.key: row.value for row in connection.execute(select(notes).where(notes.c.run_id == run))}


def jobs_of(connection: Connection, run: int) -> dict[int, Job]:
    return {row.id: _job(row) for row in connection.execute(_JOBS.where(jobs.c.run_id == run))}


def attempts_of(connection: Connection, job_id: int, key: JobKey) -> Iterator[Attempt]:
    query = _ATTEMPTS.where(attempts.c.job_id == job_id).order_by(attempts.c.number, attempts.c.position)
    for _, rows in itertools.groupby(connection.execute(query), key=lambda row: row.number):
        yield _attempt(list(rows), key)


def attempt_id(connection: Connection, job_id: int, number: int, test: str) -> int | None:
    where = (attempts.c.job_id == job_id, attempts.c.number == number, attempts.c.test == test)
    return connection.execute(select(attempts.c.id).where(*where)).scalar()


def stored_attempt(connection: Connection, attempt: int) -> StoredAttempt:
    row = connection.execute(_ATTEMPTS.where(attempts.c.id == min(attempt, _LARGEST_ID))).first()
    if row is None:
        raise InputError(f"there is no attempt {attempt} in this database; `regress history` lists the hits")
    job_row = connection.execute(_JOBS.where(jobs.c.id == row.job_id)).one()
    job = _job(job_row)
    return StoredAttempt(attempt, job_row.run_id, job, _attempt([row], job.key), origin_of(connection, job_row.run_id))


def _job(row: Row[Any]) -> Job:
    case, toolchain = msgspec.convert(row.case, Case), msgspec.convert(row.toolchain, Toolchain)
    return Job(Request(case, toolchain, row.runner, row.blobs, row.env), row.side, row.simulated, row.code_digest)


def _attempt(rows: list[Row[Any]], key: JobKey) -> Attempt:
    first = rows[0]
    device = msgspec.convert(first.device, Device)
    results, tests = tuple(map(_result, rows)), tuple(first.tests or ())
    return Attempt(key, first.number, first.seed, device, first.finished, first.seconds, results, tests)


def _result(row: Row[Any]) -> Result:
    return Result(
        msgspec.convert(row.outcome, Outcome),
        test=row.test,
        message=row.message,
        signature=row.signature,
        k_of_n=(row.hits, row.runs) if row.runs > 1 else None,
        metrics={name: value for name, value in (row.metrics or {}).items() if value is not None},
        log=row.log or "",
        evidence=row.evidence or {},
        machine_fault=row.machine_fault,
    )
