"""Gives each attempt of a command the result files that it wrote, and no others."""

import glob
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from string import Template

from regress.cache import cache_folder
from regress.model import digest_of

RESULTS_FOLDER = "REGRESS_RESULTS"  # The variable that names a folder of the attempt's own.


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


@contextmanager
def result_files(results: str, cwd: str, env: dict[str, str], timeout: float) -> Iterator[ResultFiles]:
    """Makes a private folder if `results` names one. Otherwise locks the shared path, or raises `TimeoutError`."""
    if RESULTS_FOLDER in results:
        with tempfile.TemporaryDirectory(prefix="regress-results-", ignore_cleanup_errors=True) as folder:
            yield ResultFiles(_pattern(results, cwd, env | {RESULTS_FOLDER: folder}), {RESULTS_FOLDER: folder})
        return
    pattern = _pattern(results, cwd, env)
    with nullcontext() if "REGRESS_SEED" in results else _lock_for(pattern, timeout):
        yield ResultFiles(pattern, {})


def _lock_for(pattern: str, timeout: float) -> AbstractContextManager[object]:
    """Waiters queue on a second lock, so that the worker that has just released this one cannot retake it first."""
    from filelock import FileLock

    deadline = time.monotonic() + timeout
    lock = cache_folder("locks") / f"results-{digest_of(os.fsencode(os.path.realpath(pattern)))}"
    with FileLock(lock.with_suffix(".queue"), timeout=timeout):
        return FileLock(lock).acquire(timeout=max(0, deadline - time.monotonic()))


def _pattern(results: str, cwd: str, env: dict[str, str]) -> str:
    path = Template(results.replace("[", "[[]")).safe_substitute({k: glob.escape(v) for k, v in env.items()})
    return os.path.join(glob.escape(cwd), path)
