"""Puts back a database whose file was deleted or replaced while a run was writing to it, as by `git clean`."""

import tempfile
from pathlib import Path

from regress.db.database import Database, make_folder_for
from regress.db.merge import merge


def close_and_restore(database: Database) -> str:
    """SQLite goes on writing to the deleted file, so nothing is lost until it closes. Returns what to tell the user."""
    path = database.path
    with tempfile.TemporaryDirectory(prefix="regress-") as folder:
        rescued = Path(folder, "history.db")
        with database:
            database.copy_to(rescued)
        with Database(rescued) as source:
            if not path.exists():
                make_folder_for(path)
                source.copy_to(path)
                return f"The database {path} was deleted during the run, and has been put back"
            with Database(path, create=True) as target, source.reading() as theirs, target.writing() as ours:
                merge(theirs, ours, path)
    return (
        f"The database {path} was replaced during the run, and the old one has been merged into it; "
        "`regress history` has the new numbers of its runs and attempts"
    )
