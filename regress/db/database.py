"""Opens the database: recognises it, migrates it, and turns SQLite's faults into clear errors."""

import fcntl
import os
import sqlite3
import struct
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

import msgspec
from sqlalchemy import Connection, StaticPool, create_engine
from sqlalchemy.exc import DBAPIError, NoResultFound

from regress.db.integrity import first_damage
from regress.db.schema import APPLICATION_ID, REVISION
from regress.errors import InputError, MachineError, RegressError

BUSY_SECONDS = 120  # How long to wait for a lock: longer than another process's merge or prune.
_MIGRATIONS = Path(__file__).parent / "migrations"
_ADVICE = "name another with --db"
_DEFAULT = Path(".regress/history.db")


def database_path(given: str | Path | None = None) -> Path:
    return Path(os.path.expanduser(given or os.environ.get("REGRESS_DB") or _DEFAULT))


def require_database(path: Path) -> None:
    """For commands that only read, to which a mistyped path must not look like an empty history."""
    if not os.path.exists(path) or os.path.getsize(path) == 0:
        raise InputError(f"there is no database at {path}; check --db")


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def make_folder_for(path: Path) -> None:
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
        if path == _DEFAULT:  # Nobody asked for this folder, so it must not show up in `git status`.
            (path.parent / ".gitignore").write_text("*\n")


class Database:
    """An open database, migrated to the current schema.

    Without `create`, a missing file reads as an empty database and is not made, and a read-only one is read from a
    private copy. `snapshot` asks for such a copy in any case, so that the file stays exactly as it is.
    """

    def __init__(self, path: Path, *, create: bool = False, snapshot: bool = False) -> None:
        self.path = path
        self._run_lock: int | None = None
        if os.path.isdir(path):
            raise InputError(f"{path} is a folder, not a database; name a file, such as {path / 'history.db'}")
        # SQLite takes a device, or a file of one byte, for an empty database, and writes to it.
        if os.path.exists(path) and (not path.is_file() or path.stat().st_size == 1):
            raise self._not_ours()
        self._file = Path(os.path.realpath(path))
        with self._clear_errors():
            if create:
                make_folder_for(path)
            is_missing = not create and not (path.exists() and path.stat().st_size)
            is_copy = not (create or is_missing) and (snapshot or not _is_writable(self._file))
            self._sqlite = self._private_copy() if is_copy else _connect(":memory:" if is_missing else self._file)
            self._inode = None if is_copy or is_missing else _inode_of(self._file)
            self._engine = create_engine(
                "sqlite://",
                creator=lambda: self._sqlite,
                poolclass=StaticPool,
                json_serializer=json_text,
                json_deserializer=msgspec.json.decode,
            )
            self._connection = self._engine.connect()
        try:
            self._configure_and_migrate()
            if is_copy:  # A write would be lost with the copy.
                self.outside_transaction("PRAGMA query_only = ON")
        except BaseException:
            self.close()
            raise

    def _private_copy(self) -> sqlite3.Connection:
        # With no write-ahead log nobody has the file open, and SQLite must not make a log in someone else's folder.
        mode = "mode=ro" if os.path.exists(f"{self._file}-wal") else "immutable=1"
        copy = _connect("")  # SQLite keeps this in a temporary file.
        with closing(sqlite3.connect(f"{self._file.as_uri()}?{mode}", BUSY_SECONDS, uri=True)) as original:
            original.backup(copy)
        return copy

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()
        self._engine.dispose()
        if self._run_lock is not None:
            os.close(self._run_lock)
            self._run_lock = None

    @property
    def is_deleted(self) -> bool:
        """Whether the open file is no longer the one at its path."""
        return self._inode is not None and self._inode != _inode_of(self._file)

    def copy_to(self, path: Path) -> None:
        with self._clear_errors(), closing(_connect(path)) as copy:
            self._sqlite.backup(copy)

    def lock_run(self, run: int) -> bool:
        """Marks a run as live until this database is closed or this process dies. False if it is live already.

        The lock is on one byte of the write-ahead log. That file exists while anyone has the database open, and
        SQLite keeps no locks of its own on it, which closing our descriptor would drop.
        """
        self._run_lock = os.open(f"{self._file}-wal", os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            fcntl.fcntl(
                self._run_lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, run, 1, 0)
            )
        except BlockingIOError:
            return False
        return True

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that sees one snapshot, which no writer blocks or changes."""
        with self._clear_errors(), self._connection.begin():
            self._connection.exec_driver_sql("BEGIN")
            yield self._connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that takes the write lock first, since taking it later could fail without waiting."""
        with self._clear_errors(), self._connection.begin():
            self._connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield self._connection

    def outside_transaction(self, statement: str) -> None:
        """For pragmas and VACUUM."""
        with self._clear_errors(), self._connection.begin():
            self._connection.exec_driver_sql(statement).close()

    def check_integrity(self) -> None:
        with self.reading() as connection:
            if damage := first_damage(connection):
                raise self._damaged(damage)

    def _configure_and_migrate(self) -> None:
        with self.reading() as connection:
            revision = self._revision(connection)
        # In WAL mode this survives any crash of ours, and a power cut loses only the last commits.
        self.outside_transaction("PRAGMA synchronous = NORMAL")
        self.outside_transaction("PRAGMA foreign_keys = ON")
        if revision != REVISION:
            self._migrate(revision)

    def _revision(self, connection: Connection) -> str | None:
        owner = connection.exec_driver_sql("PRAGMA application_id").scalar()
        if owner == APPLICATION_ID:
            return str(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one())
        if owner or connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar():
            raise InputError(f"{self.path} is another program's database, and was left as it is; {_ADVICE}")
        return None

    def _migrate(self, revision: str | None) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        if revision is not None and revision not in known:
            raise InputError(
                f"{self.path} was written by a newer regress (schema {revision}; this one knows {REVISION}), "
                f"and was left as it is; upgrade regress, or {_ADVICE}"
            )
        self._use_wal()
        with self.writing() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            connection.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")

    def _use_wal(self) -> None:
        """Retries, because for this pragma SQLite does not wait for another process's lock."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                return self.outside_transaction("PRAGMA journal_mode = WAL")
            except _BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise self._explanation(error.orig) from error
        except sqlite3.Error as error:
            raise self._explanation(error) from error
        except (msgspec.DecodeError, NoResultFound) as error:
            raise self._damaged(error) from error
        except OSError as error:
            if error.filename is None or Path(error.filename) not in (self.path, *self.path.parents):
                raise
            raise MachineError(f"the database {self.path} cannot be made: {error.strerror}; {_ADVICE}") from error

    def _not_ours(self) -> InputError:
        return InputError(f"{self.path} is not a regress database, and was left as it is; {_ADVICE}")

    def _damaged(self, error: object) -> InputError:
        return InputError(
            f"{self.path} is cut short or damaged ({error}); copy it again, try sqlite3's .recover on it, or {_ADVICE}"
        )

    def _explanation(self, error: BaseException | None) -> RegressError:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_NOTADB:
                return self._not_ours()
            case sqlite3.SQLITE_CORRUPT:
                return self._damaged(error)
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return MachineError(
                    f"the database {self.path} cannot be written ({error}): is the disk full? "
                    "What was stored is safe; free some space, then continue with --resume"
                )
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                return MachineError(
                    f"the database {self.path} cannot be opened ({error}): it or its folder may be read-only; "
                    f"make both writable, or {_ADVICE}"
                )
            case sqlite3.SQLITE_BUSY:
                return _BusyError(f"another process keeps the database {self.path} locked; try again, or {_ADVICE}")
        return MachineError(f"the database {self.path} failed: {error}")


class _BusyError(MachineError):
    pass


def _connect(file: str | Path) -> sqlite3.Connection:
    return sqlite3.connect(file, BUSY_SECONDS, isolation_level=None, check_same_thread=False)


def _is_writable(file: Path) -> bool:
    return all(os.access(each, os.W_OK, effective_ids=True) for each in (file, file.parent))


def _inode_of(file: Path) -> int | None:
    return file.stat().st_ino if file.exists() else None
