"""Built checkouts, kept in the cache within a limit on disk, and safe against a kill at any moment.

Builds write their own path into what they make (RPATHs, CMake caches, ctest files). So every commit is built
and tested at one path, `checkout`, and the others wait under `parked`: changing commit is two renames.
A checkout counts as built once it holds a stamp file. A checkout without one is thrown away.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
import msgspec

from regress.cache import cache_folder, write_atomically
from regress.engine.guarded import log_tail, run_guarded
from regress.errors import MachineError
from regress.model import Record

_STAMP = ".git/regress-built"
KEPT_AT_LEAST = 3  # The search needs the culprit, its parent and the point that it is trying.


class BuildStamp(Record):
    key: str
    size: int | None = None  # In bytes.


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkout = folder / "checkout"
        self._parked = folder / "parked"
        self._trash = folder / "trash"
        self._active: str | None = None
        self._lock = filelock.FileLock(folder.with_suffix(".lock"))

    @contextlib.contextmanager
    def locked(self, on_wait: Callable[[], None]) -> Iterator[None]:
        try:
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            on_wait()
            self._lock.acquire()
        try:
            self._parked.mkdir(parents=True, exist_ok=True)
            self._trash.mkdir(exist_ok=True)
            self._park()
            for key in self.built():
                if _stamp_in(self._parked / key) is None:
                    self.drop(key)
            yield
        finally:
            self._park()
            self._lock.release()

    def built(self) -> set[str]:
        return {*os.listdir(self._parked), *([self._active] if self._active else [])}

    def size(self) -> int:
        return sum(map(self._size, self.built()))

    def caches_of(self, key: str) -> Path:
        """The folder for a revision's kernel caches. Unlike the checkout's path, it differs for each revision."""
        return self.folder / "caches" / key

    @classmethod
    def with_caches(cls, caches: Path) -> tuple["Workspace", str]:
        """The reverse of `caches_of`."""
        return cls(caches.parents[1]), caches.name

    def log_of(self, key: str) -> Path:
        (self.folder / "logs").mkdir(exist_ok=True)
        return self.folder / "logs" / f"{key}.log"

    def activate(self, key: str) -> None:
        if key != self._active:
            self._park()
            os.utime(self._parked / key)
            (self._parked / key).rename(self.checkout)
            self._active = key

    def start(self, copy_of: str | None) -> None:
        """Leaves `checkout` empty, or a copy of a built one with its files' times, for an incremental build."""
        self._park()
        if copy_of is None:
            self.checkout.mkdir()
            return
        scratch = Path(tempfile.mkdtemp(dir=self._trash))
        copy = ["cp", "-a", "--reflink=auto", str(self._parked / copy_of), "copy"]
        if run_guarded(copy, cwd=scratch, env={}, log=scratch / "log"):
            raise MachineError(f"cannot copy a build in {self.folder}: {log_tail(scratch / 'log').strip()}")
        (scratch / "copy" / _STAMP).unlink()
        (scratch / "copy").rename(self.checkout)

    def finish(self, key: str) -> None:
        write_atomically(self.checkout / _STAMP, msgspec.json.encode(BuildStamp(key)))
        self._active = key

    def drop(self, key: str) -> None:
        if key == self._active:
            self._park()
        self._discard(self._parked / key)
        self._discard(self.caches_of(key))

    def trim(self, limit: int, need_of: Callable[[str], float]) -> None:
        """Frees disk down to `limit` bytes: other bisects' builds first, then those least needed here."""
        sizes = {key: self._size(key) for key in self.built()}
        spare = limit - sum(sizes.values())
        others = (folder for folder in cache_folder("bisect").iterdir() if folder.is_dir() and folder != self.folder)
        for folder in sorted(others, key=lambda folder: folder.stat().st_mtime, reverse=True):
            spare -= Workspace(folder)._keep_within(spare)
        for key in sorted(sizes.keys() - {self._active}, key=need_of):
            if spare < 0 and len(self.built()) > KEPT_AT_LEAST:
                self.drop(key)
                spare += sizes[key]

    def _keep_within(self, limit: int) -> int:
        """Drops the builds used longest ago, and returns the bytes left. A running bisect has its own limit."""
        with contextlib.suppress(filelock.Timeout), self._lock.acquire(timeout=0), self.locked(lambda: None):
            kept = 0
            for key in sorted(self.built(), key=lambda key: (self._parked / key).stat().st_mtime, reverse=True):
                if kept + self._size(key) <= limit:
                    kept += self._size(key)
                else:
                    self.drop(key)
            return kept
        return 0

    def _size(self, key: str) -> int:
        tree = self.checkout if key == self._active else self._parked / key
        stamp = _stamp_in(tree)
        size = stamp.size if stamp else None
        if size is None:
            size = bytes_under(tree)
            write_atomically(tree / _STAMP, msgspec.json.encode(BuildStamp(key, size)))
        return size + bytes_under(self.caches_of(key))

    def _park(self) -> None:
        self._active = None
        if stamp := _stamp_in(self.checkout):
            self.checkout.rename(self._parked / stamp.key)
        self._discard(self.checkout)

    def _discard(self, tree: Path) -> None:
        """The tree is moved before it is deleted, so that a kill never leaves half of it in place."""
        if tree.exists():
            tree.rename(tempfile.mkdtemp(dir=self._trash))
        for rubbish in self._trash.iterdir():
            remove_tree(rubbish)


def _stamp_in(tree: Path) -> BuildStamp | None:
    """None if the tree is unfinished or damaged."""
    try:
        return msgspec.json.decode((tree / _STAMP).read_bytes(), type=BuildStamp)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def bytes_under(tree: Path) -> int:
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(tree) for name in names)
    return sum(os.lstat(path).st_blocks * 512 for path in paths)


def remove_tree(tree: Path) -> None:
    shutil.rmtree(tree, ignore_errors=True)
    if tree.exists():  # Some builds leave read-only folders.
        run_guarded(["chmod", "-R", "u+rwX", tree.name], cwd=tree.parent, env={}, log=Path(os.devnull))
        shutil.rmtree(tree, ignore_errors=True)
