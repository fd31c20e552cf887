"""Applies the rules to the kernels of a code object, and says what each one is: clean, a hazard, or unknown."""

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Literal

from msgspec.structs import replace

from regress.errors import InputError, suggestion
from regress.isa.checks.analysis import KernelAnalysis
from regress.isa.checks.reporting import findings_of
from regress.isa.code_object import KernelCode
from regress.isa.counters import has_counter_table
from regress.isa.findings import Finding
from regress.isa.flow.control_flow import Program
from regress.isa.measures import Placement, measures_of, placements
from regress.isa.rules.base import Hazard, NotChecked, Note, Rule, Unknown
from regress.model import Record, Waiver


class KernelReport(Record):
    name: str
    plain_name: str
    findings: list[Finding]
    unknowns: list[str]
    measures: dict[str, int]
    barriers: list[Placement]
    checked: list[str]  # The names of the rules that were applied.
    not_checked: list[str]
    notes: list[str]

    @property
    def status(self) -> Literal["clean", "hazard", "unknown"]:
        if any(not finding.waived for finding in self.findings):
            return "hazard"
        return "unknown" if self.unknowns else "clean"


def chosen_rules(known: Mapping[str, Rule], names: Sequence[str] | None, waivers: Iterable[Waiver]) -> list[Rule]:
    """The named rules, or all of them. A misspelt name would silently switch a check off, so it is refused."""
    for name in [*(names or ()), *(waiver.rule for waiver in waivers)]:
        if name not in known:
            raise InputError(f"there is no rule {name!r}; {suggestion(name, known)}")
    for waiver in waivers:
        if not waiver.reason.strip():
            raise InputError(f"the waiver of {waiver.rule} has no reason; say why the code is right")
    return [rule for name, rule in known.items() if names is None or name in names]


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """An analysis makes many small objects and few cycles, so the collector would waste a fifth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@_without_garbage_collection()
def check_kernel(
    program: Program,
    kernel: KernelCode,
    rules: Iterable[Rule],
    waivers: Sequence[Waiver] = (),
    counts: Mapping[str, str] | None = None,
    block: tuple[int, int, int] | None = None,
) -> KernelReport:
    """`block` is the workgroup that the kernel is launched with, where the user has said."""
    analysis = KernelAnalysis(program, _launched_with(kernel, block) if block else kernel)
    rules = [rule for rule in rules if has_counter_table(analysis.arch) and rule.applies_to(analysis.instruction_set)]
    findings: list[Finding] = []
    texts: dict[type, list[str]] = {Unknown: list(analysis.unknowns), NotChecked: [], Note: []}
    for rule in rules:
        hazards = []
        for found in rule.check(analysis):
            if isinstance(found, Hazard):
                hazards.append(found)
            elif found[0] not in texts[type(found)]:
                texts[type(found)].append(found[0])
        findings += findings_of(program, kernel.name, rule, hazards, waivers)
    barriers = placements(analysis.graph)
    return KernelReport(
        name=kernel.name,
        plain_name=kernel.plain_name,
        findings=sorted(findings, key=lambda finding: (finding.certainty, finding.address)),
        unknowns=texts[Unknown],
        measures=measures_of(analysis, counts or {}, barriers),
        barriers=barriers,
        checked=[rule.name for rule in rules],
        not_checked=texts[NotChecked],
        notes=texts[Note],
    )


def _launched_with(kernel: KernelCode, block: tuple[int, int, int]) -> KernelCode:
    if prod(block) > kernel.max_block:
        raise InputError(f"block: {kernel.plain_name} takes at most {kernel.max_block} work-items; give fewer")
    if kernel.required_block and kernel.required_block != block:
        needed = ",".join(map(str, kernel.required_block))
        raise InputError(f"block: {kernel.plain_name} runs only with {needed}; give that, or leave the block out")
    return replace(kernel, max_block=prod(block), required_block=block)
