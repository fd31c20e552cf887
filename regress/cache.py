"""The cache folder, and the blobs in it: artifacts, listings and workloads, each named by its digest."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

from regress.errors import MachineError
from regress.model import Record, digest_of


class CacheEntry(Record, kw_only=True):
    """A record in a cache file. Its checksum covers the file's name too, so another entry cannot pass for it."""

    checksum: str = ""


Entry = TypeVar("Entry", bound=CacheEntry)


def cache_folder(*parts: str) -> Path:
    """Returns a folder under $REGRESS_CACHE, and creates it if it is missing."""
    root = os.environ.get("REGRESS_CACHE") or platformdirs.user_cache_dir("regress")
    folder = Path(root, *parts).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MachineError(
            f"cannot make the cache folder {folder}: {error.strerror}; set REGRESS_CACHE to a writable one"
        ) from error
    return folder


def write_atomically(path: Path, data: bytes) -> None:
    """Another process sees the old file or the whole new one, never a part."""
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
        os.chmod(temporary, 0o644)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def write_entry(path: Path, entry: CacheEntry) -> None:
    write_atomically(path, msgspec.json.encode(_with_checksum(entry, path)))


def read_entry(path: Path, kind: type[Entry]) -> Entry | None:
    """None if the entry is missing or damaged. The caller then makes it again."""
    try:
        entry = msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError):
        return None
    return entry if entry == _with_checksum(entry, path) else None


def _with_checksum(entry: Entry, path: Path) -> Entry:
    contents = msgspec.structs.replace(entry, checksum="")
    return msgspec.structs.replace(entry, checksum=digest_of([path.name, contents]))


def blob_path(digest: str) -> Path:
    return cache_folder("blobs") / digest


def store_blob(data: bytes) -> str:
    digest = digest_of(data)
    if not has_blob(digest):
        write_atomically(blob_path(digest), data)
    return digest


def has_blob(digest: str) -> bool:
    """Whether the blob exists and is undamaged. It is then marked as recently used, so that pruning keeps it."""
    path = blob_path(digest)
    try:
        if hash_file(path) != digest:
            return False
        path.touch()
    except OSError:
        return False
    return True


def read_blob(digest: str) -> bytes:
    data = blob_path(digest).read_bytes()
    if digest_of(data) != digest:
        raise MachineError(f"the cached file {blob_path(digest)} is damaged; run the command again to rebuild it")
    return data


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
