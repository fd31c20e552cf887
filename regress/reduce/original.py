"""Finds, among the selected cases, one that the compiler gets wrong, and the fault that it shows."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from regress.engine.events import Listener
from regress.errors import ExitCode, InputError, RegressError
from regress.export.ir import has_ir
from regress.model import Case, Command, Job, Launch, Outcome, Result, StaticCheck, Toolchain
from regress.reduce.faults import faults_in
from regress.reduce.interestingness import CONTROL_RUNS, Target
from regress.reduce.launches import self_contained
from regress.reduce.observing import NotCleanError, Observer
from regress.reduce.program_launches import launches_of
from regress.suite.data import workload_for
from regress.toolchains.resolve import with_flags

SURVEY_RUNS = 100
PROGRAM_RUNS = 20


class NothingToReduceError(RegressError):
    exit_code = ExitCode.NO_ANSWER


class Original(NamedTuple):
    case: Case  # A launch with inputs of its own, or a static check.
    target: Target
    results: list[Result]  # Of the case as it was given, with the compiler under test.
    baseline_results: list[Result]


def unoptimized(toolchain: Toolchain) -> Toolchain:
    return with_flags(toolchain, ["-O0"], f"{toolchain.name} at -O0")


class Survey:
    def __init__(
        self, observer: Observer, toolchain: Toolchain, baseline: Toolchain | None, scratch: Path, listener: Listener
    ) -> None:
        self._observer, self._toolchain, self._baseline = observer, toolchain, baseline
        self._scratch, self._listener = scratch, listener

    def first_failing(self, cases: Sequence[Case]) -> Original:
        compiled = [case for case in cases if case.kernel and has_ir(case.kernel)]
        if not compiled:
            raise InputError("no selected case has a kernel that is compiled from HIP or LLVM IR, so there is no IR")
        reasons = []
        for case in compiled:
            self._listener.status(f"looking for a fault in {case.id}")
            try:
                return self._of_program(case) if isinstance(case.body, Command) else self._of_kernel(case)
            except (NothingToReduceError, NotCleanError) as error:
                reasons.append(f"{case.id}: {error}")
        raise NothingToReduceError("\n  ".join(["there is nothing to reduce", *reasons]))

    def _of_program(self, case: Case) -> Original:
        job = self._observer.build(case, self._toolchain)
        if job.settled and job.settled.outcome is Outcome.BUILD_ERROR:
            return self._of_kernel(case)
        results = self._observer.sample(job, "survey", PROGRAM_RUNS)
        seed = self._target(results).seeds[0]
        reason = "it launches none of its own kernels"
        for launch in launches_of(self._observer, job, seed, self._scratch):
            try:
                original = self._of_kernel(launch)
            except (NothingToReduceError, NotCleanError) as error:
                reason = str(error)
                continue
            return original._replace(
                results=[*results.values()], baseline_results=self._baseline_results(case, PROGRAM_RUNS)
            )
        raise NothingToReduceError(f"the program fails, but none of its launches does by itself ({reason})")

    def _of_kernel(self, case: Case) -> Original:
        job = self._observer.build(case, self._toolchain)
        if job.settled and job.settled.outcome is Outcome.BUILD_ERROR:
            assert case.kernel is not None
            # A check needs something to do. This one passes once the kernel compiles.
            case = replace(case, body=StaticCheck(case.kernel, rules=(), counts={"returns": "^s_endpgm"}))
        seeds = list(islice(self._observer.seeds("control"), CONTROL_RUNS))
        try:
            expected = self._observer.clean_outputs(case, [self._baseline or unoptimized(self._toolchain)], seeds)
        except NotCleanError as error:
            if self._baseline:
                raise NotCleanError(f"the baseline is not clean: {error}") from error
            expected = {}
        job = self._observer.build(case, self._toolchain, expected)
        results = self._observer.sample(job, "survey", SURVEY_RUNS)
        target = self._target(results)
        baseline_results = self._baseline_results(case, SURVEY_RUNS)
        return Original(self._narrowed(case, job, target), target, [*results.values()], baseline_results)

    def _baseline_results(self, case: Case, runs: int) -> list[Result]:
        if self._baseline is None:
            return []
        return [*self._observer.sample(self._observer.build(case, self._baseline), "survey", runs).values()]

    def _target(self, results: dict[int, Result]) -> Target:
        """The commonest fault of the hits. A race that changes no output is taken only if there is no hit."""
        shown = {seed: faults for seed, result in results.items() if (faults := faults_in(result))}
        if not shown:
            problems = [result.message for result in results.values() if result.outcome is not Outcome.PASS]
            passes = "it passes" if len(results) == 1 else f"it passes {len(results)} runs"
            reason = problems[0].splitlines()[0] if problems else passes
            raise NothingToReduceError(f"with {self._toolchain.name}, {reason}")
        of_hits = [faults for seed, faults in shown.items() if results[seed].hits] or shown.values()
        [(fault, _)] = Counter(faults[0] for faults in of_hits).most_common(1)
        seeds = [seed for seed, faults in shown.items() if fault in faults]
        companions = frozenset(each for faults in shown.values() for each in faults)
        return Target(fault, companions, len(seeds) / len(results), seeds)

    def _narrowed(self, case: Case, job: Job, target: Target) -> Case:
        if not isinstance(case.body, Launch):
            return case
        return replace(case, body=self_contained(case.body, workload_for(job.request, target.seeds[0]), self._scratch))
