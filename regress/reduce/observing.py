"""Builds and runs cases in this process. A reduction tries hundreds of kernels, and stores none of the results."""

import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from regress.cache import store_blob
from regress.engine.calibration import expecting_outputs
from regress.engine.events import Listener
from regress.engine.planning import Planner
from regress.engine.seeds import SEED_BITS, seed_of
from regress.engine.settings import Settings
from regress.errors import MachineError
from regress.isa.findings import Finding, static_evidence
from regress.model import Case, Device, Job, Launch, Outcome, Result, StaticCheck, Toolchain, Turn
from regress.reduce.faults import faults_in
from regress.suite.data import read_workload
from regress.suite.judging import commonest

Outputs = dict[str, bytes]

_LEAST_RUNS, _MEASURING_SECONDS = 20, 20  # A slow launch gets fewer runs than were asked for, but at least 20.


class NotCleanError(Exception):
    """A compiler that has to get the kernel right does not. The message says how."""


class Observer:
    def __init__(self, seed: int | None) -> None:
        self._planner = Planner(Settings(simulate=True), Listener())
        self._seed = secrets.randbits(SEED_BITS) if seed is None else seed

    def seeds(self, purpose: str) -> Iterator[int]:
        """Each purpose has its own sequence, so a confirmation meets none of the seeds that steered the reduction."""
        return (seed_of(self._seed, ("reduce", purpose), number) for number in count())

    def build(self, case: Case, toolchain: Toolchain, expected: Outputs | None = None) -> Job:
        [job] = self._planner.plan([replace(case, races=False)], toolchain, toolchain.name)
        if expected and not job.settled:
            return expecting_outputs(job, store_blob(msgspec.msgpack.encode(expected)))
        return job

    def run(self, job: Job, seed: int) -> Result:
        if job.settled:
            result = job.settled
        else:
            results = self._planner.runners[job.request.runner].run(job.request, Turn(seed, Device("")))
            result = max(results, key=lambda each: len(faults_in(each)))
        if result.machine_fault:
            raise MachineError(result.message)
        return result

    def sample(self, job: Job, purpose: str, runs: int) -> dict[int, Result]:
        """Results by seed. A case that is not launched needs only one."""
        deadline, results = time.monotonic() + _MEASURING_SECONDS, dict[int, Result]()
        for seed in islice(self.seeds(purpose), 1 if job.settled or job.request.case.is_static else runs):
            if len(results) >= _LEAST_RUNS and time.monotonic() > deadline:
                break
            result = self.run(job, seed)
            results[seed] = replace(result, outputs={})  # They may be large.
        return results

    def findings(self, case: Case, toolchain: Toolchain) -> tuple[Finding, ...]:
        """What the static checks find in the case's kernel."""
        assert case.kernel is not None
        check = case if case.is_static else replace(case, body=StaticCheck(case.kernel))
        return static_evidence(self.run(self.build(check, toolchain), 0).evidence).findings

    def clean_outputs(self, case: Case, toolchains: Sequence[Toolchain], seeds: Sequence[int]) -> Outputs:
        """The outputs that have no reference, on which all these runs agree. Raises `NotCleanError`."""
        samples: list[Outputs] = []
        for toolchain in toolchains:
            job = self.build(case, toolchain)
            for seed in seeds if isinstance(case.body, Launch) else seeds[:1]:
                result = self.run(job, seed)
                if faults := faults_in(result):
                    raise NotCleanError(f"with {toolchain.name}, {faults[0].summary}")
                if result.outcome is not Outcome.PASS:
                    raise NotCleanError(f"with {toolchain.name}, {result.message.splitlines()[0]}")
                samples.append(result.outputs)
            if samples[0] and not commonest(read_workload(job.request.blobs["workload"]), samples, len(samples)):
                raise NotCleanError(f"with {toolchain.name}, the outputs differ from run to run")
        return samples[0] if samples else {}


@contextmanager
def scratch_environment(folder: Path) -> Iterator[None]:
    """Keeps the candidates out of the user's cache and a crashing compiler's files in `folder`. Skips symbolising."""
    changes = {
        "REGRESS_CACHE": str(folder / "cache"),
        "CLANG_CRASH_DIAGNOSTICS_DIR": str(folder / "crashes"),
        "TMPDIR": str(folder),  # For an IR source, clang puts its crash reproducer here in any case.
        "LLVM_DISABLE_SYMBOLIZATION": "1",
    }
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            del os.environ[name]
        os.environ.update(before)
