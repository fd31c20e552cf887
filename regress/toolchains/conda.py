"""Downloads LLVM releases from conda-forge into the cache, without conda and without root."""

import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from regress.cache import cache_folder
from regress.errors import InputError, MachineError
from regress.toolchains.install import BORROWED_FOLDER, version_key
from regress.toolchains.sources import ToolchainSource

_CHANNEL = "conda-forge"
_WHOLE = ".regress-whole"  # Written last: a prefix without it is what an interrupted download left.


class CondaForge(ToolchainSource):
    name = "conda-forge"

    def installed(self) -> list[Path]:
        return [mark.parent for mark in sorted(cache_folder("toolchains").glob(f"llvm-*/{_WHOLE}"))]

    def download(self, spec: str) -> Path | None:
        wanted = re.fullmatch(r"llvm@((\d+)(\.\d+){0,2})", spec)
        if wanted is None:
            return None
        with FileLock(cache_folder("toolchains") / "download.lock"):
            version, compiler, borrowed = _choose_release(spec, wanted[1], wanted[2])
            prefix = cache_folder("toolchains") / f"llvm-{version}"
            if not (prefix / _WHOLE).exists():
                megabytes = sum(record.size or 0 for record in [*compiler, *borrowed]) >> 20
                print(f"Downloading LLVM {version} from {_CHANNEL} (up to {megabytes} MB)", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                _install(compiler, prefix)
                if borrowed:
                    _install(borrowed, prefix / BORROWED_FOLDER)
                (prefix / _WHOLE).touch()
        return prefix


def remove_download(prefix: Path) -> None:
    with FileLock(cache_folder("toolchains") / "download.lock"):
        (prefix / _WHOLE).unlink()
        shutil.rmtree(prefix)


def _choose_release(spec: str, wanted: str, major: str) -> tuple[str, list[Any], list[Any]]:
    """The newest match that has its own linker and disassembler, or else the newest, with borrowed ones."""
    versions = [version for version in _versions(f"clang-{major}") if f"{version}.".startswith(f"{wanted}.")]
    for with_tools in (True, False):
        for version in versions:
            # The code generator is in libllvm, which the solver would otherwise take from a later release.
            names = [f"clang-{major}", f"libllvm{major}", *(["lld", "llvm-tools"] if with_tools else [])]
            if compiler := _solve([f"{name} =={version}" for name in names]):
                return version, compiler, [] if with_tools else _newest_tools()
    known = ", ".join(_versions(f"clang-{major}")) or f"no release of LLVM {major}"
    raise InputError(f"toolchain {spec!r} cannot be downloaded: {_CHANNEL} has {known}")


def _newest_tools() -> list[Any]:
    """Left to itself the solver may settle on an older release, whose disassembler lacks instructions."""
    solutions = (_solve([f"lld =={version}", f"llvm-tools =={version}"]) for version in _versions("lld"))
    return next(filter(None, solutions), [])


def _versions(package: str) -> list[str]:
    import rattler

    query = rattler.Gateway().query([_CHANNEL], [rattler.Subdir.current()], [package], recursive=False)
    found = {str(record.version) for records in _await(query) for record in records}
    return sorted((v for v in found if re.fullmatch(r"[\d.]+", v)), key=version_key, reverse=True)


def _solve(specs: Sequence[str]) -> list[Any] | None:
    import rattler
    from rattler.exceptions import SolverError

    solving = rattler.solve([_CHANNEL], specs, virtual_packages=rattler.VirtualPackage.detect())
    records: list[Any] | None = _await(solving, no_answer=SolverError)
    return records


def _install(records: list[Any], prefix: Path) -> None:
    import rattler

    _await(rattler.install(records, prefix, cache_dir=cache_folder("packages"), show_progress=True))


def _await(work: Any, no_answer: type[Exception] | tuple[()] = ()) -> Any:
    import asyncio

    try:
        return asyncio.run(work)
    except no_answer:
        return None
    except Exception as error:  # rattler's errors share no base class.
        raise MachineError(
            f"downloading from {_CHANNEL} failed: {error}; check the network, or name an installed compiler"
        ) from error
