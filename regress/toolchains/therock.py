"""Downloads TheRock's nightly builds of ROCm by date, and keeps the few that were used last."""

import fcntl
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

from regress.cache import CacheEntry, cache_folder, read_entry, write_entry
from regress.errors import InputError, MachineError
from regress.model import digest_of
from regress.toolchains.downloads import (
    MARKER,
    DownloadedFile,
    download_lock,
    downloaded_folders,
    files_are_intact,
    remove_download,
)
from regress.toolchains.sources import ToolchainSource
from regress.toolchains.therock_index import PREFIX, base_url, families, find_nightlies, parse_dates

KEEP_VARIABLE = "REGRESS_THEROCK_KEEP"
DEFAULT_KEEP = 6

_in_use: dict[Path, IO[bytes]] = {}  # A shared lock on each nightly that this process has used, held until it ends.


class _Contents(CacheEntry):
    files: list[DownloadedFile]


class TheRockNightlies(ToolchainSource):
    name = "therock"

    def installed(self) -> list[Path]:
        """A nightly is used only where it is named. It must not become the default compiler, or lend its linker."""
        return []

    def download(self, spec: str) -> Path | None:
        if not spec.startswith(PREFIX):
            return None
        folder, keep = nightly_folder(spec), _nightlies_to_keep()
        _mark_in_use(folder)
        if not _is_intact(folder):
            with download_lock():
                if not _is_intact(folder):  # Another process may have downloaded it meanwhile.
                    (url,) = find_nightlies(spec).values()
                    _remove_least_used(keep - 1, folder)
                    _download(spec, url, folder)
        elif len(downloaded_folders("therock")) > keep:
            with download_lock():
                _remove_least_used(keep - 1, folder)
        return folder


def nightly_folder(spec: str) -> Path:
    """Another address or family may have another build for the same date, so each gets its own folder."""
    first, _ = parse_dates(spec)
    if ".." in spec:
        raise InputError(f"{spec} is a range, which only `regress bisect toolchains` takes; give one date")
    return cache_folder("toolchains") / f"therock-{first}.{digest_of([base_url(first), families()])[:8]}"


def downloaded_nightlies() -> dict[str, Path]:
    """The undamaged nightlies from the current address, by spelling and newest first."""
    folders = {folder.stem.replace("-", "@"): folder for folder in reversed(downloaded_folders("therock"))}
    return {spec: folder for spec in folders if _is_intact(folder := nightly_folder(spec))}


def _nightlies_to_keep() -> int:
    given = os.environ.get(KEEP_VARIABLE) or str(DEFAULT_KEEP)
    if not (given.isdecimal() and len(given) < 10 and int(given) > 0):
        raise InputError(f"{KEEP_VARIABLE} is {given!r}; give a number of nightlies, at least 1")
    return int(given)


def _is_intact(folder: Path) -> bool:
    contents = read_entry(folder / MARKER, _Contents)
    return contents is not None and files_are_intact(folder, contents.files)


def _lock_file(folder: Path) -> Path:
    """Its modification time is when the nightly was last used."""
    return cache_folder("locks") / folder.name


def _mark_in_use(folder: Path) -> None:
    if folder not in _in_use:
        _in_use[folder] = _lock_file(folder).open("ab")
        fcntl.flock(_in_use[folder], fcntl.LOCK_SH)
    _lock_file(folder).touch()


def _remove_least_used(others_to_keep: int, wanted: Path) -> None:
    """Also removes what a killed unpacking left. A nightly that any live process uses stays, even past the limit."""
    others = [folder for folder in cache_folder("toolchains").glob("therock-*") if folder != wanted]
    finished = [folder for folder in others if (folder / MARKER).exists() and _lock_file(folder).exists()]
    finished.sort(key=lambda folder: _lock_file(folder).stat().st_mtime_ns, reverse=True)
    for folder in set(others) - set(finished[:others_to_keep]):
        with _lock_file(folder).open("ab") as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_download(folder)


def _download(spec: str, url: str, folder: Path) -> None:
    from regress.toolchains.fetching import fetch_file
    from regress.toolchains.unpacking import BadArchiveError, unpack

    partial = cache_folder("toolchains", "partial")
    archive = partial / f"{digest_of(url)[:16]}.gz"
    for file in partial.iterdir():  # Only one unfinished download is kept.
        if file.stem != archive.stem:
            file.unlink()
    if (folder / MARKER).exists():
        print(f"The download in {folder} is damaged, and will be replaced", file=sys.stderr)
    remove_download(folder)
    fetch_file(url, archive, f"Downloading {spec}")
    try:
        write_entry(folder / MARKER, _Contents(unpack(archive, folder, f"Unpacking {spec}")))
    except BadArchiveError as error:
        shutil.rmtree(partial)
        raise MachineError(f"{url} was not unpacked, as {error}; the next try downloads it afresh") from error
    finally:
        if not (folder / MARKER).exists():
            remove_download(folder)
    shutil.rmtree(partial)
