"""Whole reductions, with real compilers and the real llvm-reduce. The kernels are small, to keep these quick."""

import subprocess
from pathlib import Path

import pytest

from regress.engine.events import Listener
from regress.engine.policy import StopReason
from regress.errors import ExitCode, InputError
from regress.reduce import llvm_reduce
from regress.reduce.driver import ReduceOptions, reduce
from regress.reduce.original import NothingToReduceError
from regress.reports import markdown
from regress.reports.reduce import bug_report, reduce_report
from regress.suite.loading import load_cases
from tests.conftest import ROOT

UNSELECTABLE = """
target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %x) {
  %a = add i32 %x, 3
  %b = mul i32 %a, %x
  store i32 %b, ptr addrspace(1) %out
  call void @llvm.amdgcn.s.wait.asynccnt(i16 0)
  ret void
}
"""


@pytest.fixture
def only_passes(monkeypatch):
    def limit(*names):
        monkeypatch.setattr(llvm_reduce.Reducer, "delta_passes", lambda self, keep_arguments: list(names))

    return limit


def shipped(suite, select):
    return load_cases([ROOT / "suites" / f"{suite}.toml"], select)


def passes_lit_test(test, toolchain, arch):
    flags = ["--target=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-nogpulib", "-O3", "-Xclang", "-disable-llvm-passes"]
    code = subprocess.run([toolchain.compiler, *flags, "-S", test, "-o", "-"], capture_output=True, check=True).stdout
    return subprocess.run([toolchain.filecheck, test], input=code, capture_output=True).returncode == 0


def test_a_compiler_crash_shrinks_to_its_cause(regress, tmp_path):
    (tmp_path / "k.ll").write_text(UNSELECTABLE)
    suite = 'arch = "gfx942"\nkernels.k.source = "k.ll"\ncases = [{ name = "k", kernel = "k", check = {} }]'
    (tmp_path / "crash.toml").write_text(suite)
    done = regress("reduce", "crash.toml", "--toolchain", "llvm@22", "--out", "bug", "--json")
    assert done.code == 0, done.err
    assert (done.json["original_instructions"], done.json["instructions"]) == (5, 2)
    assert "s.wait.asynccnt" in (tmp_path / "bug/reduced.ll").read_text()
    assert "Cannot select" in (tmp_path / "bug/report.md").read_text()
    assert "Instruction Selection" in done.json["pass"]
    assert (tmp_path / "bug/test.ll").read_text().startswith("; RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx942")
    assert not (tmp_path / "history.db").exists()


def test_an_optimiser_crash_in_ir_too_new_for_llvm_reduce_leaves_a_stack_dump_and_no_litter(regress, tmp_path):
    # LLVM 22 cannot read this spelling of a float.
    kernel = "define amdgpu_kernel void @k(ptr %out) {\n  store float 1.000000e-01, ptr %out\n  ret void\n}\n"
    (tmp_path / "k.ll").write_text(kernel)
    suite = 'kernels.k = { source = "k.ll", optimize = true }\ncases = [{ name = "k", kernel = "k", check = {} }]'
    (tmp_path / "crash.toml").write_text(suite)
    crashing = 'toolchains.crashing = { path = "llvm@23", flags = ["-mllvm", "-opt-pipeline-trigger-crash"] }'
    (tmp_path / "regress.toml").write_text(crashing)
    (tmp_path / "temporary").mkdir()
    arguments = "crash.toml", "--toolchain", "crashing", "--out", "bug", "--budget", "0.001s"
    done = regress("reduce", *arguments, env={"TMPDIR": str(tmp_path / "temporary")})
    assert done.code == 0, done.err
    assert "the fault needs the optimiser" in done.out
    report = (tmp_path / "bug/report.md").read_text()
    assert "store float 0x3FB99999A0000000" in report
    assert "llvm::ModuleToFunctionPassAdaptor::run" in report
    assert 'on module "reduced.ll"' in report
    assert "PLEASE" not in report
    assert [*(tmp_path / "temporary").iterdir()] == []


def test_the_sunk_mfma_gets_its_pass_and_a_lit_test_that_tells_22_from_23(llvm, tmp_path, only_passes):
    only_passes("special-globals")
    cases = shipped("mfma-convergence", "mfma_16x16x128")
    summary = reduce(cases, ReduceOptions(llvm(22), llvm(23), tmp_path), Listener())
    assert (summary.confirmed, summary.blamed.name) == (True, "machine-sink")
    assert "llvm.compiler.used" not in summary.ir
    assert [passes_lit_test(tmp_path / "test.ll", llvm(version), "gfx950") for version in (22, 23)] == [False, True]


def test_a_dropped_wait_is_reported_with_its_pass_though_the_budget_ran_out(llvm, tmp_path):
    options = ReduceOptions(llvm(23), None, tmp_path, budget=0.001, seed=1)
    summary = reduce(shipped("loop-carried-fence", "drain=0"), options, Listener())
    assert (summary.stopped, summary.confirmed) == (StopReason.BUDGET, True)
    text = markdown.render(bug_report(summary))
    assert text.startswith("## [AMDGPU] si-insert-waitcnts: missing s_wait_dscnt 0 before s_barrier_signal (gfx1250)")
    assert "the IR asks for that wait" in text
    assert "not on a GPU" in text
    # LLVM 21 keeps the wait, and had no part in making the test.
    assert [passes_lit_test(tmp_path / "test.ll", llvm(version), "gfx1250") for version in (23, 21)] == [False, True]


def test_ctrl_c_keeps_the_smaller_launch_of_a_whole_program(llvm, tmp_path, monkeypatch):
    def interrupt(self, keep_arguments):
        yield from ()
        raise KeyboardInterrupt

    monkeypatch.setattr(llvm_reduce.Reducer, "delta_passes", interrupt)
    monkeypatch.setattr("regress.reduce.original.PROGRAM_RUNS", 6)
    cases = load_cases([ROOT / "examples/repro.hip"])
    summary = reduce(cases, ReduceOptions(llvm(22), None, tmp_path, seed=1), Listener())
    assert reduce_report(summary).exit_code is ExitCode.INTERRUPTED
    assert summary.confirmed
    assert "global_load_async_to_lds_b128 overtakes another wave's earlier ds_load_b128" in summary.fault.summary
    [case] = load_cases([tmp_path / "suite.toml"])
    assert (case.body.grid, case.races) == ((1, 1, 1), True)
    assert Path(case.body.args[0].file).parent == tmp_path / "data"


def test_a_case_that_passes_or_a_baseline_that_fails_leaves_nothing(llvm, tmp_path):
    cases, out = shipped("mfma-convergence", "mfma_16x16x128"), tmp_path / "bug"
    with pytest.raises(NothingToReduceError, match="with llvm@23, it passes"):
        reduce(cases, ReduceOptions(llvm(23), None, out), Listener())
    with pytest.raises(NothingToReduceError, match="the baseline is not clean"):
        reduce(cases, ReduceOptions(llvm(22), llvm(22), out), Listener())
    assert not out.exists()


def test_a_crash_of_the_front_end_is_sent_to_a_source_reducer(llvm, tmp_path):
    (tmp_path / "k.hip").write_text("#pragma clang __debug crash")
    (tmp_path / "s.toml").write_text('kernels.k.source = "k.hip"\ncases = [{ name = "k", kernel = "k", check = {} }]')
    with pytest.raises(NothingToReduceError, match="reduce the source with C-Vise"):
        reduce(load_cases([tmp_path / "s.toml"]), ReduceOptions(llvm(22), None, tmp_path / "bug"), Listener())


def test_a_suite_of_the_users_own_is_not_overwritten(llvm, tmp_path):
    (tmp_path / "suite.toml").write_text("# mine")
    with pytest.raises(InputError, match=r"it has a suite\.toml of yours"):
        reduce([], ReduceOptions(llvm(22), None, tmp_path), Listener())
    assert (tmp_path / "suite.toml").read_text() == "# mine"
