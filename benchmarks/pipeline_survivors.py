"""Says why the pipeline rules do not flag a mutant. `pipeline_mutation.py` counts these reasons."""

import re

from tests.isa.pipeline import mutation

# A kind of mutant, instructions that may have done its wait's work, and the reason if it is flagged without them.
COVERS = (
    ("s_wait_xcnt", r"s_(c?branch|swap_pc|set_pc|barrier|[gs]etreg|set_vgpr_msb)", "a branch or the like drains xcnt"),
    ("s_wait_xcnt|vm_vsrc", r"s_wait_(load|store|ds|km|async)cnt", "a wait for its data has completed the access"),
    ("v_nop", "s_wait_alu", "a wait on va_vdst has completed the WMMA"),
)
UNEXPLAINED = "other"


def reason(analysis, survivor, known):
    """`known` are the hazards of the kernel itself."""
    for kinds, pattern, text in COVERS:
        if re.match(kinds, survivor.kind):
            without = mutation.ignoring(analysis, pattern)
            if mutation.is_flagged(without, survivor, mutation.pipeline_hazards(without)):
                return text
    removal = next(each for each in mutation.mutations(analysis.graph) if each.point == survivor.point and each.kind.split()[0] == survivor.kind.split()[0])
    if removal != survivor and mutation.is_flagged(analysis, removal, known):
        return "the wait is needed, but a weaker one is enough"
    return _from_neighbours(analysis, survivor, known)


def _from_neighbours(analysis, survivor, known):
    number, position = survivor.point
    steps = analysis.graph.blocks[number].steps
    working = [step for step in steps[position + 1 :] if not re.match("s_(wait|clause|delay|nop)", step.instruction.opcode)]
    if not working:
        return UNEXPLAINED
    after = working[0]
    if any(hazard.at is after.instruction for hazard in known):
        return "the compiler's own code has a finding there already"
    return UNEXPLAINED
