"""Runs a static case: rules, limits on measures and FileCheck patterns, over machine code and with no GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from regress.cache import read_blob, store_blob
from regress.errors import InputError, MachineError
from regress.isa.findings import Finding, StaticEvidence, unknown_key
from regress.model import Case, Outcome, Request, Result, StaticCheck, Toolchain, Turn
from regress.runners.base import Runner

if TYPE_CHECKING:
    from regress.isa.checks.checking import KernelReport
    from regress.isa.code_object import CodeObject, KernelCode
    from regress.isa.rules.base import Rule

MAX_DETAILED_FINDINGS = 5  # In a result's message. The evidence has them all.


class IsaRunner(Runner):
    name = "isa"

    def accepts(self, case: Case) -> bool:
        return isinstance(case.body, StaticCheck)

    def volunteers(self, case: Case, toolchain: Toolchain) -> bool:
        return True

    def prepare(self, request: Request) -> Request | Result:
        from regress.isa.checks.checking import launched_with
        from regress.isa.checks.expectations import check_names, filecheck_mismatch
        from regress.isa.disassembly import disassemble

        check, toolchain = _check_of(request), request.toolchain
        code, kernels = _kernels_of(request)
        for kernel in kernels:
            launched_with(kernel, check.block)
        check_names(check.counts, check.limits)
        if not _rules_of(check) and not check.limits and check.filecheck is None and not check.counts:
            raise InputError("check: with no rules, limits, counts or filecheck it checks nothing; add one")
        try:
            if check.filecheck is not None:
                filecheck_mismatch(toolchain.filecheck, check.filecheck, [], "")
            listing = disassemble(read_blob(request.blobs["artifact"]), code.arch, objdump_of(toolchain))
        except MachineError as error:
            return Result(Outcome.ERROR, message=str(error), machine_fault=True)
        return msgspec.structs.replace(request, blobs=request.blobs | {"listing": store_blob(listing.encode())})

    def run(self, request: Request, turn: Turn) -> list[Result]:
        from regress.isa.checks.checking import check_kernel
        from regress.isa.checks.expectations import broken_limits, filecheck_mismatch
        from regress.isa.diff import plain_lines
        from regress.isa.disassembly import parse_listing
        from regress.isa.flow.control_flow import Program

        check = _check_of(request)
        code, kernels = _kernels_of(request)
        listing = read_blob(request.blobs["listing"]).decode()
        program, rules = Program(code, parse_listing(listing)), _rules_of(check)
        reports = [check_kernel(program, kernel, rules, check.waive, check.counts, check.block) for kernel in kernels]
        findings = [finding for report in reports for finding in report.findings]
        findings += [finding for report in reports for finding in broken_limits(report, check.limits)]
        undecoded = any("instructions" not in report.measures for report in reports)
        if check.filecheck is not None and not undecoded:
            name = kernels[0].name if check.entry else ""
            lines = plain_lines(program.flow(kernels[0]).instructions if name else program.instructions)
            mismatch = filecheck_mismatch(request.toolchain.filecheck, check.filecheck, lines, name)
            findings += [mismatch] if mismatch else []
        return [_result(check, reports, findings)]


def _check_of(request: Request) -> StaticCheck:
    assert isinstance(request.case.body, StaticCheck)
    return request.case.body


def _kernels_of(request: Request) -> tuple[CodeObject, list[KernelCode]]:
    from regress.isa.code_object import read_code_object

    check = _check_of(request)
    code = read_code_object(read_blob(request.blobs["artifact"]), check.kernel.path)
    return code, list(code.kernels) if code.kernels and check.entry is None else [code.kernel(check.entry)]


def _rules_of(check: StaticCheck) -> list[Rule]:
    from regress.isa.checks.checking import chosen_rules
    from regress.plugins.manager import isa_rules

    return chosen_rules(isa_rules(), check.rules, check.waive)


def objdump_of(toolchain: Toolchain) -> str:
    if toolchain.objdump is None:
        raise MachineError(
            f"toolchain {toolchain.name!r} has no llvm-objdump, and there is none to borrow; "
            "install LLVM's tools, or run `regress toolchain add llvm@22`"
        )
    return toolchain.objdump


def _result(check: StaticCheck, reports: list[KernelReport], findings: list[Finding]) -> Result:
    from regress.isa.code_object import short_names
    from regress.isa.measures import RESOURCES

    names = short_names(report.name for report in reports)
    unwaived = [finding for finding in findings if not finding.waived]
    # The resources come from the metadata, which is there even where the code cannot be followed.
    needs_code = check.rules != () or check.counts or check.filecheck or check.limits.keys() - set(RESOURCES)
    unknowns = [f"{names[report.name]}: {reason}" for report in reports for reason in report.unknowns if needs_code]
    lines = [f"unknown: {reason}" for reason in unknowns]
    for rule in dict.fromkeys(rule for report in reports for rule in report.undecided_rules):
        waiver = f'{{ rule = "{rule}", match = "{unknown_key(rule)}", reason = "..." }}'
        lines.append(f"If the code is right, add this to the case's `waive`: {waiver}")
    if unwaived:
        details = [_described(finding, names.get(finding.kernel, "")) for finding in unwaived[:MAX_DETAILED_FINDINGS]]
        more = [f"and {len(unwaived) - len(details)} more"] if len(unwaived) > len(details) else []
        headline = "; ".join(sorted({f"{finding.rule}: {finding.summary}" for finding in unwaived}))
        lines = [headline, *details, *more, *lines]
    return Result(
        Outcome.FAIL if unwaived else Outcome.ERROR if unknowns else Outcome.PASS,
        message="\n".join(lines),
        metrics=_metrics(reports, names),
        evidence=msgspec.to_builtins(StaticEvidence(tuple(findings), tuple(unknowns))),
    )


def _described(finding: Finding, kernel: str) -> str:
    address = "" if finding.address is None else f"at {finding.address:#x}"
    place = " ".join(filter(None, [kernel, address, finding.source and f"({finding.source})"]))
    lines = [
        f"{place}{', ' if place else ''}{finding.certainty}: {finding.message}",
        *finding.context.splitlines(),
    ]
    if finding.doubt:
        lines.append(f"Not certain, because {finding.doubt}. Its key is {finding.key}")
    if finding.cure:
        lines.append(f"Fix: {finding.cure}")
    return "\n  ".join(lines)


def _metrics(reports: list[KernelReport], names: dict[str, str]) -> dict[str, float]:
    """With several kernels, each measure's name starts with its kernel's."""
    return {
        f"{names[report.name]}.{name}" if reports[1:] else name: float(value)
        for report in reports
        for name, value in report.measures.items()
    }
