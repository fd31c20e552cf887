"""Runs attempts in one HIP child process, and turns its replies and its output into results."""

import os
import re
import signal
from collections.abc import Mapping
from functools import lru_cache

from msgspec.structs import replace

from regress.cache import read_blob
from regress.errors import MachineError
from regress.isa.code_object import read_code_object
from regress.model import Device, Outcome, Request, Result
from regress.outputs.capture import ChildExit
from regress.outputs.conclusion import conclude
from regress.outputs.exit_status import exit_status
from regress.outputs.fatal_errors import FatalErrorReader
from regress.outputs.rocjitsu import RocjitsuReader, asks_for_race_detector
from regress.outputs.runtime import RuntimeReader
from regress.outputs.scanner import Scanner
from regress.runners.hip.gpus import device_of, gpu_env_of, hotswap_settings, names_an_emulator
from regress.runners.hip.messages import Done, Failed, LaunchKernel, LoadKernel, Reply
from regress.runners.hip.process import START_SECONDS, HipProcess
from regress.suite.judging import judge
from regress.suite.workload import Workload
from regress.targets import runs_on

KEPT_LAUNCHES = 8  # Kernels that stay loaded, so that alternating cases are not loaded for each attempt.
KEPT_BYTES = 256 << 20  # The limit on their buffers, not counting the current launch's.

_READERS = (RuntimeReader(), RocjitsuReader(), FatalErrorReader())
# The exit statuses that a kernel's fault can cause. Any other comes from a job scheduler or a lack of memory.
_CRASH_STATUSES = {128 + sig for sig in (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)}
_MACHINE_FAILURE = re.compile(
    r"hipError(OutOfMemory|NoDevice|InvalidDevice|ECC|IllegalAddress|LaunchFailure)|bad_alloc| by GPU|OUT_OF_RESOURCES"
)
_REJECTIONS = {  # A working GPU gives these statuses for a code object or a launch that it cannot accept.
    *("hipErrorInvalidValue", "hipErrorInvalidConfiguration", "hipErrorLaunchOutOfResources"),
    *("hipErrorInvalidImage", "hipErrorInvalidKernelFile", "hipErrorNoBinaryForGpu", "hipErrorNotFound"),
    *("hipErrorSharedObjectInitFailed", "hipErrorSharedObjectSymbolNotFound", "hipErrorInvalidSource"),
}
# A kernel's own faults. Any other status is the machine's, as is hipErrorUnknown, which HIP 7 gives for a memory error.
_KERNEL_FAULTS = {
    "hipErrorIllegalAddress": (Outcome.CRASH, "GPU memory access fault"),
    "hipErrorAssert": (Outcome.CRASH, "an assertion failed in the kernel"),
    "hipErrorLaunchTimeOut": (Outcome.TIMEOUT, "the driver ended a kernel that ran too long"),
    "hipErrorLaunchFailure": (Outcome.CRASH, "GPU fault: hipErrorLaunchFailure"),
}


class GpuClient:
    """One HIP child process, on the GPU that the request's variables select. Raises `MachineError` without one."""

    def __init__(self, request: Request, assigned: Device) -> None:
        toolchain, arch = request.toolchain, request.case.arch
        self._scanner: Scanner | None = None
        self._loaded: dict[str, Workload] = {}
        self._has_launched = False
        self._detects_races = asks_for_race_detector(toolchain.launcher, os.getcwd())
        self._process = HipProcess(os.environ | request.env, toolchain.launcher)
        self._process.on_output = self._feed
        description = self._process.describe()
        matching = [
            (index, found)
            for index, found in enumerate(description.devices)
            if runs_on(arch, found.arch) and assigned.id in ("", found.bus)
        ]
        if not matching:
            self.close()
            there = ", ".join(f"{found.arch} at {found.bus}" for found in description.devices) or "no GPU"
            raise MachineError(f"the case needs a {arch} {assigned.id}".strip() + f", and HIP finds {there}")
        self._index, found = matching[0]
        self._emulated = description.emulated or names_an_emulator(gpu_env_of(toolchain, request.case))
        device = device_of(found, description, self._emulated)
        runtime = {"runtime": description.runtime, "runtime_version": description.runtime_version}
        self._device = replace(device, details=device.details | runtime | hotswap_settings(description.settings))

    @property
    def alive(self) -> bool:
        return self._process.alive

    @property
    def launched(self) -> bool:
        """Whether the last attempt got as far as its kernel."""
        return self._process.started

    def close(self) -> None:
        self._process.close()

    def attempt(self, request: Request, workload: Workload, isolate: bool) -> Result:
        """Runs one launch. The child is kept for the next attempt only if the launch completed."""
        key = request.blobs["artifact"] + request.blobs["workload"]
        reply = self._load(key, request.blobs["artifact"], workload)
        reply = reply or self._process.send(LaunchKernel(key), request.case.timeout, START_SECONDS)
        if not self.launched:
            self.close()
            return replace(self._not_launched(reply, key), device=self._device)
        self._has_launched = True
        # An emulator reports some things only once for a process, and others only as it ends.
        ending = self._process.close() if isolate or self._emulated or not isinstance(reply, Done) else None
        result = self._result_of(reply, workload, request.case.timeout)
        killed_from_outside = result.outcome is Outcome.ERROR and isinstance(reply, ChildExit)
        if not killed_from_outside and (self._scanner is not None or isinstance(reply, ChildExit)):
            result = self._with_output(result, reply, ending)
        if self._detects_races and result.outcome is Outcome.PASS and "race_detector" not in result.evidence:
            result = Result(Outcome.ERROR, message="rocjitsu's race detector saw no kernel dispatch")
        return replace(result, device=self._device)

    def _load(self, key: str, artifact: str, workload: Workload) -> Reply | ChildExit | None:
        """Loads the kernel unless it is loaded already. Returns the reply if that failed."""
        earlier = self._loaded.pop(key, None)
        if earlier != workload:
            unload = (key, *self._make_room()) if earlier else self._make_room()
            load = LoadKernel(key, self._index, read_blob(artifact), workload, _has_variables(artifact), unload)
            if not isinstance(reply := self._process.send(load, START_SECONDS), Done):
                return reply
        self._loaded[key] = workload
        return None

    def _make_room(self) -> tuple[str, ...]:
        dropped = []
        while len(self._loaded) >= KEPT_LAUNCHES or _size(self._loaded) > KEPT_BYTES:
            dropped.append(next(iter(self._loaded)))
            del self._loaded[dropped[-1]]
        return tuple(dropped)

    def _result_of(self, reply: Reply | ChildExit, workload: Workload, timeout: float) -> Result:
        match reply:
            case Done():
                expected = {each.name: each.expected for each in workload.buffers if each.expected is not None}
                result = judge(workload, expected | reply.outputs)
                return result if self._emulated else replace(result, metrics={"kernel_ms": reply.milliseconds})
            case ChildExit(timed_out=True):
                return Result(Outcome.TIMEOUT, message=f"the kernel did not end within {timeout:g} s")
            case ChildExit() if exit_status(reply) in _CRASH_STATUSES:
                return Result(Outcome.CRASH, message="the process ended in the middle of a launch")
            case Failed() if reply.status in _KERNEL_FAULTS:
                outcome, name = _KERNEL_FAULTS[reply.status]
                return Result(outcome, message=f"{name}\n{reply}")
        return self._error_result(reply, "gave no result")

    def _not_launched(self, reply: Reply | ChildExit, key: str) -> Result:
        """If a fresh runtime fails or crashes as it loads a code object, the code object is to blame."""
        result = self._error_result(reply, "was not launched")
        if self._has_launched or key in self._loaded or _MACHINE_FAILURE.search(f"{result.message}\n{result.log}"):
            return result
        loader_failed = isinstance(reply, Failed) and reply.call.startswith("hipModule")
        loader_crashed = isinstance(reply, ChildExit) and not reply.timed_out and exit_status(reply) in _CRASH_STATUSES
        return replace(result, machine_fault=False) if loader_failed or loader_crashed else result

    def _error_result(self, reply: Reply | ChildExit, what: str) -> Result:
        refused = isinstance(reply, Failed) and reply.status in _REJECTIONS
        message = f"the kernel {what}: {self._process.problem_in(reply)}"
        return Result(Outcome.ERROR, message=message, log=self._process.take_output(), machine_fault=not refused)

    def _feed(self, chunk: bytes) -> None:
        if chunk:
            self._scanner = self._scanner or Scanner(_READERS)
            self._scanner.feed(chunk)

    def _with_output(self, result: Result, reply: Reply | ChildExit, ending: ChildExit | None) -> Result:
        """The runtime's or the emulator's output may name a fault better than the status does, or reveal another."""
        scanner, self._scanner = self._scanner or Scanner(_READERS), None
        log = result.log + self._process.take_output()
        state = scanner.finish(exit_status(ending) if ending else 0)
        killed = isinstance(reply, ChildExit) and reply.status < 0 and not reply.timed_out
        printed = conclude(state, ending._replace(output=log) if ending and killed else ChildExit(0))[0]
        if printed.outcome is Outcome.FAIL and result.outcome in (Outcome.PASS, Outcome.FAIL):
            message = f"{printed.message}\n{result.message}".strip()
            result = replace(result, outcome=Outcome.FAIL, message=message, signature="")
        elif printed.outcome in (Outcome.CRASH, Outcome.ERROR):
            result = printed
        evidence = printed.evidence | result.evidence
        return replace(result, evidence=evidence, log="" if result.outcome is Outcome.PASS else log)


def _size(workloads: Mapping[str, Workload]) -> int:
    return sum(len(buffer.initial) for workload in workloads.values() for buffer in workload.buffers)


@lru_cache(maxsize=256)
def _has_variables(artifact: str) -> bool:
    """Whether a launch can change the code object's own memory. Clang's `__hip_cuid_` is never written."""
    code = read_code_object(read_blob(artifact), artifact)
    return any(
        segment.writable and segment.address <= symbol.address < segment.address + segment.size
        for symbol in code.symbols.values()
        if symbol.size and not symbol.name.startswith("__hip_cuid_")
        for segment in code.segments
    )
