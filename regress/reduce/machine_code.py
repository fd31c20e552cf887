"""Finds where the fault lies in the reduced kernel's machine code."""

import re
from itertools import groupby
from typing import NamedTuple

from regress.cache import read_blob
from regress.isa.diff import listing_diff
from regress.isa.disassembly import Instruction, disassemble, parse_listing
from regress.isa.findings import Finding
from regress.model import Case, Result, Toolchain
from regress.reduce.faults import Fault, addresses_of, fault_of_race, races_in
from regress.reduce.observing import Observer

_MARKED_LINE = re.compile(r"^[>*] (0x[0-9a-f]+) ", re.MULTILINE)


class FaultSite(NamedTuple):
    instructions: list[Instruction]
    involved: list[int]  # The addresses of the instructions that take part.
    finding: Finding | None  # For a race, the static finding on the same instructions, if there is one.
    explanation: str

    @property
    def missing(self) -> str:
        """As in "s_wait_dscnt 0x0 before s_barrier_signal". Empty if no one instruction is known to be missing."""
        if not (self.finding and self.finding.fixes):
            return ""
        fix = self.finding.fixes[0]
        following = next(each for each in self.instructions if each.address >= fix.address + fix.replaces)
        return f"{fix.instruction} before {following.opcode}"

    def listing(self) -> str:
        """The kernel's code. `>` marks the instructions that take part, and `+` a missing one."""
        fixes = {fix.address: fix for fix in self.finding.fixes} if self.finding else {}
        lines = []
        has_several_functions = len({each.function for each in self.instructions}) > 1
        for previous, each in zip([None, *self.instructions], self.instructions, strict=False):
            if has_several_functions and (previous is None or previous.function != each.function):
                lines.append(f"{each.function}:")
            if fix := fixes.get(each.address):
                lines.append(f"+{'':9}{fix.instruction}  ; {'in place of the next' if fix.replaces else 'missing'}")
            text = each.text if each.target is None else f"{each.text.rpartition(' ')[0]} {each.target:#x}"
            lines.append(f"{'>' if each.address in self.involved else ' '} {each.address:#06x}  {text}")
        return "\n".join(lines)


def fault_site(observer: Observer, case: Case, toolchain: Toolchain, fault: Fault, hit: Result) -> FaultSite:
    instructions = _without_padding(parse_listing(_listing(observer, case, toolchain)))
    findings = observer.findings(case, toolchain)
    if fault.kind == "race":
        race = next(each for each in races_in(hit) if fault_of_race(each) == fault)
        involved = addresses_of(race)
        related = [each for each in findings if {*_addresses(each)} & {*involved}]
        # Reads and writes that are pending at one barrier are two findings. The stricter wait closes both.
        if finding := min(
            related, key=lambda each: (not each.fixes, [fix.instruction for fix in each.fixes]), default=None
        ):
            return FaultSite(instructions, [*involved, *_addresses(finding)[:1]], finding, race.text)
        return FaultSite(instructions, involved, None, race.text)
    if finding := next((each for each in findings if fault.signature.startswith(f"{each.key} ")), None):
        return FaultSite(instructions, _addresses(finding), finding, finding.message)
    return FaultSite(
        instructions, [int(each, 16) for each in re.findall(r"` at (0x\w+)", hit.message)], None, hit.message
    )


def code_difference(observer: Observer, case: Case, good: Toolchain, bad: Toolchain) -> str:
    """A unified diff from the good compiler's machine code to the bad one's."""
    before, after = (_listing(observer, case, each) for each in (good, bad))
    return listing_diff(before, after, names=("good", "bad"))


def _listing(observer: Observer, case: Case, toolchain: Toolchain) -> str:
    code = read_blob(observer.build(case, toolchain).request.blobs["artifact"])
    return disassemble(code, case.arch, str(toolchain.objdump))


def _without_padding(instructions: list[Instruction]) -> list[Instruction]:
    kept: list[Instruction] = []
    for _, function in groupby(instructions, key=lambda each: each.function):
        kept += function
        while kept and kept[-1].is_padding:
            kept.pop()
    return kept


def _addresses(finding: Finding) -> list[int]:
    """The finding's own instruction, and then the others that it involves."""
    own = [] if finding.address is None else [finding.address]
    return list(dict.fromkeys([*own, *(int(each, 16) for each in _MARKED_LINE.findall(finding.context))]))
