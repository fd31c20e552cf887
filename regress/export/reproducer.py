"""Writes the files of a reproducer: the source, its IR, the code that ran, and for a launch a host program."""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from regress.cache import has_blob, read_blob
from regress.db.reading import StoredAttempt
from regress.engine.policy import FixedOrders, StopReason
from regress.engine.session import Session
from regress.errors import InputError
from regress.export.folder import OutputFolder
from regress.export.host_program import DATA, PROGRAM, write_host_program
from regress.export.ir import back_end_flags, clang_command, emit_ir, has_ir
from regress.export.sources import SOURCES, copy_sources, files_left_behind, host_includes, moved_source
from regress.model import Command, Job, Kernel, Launch, Record, Request, Step
from regress.rates.replaying import rebuilt_job
from regress.suite.data import store_workload, workload_for
from regress.suite.judging import judge
from regress.suite.workload import Workload
from regress.targets import is_gfx1250
from regress.toolchains.artifacts import build_artifact
from regress.toolchains.compiling import BuildError
from regress.toolchains.rocm import rocm_root_of

README, IR, CODE = "README.md", "kernel.ll", "kernel.hsaco"
MARKER = "Written by regress export"
_SOURCE_CHANGED = "The source no longer compiles to the code that ran, so the source and its IR are left out."
_GPU_RUNS = 100  # A GPU has no seed, so the launch is repeated until it goes wrong again.


class Export(Record):
    stored: StoredAttempt
    folder: str
    files: list[str]
    commands: dict[str, str]  # By what they build from: "source" or "IR".
    notes: list[str]
    wrong_outputs: bool  # Whether the outputs in `data` differ from the expected ones.
    simulation: str | None  # The command that runs the copy of a whole program on the simulator.


class _Sources(NamedTuple):
    commands: dict[str, str]
    notes: list[str]  # On what had to be left out.
    simulation: str | None = None


def export(session: Session, stored: StoredAttempt, out: Path) -> Export:
    job, case = stored.job, stored.job.request.case
    if job.request.is_imported or case.kernel is None:
        raise InputError(
            f"attempt {stored.id} is of a command, whose kernels regress did not build; `regress show` prints it"
        )
    folder = OutputFolder(out, [README, SOURCES, IR, CODE, PROGRAM, DATA], MARKER)
    if not all(map(has_blob, job.request.blobs.values())):
        job = rebuilt_job(session, stored)
    workload, outputs = None, {}
    if isinstance(case.body, Launch) and "workload" in job.request.blobs:
        workload = workload_for(job.request, stored.attempt.seed)
        outputs = _actual_outputs(session, stored, job, workload)
    folder.clear()
    (out / README).write_text(MARKER)  # So that the folder can be used again if this stops half-way.
    if "artifact" in job.request.blobs:
        (out / CODE).write_bytes(read_blob(job.request.blobs["artifact"]))
    commands, notes, simulation = _write_sources(out, case.kernel, stored, job.request)
    if isinstance(case.body, Command) and commands:
        notes += _program_notes(session, job, case.kernel, case.body)
    if workload:
        write_host_program(out, workload, outputs)
    files = [name for name in (README, PROGRAM, CODE, IR, SOURCES, DATA) if (out / name).exists()]
    is_wrong = bool(workload and outputs and judge(workload, outputs).hits)
    return Export(stored, str(out), files, commands, notes, is_wrong, simulation)


def _actual_outputs(session: Session, stored: StoredAttempt, job: Job, workload: Workload) -> dict[str, bytes]:
    """Outputs are not stored, so the launch runs again, expecting nothing. Empty if it does not go as it did."""
    open_ended = replace(workload, buffers=tuple(replace(each, expected=None) for each in workload.buffers))
    case = replace(job.request.case, body=replace(job.request.case.body, vary_inputs=False))
    blobs = job.request.blobs | {"workload": store_workload(open_ended)}
    job = replace(job, request=replace(job.request, case=case, blobs=blobs))
    was_wrong = "mismatches" in stored.attempt.results[0].evidence
    for number in range(1 if job.simulated else _GPU_RUNS):
        policy = FixedOrders([(Step(job.key, number),)])
        if session.execute_unstored([job], policy, lambda *_: stored.attempt.seed) is StopReason.INTERRUPTED:
            raise KeyboardInterrupt
        outputs = policy.attempts[0].results[0].outputs if policy.attempts else {}
        if not outputs or bool(judge(workload, outputs).hits) == was_wrong:
            return outputs
    return {}


def _write_sources(out: Path, kernel: Kernel, stored: StoredAttempt, request: Request) -> _Sources:
    arch, toolchain = request.case.arch, request.toolchain
    if kernel.prebuilt:
        return _Sources({}, ["The kernel was given as a code object, so there is no source or IR."])
    if not (os.path.isfile(kernel.path) and toolchain.compiler and os.path.isfile(toolchain.compiler)):
        return _Sources({}, ["The source or its compiler is gone, so there is no source or IR."])
    try:
        artifact = build_artifact(kernel, arch, toolchain)
    except BuildError:
        artifact = None
    if (artifact and artifact.digest) != request.blobs.get("artifact"):
        return _Sources({}, [_SOURCE_CHANGED])
    is_program = isinstance(request.case.body, Command)
    includes = [Path(path) for path, digest in artifact.made_from.items() if digest] if artifact else []
    includes += host_includes(kernel, arch, toolchain) if is_program else []
    root = copy_sources(out, kernel, includes, toolchain)
    commands = {"source": shlex.join(_source_command(request, kernel, root))}
    simulation = _simulate_command(stored, *moved_source(kernel, root, out / SOURCES)) if is_program else None
    if not has_ir(kernel):
        return _Sources(commands, [])
    try:
        (out / IR).write_text(emit_ir(kernel, arch, toolchain))
    except BuildError:
        return _Sources(commands, ["The compiler fails before code generation, so there is no IR."], simulation)
    from_ir = clang_command(Kernel(IR, back_end_flags(kernel.flags)), arch, toolchain)
    return _Sources(commands | {"IR": shlex.join([*from_ir, "-o", CODE])}, [], simulation)


def _source_command(request: Request, kernel: Kernel, root: Path) -> list[str]:
    """For a ROCm install, whose own HIP headers take the place of those that regress may have used."""
    case, toolchain = request.case, request.toolchain
    flags, path = moved_source(kernel, root, Path(SOURCES))
    words = [*flags, *toolchain.flags, path]
    if kernel.path.endswith((".ll", ".bc", ".s")):
        bare = clang_command(replace(kernel, flags=()), case.arch, replace(toolchain, flags=()))[:-1]
        return [*bare, *words, "-o", CODE]
    # With its own headers regress includes this one by itself, and hipcc does not.
    header = [] if rocm_root_of(toolchain) else ["-include", "hip/hip_runtime.h"]
    hip = ["hipcc", "-O3", f"--offload-arch={case.arch}", *header]
    if isinstance(case.body, Command):
        return [*hip, *words, "-o", "repro"]
    return [*hip, "-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", *words, "-o", CODE]


def _simulate_command(stored: StoredAttempt, flags: list[str], path: str) -> str | None:
    """Runs the copy of a whole program with the attempt's toolchain and seed."""
    case = stored.job.request.case
    assert isinstance(case.body, Command)
    if not is_gfx1250(case.arch):
        return None
    words = ["regress", "simulate", path, "--toolchain", stored.job.request.toolchain.name]
    words += [f"--flags={shlex.join(flags)}"] if flags else []
    words += ["--seed", str(stored.attempt.seed), *(["--races"] if case.races else [])]
    words += ["--", *case.body.line[1:]] if case.body.line[1:] else []
    return " ".join([*(f"{name}={shlex.quote(value)}" for name, value in case.env.items()), shlex.join(words)])


def _program_notes(session: Session, job: Job, source: Kernel, command: Command) -> list[str]:
    notes, request = [], job.request
    [rebuilt] = session.plan([request.case], request.toolchain, job.side)
    if rebuilt.request.blobs.get("program") != request.blobs.get("program"):
        notes.append("The source no longer builds to the program that ran, so its host code may have changed since.")
    if files := files_left_behind(source, command):
        notes.append(f"The program also needs these files, which were not copied: {', '.join(files)}.")
    return notes
