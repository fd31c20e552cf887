"""Builds a HIP source with a main() into an executable.

No download has clang-offload-bundler, so the driver cannot do this alone. The device side is compiled as any kernel
is. The host side refers to it as `__hip_fatbin`, and the link defines that symbol.
"""

import re
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from regress.cache import read_blob
from regress.errors import InputError, MachineError
from regress.model import Kernel, Toolchain
from regress.toolchains.artifacts import Artifact, build_artifact, cached_build
from regress.toolchains.compiling import (
    BuildError,
    CompilerOutput,
    compile_object,
    for_compiling_only,
    listed_files,
    run_tool,
)
from regress.toolchains.rocm import header_flags

_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_CODE_ALIGNMENT = 4096
_FAT_BINARY = f"""
.section .hip_fatbin, "a", @progbits
.globl __hip_fatbin
.balign {_CODE_ALIGNMENT}
__hip_fatbin: .incbin "device.hipfb"
.section .note.GNU-stack, "", @progbits
"""
_NO_SYSTEM_LIBRARY = re.compile(
    r"cannot open S?crt\w+\.o|unable to find library -l(stdc\+\+|gcc\w*|c|m)$", re.MULTILINE
)


class ProgramArtifacts(NamedTuple):
    """Digests of blobs."""

    device_code: str
    executable: str


def build_program(source: Kernel, arch: str, toolchain: Toolchain, runtime: Path, *, rpath: bool) -> ProgramArtifacts:
    """Links the program to `runtime`, a libamdhip64. With `rpath`, it also loads that one. Raises `BuildError`."""
    try:
        return _build_program(source, arch, toolchain, runtime, rpath)
    except BuildError as error:
        _raise_for_known_cause(error, source, toolchain)
        raise


def _build_program(source: Kernel, arch: str, toolchain: Toolchain, runtime: Path, rpath: bool) -> ProgramArtifacts:
    with ThreadPoolExecutor(1) as pool:
        host = pool.submit(_build_host_side, source, arch, toolchain)
        device = build_artifact(source, arch, toolchain).digest
    objects = device, host.result().digest
    flags = ["--driver-mode=g++", f"--ld-path={toolchain.linker}", "-Qunused-arguments", "-pthread"]
    flags += ["-L", str(runtime.parent), *_host_flags(source, toolchain), str(runtime)]
    if rpath:
        flags += ["-Xlinker", f"-rpath={runtime.parent}"]
    linked = cached_build(source, toolchain, flags, lambda: _link(source, arch, toolchain, flags, *objects), objects)
    return ProgramArtifacts(device, linked.digest)


def _host_flags(source: Kernel, toolchain: Toolchain) -> list[str]:
    """LLVM's own options, such as -opt-bisect-limit, are meant for the device side."""
    flags = [*source.flags, *toolchain.flags]
    return [
        flag
        for previous, flag in zip(["", *flags], flags, strict=False)
        if previous != "-mllvm" and flag.partition("=")[0] != "-mllvm"
    ]


def _build_host_side(source: Kernel, arch: str, toolchain: Toolchain) -> Artifact:
    flags = ["-x", "hip", f"--offload-arch={arch}", "--offload-host-only", "--no-offload-new-driver", "-nogpulib"]
    flags += ["-fhip-new-launch-api", "-fuse-cuid=none", "-O3", *header_flags(toolchain)]
    flags += for_compiling_only(_host_flags(source, toolchain))
    return cached_build(source, toolchain, flags, lambda: compile_object(source, flags, toolchain))


def _link(source: Kernel, arch: str, toolchain: Toolchain, flags: list[str], device: str, host: str) -> CompilerOutput:
    with tempfile.TemporaryDirectory(prefix="regress-") as name:
        scratch, compiler = Path(name), str(toolchain.compiler)
        (scratch / "host.o").write_bytes(read_blob(host))
        (scratch / "device.hipfb").write_bytes(_bundle(read_blob(device), arch))
        (scratch / "device.s").write_text(_FAT_BINARY)
        assemble = [compiler, "-c", f"{name}/device.s", "-I", name, "-o", f"{name}/device.o"]
        link = [compiler, f"{name}/host.o", f"{name}/device.o", *flags, "-o", f"{name}/program"]
        log = run_tool(assemble, source, toolchain, scratch)
        log += run_tool([*link, "-Xlinker", f"--dependency-file={name}/program.d"], source, toolchain, scratch)
        libraries = [path for path in listed_files(scratch / "program.d", source) if path.parent != scratch]
        return CompilerOutput((scratch / "program").read_bytes(), log, [Path(source.path).absolute(), *libraries])


def _raise_for_known_cause(error: BuildError, source: Kernel, toolchain: Toolchain) -> None:
    """None of these is a fault of the compiler under test."""
    if "No available targets are compatible with triple" in error.log:
        raise InputError(
            f"{toolchain.name} cannot generate code for this host, which a program needs; "
            'build it with -DLLVM_TARGETS_TO_BUILD="AMDGPU;Native"'
        ) from error
    if re.search(r"undefined symbol: main$", error.log, re.MULTILINE):
        raise InputError(
            f"{Path(source.path).name} has no main(), so it is not a program; add one, or describe a launch of its "
            "kernel in a suite. `regress check` takes it as it is"
        ) from error
    if missing := _NO_SYSTEM_LIBRARY.search(error.log):
        raise MachineError(f"a program needs the system's C++ library, but: {missing[0]}; install g++") from error


def _bundle(code: bytes, arch: str) -> bytes:
    """An offload bundle, as clang writes one: an empty entry for the host, and then the code object."""
    entries = {b"host-x86_64-unknown-linux-gnu-": 0, f"hipv4-amdgcn-amd-amdhsa--{arch}".encode(): len(code)}
    header = _BUNDLE_MAGIC + struct.pack("<Q", len(entries))
    for target, size in entries.items():
        header += struct.pack("<3Q", _CODE_ALIGNMENT, size, len(target)) + target
    return header.ljust(_CODE_ALIGNMENT, b"\0") + code
