"""The nearest `regress.toml`, which names toolchains and holds `xfail` entries for any case."""

from pathlib import Path

from regress.inputs import conform, read_toml
from regress.model import Record

CONFIG_NAME = "regress.toml"


class Config(Record, forbid_unknown_fields=True):
    toolchains: dict[str, object] = {}
    xfail: list[object] = []


def config_path() -> Path | None:
    candidates = (folder / CONFIG_NAME for folder in (Path.cwd(), *Path.cwd().parents))
    return next(filter(Path.is_file, candidates), None)


def read_config(path: Path | None) -> Config:
    return Config() if path is None else conform(read_toml(path), Config, str(path))
