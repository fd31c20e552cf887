"""The artifact cache: a kernel is compiled again only when something that it was made from has changed."""

import os
import re
import time
from pathlib import Path

from regress.cache import CacheEntry, cache_folder, has_blob, read_entry, store_blob, write_entry
from regress.model import Kernel, Toolchain, digest_of
from regress.toolchains.compiling import compile_flags, compile_kernel, folder_of
from regress.toolchains.digests import file_digest

_COMPILER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS", "HIPCC_COMPILE_FLAGS_APPEND")
_ROCM_VARIABLES = ("ROCM_PATH", "HIP_PATH", "HIP_DEVICE_LIB_PATH")

_BITCODE_FOLDERS = ("amdgcn/bitcode", "lib/llvm/amdgcn/bitcode", "lib/llvm/lib/clang/*/lib/amdgcn/bitcode")


class Artifact(CacheEntry):
    digest: str  # Of the blob that holds the code object.
    log: str  # What the compiler printed.
    made_from: dict[str, str | None]  # Each header's digest; None where a file would shadow one.


def build_artifact(kernel: Kernel, arch: str, toolchain: Toolchain) -> Artifact:
    """Raises `BuildError`. Concurrent builders need no lock: each writes whole files, with the same content."""
    flags = compile_flags(kernel, arch, toolchain)
    source = Path(kernel.path).absolute()
    # Plugins, bitcode libraries and response files are named in flags.
    named = [folder_of(kernel) / word for flag in flags for word in re.split("[=@]", flag)]
    if toolchain.root and "-nogpulib" not in flags:  # ROCm's device libraries, which no dependency file lists.
        named += [file for folder in _BITCODE_FOLDERS for file in Path(toolchain.root).glob(f"{folder}/*.bc")]
    recipe = [toolchain.digest, flags, str(source), str(folder_of(kernel)), _digests([source, *named])]
    variables = [os.environ.get(name) for name in (*_COMPILER_VARIABLES, *_ROCM_VARIABLES)]
    entry = cache_folder("artifacts") / digest_of([recipe, variables])
    if (cached := read_entry(entry, Artifact)) and _is_up_to_date(cached):
        return cached
    started = time.time()
    compiled = compile_kernel(kernel, arch, toolchain)
    watched = [*compiled.includes, *_shadows(compiled.includes, kernel, flags)]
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


def _shadows(includes: list[Path], kernel: Kernel, flags: list[str]) -> list[Path]:
    """Where a new header would be found in place of one that was used."""
    searched = [Path(kernel.path).absolute().parent]
    for flag, following in zip(flags, [*flags[1:], ""], strict=True):
        if found := re.fullmatch(r"-(?:I|isystem|iquote)(.*)", flag):
            searched.append(folder_of(kernel) / (found[1] or following))
    return [folder.joinpath(*path.parts[-depth:]) for folder in searched for path in includes for depth in (1, 2)]
