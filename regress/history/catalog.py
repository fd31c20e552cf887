"""A database's runs, jobs, toolchains and devices. Unlike its attempts, they are few enough to hold in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, case, func, select

from regress.db import schema
from regress.db.reading import simulator_model_of
from regress.gate.summary import GateSummary
from regress.history.toolchains import ToolchainColumn, columns_of
from regress.model import Case, Device, Record, Toolchain

_KEPT_DEFINITIONS = 64  # Cases are read one at a time, and few cases have had more definitions than this.
_CACHE_KIB = 64_000  # SQLite's page cache. The attempts of neighbouring cases share pages all over the file.
# A stored case has these keys only where they differ from their defaults.
_CASE_FLAGS = [
    func.json_type(schema.cases.c.record, f"$.{key}").is_not(None).label(name)
    for key, name in (("only_tests", "filtered"), ("races", "races"))
]

StoredReport = GateSummary | dict[str, Any]


class StoredRun(Record):
    id: int
    kind: str
    status: str
    started: float
    host: str
    version: str
    argv: list[str]
    cwd: str
    project_commit: str | None
    dirty: bool | None
    ci_url: str | None


class CommitRange(Record):
    good: str
    bad: str
    dirty: bool  # One of the two runs had uncommitted changes, so the cause may be in no commit.


def commit_range(before: StoredRun, after: StoredRun) -> CommitRange | None:
    """The project's commits between two runs, if both are known, differ, and were run in this order."""
    good, bad = before.project_commit, after.project_commit
    if not good or not bad or good == bad or before.started > after.started:
        return None
    return CommitRange(good, bad, bool(before.dirty or after.dirty))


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
    simulator_model: int | None  # None unless the job was simulated, and had a pass or a hit.
    races: bool  # A race that the simulator saw counted as a hit.
    filtered: bool  # --test selected some of its inner tests.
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

    def reports(self, most: int) -> Iterator[tuple[StoredRun, StoredReport | None]]:
        """The reports of the latest gates, compares and bisects, newest first. An unfinished run has none."""
        chosen = [run for run in self.runs.values() if run.kind in ("gate", "compare", "bisect")]
        for run in sorted(chosen, key=lambda run: -run.started)[:most]:
            data = self.connection.execute(select(schema.runs.c.report).where(schema.runs.c.id == run.id)).scalar()
            yield run, data and (data if run.kind == "bisect" else msgspec.convert(data, GateSummary))

    def labels_of_sides(self) -> defaultdict[int, dict[str, str]]:
        """For each gate, the label of any side whose toolchain shares its name with another build."""
        labels: defaultdict[int, dict[str, str]] = defaultdict(dict)
        for job in chain.from_iterable(self.jobs.values()):
            if job.run.kind == "gate" and job.column.label != job.column.toolchain.name:
                labels[job.run.id][job.side] = job.column.label
        return labels

    def _read_jobs(self) -> list[ToolchainColumn]:
        rows = self.connection.execute(select(*schema.toolchains.c["id", "record"]))
        toolchains = {row.id: msgspec.convert(row.record, Toolchain) for row in rows}
        cases = {
            row.id: row for row in self.connection.execute(select(*schema.cases.c["id", "name", "kind"], *_CASE_FLAGS))
        }
        fields = schema.jobs.c["id", "run_id", "case_id", "side", "toolchain_id", "runner", "simulated", "pool"]
        model = case((schema.jobs.c.simulated, simulator_model_of(schema.jobs.c.id)))
        query = select(*fields, model).join(schema.runs).order_by(schema.runs.c.started, schema.jobs.c.id)
        jobs: Sequence[Any] = self.connection.execute(query).all()
        mainline = {toolchains[job[4]].digest for job in jobs if self.runs[job[1]].kind != "bisect"}
        columns = columns_of([toolchains[used] for used in dict.fromkeys(job[4] for job in jobs)], mainline)
        for job_id, run_id, case_id, side, toolchain_id, runner, simulated, pool, simulator_model in jobs:
            run, toolchain = self.runs[run_id], toolchains[toolchain_id]
            on_mainline = toolchain.digest in mainline and side == toolchain.name
            # A kernel's attempts join their pool whatever ran them. A command's would pass for its latest run.
            is_step = (run.kind in ("compare", "bisect") and pool is None) or (run.kind == "bisect" and not on_mainline)
            column, stored = columns[toolchain.digest], cases[case_id]
            flags = simulated, stored.kind == "static", simulator_model, stored.races, stored.filtered
            self.jobs[stored.name].append(
                StoredJob(job_id, run, case_id, side, toolchain, column, runner, *flags, pool, is_step)
            )
        return list(columns.values())

    def _definition(self, row: int) -> Case:
        self.cursor.execute("SELECT record FROM cases WHERE id = ?", (row,))
        return msgspec.json.decode(self.cursor.fetchall()[0][0], type=Case)
