"""Lists and removes toolchains, for `regress toolchain` and `regress doctor`."""

from pathlib import Path
from typing import Literal

from regress.cache import cache_folder
from regress.errors import InputError, suggestion
from regress.model import Record, Toolchain
from regress.toolchains.config import ToolchainEntry, named_toolchains
from regress.toolchains.downloads import download_lock, downloaded_folders, remove_download
from regress.toolchains.install import knows_target, read_install
from regress.toolchains.resolve import find_installs, identify, name_of, needs_download, resolve_toolchain
from regress.toolchains.therock import downloaded_nightlies

TARGETS = ("gfx1250", "gfx1201", "gfx950", "gfx942")
Origin = Literal["regress.toml", "downloaded", "installed"]


class ToolchainInfo(Record):
    name: str
    origin: Origin
    toolchain: Toolchain | None = None
    targets: tuple[str, ...] = ()
    problem: str = ""  # Why there is no `toolchain`.


def describe_toolchain(toolchain: Toolchain, origin: Origin | None = None) -> ToolchainInfo:
    downloaded = toolchain.root is not None and Path(toolchain.root).parent == cache_folder("toolchains")
    compiler = toolchain.compiler
    targets = tuple(arch for arch in TARGETS if compiler and knows_target(Path(compiler), arch))
    return ToolchainInfo(toolchain.name, origin or ("downloaded" if downloaded else "installed"), toolchain, targets)


def list_toolchains() -> list[ToolchainInfo]:
    """Lists the toolchains in regress.toml, then the compilers on this machine. It downloads nothing."""
    found = find_installs()
    listings = []
    for name, entry in named_toolchains().items():
        try:
            if entry.path is not None and needs_download(entry.path, found):
                listings.append(ToolchainInfo(name, "regress.toml", problem=f"{entry.path} is downloaded on first use"))
            else:
                listings.append(describe_toolchain(resolve_toolchain(name), "regress.toml"))
        except InputError as error:
            listings.append(ToolchainInfo(name, "regress.toml", problem=str(error)))
    by_name = {name_of(install, found): install for install in found}
    by_name |= {spec: read_install(folder) for spec, folder in downloaded_nightlies().items()}
    return listings + [describe_toolchain(identify(name, each, ToolchainEntry())) for name, each in by_name.items()]


def remove_toolchain(spec: str) -> Path:
    """Removes a toolchain that regress downloaded, and returns its folder."""
    downloads = {prefix.name.replace("-", "@", 1): prefix for prefix in downloaded_folders()}
    matches = [name for name in downloads if f"{name}.".startswith(f"{spec}.")]
    if not matches:
        hint = suggestion(spec, downloads)
        raise InputError(f"regress has not downloaded {spec!r}, and removes nothing else; {hint}")
    if len(matches) > 1:
        raise InputError(f"{spec!r} could mean {' or '.join(matches)}; give the whole version")
    with download_lock():
        remove_download(downloads[matches[0]])
    return downloads[matches[0]]
