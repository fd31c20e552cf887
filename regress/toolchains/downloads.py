"""The folders of downloaded toolchains, and the check that their files are still as they were downloaded."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from regress.cache import cache_folder
from regress.model import Record
from regress.toolchains.digests import file_digest

MARKER = ".regress-whole"  # Written last, so a folder without it is what an interrupted download left.


class DownloadedFile(Record):
    path: str  # Relative to the download's folder.
    size: int
    digest: str


def download_lock() -> FileLock:
    return FileLock(cache_folder("toolchains") / "download.lock")


def downloaded_folders(kind: str = "*") -> list[Path]:
    """The finished downloads, damaged or not. Each folder is named KIND-VERSION."""
    return [marker.parent for marker in sorted(cache_folder("toolchains").glob(f"{kind}-*/{MARKER}"))]


def files_are_intact(folder: Path, files: Iterable[DownloadedFile]) -> bool:
    """Checks the size of every file, and the contents of those that were written after the download finished."""
    try:
        finished = (folder / MARKER).stat().st_mtime_ns
        for file in files:
            path = folder / file.path
            status = path.stat()
            if status.st_size != file.size or (status.st_mtime_ns > finished and file_digest(path) != file.digest):
                return False
    except OSError:
        return False
    return True


def remove_download(folder: Path) -> None:
    """The caller holds `download_lock`. The marker goes first, so that a half-removed folder is never used."""
    (folder / MARKER).unlink(missing_ok=True)
    if folder.exists():
        shutil.rmtree(folder)
