"""The two reports of `export`: the one on the terminal, and the README of the reproducer."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from regress.export.host_program import DATA, LAUNCHES, PROGRAM
from regress.export.reproducer import CODE, IR, MARKER, README, Export
from regress.export.sources import SOURCES
from regress.model import Command
from regress.reports.document import Block, Bullets, Code, Heading, Report, Text
from regress.reports.text import excerpt

_PURPOSES = {
    PROGRAM: "a host program that repeats the launch, and counts the launches whose outputs are wrong",
    CODE: "the code object of the attempt",
    IR: "its LLVM IR, as it reached code generation",
    SOURCES: "its source",
    DATA: "each buffer's input, and its expected and actual output where they are known, as NumPy files",
}


def export_report(export: Export) -> Report:
    folder = Path(export.folder)
    data = {"attempt": export.stored.id, "folder": export.folder, "files": export.files, "notes": _notes(export)}
    blocks: list[Block] = [Text(f"Wrote attempt {export.stored.id} to {folder}: {', '.join(export.files)}.")]
    blocks += [Text(note, "warning") for note in _notes(export)]
    if PROGRAM in export.files:
        races = ["--races"] if _is_only_a_race(export) else []
        blocks += [
            Text("To try it without a GPU:"),
            Code(shlex.join(["regress", "simulate", str(folder / PROGRAM), *races]), "sh"),
        ]
    elif export.simulation:
        blocks += [Text("To try it without a GPU:"), Code(export.simulation, "sh")]
    blocks.append(Text(f"{folder / README} says how to build and run it without regress."))
    return Report(data, blocks)


def readme(export: Export) -> Report:
    return Report({}, [*_readme_blocks(export)])


def _readme_blocks(export: Export) -> Iterator[Block]:
    job, result = export.stored.job, export.stored.attempt.results[0]
    case, device = job.request.case, export.stored.attempt.device
    where = "a simulator, not a GPU" if job.simulated else device.model or "no GPU"
    yield Heading(f"A reproducer of {case.id}")
    facts = [f"Target: {case.arch}", f"Compiler: {job.request.toolchain.version_line or 'none'}", f"Ran on: {where}"]
    yield Bullets([*facts, f"Outcome: {result.outcome}"])
    if result.message:
        yield Code(excerpt(result.message, 30, 500))
    yield from map(Text, _notes(export))
    yield Heading("Files")
    yield Bullets([f"{name}: {purpose}" for name, purpose in _PURPOSES.items() if name in export.files])
    yield Heading("Commands")
    variables = [f"{name}={shlex.quote(value)}" for name, value in (job.request.toolchain.env | case.env).items()]
    if PROGRAM in export.files:
        yield Text(f"In this folder, on a host with ROCm and a {case.arch}. It exits 1 if a launch goes wrong.")
        run = " ".join([*variables, "./repro", str(LAUNCHES)])
        yield Code(f"hipcc --offload-arch={case.arch} {PROGRAM} -o repro\n{run}", "sh")
    for origin, command in export.commands.items():
        if isinstance(case.body, Command) and origin == "source":
            run = " ".join([*variables, shlex.join(["./repro", *case.body.line[1:]])])
            yield Text("To build the program, and count the runs that exit with an error:")
            yield Code(f"{command}\n{_counting_loop(run)}", "sh")
        else:
            yield Text(f"To compile the kernel from its {origin}:")
            yield Code(command, "sh")
    yield Text(f"{MARKER}, from attempt {export.stored.id}.")


def _counting_loop(run: str) -> str:
    loop = f"for number in $(seq {LAUNCHES}); do {run} || errors=$((errors + 1)); done"
    return f'errors=0\n{loop}\necho "$errors of {LAUNCHES} runs exited with an error"'


def _is_only_a_race(export: Export) -> bool:
    evidence = export.stored.attempt.results[0].evidence
    return "races" in evidence and "mismatches" not in evidence


def _notes(export: Export) -> list[str]:
    notes, result = [*export.notes], export.stored.attempt.results[0]
    if PROGRAM in export.files and _is_only_a_race(export):
        notes.append("The simulator saw a race that left the outputs right. The host program sees only outputs.")
    elif "mismatches" in result.evidence and not export.wrong_outputs:
        notes.append("The launch did not go wrong again here, so there are no actual outputs.")
    return notes
