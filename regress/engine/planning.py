"""Cases to jobs: chooses runners, builds, and finds what the user has to mend before anything runs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from regress.cache import read_blob, store_blob
from regress.engine.events import Listener
from regress.engine.local import cores
from regress.engine.placing import under_emulator
from regress.engine.project_builds import ProjectBuilds
from regress.engine.settings import Settings
from regress.errors import InputError, MachineError, suggestion
from regress.model import Case, Command, Job, Kernel, Launch, Outcome, Request, Result, Toolchain
from regress.plugins.manager import runners
from regress.runners.base import Runner
from regress.runners.hip.runner import HipRunner

if TYPE_CHECKING:
    from regress.isa.code_object import CodeObject


class Planner:
    def __init__(self, settings: Settings, listener: Listener) -> None:
        self._settings = settings
        self._listener = listener
        self._announced: set[str] = set()
        self.runners = runners()
        if settings.runner is not None and settings.runner not in self.runners:
            raise InputError(f"there is no runner {settings.runner!r}; {suggestion(settings.runner, self.runners)}")

    def plan(self, cases: Sequence[Case], toolchain: Toolchain, side: str) -> list[Job]:
        if strays := toolchain.runner_settings.keys() - self.runners.keys():
            raise InputError(
                f"toolchain {toolchain.name!r}, runner_settings: there is no runner {min(strays)!r}; "
                f"{suggestion(min(strays), self.runners)}"
            )
        compiled = self._compile(cases, toolchain)
        builds = ProjectBuilds(self._listener)
        jobs = []
        for case in cases:
            try:
                jobs.append(self._job(case, toolchain, side, compiled, builds))
            except InputError as error:
                raise InputError(f"{place_of(case)}{error}") from error
            except MemoryError as error:
                raise MachineError(f"{place_of(case)}this host has too little memory for the case's data") from error
        return jobs

    def _compile(self, cases: Sequence[Case], toolchain: Toolchain) -> dict[tuple[Kernel, str], str | Result]:
        """Each source's artifact, or its build error."""
        kernels = [(case.body.kernel, case.arch) for case in cases if not isinstance(case.body, Command)]
        sources = [each for each in dict.fromkeys(kernels) if not each[0].prebuilt]
        if not sources:
            return {}
        self._listener.status(f"preparing {len(sources)} kernel{'s' * (len(sources) > 1)} with {toolchain.name}")
        pool = ThreadPoolExecutor(self._settings.slots or cores())
        try:
            return dict(
                zip(sources, pool.map(lambda each: _artifact(each[0], each[1], toolchain), sources), strict=True)
            )
        finally:
            pool.shutdown(cancel_futures=True)

    def _job(
        self,
        case: Case,
        toolchain: Toolchain,
        side: str,
        compiled: dict[tuple[Kernel, str], str | Result],
        builds: ProjectBuilds,
    ) -> Job:
        if self._settings.timeout is not None:
            case = replace(case, timeout=self._settings.timeout)
        runner = self._runner_for(case, toolchain)
        request = Request(case, toolchain, runner.name if runner else "none", env=environment(case, toolchain))
        if runner is None:
            who = f"the runner {self._settings.runner!r} does not" if self._settings.runner else "nothing here can"
            return Job(request, side, settled=Result(Outcome.SKIP, message=f"{who} launch {case.arch} kernels"))
        code_digest = None
        prepared: Request | Result
        if isinstance(case.body, Command):
            prepared = builds.built(request)
        else:
            kernel = case.body.kernel
            artifact = _prebuilt(kernel, case.arch, case.body.entry) if kernel.prebuilt else compiled[kernel, case.arch]
            if isinstance(artifact, Result):
                prepared = artifact
            else:
                code = _code_object(artifact, kernel.path)
                _check_target(code, case)
                prepared, code_digest = _with_blobs(request, artifact, code), code.code_digest
        simulated = under_emulator(request) or runner.simulates(request)
        if isinstance(prepared, Request):
            request, prepared = prepared, runner.prepare(prepared)
        if isinstance(prepared, Result):
            return Job(request, side, simulated, code_digest, settled=prepared)
        return Job(prepared, side, simulated, code_digest)

    def _runner_for(self, case: Case, toolchain: Toolchain) -> Runner | None:
        """`--runner` is for the cases that it accepts: commands and static checks beside them keep their own."""
        if self._settings.runner is not None:
            asked = self.runners[self._settings.runner]
            if asked.accepts(case):
                return asked
            if isinstance(case.body, Launch):
                return None
        willing = (each for each in self.runners.values() if each.accepts(case) and each.volunteers(case, toolchain))
        runner = next(willing, None)
        if runner and runner.simulated and isinstance(case.body, Launch):
            self._explain_simulation(case, toolchain)
        return runner

    def _explain_simulation(self, case: Case, toolchain: Toolchain) -> None:
        """A user whose host has a GPU or a HIP runtime expects it to be used."""
        for runner in self.runners.values():
            reason = runner.why_declined(case, toolchain) if isinstance(runner, HipRunner) else None
            if reason and reason not in self._announced:
                self._announced.add(reason)
                self._listener.announce(f"Using the simulator, not a GPU: {reason}")


def place_of(case: Case) -> str:
    if not case.source:
        return ""
    source = Path(case.source)
    shown = source.relative_to(Path.cwd()) if source.is_relative_to(Path.cwd()) else source
    return f"{shown}: case {case.id.removeprefix(f'{case.suite}::')!r}: "


def environment(case: Case, toolchain: Toolchain) -> dict[str, str]:
    ours = {
        "REGRESS_TOOLCHAIN": toolchain.name,
        "REGRESS_CC": toolchain.compiler,
        "REGRESS_TOOLCHAIN_ROOT": toolchain.root,
        "REGRESS_ARCH": case.arch,
    }
    return {name: value for name, value in ours.items() if value} | toolchain.env | case.env


def _artifact(kernel: Kernel, arch: str, toolchain: Toolchain) -> str | Result:
    from regress.toolchains.artifacts import build_artifact
    from regress.toolchains.compiling import BuildError

    try:
        return build_artifact(kernel, arch, toolchain).digest
    except BuildError as error:
        return Result(Outcome.BUILD_ERROR, message=str(error), log=error.log)


def _prebuilt(kernel: Kernel, arch: str, entry: str | None) -> str:
    from regress.isa.containers import code_object_with

    return store_blob(code_object_with(entry, arch, Path(kernel.path).read_bytes(), kernel.path))


@lru_cache(maxsize=16)
def _code_object(artifact: str, origin: str) -> "CodeObject":
    from regress.isa.code_object import read_code_object

    return read_code_object(read_blob(artifact), origin)


def _check_target(code: "CodeObject", case: Case) -> None:
    if not code.suits(case.arch):
        raise InputError(
            f"the kernel was built for {code.target}, not {case.arch}; choose with `arch`, not with a flag"
        )


def _with_blobs(request: Request, artifact: str, code: "CodeObject") -> Request:
    blobs = {"artifact": artifact}
    if isinstance(request.case.body, Launch):
        from regress.suite.data import make_workload, store_workload

        blobs["workload"] = store_workload(make_workload(request.case, code))
    return replace(request, blobs=blobs)
