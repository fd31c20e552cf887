"""Which of a host's GPUs a request may run on."""

import os
from collections.abc import Callable

from msgspec.structs import replace

from regress.model import Command, Launch, Record, Request, StaticCheck
from regress.runners.base import Runner
from regress.runners.hip.gpus import Gpu, GpuEnv, GpuList, gpu_env_of, names_an_emulator
from regress.runners.hip.host import MODEL_VARIABLE


class Placement(Record):
    gpus: tuple[Gpu, ...] = ()  # An attempt leases one of these.
    emulated: bool = False  # An emulator's timings are not kept as metrics.


ANYWHERE = Placement()


def under_emulator(request: Request) -> bool:
    if isinstance(request.case.body, StaticCheck):
        return False
    if request.case.simulate:
        return True
    line = request.case.body.line if isinstance(request.case.body, Command) else ()
    if f"{MODEL_VARIABLE}=" in (line if isinstance(line, str) else " ".join(line)):
        return True
    return names_an_emulator(replace(gpu_env_of(request.toolchain, request.case), launcher=_launcher_words(request)))


def _launcher_words(request: Request) -> tuple[str, ...]:
    """The toolchain's launcher and the command's first word, which may be a launcher too."""
    line = request.case.body.line if isinstance(request.case.body, Command) else ()
    return (*request.toolchain.launcher, *(line.split(maxsplit=1) if isinstance(line, str) else line)[:1])


def gpu_env_for(request: Request) -> GpuEnv:
    """GPUs for a command are looked up without its launcher, which may lead to a place that has no Python."""
    gpu_env = gpu_env_of(request.toolchain, request.case)
    return gpu_env if isinstance(request.case.body, Launch) else replace(gpu_env, launcher=())


def placement_for(request: Request, runner: Runner | None, gpu_finder: Callable[[GpuEnv], GpuList]) -> Placement:
    if under_emulator(request):
        return Placement(emulated=True)
    if runner is None or not runner.uses_gpu(request.case):
        return ANYWHERE
    if isinstance(request.case.body, Command) and "srun" in map(os.path.basename, _launcher_words(request)):
        return ANYWHERE  # Slurm chooses its GPU, perhaps on another host.
    found = gpu_finder(gpu_env_for(request))
    if not found.are_leased:
        return ANYWHERE
    # A command's `arch` is often just the default, so it may use any GPU if none matches.
    return Placement(found.of(request.case.arch) or found.gpus)
