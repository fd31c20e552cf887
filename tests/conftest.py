import functools
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# A script's background job ignores SIGINT, and so would the commands that the tests interrupt.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        """The JSON results by case id."""
        return {row["case"]: row for row in self.json["results"]}


@pytest.fixture
def regress(tmp_path):
    """Runs the real command line in a temporary folder, which also holds its database."""

    def run(*args, env=None, cwd=tmp_path, timeout=300):
        done = subprocess.run(
            [sys.executable, "-m", "regress", *map(str, args)],
            cwd=cwd,
            env={**os.environ, "REGRESS_DB": str(tmp_path / "history.db"), "COLUMNS": "200", **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=timeout,
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return Finished(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def llvm():
    """`llvm(22)` is a real toolchain, downloaded if need be."""
    from regress.toolchains.resolve import resolve_toolchain

    return functools.cache(lambda version: resolve_toolchain(f"llvm@{version}"))


@pytest.fixture(scope="session")
def compile_kernel(llvm, tmp_path_factory):
    """Compiles a file, or source text, and returns the code object's bytes."""
    from regress.cache import cache_folder, read_blob, write_atomically
    from regress.model import Kernel, digest_of
    from regress.toolchains.artifacts import build_artifact

    def build(source, *flags, arch="gfx1250", version=22, suffix=".hip"):
        if isinstance(source, str):
            # Named by content, so that the artifact cache serves later test runs too.
            text, source = source, cache_folder("test-sources") / f"{digest_of(source)[:20]}{suffix}"
            write_atomically(source, text.encode())
        return read_blob(build_artifact(Kernel(str(source), flags), arch, llvm(version)).digest)

    return build


@pytest.fixture
def store(tmp_path):
    """The database that the `regress` fixture reads."""
    from tests.history.stored import Store

    made = Store(tmp_path / "history.db")
    with made.database:
        yield made
