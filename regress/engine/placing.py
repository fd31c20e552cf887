"""Which of a host's GPUs a request may run on."""

from collections.abc import Callable

from msgspec.structs import replace

from regress.model import Launch, Record, Request, StaticCheck
from regress.runners.base import Runner
from regress.runners.gpus import Gpu, Setup, Survey, names_an_emulator, setup_of


class Place(Record):
    gpus: tuple[Gpu, ...] = ()  # An attempt takes one of these to itself.
    emulated: bool = False  # What it measures is then no metric.


ANYWHERE = Place()


def under_emulator(request: Request) -> bool:
    case = request.case
    return not isinstance(case.body, StaticCheck) and names_an_emulator(setup_of(request.toolchain, case))


def setup_for(request: Request) -> Setup:
    """A command's launcher is never started just to look for GPUs: it may have no Python to look with."""
    setup = setup_of(request.toolchain, request.case)
    return setup if isinstance(request.case.body, Launch) else replace(setup, launcher=())


def place_for(request: Request, runner: Runner | None, surveyor: Callable[[Setup], Survey]) -> Place:
    if under_emulator(request):
        return Place(emulated=True)
    if runner is None or not runner.uses_gpu(request.case):
        return ANYWHERE
    found = surveyor(setup_for(request))
    if not found.shared_out:
        return ANYWHERE
    # A command names no architecture unless its suite does, so any GPU will do where none matches.
    return Place(found.of(request.case.arch) or found.gpus)
