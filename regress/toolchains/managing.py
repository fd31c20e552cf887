"""Lists and removes toolchains, for `regress toolchain` and `regress doctor`."""

from pathlib import Path

from regress.cache import cache_folder
from regress.errors import InputError, suggestion
from regress.model import Record, Toolchain
from regress.toolchains.config import ToolchainEntry, named_toolchains
from regress.toolchains.downloads import download_lock, downloaded_folders, remove_download
from regress.toolchains.install import knows_target, read_install
from regress.toolchains.resolve import identify, installs, is_to_download, name_of, resolve_toolchain
from regress.toolchains.therock import downloaded_nightlies

TARGETS = ("gfx1250", "gfx1201", "gfx950", "gfx942")


class Listing(Record):
    name: str
    origin: str  # regress.toml, downloaded or installed.
    toolchain: Toolchain | None = None
    targets: tuple[str, ...] = ()
    problem: str = ""


def listing_of(toolchain: Toolchain, origin: str | None = None) -> Listing:
    downloaded = toolchain.root is not None and Path(toolchain.root).parent == cache_folder("toolchains")
    compiler = toolchain.compiler
    targets = tuple(arch for arch in TARGETS if compiler and knows_target(Path(compiler), arch))
    return Listing(toolchain.name, origin or ("downloaded" if downloaded else "installed"), toolchain, targets)


def list_toolchains() -> list[Listing]:
    """Those named in regress.toml, then all that were found, newest first. It downloads nothing."""
    found = installs()
    listings = []
    for name, entry in named_toolchains().items():
        try:
            if entry.path is not None and is_to_download(entry.path, found):
                listings.append(Listing(name, "regress.toml", problem=f"{entry.path} is downloaded on first use"))
            else:
                listings.append(listing_of(resolve_toolchain(name), "regress.toml"))
        except InputError as error:
            listings.append(Listing(name, "regress.toml", problem=str(error)))
    named_installs = {name_of(install, found): install for install in found}
    named_installs |= {spec: read_install(folder) for spec, folder in downloaded_nightlies().items()}
    return listings + [listing_of(identify(name, each, ToolchainEntry())) for name, each in named_installs.items()]


def remove_toolchain(spec: str) -> Path:
    """Only what regress downloaded is ever removed."""
    downloads = {prefix.name.replace("-", "@", 1): prefix for prefix in downloaded_folders()}
    matches = [name for name in downloads if f"{name}.".startswith(f"{spec}.")]
    if not matches:
        raise InputError(
            f"regress has not downloaded {spec!r}, and removes nothing else; {suggestion(spec, downloads)}"
        )
    if len(matches) > 1:
        raise InputError(f"{spec!r} could mean {' or '.join(matches)}; give the whole version")
    with download_lock():
        remove_download(downloads[matches[0]])
    return downloads[matches[0]]
