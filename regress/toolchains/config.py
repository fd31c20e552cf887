"""Named toolchains, from the nearest `regress.toml`."""

from pathlib import Path

from regress.inputs import conform, read_toml
from regress.model import Param, Record

CONFIG_NAME = "regress.toml"


class ToolchainEntry(Record, forbid_unknown_fields=True):
    path: str | None = None  # A gate that compares only a command's settings needs no compiler.
    rocm: str | None = None
    flags: tuple[str, ...] = ()
    env: dict[str, str | int] = {}
    launcher: tuple[str, ...] = ()
    runner_settings: dict[str, dict[str, Param]] = {}


class _Config(Record, forbid_unknown_fields=True):
    toolchains: dict[str, object] = {}


def config_path() -> Path | None:
    candidates = (folder / CONFIG_NAME for folder in (Path.cwd(), *Path.cwd().parents))
    return next(filter(Path.is_file, candidates), None)


def named_toolchains() -> dict[str, ToolchainEntry]:
    path = config_path()
    if path is None:
        return {}
    tables = conform(read_toml(path), _Config, str(path)).toolchains
    return {name: conform(table, ToolchainEntry, f"{path}: toolchain {name!r}") for name, table in tables.items()}
