"""Named toolchains, from the nearest `regress.toml`."""

from regress.inputs import conform
from regress.model import Param, Record
from regress.suite.config import config_path, read_config


class ToolchainEntry(Record, forbid_unknown_fields=True):
    path: str | None = None  # A gate that compares only a command's settings needs no compiler.
    rocm: str | None = None
    flags: tuple[str, ...] = ()
    env: dict[str, str | int] = {}
    launcher: tuple[str, ...] = ()
    runner_settings: dict[str, dict[str, Param]] = {}


def named_toolchains() -> dict[str, ToolchainEntry]:
    path = config_path()
    tables = read_config(path).toolchains
    return {name: conform(table, ToolchainEntry, f"{path}: toolchain {name!r}") for name, table in tables.items()}
