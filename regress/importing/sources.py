"""Reads all that is to be imported, before anything is stored."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from regress.db.database import Database
from regress.db.merge import is_database, snapshot_of
from regress.errors import InputError
from regress.flaky.signatures import signed
from regress.model import Record, Result
from regress.outputs.base import OutputReader
from regress.outputs.files import read_saved_file

REFUSALS_SHOWN = 20


class SavedFile(Record):
    """A result file or a log, which stands for one past attempt."""

    path: Path
    digest: str
    modified: float
    results: tuple[Result, ...]


def read_sources(
    paths: Sequence[Path], readers: Sequence[OutputReader], stack: ExitStack
) -> tuple[list[SavedFile], dict[Path, Database]]:
    """The databases stay open until `stack` closes. Raises one `InputError` that names every refused file."""
    files, databases, refusals = [], {}, []
    for path in paths:
        try:
            if not path.is_file() and path.exists():
                fix = f"name the files in it, as in {path / '*.xml'}" if path.is_dir() else "save it first"
                raise InputError(f"{path}: not a file; {fix}")
            if not is_database(path):
                files.append(_read_file(path, readers))
            elif path not in databases:
                databases[path] = stack.enter_context(snapshot_of(path))
        except OSError as error:
            refusals.append(f"{path}: {error.strerror}")
        except InputError as error:
            refusals.append(str(error))
    if refusals:
        more = [f"and {len(refusals) - REFUSALS_SHOWN:,} more"] if len(refusals) > REFUSALS_SHOWN else []
        raise InputError("\n".join([*refusals[:REFUSALS_SHOWN], *more, "Nothing was imported."]))
    return files, databases


def _read_file(path: Path, readers: Sequence[OutputReader]) -> SavedFile:
    results = tuple(map(signed, read_saved_file(path, readers)))
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return SavedFile(path, digest, path.stat().st_mtime, results)
