"""Carries out `reduce`: finds the fault, shrinks the kernel, confirms the result, and gathers the evidence."""

import math
import shlex
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from regress.engine.events import Listener
from regress.engine.policy import StopReason
from regress.export.folder import OutputFolder
from regress.export.ir import clang_command
from regress.model import Case, Record, Result, Toolchain
from regress.reduce.faults import Fault, crashing_pass, faults_in, stack_dump
from regress.reduce.first_candidate import Start, first_candidate
from regress.reduce.ir_text import barriers_in, instruction_count, without_fast_math
from regress.reduce.launches import small_inputs
from regress.reduce.lit_test import lit_test, llc_arguments
from regress.reduce.llvm_reduce import find_reducers
from regress.reduce.machine_code import code_difference, fault_site
from regress.reduce.observing import Observer, scratch_environment
from regress.reduce.original import SURVEY_RUNS, Original, Survey
from regress.reduce.passes import pass_that_drops_wait, searched_pass
from regress.reduce.shrinking import Shrinker
from regress.reduce.suite_file import DATA, IR, MARKER, SUITE, write_suite
from regress.reduce.summary import BlamedPass, Measurement, ReduceSummary
from regress.suite.data import workload_for
from regress.suite.loading import load_cases
from regress.toolchains.install import Install

REPORT, LIT_TEST = "report.md", "test.ll"


class ReduceOptions(Record):
    toolchain: Toolchain
    baseline: Toolchain | None
    out: Path
    budget: float | None = None
    seed: int | None = None


def reduce(cases: Sequence[Case], options: ReduceOptions, listener: Listener) -> ReduceSummary:
    folder = OutputFolder(options.out, [SUITE, IR, DATA, REPORT, LIT_TEST], MARKER)
    # The downloaded compilers are found in the user's cache, so this comes before that is set aside.
    installs = find_reducers([each for each in (options.toolchain, options.baseline) if each])
    with tempfile.TemporaryDirectory(prefix="regress-reduce-") as name, scratch_environment(Path(name)):
        return _Reduction(options, listener, Path(name)).run(cases, installs, folder)


class _Reduction:
    def __init__(self, options: ReduceOptions, listener: Listener, scratch: Path) -> None:
        self._options, self._listener, self._scratch = options, listener, scratch
        self._observer = Observer(options.seed)
        self._deadline = time.monotonic() + (math.inf if options.budget is None else options.budget)

    def run(self, cases: Sequence[Case], installs: list[Install], folder: OutputFolder) -> ReduceSummary:
        toolchain, baseline, scratch = self._options.toolchain, self._options.baseline, self._scratch
        original = Survey(self._observer, toolchain, baseline, scratch, self._listener).first_failing(cases)
        self._listener.announce(f"Reducing {original.case.id}: {original.target.fault.summary}")
        start = first_candidate(self._observer, original, toolchain, baseline, installs, scratch)
        self._listener.status(f"{instruction_count(start.candidate.ir):,} IR instructions to begin with")
        keep = partial(write_suite, folder.path, arch=original.case.arch)
        folder.clear()
        keep(start.candidate)
        shrinker = Shrinker(start, self._deadline, scratch, self._listener, keep)
        stopped = shrinker.run()
        keep(shrinker.best, expected=start.test.control_outputs(shrinker.best))
        self._listener.status("confirming the result on fresh seeds")
        [case] = load_cases([folder.path / SUITE])
        summary, hit = self._confirmed(case, original, start, shrinker, stopped)
        if hit is None or stopped is StopReason.INTERRUPTED:
            return summary
        try:
            return self._with_evidence(summary, case, hit)
        except KeyboardInterrupt:
            return replace(summary, stopped=StopReason.INTERRUPTED)

    def _confirmed(
        self, case: Case, original: Original, start: Start, shrinker: Shrinker, stopped: StopReason
    ) -> tuple[ReduceSummary, Result | None]:
        """Runs the suite as it was written. Also returns a result that shows the fault."""
        toolchain, baseline, fault = self._options.toolchain, self._options.baseline, original.target.fault
        controls, ir = start.test.controls, shrinker.best.ir
        jobs = [self._observer.build(case, each) for each in (start.test.toolchain, *controls)]
        bad, *good = ([*self._observer.sample(job, "confirm", SURVEY_RUNS).values()] for job in jobs)
        hit = next((result for result in bad if fault in faults_in(result)), None)
        measurements = [_measurement("original", toolchain, original.results, fault)]
        measurements += [_measurement("original", baseline, original.baseline_results, fault)] if baseline else []
        measurements += [
            _measurement("reduced", each, results, fault)
            for each, results in zip((toolchain, *controls), (bad, *good), strict=True)
        ]
        barriers = [each for each in barriers_in(ir) if not each.name.endswith(".wait")]
        summary = ReduceSummary(
            case=original.case.id,
            arch=case.arch,
            folder=str(self._options.out),
            fault=fault,
            toolchain=toolchain,
            baseline=baseline,
            controls=[each.name for each in controls],
            front_end=start.front_end.version_line,
            reducer=start.reducer.version,
            ir=ir,
            body=shrinker.best.body,
            original_instructions=instruction_count(start.candidate.ir),
            instructions=instruction_count(ir),
            candidates=shrinker.tried,
            stopped=stopped,
            measurements=measurements,
            confirmed=hit is not None and not any(faults_in(result) for results in good for result in results),
            commands=_commands(case, toolchain),
            explanation=_explanation(case, fault, hit) if hit else "",
            barriers_release=all(each.releases for each in barriers) if barriers else None,
            may_be_rounding=fault.kind == "wrong result" and without_fast_math(ir) != ir,
            same_code=bool(baseline and jobs[0].code_digest and jobs[0].code_digest == jobs[1].code_digest),
            inputs=small_inputs(workload_for(jobs[0].request, 0)) if fault.is_only_a_symptom and hit else {},
        )
        return summary, hit

    def _with_evidence(self, summary: ReduceSummary, case: Case, hit: Result) -> ReduceSummary:
        toolchain, baseline, fault, site = self._options.toolchain, self._options.baseline, summary.fault, None
        self._listener.status("looking for the pass")
        if fault.kind == "compiler crash":
            name = crashing_pass(hit.log)
            blamed = BlamedPass(name, f"The stack dump names the pass: {name}.") if name else None
        else:
            site = fault_site(self._observer, case, toolchain, fault, hit)
            summary = replace(summary, listing=site.listing(), explanation=site.explanation, missing=site.missing)
            if summary.same_code:
                return summary
            if baseline and fault.is_only_a_symptom:
                summary = replace(summary, difference=code_difference(self._observer, case, baseline, toolchain))
            seed = next(self._observer.seeds("passes"))
            blamed = pass_that_drops_wait(case, toolchain, site)
            blamed = blamed or searched_pass(case, toolchain, fault, seed, self._scratch)
        if test := lit_test(case, fault, site, toolchain, baseline):
            (self._options.out / LIT_TEST).write_text(f"{test.header}\n\n{summary.ir}")
        return replace(summary, blamed=blamed, lit=test)


def _measurement(kernel: str, toolchain: Toolchain, results: list[Result], fault: Fault) -> Measurement:
    shown = [faults_in(result) for result in results]
    failed = sum(any(each.kind != "race" for each in faults) for faults in shown)
    return Measurement(kernel, toolchain.name, len(results), sum(fault in faults for faults in shown), failed)


def _explanation(case: Case, fault: Fault, hit: Result) -> str:
    assert case.kernel is not None
    return stack_dump(hit.log).replace(case.kernel.path, IR) if fault.kind == "compiler crash" else hit.message


def _commands(case: Case, toolchain: Toolchain) -> list[str]:
    assert case.kernel is not None
    clang = shlex.join([*clang_command(case.kernel, case.arch, toolchain), "-S", "-o", "-"])
    llc = shlex.join(["llc", *llc_arguments(case.kernel, case.arch, toolchain), IR, "-o", "-"])
    return [clang] if case.kernel.optimize else [llc, clang]
