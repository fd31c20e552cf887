"""Runs a launch on the embedded gfx1250 simulator."""

from typing import TYPE_CHECKING

import msgspec

from regress.cache import read_blob, store_blob
from regress.errors import MachineError
from regress.model import Case, Launch, Request, Result, Toolchain, Turn, digest_of
from regress.runners.base import Runner
from regress.sim.settings import checked_settings

if TYPE_CHECKING:
    from regress.sim.program import Program

_KEPT_PROGRAMS = 16  # A gate alternates between a few. Each holds its whole listing.


class SimRunner(Runner):
    name = "sim"
    simulated = True

    def __init__(self) -> None:
        self._programs: dict[str, Program] = {}
        self._listings: dict[tuple[str, str], str] = {}

    def accepts(self, case: Case) -> bool:
        return isinstance(case.body, Launch) and case.arch.partition(":")[0] == "gfx1250"

    def volunteers(self, case: Case, toolchain: Toolchain) -> bool:
        return True

    def prepare(self, request: Request) -> Request | Result:
        from regress.isa.disassembly import disassemble

        toolchain = request.toolchain
        checked_settings(toolchain.runner_settings.get(self.name, {}), f"toolchain {toolchain.name}")
        if toolchain.objdump is None:
            raise MachineError(
                f"toolchain {toolchain.name} has no llvm-objdump, which the simulator reads code with; "
                "`regress toolchain add llvm@22` fetches one"
            )
        key = request.blobs["artifact"], toolchain.objdump
        if key not in self._listings:
            listing = disassemble(read_blob(key[0]), request.case.arch, toolchain.objdump)
            self._listings[key] = store_blob(listing.encode())
        return msgspec.structs.replace(request, blobs=request.blobs | {"listing": self._listings[key]})

    def run(self, request: Request, turn: Turn) -> list[Result]:
        from regress.runners.sim.attempt import attempt
        from regress.suite.data import workload_for

        return [attempt(self._program(request), workload_for(request, turn.seed), turn.seed, request.case.timeout)]

    def close(self) -> None:
        self._programs.clear()

    def _program(self, request: Request) -> "Program":
        from regress.isa.code_object import read_code_object
        from regress.sim.program import Program

        artifact, listing = request.blobs["artifact"], request.blobs["listing"]
        settings = request.toolchain.runner_settings.get(self.name, {})
        key = digest_of([artifact, listing, settings])
        program = self._programs.pop(key, None)
        if program is None:
            code_object = read_code_object(read_blob(artifact), request.case.id)
            program = Program(code_object, read_blob(listing).decode(), settings)
        self._programs[key] = program
        if len(self._programs) > _KEPT_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return program
