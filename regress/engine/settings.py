"""How a run is carried out, whatever its policy."""

from pathlib import Path

from regress.model import Record


class Resume(Record):
    run: int | None = None  # The run's number. None: the latest run with the same inputs.


class Settings(Record, kw_only=True):
    db: str | Path | None = None  # None: $REGRESS_DB, or else .regress/history.db.
    slots: int | None = None  # None: one for commands, one for each GPU for hip, one for each core for sim.
    timeout: float | None = None  # In seconds, in place of each case's own.
    runner: str | None = None
    seed: int | None = None
    budget: float | None = None  # In seconds, from the start. Attempts under way are left to finish.
    resume: Resume | None = None  # None: start a new run.
    scheduler: str | None = None  # A Dask scheduler's address.
    commit: str | None = None  # The project's. None: HEAD of its repository.
    simulate: bool = False  # As `simulate = true` in every case.
    races: bool = False  # As `races = true` in every case.
