"""The folder that `--out` names. Only files that the same command wrote before are replaced."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from regress.errors import InputError


class OutputFolder:
    """`names` are the files and folders that the command may write. The first of them contains `marker`."""

    def __init__(self, path: Path, names: Sequence[str], marker: str) -> None:
        self.path, self._names = path, names
        nearest = next(each for each in (path, *path.absolute().parents) if os.path.lexists(each))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"--out {path}: it cannot be written; name a folder that can")
        marked = path / names[0]
        taken = [name for name in names if os.path.lexists(path / name)]
        if taken and not (marked.is_file() and marker.encode() in marked.read_bytes()):
            raise InputError(f"--out {path}: it has a {taken[0]} of yours, which would be lost; name a new folder")

    def clear(self) -> None:
        """Removes an earlier result, so that none of it can be taken for a part of this one."""
        self.path.mkdir(parents=True, exist_ok=True)
        for entry in (self.path / name for name in self._names):
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink(missing_ok=True)
