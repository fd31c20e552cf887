"""Drops old logs from the database and old files from the cache. Every count stays."""

import re
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import filelock
import msgspec
from sqlalchemy import Connection, LargeBinary, cast, exists, func, select, update

from regress.bisect.git.workspace import bytes_under, remove_tree
from regress.cache import cache_folder
from regress.db.database import Database
from regress.db.schema import attempts, jobs, runs
from regress.model import Record
from regress.toolchains.artifacts import Artifact

LIVE_SECONDS = 86_400  # A run that has not ended, and has stored nothing for this long, was killed.

# $REGRESS_CACHE may name a folder that holds other things, so only names that regress gives are touched.
_OUR_FILE = re.compile(r"[0-9a-f]{64}|\.partial-\w+")
_OUR_TREE = re.compile(r"[0-9a-f]{16,20}|\.pruned-[0-9a-f]{32}")


class Dropped(Record):
    count: int
    bytes: int


class Pruned(Record):
    database: str
    cache: str
    cutoff: float
    dry_run: bool
    dropped: dict[str, Dropped]
    database_bytes: tuple[int, int]  # Before and after.


def prune(db: Path, older_than: float, *, dry_run: bool) -> Pruned:
    cutoff = time.time() - older_than
    with Database(db) as database:
        before = _size_of(db)
        with database.reading() as connection:
            in_use = _in_use(connection)
        dropped = {"logs": _prune_logs(database, cutoff, dry_run)}
    blobs = [path for path in _old_files("blobs", cutoff) if path.name not in in_use]
    records = [*_orphaned_records({path.name for path in blobs}, cutoff), *_old_files("digests", cutoff)]
    dropped["artifacts"] = _drop_files([*blobs, *records], dry_run)
    dropped["builds"] = _drop_trees("builds", cutoff, in_use, dry_run)
    dropped["checkouts"] = _drop_trees("bisect", cutoff, in_use, dry_run)
    return Pruned(str(db), str(cache_folder()), cutoff, dry_run, dropped, (before, _size_of(db)))


def _size_of(db: Path) -> int:
    return sum(path.stat().st_size for path in (db, Path(f"{db}-wal")) if path.exists())


def _in_use(connection: Connection) -> set[str]:
    """The names of the blobs and the build folders of runs that are going on."""
    since = time.time() - LIVE_SECONDS
    stored_lately = exists().where(attempts.c.job_id == jobs.c.id, attempts.c.finished > since)
    running = select(jobs.c.run_id).join(runs).where(runs.c.status == "running")
    live = running.where((runs.c.started > since) | stored_lately).correlate(None)
    rows = connection.execute(select(*jobs.c["blobs", "env"]).where(jobs.c.run_id.in_(live)))
    return {name for blobs, env in rows for name in (*blobs.values(), Path(env.get("REGRESS_BUILD_DIR", "")).name)}


def _prune_logs(database: Database, cutoff: float, dry_run: bool) -> Dropped:
    old = attempts.c.finished < cutoff, attempts.c.log.is_not(None)
    sizes = select(func.count(), func.total(func.length(cast(attempts.c.log, LargeBinary)))).where(*old)
    with database.reading() if dry_run else database.writing() as connection:
        count, size = connection.execute(sizes).one()
        if dry_run:
            return Dropped(count, int(size))
        connection.execute(update(attempts).where(*old).values(log=None))
        has_gaps = count or connection.exec_driver_sql("PRAGMA freelist_count").scalar()
    if has_gaps:
        database.outside_transaction("VACUUM")
        database.outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)")
    return Dropped(count, int(size))


def _old_files(folder: str, cutoff: float) -> Iterator[Path]:
    for path in cache_folder(folder).iterdir():
        with suppress(FileNotFoundError):  # Another process has just moved it into place.
            if _OUR_FILE.fullmatch(path.name) and path.is_file() and path.stat().st_mtime < cutoff:
                yield path


def _orphaned_records(dropped_blobs: set[str], cutoff: float) -> Iterator[Path]:
    """Using an artifact does not touch its record, so the record is kept for as long as its blob is."""
    for path in _old_files("artifacts", cutoff):
        try:
            digest = msgspec.json.decode(path.read_bytes(), type=Artifact).digest
        except (msgspec.DecodeError, FileNotFoundError):
            digest = None
        if digest is None or digest in dropped_blobs or not (cache_folder("blobs") / digest).exists():
            yield path


def _drop_files(paths: list[Path], dry_run: bool) -> Dropped:
    sizes = []
    for path in paths:
        with suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
            if not dry_run:
                path.unlink()
    return Dropped(len(sizes), sum(sizes))


def _drop_trees(folder: str, cutoff: float, in_use: set[str], dry_run: bool) -> Dropped:
    """Each folder has a lock file beside it. A build also has a log there, which every use rewrites."""
    sizes = []
    for tree in cache_folder(folder).iterdir():
        if not _OUR_TREE.fullmatch(tree.name) or tree.name in in_use or tree.is_symlink() or not tree.is_dir():
            continue
        log = tree.with_suffix(".log")
        with suppress(filelock.Timeout, FileNotFoundError), filelock.FileLock(tree.with_suffix(".lock"), timeout=0):
            if max(path.stat().st_mtime for path in (tree, log) if path is tree or path.exists()) < cutoff:
                sizes.append(bytes_under(tree))
                if not dry_run:
                    # The folder is renamed first, so that a kill never leaves half a build in its place.
                    remove_tree(tree.rename(tree.with_name(f".pruned-{uuid.uuid4().hex}")))
                    log.unlink(missing_ok=True)
    return Dropped(len(sizes), sum(sizes))
