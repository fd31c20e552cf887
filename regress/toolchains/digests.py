"""Digests of programs, with the LLVM libraries that they load."""

import os
import re
import subprocess
from pathlib import Path

from regress.cache import CacheEntry, cache_folder, hash_file, read_entry, write_entry
from regress.model import digest_of

_MIN_CACHED_BYTES = 1 << 20  # A smaller file is hashed as quickly as its digest is looked up.


class _SavedDigest(CacheEntry):
    digest: str


def file_digest(path: Path) -> str:
    """A large file is hashed again only when its size or its timestamps change."""
    status = path.stat()
    if status.st_size < _MIN_CACHED_BYTES:
        return hash_file(path)
    stamp = [os.fsencode(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    entry = cache_folder("digests") / digest_of(["sha256", stamp])
    if (saved := read_entry(entry, _SavedDigest)) is None:
        saved = _SavedDigest(hash_file(path))
        write_entry(entry, saved)
    return saved.digest


def program_digest(programs: list[Path], env: dict[str, str]) -> str:
    """Covers the LLVM libraries too, because `clang` itself can be a stub of 134 KB."""
    loaded = subprocess.run(["ldd", *programs], env={**os.environ, **env}, capture_output=True).stdout
    libraries = re.findall(rb"^\s*lib(?:LLVM|clang|lld)\S* => (.+) \(0x", loaded, re.MULTILINE)
    files = {*programs, *(Path(os.fsdecode(library)) for library in libraries)}
    return digest_of(sorted({file_digest(file) for file in files}))
