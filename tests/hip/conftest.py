import sqlite3
import time
from contextlib import closing

import psutil
import pytest

from tests.hip import stand_in
from tests.hip.small_suite import write_suite


@pytest.fixture(scope="session")
def stand_in_root(tmp_path_factory):
    return stand_in.build(tmp_path_factory.mktemp("stand-in ROCm"))


@pytest.fixture
def gpu_host(stand_in_root, tmp_path, llvm):
    """`gpu_host("gfx1250", "gfx942")` has those two stand-in GPUs."""
    return lambda *archs: stand_in.Host(stand_in_root, tmp_path / "state", llvm(22).objdump, archs or ["gfx1250"])


@pytest.fixture(scope="session")
def suite(tmp_path_factory):
    return write_suite(tmp_path_factory.mktemp("suite"))


@pytest.fixture
def stored(tmp_path):
    """The attempts in the `regress` fixture's database, in the order of their numbers."""

    def read():
        with closing(sqlite3.connect(tmp_path / "history.db")) as database:
            database.row_factory = sqlite3.Row
            return database.execute(
                "SELECT attempts.*, side, simulated, devices.record AS device FROM attempts "
                "JOIN jobs ON jobs.id = job_id JOIN devices ON devices.id = device_id ORDER BY number, job_id"
            ).fetchall()

    return read


@pytest.fixture(scope="session")
def until():
    def wait(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return value

    return wait


@pytest.fixture(scope="session")
def is_gone():
    def check(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return check
