"""Real Dask schedulers and workers, each a process on loopback. Every worker has a cache of its own."""

import asyncio
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from unittest.mock import AsyncMock, Mock

import pytest

from regress.engine.cluster.connection import checked_address
from regress.engine.cluster.workers import WorkerPool
from regress.engine.events import Listener
from regress.engine.policy import FixedOrders, StopReason
from regress.engine.session import Session
from regress.engine.settings import Settings
from regress.errors import InputError, MachineError
from regress.model import NO_TOOLCHAIN, Outcome, Step
from regress.suite.adhoc import command_case
from regress.suite.loading import load_cases
from tests.hip.small_suite import write_suite

ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
WAIT = "distributed.comm.timeouts.connect"


class Cluster:
    def __init__(self, folder, until, protocol="tcp", env=None):
        self._folder, self._until, self._env = folder, until, env or {}
        self._processes = []
        self.workers = []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--protocol", protocol, "--port", "0", "--scheduler-file", file)
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, role, *words, env=None):
        folder = self._folder / f"{role}-{len(self._processes)}"
        folder.mkdir()
        env = os.environ | self._env | {"REGRESS_CACHE": str(folder / "cache")} | (env or {})
        with (folder / "log").open("w") as log:
            line = [sys.executable, "-m", "dask", role, *ON_LOOPBACK, *words]
            self._processes.append(subprocess.Popen(line, cwd=folder, env=env, stdout=log, stderr=log))
        self._processes[-1].folder = folder
        return self._processes[-1]

    def have(self, count, env=None):
        """Starts workers until that many are alive. $WORKER tells a command whose it is."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < count:
            own = {"WORKER": str(len(self._processes)), **(env or {})}
            self.workers.append(self._start("worker", self.address, "--no-nanny", "--nthreads", "1", env=own))
            (self._folder / f"pid-{own['WORKER']}").write_text(str(self.workers[-1].pid))
        self._until(lambda: all("Registered to" in (each.folder / "log").read_text() for each in self.workers))
        return self.workers

    @property
    def kill_own_worker(self):
        """A line of shell."""
        return f'kill -KILL "$(cat "{self._folder}/pid-$WORKER")"; sleep 60'

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, until):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), until)
    yield cluster
    cluster.close()


@pytest.fixture
def session(cluster, tmp_path):
    with Session("run", Settings(db=tmp_path / "history.db", scheduler=cluster.address, seed=1)) as session:
        yield session


def execute(session, jobs, times):
    session.begin({})
    jobs = session.calibrate(jobs)
    policy = FixedOrders(tuple(Step(job.key, number) for job in jobs) for number in range(times))
    return session.execute(jobs, policy), policy.attempts


def test_kernels_need_no_shared_disk_and_give_what_they_give_here(cluster, session, llvm, tmp_path):
    workers = cluster.have(2)
    root = Path(__file__).parents[2]
    for folder in ("suites", "kernels"):
        shutil.copytree(root / folder, tmp_path / "project" / folder)
    cases = load_cases([tmp_path / "project/suites/lds-drain.toml"], "drain=0")
    jobs = session.plan(cases, llvm(22))
    shutil.rmtree(tmp_path / "project")
    _, there = execute(session, jobs, 6)
    with Session("run", Settings(db=tmp_path / "history.db", seed=1, slots=1)) as local:
        _, here = execute(local, jobs, 6)
    assert {(a.job, a.number): a.results for a in there} == {(a.job, a.number): a.results for a in here}
    assert {job.request.runner for job in jobs} == {"sim", "isa"}
    assert all((worker.folder / "cache/blobs" / jobs[0].request.blobs["artifact"]).exists() for worker in workers)


def test_what_a_worker_cannot_reach_is_refused_before_anything_runs(cluster, session, llvm, tmp_path):
    cluster.have(2)
    cases = load_cases([write_suite(tmp_path / "suite", "vary_inputs = true\n")], None)
    with (tmp_path / "suite/twice.py").open("a") as reference:
        reference.write("# The workers' copy differs from the one that was loaded.\n")
    with pytest.raises(InputError, match=r"no worker can run it.*`vary_inputs` reads .*twice\.py"):
        session.plan(cases, llvm(22))


def test_this_hosts_gpu_does_not_count(cluster, session, gpu_host, suite, llvm, monkeypatch):
    cluster.have(2)
    for name, value in gpu_host().env.items():
        monkeypatch.setenv(name, value)
    assert session.plan(load_cases([suite], None), llvm(22))[0].request.runner == "sim"


def test_an_attempt_ends_when_the_coordinator_is_killed(cluster, tmp_path, until, is_gone):
    cluster.have(2)
    line = [
        "repeat",
        "--scheduler",
        cluster.address,
        "-n",
        "1",
        "--",
        "sh",
        "-c",
        "echo $$ > new; mv new pid; sleep 99",
    ]
    with subprocess.Popen([sys.executable, "-m", "regress", *line], cwd=tmp_path) as coordinator:
        try:
            until((tmp_path / "pid").exists)
        finally:
            coordinator.kill()
    until(lambda: is_gone(int((tmp_path / "pid").read_text())), 20)


def test_counts_are_exact_when_a_worker_is_killed_midway(cluster, regress, stored, tmp_path, until):
    victim, _ = cluster.have(2)
    script = 'echo "$WORKER" >> ran; sleep 0.02; exit $((REGRESS_SEED % 3 == 0))'
    ran = tmp_path / "ran"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            regress,
            "repeat",
            "--scheduler",
            cluster.address,
            "-n",
            120,
            "--seed",
            1,
            "--json",
            "--",
            "sh",
            "-c",
            script,
        )
        until(lambda: ran.exists() and ran.read_text().split().count(victim.folder.name.removeprefix("worker-")) > 5)
        victim.send_signal(signal.SIGKILL)
        victim.wait()
    done, rows = running.result(), stored()
    hits = sum(row["seed"] % 3 == 0 for row in rows)
    assert "Lost the worker" in done.err
    assert [row["number"] for row in rows] == list(range(120))
    assert done.json["results"][0]["outcomes"] == {"fail": hits, "pass": 120 - hits}


def test_a_pair_that_loses_its_worker_is_run_again_as_a_pair(cluster, session, tmp_path):
    cluster.have(2)
    report = 'echo "$WORKER"; exit 1'
    first = command_case(report, name="first", cwd=tmp_path)
    second = command_case(f"sleep 0.5; mkdir once 2>&- && {{ {cluster.kill_own_worker}; }}; {report}", cwd=tmp_path)
    _, attempts = execute(session, session.plan([first, second], NO_TOOLCHAIN), 1)
    assert list(Counter(attempt.results[0].log for attempt in attempts).values()) == [2]


def test_kernels_go_to_the_worker_with_a_gpu(cluster, gpu_host, regress, suite, stored):
    cluster.have(1)
    host = gpu_host()
    cluster.have(len(cluster.workers) + 1, host.env)
    done = regress("run", suite, "--scheduler", cluster.address, "-n", 5, "--toolchain", "llvm@22", "--json")
    assert [(row["runner"], row["outcomes"]) for row in done.json["results"]] == [("hip", {"pass": 5})]
    assert len(host.launches) == 5
    assert {json.loads(row["device"])["id"] for row in stored()} == {"ffff:00:00.0"}


def test_an_attempt_that_kills_workers_is_an_error_and_with_none_left_the_run_ends(cluster, tmp_path):
    import dask.config

    for spare in cluster.have(2)[2:]:
        spare.kill()
        spare.wait()
    settings = Settings(db=tmp_path / "history.db", scheduler=cluster.address, slots=1)
    with dask.config.set({WAIT: "3s"}), Session("run", settings) as session:
        jobs = session.plan(
            [command_case(f"sleep 0.5; {cluster.kill_own_worker}", cwd=tmp_path, gpu=False)], NO_TOOLCHAIN
        )
        stop_reason, (attempt,) = execute(session, jobs, 2)
    assert (stop_reason, attempt.results[0].outcome) == (StopReason.NO_DEVICE, Outcome.ERROR)
    assert "2 workers were lost during this attempt" in attempt.results[0].message


def fake_connection(address):
    """It lists one worker, which answers the two questions that a new worker is asked."""
    call = AsyncMock(side_effect=[(version("gpu-regress"), "host", "id"), {}])
    pool = ThreadPoolExecutor(1)
    return Mock(workers={address: 1}, failure=None, wait_seconds=0, call=call, start=partial(pool.submit, asyncio.run))


def test_a_worker_that_fails_a_batch_is_given_up():
    address = "tcp://127.0.0.1:1"
    pool = WorkerPool(fake_connection(address), Listener())
    pool.refresh()
    assert address in pool.workers
    pool.drop(pool.workers[address], "its disk is full")
    pool.refresh()
    assert not pool.workers


def test_a_worker_in_the_open_is_never_called():
    connection = fake_connection("tcp://gpu1:1")
    with pytest.raises(MachineError, match="listens beyond loopback without TLS"):
        WorkerPool(connection, Listener()).wait_for_a_worker()
    assert not connection.call.called


@pytest.mark.parametrize("frozen", ["worker", "scheduler"])
def test_a_frozen_process_ends_the_run_as_a_fault_of_the_machine(cluster, tmp_path, monkeypatch, frozen):
    import dask.config

    worker, *spares = cluster.have(1)
    for spare in spares:
        spare.kill()
        spare.wait()
    pid = (worker if frozen == "worker" else cluster.scheduler).pid
    settings = Settings(db=tmp_path / "history.db", scheduler=cluster.address)
    with dask.config.set({WAIT: "3s"}), Session("run", settings) as session:
        jobs = session.plan([command_case(f"kill -STOP {pid}", cwd=tmp_path, gpu=False)], NO_TOOLCHAIN)
        monkeypatch.setattr("regress.engine.cluster.connection.SILENCE_SECONDS", 2)
        session.deadline = time.monotonic() + 1  # The budget ends first, which must not hide the fault.
        try:
            assert execute(session, jobs, 1) == (StopReason.NO_DEVICE, [])
        finally:
            os.kill(pid, signal.SIGCONT)


def test_an_adaptive_cluster_grows_from_nothing_and_attempts_get_the_users_environment(tmp_path):
    """The cluster has a process of its own, because Dask's nanny changes the environment of its process."""
    script = """
import subprocess, sys
from distributed import LocalCluster

cluster = LocalCluster(n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
with cluster:
    cluster.adapt(minimum=0, maximum=2, interval="200ms")
    # The first attempt passes only if the second starts beside it, on a second worker.
    line = 'echo $PPID >> slots; env > env; while [ $(wc -l < slots) = 1 ]; do sleep .1; done'
    words = ["repeat", "-n", "2", "--db", "h.db", "--scheduler", cluster.scheduler_address, "--", "sh", "-c", line]
    code = subprocess.run([sys.executable, "-m", "regress", *words]).returncode
sys.exit(code)
"""
    env = {name: value for name, value in os.environ.items() if not name.endswith(("_NUM_THREADS", "HASHSEED"))}
    env |= {"MKL_NUM_THREADS": "1", "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env).returncode == 0
    assert len(set((tmp_path / "slots").read_text().split())) == 2
    assert re.findall(r"(?m)^(\w+_NUM_THREADS|PYTHONHASHSEED)=", (tmp_path / "env").read_text()) == ["MKL_NUM_THREADS"]


def test_tls(regress, tmp_path, until):
    import dask.config
    from distributed import Security

    def files(name):
        security = Security.temporary()
        (tmp_path / f"{name}.pem").write_text(security.tls_ca_file)
        (tmp_path / f"{name}.key").write_text(security.tls_client_key)
        return str(tmp_path / f"{name}.pem"), str(tmp_path / f"{name}.key")

    certificate, key = files("ours")
    env = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": certificate, "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        env |= {
            f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT": certificate,
            f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY": key,
        }
    cluster = Cluster(tmp_path, until, "tls", env)
    try:
        cluster.have(1)
        assert cluster.address.startswith("tls://127.0.0.1:")
        done = regress("repeat", "--scheduler", cluster.address, "-n", 3, "--json", "--", "true", env=env)
        assert done.json["results"][0]["outcomes"] == {"pass": 3}
        with pytest.raises(InputError, match="needs certificates"):
            Session("run", Settings(scheduler=cluster.address))
        other = dict(zip(("cert", "key"), files("others"), strict=True))
        strangers = {
            "distributed.comm.tls.ca-file": other["cert"],
            "distributed.comm.tls.client": other,
            WAIT: "2s",
        }
        with dask.config.set(strangers), pytest.raises(MachineError, match="cannot reach the scheduler"):
            Session("run", Settings(scheduler=cluster.address))
    finally:
        cluster.close()


def test_an_address_not_known_as_loopback_is_refused_before_any_connection(regress):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        # The system would take 127.1 to this listener. regress looks nothing up, and so does not know that.
        done = regress("repeat", "--scheduler", f"tcp://127.1:{listener.getsockname()[1]}", "--", "true")
        assert (done.code, "TLS is required" in done.err) == (2, True)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("given", ["127.0.0.1:8786", "tcp://localhost:1", "tcp://[::1]:8786", "tls://127.1:8786"])
def test_addresses_that_are_taken(given):
    assert checked_address(given).endswith(given)


@pytest.mark.parametrize(
    "given", ["", "localhost", "ws://127.0.0.1:1", "tcp://127.0.0.1:x", "tcp://127.0.0.1:1/x", "tcp://a@127.0.0.1:1"]
)
def test_what_is_no_address(given):
    with pytest.raises(InputError, match="is no address"):
        checked_address(given)
