"""Puts a commit's checkout back in place, so that a command that `bisect git` ran there can be replayed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from regress.bisect.git.workspace import Workspace
from regress.engine.project_builds import BUILDS_FOLDER
from regress.errors import InputError
from regress.model import Command, Request


@contextmanager
def checkout_of(request: Request, announce: Callable[[str], None]) -> Iterator[None]:
    """All commits are tested at one path, so this commit's checkout has to be moved back there."""
    if BUILDS_FOLDER not in request.env or not isinstance(request.case.body, Command):
        yield
        return
    workspace, key = Workspace.with_caches(Path(request.env[BUILDS_FOLDER]))
    with workspace.locked(lambda: announce("Waiting for the bisect that is using this checkout")):
        if key not in workspace.built():
            raise InputError(
                f"the checkout of {request.env['REGRESS_COMMIT']} that this attempt ran in is no longer kept; "
                "`regress show` prints its command and seed, to run in a checkout of your own"
            )
        workspace.activate(key)
        yield
