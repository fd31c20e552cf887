"""Downloads LLVM releases from conda-forge into the cache, without conda and without root."""

import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from regress.cache import cache_folder
from regress.errors import InputError, MachineError
from regress.model import Record
from regress.toolchains.downloads import (
    MARKER,
    DownloadedFile,
    download_lock,
    downloaded_folders,
    files_are_intact,
    remove_download,
)
from regress.toolchains.install import BORROWED_FOLDER, version_key
from regress.toolchains.sources import ToolchainSource

_CHANNEL = "conda-forge"


class _PackageFile(Record, kw_only=True):
    path: str = msgspec.field(name="_path")
    path_type: str
    size_in_bytes: int = 0
    sha256: str = ""
    sha256_in_prefix: str = ""  # For a file into which the installer wrote the prefix.


class _PackageFiles(Record):
    paths: list[_PackageFile]


class _Package(Record):
    """A file in `conda-meta`, where the installer lists what it installed."""

    paths_data: _PackageFiles


class CondaForge(ToolchainSource):
    name = "conda-forge"

    def installed(self) -> list[Path]:
        return [prefix for prefix in downloaded_folders("llvm") if _is_intact(prefix)]

    def download(self, spec: str) -> Path | None:
        wanted = re.fullmatch(r"llvm@((\d+)(\.\d+){0,2})", spec)
        if wanted is None:
            return None
        with download_lock():
            version, compiler, borrowed = _choose_release(spec, wanted[1], wanted[2])
            prefix = cache_folder("toolchains") / f"llvm-{version}"
            if not _is_intact(prefix):
                if (prefix / MARKER).exists():
                    print(f"The download in {prefix} is damaged, and will be replaced", file=sys.stderr)
                megabytes = sum(record.size or 0 for record in [*compiler, *borrowed]) >> 20
                print(f"Downloading LLVM {version} from {_CHANNEL} (up to {megabytes} MB)", file=sys.stderr)
                remove_download(prefix)
                _install(compiler, prefix)
                if borrowed:
                    _install(borrowed, prefix / BORROWED_FOLDER)
                (prefix / MARKER).touch()
        return prefix


def _is_intact(prefix: Path) -> bool:
    files = []
    for package in [*prefix.glob("conda-meta/*.json"), *prefix.glob(f"{BORROWED_FOLDER}/conda-meta/*.json")]:
        try:
            listed = msgspec.json.decode(package.read_bytes(), type=_Package).paths_data.paths
        except (OSError, ValueError, msgspec.DecodeError):
            return False
        folder = package.parent.parent.relative_to(prefix)
        files += [
            DownloadedFile(f"{folder}/{file.path}", file.size_in_bytes, file.sha256_in_prefix or file.sha256)
            for file in listed
            if file.path_type == "hardlink"
        ]
    return bool(files) and files_are_intact(prefix, files)


def _choose_release(spec: str, wanted: str, major: str) -> tuple[str, list[Any], list[Any]]:
    """Prefers the newest match with its own linker and disassembler. Otherwise they come from another release."""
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
    """Tries each version in turn: the solver might pick an older one, whose disassembler lacks instructions."""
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
    records: list[Any] | None = _await(solving, ignored_error=SolverError)
    return records


def _install(records: list[Any], prefix: Path) -> None:
    import rattler

    # The installer trusts its package cache, and links to the files in it. So that cache lasts for one install.
    packages = prefix / ".packages"
    _await(rattler.install(records, prefix, cache_dir=packages, show_progress=True))
    shutil.rmtree(packages)


def _await(work: Any, ignored_error: type[Exception] | tuple[()] = ()) -> Any:
    import asyncio

    try:
        return asyncio.run(work)
    except ignored_error:
        return None
    except Exception as error:  # rattler's errors share no base class.
        raise MachineError(
            f"downloading from {_CHANNEL} failed: {error}; check the network, or name an installed compiler"
        ) from error
