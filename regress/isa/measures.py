"""Numbers that describe a kernel: its resources, counts of instructions, and where its barriers sit."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from regress.model import Record
from regress.patterns import UserPattern

if TYPE_CHECKING:
    from regress.isa.checks.analysis import KernelAnalysis
    from regress.isa.flow.graph import Graph

RESOURCES = ("vgprs", "agprs", "sgprs", "vgpr_spills", "sgpr_spills", "scratch_bytes", "lds_bytes")
COUNTED = ("instructions", "matrix_instructions", "barriers", "exposed_barriers")
PLACEMENT = re.compile(r"loop[1-9]\d*_barrier[1-9]\d*_(before|between|after)")


class Trend(NamedTuple):
    better: Literal["higher", "lower"] | None  # None: a change is shown, and is neither good nor bad.
    slack: float = 0  # A change of no more than this is noise between compilers.


# VGPRs are allotted 16 at a time. SGPRs limit occupancy on no current target, and spill into lanes cheaply.
_TRENDS = {
    "vgprs": Trend("lower", 16),
    "agprs": Trend("lower", 16),
    "vgpr_spills": Trend("lower"),
    "sgpr_spills": Trend("lower", 16),
    "scratch_bytes": Trend("lower"),
    "lds_bytes": Trend("lower"),
    "exposed_barriers": Trend("lower"),
}


def trend_of(measure: str) -> Trend:
    """Which way is better. A compiler that unrolls changes every count, so counts gate only through limits."""
    return _TRENDS.get(measure.rpartition(".")[2], Trend(None))


class Placement(Record):
    """One barrier among the matrix instructions of its loop, counted from its neighbours or the loop's ends."""

    loop: int
    barrier: int
    address: int
    before: int  # Before the signal,
    between: int  # between the signal and the wait, where they hide its latency,
    after: int  # and after the wait.


def placements(graph: Graph) -> list[Placement]:
    """For the loops that have both barriers and matrix instructions. A barrier belongs to its innermost loop."""
    found: list[Placement] = []
    innermost = {number: loop for loop in graph.loops for number in loop if graph.blocks[number].last.effects.signals}
    loops = sorted(set(innermost.values()), key=lambda loop: graph.blocks[loop.start].steps[0].instruction.address)
    for loop in loops:
        rows = list(_barriers_in(graph, loop, {number for number in loop if innermost.get(number) == loop}))
        if any(sum(counts) for _, *counts in rows):
            number = found[-1].loop + 1 if found else 1
            found += [Placement(number, index, *row) for index, row in enumerate(rows, 1)]
    return found


def _barriers_in(graph: Graph, loop: range, signals: set[int]) -> Iterator[tuple[int, int, int, int]]:
    """Each signal's address and its three counts. A wait at the loop's top belongs to the signal at its end."""
    marks: list[tuple[str, int, int]] = []
    total = 0
    for number in loop:
        block = graph.blocks[number]
        total += sum(step.effects.matrix for step in block.steps)
        if number in signals and block.last.effects.signals == "workgroup":
            marks.append(("signal", block.last.instruction.address, total))
        if block.last.effects.awaits == "workgroup":
            marks.append(("wait", 0, total))
    for index, (kind, address, seen) in enumerate(marks):
        if kind == "signal":
            before = seen - (marks[index - 1][2] if index else 0)
            later = [count for _, _, count in marks[index + 1 : index + 3]]
            if later:
                yield address, before, later[0] - seen, (later[1] if later[1:] else total) - later[0]
            else:
                yield address, before, total - seen + (marks[0][2] if index else 0), 0


def measures_of(analysis: KernelAnalysis, counts: Mapping[str, str], barriers: list[Placement]) -> dict[str, int]:
    measures = {name: getattr(analysis.kernel, name) for name in RESOURCES}
    if analysis.unknowns and any(each.undecoded for each in analysis.instructions):
        return measures  # What follows an undecoded word is misread, so nothing can be counted.
    steps = {step.instruction.address: step.effects for _, step in analysis.graph.steps()}
    measures |= {
        "instructions": len(analysis.instructions),
        "matrix_instructions": sum(effects.matrix for effects in steps.values()),
        "barriers": sum(bool(effects.signals) for effects in steps.values()),
        "exposed_barriers": sum(not each.between and not each.after for each in barriers),
    }
    for each in barriers:
        for side in ("before", "between", "after"):
            measures[f"loop{each.loop}_barrier{each.barrier}_{side}"] = getattr(each, side)
    for name, pattern in counts.items():
        search = UserPattern(pattern).search
        texts = Counter(each.text for each in analysis.instructions)
        measures[name] = sum(count for text, count in texts.items() if search(text))
    return measures
