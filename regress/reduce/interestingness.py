"""Decides whether a candidate still shows the fault, and has not drifted into another bug or undefined behaviour."""

import math
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from regress.errors import InputError
from regress.isa.disassembly import NotDisassembled
from regress.model import Case, Job, Launch, Outcome, StaticCheck, Toolchain
from regress.reduce.faults import Fault, faults_in
from regress.reduce.ir_text import barriers_in, null_pointers, undefined_values, with_checked_stores
from regress.reduce.observing import NotCleanError, Observer, Outputs

CONTROL_RUNS = 4  # For each candidate. The confirmation at the end makes many more.
_REMEMBERED_SEEDS = 4
_HIGHEST_RATE = 0.5  # A candidate need not hit more often than this, however often the original does.
_RATE_DROP = 10  # The sequential test tells the original's rate from a tenth of it.
_ACCEPT, _REJECT = math.log(20), math.log(1 / 10)  # To keep a bad candidate costs more than to lose a good one.


class Candidate(NamedTuple):
    ir: str
    body: Launch | StaticCheck  # Its kernel's path is a placeholder.


class Target(NamedTuple):
    """The fault to keep, as the original case shows it."""

    fault: Fault
    companions: frozenset[Fault]  # All that the original shows. A candidate may show no other.
    rate: float
    seeds: list[int]  # Those that hit.


class InterestingnessTest:
    """`controls` are the compilers that have to get every candidate right."""

    def __init__(
        self,
        observer: Observer,
        case: Case,
        target: Target,
        toolchain: Toolchain,
        controls: Sequence[Toolchain],
        first_ir: str,
        scratch: Path,
    ) -> None:
        self.toolchain, self.controls = toolchain, list(controls)
        self._observer, self._case, self._target = observer, case, target
        self._seeds = target.seeds[:_REMEMBERED_SEEDS]
        self._barriers, self._undefined = set(barriers_in(first_ir)), undefined_values(first_ir)
        self._null_pointers = null_pointers(first_ir)
        self._first_rules: set[str] | None = None
        self._first_overwrites: bool | None = None
        self._file = scratch / "candidate.ll"

    def objection(self, candidate: Candidate) -> str | None:
        """Why the candidate is not to be kept, or None if it is."""
        if reason := self._objection_to_text(candidate.ir):
            return reason
        try:
            needs_outputs = self._target.fault.kind == "wrong result"
            expected = self.control_outputs(candidate) if needs_outputs else None
            if reason := self._sequential_test(self._observer.build(self.case_of(candidate), self.toolchain, expected)):
                return reason
            if self._target.fault.kind == "race" and (reason := self._objection_to_cause(candidate)):
                return reason
            if not needs_outputs:
                self.control_outputs(candidate)
            return self._objection_to_stores(candidate) if self._target.fault.is_only_a_symptom else None
        except (NotCleanError, InputError, NotDisassembled) as error:
            return str(error)

    def case_of(self, candidate: Candidate) -> Case:
        """It stands until the next call."""
        self._file.write_text(candidate.ir)
        kernel = replace(candidate.body.kernel, path=str(self._file), folder=None)
        return replace(self._case, body=replace(candidate.body, kernel=kernel), source="", xfail=())

    def control_outputs(self, candidate: Candidate) -> Outputs:
        seeds = list(islice(self._observer.seeds("control"), CONTROL_RUNS))
        return self._observer.clean_outputs(self.case_of(candidate), self.controls, seeds)

    def _objection_to_text(self, ir: str) -> str | None:
        if "amdgpu_kernel" not in ir:
            return "it has no kernel"
        if self._target.fault.kind == "compiler crash":
            return None  # No input excuses a crash.
        if undefined_values(ir) > self._undefined:
            return "it has more undefined values"
        # In LDS a null pointer happens to reach the first variable, so the simulator would not object.
        if not self._case.is_static and null_pointers(ir) > self._null_pointers:
            return "it has more null pointers"
        if not all(any(map(barrier.orders_as_much_as, self._barriers)) for barrier in barriers_in(ir)):
            return "a barrier has lost a fence or a wait"
        return None

    def _objection_to_cause(self, candidate: Candidate) -> str | None:
        """Two instructions can race for several reasons, such as a missing wait or a missing barrier.

        The static checks tell those apart. The first candidate that gets here is the unreduced one.
        """
        rules = {finding.rule for finding in self._observer.findings(self.case_of(candidate), self.toolchain)}
        if self._first_rules is None:
            self._first_rules = rules
        if rules - self._first_rules or (self._first_rules and not rules):
            return "the static checks give the race another cause"
        return None

    def _objection_to_stores(self, candidate: Candidate) -> str | None:
        """Lanes that store different values to one address race, though the simulator always lets the same one win.

        The first candidate that gets here is the unreduced one. If it does that too, the others may.
        """
        if self._first_overwrites or not self.controls:
            return None
        body = replace(candidate.body, kernel=replace(candidate.body.kernel, optimize=False))
        job = self._observer.build(self.case_of(Candidate(with_checked_stores(candidate.ir), body)), self.controls[0])
        overwrites = self._observer.run(job, next(self._observer.seeds("control"))).outcome is Outcome.CRASH
        if self._first_overwrites is None:
            self._first_overwrites = overwrites
            return None
        return "its lanes store different values to one address" if overwrites else None

    def _sequential_test(self, job: Job) -> str | None:
        """Wald's test, on the seeds that hit last and then on others."""
        is_random = not (job.settled or job.request.case.is_static)
        rate, evidence, tried = min(self._target.rate, _HIGHEST_RATE), 0.0, set()
        hits: list[int] = []
        for seed in chain(self._seeds, self._observer.seeds("candidate")):
            if seed in tried:
                continue
            tried.add(seed)
            faults = faults_in(self._observer.run(job, seed))
            if others := [fault for fault in faults if fault not in self._target.companions]:
                return f"with {self.toolchain.name}, {others[0].summary}"
            if self._target.fault in faults:
                hits.append(seed)
                evidence += math.log(_RATE_DROP)
            else:
                evidence += math.log((1 - rate) / (1 - rate / _RATE_DROP))
            if not (is_random and _REJECT < evidence < _ACCEPT):
                break
        if evidence < 0:
            return f"with {self.toolchain.name}, it does not show the fault"
        self._seeds = list(dict.fromkeys([*hits, *self._seeds]))[:_REMEMBERED_SEEDS]
        return None
