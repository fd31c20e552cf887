"""Runs a built program straight from the cache."""

import os
from typing import cast

from regress.cache import blob_path, has_blob
from regress.errors import MachineError
from regress.model import Command, Request


def line_of(request: Request) -> str | tuple[str, ...]:
    """The case's command line. A program's starts with the path of its executable on this host."""
    command = cast(Command, request.case.body)
    if command.program is None:
        return command.line
    path = blob_path(request.blobs["program"])
    if not has_blob(path.name):
        raise MachineError(f"the cached program {path} is damaged or gone; run the command again to rebuild it")
    if not os.access(path, os.X_OK):
        path.chmod(0o755)
    if not os.access(path, os.X_OK):
        raise MachineError(f"{path.parent} is mounted noexec; set REGRESS_CACHE to a folder whose programs can be run")
    return str(path), *command.line[1:]
