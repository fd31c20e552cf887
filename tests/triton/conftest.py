"""These tests need a second environment, with PyTorch and Triton and without regress. `make test-triton` makes it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.conftest import ROOT


@pytest.fixture(scope="session")
def python():
    if "TRITON_PYTHON" not in os.environ:
        pytest.fail("run `make test-triton`, or set TRITON_PYTHON to a Python with PyTorch, Triton and pytest")
    return os.environ["TRITON_PYTHON"]


@pytest.fixture(scope="session")
def packages(python):
    """The folder in which that environment has its packages."""
    script = "import sysconfig; print(sysconfig.get_path('platlib'))"
    return Path(subprocess.check_output([python, "-c", script], text=True).strip())


@pytest.fixture
def project(tmp_path):
    """The folder in which commands run, with a user's tests in it."""
    for source in ROOT / "examples/test_ring.py", *(ROOT / "tests/triton/inputs").glob("*.py"):
        shutil.copy(source, tmp_path)
    return tmp_path
