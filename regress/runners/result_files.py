"""Gives each attempt of a command the result files that it wrote, and no others."""

import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from string import Template

from regress.cache import cache_folder
from regress.model import digest_of

PRIVATE = "REGRESS_RESULTS"  # The variable that names a folder of the attempt's own.


class ResultFiles:
    def __init__(self, pattern: str, variables: dict[str, str]) -> None:
        self.pattern = pattern
        self.variables = variables
        self._stale = self._versions()

    def fresh(self) -> list[Path]:
        return [Path(path) for path, version in self._versions().items() if self._stale.get(path) != version]

    def _versions(self) -> dict[str, tuple[int, int, int]]:
        paths = glob.glob(self.pattern, recursive=True)
        stats = {path: os.stat(path) for path in sorted(paths) if os.path.isfile(path)}
        return {path: (stat.st_ino, stat.st_size, stat.st_ctime_ns) for path, stat in stats.items()}


def is_shared(results: str) -> bool:
    """Whether every attempt writes to the same place."""
    return PRIVATE not in results and "REGRESS_SEED" not in results


@contextmanager
def result_files(results: str, cwd: str, env: dict[str, str]) -> Iterator[ResultFiles]:
    """A private folder where `results` asks for one. Otherwise attempts take turns at the shared path."""
    if PRIVATE in results:
        with tempfile.TemporaryDirectory(prefix="regress-results-", ignore_cleanup_errors=True) as folder:
            yield ResultFiles(_pattern(results, cwd, env | {PRIVATE: folder}), {PRIVATE: folder})
        return
    from filelock import FileLock

    pattern = _pattern(results, cwd, env)
    if not is_shared(results):
        yield ResultFiles(pattern, {})
        return
    with FileLock(cache_folder("locks") / f"results-{digest_of(os.path.realpath(pattern))}"):
        yield ResultFiles(pattern, {})


def _pattern(results: str, cwd: str, env: dict[str, str]) -> str:
    path = Template(results.replace("[", "[[]")).safe_substitute({k: glob.escape(v) for k, v in env.items()})
    return os.path.join(glob.escape(cwd), path)
