"""Lets only one attempt use a GPU at a time, across all processes and users of a host.

A lease is a file lock, so the system releases it when its holder dies. A process that waits for a GPU holds a
second lock, the `next` file, which stops the last holder from taking the GPU straight back.
"""

import fcntl
import os
import time
from collections.abc import Sequence
from contextlib import suppress

from regress.errors import MachineError

LOCK_FOLDER = "REGRESS_LOCK_DIR"
HELD = "REGRESS_GPU_LEASE"  # Set for an attempt, so that a regress inside it does not wait for its own parent.
_DEFAULT_FOLDER = "/tmp"  # Not $TMPDIR, which differs from user to user and from job to job.
_RETRY_SECONDS = 0.002


def lease_name(gpu: str) -> str:
    outer = os.environ.get(HELD, "")
    return f"{outer}+" if outer.rstrip("+") == gpu else gpu


class Leases:
    """Holds at most one GPU."""

    def __init__(self) -> None:
        self.held: str | None = None
        self._last: str | None = None
        self._locks: dict[str, int] = {}

    def take(self, gpus: Sequence[str], seconds: float) -> str | None:
        """Leases the first free GPU, preferring the one used last. Returns None if none is free within `seconds`."""
        if self.held in gpus:
            return self.held
        self.release()
        deadline = time.monotonic() + seconds
        try:
            while True:
                for gpu in sorted(gpus, key=lambda gpu: gpu != self._last):
                    if self._lock(gpu, "next") and self._lock(gpu, "lock"):
                        self.held = self._last = gpu
                        return gpu
                if time.monotonic() >= deadline:
                    return None
                time.sleep(_RETRY_SECONDS)
        finally:
            self._unlock(kept=_path(self.held, "lock") if self.held else None)

    def release(self) -> None:
        self.held = None
        self._unlock(kept=None)

    def _lock(self, gpu: str, kind: str) -> bool:
        path = _path(gpu, kind)
        if path not in self._locks:
            descriptor = _open(path)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                return False
            self._locks[path] = descriptor
        return True

    def _unlock(self, kept: str | None) -> None:
        for path in self._locks.keys() - {kept}:
            os.close(self._locks.pop(path))


def _path(gpu: str, kind: str) -> str:
    folder = os.environ.get(LOCK_FOLDER) or _DEFAULT_FOLDER
    return os.path.join(folder, f"regress-gpu-{lease_name(gpu)}.{kind}")


def _open(path: str) -> int:
    """Opens read-only, and first without O_CREAT, which Linux refuses on another user's file in /tmp."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        with suppress(FileNotFoundError):
            return os.open(path, flags)
        with suppress(FileExistsError):
            descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o444)
            os.fchmod(descriptor, 0o444)
            return descriptor
        return os.open(path, flags)
    except OSError as error:
        raise MachineError(
            f"cannot open the GPU's lock file {path}: {error.strerror}; "
            f"set {LOCK_FOLDER} to a folder in which every user of this host can make files"
        ) from error
