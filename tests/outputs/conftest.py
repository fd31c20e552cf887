import os
import sys
from pathlib import Path

import pytest

from regress.model import NO_TOOLCHAIN, Case, Command, Device, Request, Result, Turn
from regress.outputs.builtin import builtin_readers
from regress.runners.command.runner import CommandRunner
from tests.tools import googletest_program


class Reproducer:
    """A command, run through the real runner. Calling it makes an attempt, and gives its results by test."""

    def __init__(self, line, cwd, *, env=None, timeout=60, toolchain=NO_TOOLCHAIN, plugins=(), **keys):
        line = line if isinstance(line, str) else tuple(map(str, line))
        case = Case("suite::case", Command(line, str(cwd), **keys), timeout=timeout)
        self.runner = CommandRunner([*builtin_readers(), *plugins])
        self.request = self.runner.prepare(Request(case, toolchain, "command", env=env or {}))

    def __call__(self, seed=1, tests=()):
        if isinstance(self.request, Result):
            return {"": self.request}
        results = self.runner.run(self.request, Turn(seed, Device("host"), tests))
        assert len({result.test for result in results}) == len(results)
        return {result.test: result for result in results}

    def outcomes(self, **turn):
        return {test: result.outcome.value for test, result in self(**turn).items()}

    def only(self, **turn):
        (result,) = self(**turn).values()
        return result


@pytest.fixture
def reproducer(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return lambda line, **keys: Reproducer(line, tmp_path, **keys)


@pytest.fixture
def printing(reproducer, tmp_path):
    """The results of a program that prints that text, and ends with that status."""

    def run(text, status=0, **keys):
        (tmp_path / "printed").write_text(text)
        return reproducer(f"cat printed; exit {status}", **keys)

    return run


@pytest.fixture(scope="session")
def gtest_program():
    return googletest_program(Path(__file__).parent / "programs" / "gemm_test.cpp")


@pytest.fixture(scope="session")
def samples():
    folder = Path(__file__).parents[3] / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("the public sample files are not here")
    return folder
