"""The artifact cache: a kernel is compiled again only when something that it was made from has changed."""

import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from regress.cache import CacheEntry, cache_folder, has_blob, read_entry, store_blob, write_entry
from regress.model import Kernel, Toolchain, digest_of
from regress.toolchains.compiling import CompilerOutput, compile_flags, compile_kernel, working_folder
from regress.toolchains.digests import file_digest
from regress.toolchains.rocm import device_libraries

_COMPILER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS", "HIPCC_COMPILE_FLAGS_APPEND")
_ROCM_VARIABLES = ("ROCM_PATH", "HIP_PATH", "HIP_DEVICE_LIB_PATH")


class Artifact(CacheEntry):
    digest: str  # Of the blob that holds the code object, a host object or an executable.
    log: str  # What the compiler printed.
    made_from: dict[str, str | None]  # Each header's digest. None marks a path that must stay empty.


def build_artifact(kernel: Kernel, arch: str, toolchain: Toolchain) -> Artifact:
    """The kernel's code object. Raises `BuildError`."""
    flags = compile_flags(kernel, arch, toolchain)
    return cached_build(kernel, toolchain, flags, lambda: compile_kernel(kernel, arch, toolchain))


def cached_build(
    kernel: Kernel,
    toolchain: Toolchain,
    flags: list[str],
    build: Callable[[], CompilerOutput],
    blobs: Sequence[str] = (),
) -> Artifact:
    """`blobs` are the build's other inputs. Concurrent builds need no lock, as each writes its files atomically."""
    source = Path(kernel.path).absolute()
    # Any word of a flag may name an input file: a plugin, a bitcode library or a response file.
    inputs = [working_folder(kernel) / word for flag in flags for word in re.split("[=@]", flag)]
    if "-nogpulib" not in flags:
        inputs += device_libraries(toolchain)
    key = [toolchain.digest, flags, str(source), str(working_folder(kernel)), _digests([source, *inputs]), *blobs]
    variables = [os.environ.get(name) for name in (*_COMPILER_VARIABLES, *_ROCM_VARIABLES)]
    entry = cache_folder("artifacts") / digest_of([key, variables])
    if (cached := read_entry(entry, Artifact)) and _is_up_to_date(cached):
        return cached
    started = time.time()
    compiled = build()
    watched = [*compiled.includes, *_shadowing_paths(compiled.includes, kernel, flags)]
    artifact = Artifact(store_blob(compiled.code), compiled.log, _digests(watched))
    # A file that was saved during the compile may not be what the compiler read.
    was_edited = any(os.path.isfile(path) and path.stat().st_ctime >= started for path in [source, *watched])
    # Neither an assembler nor the last stage of -save-temps lists what was included.
    knows_headers = source.suffix in (".ll", ".bc") or source in compiled.includes
    if knows_headers and not was_edited:
        write_entry(entry, artifact)
    return artifact


def _is_up_to_date(artifact: Artifact) -> bool:
    return _digests([Path(path) for path in artifact.made_from]) == artifact.made_from and has_blob(artifact.digest)


def _digests(paths: list[Path]) -> dict[str, str | None]:
    return {str(path): file_digest(path) if os.path.isfile(path) else None for path in paths}


def _shadowing_paths(includes: list[Path], kernel: Kernel, flags: list[str]) -> list[Path]:
    """The paths at which a new header would be found before one of the included ones."""
    searched = [Path(kernel.path).absolute().parent]
    for flag, following in zip(flags, [*flags[1:], ""], strict=True):
        if found := re.fullmatch(r"-(?:I|isystem|iquote)(.*)", flag):
            searched.append(working_folder(kernel) / (found[1] or following))
    return [folder.joinpath(*path.parts[-depth:]) for folder in searched for path in includes for depth in (1, 2)]
