"""Checks the machine for what regress needs, and says how to get what is missing."""

import os
import shutil
from collections.abc import Callable, Sequence, Sized
from pathlib import Path
from typing import Literal

from regress.cache import cache_folder
from regress.db.database import Database
from regress.errors import RegressError
from regress.model import NO_TOOLCHAIN, Record
from regress.plugins import manager
from regress.runners.hip.gpus import describe_gpus, find_gpus, gpu_env_of
from regress.toolchains.listing import ToolchainInfo

_ADD_COMPILER = "run `regress toolchain add llvm@22` (no root needed); `regress repeat` needs no compiler"


class Diagnosis(Record):
    subject: str
    status: Literal["ok", "missing", "broken"]  # regress can run with something missing, but not broken.
    detail: str
    fix: str = ""


def diagnose(listings: Sequence[ToolchainInfo], database: Path) -> list[Diagnosis]:
    return [
        _compiler(listings),
        _gpus(),
        _git(),
        _check("database", lambda: _database(database)),
        _check("cache", _cache),
        _check("plugins", _plugins),
    ]


def _check(subject: str, describe: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(subject, "ok", describe())
    except RegressError as error:
        return Diagnosis(subject, "broken", str(error))


def _compiler(listings: Sequence[ToolchainInfo]) -> Diagnosis:
    usable = [each.toolchain for each in listings if each.toolchain and "gfx1250" in each.targets]
    if not usable:
        return Diagnosis("compiler", "missing", "no compiler supports gfx1250", _ADD_COMPILER)
    if not any(each.linker and each.objdump for each in usable):
        return Diagnosis("compiler", "missing", "ld.lld or llvm-objdump is missing", _ADD_COMPILER)
    return Diagnosis("compiler", "ok", f"for gfx1250: {', '.join(each.name for each in usable)}")


def _gpus() -> Diagnosis:
    found = "; ".join(describe_gpus())
    if find_gpus(gpu_env_of(NO_TOOLCHAIN)).gpus:
        return Diagnosis("GPU", "ok", found)
    fix = "cases run in the simulator (a command needs --simulate); on a GPU host, set ROCM_PATH to ROCm's root"
    return Diagnosis("GPU", "missing", found, fix)


def _git() -> Diagnosis:
    if git := shutil.which("git"):
        return Diagnosis("git", "ok", git)
    return Diagnosis("git", "missing", "only `bisect git` needs it", "install git")


def _database(path: Path) -> str:
    Database(path).close()
    _check_writable(next(each for each in (path, *path.absolute().parents) if each.exists()), "--db")
    return str(path) if path.exists() else f"{path} (made by the first run)"


def _cache() -> str:
    folder = cache_folder()
    _check_writable(folder, "REGRESS_CACHE")
    return f"{folder} ({shutil.disk_usage(folder).free / 2**30:,.0f} GiB free)"


def _check_writable(path: Path, setting: str) -> None:
    if not os.access(path, os.W_OK):
        raise RegressError(f"{path} is read-only; choose another place with {setting}")


def _plugins() -> str:
    names = ", ".join(name for name, _ in manager.plugin_manager().list_name_plugin())
    offered: dict[str, Sized] = {
        "runners": manager.runners(),
        "output readers": manager.output_readers(),
        "rules": manager.isa_rules(),
        "formats": manager.reporters(),
    }
    return f"{names}, with " + ", ".join(f"{len(each)} {kind}" for kind, each in offered.items())
