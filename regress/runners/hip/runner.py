"""The `hip` runner: launches a kernel on a GPU, through hip-python in a child process."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from regress.errors import InputError, MachineError
from regress.model import Case, Launch, Outcome, Request, Result, Toolchain, Turn
from regress.runners.base import Runner
from regress.runners.hip.gpus import GpuEnv, GpuList, find_gpus, gpu_env_of, names_an_emulator
from regress.runners.waiting import off_the_clock
from regress.targets import processor_of

if TYPE_CHECKING:
    from regress.runners.hip.attempt import GpuClient
    from regress.suite.workload import Workload

KEPT_CHILDREN = 4  # A gate alternates between two environments. Each child holds memory on its GPU.


class HipRunner(Runner):
    name = "hip"

    def __init__(self, gpu_finder: Callable[[GpuEnv], GpuList] = find_gpus) -> None:
        """`gpu_finder` finds the GPUs on which the attempts will run: this host's, or a cluster's."""
        self._gpu_finder = gpu_finder
        self._gpu_lists: dict[GpuEnv, GpuList] = {}
        self._clients: dict[object, GpuClient] = {}

    def use_gpu_finder(self, find_gpus: Callable[[GpuEnv], GpuList]) -> None:
        self._gpu_finder = find_gpus

    def accepts(self, case: Case) -> bool:
        return isinstance(case.body, Launch)

    def volunteers(self, case: Case, toolchain: Toolchain) -> bool:
        """Volunteers even if the toolchain's emulator or runtime is broken, or a gate would accept it on `sim`."""
        gpu_env = gpu_env_of(toolchain, case)
        if names_an_emulator(gpu_env):
            return True
        found = self._find_gpus(gpu_env)
        return bool(found.of(case.arch) if found.gpus else self._find_gpus(GpuEnv()).of(case.arch))

    def why_declined(self, case: Case, toolchain: Toolchain) -> str | None:
        """Why this runner did not volunteer for a launch. None on a host that has no GPU and no runtime."""
        found = self._find_gpus(gpu_env_of(toolchain, case))
        if found.lacks_rocm:
            return None
        return f"the case {_wrong_gpu(case.arch, found)}" if found.gpus else found.why_none

    def uses_gpu(self, case: Case) -> bool:
        return True

    def simulates(self, request: Request) -> bool:
        return self._find_gpus(gpu_env_of(request.toolchain, request.case)).emulated

    def prepare(self, request: Request) -> Request | Result:
        from regress.outputs.rocjitsu import asks_for_race_detector

        toolchain, arch = request.toolchain, request.case.arch
        if settings := toolchain.runner_settings.get(self.name):
            raise InputError(
                f"toolchain {toolchain.name}: the hip runner has no setting {min(settings)!r}; "
                "the runtime's own go in `env`"
            )
        asks_for_race_detector(toolchain.launcher, os.getcwd())
        found = self._find_gpus(gpu_env_of(toolchain, request.case))
        if not found.gpus:
            raise MachineError(
                f"the hip runner has no GPU: {found.why_none}; `--runner sim` runs gfx1250 kernels without one"
            )
        if found.lacks_chosen_runtime:
            raise InputError(
                f"toolchain {toolchain.name}: the ROCM_PATH in `env` has no lib/libamdhip64.so, so the kernels "
                f"would run on {found.runtime}; correct it or remove it"
            )
        if not found.of(arch):
            return Result(Outcome.SKIP, message=_wrong_gpu(arch, found))
        if cast(Launch, request.case.body).cluster not in (None, (1, 1, 1)):
            advice = "compile the kernel with cluster_dims and remove `cluster`, or use `--runner sim`"
            return Result(Outcome.ERROR, message=f"the hip runner cannot set a launch's cluster; {advice}")
        return request

    def run(self, request: Request, turn: Turn) -> list[Result]:
        from regress.suite.data import workload_for

        workload = workload_for(request, turn.seed)
        with off_the_clock():
            return [self._attempt(request, workload, turn)]

    def _attempt(self, request: Request, workload: "Workload", turn: Turn) -> Result:
        from regress.runners.hip.attempt import GpuClient

        isolate = cast(Launch, request.case.body).isolate
        key = request.case.arch, request.toolchain.launcher, *request.env.items()
        client = self._clients.pop(key, None)
        if client and (isolate or not client.alive):
            client.close()
            client = None
        is_fresh = client is None
        if client is None:
            # A launcher such as srun may hold the only GPU for as long as its child lives.
            self._close_all_but(KEPT_CHILDREN - 1 if turn.device.id else 0)
            client = GpuClient(request, turn.device)
        result = client.attempt(request, workload, isolate)
        if client.alive:
            self._clients[key] = client
        else:
            client.close()
            if result.outcome not in (Outcome.PASS, Outcome.FAIL):
                self.close()  # The driver may have reset the GPU under the other children.
        if result.machine_fault and not (client.launched or is_fresh):
            return self._attempt(request, workload, turn)  # A GPU reset broke the idle child, and nothing has run.
        return result

    def close(self) -> None:
        self._close_all_but(0)

    def _close_all_but(self, kept: int) -> None:
        while len(self._clients) > kept:
            self._clients.pop(next(iter(self._clients))).close()

    def _find_gpus(self, gpu_env: GpuEnv) -> GpuList:
        if gpu_env not in self._gpu_lists:
            self._gpu_lists[gpu_env] = self._gpu_finder(gpu_env)
        return self._gpu_lists[gpu_env]


def _wrong_gpu(arch: str, found: GpuList) -> str:
    present = sorted({gpu.arch for gpu in found.gpus})
    reason = f"needs a {arch} GPU, and there is only {', '.join(present)}"
    if processor_of(arch) == "gfx1250" and "gfx1250-strict" in map(processor_of, present):
        return f'{reason}; set arch = "gfx1250-strict", or set HSA_DISABLE_GFX12_STRICT=1'
    return reason
