"""Says why the pipeline rules do not flag a mutant. `pipeline_mutation.py` counts these reasons."""

import re

from tests.isa.pipeline import mutation

_BRANCHES = r"s_(c?branch|swap_pc|set_pc|barrier|[gs]etreg|set_vgpr_msb)"
_DATA_WAITS = r"s_wait_(load|store|ds|km|async)cnt"
_COMPLETED = "a wait for its data has completed the access"
# A kind of mutant, the instructions that may have done its wait's work, and the reason if it is flagged without them.
_COVERS = (
    ("s_wait_xcnt", _BRANCHES, "a branch or the like has drained xcnt"),
    ("s_wait_xcnt", f"{_BRANCHES}|{_DATA_WAITS}", _COMPLETED),
    ("vm_vsrc", _DATA_WAITS, _COMPLETED),
    ("v_nop", "s_wait_alu", "a wait on va_vdst has completed the WMMA"),
    ("s_nop", r"s_(?!nop)", "a scalar instruction has replaced the VALU's result"),
)
_NO_WORK = re.compile("s_(wait|clause|delay|nop)")
UNEXPLAINED = "none of these"


def reason(analysis, survivor, known):
    """`known` are the hazards of the kernel itself."""
    wait = survivor.kind.split()[0]
    removal = next(
        each for each in mutation.mutations(analysis.graph) if each[:2] == (f"{wait} removed", survivor.point)
    )
    if removal != survivor and mutation.is_flagged(analysis, removal, known):
        return "the wait is needed, but a weaker one is enough"
    for kinds, pattern, text in _COVERS:
        if re.match(kinds, wait):
            without = mutation.ignoring(analysis, pattern)
            if mutation.is_flagged(without, removal, mutation.pipeline_hazards(without)):
                return text
    return _from_neighbours(analysis.graph, wait, survivor.point, known)


def _from_neighbours(graph, wait, point, known):
    steps = graph.blocks[point[0]].steps
    before = next((step for step in reversed(steps[: point[1]]) if not _NO_WORK.match(step.instruction.opcode)), None)
    after = next((step for step in steps[point[1] :][1:] if not _NO_WORK.match(step.instruction.opcode)), None)
    name = after.instruction.opcode if after else ""
    if after and any(hazard.at is after.instruction for hazard in known):
        return "the compiler's own code has a finding there already"
    if wait == "va_vdst" and not (after and after.effects.slots):
        return "no memory instruction follows: it is for inline assembly or a change of mode"
    if wait == "s_nop" and name.startswith("v_") and before and before.effects.writes & after.effects.reads:
        if re.match("v_(pk_|fma_mix)", before.instruction.opcode):
            return "LLVM takes a packed result for a write to half a register"
        return "it separates two ordinary VALU instructions, as LLVM does after inline assembly"
    if wait == "s_nop" and after and after.effects.slots and before and before.effects.slots:
        return "it ends a clause in which a load overwrites a store's source, which only code for xnack+ is held to"
    return UNEXPLAINED
