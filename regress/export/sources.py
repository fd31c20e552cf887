"""Copies a kernel's source with the project's headers that it includes, and says how to compile the copy."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from regress.model import Command, Kernel, Toolchain
from regress.suite.source_flags import LINKER_INPUT
from regress.toolchains.compiling import BuildError, compile_object, for_compiling_only, working_folder
from regress.toolchains.rocm import HEADERS, header_flags

SOURCES = "source"

_INCLUDE_OPTION = re.compile(r"(-I|-isystem|-iquote|-include)(.*)")


def copy_sources(folder: Path, kernel: Kernel, includes: Iterable[Path], toolchain: Toolchain) -> Path:
    """Returns the folder that `folder / SOURCES` stands for."""
    installed = [HEADERS, *(Path(root) for root in ("/usr", toolchain.root, toolchain.rocm) if root and root != "/")]
    included = [Path(os.path.normpath(path)) for path in includes]
    files = {Path(kernel.path), *(path for path in included if not any(map(path.resolve().is_relative_to, installed)))}
    root = Path(os.path.commonpath([path.parent for path in files]))
    for path in files:
        copy = folder / SOURCES / path.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return root


def moved_source(kernel: Kernel, root: Path, copy: Path) -> tuple[list[str], str]:
    """The source's flags and its path, with the paths below `root` moved to `copy`."""

    def moved(text: str) -> str:
        path = Path(os.path.normpath(working_folder(kernel) / text))
        return str(copy / path.relative_to(root)) if path.is_relative_to(root) else str(path)

    flags = []
    for previous, flag in zip(("", *kernel.flags), kernel.flags, strict=False):
        follows, joined = _INCLUDE_OPTION.fullmatch(previous), _INCLUDE_OPTION.fullmatch(flag)
        if follows and not follows[2]:
            flags.append(moved(flag))
        else:
            flags.append(joined[1] + moved(joined[2]) if joined and joined[2] else flag)
    return flags, moved(kernel.path)


def host_includes(source: Kernel, arch: str, toolchain: Toolchain) -> list[Path]:
    """A program's host side may include headers that its device side does not. Empty if it cannot be preprocessed."""
    flags = ["-x", "hip", f"--offload-arch={arch}", "--offload-host-only", "-nogpulib", "-E", *header_flags(toolchain)]
    try:
        return compile_object(source, flags + for_compiling_only([*source.flags, *toolchain.flags]), toolchain).includes
    except BuildError:
        return []


def files_left_behind(source: Kernel, command: Command) -> list[str]:
    """The libraries in a program's flags, and the files that its arguments name."""
    libraries = [working_folder(source) / flag for flag in source.flags if LINKER_INPUT.fullmatch(flag)]
    named = [Path(command.cwd, part) for word in command.line[1:] for part in word.split("=")]
    return [path.name for path in (*libraries, *named) if os.path.isfile(path)]
