"""Turns a rule's hazards into findings: with their instructions, fixes and waivers, and with repeats folded."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from regress.isa.findings import Finding
from regress.isa.flow.control_flow import Program
from regress.isa.rules.base import Hazard, Rule
from regress.model import Waiver
from regress.patterns import UserPattern

CONTEXT_LINES = 2  # On each side of a finding's instruction.
MAX_INVOLVED = 6  # More would bury the point; the message has the number.
_CONTEXT_WIDTH = 76  # A report indents the lines by four.


def findings_of(
    program: Program, kernel: str, rule: Rule, hazards: Iterable[Hazard], waivers: Sequence[Waiver]
) -> list[Finding]:
    distinct: dict[tuple[int, str], Hazard] = {}
    for hazard in hazards:
        place = hazard.at.address, hazard.subject  # A function has a copy for each call of it.
        if place not in distinct or (hazard.certain and not distinct[place].certain):
            distinct[place] = hazard
    patterns = [(waiver, UserPattern(waiver.match)) for waiver in waivers if waiver.rule == rule.name]
    groups: dict[object, list[tuple[Hazard, Finding]]] = {}
    for place, hazard in sorted(distinct.items()):
        finding = _waived(_finding(kernel, rule, hazard), patterns)
        alike = hazard.cause, finding.key, finding.certainty, finding.source, finding.waived
        groups.setdefault(alike if hazard.cause else place, []).append((hazard, finding))
    return [_folded(program, rule, group[0][1], [hazard for hazard, _ in group]) for group in groups.values()]


def _finding(kernel: str, rule: Rule, hazard: Hazard) -> Finding:
    sources = [each.source for each in (hazard.at, *hazard.involved) if each.source]
    sources.sort(key=lambda source: "/include/hip/" in source)  # The inside of __syncthreads() tells the user nothing.
    return Finding(
        rule=rule.name,
        certainty="certain" if hazard.certain else "possible",
        address=hazard.at.address,
        message=hazard.message,
        kernel=kernel,
        key=f"{rule.name}:{kernel}:{hazard.subject}",
        summary=rule.summary,
        source=sources[0] if sources else "",
        doubt=hazard.doubt,
        path=tuple(each.address for each in (*hazard.path, hazard.at)) if hazard.path else (),
    )


def _waived(finding: Finding, patterns: list[tuple[Waiver, UserPattern]]) -> Finding:
    text = f"{finding.certainty} {finding.kernel} {finding.source} {finding.message}"
    for waiver, pattern in patterns:
        if waiver.match == finding.key or pattern.search(text):
            return replace(finding, waived=waiver.reason)
    return finding


def _folded(program: Program, rule: Rule, finding: Finding, hazards: list[Hazard]) -> Finding:
    """`finding` is that of the first hazard."""
    first, *others = hazards
    fixes = tuple(dict.fromkeys(hazard.fix for hazard in hazards if hazard.fix))
    exact = ""
    if fixes:
        more = f", and likewise at {len(fixes) - 1:,} more, which --json lists" if fixes[1:] else ""
        exact = f"{str(fixes[0])[0].upper()}{str(fixes[0])[1:]}{more}. "
    return replace(
        finding,
        cure=f"{exact}{first.advice or rule.cure}".strip(),
        context=_context(program, first),
        fixes=fixes,
        repeats=tuple(hazard.at.address for hazard in others),
    )


def _context(program: Program, hazard: Hazard) -> str:
    """The instruction (`>`) among its neighbours, the others involved (`*`) and the branches taken (`|`)."""
    centre = program.positions[hazard.at.address]
    near = range(max(centre - CONTEXT_LINES, 0), min(centre + CONTEXT_LINES + 1, len(program.instructions)))
    marks = dict.fromkeys(near, " ")
    for mark, instructions in (("|", hazard.path[1:]), ("*", (*hazard.path[:1], *hazard.involved))):
        indices = list(dict.fromkeys(program.positions[each.address] for each in instructions))
        marks |= dict.fromkeys(indices[:MAX_INVOLVED], mark)
    marks[centre] = ">"
    lines: list[str] = []
    for index, mark in sorted(marks.items()):
        instruction = program.instructions[index]
        if lines and index - 1 not in marks:
            lines.append("  ...")
        text = instruction.text
        if instruction.target is not None:
            text = f"{text.rpartition(' ')[0]} {instruction.target:#x}"
        line = f"{mark} {instruction.address:#x}  {text}"
        place = f"  ; {instruction.source.rpartition('/')[2]}" if mark != " " and instruction.source else ""
        lines.append(line + place if len(line + place) <= _CONTEXT_WIDTH or not place else f"{line}\n      {place}")
    return "\n".join(lines)
