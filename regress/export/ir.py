"""A kernel as LLVM IR or as assembly, and the commands that compile it without regress."""

import re
from pathlib import Path

from regress.model import Kernel, Toolchain
from regress.toolchains.compiling import compile_flags, compile_object

# What else a HIP compilation is told is recorded in its IR, and -O3 is the default.
_BACK_END_FLAG = re.compile(r"-O[012sz]?|-m[\w=+.-]+")


def has_ir(kernel: Kernel) -> bool:
    return not (kernel.prebuilt or kernel.path.endswith(".s"))


def emit_ir(kernel: Kernel, arch: str, toolchain: Toolchain, *, optimized: bool = True) -> str:
    """The IR as it reaches code generation, or as it leaves the front end. Raises `BuildError`."""
    return compiler_text(kernel, arch, toolchain, *_ir_flags(optimized))


def emit_bitcode(kernel: Kernel, arch: str, toolchain: Toolchain, *, optimized: bool = True) -> bytes:
    return _compiler_output(kernel, arch, toolchain, *_ir_flags(optimized))


def _ir_flags(optimized: bool) -> list[str]:
    passes = [] if optimized else ["-Xclang", "-disable-llvm-passes"]
    return ["-emit-llvm", "-g0", "-fno-discard-value-names", *passes]


def compiler_text(kernel: Kernel, arch: str, toolchain: Toolchain, *flags: str) -> str:
    """What the compiler writes with `-S`."""
    return _compiler_output(kernel, arch, toolchain, "-S", *flags).decode(errors="replace")


def _compiler_output(kernel: Kernel, arch: str, toolchain: Toolchain, *flags: str) -> bytes:
    all_flags = [*compile_flags(kernel, arch, toolchain), "-Qunused-arguments", *flags]
    return compile_object(kernel, all_flags, toolchain).code


def back_end_flags(flags: tuple[str, ...]) -> tuple[str, ...]:
    """Those of a source's flags that its IR must be compiled with too."""
    return tuple(
        flag
        for previous, flag in zip(("", *flags), flags, strict=False)
        if previous == "-mllvm" or (previous != "-Xclang" and _BACK_END_FLAG.fullmatch(flag))
    )


def clang_command(kernel: Kernel, arch: str, toolchain: Toolchain) -> list[str]:
    """Compiles an IR file in the current folder, with the `clang` on the PATH. Add `-S` or `-c`, and `-o`."""
    flags = [flag for flag in compile_flags(kernel, arch, toolchain) if flag != "-Qunused-arguments"]
    return ["clang", *flags, Path(kernel.path).name]
