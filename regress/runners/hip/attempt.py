"""Attempts through one child that calls HIP, and what its answers and its output mean."""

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
from regress.outputs.conclusion import conclude
from regress.outputs.endings import exit_status
from regress.outputs.last_words import LastWordsReader
from regress.outputs.rocjitsu import RocjitsuReader, asks_for_race_detector
from regress.outputs.runtime import RuntimeReader
from regress.outputs.scanner import Scanner
from regress.processes import Ending
from regress.runners.hip.gpus import device_of, hotswap_settings, names_an_emulator, setup_of
from regress.runners.hip.messages import Answer, Done, Failed, Load, Run
from regress.runners.hip.process import START_SECONDS, HipProcess
from regress.suite.judging import judge
from regress.suite.workload import Workload
from regress.targets import runs_on

KEPT_LAUNCHES = 8  # On the device, so that cases that take turns are not loaded each time.
KEPT_BYTES = 256 << 20  # Of their buffers, beside those of the launch in hand.

_READERS = (RuntimeReader(), RocjitsuReader(), LastWordsReader())
# How a kernel can end its process, as a shell reports it. Any other way is a scheduler's doing, or lack of memory.
_DEATHS = {128 + number for number in (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)}
_MACHINE_FAILURE = re.compile(
    r"hipError(OutOfMemory|NoDevice|InvalidDevice|ECC|IllegalAddress|LaunchFailure)|bad_alloc| by GPU|OUT_OF_RESOURCES"
)
_REFUSALS = {  # Of a kernel or its launch, by a GPU that is in order.
    *("hipErrorInvalidValue", "hipErrorInvalidConfiguration", "hipErrorLaunchOutOfResources"),
    *("hipErrorInvalidImage", "hipErrorInvalidKernelFile", "hipErrorNoBinaryForGpu", "hipErrorNotFound"),
    *("hipErrorSharedObjectInitFailed", "hipErrorSharedObjectSymbolNotFound", "hipErrorInvalidSource"),
}
# A kernel's own faults. Any other status is the machine's, as is hipErrorUnknown, which HIP 7 gives for a memory error.
_FAULTS = {
    "hipErrorIllegalAddress": (Outcome.CRASH, "GPU memory access fault"),
    "hipErrorAssert": (Outcome.CRASH, "an assertion failed in the kernel"),
    "hipErrorLaunchTimeOut": (Outcome.TIMEOUT, "the driver ended a kernel that ran too long"),
    "hipErrorLaunchFailure": (Outcome.CRASH, "GPU fault: hipErrorLaunchFailure"),
}


class GpuClient:
    """One child, on the GPU that the request's environment leaves it. Raises `MachineError` if there is none."""

    def __init__(self, request: Request, assigned: Device) -> None:
        toolchain, arch = request.toolchain, request.case.arch
        self._scanner: Scanner | None = None
        self._loaded: dict[str, Workload] = {}
        self._has_launched = False
        self._detects_races = asks_for_race_detector(toolchain.launcher, os.getcwd())
        self._process = HipProcess(os.environ | request.env, toolchain.launcher)
        self._process.on_output = self._feed
        description = self._process.describe()
        fitting = [
            (index, found)
            for index, found in enumerate(description.devices)
            if runs_on(arch, found.arch) and assigned.id in ("", found.bus)
        ]
        if not fitting:
            self.close()
            there = ", ".join(f"{found.arch} at {found.bus}" for found in description.devices) or "no GPU"
            raise MachineError(f"the case needs a {arch} {assigned.id}".strip() + f", and HIP finds {there}")
        self._index, found = fitting[0]
        self._emulated = description.emulated or names_an_emulator(setup_of(toolchain, request.case))
        device = device_of(found, description, self._emulated)
        runtime = {"runtime": description.runtime, "runtime_version": description.runtime_version}
        self._device = replace(device, details=device.details | runtime | hotswap_settings(description.settings))

    @property
    def alive(self) -> bool:
        return self._process.alive

    @property
    def launched(self) -> bool:
        """Whether the last attempt got as far as its kernel."""
        return self._process.begun

    def close(self) -> None:
        self._process.close()

    def attempt(self, request: Request, workload: Workload, isolate: bool) -> Result:
        """The child lives on only after a launch that ran to its end."""
        key = request.blobs["artifact"] + request.blobs["workload"]
        answer = self._load(key, request.blobs["artifact"], workload)
        answer = answer or self._process.ask(Run(key), request.case.timeout, START_SECONDS)
        if not self.launched:
            self.close()
            return replace(self._not_launched(answer, key), device=self._device)
        self._has_launched = True
        # An emulator reports some things only once for a process, and others only as it ends.
        ending = self._process.close() if isolate or self._emulated or not isinstance(answer, Done) else None
        result = self._meaning(answer, workload, request.case.timeout)
        killed_from_outside = result.outcome is Outcome.ERROR and isinstance(answer, Ending)
        if not killed_from_outside and (self._scanner is not None or isinstance(answer, Ending)):
            result = self._with_output(result, answer, ending)
        if self._detects_races and result.outcome is Outcome.PASS and "race_detector" not in result.evidence:
            result = Result(Outcome.ERROR, message="rocjitsu's race detector saw no kernel dispatch")
        return replace(result, device=self._device)

    def _load(self, key: str, artifact: str, workload: Workload) -> Answer | Ending | None:
        """Gives what went wrong, if anything did."""
        earlier = self._loaded.pop(key, None)
        if earlier != workload:
            unload = (*([key] if earlier else []), *self._make_room())
            load = Load(key, self._index, read_blob(artifact), workload, _has_variables(artifact), unload)
            if not isinstance(answer := self._process.ask(load, START_SECONDS), Done):
                return answer
        self._loaded[key] = workload
        return None

    def _make_room(self) -> list[str]:
        dropped = []
        while len(self._loaded) >= KEPT_LAUNCHES or _size(self._loaded) > KEPT_BYTES:
            dropped.append(next(iter(self._loaded)))
            del self._loaded[dropped[-1]]
        return dropped

    def _meaning(self, answer: Answer | Ending, workload: Workload, timeout: float) -> Result:
        match answer:
            case Done():
                expected = {each.name: each.expected for each in workload.buffers if each.expected is not None}
                result = judge(workload, expected | answer.outputs)
                return result if self._emulated else replace(result, metrics={"kernel_ms": answer.milliseconds})
            case Ending(timed_out=True):
                return Result(Outcome.TIMEOUT, message=f"the kernel did not end within {timeout:g} s")
            case Ending() if exit_status(answer) in _DEATHS:
                return Result(Outcome.CRASH, message="the process ended in the middle of a launch")
            case Failed() if answer.status in _FAULTS:
                outcome, name = _FAULTS[answer.status]
                return Result(outcome, message=f"{name}\n{answer}")
        return self._no_verdict(answer, "gave no result")

    def _not_launched(self, answer: Answer | Ending, key: str) -> Result:
        """If a fresh runtime fails or crashes as it loads a code object, the code object is to blame."""
        result = self._no_verdict(answer, "was not launched")
        if self._has_launched or key in self._loaded or _MACHINE_FAILURE.search(f"{result.message}\n{result.log}"):
            return result
        loader_failed = isinstance(answer, Failed) and answer.call.startswith("hipModule")
        loader_crashed = isinstance(answer, Ending) and not answer.timed_out and exit_status(answer) in _DEATHS
        return replace(result, machine_fault=False) if loader_failed or loader_crashed else result

    def _no_verdict(self, answer: Answer | Ending, what: str) -> Result:
        refused = isinstance(answer, Failed) and answer.status in _REFUSALS
        message = f"the kernel {what}: {self._process.trouble(answer)}"
        return Result(Outcome.ERROR, message=message, log=self._process.take_output(), machine_fault=not refused)

    def _feed(self, chunk: bytes) -> None:
        if chunk:
            self._scanner = self._scanner or Scanner(_READERS)
            self._scanner.feed(chunk)

    def _with_output(self, own: Result, answer: Answer | Ending, ending: Ending | None) -> Result:
        """The runtime's and the emulator's words name a fault better than a status does, or show another."""
        scanner, self._scanner, log = self._scanner or Scanner(_READERS), None, self._process.take_output()
        ledger = scanner.finish(exit_status(ending) if ending else 0)
        killed = isinstance(answer, Ending) and answer.status < 0 and not answer.timed_out
        said = conclude(ledger, ending._replace(output=log) if ending and killed else Ending(0))[0]
        if said.outcome is Outcome.FAIL and own.outcome in (Outcome.PASS, Outcome.FAIL):
            message = f"{said.message}\n{own.message}".strip()
            own = replace(own, outcome=Outcome.FAIL, message=message, signature="")
        elif said.outcome in (Outcome.CRASH, Outcome.ERROR):
            own = said
        return replace(own, evidence=said.evidence | own.evidence, log="" if own.outcome is Outcome.PASS else log)


def _size(workloads: Mapping[str, Workload]) -> int:
    return sum(len(buffer.initial) for workload in workloads.values() for buffer in workload.buffers)


@lru_cache(maxsize=256)
def _has_variables(artifact: str) -> bool:
    """Whether a launch can leave something behind in the code object. Clang's `__hip_cuid_` is only a name."""
    code = read_code_object(read_blob(artifact), artifact)
    return any(
        segment.writable and segment.address <= symbol.address < segment.address + segment.size
        for symbol in code.symbols.values()
        if symbol.size and not symbol.name.startswith("__hip_cuid_")
        for segment in code.segments
    )
