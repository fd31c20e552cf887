"""An MFMA or WMMA takes its operands from every lane, so it must not run where only some are active."""

from collections import defaultdict
from collections.abc import Iterator

from regress.isa.checks.analysis import KernelAnalysis
from regress.isa.flow.graph import Point
from regress.isa.rules.base import Hazard, Rule, mention


class MatrixUnderNarrowedExec(Rule):
    name = "matrix-under-narrowed-exec"
    summary = "a matrix instruction can execute under a narrowed EXEC"
    cure = (
        "If the source has it outside the branch, the compiler sank it: `regress bisect passes` names the pass. "
        "If whole waves take the branch, test __builtin_amdgcn_readfirstlane() of the condition, or waive the finding."
    )

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        graph, masks = analysis.graph, analysis.masks
        groups: dict[tuple[int, str], list[Point]] = defaultdict(list)
        for point, (instruction, effects) in graph.steps():
            if effects.matrix and masks.narrowed(point):
                groups[point[0], instruction.opcode].append(point)
        if groups:
            yield from _hazards(analysis, list(groups.values()))


def _hazards(analysis: KernelAnalysis, groups: list[list[Point]]) -> Iterator[Hazard]:
    from regress.isa.addresses.footprints import proves_partial_wave  # NumPy, which a clean kernel does without.

    copies = analysis.joined_paths.copies
    moments = {(copy.block, position): moment for copy in copies for position, moment in copy.moments.items()}
    for points in groups:
        if not (points := [point for point in points if point in moments]):
            continue  # No wave gets there.
        partial = [point for point in points if proves_partial_wave(moments[point], analysis.kernel)]
        first = (partial or points)[0]
        instruction = analysis.graph[first].instruction
        narrower = analysis.masks.narrower(first)
        assert narrower is not None
        message = (
            f"{instruction.opcode}{f' (and {len(points) - 1} more in its block)' if points[1:] else ''} "
            f"{'executes with some lanes off' if partial else 'can execute with some lanes off'}, "
            f"after {mention(narrower)}"
        )
        doubt = "" if partial else "whole waves may take the branch"
        yield Hazard(instruction, message, bool(partial), (narrower,), instruction.opcode, doubt=doubt, cause="EXEC")
