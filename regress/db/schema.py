"""The tables. A change here needs a migration in `migrations/versions`, and a new `REVISION`."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

REVISION = "0002"
APPLICATION_ID = 0x52475253  # "RGRS", in the file's header.

metadata = MetaData()

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("uuid", Text, nullable=False, unique=True),  # The same in every database that the run is merged into.
    Column("kind", Text, nullable=False),  # The command: run, repeat, gate, bisect...
    Column("status", Text, nullable=False),  # running (or killed), interrupted, failed or finished.
    Column("started", Float, nullable=False),
    Column("finished", Float),
    Column("host", Text, nullable=False),
    Column("version", Text, nullable=False),  # The version of regress.
    Column("seed", Integer, nullable=False),
    Column("argv", JSON, nullable=False),
    Column("cwd", Text, nullable=False),
    Column("inputs", JSON, nullable=False),  # A digest for each input that a resumed run must not change.
    Column("report", JSON(none_as_null=True)),
    Column("project_commit", Text),  # This and the next two are the fields of `Origin`.
    Column("dirty", Boolean),
    Column("ci_url", Text),
)

# What a resumed run needs (see `state.py`), and which files an import has stored.
notes = Table(
    "notes",
    metadata,
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

toolchains = Table(
    "toolchains",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("record_digest", Text, nullable=False, unique=True),
    Column("digest", Text, nullable=False),  # The toolchain's identity. It can go by several names.
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("record", JSON, nullable=False),
)

cases = Table(
    "cases",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("record_digest", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False, index=True),  # The case's id. It has a row for each definition.
    Column("suite", Text, nullable=False),
    Column("kind", Text, nullable=False),  # launch, static or command.
    Column("record", JSON, nullable=False),
)

devices = Table(
    "devices",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("record_digest", Text, nullable=False, unique=True),
    Column("host", Text, nullable=False),
    Column("name", Text, nullable=False),  # The device's id on its host.
    Column("model", Text, nullable=False),
    Column("record", JSON, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False),
    Column("case_id", ForeignKey("cases.id"), nullable=False, index=True),
    Column("side", Text, nullable=False),
    Column("toolchain_id", ForeignKey("toolchains.id"), nullable=False),
    Column("runner", Text, nullable=False),
    Column("simulated", Boolean, nullable=False),
    Column("code_digest", Text),
    Column("pool", Text),  # Jobs with equal pools may be summed, on one model of device. NULL: never summed.
    Column("blobs", JSON, nullable=False),
    Column("env", JSON, nullable=False),  # Only what regress, the toolchain and the suite set.
    UniqueConstraint("run_id", "case_id", "side"),
)

# A row for each result: one for an attempt, or one for each test inside it.
attempts = Table(
    "attempts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("job_id", ForeignKey("jobs.id"), nullable=False),
    Column("number", Integer, nullable=False),  # The two attempts of a pair share it.
    Column("position", Integer, nullable=False),  # The result's index within its attempt.
    Column("test", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("runs", Integer, nullable=False),
    Column("hits", Integer, nullable=False),
    Column("seed", Integer, nullable=False),
    Column("device_id", ForeignKey("devices.id"), nullable=False),
    Column("finished", Float, nullable=False),
    Column("seconds", Float, nullable=False),
    Column("machine_fault", Boolean, nullable=False),
    Column("signature", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("metrics", JSON(none_as_null=True)),
    Column("evidence", JSON(none_as_null=True)),
    Column("log", Text),
    # The inner tests that the program was told to run. NULL: all of them, or version 0.1.0 stored the attempt.
    Column("tests", JSON(none_as_null=True)),
    UniqueConstraint("job_id", "number", "position"),
)
