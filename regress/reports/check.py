"""The report of `regress check`."""

from __future__ import annotations

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from regress.errors import ExitCode, gravest
from regress.isa.code_object import short_names
from regress.isa.findings import unknown_key
from regress.reports.document import Block, Bullets, Check, Code, Heading, Report, Table, Text, Tone
from regress.reports.text import counted

if TYPE_CHECKING:
    from regress.isa.checks.checking import KernelReport
    from regress.isa.findings import Finding
    from regress.runners.isa.files import CheckedKernel, CheckSummary

MAX_FINDINGS_IN_FULL = 3  # For each rule and kernel. The rest get a line each.
MAX_FINDINGS_LISTED = 12  # An unrolled loop can repeat one fault hundreds of times. JSON has them all.
NEVER_CHECKED = "wrong values, and races on global memory that involve no flag"

_TONES: dict[str, Tone] = {"clean": "good", "hazard": "bad", "unknown": "warning"}
_JUNIT_STATUSES: dict[str, Literal["passed", "failed", "error"]] = {
    "clean": "passed",
    "hazard": "failed",
    "unknown": "error",
}
_COLUMNS = {"vgprs": "VGPRs", "sgprs": "SGPRs", "spills": "spills", "scratch_bytes": "scratch", "lds_bytes": "LDS"}
_COLUMNS |= {"instructions": "instrs"}
_CODES = {"clean": ExitCode.OK, "hazard": ExitCode.FINDING, "unknown": ExitCode.NO_ANSWER}


def check_report(summary: CheckSummary) -> Report:
    kernels = summary.kernels
    codes = [_CODES[kernel.report.status] for kernel in kernels]
    codes += [ExitCode.FINDING for _ in summary.failed_builds] + [ExitCode.NO_ANSWER for _ in summary.empty_files]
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
        "checked": report.checked,
        "not_checked": report.not_checked,
        "notes": report.notes,
    }


def _blocks(summary: CheckSummary) -> Iterator[Block]:
    names = short_names(kernel.report.name for kernel in summary.kernels)
    for kernel in summary.kernels:
        if kernel.report.findings or kernel.report.unknowns:
            status = kernel.report.status
            yield Heading(f"{names[kernel.report.name]} in {kernel.file} ({kernel.arch}): {status}", _TONES[status])
            yield from _details(kernel.report)
    for build in summary.failed_builds:
        yield Heading(f"{build.file} does not build for {build.arch}", "bad")
        yield Code(build.log or build.message)
    for (file, arch), kernels in groupby(summary.kernels, key=lambda kernel: (kernel.file, kernel.arch)):
        yield Heading(f"Kernels in {file} ({arch})")
        yield from _tables([kernel.report for kernel in kernels], names, summary.counts)
    for file in summary.empty_files:
        yield Text(f"{file} has no kernel, so nothing in it was checked; is the function marked __global__?", "warning")
    yield from _coverage(summary.kernels)
    yield _conclusion(summary)


def _coverage(kernels: list[CheckedKernel]) -> Iterator[Block]:
    """What "clean" means for each target."""
    for arch in dict.fromkeys(kernel.arch for kernel in kernels):
        reports = [kernel.report for kernel in kernels if kernel.arch == arch]
        yield Heading(f"What was checked on {arch}")
        checked = dict.fromkeys(rule for report in reports for rule in report.checked)
        yield Text(textwrap.fill(f"Rules: {', '.join(checked) or 'none'}.", 80, break_on_hyphens=False), "quiet")
        gaps = Counter(what for report in reports for what in report.not_checked)
        items = [what if n == len(reports) else f"{what} (in {counted(n, 'kernel')})" for what, n in gaps.items()]
        yield Text("Not checked:", "quiet")
        yield Bullets([*items, NEVER_CHECKED])
    for note in dict.fromkeys(note for kernel in kernels for note in kernel.report.notes):
        yield Text(f"Note: {note}", "quiet")


def _details(report: KernelReport) -> Iterator[Block]:
    findings = [finding for finding in report.findings if not finding.waived]
    for rule in dict.fromkeys(finding.rule for finding in findings):
        ours = [finding for finding in findings if finding.rule == rule]
        for finding in ours[:MAX_FINDINGS_IN_FULL]:
            yield from finding_blocks(finding)
            if finding.doubt:
                yield Text("If the code is right, waive this finding alone with:", "quiet")
                yield Code(f"--waive {shlex.quote(f'{finding.key}=REASON')}")
        rest = [_line(finding) for finding in ours[MAX_FINDINGS_IN_FULL:MAX_FINDINGS_LISTED]]
        if len(ours) > MAX_FINDINGS_LISTED:
            rest.append(f"and {len(ours) - MAX_FINDINGS_LISTED:,} more, which --json lists")
        if rest:
            yield Bullets(rest)
    waived = Counter((finding.rule, finding.waived) for finding in report.findings if finding.waived)
    for (rule, reason), count in waived.items():
        yield Text(f"{rule}: {count} waived ({reason})", "quiet")
    for reason in report.unknowns:
        yield Text(f"Not fully checked: {reason}.", "warning")
    if report.undecided_rules:
        yield Text("If the code is right, accept that with:", "quiet")
        yield Code("\n".join(f"--waive {unknown_key(rule)}=REASON" for rule in report.undecided_rules))


def finding_blocks(finding: Finding) -> Iterator[Block]:
    yield Text(_line(finding), "bad" if finding.certainty == "certain" else "warning")
    if finding.context:
        yield Code(finding.context)
    if len(finding.path) > 2:
        yield Text(f"Path: {' -> '.join(map(hex, finding.path))}")
    if finding.repeats:
        first = ", ".join(map(hex, finding.repeats[:3])) + (", ..." if finding.repeats[3:] else "")
        yield Text(f"The same at {counted(len(finding.repeats), 'more place')}: {first}")
    if finding.doubt:
        yield Text(f"Not certain, because {finding.doubt}.")
    if finding.cure:
        yield Text(f"Fix: {finding.cure}")


def _line(finding: Finding) -> str:
    address = "" if finding.address is None else f", at {finding.address:#x}"
    source = f" ({finding.source.removeprefix(f'{Path.cwd()}/')})" if finding.source else ""
    return f"{finding.rule}, {finding.certainty}{address}{source}: {finding.message}"


def _tables(reports: list[KernelReport], names: dict[str, str], counts: tuple[str, ...]) -> Iterator[Block]:
    """The kernel's name is the last column, so that a long one pushes no number off the screen."""
    rows: list[tuple[str | Text, ...]] = []
    barriers: list[tuple[str | Text, ...]] = []
    for report in reports:
        measures = report.measures | {"spills": report.measures["vgpr_spills"] + report.measures["sgpr_spills"]}
        numbers = [f"{measures[key]:,}" if key in measures else "?" for key in (*_COLUMNS, *counts)]
        rows.append((Text(report.status, _TONES[report.status]), *numbers, names[report.name]))
        for each in report.barriers:
            cells = each.loop, hex(each.address), each.before, each.between, each.after, names[report.name]
            barriers.append(tuple(map(str, cells)))
    yield Table(("status", *_COLUMNS.values(), *counts, "kernel"), rows)
    if barriers:
        yield Text("Matrix instructions around each loop's barriers:")
        yield Table(("loop", "signal at", "before the signal", "before the wait", "after", "kernel"), barriers)


def _conclusion(summary: CheckSummary) -> Text:
    counts: Counter[str] = Counter(kernel.report.status for kernel in summary.kernels)
    counts["unbuilt"] = len(summary.failed_builds)
    words = {"hazard": "with hazards", "unknown": "unknown", "clean": "clean", "unbuilt": "failed to build"}
    parts = ", ".join(f"{counts[status]:,} {word}" for status, word in words.items() if counts[status])
    total = len(summary.kernels)
    text = f"{counted(total, 'kernel')} checked with {summary.toolchain.name}"
    tone: Tone = "good" if 0 < total == counts["clean"] else "warning"
    return Text(f"{text}: {parts}." if parts else f"{text}.", "bad" if counts["hazard"] or counts["unbuilt"] else tone)


def _checks(summary: CheckSummary) -> Iterator[Check]:
    for kernel in summary.kernels:
        report = kernel.report
        lines = [_line(finding) for finding in report.findings if not finding.waived] + report.unknowns
        yield Check(kernel.file, f"{report.name} ({kernel.arch})", _JUNIT_STATUSES[report.status], "\n".join(lines))
    for build in summary.failed_builds:
        yield Check(build.file, f"build ({build.arch})", "failed", build.message)
    for file in summary.empty_files:
        yield Check(file, "kernels", "error", "there is no kernel in it")
