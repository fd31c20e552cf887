"""Finds the run that `--resume` means, and refuses it if its inputs have changed."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, Row

from regress.db.reading import runs_of_kind
from regress.engine.settings import LATEST_RUN, Settings
from regress.errors import InputError
from regress.inputs import as_stored
from regress.model import Attempt, Job

_CURE = "put them back, or start afresh without --resume"


def resumable_runs(connection: Connection, kind: str, resume: str) -> list[Row[Any]]:
    """The one with that number, or all of the kind, newest first."""
    runs = [run for run in runs_of_kind(connection, kind) if resume in (LATEST_RUN, str(run.id))]
    if not runs:
        which = "" if resume == LATEST_RUN else f" with the number {resume}"
        raise InputError(f"this database has no `{kind}` run{which} to resume; check --db, or leave out --resume")
    return runs


def run_to_resume(connection: Connection, kind: str, settings: Settings, inputs: Mapping[str, str]) -> tuple[int, int]:
    """The run's number and its seed. Without a number, it is the latest with the same inputs."""
    runs = resumable_runs(connection, kind, str(settings.resume))
    for run in runs:
        if run.inputs == inputs and settings.seed in (None, run.seed):
            return run.id, run.seed
    changed = [name for name in {**runs[0].inputs, **inputs} if runs[0].inputs.get(name) != inputs.get(name)]
    raise InputError(
        f"run {runs[0].id} cannot be resumed, as its inputs have changed ({', '.join(changed) or 'seed'}); {_CURE}"
    )


def check_unchanged(earlier: Job, job: Job, run: int) -> None:
    before, now = earlier.request, job.request
    is_calibrated = "calibration" in before.blobs or "calibration" in now.blobs
    parts = {
        "definition": before.case != as_stored(now.case),
        "toolchain": before.toolchain.digest != now.toolchain.digest,
        "runner": before.runner != now.runner,
        "kernel": earlier.code_digest != job.code_digest,
        # A reference's helpers and the files that it reads show only in what it gave.
        "data": not is_calibrated and before.blobs.get("workload") != now.blobs.get("workload"),
    }
    if changed := [name for name, differs in parts.items() if differs]:
        raise InputError(
            f"run {run} cannot be resumed, as the inputs of {now.case.id} have changed ({', '.join(changed)}); {_CURE}"
        )


def check_never_ran(job: Job, stored: Iterable[Attempt], run: int) -> None:
    """For a job that now skips or does not build: its earlier passes must not stand for the whole answer."""
    if job.settled and any(attempt.seconds for attempt in stored):
        raise InputError(
            f"run {run} cannot be resumed, as {job.request.case.id} ran before and now cannot "
            f"({job.settled.message}); mend that, or start afresh without --resume"
        )
