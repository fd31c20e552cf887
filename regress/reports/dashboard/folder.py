"""The site's folder, which may also hold files of the user's.

Every file that regress writes starts with a comment that gives its own name. So a later build knows what it
may replace and remove, also after a kill, and a page that the user saved under another name is theirs.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from regress.cache import write_atomically
from regress.errors import InputError
from regress.history.series import SeriesKey
from regress.model import digest_of

SUBFOLDERS = ("assets", "cases", "runs")
_LONGEST_SLUG = 60  # With the digest, well within any file system's limit.


def case_page(key: SeriesKey) -> str:
    """The same from one build to the next, so that links to it last."""
    slug = re.sub("[^a-z0-9]+", "-", key.name.lower())[:_LONGEST_SLUG].strip("-")
    return f"cases/{slug or 'case'}-{digest_of(key)[:12]}.html"


def run_page(run: int) -> str:
    return f"runs/{run}.html"


class SiteFolder:
    def __init__(self, path: Path, planned: Iterable[str]) -> None:
        """Refuses at once if one of the `planned` names is taken."""
        self.path = path
        self.written: set[str] = set()
        for name in planned:
            self._claim(name)
        try:
            for folder in SUBFOLDERS:
                (path / folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"--out {path}: cannot make {error.filename}: {error.strerror}; name a writable folder"
            ) from error

    def write(self, name: str, text: str) -> None:
        self._claim(name)
        write_atomically(self.path / name, _mark(name) + text.encode())
        self.written.add(name)

    def remove_stale(self) -> int:
        found = (f"{folder}/{name}" for folder in SUBFOLDERS for name in os.listdir(self.path / folder))
        stale = [name for name in found if name not in self.written and self._is_ours(name)]
        for name in stale:
            (self.path / name).unlink(missing_ok=True)
        return len(stale)

    def _claim(self, name: str) -> None:
        if os.path.lexists(os.path.join(self.path, name)) and not self._is_ours(name):
            raise InputError(
                f"{self.path / name} was not written by regress, and was left as it is; "
                "move it away, or name another folder with --out"
            )

    def _is_ours(self, name: str) -> bool:
        path, mark = self.path / name, _mark(name)
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(mark)) == mark


def _mark(name: str) -> bytes:
    start, end = ("<!--", "-->") if name.endswith(".html") else ("/*", "*/")
    return os.fsencode(f"{start} regress dashboard: {name} {end}")
