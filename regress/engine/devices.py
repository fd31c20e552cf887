"""Manages a worker's GPUs: leases one for each order, pins attempts to it, and probes it after a fault."""

import os
import time
from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from regress.engine.executor import SeededOrder, SeededStep
from regress.engine.leases import HELD, Leases, lease_name
from regress.engine.placing import ANYWHERE, Placement
from regress.errors import InputError
from regress.model import Attempt, Command, Device, JobKey, Outcome, Request, Result
from regress.plugins.manager import plugin_manager
from regress.runners.hip.gpus import Gpu, hotswap_settings, probe
from regress.runners.waiting import off_the_clock

# A worker that has waited this long gives its batch back, so that a budget or a retirement takes effect.
WAIT_SECONDS = 0.25
RESET_VARIABLE = "REGRESS_GPU_RESET_SECONDS"
RESET_SECONDS = 60  # The driver may be resetting this GPU or another, and lets no new process in meanwhile.
_PROBE_PAUSE_SECONDS = 1.0
_KEPT_REQUESTS = 256


class NoGpuLeft(Exception):
    pass


class GpusTaken(Exception):
    pass


class GpuManager:
    def __init__(self, attempt: Callable[[Request, SeededStep, Device], Attempt]) -> None:
        self.leases = Leases()
        self.lost: dict[str, str] = {}  # What was wrong with each GPU that this worker has retired.
        self._attempt = attempt
        self._pinned: dict[tuple[int, str], tuple[Request, Request, Device]] = {}

    def take(
        self, task: SeededStep, order: SeededOrder, places: Mapping[JobKey, Placement], retired: Collection[str]
    ) -> Gpu:
        """Leases a GPU for the task. It prefers one that suits the whole order, so that a pair stays on one GPU."""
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

    def attempt_on(self, gpu: Gpu, request: Request, task: SeededStep) -> Attempt:
        pinned, device = self._pinned_to(gpu, request)
        attempt = self._attempt(pinned, task, device)
        symptom = next((result for result in attempt.results if _may_be_gpu_failure(result, request)), None)
        if symptom is None:
            return attempt
        with off_the_clock():
            attempt, problem = probe_after(attempt, symptom, gpu)
        if problem:
            self.lost[gpu.device.id] = problem
        return attempt

    def _pinned_to(self, gpu: Gpu, request: Request) -> tuple[Request, Device]:
        """Returns the same request object each time, because runners cache their work by its identity."""
        key = id(request), gpu.device.id  # The entry keeps the request alive, so the id is not reused.
        if key not in self._pinned:
            if len(self._pinned) >= _KEPT_REQUESTS:
                del self._pinned[next(iter(self._pinned))]
            env = request.env | dict(gpu.pin) | {HELD: lease_name(gpu.device.id)}
            device = replace(gpu.device, details=gpu.device.details | hotswap_settings(os.environ | env))
            self._pinned[key] = request, replace(request, env=env), device
        return self._pinned[key][1:]


def _may_be_gpu_failure(result: Result, request: Request) -> bool:
    """A command may fail because its GPU is gone. A kernel's wrong values were read back, so its GPU still works."""
    if result.outcome is Outcome.FAIL:
        return isinstance(request.case.body, Command)
    return result.machine_fault or result.outcome in (Outcome.CRASH, Outcome.TIMEOUT)


def reset_seconds() -> int:
    given = os.environ.get(RESET_VARIABLE) or str(RESET_SECONDS)
    if not given.isdecimal():
        raise InputError(f"{RESET_VARIABLE} is {given!r}; give a whole number of seconds")
    return int(given)


def probe_after(attempt: Attempt, symptom: Result, gpu: Gpu, may_recover: bool = True) -> tuple[Attempt, str | None]:
    """Probes the GPU. Returns the attempt, made an error if the GPU failed, and the GPU's remaining problem."""
    if not (first_problem := probe(gpu)):
        return attempt, None
    problem, recovery = _wait_for_reset(gpu, first_problem), "It came back by itself"
    if not problem and symptom.outcome is not Outcome.FAIL:
        return attempt, None  # The driver resets a GPU for a kernel that faults or hangs.
    try:
        if problem and may_recover and plugin_manager().hook.regress_recover_device(device=gpu.device):
            problem, recovery = _wait_for_reset(gpu, probe(gpu)), "regress_recover_device brought it back"
    except Exception as error:
        problem = f"{problem}; regress_recover_device failed: {type(error).__name__}: {error}"
    lines = [f"the GPU {gpu.device.id} stopped answering", first_problem, f"after: {symptom.message}"]
    lines.append(f"It was retired: {problem}" if problem else recovery)
    result = Result(Outcome.ERROR, message="\n".join(lines), log=symptom.log, machine_fault=True)
    return replace(attempt, results=(result,)), problem


def _wait_for_reset(gpu: Gpu, problem: str | None) -> str | None:
    deadline = time.monotonic() + reset_seconds()
    while problem and time.monotonic() < deadline:
        time.sleep(_PROBE_PAUSE_SECONDS)
        problem = probe(gpu)
    return problem
