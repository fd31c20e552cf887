"""Applies the rules to the kernels of a code object, and says what each one is: clean, a hazard, or unknown."""

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Literal

from msgspec.structs import replace

from regress.errors import InputError, suggestion
from regress.isa.checks.analysis import KernelAnalysis
from regress.isa.code_object import KernelCode
from regress.isa.counters import has_counter_table
from regress.isa.findings import Finding
from regress.isa.flow.control_flow import Program
from regress.isa.measures import Placement, measures_of, placements
from regress.isa.rules.base import Hazard, Rule
from regress.model import Record, Waiver
from regress.patterns import UserPattern

CONTEXT_LINES = 2  # On each side of a finding's instruction.
MAX_INVOLVED = 6  # More would bury the point; the message has the number.


class KernelReport(Record):
    name: str
    plain_name: str
    findings: list[Finding]
    unknowns: list[str]
    measures: dict[str, int]
    barriers: list[Placement]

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
    if block:
        if prod(block) > kernel.max_block:
            raise InputError(f"block: {kernel.plain_name} takes at most {kernel.max_block} work-items; give fewer")
        if kernel.required_block and kernel.required_block != block:
            needed = ",".join(map(str, kernel.required_block))
            raise InputError(f"block: {kernel.plain_name} runs only with {needed}; give that, or leave the block out")
        kernel = replace(kernel, max_block=prod(block), required_block=block)
    analysis = KernelAnalysis(program, kernel)
    findings: dict[tuple[str, int, str], Finding] = {}
    for rule in rules if has_counter_table(analysis.arch) else ():
        for hazard in rule.check(analysis):
            key = rule.name, hazard.at.address, hazard.subject  # A function has a copy for each call of it.
            if key not in findings or (hazard.certain and findings[key].certainty != "certain"):
                findings[key] = _waived(_finding(program, kernel, rule, hazard), waivers)
    ordered = sorted(findings.values(), key=lambda finding: (finding.certainty, finding.address))
    barriers = placements(analysis.graph)
    measures = measures_of(analysis, counts or {}, barriers)
    return KernelReport(kernel.name, kernel.plain_name, ordered, analysis.unknowns, measures, barriers)


def _finding(program: Program, kernel: KernelCode, rule: Rule, hazard: Hazard) -> Finding:
    sources = [each.source for each in (hazard.at, *hazard.involved) if each.source]
    sources.sort(key=lambda source: "/include/hip/" in source)  # The inside of __syncthreads() tells the user nothing.
    return Finding(
        rule=rule.name,
        certainty="certain" if hazard.certain else "possible",
        address=hazard.at.address,
        message=hazard.message,
        kernel=kernel.name,
        key=f"{rule.name}:{kernel.name}:{hazard.subject}",
        summary=rule.summary,
        cure=rule.cure,
        source=sources[0] if sources else "",
        context=_context(program, hazard),
    )


def _waived(finding: Finding, waivers: Sequence[Waiver]) -> Finding:
    text = f"{finding.certainty} {finding.kernel} {finding.source} {finding.message}"
    fitting = (waiver for waiver in waivers if waiver.rule == finding.rule and UserPattern(waiver.match).search(text))
    return replace(finding, waived=waiver.reason) if (waiver := next(fitting, None)) else finding


def _context(program: Program, hazard: Hazard) -> str:
    """The instruction (`>`) among its neighbours, and the others involved (`*`), in the order of the listing."""
    centre = program.positions[hazard.at.address]
    involved = list(dict.fromkeys(program.positions[each.address] for each in hazard.involved))[:MAX_INVOLVED]
    near = range(max(centre - CONTEXT_LINES, 0), min(centre + CONTEXT_LINES + 1, len(program.instructions)))
    lines: list[str] = []
    shown = sorted({*near, *involved})
    for previous, index in zip([shown[0] - 1, *shown], shown, strict=False):
        instruction = program.instructions[index]
        mark = ">" if index == centre else "*" if index in involved else " "
        place = f"  ; {instruction.source.rpartition('/')[2]}" if mark != " " and instruction.source else ""
        if index > previous + 1:
            lines.append("  ...")
        lines.append(f"{mark} {instruction.address:#x}  {instruction.text}{place}")
    return "\n".join(lines)
