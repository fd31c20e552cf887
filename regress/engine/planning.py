"""Turns cases into jobs: chooses runners, builds kernels, and reports bad input before anything runs."""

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

_Artifacts = dict[tuple[Kernel, str], str | Result]  # By kernel and target.


class Planner:
    def __init__(self, settings: Settings, listener: Listener) -> None:
        self._settings = settings
        self._listener = listener
        self._announced: set[str] = set()
        self.runners = runners()
        if settings.runner is not None:
            self._check_runner_name(settings.runner, "--runner")
        if settings.simulate and settings.runner not in (None, "sim", "command"):
            raise InputError(f"--simulate sends launches to the sim runner; leave out --runner {settings.runner}")

    def _check_runner_name(self, name: str, place: str) -> None:
        if name not in self.runners:
            raise InputError(f"{place}: there is no runner {name!r}; {suggestion(name, self.runners)}")

    def plan(self, cases: Sequence[Case], toolchain: Toolchain, side: str) -> list[Job]:
        for name in toolchain.runner_settings:
            self._check_runner_name(name, f"toolchain {toolchain.name!r}, runner_settings")
        cases = [self._with_settings(case) for case in cases]
        compiled = self._compile(cases, toolchain)
        builds = ProjectBuilds(self._listener)
        jobs = []
        for case in cases:
            try:
                jobs.append(self._job(case, toolchain, side, compiled, builds))
            except InputError as error:
                raise InputError(f"{error_prefix(case)}{error}") from error
            except MemoryError as error:
                raise MachineError(f"{error_prefix(case)}this host has too little memory for its data") from error
        return jobs

    def _with_settings(self, case: Case) -> Case:
        settings = self._settings
        if settings.timeout is not None:
            case = replace(case, timeout=settings.timeout)
        if case.is_static:
            return case
        return replace(case, simulate=case.simulate or settings.simulate, races=case.races or settings.races)

    def _compile(self, cases: Sequence[Case], toolchain: Toolchain) -> _Artifacts:
        """Returns the digest of each kernel's artifact, or its build error."""
        kernels = [(case.body.kernel, case.arch) for case in cases if not isinstance(case.body, Command)]
        sources = [(kernel, arch) for kernel, arch in dict.fromkeys(kernels) if not kernel.prebuilt]
        if not sources:
            return {}
        noun = "kernel" if len(sources) == 1 else "kernels"
        self._listener.status(f"preparing {len(sources)} {noun} with {toolchain.name}")
        pool = ThreadPoolExecutor(self._settings.slots or cores())
        try:
            futures = {(kernel, arch): pool.submit(_build, kernel, arch, toolchain) for kernel, arch in sources}
            return {source: future.result() for source, future in futures.items()}
        finally:
            pool.shutdown(cancel_futures=True)

    def _job(self, case: Case, toolchain: Toolchain, side: str, compiled: _Artifacts, builds: ProjectBuilds) -> Job:
        runner = self._runner_for(case, toolchain)
        request = Request(case, toolchain, runner.name if runner else "none", env=environment(case, toolchain))
        if runner is None:
            asked = self._asked_runner(case)
            who = f"the runner {asked.name!r} does not" if asked else "nothing here can"
            return Job(request, side, settled=Result(Outcome.SKIP, message=f"{who} launch {case.arch} kernels"))
        code_digest = None
        prepared: Request | Result
        if isinstance(case.body, Command):
            prepared = builds.built(request)
        else:
            kernel = case.body.kernel
            artifact = (
                _store_prebuilt(kernel, case.arch, case.body.entry) if kernel.prebuilt else compiled[kernel, case.arch]
            )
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

    def _asked_runner(self, case: Case) -> Runner | None:
        name = "sim" if case.simulate else self._settings.runner
        return None if name is None else self.runners[name]

    def _runner_for(self, case: Case, toolchain: Toolchain) -> Runner | None:
        """`--runner` applies to the cases that it accepts. Other commands and static checks keep their usual runner."""
        if asked := self._asked_runner(case):
            if asked.accepts(case):
                return asked
            if isinstance(case.body, Launch):
                return None
        volunteers = (each for each in self.runners.values() if each.accepts(case) and each.volunteers(case, toolchain))
        runner = next(volunteers, None)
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


def error_prefix(case: Case) -> str:
    if not case.source:
        return ""
    source = Path(case.source)
    shown = source.relative_to(Path.cwd()) if source.is_relative_to(Path.cwd()) else source
    return f"{shown}: case {case.id.removeprefix(f'{case.suite}::')!r}: "


def environment(case: Case, toolchain: Toolchain) -> dict[str, str]:
    variables = {
        "REGRESS_TOOLCHAIN": toolchain.name,
        "REGRESS_CC": toolchain.compiler,
        "REGRESS_TOOLCHAIN_ROOT": toolchain.root,
        "REGRESS_ARCH": case.arch,
    }
    return {name: value for name, value in variables.items() if value} | toolchain.env | case.env


def _build(kernel: Kernel, arch: str, toolchain: Toolchain) -> str | Result:
    from regress.toolchains.artifacts import build_artifact
    from regress.toolchains.compiling import BuildError

    try:
        return build_artifact(kernel, arch, toolchain).digest
    except BuildError as error:
        return Result(Outcome.BUILD_ERROR, message=str(error), log=error.log)


def _store_prebuilt(kernel: Kernel, arch: str, entry: str | None) -> str:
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
