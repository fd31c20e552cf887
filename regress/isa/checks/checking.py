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
from regress.isa.findings import Finding, unknown_key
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
    undecided_rules: list[str]  # Those that gave one of `unknowns`. A waiver can accept that.
    is_partial: bool  # Whether some of the code could not be followed at all.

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
    analysis = KernelAnalysis(program, launched_with(kernel, block))
    rules = [rule for rule in rules if has_counter_table(analysis.arch) and rule.applies_to(analysis.instruction_set)]
    findings: list[Finding] = []
    undecided: list[str] = []
    texts: dict[type, list[str]] = {Unknown: list(analysis.unknowns), NotChecked: [], Note: []}
    for rule in rules:
        hazards = []
        accepted = _waiver_of_unknowns(rule, waivers)
        for found in rule.check(analysis):
            if isinstance(found, Hazard):
                hazards.append(found)
            elif isinstance(found, Unknown) and accepted:
                texts[NotChecked].append(f"what {rule.name} could not decide (waived: {accepted.reason})")
            else:
                texts[type(found)].append(found[0])
                undecided += [rule.name] if isinstance(found, Unknown) else []
        findings += findings_of(program, kernel.name, rule, hazards, waivers)
    barriers = placements(analysis.graph)
    return KernelReport(
        name=kernel.name,
        plain_name=kernel.plain_name,
        findings=sorted(findings, key=lambda finding: (finding.certainty, finding.address)),
        unknowns=list(dict.fromkeys(texts[Unknown])),
        measures=measures_of(analysis, counts or {}, barriers),
        barriers=barriers,
        checked=[rule.name for rule in rules],
        not_checked=list(dict.fromkeys(texts[NotChecked])),
        notes=list(dict.fromkeys(texts[Note])),
        undecided_rules=list(dict.fromkeys(undecided)),
        is_partial=bool(analysis.unknowns),
    )


def _waiver_of_unknowns(rule: Rule, waivers: Iterable[Waiver]) -> Waiver | None:
    return next(
        (each for each in waivers if each.rule == rule.name and each.match in ("", unknown_key(rule.name))), None
    )


def launched_with(kernel: KernelCode, block: tuple[int, int, int] | None) -> KernelCode:
    """Refuses a workgroup that the kernel cannot have."""
    if block is None:
        return kernel
    if prod(block) > kernel.max_block:
        raise InputError(f"block: {kernel.plain_name} takes at most {kernel.max_block} work-items; give fewer")
    if kernel.required_block and kernel.required_block != block:
        needed = ",".join(map(str, kernel.required_block))
        raise InputError(f"block: {kernel.plain_name} runs only with {needed}; give that, or leave the block out")
    return replace(kernel, max_block=prod(block), required_block=block)
