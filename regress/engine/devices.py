"""A worker's use of GPUs: takes one for each order, pins attempts to it, and checks it after a fault."""

import os
import time
from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from regress.engine.executor import Task, Tasks
from regress.engine.leases import HELD, Leases, lease_name
from regress.engine.placing import ANYWHERE, Place
from regress.model import Attempt, Device, JobKey, Outcome, Request, Result
from regress.plugins.manager import plugin_manager
from regress.runners.gpus import Gpu, hotswap_settings, probe
from regress.runners.waiting import off_the_clock

# A worker that has waited this long gives its batch back, so that a budget or a retirement takes effect.
WAIT_SECONDS = 0.25
PROBE_PAUSES = (0.0, 0.5, 2.0)  # Seconds before each probe: the driver may be about to reset the GPU.
_KEPT_REQUESTS = 256


class NoGpuLeft(Exception):
    pass


class GpusTaken(Exception):
    pass


class Devices:
    def __init__(self, attempt: Callable[[Request, Task, Device], Attempt]) -> None:
        self.leases = Leases()
        self.lost: dict[str, str] = {}  # What was wrong with each GPU that this worker has retired.
        self._attempt = attempt
        self._pinned: dict[tuple[int, str], tuple[Request, Request, Device]] = {}

    def take(self, task: Task, order: Tasks, places: Mapping[JobKey, Place], retired: Collection[str]) -> Gpu:
        """A GPU for the task and, unless their toolchains ask for different ones, for all of its order."""
        own = {gpu.device.id: gpu for gpu in places[task.step.job].gpus}
        usable = [name for name in own if name not in retired and name not in self.lost]
        if not usable:
            raise NoGpuLeft
        for other in order:
            if gpus := places.get(other.step.job, ANYWHERE).gpus:
                usable = [name for name in usable if any(gpu.device.id == name for gpu in gpus)] or usable
        if (taken := self.leases.take(usable, WAIT_SECONDS)) is None:
            raise GpusTaken
        return own[taken]

    def attempt_on(self, gpu: Gpu, request: Request, task: Task) -> Attempt:
        pinned, device = self._pinned_to(gpu, request)
        attempt = self._attempt(pinned, task, device)
        if not any(_casts_doubt(result) for result in attempt.results):
            return attempt
        with off_the_clock():
            attempt, trouble = examined(attempt, gpu)
        if trouble:
            self.lost[gpu.device.id] = trouble
        return attempt

    def _pinned_to(self, gpu: Gpu, request: Request) -> tuple[Request, Device]:
        """The same object each time, so that a runner can keep what it made of it."""
        key = id(request), gpu.device.id  # The entry keeps the request alive, so the id is not reused.
        if key not in self._pinned:
            if len(self._pinned) >= _KEPT_REQUESTS:
                del self._pinned[next(iter(self._pinned))]
            env = request.env | dict(gpu.pin) | {HELD: lease_name(gpu.device.id)}
            device = replace(gpu.device, details=gpu.device.details | hotswap_settings(os.environ | env))
            self._pinned[key] = request, replace(request, env=env), device
        return self._pinned[key][1:]


def _casts_doubt(result: Result) -> bool:
    return result.machine_fault or result.outcome in (Outcome.CRASH, Outcome.TIMEOUT)


def examined(attempt: Attempt, gpu: Gpu) -> tuple[Attempt, str]:
    """The attempt, as an error if its GPU has stopped answering; and what is still wrong with the GPU."""
    if not (trouble := _steady_trouble(gpu)):
        return attempt, ""
    symptom = next(result for result in attempt.results if _casts_doubt(result))
    lines = [f"the GPU {gpu.device.id} stopped answering", trouble, f"after: {symptom.message}"]
    try:
        if plugin_manager().hook.regress_recover_device(device=gpu.device):
            trouble = _steady_trouble(gpu)
    except Exception as error:
        trouble += f"; regress_recover_device failed: {type(error).__name__}: {error}"
    lines.append(f"It was retired: {trouble}" if trouble else "regress_recover_device brought it back")
    result = Result(Outcome.ERROR, message="\n".join(lines), log=symptom.log, machine_fault=True)
    return replace(attempt, results=(result,)), trouble


def _steady_trouble(gpu: Gpu) -> str:
    for pause in PROBE_PAUSES:
        time.sleep(pause)
        if not (trouble := probe(gpu)):
            break
    return trouble
