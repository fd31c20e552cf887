"""Compiles one kernel and links it into a code object."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from regress.errors import InputError, MachineError, RegressError, raise_for_machine_fault
from regress.model import Kernel, Record, Toolchain
from regress.suite.source_flags import LINKER_INPUT
from regress.toolchains.rocm import device_library_flags, header_flags, rocm_root_of

_COMPILE_SECONDS = 1800  # Only a compiler that hangs takes this long over one kernel.
_DIAGNOSTIC_CHARACTERS = 16_000
_LACKS_PART_OF_HIP = re.compile(r"(undeclared identifier|unknown type name) 'hip[A-Z]|'hip/\S+' file not found")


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
    flags = [*kernel.flags, *toolchain.flags]
    if kernel.has_host_code or _defines_main(Path(kernel.path)):
        flags = ["-DREGRESS_WHOLE_PROGRAM", *for_compiling_only(flags)]
    return [*_language_flags(kernel, arch, toolchain), *flags]


def for_compiling_only(flags: list[str]) -> list[str]:
    """A program's flags include the linker's. After `-x hip`, clang would take a library for another source."""
    kept = [
        flag
        for previous, flag in zip(["", *flags], flags, strict=False)
        if previous.startswith("-X") or not LINKER_INPUT.fullmatch(flag)
    ]
    return ["-Qunused-arguments", *kept]


def _defines_main(source: Path) -> bool:
    """A suite may launch or check a kernel of a whole program."""
    return source.is_file() and re.search(rb"\bint\s+main\s*\(", source.read_bytes()) is not None


def _language_flags(kernel: Kernel, arch: str, toolchain: Toolchain) -> list[str]:
    suffix = Path(kernel.path).suffix
    target = ["--target=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-nogpulib"]
    if suffix == ".s":
        return [*target, "-Qunused-arguments"]
    if suffix in (".ll", ".bc"):
        # By default only code generation runs, as in llc. TheRock ships no llc.
        passes = [] if kernel.optimize else ["-Xclang", "-disable-llvm-passes"]
        return [*target, "-O3", *passes, "-Qunused-arguments"]
    # Emit a relocatable object, so that a linker borrowed from another install never generates the code.
    hip = ["-x", "hip", f"--offload-arch={arch}", "--offload-device-only", "-fhip-emit-relocatable"]
    hip += ["--no-gpu-bundle-output", "-fuse-cuid=none", "-O3"]
    return [*hip, *header_flags(toolchain), *device_library_flags(toolchain, arch)]


def compile_command(kernel: Kernel, arch: str, toolchain: Toolchain) -> list[str]:
    """The command that compiles a kernel, or a program's device side. Add `-o`, and run it in `working_folder`."""
    return _command(kernel, compile_flags(kernel, arch, toolchain), toolchain)


def _command(kernel: Kernel, flags: list[str], toolchain: Toolchain) -> list[str]:
    if toolchain.compiler is None:
        raise InputError(f"toolchain {toolchain.name!r} has no compiler for {kernel.path}; give it a `path`")
    return [toolchain.compiler, *flags, "-c", str(Path(kernel.path).absolute())]


def compile_object(kernel: Kernel, flags: list[str], toolchain: Toolchain) -> CompilerOutput:
    """The code is a relocatable object, or is empty if the flags asked for none."""
    command = _command(kernel, flags, toolchain)
    with tempfile.TemporaryDirectory(prefix="regress-") as scratch:
        output, rule = Path(scratch, "kernel.o"), Path(scratch, "kernel.d")
        # The driver ignores -MD in a device-only build, so the front end is asked directly.
        for word in ("-dependency-file", str(rule), "-MT", "kernel", "-sys-header-deps"):
            command += ["-Xclang", word]
        log = run_tool([*command, "-o", str(output)], kernel, toolchain, Path(scratch))
        return CompilerOutput(output.read_bytes() if output.exists() else b"", log, listed_files(rule, kernel))


def compile_kernel(kernel: Kernel, arch: str, toolchain: Toolchain) -> CompilerOutput:
    if toolchain.compiler and toolchain.linker is None:
        raise MachineError(
            f"toolchain {toolchain.name!r} has no ld.lld, and there is none to borrow; "
            "install lld, or run `regress toolchain add llvm@22`"
        )
    compiled = compile_object(kernel, compile_flags(kernel, arch, toolchain), toolchain)
    _check_object(compiled.code, kernel, toolchain)
    with tempfile.TemporaryDirectory(prefix="regress-") as scratch:
        unlinked, linked = Path(scratch, "kernel.o"), Path(scratch, "kernel.hsaco")
        unlinked.write_bytes(compiled.code)
        link = [str(toolchain.linker), "-shared", "--no-undefined", str(unlinked), "-o", str(linked)]
        log = compiled.log + run_tool(link, kernel, toolchain, Path(scratch))
        return CompilerOutput(linked.read_bytes(), log, compiled.includes)


def _check_object(unlinked: bytes, kernel: Kernel, toolchain: Toolchain) -> None:
    """Given bitcode, a borrowed linker would generate the code in place of the compiler under test."""
    accepted = (b"\x7fELF",) if "linker" in toolchain.borrowed else (b"\x7fELF", b"BC\xc0\xde")
    if not unlinked.startswith(accepted):
        raise InputError(
            f"{kernel.path}: with these flags, {toolchain.name} makes no machine code; "
            "remove any flag like -S, -emit-llvm, -flto or -fgpu-rdc"
        )


def run_tool(argv: list[str], kernel: Kernel, toolchain: Toolchain, scratch: Path) -> str:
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
        if _LACKS_PART_OF_HIP.search(message) and rocm_root_of(toolchain) is None:
            message += "\nregress's own HIP headers may lack it; use a ROCm toolchain, or set `rocm` in regress.toml"
        raise BuildError(message, done.stdout[:_DIAGNOSTIC_CHARACTERS])
    return done.stdout


def listed_files(dependency_file: Path, kernel: Kernel) -> list[Path]:
    """The files that the first make rule depends on, with clang's and lld's escapes undone."""
    rules = os.fsdecode(dependency_file.read_bytes()) if dependency_file.exists() else ""
    words = re.findall(r"(?:\\[ #]|\S)+", rules.replace("\\\n", " ").partition(": ")[2].partition("\n")[0])
    return [working_folder(kernel) / re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
