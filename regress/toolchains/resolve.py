"""Resolves a toolchain's name, path or release to a `Toolchain`, and computes its digest."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from regress.errors import InputError, MachineError, suggestion
from regress.inputs import check_environment, storable
from regress.model import NO_TOOLCHAIN, Toolchain, digest_of
from regress.plugins.manager import toolchain_sources
from regress.suite.config import CONFIG_NAME, config_path
from regress.toolchains.config import ToolchainEntry, named_toolchains
from regress.toolchains.digests import file_digest, program_digest
from regress.toolchains.install import BORROWED_FOLDER, Install, knows_target, read_install, tool_in, version_key
from regress.toolchains.manifest import digest_with_manifest, with_commits
from regress.toolchains.rocm import MAIN_HEADER
from regress.toolchains.therock import downloaded_nightlies, nightly_folder
from regress.toolchains.therock_index import PREFIX as NIGHTLY_PREFIX
from regress.toolchains.therock_index import find_nightlies

_TOOLS = {"linker": "ld.lld", "objdump": "llvm-objdump", "filecheck": "FileCheck"}
_RELEASE = re.compile(r"[\w-]+@[\w.+-]+")
HOW_TO_GET_ONE = "run `regress toolchain add llvm@22`, or name a compiler with --toolchain"


def resolve_toolchain(spec: str) -> Toolchain:
    """`spec` is a name from regress.toml, a path, `llvm@22` or `therock@20261105`. Only the last two download."""
    named = named_toolchains()
    if spec in named:
        config = config_path()
        assert config is not None
        try:
            return _from_entry(spec, storable(named[spec]), config.parent)
        except InputError as error:
            raise InputError(f"{config}: toolchain {spec!r}: {error}") from error
    return identify(spec, _locate(spec, Path.cwd(), {}), ToolchainEntry())


def check_spelling(spec: str) -> None:
    """Refuses a toolchain that could never be found, without downloading anything."""
    if spec in named_toolchains():
        return
    if spec.startswith(NIGHTLY_PREFIX):
        nightly_folder(spec)
    elif not _RELEASE.fullmatch(spec):
        _locate(spec, Path.cwd(), {})


def expand_ranges(specs: Iterable[str]) -> list[str]:
    """Replaces each `therock@FIRST..LAST` with the nightlies that exist, oldest first. It reads only the index."""
    expanded = []
    for spec in specs:
        is_range = spec.startswith(NIGHTLY_PREFIX) and ".." in spec
        expanded += [f"{NIGHTLY_PREFIX}{day}" for day in find_nightlies(spec)] if is_range else [spec]
    return expanded


def default_toolchain(archs: Iterable[str] = ("gfx1250",)) -> Toolchain:
    """The newest compiler on this machine that supports every target in `archs`."""
    archs = sorted(set(archs))
    found = find_installs()
    for install in found:
        if all(knows_target(install.compiler, arch) for arch in archs):
            return identify(name_of(install, found), install, ToolchainEntry())
    seen = f" (found only {', '.join(each.version for each in found)})" if found else ""
    advice = "name a newer one, such as --toolchain therock@DATE" if "gfx1250-strict" in archs else HOW_TO_GET_ONE
    raise InputError(f"no compiler on this machine knows {', '.join(archs)}{seen}; {advice}")


def objdump_for_simulator(toolchain: Toolchain) -> str:
    """An llvm-objdump of this host that knows gfx1250. A simulated command may have no compiler, or an older one."""
    objdump = _objdump_for_simulator(toolchain.compiler, toolchain.objdump)
    if objdump is None:
        raise MachineError(
            "the simulator reads code with an llvm-objdump that knows gfx1250, and this machine has none; "
            "run `regress toolchain add llvm@22`"
        )
    return objdump


@cache
def _objdump_for_simulator(compiler: str | None, objdump: str | None) -> str | None:
    if compiler and objdump and os.path.exists(compiler) and knows_target(Path(compiler), "gfx1250"):
        return objdump
    tools = ((install, install.tool("llvm-objdump")) for install in find_installs())
    return next((str(tool) for install, tool in tools if tool and knows_target(install.compiler, "gfx1250")), None)


def find_installs() -> list[Install]:
    """Every compiler that a source finds, newest first."""
    paths = [path for source in toolchain_sources().values() for path in source.installed()]
    found: dict[Path, Install] = {}
    for path in {path.resolve(): path for path in paths}.values():
        with contextlib.suppress(InputError):  # A stray file that is only named like a compiler.
            install = read_install(path)
            found.setdefault(install.tool_folder.resolve(), install)
    return sorted(found.values(), key=lambda install: version_key(install.version), reverse=True)


def name_of(install: Install, found: list[Install]) -> str:
    """A value for --toolchain that resolves to this install."""
    release = f"llvm@{install.version}"
    return release if installed_release(release, found) == install else str(install.compiler)


def installed_release(spec: str, found: list[Install]) -> Install | None:
    matches = (each for each in found if each.is_release and f"llvm@{each.version}.".startswith(f"{spec}."))
    return next(matches, None)


def needs_download(spec: str, found: list[Install]) -> bool:
    return (
        _RELEASE.fullmatch(spec) is not None
        and not installed_release(spec, found)
        and spec not in downloaded_nightlies()
    )


def with_flags(toolchain: Toolchain, flags: Iterable[str], name: str) -> Toolchain:
    """The same compiler with more flags, which makes it another toolchain."""
    flags = tuple(flags)
    return replace(toolchain, name=name, flags=toolchain.flags + flags, digest=digest_of([toolchain.digest, flags]))


def _locate(spec: str, folder: Path, env: dict[str, str]) -> Install:
    if "\0" in spec:
        raise InputError(f"the toolchain {spec!r} holds a NUL character; remove it")
    path = folder / os.path.expanduser(spec)
    if spec and os.path.exists(path):
        return read_install(path, env)
    if _RELEASE.fullmatch(spec):
        if install := installed_release(spec, find_installs()):
            return install
        for source in toolchain_sources().values():
            if downloaded := source.download(spec):
                return read_install(downloaded, env)
    elif on_path := shutil.which(spec):
        return read_install(Path(on_path), env)
    hint = f"; {suggestion(spec, named)}" if (named := named_toolchains()) else ""
    raise InputError(
        f"there is no toolchain {spec!r}: give a name from {CONFIG_NAME}, the path of a compiler or an "
        f"install root, or a download such as llvm@22 or therock@20261105{hint}"
    )


def _from_entry(name: str, entry: ToolchainEntry, folder: Path) -> Toolchain:
    # Commands run in other folders, so the launcher's files get absolute paths.
    launcher = tuple(str(folder / word) if os.path.isfile(folder / word) else word for word in entry.launcher)
    entry = replace(entry, launcher=launcher)
    check_environment(_env_of(entry))
    if any("\0" in word for word in (*entry.flags, *launcher)):
        raise InputError("`flags` or `launcher` holds a NUL character, which no program can be given; remove it")
    if launcher and shutil.which(launcher[0], path=_env_of(entry).get("PATH")) is None:
        raise InputError(f"the launcher {launcher[0]!r} was not found; install it or give its path")
    if entry.rocm is not None:
        entry = replace(entry, rocm=_rocm_root(entry, folder))
    if entry.path is None:
        return _with_settings(replace(NO_TOOLCHAIN, name=name), entry)
    return identify(name, _locate(entry.path, folder, _env_of(entry)), entry)


def _rocm_root(entry: ToolchainEntry, folder: Path) -> str:
    root = os.path.abspath(folder / os.path.expanduser(str(entry.rocm)))
    if entry.path is None:
        raise InputError("`rocm` gives headers to a compiler; name that with `path`")
    if not os.path.isfile(os.path.join(root, MAIN_HEADER)):
        raise InputError(f"rocm: {root} has no {MAIN_HEADER}; give the root of a ROCm install")
    return root


def _env_of(entry: ToolchainEntry) -> dict[str, str]:
    return {name: str(value) for name, value in entry.env.items()}


def identify(name: str, install: Install, entry: ToolchainEntry) -> Toolchain:
    own = {role: install.tool(tool) for role, tool in _TOOLS.items()}
    tools = {role: path or _borrow_tool(_TOOLS[role], install) for role, path in own.items()}
    programs = [install.compiler, install.tool("clang"), tools["linker"]]
    binaries = program_digest([program for program in programs if program], _env_of(entry))
    toolchain = Toolchain(
        name=name,
        digest=digest_of([install.version_line, binaries, *map(file_digest, install.config_files)]),
        version=install.version,
        version_line=install.version_line,
        compiler=str(install.compiler),
        root=str(install.root),
        borrowed=tuple(role for role in _TOOLS if tools[role] and not own[role]),
    )
    toolchain = replace(toolchain, **{role: str(path) for role, path in tools.items() if path})
    toolchain = _with_settings(with_commits(toolchain, install), entry)
    return replace(toolchain, digest=digest_with_manifest(toolchain))


def _borrow_tool(tool: str, install: Install) -> Path | None:
    if downloaded := tool_in(install.root / BORROWED_FOLDER, tool):
        return downloaded
    return next(filter(None, (other.tool(tool) for other in find_installs())), None)


def _with_settings(toolchain: Toolchain, entry: ToolchainEntry) -> Toolchain:
    env = _env_of(entry)
    # An emulator's binary and configuration are part of the identity, so that a gate can compare its versions.
    words = [shutil.which(word, path=env.get("PATH")) or word for word in entry.launcher[:1]]
    launcher_files = [file_digest(Path(word)) for word in [*words, *entry.launcher[1:]] if os.path.isfile(word)]
    settings = [entry.flags, env, entry.launcher, launcher_files, entry.runner_settings]
    if entry.rocm:
        settings.append([entry.rocm, *map(file_digest, Path(entry.rocm).glob("include/hip/hip_version.h"))])
    return replace(
        toolchain,
        digest=digest_of([toolchain.digest, settings]),
        flags=entry.flags,
        env=env,
        launcher=entry.launcher,
        launcher_digest=digest_of(launcher_files) if entry.launcher else "",
        runner_settings=entry.runner_settings,
        rocm=entry.rocm,
    )
