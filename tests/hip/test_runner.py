"""The hip runner, through the real hip-python, on the stand-in runtime."""

import json
import os
import shutil

import pytest
from msgspec.structs import replace

from regress.engine.events import Listener
from regress.engine.planning import Planner
from regress.engine.settings import Settings
from regress.errors import InputError, MachineError
from regress.hip_runtime.environment import loader_variables
from regress.model import Device, Outcome, Turn
from regress.runners.hip.runner import HipRunner
from regress.suite.loading import load_cases

RACE = "RACE kernel=twice symbol=twice dispatch=1 type=LDS access=read reg=0 wave=1 lane=0 wg=0,0,0\nEND_RACE"
DISPATCH = '[rocjitsu] Kernel dispatch: "twice"'


class Announcements(Listener):
    def __init__(self):
        self.lines = []

    def announce(self, line):
        self.lines.append(line)


@pytest.fixture
def plan(suite, llvm):
    def planned(runner=None, launch=None, listener=None, **toolchain):
        (case,) = load_cases([suite], None)
        case = replace(case, body=replace(case.body, **launch or {}))
        planner = Planner(Settings(runner=runner), listener or Listener())
        return planner.plan([case], replace(llvm(22), **toolchain), "side")[0]

    return planned


@pytest.fixture
def run():
    runner = HipRunner()
    yield lambda job, times=1: [runner.run(job.request, Turn(seed, Device("here")))[0] for seed in range(times)]
    runner.close()


@pytest.fixture
def rocjitsu(tmp_path):
    """Prints on both outputs, as a launcher may, and then becomes the program."""
    program, config = tmp_path / "rocjitsu", tmp_path / "gfx1250.json"
    program.write_text('#!/bin/sh\necho starting\necho warming up >&2\nshift 3\nexec "$@"\n')
    program.chmod(0o755)
    config.write_text(json.dumps({"plugins": {"race": {}}}))
    return (str(program), "--config", str(config), "--")


def test_a_matching_gpu_is_chosen_and_recorded(regress, gpu_host, suite, stored, stand_in_root):
    host = gpu_host("gfx942", "gfx1250:xnack-")
    done = regress("run", suite, "-n", 6, "--toolchain", "llvm@22", env=host.env | {"HSA_HOTSWAP_DISABLE": "1"})
    assert done.code == 0
    assert " hip " in done.out
    assert "Using 1 x Stand-in GPU, no silicon (gfx1250:xnack-)" in done.err
    assert len(host.launches) == 6
    assert len(set(host.launches)) == 1, "one child serves them all"
    assert host.launches[0][0] == 1
    device = json.loads(stored()[0]["device"])
    assert (device["id"], device["model"]) == ("ffff:01:00.0", "Stand-in GPU, no silicon")
    assert device["details"] == {
        "arch": "gfx1250:xnack-",
        "asic_revision": "1",
        "runtime": f"{stand_in_root}/lib/libamdhip64.so",
        "runtime_version": "7.15.42",
        "HSA_HOTSWAP_DISABLE": "1",
    }


def test_the_wrong_architecture_is_never_launched_on(gpu_host, plan, run):
    host = gpu_host("gfx942")
    assert plan(env=host.env).request.runner == "sim"
    job = plan("hip", env=host.env)
    assert (job.settled.outcome, job.settled.message) == (Outcome.SKIP, "needs a gfx1250 GPU, and there is only gfx942")
    with pytest.raises(MachineError, match="needs a gfx1250, and HIP finds gfx942"):
        run(job)
    assert not host.launches


@pytest.mark.skipif(os.path.exists("/dev/kfd") or os.path.exists("/opt/rocm"), reason="this host has ROCm")
def test_with_no_runtime_nothing_is_started_and_hip_says_why(plan, monkeypatch):
    monkeypatch.setattr("regress.runners.hip.process.HipProcess", None)
    heard = Announcements()
    assert (plan(listener=heard).request.runner, heard.lines) == ("sim", [])
    with pytest.raises(MachineError, match=r"no libamdhip64\.so .* `--runner sim`"):
        plan("hip")


def test_a_toolchains_broken_runtime_is_named_and_the_simulator_does_not_hide_it(gpu_host, plan, tmp_path, monkeypatch):
    for name, value in gpu_host().env.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libamdhip64.so").write_text("not a library")
    with pytest.raises(MachineError, match=r"did not start: .*dlopen"):
        plan(env={"ROCM_PATH": str(tmp_path)})


def test_settings_are_refused(plan):
    with pytest.raises(InputError, match="no setting 'fast'"):
        plan("hip", runner_settings={"hip": {"fast": True}})


def test_the_child_is_replaced_after_each_kind_of_fault(gpu_host, plan, run):
    host = gpu_host()
    job = plan(env=host.env)
    job = replace(job, request=replace(job.request, case=replace(job.request.case, timeout=1.5)))
    for launch, fault in [(0, "sticky"), (1, "abort"), (2, "hang")]:
        host.inject(launch, fault)
    results = run(job, 4)
    assert [(result.outcome, result.message.partition("\n")[0]) for result in results] == [
        (Outcome.CRASH, "GPU memory access fault"),
        (Outcome.CRASH, "GPU memory access fault: Page not present or supervisor privilege"),
        (Outcome.TIMEOUT, "the kernel did not end within 1.5 s"),
        (Outcome.PASS, ""),
    ]
    assert "Memory access fault by GPU node-2" in results[1].log
    assert len(set(host.launches)) == 4


def test_what_no_kernel_does_is_no_hit(gpu_host, plan, run):
    host = gpu_host()
    host.inject(0, "kill")
    host.inject(1, "status 2")
    assert [(result.outcome, result.machine_fault, result.message) for result in run(plan(env=host.env), 2)] == [
        (Outcome.ERROR, True, "the kernel gave no result: killed by SIGKILL"),
        (Outcome.ERROR, True, "the kernel gave no result: hipEventRecord gave hipErrorOutOfMemory"),
    ]


def test_a_child_spoilt_as_it_waits_is_replaced_before_the_kernel_is_blamed(gpu_host, plan, run):
    host = gpu_host()
    job = plan(env=host.env)
    run(job)
    host.spoil(host.launches[0][1])
    assert run(job)[0].outcome is Outcome.PASS
    assert len(host.launches) == len(set(host.launches)) == 2


def test_a_launcher_may_queue_but_its_runtime_may_not_hang(gpu_host, plan, monkeypatch):
    host = gpu_host()
    (host.state / "stuck").touch()
    monkeypatch.setattr("regress.runners.hip.process.START_SECONDS", 0.1)
    with pytest.raises(MachineError, match="did not start under env: timed out"):
        plan("hip", env=host.env, launcher=("env",))


def test_isolate_gives_each_launch_a_process(gpu_host, plan, run):
    host = gpu_host()
    results = run(plan(env=host.env, launch={"isolate": True}), 2)
    assert [result.outcome for result in results] == [Outcome.PASS] * 2
    assert len(set(host.launches)) == 2


def test_an_emulators_reports_count_and_its_timings_do_not(gpu_host, plan, run, rocjitsu):
    host = gpu_host()
    job = plan(env=host.env, launcher=rocjitsu)
    assert (job.request.runner, job.simulated) == ("hip", True)
    host.inject(0, f"print {DISPATCH}")
    host.inject(1, f"print {DISPATCH}\n{RACE}")
    clean, racy, unwatched = run(job, 3)
    assert (clean.outcome, clean.metrics) == (Outcome.PASS, {})
    assert clean.device.model.endswith("(emulated)")
    assert racy.outcome is Outcome.FAIL
    assert "LDS race in twice" in racy.message.partition("\n")[0]
    assert (unwatched.outcome, unwatched.message) == (Outcome.ERROR, "rocjitsu's race detector saw no kernel dispatch")


def test_a_broken_emulator_does_not_fall_back_to_the_simulator(plan, rocjitsu, tmp_path):
    (tmp_path / "rocjitsu").write_text("#!/bin/sh\necho 'rocjitsu: no such profile' >&2\nexit 1\n")
    with pytest.raises(MachineError, match="rocjitsu: no such profile"):
        plan(launcher=rocjitsu)


def test_a_command_under_an_emulator_is_simulated_and_has_no_metrics(regress, rocjitsu, tmp_path, stored):
    (tmp_path / "gfx1250.json").write_text("{}")
    (tmp_path / "regress.toml").write_text(f"[toolchains.emulated]\nlauncher = {json.dumps(rocjitsu)}\n")
    done = regress("repeat", "-n", 1, "--toolchain", "emulated", "--metric", r"ms=(\d+) ms", "--", "echo", "5 ms")
    assert "command (simulated)" in done.out
    assert [(row["outcome"], row["simulated"], row["metrics"]) for row in stored()] == [("pass", 1, None)]


@pytest.mark.parametrize(
    ("gpu", "env", "reason"),
    [
        ("gfx1250-strict", {}, 'there is only gfx1250-strict; set arch = "gfx1250-strict"'),
        ("gfx1250", {"STAND_IN_GPUS": ""}, "hipInit gave hipErrorNoDevice; there is no /no/kfd (a container needs"),
    ],
)
def test_a_host_with_a_runtime_says_why_it_simulates(gpu_host, plan, monkeypatch, gpu, env, reason):
    monkeypatch.setattr("regress.runners.hip.host.DRIVER", "/no/kfd")
    heard = Announcements()
    assert plan(env=gpu_host(gpu).env | env, listener=heard).request.runner == "sim"
    (line,) = heard.lines
    assert line.startswith("Using the simulator, not a GPU: ")
    assert reason in line


def test_amds_functional_model_is_labelled_as_simulated(gpu_host, plan, run):
    job = plan(env=gpu_host().env | {"HSA_MODEL_TOPOLOGY": "/topology", "HSA_MODEL_LIB": "/model.so"})
    (result,) = run(job)
    assert (job.request.runner, job.simulated, result.outcome, result.metrics) == ("hip", True, Outcome.PASS, {})
    assert result.device.model.endswith("(emulated)")


def test_the_simulated_runtime_is_never_taken_for_silicon(gpu_host, plan, run):
    job = plan(env=gpu_host().env | loader_variables({}))
    (result,) = run(job)
    assert (job.request.runner, job.simulated, result.outcome, result.metrics) == ("hip", True, Outcome.PASS, {})
    assert result.device.model == "Simulated gfx1250 (emulated)"


def test_rocm_path_outranks_an_installed_rocm_sdk(gpu_host, plan, run, stand_in_root, tmp_path):
    wheel = shutil.copy(stand_in_root / "lib/libamdhip64.so", tmp_path)
    (tmp_path / "rocm_sdk.py").write_text(f"def find_libraries(name):\n    return [{wheel!r}]\n")
    env = gpu_host().env | {"PYTHONPATH": str(tmp_path)}
    assert run(plan(env=env))[0].device.details["runtime"] == f"{stand_in_root}/lib/libamdhip64.so"
    with pytest.raises(InputError, match=f"ROCM_PATH .* has no lib/libamdhip64.so, .* from {stand_in_root}"):
        plan(env=gpu_host().env | {"ROCM_PATH": "/mistyped", "LD_LIBRARY_PATH": f"{stand_in_root}/lib"})


def test_an_ecc_error_or_an_unknown_status_is_not_the_kernels_fault(gpu_host, plan, run):
    host = gpu_host()
    for launch, fault in enumerate(["ecc", "status 999", "status 719"]):
        host.inject(launch, fault)
    results = run(plan(env=host.env), 3)
    expected = [(Outcome.ERROR, True), (Outcome.ERROR, True), (Outcome.CRASH, False)]
    assert [(result.outcome, result.machine_fault) for result in results] == expected
    assert "ECC" in results[0].message


def test_a_code_object_that_does_not_load_is_not_the_machines_fault(gpu_host, plan, run):
    job = plan(env=gpu_host().env)
    for status, machine_fault in [("200", False), ("999", False), ("abort", False), ("2", True)]:
        (result,) = run(replace(job, request=replace(job.request, env=job.request.env | {"STAND_IN_LOAD": status})))
        assert (result.outcome, result.machine_fault) == (Outcome.ERROR, machine_fault), status


def test_a_launch_is_never_made_without_its_cluster(gpu_host, plan):
    job = plan(env=gpu_host().env, launch={"grid": (2, 1, 1), "cluster": (2, 1, 1)})
    assert job.settled.outcome is Outcome.ERROR
    assert "cannot set a launch's cluster" in job.settled.message
