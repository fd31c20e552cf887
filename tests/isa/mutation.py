"""Removes or weakens each wait of a kernel in turn, and asks both the static rules and the simulator about it."""

from pathlib import Path
from typing import NamedTuple

from regress.cache import read_blob
from regress.isa.checks.checking import check_kernel
from regress.isa.code_object import open_elf, read_code_object
from regress.isa.counters import Counter, waits_of
from regress.isa.disassembly import disassemble, parse_listing
from regress.isa.flow.control_flow import Program
from regress.isa.rules.builtin import builtin_rules
from regress.model import HITS, Launch
from regress.runners.sim.attempt import attempt
from regress.suite.data import make_workload
from regress.suite.loading import load_cases
from regress.toolchains.artifacts import build_artifact
from tests.sim.harness import ListedProgram

SUITES = Path(__file__).parent.parent.parent / "suites"
NOP = 0xBF800000


class Mutant(NamedTuple):
    change: str
    flagged: bool
    wrong: bool | None  # None: it was not simulated.


def right_launches(select=None):
    """The shipped launches that are meant to pass, one for each distinct kernel."""
    cases = load_cases(sorted(set(SUITES.glob("*.toml")) - {SUITES / "regress.toml"}), select)
    launches = [case for case in cases if isinstance(case.body, Launch) and not case.xfail]
    return list({(case.body.kernel, case.body.entry): case for case in launches}.values())


def changes(listing):
    for wait in parse_listing(listing):
        if counts := waits_of(wait):
            yield f"{wait.text} at {wait.address:#x} removed", wait.address, NOP
        for counter in counts:
            one = 0x100 if len(counts) == 2 and counter is not Counter.DS else 1
            yield f"{wait.text} at {wait.address:#x} with one more on {counter}", wait.address, wait.words[0] + one


def findings(data, listing, entry):
    code = read_code_object(data, "mutant")
    report = check_kernel(Program(code, parse_listing(listing)), code.kernel(entry), builtin_rules())
    assert not report.unknowns
    return {(finding.rule, finding.address, finding.message) for finding in report.findings}


def mutants(case, toolchain, seeds, simulate_flagged):
    original = read_blob(build_artifact(case.body.kernel, case.arch, toolchain).digest)
    listing = disassemble(original, case.arch, toolchain.objdump)
    workload = make_workload(case, read_code_object(original, case.id))
    known = findings(original, listing, case.body.entry)
    for change, address, word in changes(listing):
        [offset] = open_elf(original).address_offsets(address, size=4)
        data = original[:offset] + word.to_bytes(4, "little") + original[offset + 4 :]
        mutated = disassemble(data, case.arch, toolchain.objdump)
        flagged = bool(findings(data, mutated, case.body.entry) - known)
        wrong = None
        if simulate_flagged or not flagged:
            program = ListedProgram(read_code_object(data, "mutant"), mutated)
            wrong = any(attempt(program, workload, seed, 60).outcome in HITS for seed in range(seeds))
        yield Mutant(change, flagged, wrong)
