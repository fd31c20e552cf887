"""The rules on what real compilers emit."""

from pathlib import Path

import pytest

from regress.isa.registers import VECTOR_REGISTERS
from regress.resources import shipped
from tests.isa.assembly import MEMORY_RULES, program_of, reports_of
from tests.isa.mutation import mutants, right_launches

SYNCHRONISED = Path(__file__).parent / "synchronised.hip"
LEVELS = ["-O0", "-O1", "-O2", "-O3"]


@pytest.mark.parametrize(
    ("arch", "version", "level"),
    [
        *(("gfx1250", 22, level) for level in LEVELS),
        *(("gfx1250", 23, level) for level in ("-O0", "-O3")),
        ("gfx950", 22, "-O0"),
        ("gfx950", 23, "-O3"),
        ("gfx942", 22, "-O2"),
        ("gfx1201", 22, "-O1"),
    ],
)
def test_kernels_with_syncthreads_are_clean(compile_kernel, llvm, arch, version, level):
    # The pipeline rules are left out, as they find faults of clang's own here: llvm#183573 and llvm#213394.
    data = compile_kernel(SYNCHRONISED, level, arch=arch, version=version)
    reports = reports_of(data, llvm(22).objdump, MEMORY_RULES)
    assert len(reports) == 6
    assert [(report.name, report.findings, report.unknowns) for report in reports if report.status != "clean"] == []


@pytest.mark.parametrize("version", [22, 23])
def test_the_racy_pipeline_is_flagged_at_its_source_line_and_its_twin_is_clean(compile_kernel, llvm, version):
    source = shipped("kernels") / "lds_pipeline.hip"
    [racy], [fixed] = (
        reports_of(compile_kernel(source, "-g", f"-DDRAIN={drain}", version=version), llvm(22).objdump)
        for drain in (0, 1)
    )
    [finding] = racy.findings
    assert (finding.rule, finding.certainty) == ("lds-read-at-barrier", "certain")
    assert "s_barrier" in source.read_text().splitlines()[int(finding.source.rpartition(":")[2]) - 1]
    assert fixed.status == "clean"


def test_a_fence_that_the_compiler_dropped_is_flagged_in_the_users_own_file(compile_kernel, llvm):
    [report] = reports_of(compile_kernel(shipped("kernels") / "loop_carried_fence.hip", "-g"), llvm(22).objdump)
    assert {finding.rule for finding in report.findings} == {"lds-read-at-barrier", "lds-write-at-barrier"}
    assert all("loop_carried_fence.hip:" in finding.source for finding in report.findings)


@pytest.mark.parametrize("version", [19, 22])
def test_a_kernel_with_preloaded_arguments_starts_after_its_header(compile_kernel, llvm, version):
    source = """
        __global__ void k(float* data) {
          float value;
          asm volatile("global_load_dword %0, %1, off" : "=v"(value) : "v"(data));
          data[1] = value;
        }"""
    data = compile_kernel(source, "-mllvm", "-amdgpu-kernarg-preload-count=2", arch="gfx942", version=version)
    [report] = reports_of(data, llvm(22).objdump, MEMORY_RULES)
    assert ([finding.rule for finding in report.findings], report.unknowns) == (["register-use-before-wait"], [])


def test_vgpr_banks_agree_with_the_disassembler(compile_kernel, llvm):
    source = """
        using Quad = float __attribute__((ext_vector_type(4)));
        __global__ __launch_bounds__(32) void k(Quad* data, int n) {
          __shared__ Quad shared[64];
          Quad held[150];
          _Pragma("unroll") for (int i = 0; i < 150; ++i) held[i] = data[i * 32 + threadIdx.x];
          for (int turn = 0; turn < n; ++turn)
            _Pragma("unroll") for (int i = 0; i < 150; ++i) {
              if (i % 30 == 0) shared[(turn + threadIdx.x) % 64] = held[i], held[i] += shared[turn % 64];
              held[i] = held[i] * held[(i + 77) % 150] + 1.5f;
            }
          _Pragma("unroll") for (int i = 0; i < 150; ++i) data[i * 32 + threadIdx.x] = held[i];
        }"""
    data = compile_kernel(source, version=23)  # Clang 22 also sets banks by writing MODE, which objdump overlooks.
    program = program_of(data, llvm(22).objdump)
    steps = [step for _, step in program.flow(program.code.kernel(None)).graph.steps()]
    assert max((step.effects.writes & VECTOR_REGISTERS).bit_length() for step in steps) > 512
    for instruction, effects in steps:
        for operand, registers in zip(instruction.operands, effects.operands, strict=True):
            assert operand.kind != "v" or registers.start == operand.index + operand.bank, instruction.text
    assert reports_of(data, llvm(22).objdump)[0].status == "clean"


@pytest.mark.parametrize("select", ["lds-drain", "mx-gemm and type=fp4", "loop-carried-fence"])
def test_no_mutant_that_the_simulator_shows_wrong_goes_unflagged(llvm, select):
    [case] = right_launches(select)
    results = list(mutants(case, llvm(22), seeds=8, simulate_flagged=False))
    assert [mutant.change for mutant in results if mutant.wrong] == []
    assert sum(mutant.flagged for mutant in results) >= 6
