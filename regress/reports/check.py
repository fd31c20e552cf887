"""The report of `regress check`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from regress.errors import ExitCode, gravest
from regress.isa.code_object import short_names
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text, Tone

if TYPE_CHECKING:
    from regress.isa.checks.checking import Finding
    from regress.runners.isa.files import CheckedKernel, CheckSummary

MAX_FINDINGS_IN_FULL = 3  # For each rule and kernel. The rest get a line each.
MAX_FINDINGS_LISTED = 12  # An unrolled loop can repeat one fault hundreds of times. JSON has them all.

_TONES: dict[str, Tone] = {"clean": "good", "hazard": "bad", "unknown": "warning"}
_JUNIT_STATUSES: dict[str, Literal["passed", "failed", "error"]] = {
    "clean": "passed",
    "hazard": "failed",
    "unknown": "error",
}
_CODES = {"clean": ExitCode.OK, "hazard": ExitCode.FINDING, "unknown": ExitCode.NO_ANSWER}


def check_report(summary: CheckSummary) -> Report:
    kernels = summary.kernels
    codes = [_CODES[kernel.report.status] for kernel in kernels]
    codes += [ExitCode.FINDING] * bool(summary.failed_builds) + [ExitCode.NO_ANSWER] * bool(summary.empty_files)
    data = {
        "toolchain": summary.toolchain.name,
        "kernels": [_kernel_data(kernel) for kernel in kernels],
        "build_errors": msgspec.to_builtins(summary.failed_builds),
        "files_without_kernels": summary.empty_files,
    }
    return Report(data, list(_blocks(summary)), gravest(codes), list(_checks(summary)))


def _kernel_data(kernel: CheckedKernel) -> dict[str, Any]:
    report = kernel.report
    return {
        "file": kernel.file,
        "name": report.name,
        "plain_name": report.plain_name,
        "arch": kernel.arch,
        "status": report.status,
        "findings": msgspec.to_builtins(report.findings),
        "unknown": report.unknowns,
        "resources": report.measures,
    }


def _blocks(summary: CheckSummary) -> Iterator[Block]:
    short = short_names(kernel.report.name for kernel in summary.kernels)
    names = [short[kernel.report.name] for kernel in summary.kernels]
    for kernel, name in zip(summary.kernels, names, strict=True):
        if kernel.report.findings or kernel.report.unknowns:
            status = kernel.report.status
            yield Heading(f"{name} in {kernel.file} ({kernel.arch}): {status}", _TONES[status])
            yield from _details(kernel)
    for build in summary.failed_builds:
        yield Heading(f"{build.file} does not build for {build.arch}", "bad")
        yield Code(build.log or build.message)
    if summary.kernels:
        yield Heading("Kernels")
        yield _kernel_table(summary, names)
    placed = [
        (
            name,
            kernel.arch,
            *map(str, (each.loop, hex(each.address), each.before, each.between, each.after)),
            kernel.file,
        )
        for kernel, name in zip(summary.kernels, names, strict=True)
        for each in kernel.report.barriers
    ]
    if placed:
        yield Heading("Matrix instructions around each loop's barriers")
        sides = ("before the signal", "before the wait", "after")
        yield Table(("kernel", "arch", "loop", "signal at", *sides, "file"), list(placed))
    for file in summary.empty_files:
        yield Text(
            f"{file} has no kernel, so nothing in it was checked; is the function marked __global__?",
            "warning",
        )
    yield _conclusion(summary)


def _details(kernel: CheckedKernel) -> Iterator[Block]:
    findings = [finding for finding in kernel.report.findings if not finding.waived]
    for rule in dict.fromkeys(finding.rule for finding in findings):
        ours = [finding for finding in findings if finding.rule == rule]
        for finding in ours[:MAX_FINDINGS_IN_FULL]:
            yield Text(_line(finding), "bad" if finding.certainty == "certain" else "warning")
            yield Code(finding.context)
        if rest := [_line(finding) for finding in ours[MAX_FINDINGS_IN_FULL:MAX_FINDINGS_LISTED]]:
            unlisted = len(ours) - MAX_FINDINGS_LISTED
            yield Bullets(rest + [f"and {unlisted:,} more, which --json lists"] * (unlisted > 0))
        yield Text(f"Cure: {ours[0].cure}")
    waived = Counter((finding.rule, finding.waived) for finding in kernel.report.findings if finding.waived)
    for (rule, reason), count in waived.items():
        yield Text(f"{rule}: {count} waived ({reason})", "quiet")
    for reason in kernel.report.unknowns:
        yield Text(f"Not fully checked: {reason}.", "warning")


def _line(finding: Finding) -> str:
    source = f" ({finding.source.removeprefix(f'{Path.cwd()}/')})" if finding.source else ""
    return f"{finding.rule}, {finding.certainty}, at {finding.address:#x}{source}: {finding.message}"


def _kernel_table(summary: CheckSummary, names: list[str]) -> Table:
    rows: list[tuple[str | Text, ...]] = []
    for kernel, name in zip(summary.kernels, names, strict=True):
        status, measures = kernel.report.status, kernel.report.measures
        spills = measures["vgpr_spills"] + measures["sgpr_spills"]
        numbers = [
            measures["vgprs"],
            measures["sgprs"],
            spills,
            measures["scratch_bytes"],
            measures["lds_bytes"],
        ]
        counted = [f"{measures[key]:,}" if key in measures else "?" for key in ("instructions", *summary.counts)]
        rows.append(
            (
                Text(status, _TONES[status]),
                name,
                kernel.arch,
                *(f"{n:,}" for n in numbers),
                *counted,
                kernel.file,
            )
        )
    columns = ("status", "kernel", "arch", "VGPRs", "SGPRs", "spills", "scratch", "LDS", "instructions")
    return Table((*columns, *summary.counts, "file"), rows)


def _conclusion(summary: CheckSummary) -> Text:
    counts: Counter[str] = Counter(kernel.report.status for kernel in summary.kernels)
    words = (("hazard", "with hazards"), ("unknown", "unknown"), ("clean", "clean"))
    parts = [f"{counts[status]:,} {word}" for status, word in words if counts[status]]
    total = len(summary.kernels)
    text = f"{total:,} kernel{'s' * (total != 1)} checked with {summary.toolchain.name}"
    failures = [f"{len(summary.failed_builds)} failed to build"] * bool(summary.failed_builds)
    tone: Tone = "bad" if counts["hazard"] or failures else "good" if 0 < total == counts["clean"] else "warning"
    return Text(f"{text}: {', '.join(parts + failures)}." if parts or failures else f"{text}.", tone)


def _checks(summary: CheckSummary) -> Iterator[Check]:
    for kernel in summary.kernels:
        report = kernel.report
        lines = [_line(finding) for finding in report.findings if not finding.waived] + report.unknowns
        yield Check(kernel.file, f"{report.name} ({kernel.arch})", _JUNIT_STATUSES[report.status], "\n".join(lines))
    for build in summary.failed_builds:
        yield Check(build.file, f"build ({build.arch})", "failed", build.message)
    for file in summary.empty_files:
        yield Check(file, "kernels", "error", "there is no kernel in it")
