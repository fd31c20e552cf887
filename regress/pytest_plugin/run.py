"""The one stored run of a pytest invocation, which all its xdist workers join."""

import uuid
from pathlib import Path

import pytest

from regress.db.database import database_path
from regress.engine.session import Session
from regress.engine.settings import Settings
from regress.errors import RegressError

_SESSION = pytest.StashKey[Session]()


def database_of(config: pytest.Config) -> Path:
    """Tests may change folder, so the path is fixed by where pytest was started."""
    return config.invocation_params.dir / database_path(config.option.regress_db)


def session_of(config: pytest.Config, run_uuid: str | None = None) -> Session:
    """The session has one slot, so that each xdist worker holds one GPU at a time."""
    if _SESSION not in config.stash:
        option = config.option
        settings = Settings(
            db=database_of(config),
            slots=1,
            runner=option.regress_runner,
            simulate=option.regress_simulate,
            races=option.regress_races,
        )
        try:
            session = Session("pytest", settings)
            session.join(run_uuid or getattr(config, "workerinput", {}).get("testrunuid") or uuid.uuid4().hex)
        except RegressError as error:
            pytest.exit(f"regress: {error}", pytest.ExitCode.USAGE_ERROR)
        config.stash[_SESSION] = session
        config.add_cleanup(lambda: _close(session))
    return config.stash[_SESSION]


def _close(session: Session) -> None:
    with session:
        session.finish()
