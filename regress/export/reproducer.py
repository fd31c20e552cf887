"""Writes the files of a reproducer: the source, its IR, the code that ran, and for a launch a host program."""

import os
import shlex
from pathlib import Path

from msgspec.structs import replace

from regress.cache import has_blob, read_blob
from regress.db.reading import StoredAttempt
from regress.engine.policy import FixedOrders, StopReason
from regress.engine.session import Session
from regress.errors import InputError
from regress.export.folder import OutputFolder
from regress.export.host_program import DATA, PROGRAM, write_host_program
from regress.export.ir import back_end_flags, clang_command, emit_ir, has_ir
from regress.export.sources import SOURCES, copy_sources
from regress.model import Command, Job, Kernel, Launch, Record, Request, Step
from regress.rates.replaying import rebuilt_job
from regress.suite.data import store_workload, workload_for
from regress.suite.judging import judge
from regress.suite.workload import Workload
from regress.toolchains.artifacts import build_artifact
from regress.toolchains.compiling import BuildError

README, IR, CODE = "README.md", "kernel.ll", "kernel.hsaco"
MARKER = "Written by regress export"
_GPU_RUNS = 100  # A GPU has no seed, so the launch is repeated until it goes wrong again.


class Export(Record):
    stored: StoredAttempt
    folder: str
    files: list[str]
    commands: dict[str, str]  # By what they build from: "source" or "IR".
    notes: list[str]
    wrong_outputs: bool  # Whether the outputs in `data` differ from the expected ones.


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
    commands, notes = _write_sources(out, case.kernel, job.request)
    if workload:
        write_host_program(out, workload, outputs)
    files = [name for name in (README, PROGRAM, CODE, IR, SOURCES, DATA) if (out / name).exists()]
    is_wrong = bool(workload and outputs and judge(workload, outputs).hits)
    return Export(stored, str(out), files, commands, notes, is_wrong)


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


def _write_sources(out: Path, kernel: Kernel, request: Request) -> tuple[dict[str, str], list[str]]:
    """Returns the commands that build them, and notes on what had to be left out."""
    arch, toolchain = request.case.arch, request.toolchain
    if kernel.prebuilt:
        return {}, ["The kernel was given as a code object, so there is no source or IR."]
    if not (os.path.isfile(kernel.path) and toolchain.compiler and os.path.isfile(toolchain.compiler)):
        return {}, ["The source or its compiler is gone, so there is no source or IR."]
    try:
        artifact = build_artifact(kernel, arch, toolchain)
    except BuildError:
        artifact = None
    if (artifact and artifact.digest) != request.blobs.get("artifact"):
        return {}, ["The source no longer compiles to the code that ran, so the source and its IR are left out."]
    words = copy_sources(out, kernel, artifact, toolchain)
    commands = {"source": shlex.join(_source_command(request, kernel, words))}
    if not has_ir(kernel):
        return commands, []
    try:
        (out / IR).write_text(emit_ir(kernel, arch, toolchain))
    except BuildError:
        return commands, ["The compiler fails before code generation, so there is no IR."]
    from_ir = clang_command(Kernel(IR, back_end_flags(kernel.flags)), arch, toolchain)
    return commands | {"IR": shlex.join([*from_ir, "-o", CODE])}, []


def _source_command(request: Request, kernel: Kernel, words: list[str]) -> list[str]:
    """For a ROCm install, whose own HIP headers take the place of those that regress may have used."""
    case = request.case
    hip = ["hipcc", "-O3", f"--offload-arch={case.arch}"]
    if isinstance(case.body, Command):
        return [*hip, *words, "-o", "repro"]
    if kernel.path.endswith((".ll", ".bc", ".s")):
        bare = clang_command(replace(kernel, flags=()), case.arch, replace(request.toolchain, flags=()))[:-1]
        return [*bare, *words, "-o", CODE]
    return [*hip, "-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", *words, "-o", CODE]
