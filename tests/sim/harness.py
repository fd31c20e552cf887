"""Compiles kernels with a real toolchain and simulates them. The simulator's benchmarks use it too."""

import functools
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from regress.cache import cache_folder, read_blob, write_atomically
from regress.isa.code_object import read_code_object
from regress.isa.disassembly import disassemble, parse_listing
from regress.model import Kernel, digest_of
from regress.runners.sim.attempt import attempt, launch
from regress.sim.decoding import kernel_instructions
from regress.sim.program import Program
from regress.sim.records import code_record, module_record
from regress.sim.settings import checked_settings
from regress.suite.data import make_workload
from regress.suite.loading import load_cases
from regress.suite.workload import Buffer, Workload
from regress.toolchains.artifacts import build_artifact
from regress.toolchains.resolve import resolve_toolchain

ROOT = Path(__file__).parent.parent.parent


@functools.cache
def llvm(version):
    return resolve_toolchain(f"llvm@{version}")


class ListedProgram(Program):
    """Decoded from one listing, which is quicker than running llvm-objdump for each of many kernels."""

    def __init__(self, code_object, listing, settings=()):
        self.code_object = code_object
        self.instructions = {each.address: each for each in parse_listing(listing)}
        super().__init__(module_record(code_object), self.code_record, checked_settings(dict(settings), "the test"))

    def code_record(self, name):
        kernel = self.code_object.kernel(name)
        own, instructions = kernel_instructions(
            self.code_object,
            kernel,
            lambda span: [self.instructions[at] for at in span[::4] if at in self.instructions],
        )
        return code_record(own, kernel.entry, instructions)


class LaunchError(Exception):
    """The kernel did not reach its end."""

    def __init__(self, run):
        super().__init__(run.message)
        self.status = run.status


def load(data, version=22):
    return ListedProgram(read_code_object(data, "kernel"), disassemble(data, "gfx1250", llvm(version).objdump))


def artifact(source, *flags, version=22, suffix=".hip"):
    """`source` is a path, or the text itself."""
    if isinstance(source, str):
        text, source = source, cache_folder("test-sources") / f"{digest_of(source)[:20]}{suffix}"
        write_atomically(source, text.encode())
    return read_blob(build_artifact(Kernel(str(source), flags), "gfx1250", llvm(version)).digest)


@functools.lru_cache(maxsize=4)
def build(source, *flags, version=22, suffix=".hip"):
    return load(artifact(source, *flags, version=version, suffix=suffix), version)


@dataclass
class Out:
    """An output, which starts as `initial` or else as bytes of 0xa5."""

    expected: np.ndarray
    initial: np.ndarray | None = None
    tolerance: float | None = None


def workload(program, entry, args, grid=1, block=32, shared_bytes=0, cluster=1):
    """An array is a buffer, and a NumPy scalar is passed by value."""
    kernel = program.code_object.kernel(entry)
    kernarg, buffers = bytearray(), []
    for number, (slot, arg) in enumerate(zip(kernel.arguments, args, strict=False)):
        kernarg = kernarg.ljust(slot.offset, b"\0")
        kernarg += arg.tobytes() if isinstance(arg, np.generic) else bytes(8)
        if not isinstance(arg, np.generic):
            buffers.append(_buffer(f"arg{number}", arg, slot.offset))
    shape = _triple(grid), _triple(block), shared_bytes
    return Workload(kernel.name, *shape, bytes(kernarg), tuple(buffers), cluster=_triple(cluster))


def _buffer(name, arg, offset):
    if not isinstance(arg, Out):
        return Buffer(name, arg.dtype.name, arg.shape, arg.tobytes(), offset)
    initial = b"\xa5" * arg.expected.nbytes if arg.initial is None else arg.initial.tobytes()
    buffer = Buffer(name, arg.expected.dtype.name, arg.expected.shape, initial, offset, output=True)
    return msgspec.structs.replace(buffer, expected=arg.expected.tobytes(), rtol=arg.tolerance, atol=arg.tolerance)


def _triple(size):
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]


def results(program, work, seeds, seconds=60):
    return [attempt(program, work, seed, seconds) for seed in range(seeds)]


def failures(program, work, seeds):
    """The message of every attempt that did not pass."""
    return [result.message for result in results(program, work, seeds) if result.outcome != "pass"]


def buffers_after(program, work, seed=0):
    run, regions = launch(program, work, seed, 60)
    if run.status:
        raise LaunchError(run)
    return [
        region.data.view(buffer.dtype).reshape(buffer.shape)
        for region, buffer in zip(regions, work.buffers, strict=True)
    ]


def pipeline(version, *flags):
    """The shipped pipeline's program and workload, built with these flags."""
    case = next(case for case in load_cases([ROOT / "suites/lds-drain.toml"]) if case.name == "pipeline")
    program = build(Path(case.body.kernel.path), "-O3", *flags, version=version)
    return program, make_workload(case, program.code_object)
