import json
from types import SimpleNamespace

import click
import pytest

from regress.cli.main import cli
from tests.bisect.repositories import SURE


@pytest.fixture
def private_cache(tmp_path, monkeypatch):
    """For tests that need no downloaded compiler, so that their builds do not stay in the user's cache."""
    monkeypatch.setenv("REGRESS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def bisect(tmp_path, monkeypatch, capsys):
    """The command line without the start of a new interpreter. Gives the JSON, with the exit code as `code`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REGRESS_DB", str(tmp_path / "history.db"))

    def run(*arguments, as_json=True):
        words = [*map(str, arguments[:2]), *SURE, *["--json"] * as_json, *map(str, arguments[2:])]
        capsys.readouterr()
        try:
            code = cli.main(words, standalone_mode=False)
        except click.exceptions.Exit as end:
            code = end.exit_code
        printed = capsys.readouterr().out
        return SimpleNamespace(code=code, **json.loads(printed)) if as_json else " ".join(printed.split())

    return run
