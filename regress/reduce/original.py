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
from regress.suite.bodies import buffers_in
from regress.suite.data import workload_for
from regress.toolchains.resolve import with_flags

SURVEY_RUNS = 100
PROGRAM_RUNS = 20
_EXACT_ROUNDING = ("-fno-fast-math", "-ffp-contract=off")


class NothingToReduceError(RegressError):
    exit_code = ExitCode.NO_ANSWER


class Original(NamedTuple):
    case: Case  # A launch with inputs of its own, or a static check.
    target: Target
    results: list[Result]  # Of the case as it was given, with the compiler under test.
    baseline_results: list[Result]
    may_be_rounding: bool = False  # The wrong values go away once the compiler has no choice of how to round.


def unoptimized(toolchain: Toolchain) -> Toolchain:
    return with_flags(toolchain, ["-O0"], f"{toolchain.name} at -O0")


def _says_what_is_right(launch: Launch) -> bool:
    outputs = [buffer for buffer in buffers_in(launch.args) if buffer.output]
    return bool(launch.reference) or any(each.expect or each.rtol or each.atol for each in outputs)


class Survey:
    def __init__(
        self, observer: Observer, toolchain: Toolchain, baseline: Toolchain | None, scratch: Path, listener: Listener
    ) -> None:
        self._observer, self._toolchain, self._baseline = observer, toolchain, baseline
        self._control = baseline or unoptimized(toolchain)
        self._scratch, self._listener = scratch, listener

    def first_failing(self, cases: Sequence[Case]) -> Original:
        compiled = [case for case in cases if case.kernel and has_ir(case.kernel)]
        if not compiled:
            raise InputError("no selected case has a kernel that is compiled from HIP or LLVM IR, so there is no IR")
        reasons = []
        for case in compiled:
            self._listener.status(f"looking for a fault in {case.id}")
            try:
                return self._of_program(case) if isinstance(case.body, Command) else self._of_suite_kernel(case)
            except (NothingToReduceError, NotCleanError) as error:
                reasons.append(f"{case.id}: {error}")
        raise NothingToReduceError("\n  ".join(["there is nothing to reduce", *reasons]))

    def _of_program(self, case: Case) -> Original:
        job = self._observer.build(case, self._toolchain)
        if job.settled and job.settled.outcome is Outcome.BUILD_ERROR:
            return self._of_kernel(case)
        results = self._observer.sample(job, "survey", PROGRAM_RUNS)
        original = self._failing_launch(case, job, self._target(results).seeds[0])
        return original._replace(
            results=[*results.values()], baseline_results=self._baseline_results(case, PROGRAM_RUNS)
        )

    def _failing_launch(self, program: Case, job: Job, seed: int) -> Original:
        """A launch that may only round differently comes last, and only if the control gets the program right."""
        reason, rounding = "it launches none of its own kernels", None
        for launch in launches_of(self._observer, job, seed, self._scratch):
            try:
                original = self._of_kernel(launch)
            except (NothingToReduceError, NotCleanError) as error:
                reason = str(error)
                continue
            if not original.may_be_rounding:
                return original
            rounding = rounding or original
        if rounding:
            if self._observer.run(self._observer.build(program, self._control), seed).outcome is Outcome.PASS:
                return rounding
            reason = f"one rounds differently with {self._control.name}, but the program fails with that too"
        raise NothingToReduceError(f"the program fails, but none of its launches does by itself ({reason})")

    def _of_suite_kernel(self, case: Case) -> Original:
        original = self._of_kernel(case)
        if original.may_be_rounding and isinstance(case.body, Launch) and not _says_what_is_right(case.body):
            raise NothingToReduceError(
                f"its outputs differ from those of {self._control.name} only where the compiler may choose how to "
                "round; give the case a `reference` or a tolerance that says what is wrong"
            )
        return original

    def _of_kernel(self, case: Case) -> Original:
        job = self._observer.build(case, self._toolchain)
        if job.settled and job.settled.outcome is Outcome.BUILD_ERROR:
            assert case.kernel is not None
            # A check needs something to do. This one passes once the kernel compiles.
            case = replace(case, body=StaticCheck(case.kernel, rules=(), counts={"returns": "^s_endpgm"}))
        seeds = list(islice(self._observer.seeds("control"), CONTROL_RUNS))
        try:
            expected = self._observer.clean_outputs(case, [self._control], seeds)
        except NotCleanError as error:
            if self._baseline:
                raise NotCleanError(f"the baseline is not clean: {error}") from error
            expected = {}
        job = self._observer.build(case, self._toolchain, expected)
        results = self._observer.sample(job, "survey", SURVEY_RUNS)
        target = self._target(results)
        baseline_results = self._baseline_results(case, SURVEY_RUNS)
        rounding = target.fault.kind == "wrong result" and self._is_right_with_exact_rounding(case, target.seeds)
        return Original(self._narrowed(case, job, target), target, [*results.values()], baseline_results, rounding)

    def _is_right_with_exact_rounding(self, case: Case, seeds: list[int]) -> bool:
        """The flags reach only HIP sources. They prove nothing where they leave both compilers' code as it was."""
        sides = self._toolchain, self._control
        exact = [with_flags(each, _EXACT_ROUNDING, each.name) for each in sides]
        digests = [self._observer.build(case, each).code_digest for each in (*sides, *exact)]
        if digests[:2] == digests[2:]:
            return False
        try:
            self._observer.clean_outputs(case, exact, seeds[:CONTROL_RUNS])
        except NotCleanError:
            return False
        return True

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
