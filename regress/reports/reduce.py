"""The two reports of a reduction: the one on the terminal, and `report.md`, which is written to be filed."""

import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

import msgspec

from regress.engine.policy import StopReason
from regress.errors import ExitCode
from regress.flaky.intervals import describe, rate_of
from regress.model import Argument, Launch
from regress.reduce.summary import Measurement, ReduceSummary
from regress.reports.document import Block, Bullets, Code, Heading, Report, Table, Text
from regress.reports.text import counted, excerpt

_STOPS = {
    StopReason.BUDGET: "The budget ran out, so this is the smallest kernel so far.",
    StopReason.INTERRUPTED: "It was interrupted, so this is the smallest kernel so far.",
}
_NOT_CONFIRMED = "Fresh seeds did not confirm the result, so do not file it. Reduce again with another --seed."
_SIMULATED = (
    "These runs were on the gfx1250 simulator of regress, not on a GPU. "
    "Its rates describe its own scheduler, which tries the orders that the ISA allows."
)


def reduce_report(summary: ReduceSummary) -> Report:
    folder = Path(summary.folder)
    files = {name: str(folder / name) for name in ("reduced.ll", "suite.toml", "report.md", "test.ll")}
    if summary.lit is None:
        del files["test.ll"]
    data = {
        "case": summary.case,
        "fault": msgspec.to_builtins(summary.fault),
        "confirmed": summary.confirmed,
        "stopped": None if summary.stopped is StopReason.DONE else summary.stopped.value,
        "simulated": isinstance(summary.body, Launch),
        "original_instructions": summary.original_instructions,
        "instructions": summary.instructions,
        "candidates": summary.candidates,
        "pass": summary.blamed and summary.blamed.name,
        "measurements": msgspec.to_builtins(summary.measurements),
        "files": files,
    }
    code = ExitCode.OK if summary.confirmed else ExitCode.NO_ANSWER
    is_interrupted = summary.stopped is StopReason.INTERRUPTED
    return Report(data, [*_terminal_blocks(summary, files)], ExitCode.INTERRUPTED if is_interrupted else code)


def _terminal_blocks(summary: ReduceSummary, files: dict[str, str]) -> Iterator[Block]:
    sizes = f"from {summary.original_instructions:,} to {counted(summary.instructions, 'IR instruction')}"
    yield Heading(f"Reduced {summary.case} {sizes}", "good" if summary.confirmed else "warning")
    yield Text(f"The fault: {summary.fault.summary}.")
    yield from _results(summary)
    if summary.blamed:
        yield Text(summary.blamed.explanation)
    yield from _whose_fault(summary)
    if summary.stopped is not StopReason.INTERRUPTED:
        yield Text(_lit_sentence(summary))
    yield Text(f"Tried {counted(summary.candidates, 'candidate')}, and wrote {', '.join(files.values())}.", "quiet")
    if not summary.confirmed:
        yield Text(_NOT_CONFIRMED, "warning")
    if summary.stopped in _STOPS:
        again = ["regress", "reduce", files["suite.toml"], "--toolchain", summary.toolchain.name]
        again += ["--baseline", summary.baseline.name] if summary.baseline else []
        yield Text(f"{_STOPS[summary.stopped]} To go on from it:", "warning")
        yield Code(shlex.join([*again, "--out", summary.folder]), "sh")
    elif summary.confirmed and isinstance(summary.body, Launch):
        yield Text("For a reproducer that runs on a GPU, store a hit, and give its number to `regress export`:")
        yield Code(shlex.join(["regress", "run", files["suite.toml"], "--toolchain", summary.toolchain.name]), "sh")


def bug_report(summary: ReduceSummary) -> Report:
    return Report({}, [*_bug_blocks(summary)])


def _bug_blocks(summary: ReduceSummary) -> Iterator[Block]:
    is_crash = summary.fault.kind == "compiler crash"
    culprit = f"{summary.blamed.name}: " if summary.blamed and summary.blamed.name else ""
    yield Heading(f"[AMDGPU] {culprit}{_headline(summary)} ({summary.arch})")
    if not summary.confirmed:
        yield Text(_NOT_CONFIRMED)
    yield Text(_opening(summary))
    yield from _whose_fault(summary)
    yield Bullets(_versions(summary))
    yield Heading("To reproduce")
    yield Text("reduced.ll:")
    yield Code(summary.ir, "llvm")
    yield Code("\n# Or, with no llc:\n".join(summary.commands), "sh")
    if isinstance(summary.body, Launch):
        yield Text(_launch_sentence(summary.body))
    if summary.inputs:
        yield Code(_wrapped("\n".join(f"{name} = {', '.join(values)}" for name, values in summary.inputs.items())))
    yield Heading("What goes wrong")
    yield Code(excerpt(summary.explanation, 40) if is_crash else _wrapped(summary.explanation))
    if summary.listing:
        is_marked = any(line.startswith(">") for line in summary.listing.splitlines())
        yield Text(f"The machine code{', with an arrow at each instruction that takes part' if is_marked else ''}:")
        yield Code(summary.listing)
    if summary.difference:
        yield Text("How it differs from the baseline's:")
        yield Code(summary.difference, "diff")
    if summary.blamed:
        yield Heading("The pass")
        yield Text(summary.blamed.explanation)
    yield Heading("Results")
    yield from _results(summary)
    if summary.lit:
        yield Heading("Test")
        yield Text(f"{_lit_sentence(summary)} It is the IR above, after these lines:")
        yield Code(summary.lit.header, "llvm")
    sizes = f"from {summary.original_instructions:,} IR instructions to {summary.instructions:,}"
    yield Text(f"Reduced {sizes} by regress, with llvm-reduce {summary.reducer}.")


def _wrapped(text: str) -> str:
    return "\n".join(textwrap.fill(line, 100) for line in text.splitlines())


def _headline(summary: ReduceSummary) -> str:
    return f"missing {summary.missing}" if summary.missing else summary.fault.summary


def _opening(summary: ReduceSummary) -> str:
    compiler = f"LLVM {summary.toolchain.version}"
    if summary.fault.kind == "compiler crash":
        opening = f"{compiler} fails to compile the kernel below for {summary.arch}: {summary.fault.summary}."
    elif summary.fault.is_only_a_symptom:
        opening = f"Compiled by {compiler}, the kernel below {summary.fault.summary.removeprefix('the kernel ')}."
    else:
        opening = f"In the code that {compiler} generates for the kernel below, {summary.fault.summary}."
    if summary.missing:
        opening += f" The code lacks {summary.missing}."
    if baseline := summary.baseline:
        version = f"LLVM {baseline.version}"
        if baseline.version == summary.toolchain.version:
            has_same_flags = baseline.flags == summary.toolchain.flags
            version = f"{baseline.name}, also {version}" if has_same_flags else f"{version} with other flags"
        return f"{opening} The baseline, {version}, gets it right."
    return f"{opening} At -O0 the fault does not show." if summary.controls else opening


def _whose_fault(summary: ReduceSummary) -> Iterator[Block]:
    """Says where the fault may not be the compiler's. At a barrier, it is only if the IR asks for the missing order."""
    if summary.same_code:
        yield Text(
            "The baseline gives the same machine code. So the compiler is not at fault: the two toolchains differ in "
            "how the code is run.",
            "warning",
        )
    elif summary.may_be_rounding:
        yield Text(
            "The wrong values need the IR's fast-math flags, such as contract, which let the compiler choose how to "
            "round. Check that the difference is more than those flags allow before you file this.",
            "warning",
        )
    elif "s_barrier" in summary.missing and summary.barriers_release:
        yield Text("Every barrier in the IR follows a release fence, so the IR asks for that wait.")
    elif "s_barrier" in summary.missing and summary.barriers_release is False:
        yield Text(
            "A barrier in the IR has no release fence before it, and a bare barrier orders no memory access. "
            "So the fault is probably the kernel's, and not the compiler's.",
            "warning",
        )
    elif not summary.controls and summary.fault.kind != "compiler crash":
        yield Text(
            "No compiler was seen to get this IR right, so the fault may be the kernel's own, or the optimiser's. "
            "A reduction with --baseline tells these apart.",
            "warning",
        )


def _versions(summary: ReduceSummary) -> list[str]:
    lines = [f"Target: amdgcn-amd-amdhsa, {summary.arch}"]
    for role, toolchain in (("Bad", summary.toolchain), ("Good", summary.baseline)):
        if toolchain:
            flags = f", with {shlex.join(toolchain.flags)}" if toolchain.flags else ""
            lines.append(f"{role}: {toolchain.version_line}{flags}")
    if summary.front_end != summary.toolchain.version_line:
        lines.append(f"The IR comes from: {summary.front_end}")
    return lines


def _launch_sentence(launch: Launch) -> str:
    shared = f", {launch.shared_bytes:,} bytes of dynamic LDS" if launch.shared_bytes else ""
    cluster = f", clusters of {launch.cluster}" if launch.cluster else ""
    arguments = "; ".join(map(_argument, launch.args)) or "none"
    shape = f"a grid of {launch.grid}, workgroups of {launch.block}{cluster}{shared}"
    return f"The launch has {shape}. Its arguments: {arguments}."


def _argument(argument: Argument) -> str:
    if argument.fields:
        return f"{argument.name} = {{{'; '.join(map(_argument, argument.fields))}}}"
    if argument.shape is None:
        return f"{argument.name} = {argument.same_as or argument.value}"
    contents = "from the data folder" if argument.file else argument.init or "random"
    return f"{argument.name}, a buffer of {argument.shape[0]:,} {argument.dtype} ({contents})"


def _results(summary: ReduceSummary) -> Iterator[Block]:
    rows = summary.measurements
    if not isinstance(summary.body, Launch):
        yield Table(
            ("kernel", "compiler", "shows the fault"),
            [(row.kernel, row.toolchain, "yes" if row.with_fault else "no") for row in rows],
        )
        return
    columns = ("kernel", "compiler", "runs with this race", "runs with a wrong result")
    if summary.fault.kind == "race":
        yield Table(columns, [(*_row(row), _wrong(row, summary)) for row in rows])
    else:
        yield Table((*columns[:2], "runs with the fault"), [*map(_row, rows)])
    yield Text(_SIMULATED, "quiet")


def _row(row: Measurement) -> tuple[str, str, str]:
    return row.kernel, row.toolchain, describe(rate_of(row.with_fault, row.runs, fixed=True))


def _wrong(row: Measurement, summary: ReduceSummary) -> str:
    """A reduced kernel's right outputs are known only from a compiler that gets it right."""
    return f"{row.failed}/{row.runs}" if row.kernel == "original" or summary.controls else "unknown"


def _lit_sentence(summary: ReduceSummary) -> str:
    if summary.lit is None and summary.body.kernel.optimize:
        return "There is no test.ll, as the fault needs the optimiser, and llc does not run that."
    if summary.lit is None:
        return "There is no test.ll, as no FileCheck pattern was shown to tell the bad code from good code."
    passes = f", and passes on {summary.lit.passes_on}" if summary.lit.passes_on else ""
    return f"test.ll fails on {summary.lit.fails_on}{passes}."
