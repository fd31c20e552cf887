"""A wrong result is kept apart from what a correct compiler may do, and its report shows what a reader needs."""

import re

import numpy as np
import pytest

from regress.engine.events import Listener
from regress.model import Outcome, Result
from regress.reduce.driver import ReduceOptions, reduce
from regress.reduce.faults import Fault
from regress.reduce.ir_text import without_fast_math
from regress.reduce.machine_code import code_difference, fault_site
from regress.reduce.observing import Observer
from regress.reduce.original import NothingToReduceError, Survey
from regress.reports import markdown
from regress.reports.reduce import bug_report
from regress.suite.loading import load_cases
from regress.toolchains.resolve import resolve_toolchain, with_flags
from tests.conftest import ROOT
from tests.reduce.test_interestingness import start_of

# At -O3 the product and the sum become one FMA, which rounds once. At -O0 they do not.
ROUNDING = """
extern "C" __global__ void k(const float* in, float* out) {
  const float product = in[threadIdx.x] * in[threadIdx.x];
  out[threadIdx.x] = product + 0.1f;
}
"""
# Told that `nonzero` does not return, the optimiser drops the branch that calls it.
MISCOMPILED = """
extern "C" __device__ __attribute__((noinline)) void nonzero(float* out, float value) { *out = value * value + 1; }
extern "C" __global__ void k(const float* in, float* out) {
  if (in[threadIdx.x] != 0) nonzero(out + threadIdx.x, in[threadIdx.x]);
}
"""
ROUNDING_THEN_MISCOMPILED = """
__global__ void rounds(const float* in, float* out) {
  const float product = in[threadIdx.x] * in[threadIdx.x];
  out[threadIdx.x] = product + 0.1f;
}
int main() {
  float values[32], *in, *out;
  for (int n = 0; n < 32; ++n) values[n] = 1.f / (n + 3);
  (void)hipMalloc(&in, sizeof values);
  (void)hipMalloc(&out, sizeof values);
  (void)hipMemcpy(in, values, sizeof values, hipMemcpyHostToDevice);
  rounds<<<1, 32>>>(in, out);
  k<<<1, 32>>>(in, out);
  (void)hipMemcpy(values, out, sizeof values, hipMemcpyDeviceToHost);
  return values[0] < 1;
}
"""
SUITE = """
kernels.k.source = "k.hip"
[[cases]]
name = "k"
kernel = "k"
grid = 1
block = 32
args = [{ name = "in", file = "in.npy" }, { name = "out", dtype = "float32", shape = [32], output = true }]
"""


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    for name in ("original.SURVEY_RUNS", "original.PROGRAM_RUNS", "driver.SURVEY_RUNS"):
        monkeypatch.setattr(f"regress.reduce.{name}", 2)


@pytest.fixture
def miscompiling(llvm):
    return with_flags(llvm(22), ["-mllvm", "-force-attribute=nonzero:noreturn"], "miscompiling")


def cases_of(source, folder):
    (folder / "k.hip").write_text(source)
    (folder / "suite.toml").write_text(SUITE)
    np.save(folder / "in.npy", 1 / np.arange(3, 35, dtype=np.float32))
    return load_cases([folder / "suite.toml"])


def test_a_permitted_rounding_is_not_reported_as_a_bug(llvm, tmp_path):
    with pytest.raises(NothingToReduceError, match="only where the compiler may choose how to round"):
        reduce(cases_of(ROUNDING, tmp_path), ReduceOptions(llvm(22), None, tmp_path / "bug"), Listener())


def test_a_programs_launch_that_only_rounds_differently_is_passed_over(miscompiling, tmp_path):
    (tmp_path / "main.hip").write_text(MISCOMPILED + ROUNDING_THEN_MISCOMPILED)
    survey = Survey(Observer(1), miscompiling, None, tmp_path, Listener())
    assert survey.first_failing(load_cases([tmp_path / "main.hip"])).case.body.entry == "k"


def test_a_candidate_may_not_race_between_lanes_or_round_as_it_likes(miscompiling, llvm, tmp_path):
    start = start_of(cases_of(MISCOMPILED, tmp_path), miscompiling, llvm(22), tmp_path)
    first = start.candidate
    assert first.body.kernel.optimize
    assert re.search(r"= fmul float", first.ir)
    one_address = re.sub(r"(%add\.ptr = getelementptr .*, i64) %[\w.]+", r"\1 0", first.ir)
    assert "store different values to one address" in start.test.objection(first._replace(ir=one_address))


def test_the_report_has_the_inputs_and_does_not_blame_a_compiler_for_the_same_code(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "suites")  # Its regress.toml has two toolchains that add up a WMMA in different orders.
    options = ReduceOptions(resolve_toolchain("one-by-one"), resolve_toolchain("products-first"), tmp_path, 0.001)
    summary = reduce(load_cases(["wmma-accumulation.toml"], "cancelling and f32"), options, Listener())
    text = markdown.render(bug_report(summary))
    assert "the compiler is not at fault" in text
    assert "with an arrow" not in text
    printed = re.search(r"^c = ([^`=]*)", text, re.MULTILINE)[1]
    assert np.array_equal(np.array(printed.split(","), np.float32), np.load(tmp_path / "data/c.npy"))


def test_the_code_is_listed_by_function_and_compared_with_the_baselines(miscompiling, llvm, tmp_path):
    [case], observer = cases_of(MISCOMPILED, tmp_path), Observer(1)
    assert "\n-\ts_swap_pc_i64" in code_difference(observer, case, llvm(22), miscompiling)
    listing = fault_site(observer, case, llvm(22), Fault("wrong result", "", ""), Result(Outcome.FAIL)).listing()
    assert listing.startswith("nonzero:\n")
    assert re.search(r"s_set_pc_i64 .*\nk:\n", listing)


def test_fast_math_is_removed_and_each_intrinsic_stays_declared_once():
    declarations = "declare float @llvm.fma.f32(float, float, float)\n"
    loose = "  %b = call reassoc nsz float @llvm.fmuladd.f32(float %contract, float %fast, float 1.0)\n"
    strict = "  %b = call float @llvm.fma.f32(float %contract, float %fast, float 1.0)\n"
    assert without_fast_math(loose + declarations + declarations.replace("fma", "fmuladd")) == strict + declarations
