"""Adds each attempt's test filter and each run's commit, and makes a ROCm root's manifest part of its identity."""

import msgspec
from alembic import op
from sqlalchemy import JSON, Boolean, Column, Connection, Text

from regress.db.reading import jobs_of
from regress.db.writing import pool_of
from regress.model import digest_of

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("attempts", Column("tests", JSON))
    op.add_column("runs", Column("project_commit", Text))
    op.add_column("runs", Column("dirty", Boolean))
    op.add_column("runs", Column("ci_url", Text))
    connection = op.get_bind()
    for toolchain_id, record in connection.exec_driver_sql("SELECT id, record FROM toolchains").all():
        _add_manifest_to_digest(connection, toolchain_id, record)


def _add_manifest_to_digest(connection: Connection, toolchain_id: int, stored: str) -> None:
    """Gives a stored toolchain the digest that its root has today, so that its old and new runs stay together."""
    record = msgspec.json.decode(stored)
    pins = sorted([pin["path"], pin["commit"] or ""] for pin in record.get("pins", ()))
    if not (record.get("manifest_commit") or pins):
        return
    record["digest"] = digest_of([record["digest"], record.get("manifest_commit"), pins])
    connection.exec_driver_sql(
        "UPDATE toolchains SET digest = ?, record = ?, record_digest = ? WHERE id = ?",
        (record["digest"], msgspec.json.encode(record).decode(), digest_of(record), toolchain_id),
    )
    runs = connection.exec_driver_sql("SELECT DISTINCT run_id FROM jobs WHERE toolchain_id = ?", (toolchain_id,))
    for run in runs.scalars().all():
        for job_id, job in jobs_of(connection, run).items():
            connection.exec_driver_sql("UPDATE jobs SET pool = ? WHERE id = ?", (pool_of(job), job_id))
