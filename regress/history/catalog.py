"""A database's runs, jobs, toolchains and devices. Unlike its attempts, they are few enough to hold in memory."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, select

from regress.db import schema
from regress.history.toolchains import ToolchainColumn, columns_of
from regress.model import Case, Device, Record, Toolchain

_KEPT_DEFINITIONS = 64  # Cases are read one at a time, and few cases have had more definitions than this.
_CACHE_KIB = 64_000  # SQLite's page cache. The attempts of neighbouring cases share pages all over the file.


class StoredRun(Record):
    id: int
    kind: str
    status: str
    started: float
    host: str
    version: str
    argv: list[str]
    cwd: str


class StoredJob(NamedTuple):
    id: int
    run: StoredRun
    definition: int
    side: str
    toolchain: Toolchain
    column: ToolchainColumn
    runner: str
    simulated: bool
    is_static: bool
    pool: str | None
    is_step: bool  # A bisect's step or a compared command. It says nothing about the case's current state.


class Catalog:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        connection.exec_driver_sql(f"PRAGMA cache_size = -{_CACHE_KIB}")
        self.cursor = connection.connection.cursor()  # A raw cursor is faster, and reads the same snapshot.
        rows = connection.execute(select(*schema.runs.c[StoredRun.__struct_fields__]))
        self.runs = {row.id: StoredRun(*row) for row in rows}
        rows = connection.execute(select(*schema.devices.c["id", "record"]))
        self.devices = {row.id: msgspec.convert(row.record, Device) for row in rows}
        self.models = {row: device.model for row, device in self.devices.items()}
        self.jobs: defaultdict[str, list[StoredJob]] = defaultdict(list)  # By the case's id.
        self.columns = self._read_jobs()
        self.definition = lru_cache(_KEPT_DEFINITIONS)(self._definition)

    def reports(self, most: int) -> Iterator[tuple[StoredRun, dict[str, Any] | None]]:
        """The reports of the latest gates, compares and bisects, newest first. An unfinished run has none."""
        chosen = [run for run in self.runs.values() if run.kind in ("gate", "compare", "bisect")]
        for run in sorted(chosen, key=lambda run: -run.started)[:most]:
            yield run, self.connection.execute(select(schema.runs.c.report).where(schema.runs.c.id == run.id)).scalar()

    def _read_jobs(self) -> list[ToolchainColumn]:
        rows = self.connection.execute(select(*schema.toolchains.c["id", "record"]))
        toolchains = {row.id: msgspec.convert(row.record, Toolchain) for row in rows}
        cases = {row.id: row for row in self.connection.execute(select(*schema.cases.c["id", "name", "kind"]))}
        fields = schema.jobs.c["id", "run_id", "case_id", "side", "toolchain_id", "runner", "simulated", "pool"]
        query = select(*fields).join(schema.runs).order_by(schema.runs.c.started, schema.jobs.c.id)
        jobs = self.connection.execute(query).all()
        mainline = {toolchains[job[4]].digest for job in jobs if self.runs[job[1]].kind != "bisect"}
        columns = columns_of([toolchains[used] for used in dict.fromkeys(job[4] for job in jobs)], mainline)
        for job_id, run_id, case_id, side, toolchain_id, runner, simulated, pool in jobs:
            run, toolchain = self.runs[run_id], toolchains[toolchain_id]
            on_mainline = toolchain.digest in mainline and side == toolchain.name
            is_step = (run.kind == "compare" and pool is None) or (run.kind == "bisect" and not on_mainline)
            column, is_static = columns[toolchain.digest], cases[case_id].kind == "static"
            self.jobs[cases[case_id].name].append(
                StoredJob(job_id, run, case_id, side, toolchain, column, runner, simulated, is_static, pool, is_step)
            )
        return list(columns.values())

    def _definition(self, row: int) -> Case:
        self.cursor.execute("SELECT record FROM cases WHERE id = ?", (row,))
        return msgspec.json.decode(self.cursor.fetchall()[0][0], type=Case)
