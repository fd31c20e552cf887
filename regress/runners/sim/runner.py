"""Runs a launch on the embedded gfx1250 simulator."""

from typing import TYPE_CHECKING

import msgspec

from regress.cache import read_blob
from regress.errors import MachineError
from regress.model import Case, Launch, Outcome, Request, Result, Toolchain, Turn
from regress.runners.base import Runner
from regress.sim.settings import Settings, checked_settings
from regress.targets import is_gfx1250

if TYPE_CHECKING:
    from regress.sim.program import Program

_KEPT_PROGRAMS = 16  # A gate alternates between a few.
_NEEDS_CLUSTER = (
    "the launch does not fit its kernel: it was compiled for a cluster (Triton's num_ctas); "
    "set `cluster = [NUM_CTAS]`, and multiply the first axis of `grid` by it"
)


class SimRunner(Runner):
    name = "sim"
    simulated = True

    def __init__(self) -> None:
        self._programs: dict[tuple[str, str, Settings], Program] = {}

    def accepts(self, case: Case) -> bool:
        return isinstance(case.body, Launch) and is_gfx1250(case.arch)

    def volunteers(self, case: Case, toolchain: Toolchain) -> bool:
        return True

    def prepare(self, request: Request) -> Request | Result:
        from regress.sim.decoding import decoded_kernel

        toolchain, launch = request.toolchain, request.case.body
        assert isinstance(launch, Launch)
        self._settings(toolchain)
        if toolchain.objdump is None:
            raise MachineError(
                f"toolchain {toolchain.name} has no llvm-objdump, which the simulator reads code with; "
                "`regress toolchain add llvm@22` fetches one"
            )
        decoded = decoded_kernel(request.blobs["artifact"], launch.entry, toolchain.objdump, request.case.id)
        if decoded.needs_cluster and launch.cluster in (None, (1, 1, 1)):
            return Result(Outcome.ERROR, message=_NEEDS_CLUSTER)
        return msgspec.structs.replace(request, blobs=request.blobs | {"module": decoded.module, "code": decoded.code})

    def run(self, request: Request, turn: Turn) -> list[Result]:
        from regress.runners.sim.attempt import attempt
        from regress.suite.data import workload_for

        case = request.case
        try:
            return [
                attempt(self._program(request), workload_for(request, turn.seed), turn.seed, case.timeout, case.races)
            ]
        except MemoryError:
            return [Result(Outcome.ERROR, message="the simulator ran out of memory", machine_fault=True)]

    def close(self) -> None:
        self._programs.clear()

    def _settings(self, toolchain: Toolchain) -> Settings:
        return checked_settings(toolchain.runner_settings.get(self.name, {}), f"toolchain {toolchain.name}")

    def _program(self, request: Request) -> "Program":
        from regress.sim.program import Program

        key = module, code, settings = request.blobs["module"], request.blobs["code"], self._settings(request.toolchain)
        program = self._programs.pop(key, None) or Program(read_blob(module), lambda _: read_blob(code), settings)
        self._programs[key] = program
        if len(self._programs) > _KEPT_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return program
