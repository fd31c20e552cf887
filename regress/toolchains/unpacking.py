"""Unpacks a downloaded .tar.gz so that nothing in it can write to, or point at, a place outside its folder.

tarfile's own filters are missing from early Python 3.11, and could be bypassed until 3.11.13. Here the links are
made last, so no file is ever written through one.
"""

import gzip
import os
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath

from regress.cache import hash_file
from regress.errors import MachineError
from regress.toolchains.downloads import MARKER, DownloadedFile
from regress.toolchains.fetching import CHUNK_BYTES, ProgressLines, require_space

MAX_UNPACKED_BYTES = 200 << 30
MAX_MEMBERS = 1_000_000
# The last three come from a member whose name clashes with an earlier one's.
_DAMAGE = (
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    FileExistsError,
    NotADirectoryError,
    IsADirectoryError,
)


class BadArchiveError(MachineError):
    """The archive is damaged or unsafe, so keeping it for another try is of no use."""


def unpack(archive: Path, folder: Path, label: str) -> list[DownloadedFile]:
    """Makes `folder`, and returns the regular files in it."""
    folder.mkdir()
    progress = ProgressLines(label, archive.stat().st_size)
    files: dict[Path, None] = {}
    links: dict[Path, str] = {}
    unpacked_bytes = 0
    try:
        with archive.open("rb") as raw, gzip.open(raw) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            for count, member in enumerate(tar, 1):
                progress.show(raw.tell())
                unpacked_bytes += member.size
                if unpacked_bytes > MAX_UNPACKED_BYTES or count > MAX_MEMBERS:
                    raise BadArchiveError(f"it holds more than {MAX_UNPACKED_BYTES >> 30} GiB or {MAX_MEMBERS:,} files")
                path = _path_inside(folder, member.name)
                (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
                if member.issym():
                    links[path] = member.linkname
                elif not member.isdir():
                    _write_file(tar, member, path, folder)
                    files[path] = None
            while stream.read(CHUNK_BYTES):  # gzip checks its CRC only at the very end.
                pass
        _make_links(links, folder)
    except _DAMAGE as error:
        raise BadArchiveError(f"it is damaged ({error})") from error
    return [DownloadedFile(str(path.relative_to(folder)), path.stat().st_size, hash_file(path)) for path in files]


def _path_inside(folder: Path, name: str) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or MARKER in path.parts or not name.isprintable():
        raise BadArchiveError(f"it holds the unsafe name {name!r}")
    return folder / path


def _write_file(tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path, folder: Path) -> None:
    if member.islnk() and (original := _path_inside(folder, member.linkname)).is_file():
        path.hardlink_to(original)
    elif member.isfile() and (contents := tar.extractfile(member)):
        require_space(folder, member.size, member.name)
        with path.open("wb") as file:
            shutil.copyfileobj(contents, file, CHUNK_BYTES)
        path.chmod(0o755 if member.mode & 0o100 else 0o644)
    else:
        raise BadArchiveError(f"it holds {member.name!r}, which is a device, a pipe or a link to no file")


def _make_links(links: dict[Path, str], folder: Path) -> None:
    """Every link's parents are real folders by now, so making one link cannot move another."""
    for path, target in links.items():
        path.symlink_to(target)
    for path, target in links.items():
        if not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
            raise BadArchiveError(f"its link {str(path.relative_to(folder))!r} points outside it, to {target!r}")
