import os
import random
import time

import filelock
import pytest

from regress.cache import blob_path, cache_folder, store_blob
from regress.db.reading import stored_attempt
from regress.history.pruning import prune
from regress.history.query import read_history
from regress.model import Kernel
from regress.toolchains.artifacts import build_artifact
from tests.history.stored import command_case, kernel_case, result

DAY = 86_400


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRESS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def compiler(llvm):
    """Found before a test's own cache is set, as it may have been downloaded into the usual one."""
    return llvm(22)


def aged(*paths, days=40):
    for path in paths:
        os.utime(path, (time.time() - days * DAY,) * 2)


def tree(*parts):
    folder = cache_folder(*parts)
    (folder / "file").write_bytes(b"x" * 5000)
    aged(folder / "file", folder)
    return folder


def test_old_logs_go_and_give_their_space_back_while_every_count_stays(regress, store):
    draw = random.Random(1)
    for age in 40, 1:
        store.now = time.time() - age * DAY
        store.run(command_case(), [[result("x", log=draw.randbytes(25_000).hex())] for _ in range(20)] + ["."])
    store.database.outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)")
    rows, size = read_history(store.path).rows, store.path.stat().st_size
    would = regress("prune", "--dry-run", "--json").json
    assert store.path.stat().st_size == size
    assert regress("prune", "--json").json["dropped"] == would["dropped"]
    assert would["dropped"]["logs"] == {"count": 20, "bytes": 1_000_000}
    assert store.path.stat().st_size < size - 900_000
    assert read_history(store.path).rows == rows
    with store.database.reading() as connection:
        logs = [stored_attempt(connection, attempt).attempt.results[0].log for attempt in (1, 22)]
    assert list(map(len, logs)) == [0, 50_000]


def test_an_artifact_lives_as_long_as_it_is_used(store, tmp_path, compiler, cache):
    (tmp_path / "k.ll").write_text("define amdgpu_kernel void @k() { ret void }")
    kernel = Kernel(str(tmp_path / "k.ll"))
    used, unused = (build_artifact(kernel, arch, compiler).digest for arch in ("gfx1250", "gfx950"))
    aged(*cache.glob("*/*"))
    build_artifact(kernel, "gfx1250", compiler)
    prune(store.path, 30 * DAY, dry_run=False)
    assert (blob_path(used).exists(), blob_path(unused).exists()) == (True, False)
    assert len(list(cache.glob("artifacts/*"))) == 1
    assert build_artifact(kernel, "gfx950", compiler).digest == unused


def test_only_unused_leftovers_of_regress_go(store, cache):
    gone = [tree("builds", "a" * 20), tree("bisect", "a" * 16), blob_path(store_blob(b"old"))]
    rebuilt, locked, running = tree("builds", "b" * 20), tree("bisect", "b" * 16), store_blob(b"in use")
    rebuilt.with_suffix(".log").touch()
    store.run(kernel_case(), ".", artifact=running, status="running")
    kept = [rebuilt, locked, blob_path(running), tree("toolchains", "llvm-22.1.0"), tree("builds", "mine")]
    aged(*cache.glob("blobs/*"))
    with filelock.FileLock(locked.with_suffix(".lock")):
        prune(store.path, 30 * DAY, dry_run=True)
        assert all(path.exists() for path in gone)
        prune(store.path, 30 * DAY, dry_run=False)
    assert [path for path in gone + kept if path.exists()] == kept


def test_an_age_without_a_unit_is_refused(regress):
    done = regress("prune", "--older-than", "30")
    assert (done.code, "30d" in done.err) == (2, True)
