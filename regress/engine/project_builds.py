"""Runs a suite's `build` step once for each toolchain, into a folder of its own."""

import os
import shutil
from pathlib import Path
from string import Template

from filelock import FileLock
from msgspec.structs import replace

from regress.cache import cache_folder
from regress.engine.events import Listener
from regress.engine.guarded import log_tail, run_guarded
from regress.errors import DiskFullError, raise_for_machine_fault
from regress.model import Command, Needs, Outcome, Request, Result, digest_of
from regress.runners.command.prerequisites import unmet_needs

BUILDS_FOLDER = "REGRESS_BUILDS_FOLDER"  # `bisect git` sets this, so that it can delete each commit's builds.


class ProjectBuilds:
    """The folder is kept between runs, so that the project's own build system decides what is stale."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._failures: dict[Path, Result | None] = {}

    def built(self, request: Request) -> Request | Result:
        command = request.case.body
        assert isinstance(command, Command)
        if command.build is None:
            return request
        # A build system remembers where its sources were, so other values of the `needs` variables get another folder.
        needed_values = [os.environ.get(name) for name in _variables_in(command.needs or Needs())]
        recipe = digest_of([request.toolchain.digest, command.cwd, command.build, request.env, needed_values])
        folder = Path(request.env.get(BUILDS_FOLDER) or cache_folder("builds"), recipe[:20])
        folder.mkdir(parents=True, exist_ok=True)
        request = replace(request, env=request.env | {"REGRESS_BUILD_DIR": str(folder)})
        if command.needs and (needed := unmet_needs(command.needs, command.cwd, {**os.environ, **request.env})):
            return Result(Outcome.SKIP, message=needed)
        if folder not in self._failures:
            with FileLock(folder.with_suffix(".lock")):
                self._failures[folder] = self._build(request, command.build, Path(command.cwd), folder)
        return self._failures[folder] or request

    def _build(self, request: Request, line: str | tuple[str, ...], cwd: Path, folder: Path) -> Result | None:
        """Returns the build error, if there is one. Raises `MachineError` where the machine is to blame."""
        log = folder.with_suffix(".log")
        what = f"{request.case.suite} with {request.toolchain.name}"
        self._listener.status(f"building {what} (log: {log})")
        status = run_guarded(line, cwd=cwd, env=request.env, log=log, unset=request.case.unset_env)
        if status == 0:
            return None
        try:
            raise_for_machine_fault(f"the build of {what}", status, log.read_text(errors="replace"), folder)
        except DiskFullError:
            shutil.rmtree(folder, ignore_errors=True)  # The next build would take a file cut short for up to date.
            raise
        return Result(Outcome.BUILD_ERROR, message=f"the build step ended with status {status}", log=log_tail(log))


def _variables_in(needs: Needs) -> list[str]:
    return sorted({*needs.env, *(name for path in needs.files for name in Template(path).get_identifiers())})
