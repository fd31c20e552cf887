"""The rules against clang's own code. `benchmarks/pipeline_mutation.py` does the same on a larger corpus."""

import random

import pytest

from regress.isa.checks.analysis import KernelAnalysis
from tests.isa.assembly import program_of
from tests.isa.pipeline.mutation import (
    EXPERT_MODE,
    MATRIX_KERNELS,
    compiler_bug,
    is_flagged,
    mutations,
    pipeline_hazards,
)


@pytest.mark.parametrize(
    ("arch", "version", "flags"), [("gfx1250", 23, EXPERT_MODE), ("gfx1250", 22, ()), ("gfx950", 23, ())]
)
def test_clangs_code_is_clean_and_needs_its_spacers(arch, version, flags, compile_kernel, llvm):
    data = compile_kernel(MATRIX_KERNELS, "-O2", *flags, arch=arch, version=version)
    program = program_of(data, llvm(version).objdump)
    chance, flagged = random.Random(0), []
    for kernel in program.code.kernels:
        analysis = KernelAnalysis(program, kernel)
        hazards = pipeline_hazards(analysis)
        assert [hazard.message for hazard in hazards if not compiler_bug(analysis, hazard, version)] == []
        nops = [each for each in mutations(analysis.graph) if "_nop" in each.kind]
        flagged += [is_flagged(analysis, each, hazards) for each in chance.sample(nops, min(len(nops), 2))]
    assert len(flagged) > 15
    assert sum(flagged) >= 0.8 * len(flagged)
