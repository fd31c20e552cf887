"""The first schema."""

from typing import Any

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Float, ForeignKey, Integer, Text, UniqueConstraint

revision = "0001"
down_revision = None


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _id() -> Column[int]:
    return Column("id", Integer, primary_key=True)


def _reference(name: str, table: str) -> Column[int]:
    return Column(name, Integer, ForeignKey(f"{table}.id"), nullable=False)


def upgrade() -> None:
    op.create_table(
        "runs",
        _id(),
        Column("uuid", Text, nullable=False, unique=True),
        *_required(Text, "kind", "status"),
        *_required(Float, "started"),
        Column("finished", Float),
        *_required(Text, "host", "version"),
        *_required(Integer, "seed"),
        *_required(JSON, "argv"),
        *_required(Text, "cwd"),
        *_required(JSON, "inputs"),
        Column("report", JSON),
    )
    op.create_table(
        "notes",
        Column("run_id", Integer, ForeignKey("runs.id"), primary_key=True),
        Column("key", Text, primary_key=True),
        *_required(JSON, "value"),
    )
    for table, columns in (
        ("toolchains", ("digest", "name", "version")),
        ("cases", ("name", "suite", "kind")),
        ("devices", ("host", "name", "model")),
    ):
        unique_digest = Column("record_digest", Text, nullable=False, unique=True)
        op.create_table(table, _id(), unique_digest, *_required(Text, *columns), *_required(JSON, "record"))
    op.create_index("ix_cases_name", "cases", ["name"])
    op.create_table(
        "jobs",
        _id(),
        _reference("run_id", "runs"),
        _reference("case_id", "cases"),
        *_required(Text, "side"),
        _reference("toolchain_id", "toolchains"),
        *_required(Text, "runner"),
        *_required(Boolean, "simulated"),
        Column("code_digest", Text),
        Column("pool", Text),
        *_required(JSON, "blobs", "env"),
        UniqueConstraint("run_id", "case_id", "side"),
    )
    op.create_index("ix_jobs_case_id", "jobs", ["case_id"])
    op.create_table(
        "attempts",
        _id(),
        _reference("job_id", "jobs"),
        *_required(Integer, "number", "position"),
        *_required(Text, "test", "outcome"),
        *_required(Integer, "runs", "hits", "seed"),
        _reference("device_id", "devices"),
        *_required(Float, "finished", "seconds"),
        *_required(Boolean, "machine_fault"),
        *_required(Text, "signature", "message"),
        Column("metrics", JSON),
        Column("evidence", JSON),
        Column("log", Text),
        UniqueConstraint("job_id", "number", "position"),
    )
