"""Takes one spacer or wait out of a compiled kernel, or shortens it, and asks the pipeline rules about the result.

The mutants are made of decoded instructions, so no assembler runs. The benchmark uses this too.
"""

import copy
import re
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from regress.isa.effects import Effects
from regress.isa.flow.graph import Step
from regress.isa.pipeline.rules import pipeline_rules
from regress.isa.rules.base import Hazard

MATRIX_KERNELS = Path(__file__).with_name("matrix_kernels.hip")
EXPERT_MODE = ("-mllvm", "-amdgpu-expert-scheduling-mode")
RULES = pipeline_rules()
ALU_FIELDS = {"va_vdst": (12, 15), "vm_vsrc": (2, 7)}  # Shift and mask.
LLVM_CLAUSE_WINDOW = 5  # How far its hazard recogniser looks back in a function that uses no AGPR.


class Mutation(NamedTuple):
    kind: str
    point: tuple[int, int]
    word: int | None  # The instruction's new encoding. None removes it.


def pipeline_hazards(analysis):
    rules = [rule for rule in RULES if rule.applies_to(analysis.instruction_set)]
    return [found for rule in rules for found in rule.check(analysis) if isinstance(found, Hazard)]


def mutations(graph):
    for point, (instruction, _) in graph.steps():
        name, word = instruction.opcode, instruction.words[0]
        if name in ("s_nop", "v_nop", "s_wait_xcnt") and not _in_entry_prologue(graph, point):
            yield Mutation(f"{name} removed", point, None)
        if name == "s_nop" and word & 15:
            yield Mutation("s_nop shortened", point, word - 1)
        if name == "s_wait_xcnt":
            yield Mutation("s_wait_xcnt weakened", point, word + 1)
        for field, (shift, mask) in ALU_FIELDS.items():
            if name == "s_wait_alu" and re.search(field, instruction.text):
                yield Mutation(f"{field} removed", point, word | (mask << shift))
                if (word >> shift) & mask < mask - 1:
                    yield Mutation(f"{field} weakened", point, word + (1 << shift))


def _in_entry_prologue(graph, point):
    """Without that v_nop a kernel gets a note, and no finding."""
    earlier = (step.instruction.opcode for step in graph.blocks[0].steps[: point[1]])
    is_first = point[0] == 0 and all(name.startswith(("s_mov", "s_setreg", "global_")) for name in earlier)
    return is_first and graph[point].instruction.opcode == "v_nop"


def mutated(analysis, mutation):
    """Every copy of the instruction changes: a function has one for each call."""
    old = analysis.graph[mutation.point]
    new = []
    if mutation.word is not None:
        new = [old._replace(instruction=replace(old.instruction, encoding=f"{mutation.word:08X}"))]
    return _with_steps(analysis, lambda step: new if step.instruction is old.instruction else [step])


def ignoring(analysis, pattern):
    """The kernel in which instructions with those mnemonics do nothing. Its branches are still followed."""
    matches = re.compile(pattern).match
    return _with_steps(analysis, lambda step: [_stand_in(step) if matches(step.instruction.mnemonic) else step])


def _with_steps(analysis, replacements):
    changed = copy.copy(analysis)
    changed.graph = copy.copy(analysis.graph)
    changed.graph.blocks = [
        block._replace(steps=[new for step in block.steps for new in replacements(step)] or [_stand_in(block.last)])
        for block in analysis.graph.blocks
    ]
    return changed


def _stand_in(step):
    """A block cannot be empty. On gfx9 this counts as a wait state, so such a mutant is harder to flag."""
    return Step(replace(step.instruction, mnemonic="s_setprio", opcode="s_setprio"), Effects(0, 0, (), ()))


def is_flagged(analysis, mutation, known=()):
    """`known` are the hazards of the kernel itself."""
    before = {(hazard.at.address, hazard.message) for hazard in known}
    found = pipeline_hazards(mutated(analysis, mutation))
    return any((hazard.at.address, hazard.message) not in before for hazard in found)


def compiler_bug(analysis, hazard, version):
    """The fault of that release of clang that accounts for a hazard in its code, if one does."""
    subject = hazard.subject.removesuffix(":unproved")
    if subject == "valu-source":
        return "no wait before a load overwrites a VALU instruction's source (llvm#201619)"
    if version == 22 and subject.startswith("wmma") and hazard.at.dual:
        return "no v_nop between a WMMA and a VOPD instruction (llvm#183573)"
    if subject == "valu-result" and hazard.path[0].opcode.startswith("v_cvt_f64"):
        return "a conversion to f64 is counted as an instruction of the core pipeline (llvm#229900)"
    if subject == "memory-source" and "_store" in hazard.path[0].opcode and _has_between(analysis, hazard, "loadcnt"):
        return "a wait for loads is taken to cover the sources of stores (llvm#178711)"
    if subject == "transcendental-source" and (hazard.at.dual or "overwrites s" in hazard.message):
        return "only a VALU instruction's first VGPR result is compared with a transcendental one's sources"
    if subject == "transcendental-result" and any(each.opcode.startswith("s_set_pc") for each in hazard.path):
        return "a hazard is not followed from a function into its caller"
    if subject == "clause" and len(_between(analysis, hazard)) > LLVM_CLAUSE_WINDOW + 1:
        return "only the last five instructions of a clause are compared"
    if version == 23 and subject in ("vector-access", "scalar-load") and _has_between(analysis, hazard, "exec|cmpx"):
        return "a branch that stood for an s_wait_xcnt is removed later (llvm#213394)"
    return None


def _between(analysis, hazard):
    """In the listing, with both ends."""
    return [each for each in analysis.instructions if hazard.path[0].address <= each.address <= hazard.at.address]


def _has_between(analysis, hazard, pattern):
    return any(re.search(pattern, each.text) for each in _between(analysis, hazard))
