"""The static checks without a suite: on sources, code objects, bundles and host binaries."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from regress.cache import read_blob
from regress.errors import InputError, suggestion
from regress.isa.checks.checking import KernelReport, check_kernel, chosen_rules
from regress.isa.checks.expectations import check_names
from regress.isa.code_object import CodeObject, is_named, read_code_object
from regress.isa.containers import code_objects_in, is_container
from regress.isa.disassembly import NotDisassembled, disassemble, parse_listing
from regress.isa.flow.control_flow import Program
from regress.model import Kernel, Record, Toolchain, Waiver
from regress.plugins.manager import isa_rules
from regress.runners.isa.runner import objdump_of
from regress.suite.bodies import HIP_SUFFIXES, SOURCE_SUFFIXES
from regress.suite.source_flags import SourceFlags
from regress.toolchains.artifacts import build_artifact
from regress.toolchains.compiling import BuildError
from regress.toolchains.resolve import default_toolchain, resolve_toolchain

_MAGIC_BYTES = 32  # Enough to tell the kind of a file, so that a foreign one is refused unread.
DEFAULT_ARCH = "gfx1250"
BYTES_WORTH_WORKERS = 1 << 20  # Below this, starting them takes longer than the checks.


class CheckOptions(Record):
    toolchain: str | None = None
    archs: tuple[str, ...] = ()  # Empty: gfx1250 for a source, and whatever a binary holds.
    flags: tuple[str, ...] = ()
    entries: tuple[str, ...] = ()
    rules: tuple[str, ...] | None = None
    waivers: tuple[Waiver, ...] = ()
    counts: dict[str, str] = {}
    block: tuple[int, int, int] | None = None
    slots: int | None = None
    compile_commands: str | None = None


class CheckedKernel(Record):
    file: str
    arch: str
    report: KernelReport


class FailedBuild(Record):
    file: str
    arch: str
    message: str
    log: str


class CheckSummary(Record):
    toolchain: Toolchain
    kernels: list[CheckedKernel]
    failed_builds: list[FailedBuild]
    empty_files: list[str]  # They have no kernel, so nothing in them was checked.
    counts: tuple[str, ...]


class _Binary(NamedTuple):
    data: bytes
    code: CodeObject


def check_files(files: Sequence[str], options: CheckOptions, status: Callable[[str], None]) -> CheckSummary:
    """Every binary is read before anything is compiled or checked, so that bad input is refused at once."""
    chosen_rules(isa_rules(), options.rules, options.waivers)
    check_names(options.counts, {})
    contents = {file: _binaries_in(file, options.archs) for file in files}
    source_archs = options.archs or (DEFAULT_ARCH,)
    archs = {binary.code.arch for found in contents.values() for binary in found or ()}
    if None in contents.values():
        archs.update(source_archs)
    toolchain = resolve_toolchain(options.toolchain) if options.toolchain else default_toolchain(archs)
    objdump = objdump_of(toolchain)
    binaries, failed = [], []
    for file, found in contents.items():
        binaries += found or []
        for arch in source_archs if found is None else ():
            status(f"building {file} for {arch} with {toolchain.name}")
            try:
                binaries.append(_build(file, arch, options, toolchain))
            except BuildError as error:
                failed.append(FailedBuild(file, arch, str(error), error.log))
    _refuse_unknown_entries(binaries, options.entries if not failed else ())
    kernels = [kernel for found in _check_all(binaries, objdump, options, status) for kernel in found]
    with_result = {binary.code.origin for binary in binaries if binary.code.kernels} | {build.file for build in failed}
    empty = [file for file in contents if file not in with_result]
    return CheckSummary(toolchain, kernels, failed, empty, tuple(options.counts))


def _binaries_in(file: str, archs: tuple[str, ...]) -> list[_Binary] | None:
    """The file's code objects for those targets, or None if the file is a source."""
    try:
        with open(file, "rb") as stream:
            data = stream.read(_MAGIC_BYTES)
            if is_container(data):
                data += stream.read()
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror}") from error
    if not is_container(data) and file.endswith(SOURCE_SUFFIXES):
        return None
    if data and not is_container(data):
        raise InputError(
            f"{file}: it is not a code object, an offload bundle, or a host program or library; "
            f"a source ends in one of {', '.join(SOURCE_SUFFIXES)}"
        )
    binaries = [_Binary(each, read_code_object(each, file)) for each in dict.fromkeys(code_objects_in(data, file))]
    wanted = [binary for binary in binaries if not archs or any(map(binary.code.suits, archs))]
    if not wanted:
        targets = sorted({binary.code.target for binary in binaries})
        raise InputError(f"{file}: it holds code for {', '.join(targets)}, not {', '.join(archs)}; change --arch")
    return wanted


def _build(file: str, arch: str, options: CheckOptions, toolchain: Toolchain) -> _Binary:
    flags = SourceFlags(options.flags, options.compile_commands).for_source(file)
    source = Kernel(file, flags, folder=str(Path.cwd()), has_host_code=file.endswith(HIP_SUFFIXES))
    artifact = build_artifact(source, arch, toolchain)
    data = read_blob(artifact.digest)
    return _Binary(data, read_code_object(data, file))


def _refuse_unknown_entries(binaries: list[_Binary], entries: tuple[str, ...]) -> None:
    kernels = [kernel for binary in binaries for kernel in binary.code.kernels]
    for entry in entries:
        if not any(is_named(kernel.name, entry) for kernel in kernels):
            hint = suggestion(entry, {kernel.plain_name for kernel in kernels})
            raise InputError(f"--entry: no kernel is named {entry!r}; {hint}")


def _check_all(
    binaries: list[_Binary], objdump: str, options: CheckOptions, status: Callable[[str], None]
) -> Iterator[list[CheckedKernel]]:
    check = partial(_check_binary, objdump=objdump, options=options)
    if options.slots == 1 or len(binaries) < 2 or sum(len(binary.data) for binary in binaries) < BYTES_WORTH_WORKERS:
        yield from map(check, binaries)
        return
    status(f"checking {len(binaries):,} code objects")
    pool = ProcessPoolExecutor(options.slots, get_context("forkserver"))
    try:
        yield from pool.map(check, binaries)
    finally:
        pool.shutdown(cancel_futures=True)


def _check_binary(binary: _Binary, objdump: str, options: CheckOptions) -> list[CheckedKernel]:
    code, entries = binary.code, options.entries
    kernels = [each for each in code.kernels if not entries or any(is_named(each.name, entry) for entry in entries)]
    if not kernels:
        return []
    try:
        program = Program(code, parse_listing(disassemble(binary.data, code.arch, objdump)))
    except NotDisassembled as error:
        raise InputError(f"{code.origin}: {error}") from error
    rules = chosen_rules(isa_rules(), options.rules, options.waivers)
    return [
        CheckedKernel(
            code.origin,
            code.target,
            check_kernel(program, kernel, rules, options.waivers, options.counts, options.block),
        )
        for kernel in kernels
    ]
