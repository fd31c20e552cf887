"""Candidates that drift away from the fault are refused."""

import re

import pytest

from regress.engine.events import Listener
from regress.reduce.first_candidate import first_candidate
from regress.reduce.ir_text import instruction_count, undefined_values
from regress.reduce.llvm_reduce import find_reducers
from regress.reduce.observing import Observer
from regress.reduce.original import Survey
from regress.suite.loading import load_cases
from regress.toolchains.resolve import resolve_toolchain
from tests.conftest import ROOT

RELEASE = '  fence syncscope("workgroup") release\n'
ACQUIRE = '  fence syncscope("workgroup") acquire\n'
BARRIER = "  tail call void @llvm.amdgcn.s.barrier()\n"


def start_of(cases, toolchain, baseline, scratch):
    observer = Observer(1)
    original = Survey(observer, toolchain, baseline, scratch, Listener()).first_failing(cases)
    return first_candidate(observer, original, toolchain, baseline, find_reducers([toolchain]), scratch)


@pytest.fixture(scope="module")
def fence_bug(llvm, tmp_path_factory):
    cases = load_cases([ROOT / "suites/loop-carried-fence.toml"], "drain=0")
    return start_of(cases, llvm(22), None, tmp_path_factory.mktemp("fence"))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (RELEASE, "", "a barrier has lost a fence or a wait"),
        (RELEASE + BARRIER + ACQUIRE, "", "with llvm@22"),
        ("ptr addrspace(3) @_ZZ5relayE7buffers", "ptr addrspace(3) null", "it has more null pointers"),
        (", 65535", ", poison", "it has more undefined values"),
        (BARRIER, "  call void @llvm.amdgcn.s.wait.dscnt(i16 0)\n" + BARRIER, "it does not show the fault"),
    ],
)
def test_a_candidate_that_drifts_is_refused(fence_bug, old, new, reason):
    first = fence_bug.candidate
    assert reason in fence_bug.test.objection(first._replace(ir=first.ir.replace(old, new)))


def test_a_harmless_change_is_kept(fence_bug):
    first = fence_bug.candidate
    assert ", 65535" in first.ir
    assert fence_bug.test.objection(first._replace(ir=first.ir.replace(", 65535", ", 1"))) is None


def test_the_same_pair_of_instructions_may_not_race_for_another_reason(llvm, tmp_path):
    start = start_of(load_cases([ROOT / "suites/lds-drain.toml"], "pipeline and drain=0"), llvm(22), None, tmp_path)
    one_buffer = """@lds = addrspace(3) global <4 x i32> undef
define amdgpu_kernel void @pipeline(ptr addrspace(1) %tiles, ptr addrspace(1) %sums, i32 %count) {
entry:
  br label %loop
loop:
  %tile = phi i32 [ 0, %entry ], [ 1, %loop ]
  %held = phi <4 x i32> [ zeroinitializer, %entry ], [ %read, %loop ]
  %used = call <4 x i32> asm sideeffect "", "=v,0"(<4 x i32> %held)
  call void @llvm.amdgcn.global.load.async.to.lds.b128(ptr addrspace(1) %tiles, ptr addrspace(3) @lds, i32 0, i32 0)
  %read = load <4 x i32>, ptr addrspace(3) @lds
  call void @llvm.amdgcn.s.wait.asynccnt(i16 0)
  call void @llvm.amdgcn.s.barrier()
  %done = icmp eq i32 %tile, 1
  br i1 %done, label %end, label %loop
end:
  ret void
}
"""
    assert "another cause" in start.test.objection(start.candidate._replace(ir=one_buffer))


def test_a_wrong_result_is_judged_against_the_baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "suites")  # Its regress.toml has two toolchains that add up a WMMA in different orders.
    bad, good = resolve_toolchain("one-by-one"), resolve_toolchain("products-first")
    start = start_of(load_cases(["wmma-accumulation.toml"]), bad, good, tmp_path)
    first = start.candidate
    without_stores = first._replace(ir=re.sub(r"(?m)^  store .*\n", "", first.ir))
    assert start.test.objection(first) is None
    assert "does not show the fault" in start.test.objection(without_stores)


def test_instructions_and_undefined_values_are_counted_as_llvm_prints_them():
    ir = """@lds = addrspace(3) global i32 undef
define void @f(i32 %x) {
entry:
  %v = insertelement <2 x i32> poison, i32 %x, i64 0
  switch i32 %x, label %end [
    i32 0, label %end
  ]

end:
  %q = sdiv i32 %x, 0
  store i32 poison, ptr addrspace(3) @lds
  ret void
}
"""
    assert (instruction_count(ir), undefined_values(ir)) == (5, 2)
