"""The cache folder, and the blobs in it: artifacts, listings and workloads, each named by its digest."""

import os
import tempfile
from pathlib import Path

import platformdirs

from regress.errors import MachineError
from regress.model import digest_of


def cache_folder(*parts: str) -> Path:
    """A folder under $REGRESS_CACHE, made if need be."""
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


def blob_path(digest: str) -> Path:
    return cache_folder("blobs") / digest


def store_blob(data: bytes) -> str:
    digest = digest_of(data)
    if not has_blob(digest):
        write_atomically(blob_path(digest), data)
    return digest


def has_blob(digest: str) -> bool:
    """True for a whole blob, which then counts as recently used."""
    path = blob_path(digest)
    try:
        if digest_of(path.read_bytes()) != digest:
            return False
        path.touch()
    except (FileNotFoundError, PermissionError):
        return False
    return True


def read_blob(digest: str) -> bytes:
    return blob_path(digest).read_bytes()
