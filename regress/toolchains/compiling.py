"""Compiles one kernel and links it into a code object."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from regress.errors import InputError, MachineError, RegressError, raise_for_machine_fault
from regress.model import Kernel, Record, Toolchain

HEADERS = Path(__file__).parent / "include"
_COMPILE_SECONDS = 1800  # Only a compiler that hangs takes this long over one kernel.
_DIAGNOSTIC_CHARACTERS = 16_000


class BuildError(RegressError):
    """The compiler rejected the kernel. The message is its first error, and `log` is its whole output."""

    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log


class CompilerOutput(Record):
    code: bytes
    log: str
    includes: list[Path]


def working_folder(kernel: Kernel) -> Path:
    return Path(kernel.folder) if kernel.folder else Path(kernel.path).absolute().parent


def compile_flags(kernel: Kernel, arch: str, toolchain: Toolchain) -> list[str]:
    """The toolchain's flags come last, so that they override the kernel's."""
    return [*_language_flags(Path(kernel.path).suffix, arch, toolchain), *kernel.flags, *toolchain.flags]


def _language_flags(suffix: str, arch: str, toolchain: Toolchain) -> list[str]:
    target = ["--target=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-nogpulib"]
    if suffix == ".s":
        return [*target, "-Qunused-arguments"]
    if suffix in (".ll", ".bc"):
        # These flags run only code generation, as llc would. TheRock ships no llc.
        return [*target, "-O3", "-Xclang", "-disable-llvm-passes", "-Qunused-arguments"]
    # Emit a relocatable object, so that a linker borrowed from another install never generates the code.
    hip = ["-x", "hip", f"--offload-arch={arch}", "--offload-device-only", "-fhip-emit-relocatable"]
    hip += ["--no-gpu-bundle-output", "-fuse-cuid=none", "-O3"]
    if toolchain.root and Path(toolchain.root, "include/hip/hip_runtime.h").is_file():
        return [*hip, *_rocm_flags(Path(toolchain.root))]
    # If clang finds any ROCm, as through $ROCM_PATH, it wraps the C++ headers in ones that need ROCm's own.
    no_rocm = ["--start-no-unused-arguments", "-nohipwrapperinc", "--end-no-unused-arguments", "-nogpulib", "-nogpuinc"]
    return [*hip, *no_rocm, "-isystem", str(HEADERS), "-include", "hip/hip_runtime.h"]


def _rocm_flags(root: Path) -> list[str]:
    """Clang looks for the device libraries behind the root's `amdgcn` link, which the rocm-sdk-core wheel lacks."""
    libraries = root / "lib/llvm/amdgcn/bitcode"
    if libraries.is_dir() and not (root / "amdgcn/bitcode").is_dir():
        return [f"--rocm-path={root}", f"--rocm-device-lib-path={libraries}"]
    return [f"--rocm-path={root}"]


def compile_kernel(kernel: Kernel, arch: str, toolchain: Toolchain) -> CompilerOutput:
    if toolchain.compiler is None:
        raise InputError(f"toolchain {toolchain.name!r} has no compiler for {kernel.path}; give it a `path`")
    if toolchain.linker is None:
        raise MachineError(
            f"toolchain {toolchain.name!r} has no ld.lld, and there is none to borrow; "
            "install lld, or run `regress toolchain add llvm@22`"
        )
    with tempfile.TemporaryDirectory(prefix="regress-") as scratch:
        unlinked, linked, rule = (Path(scratch, name) for name in ("kernel.o", "kernel.hsaco", "kernel.d"))
        source = str(Path(kernel.path).absolute())
        # The driver ignores -MD in a device-only build, so the front end is asked directly.
        depends = ("-dependency-file", str(rule), "-MT", "kernel", "-sys-header-deps")
        flags = compile_flags(kernel, arch, toolchain) + [word for each in depends for word in ("-Xclang", each)]
        log = _run_tool(
            [toolchain.compiler, *flags, "-c", source, "-o", str(unlinked)], kernel, toolchain, Path(scratch)
        )
        _check_object(unlinked, kernel, toolchain)
        link = [toolchain.linker, "-shared", "--no-undefined", str(unlinked), "-o", str(linked)]
        log += _run_tool(link, kernel, toolchain, Path(scratch))
        includes = _prerequisites(os.fsdecode(rule.read_bytes())) if rule.exists() else []
        return CompilerOutput(linked.read_bytes(), log, [working_folder(kernel) / path for path in includes])


def _check_object(unlinked: Path, kernel: Kernel, toolchain: Toolchain) -> None:
    """Given bitcode, a borrowed linker would generate the code in place of the compiler under test."""
    accepted = (b"\x7fELF",) if "linker" in toolchain.borrowed else (b"\x7fELF", b"BC\xc0\xde")
    if not (unlinked.exists() and unlinked.read_bytes().startswith(accepted)):
        raise InputError(
            f"{kernel.path}: with these flags, {toolchain.name} makes no machine code; "
            "remove any flag like -S, -emit-llvm, -flto or -fgpu-rdc"
        )


def _run_tool(argv: list[str], kernel: Kernel, toolchain: Toolchain, scratch: Path) -> str:
    tool = Path(argv[0]).name
    try:
        done = subprocess.run(
            argv,
            cwd=working_folder(kernel),
            env={**os.environ, **toolchain.env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_COMPILE_SECONDS,
        )
    except OSError as error:
        raise MachineError(f"{argv[0]} cannot be run: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise BuildError(f"{tool} did not finish in {_COMPILE_SECONDS} s", "") from error
    if done.returncode != 0:
        raise_for_machine_fault(f"the build of {kernel.path}", done.returncode, done.stdout, scratch)
        if missing := re.search(r"error while loading shared libraries: .*", done.stdout):
            raise MachineError(f"{tool} cannot start: {missing[0]}")
        first_error = re.search(r"^.*\berror\b.*$", done.stdout, re.MULTILINE | re.IGNORECASE)
        message = first_error[0] if first_error else f"{tool} ended with status {done.returncode}"
        raise BuildError(message, done.stdout[:_DIAGNOSTIC_CHARACTERS])
    return done.stdout


def _prerequisites(rule: str) -> list[str]:
    """The files that a make rule depends on, with clang's escapes undone."""
    words = re.findall(r"(?:\\[ #]|\S)+", rule.replace("\\\n", " ").partition(":")[2])
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
