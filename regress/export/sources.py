"""Copies a kernel's source with the project's headers that it includes, and says how to compile the copy."""

import os
import re
import shutil
from pathlib import Path

from regress.model import Kernel, Toolchain
from regress.toolchains.artifacts import Artifact
from regress.toolchains.compiling import working_folder
from regress.toolchains.rocm import HEADERS

SOURCES = "source"

_INCLUDE_OPTION = re.compile(r"(-I|-isystem|-iquote|-include)(.*)")


def copy_sources(folder: Path, kernel: Kernel, artifact: Artifact | None, toolchain: Toolchain) -> list[str]:
    """Returns the source's flags and then its path, with the paths in them relative to `folder`."""
    installed = [HEADERS, *(Path(root) for root in ("/usr", toolchain.root, toolchain.rocm) if root and root != "/")]
    included = (
        [Path(os.path.normpath(path)) for path, digest in artifact.made_from.items() if digest] if artifact else []
    )
    files = {Path(kernel.path), *(path for path in included if not any(map(path.resolve().is_relative_to, installed)))}
    root = Path(os.path.commonpath([path.parent for path in files]))
    for path in files:
        copy = folder / SOURCES / path.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)

    def moved(text: str) -> str:
        path = Path(os.path.normpath(working_folder(kernel) / text))
        return str(SOURCES / path.relative_to(root)) if path.is_relative_to(root) else str(path)

    words = []
    for previous, flag in zip(("", *kernel.flags), kernel.flags, strict=False):
        follows, joined = _INCLUDE_OPTION.fullmatch(previous), _INCLUDE_OPTION.fullmatch(flag)
        if follows and not follows[2]:
            words.append(moved(flag))
        else:
            words.append(joined[1] + moved(joined[2]) if joined and joined[2] else flag)
    return [*words, *toolchain.flags, moved(kernel.path)]
