"""Turns cases into jobs: chooses runners, builds kernels, and reports bad input before anything runs."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from regress.cache import read_blob
from regress.engine.building import Blobs, Builds
from regress.engine.events import Listener
from regress.engine.local import cores
from regress.engine.placing import under_emulator
from regress.engine.project_builds import ProjectBuilds
from regress.engine.settings import Settings
from regress.errors import InputError, MachineError, suggestion
from regress.model import Case, Command, Job, Launch, Outcome, Request, Result, Toolchain
from regress.plugins.manager import runners
from regress.runners.base import Runner
from regress.runners.command.machine import missing_gpu
from regress.runners.hip.runner import HipRunner
from regress.targets import is_gfx1250

if TYPE_CHECKING:
    from regress.isa.code_object import CodeObject


class Planner:
    def __init__(self, settings: Settings, listener: Listener) -> None:
        self._settings = settings
        self._listener = listener
        self._announced: set[str] = set()
        self.runners = runners()
        self._gpu_runner = cast(HipRunner, self.runners["hip"])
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
        cases = [self._with_settings(case, toolchain) for case in cases]
        compiled = Builds(cases, toolchain, self._settings.slots or cores(), self._listener)
        builds = ProjectBuilds(self._listener)
        jobs = []
        for case in cases:
            try:
                jobs.append(self._job(case, toolchain, side, compiled, builds))
            except InputError as error:
                raise InputError(f"{error_prefix(case)}{error}") from error
            except MemoryError as error:
                raise MachineError(f"{error_prefix(case)}this host has too little memory for its data") from error
        self._warn_about(jobs)
        return jobs

    def _with_settings(self, case: Case, toolchain: Toolchain) -> Case:
        settings = self._settings
        if settings.timeout is not None:
            case = replace(case, timeout=settings.timeout)
        if case.is_static:
            return case
        simulate = case.simulate or settings.simulate or (_is_program(case) and self._falls_back(case, toolchain))
        return replace(case, simulate=simulate, races=case.races or settings.races)

    def _falls_back(self, program: Case, toolchain: Toolchain) -> bool:
        """Whether a program is simulated although nobody asked for that."""
        if self._settings.runner == "sim":
            return True
        if self._gpu_runner.volunteers(program, toolchain):
            return False
        reason = self._gpu_runner.why_declined(program, toolchain) or "this host has no AMD GPU"
        if self._settings.runner == self._gpu_runner.name:
            raise MachineError(f"--runner {self._settings.runner} asks for a GPU, but {reason}")
        if is_gfx1250(program.arch):
            self._announce_once(f"Using the simulator, not a GPU: {reason}")
        return True

    def _job(self, case: Case, toolchain: Toolchain, side: str, compiled: Builds, builds: ProjectBuilds) -> Job:
        runner = self._runner_for(case, toolchain)
        request = Request(case, toolchain, runner.name if runner else "none", env=environment(case, toolchain))
        if runner is None:
            asked = self._asked_runner(case)
            who = f"the runner {asked.name!r} does not" if asked and not _is_program(case) else "nothing here can"
            return Job(request, side, settled=Result(Outcome.SKIP, message=f"{who} launch {case.arch} kernels"))
        code_digest = None
        prepared: Request | Result
        if case.kernel is None:
            prepared = builds.built(request)
        elif isinstance(blobs := compiled.blobs_of(case), Result):
            prepared = blobs
        else:
            code = _code_object(blobs["artifact"], case.kernel.path)
            _check_target(code, case)
            prepared, code_digest = _with_blobs(request, blobs, code), code.code_digest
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
        if _is_program(case) and case.simulate and not is_gfx1250(case.arch):
            return None
        if asked := self._asked_runner(case):
            if asked.accepts(case):
                return asked
            if isinstance(case.body, Launch):
                return None
        volunteers = (each for each in self.runners.values() if each.accepts(case) and each.volunteers(case, toolchain))
        runner = next(volunteers, None)
        # A user whose host has a GPU or a HIP runtime expects it to be used.
        is_simulated_launch = runner and runner.simulated and isinstance(case.body, Launch)
        if is_simulated_launch and (reason := self._gpu_runner.why_declined(case, toolchain)):
            self._announce_once(f"Using the simulator, not a GPU: {reason}")
        return runner

    def _warn_about(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            request, case = job.request, job.request.case
            if job.settled or case.is_static:
                continue
            if case.races and not (case.simulate or request.runner == "sim"):
                self._announce_once("Warning: only the simulator sees races; add --simulate for them to count")
            is_local_command = case.kernel is None and self._settings.scheduler is None
            if is_local_command and (no_gpu := missing_gpu(request)):
                self._announce_once("Warning: " + no_gpu.replace("\n", ". "))

    def _announce_once(self, message: str) -> None:
        if message not in self._announced:
            self._announced.add(message)
            self._listener.announce(message)


def _is_program(case: Case) -> bool:
    return isinstance(case.body, Command) and case.body.program is not None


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


@lru_cache(maxsize=16)
def _code_object(artifact: str, origin: str) -> "CodeObject":
    from regress.isa.code_object import read_code_object

    return read_code_object(read_blob(artifact), origin)


def _check_target(code: "CodeObject", case: Case) -> None:
    if not code.suits(case.arch):
        raise InputError(
            f"the kernel was built for {code.target}, not {case.arch}; choose with `arch`, not with a flag"
        )


def _with_blobs(request: Request, blobs: Blobs, code: "CodeObject") -> Request:
    if isinstance(request.case.body, Launch):
        from regress.suite.data import make_workload, store_workload

        blobs = blobs | {"workload": store_workload(make_workload(request.case, code))}
    return replace(request, blobs=blobs)
