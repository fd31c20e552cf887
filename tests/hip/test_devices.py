"""Sharing GPUs out, and surviving their loss. The GPUs are the stand-in's."""

import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from regress.engine.devices import probe_after
from regress.engine.events import Listener
from regress.engine.leases import HELD, Leases
from regress.engine.placing import ANYWHERE, Placement, placement_for
from regress.engine.policy import FixedOrders, StopReason
from regress.engine.session import Session
from regress.engine.settings import Settings
from regress.errors import InputError
from regress.model import NO_TOOLCHAIN, Attempt, Device, Outcome, Request, Result, Step
from regress.plugins.manager import plugin_manager
from regress.runners.command.runner import CommandRunner
from regress.runners.hip.gpus import Gpu, GpuEnv, describe_gpus, find_gpus
from regress.suite.adhoc import command_case
from regress.suite.loading import load_cases

FIRST, SECOND, THIRD = (f"ffff:0{number}:00.0" for number in range(3))


def install_plugin(folder, source):
    """Gives the folder to put on Python's path."""
    info = folder / "plugins" / "site_plugin-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: site-plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[regress]\nsite = site_plugin\n")
    (info.parent / "site_plugin.py").write_text(source)
    return info.parent


@pytest.fixture
def gpus(gpu_host, monkeypatch):
    """Gives this process that many GPUs."""

    def install(count, **env):
        host = gpu_host(*["gfx1250"] * count)
        for name, value in (host.env | env).items():
            monkeypatch.setenv(name, value)
        return host

    return install


@pytest.fixture
def execute(tmp_path):
    def run(case, times, toolchains=(NO_TOOLCHAIN,), heard=None, **settings):
        """Each order has one step for each toolchain."""
        with Session("run", Settings(db=tmp_path / "history.db", **settings), heard) as session:
            jobs = [session.plan([case], each, str(side))[0] for side, each in enumerate(toolchains)]
            session.begin({})
            policy = FixedOrders(tuple(Step(job.key, number) for job in jobs) for number in range(times))
            return session.execute(jobs, policy), policy.attempts

    return run


@pytest.mark.parametrize(
    ("env", "pins"),
    [
        ({"ROCR_VISIBLE_DEVICES": "2,0"}, {THIRD: "2", FIRST: "0"}),
        ({"HIP_VISIBLE_DEVICES": "1,7,2"}, {SECOND: "1"}),
        (
            {"ROCR_VISIBLE_DEVICES": "1,GPU-000000000000abc2", "HIP_VISIBLE_DEVICES": "1"},
            {THIRD: "GPU-000000000000abc2"},
        ),
        ({"ROCR_VISIBLE_DEVICES": ""}, {}),
        ({"ROCR_VISIBLE_DEVICES": "2,1", "STAND_IN_PARTITIONS": "1"}, {FIRST: "2"}),
    ],
)
def test_only_the_callers_gpus_are_found(gpus, env, pins):
    gpus(3, **env)
    found = find_gpus(GpuEnv())
    assert {gpu.device.id: dict(gpu.pin)["ROCR_VISIBLE_DEVICES"] for gpu in found.gpus} == pins
    assert all(dict(gpu.pin).get("HIP_VISIBLE_DEVICES", "0") == "0" for gpu in found.gpus)
    first_line = describe_gpus()[0]
    assert next(iter(pins)) in first_line if pins else "hipErrorNoDevice; ROCR_VISIBLE_DEVICES is ''" in first_line


def test_a_suite_cannot_reach_outside_the_callers_gpus(gpus):
    gpus(2, HIP_VISIBLE_DEVICES="1")
    with pytest.raises(InputError, match="names no GPU that regress was given"):
        find_gpus(GpuEnv(env=(("HIP_VISIBLE_DEVICES", "0"),)))


def test_a_launcher_that_chooses_the_gpu_is_left_to_it(gpus):
    gpus(2)
    found = find_gpus(GpuEnv(launcher=("env", "ROCR_VISIBLE_DEVICES=1")))
    assert [gpu.device.id for gpu in found.gpus] == [SECOND]
    assert not found.are_leased


def test_two_processes_never_share_a_gpu(regress, gpu_host, tmp_path):
    env = gpu_host(*["gfx1250"] * 3).env | {"HIP_VISIBLE_DEVICES": "2,1"}
    gpu = "$ROCR_VISIBLE_DEVICES"
    script = f"mkdir on-{gpu} && echo {gpu} >> used && sleep 0.2 && rmdir on-{gpu}"

    def repeat(name):
        return regress("repeat", "-n", 12, "-j", 4, "--name", name, "--json", "--", "sh", "-c", script, env=env)

    with ThreadPoolExecutor() as pool:
        both = list(pool.map(repeat, "ab"))
    assert [done.json["results"][0]["outcomes"] for done in both] == [{"pass": 12}] * 2
    assert set((tmp_path / "used").read_text().split()) == {"1", "2"}


def test_a_pair_stays_on_one_gpu(gpus, execute, tmp_path):
    gpus(2)
    _, attempts = execute(command_case("sleep 0.05", cwd=tmp_path), 16, [NO_TOOLCHAIN] * 2, slots=2)
    devices = Counter((attempt.number, attempt.device.id) for attempt in attempts)
    assert set(devices.values()) == {2}
    assert {device for _, device in devices} == {FIRST, SECOND}


def test_a_single_slot_takes_whichever_gpu_is_free(gpus, execute, tmp_path):
    gpus(2)
    other = Leases()
    other.take([FIRST], 0)
    _, attempts = execute(command_case("true", cwd=tmp_path), 2)
    other.release()
    assert [attempt.device.id for attempt in attempts] == [SECOND] * 2


def test_waiting_for_a_gpu_is_no_timeout(gpus, execute, tmp_path):
    gpus(1)
    other = Leases()
    other.take([FIRST], 0)

    class Releaser(Listener):
        def announce(self, line):
            if "Waiting for a GPU" in line:  # That is said after more than a second.
                other.release()

    _, (attempt,) = execute(replace(command_case("true", cwd=tmp_path), timeout=0.9), 1, heard=Releaser(), budget=60)
    assert attempt.results[0].outcome is Outcome.PASS


def test_a_budget_ends_the_wait_and_a_command_without_a_gpu_has_none(gpus, execute, tmp_path):
    gpus(1)
    other = Leases()
    other.take([FIRST], 0)
    assert execute(command_case("true", cwd=tmp_path), 1, budget=1) == (StopReason.BUDGET, [])
    assert execute(command_case("true", cwd=tmp_path, gpu=False), 1)[0] is StopReason.DONE
    other.release()


def test_whoever_waits_is_served_before_the_last_holder(tmp_path, monkeypatch, until):
    monkeypatch.setenv("REGRESS_LOCK_DIR", str(tmp_path))
    holder, waiter = Leases(), Leases()
    holder.take([FIRST], 0)
    with ThreadPoolExecutor() as pool:
        taken = pool.submit(waiter.take, [FIRST], 60)
        until(lambda: waiter._locks)
        holder.release()
        assert holder.take([FIRST], 0) is None
        assert taken.result() == FIRST
    monkeypatch.setenv(HELD, FIRST)
    assert holder.take([FIRST], 0) == FIRST, "a regress inside an attempt does not wait for its parent"


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
def test_another_user_honours_the_lease(monkeypatch):
    gpu, leases, umask = f"test-{os.getpid()}", Leases(), os.umask(0o077)
    monkeypatch.delenv("REGRESS_LOCK_DIR", raising=False)
    take = "import os, sys; from regress.engine.leases import Leases; "
    take += "os.setuid(65534); print(Leases().take(sys.argv[1:], 0))"
    try:
        leases.take([gpu], 0)
        while_held = subprocess.check_output([sys.executable, "-c", take, gpu], text=True)
        leases.release()
        assert (while_held, subprocess.check_output([sys.executable, "-c", take, gpu], text=True)) == (
            "None\n",
            f"{gpu}\n",
        )
    finally:
        os.umask(umask)
        for kind in ("lock", "next"):
            os.unlink(f"/tmp/regress-gpu-{gpu}.{kind}")


def test_a_lost_gpu_is_retired_and_the_rest_go_on_elsewhere(regress, gpu_host, suite, stored):
    host = gpu_host("gfx1250", "gfx1250")
    host.inject(0, "lose")
    done = regress("run", suite, "-n", 6, "--toolchain", "llvm@22", "--json", env=host.env)
    assert done.code == 4
    assert (done.json["results"][0]["outcomes"], done.json["results"][0]["hits"]) == ({"error": 1, "pass": 5}, 0)
    lost = f"ffff:0{host.launches[0][0]}:00.0"
    assert f"Retired the GPU {lost}" in done.err
    assert [row["outcome"] for row in stored() if json.loads(row["device"])["id"] == lost] == ["error"]


def test_a_comparison_that_lost_a_gpu_keeps_its_decision_and_exits_4(regress, gpu_host):
    host = gpu_host("gfx1250", "gfx1250")
    gpu = '$(printf %s "$ROCR_VISIBLE_DEVICES" | tail -c 1)'
    lose = f'mkdir once || exit 0; touch "$STAND_IN_STATE/lost-{gpu}"; exit 1'
    done = regress("compare", "--baseline", "true", "--candidate", lose, "--tolerance", "50%", env=host.env)
    assert done.code == 4
    assert "Accept" in done.out
    assert "The machine failed in 1 attempt" in done.out


def test_a_command_that_fails_during_a_reset_is_no_hit_and_the_gpu_is_kept(monkeypatch):
    troubles = iter(["hipInit gave hipErrorNoDevice", None] * 2)
    monkeypatch.setattr("regress.engine.devices.probe", lambda gpu: next(troubles))
    monkeypatch.setattr("regress.engine.devices._PROBE_PAUSE_SECONDS", 0)
    gpu = Gpu(Device("here", FIRST), "gfx1250", GpuEnv(), ())
    for outcome, kept in [(Outcome.FAIL, Outcome.ERROR), (Outcome.CRASH, Outcome.CRASH)]:
        symptom = Result(outcome)
        attempt, trouble = probe_after(Attempt("job", 0, 0, gpu.device, 0, 0, (symptom,)), symptom, gpu)
        assert (attempt.results[0].outcome, trouble) == (kept, None)


def test_a_killed_worker_leaves_nothing_running(execute, tmp_path, until, is_gone):
    _, (attempt,) = execute(command_case("echo $$ > pid; kill -KILL $PPID; sleep 30", cwd=tmp_path, gpu=False), 1)
    assert attempt.results[0].outcome is Outcome.ERROR
    until(lambda: is_gone(int((tmp_path / "pid").read_text())), 10)


@pytest.mark.parametrize(
    ("launcher", "line", "place"),
    [
        (("/usr/bin/srun", "--gres=gpu:1"), "./test", ANYWHERE),
        ((), "srun ./test", ANYWHERE),
        ((), "bin/rocjitsu --config a.json -- ./test", Placement(emulated=True)),
        ((), "HSA_MODEL_LIB=model.so HSA_MODEL_TOPOLOGY=/topology ./test", Placement(emulated=True)),
    ],
)
def test_a_command_that_runs_elsewhere_takes_no_gpu_here(launcher, line, place, tmp_path):
    request = Request(command_case(line, cwd=tmp_path), replace(NO_TOOLCHAIN, launcher=launcher), "command")
    assert placement_for(request, CommandRunner(), None) == place


def test_with_no_gpu_left_the_run_ends(regress, gpu_host):
    host = gpu_host()
    done = regress("repeat", "-n", 9, "--", "sh", "-c", 'touch "$STAND_IN_STATE/lost-0"; exit 1', env=host.env)
    assert done.code == 4
    assert "No device is left" in done.out
    assert f"the GPU {FIRST} stopped answering" in done.out


def test_a_sites_hook_can_bring_a_gpu_back(gpus, execute, suite, llvm, tmp_path):
    plugins = install_plugin(
        tmp_path,
        "import os\nfrom regress.extending import hookimpl\n"
        "@hookimpl\ndef regress_recover_device(device):\n"
        "    os.rename(os.environ['STAND_IN_STATE'] + '/lost-0', os.environ['STAND_IN_STATE'] + '/' + device.id)\n"
        "    return True\n",
    )
    host = gpus(1, PYTHONPATH=str(plugins))
    host.inject(0, "lose")
    ending, attempts = execute(load_cases([suite], None)[0], 2, [llvm(22)])
    assert (ending, [each.results[0].outcome for each in attempts]) == (StopReason.DONE, [Outcome.ERROR, Outcome.PASS])
    assert (host.state / FIRST).exists()


def test_a_hung_launch_does_not_outlive_regress(gpu_host, suite, tmp_path, until, is_gone):
    host = gpu_host()
    host.inject(0, "hang")
    line = [sys.executable, "-m", "regress", "run", suite, "--toolchain", "llvm@22", "--db", tmp_path / "history.db"]
    with subprocess.Popen(line, env=os.environ | host.env) as coordinator:
        try:
            ((_, child),) = until(lambda: host.launches)
        finally:
            coordinator.kill()
    until(lambda: is_gone(child), 8)


def test_a_runner_that_overstays_has_its_gpu_probed_and_an_idle_one_is_closed(gpus, execute, tmp_path, monkeypatch):
    path = install_plugin(
        tmp_path,
        "import os, pathlib, time\nfrom regress.extending import Outcome, Result, Runner, hookimpl\n"
        "state = pathlib.Path(os.environ['STAND_IN_STATE'])\n"
        "class Careless(Runner):\n"
        "    name = 'careless'\n"
        "    accepts = uses_gpu = lambda self, case: True\n"
        "    close = lambda self: (state / 'closed').touch()\n"
        "    def run(self, request, turn):\n"
        "        if not (state / 'lost-0').exists():\n"
        "            (state / 'lost-0').touch()\n"
        "            time.sleep(99)\n"
        "        return [Result(Outcome.PASS)]\n"
        "@hookimpl\ndef regress_runners():\n    return [Careless()]\n",
    )
    host = gpus(2, PYTHONPATH=str(path))
    monkeypatch.syspath_prepend(path)
    monkeypatch.setattr("regress.plugins.manager.plugin_manager", plugin_manager.__wrapped__)
    monkeypatch.setattr("regress.engine.slot.HANG_SECONDS", 0)
    _, attempts = execute(replace(command_case("true", cwd=tmp_path), timeout=5), 2, runner="careless")
    assert [(each.device.id, each.results[0].outcome) for each in attempts] == [
        (FIRST, Outcome.ERROR),
        (SECOND, Outcome.PASS),
    ]
    assert (host.state / "closed").exists()
