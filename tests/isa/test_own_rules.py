"""The rule in the manual, and what a rule can report beside hazards."""

import re
from pathlib import Path

from regress.isa.checks.checking import check_kernel
from regress.isa.rules.base import NotChecked, Note, Rule, Unknown
from regress.model import Waiver
from tests.isa.assembly import MEMORY_RULES, kernel_source, program_of, reports_of

MANUAL = Path(__file__).parents[2] / "docs" / "static-checks.md"
STORE, BARRIER = "global_store_b32 v0, v0, s[0:1];", "s_barrier_signal -1; s_barrier_wait -1;"


def test_the_rule_in_the_manual_works(compile_kernel, llvm):
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], names)
    data = compile_kernel(kernel_source(f"{STORE} {BARRIER} s_wait_storecnt 0; {BARRIER}"), suffix=".s")
    [[finding]] = [report.findings for report in reports_of(data, llvm(22).objdump, [names["StoreAtBarrier"]()])]
    assert (finding.certainty, finding.path) == ("certain", (finding.address - 12, finding.address))
    assert finding.cure.startswith(f"Insert `s_wait_storecnt 0` before {finding.address:#x}. Our kernels")


class Undecided(Rule):
    name = summary = cure = "undecided"

    def applies_to(self, instruction_set):
        return instruction_set == "gfx1250"

    def check(self, analysis):
        return [Unknown("it is dark"), NotChecked("ghosts"), Note("Mind the step."), Note("Mind the step.")]


def test_a_rule_can_leave_a_kernel_unknown_on_the_targets_that_it_applies_to(compile_kernel, llvm):
    [applied], [skipped] = (
        reports_of(compile_kernel(kernel_source("", arch), arch=arch, suffix=".s"), llvm(22).objdump, [Undecided()])
        for arch in ("gfx1250", "gfx942")
    )
    assert (applied.status, applied.checked, applied.not_checked) == ("unknown", ["undecided"], ["ghosts"])
    assert applied.notes == ["Mind the step."]
    assert (skipped.status, skipped.checked) == ("clean", [])


def test_the_waiver_of_a_doubts_key_does_not_hide_a_certain_finding(compile_kernel, llvm):
    def status(address, waivers=()):
        body = f"s_load_b32 s2, s[0:1], 0; s_wait_kmcnt 0; ds_load_b32 v1, v0; {BARRIER} {address}; ds_store_b32 v2, v0"
        program = program_of(compile_kernel(kernel_source(body), suffix=".s"), llvm(22).objdump)
        report = check_kernel(program, program.code.kernel(None), MEMORY_RULES, waivers)
        return report.status, report.findings[0]

    _, doubt = status("v_add_nc_u32 v2, s2, v0")
    waivers = [Waiver(doubt.rule, "checked by hand", match=doubt.key)]
    assert status("v_add_nc_u32 v2, s2, v0", waivers)[0] == "clean"
    assert status("v_mov_b32 v2, v0", waivers)[0] == "hazard"
