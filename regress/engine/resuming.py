"""Finds the run that `--resume` means, and refuses it if its inputs have changed."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, Row

from regress.db.reading import runs_of_kind
from regress.engine.settings import Resume
from regress.errors import InputError
from regress.inputs import as_stored
from regress.model import Attempt, Job

_ADVICE = "put them back, or start afresh without --resume"


def resumable_runs(connection: Connection, kind: str, resume: Resume) -> list[Row[Any]]:
    """The run with the given number, or else all runs of that kind, newest first."""
    runs = [run for run in runs_of_kind(connection, kind) if resume.run in (None, run.id)]
    if not runs:
        which = "" if resume.run is None else f" with the number {resume.run}"
        raise InputError(f"this database has no `{kind}` run{which} to resume; check --db, or leave out --resume")
    return runs


def run_to_resume(
    connection: Connection, kind: str, resume: Resume, seed: int | None, inputs: Mapping[str, str]
) -> tuple[int, int]:
    """Returns the run's number and its seed."""
    runs = resumable_runs(connection, kind, resume)
    for run in runs:
        if run.inputs == inputs and seed in (None, run.seed):
            return run.id, run.seed
    changed = [name for name in {**runs[0].inputs, **inputs} if runs[0].inputs.get(name) != inputs.get(name)]
    raise InputError(
        f"run {runs[0].id} cannot be resumed, as its inputs have changed ({', '.join(changed) or 'seed'}); {_ADVICE}"
    )


def check_unchanged(earlier: Job, job: Job, run: int) -> None:
    before, now = earlier.request, job.request
    is_calibrated = "calibration" in before.blobs or "calibration" in now.blobs
    parts = {
        "definition": before.case != as_stored(now.case),
        "toolchain": before.toolchain.digest != now.toolchain.digest,
        "runner": before.runner != now.runner,
        "kernel": earlier.code_digest != job.code_digest,
        "program": before.blobs.get("program") != now.blobs.get("program"),
        # A change in a reference's helper modules or data files shows only in the workload that it made.
        "data": not is_calibrated and before.blobs.get("workload") != now.blobs.get("workload"),
    }
    if changed := [name for name, differs in parts.items() if differs]:
        raise InputError(
            f"run {run} cannot be resumed, as the inputs of {now.case.id} have changed "
            f"({', '.join(changed)}); {_ADVICE}"
        )


def check_never_ran(job: Job, stored: Iterable[Attempt], run: int) -> None:
    """Refuses a job that ran before and now skips or fails to build, as its earlier passes would be its verdict."""
    if job.settled and any(attempt.seconds for attempt in stored):
        raise InputError(
            f"run {run} cannot be resumed, as {job.request.case.id} ran before and now cannot "
            f"({job.settled.message}); fix that, or start afresh without --resume"
        )


def check_simulator_model(run: int, stored: set[int]) -> None:
    """The same seed gives other results under another model, so one run must not mix two."""
    if stored:
        from regress.sim.library import model_version

        if others := stored - {model_version()}:
            raise InputError(
                f"run {run} cannot be resumed: it used version {min(others)} of the simulator's model, and this is "
                f"version {model_version()}; start afresh without --resume"
            )
