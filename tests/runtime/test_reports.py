"""What regress is told, whatever the program does about it."""

import shutil
import subprocess
import time
from pathlib import Path

import pytest

from regress.hip_runtime.environment import REPORT_FOLDER
from regress.hip_runtime.report import ANNOUNCEMENT, EventStream, read_report, seconds_simulating

HOST_RACES = [
    "missing_synchronisation",
    "missing_event",
    "source_reused_too_soon",
    "memset_before_a_nonblocking_stream",
]


@pytest.fixture
def run(program, simulate):
    return lambda scenario, **settings: simulate(program("events.hip"), scenario, **settings)


@pytest.mark.parametrize("scenario", HOST_RACES)
def test_a_race_on_the_host_is_wrong_under_some_seeds_and_replays(run, scenario):
    first, second = ([run(scenario, seed=seed).output for seed in range(12)] for _ in range(2))
    assert first == second
    assert 0 < first.count("2\n") < 12
    assert {run(scenario, seed=seed, HIP_LAUNCH_BLOCKING="1").output for seed in range(4)} == {"2\n"}


def test_a_fault_is_reported_though_nothing_waits_for_its_launch(run):
    for seed in range(4):
        ran = run("stray_write_that_nothing_waits_for", seed=seed)
        assert (ran.status, ran.events) == (0, [("crash", "read outside every buffer")])
        assert "byte 8 of allocation 1 (hipMalloc), which has 8" in ran.report.events[0].message


def test_a_fault_breaks_every_later_call_and_survives_a_kill(run):
    ran = run("use_after_free")
    assert (ran.status, ran.events, ran.report.launches) == (-9, [("crash", "read outside every buffer")], 1)
    assert ran.report.events[0].kernel == "_Z5twicePi"
    assert "printf" not in ran.report.events[0].message  # The runtime's own buffer is the nearest, and no clue.


def test_a_failed_assertion_is_printed_and_names_the_crash(run):
    ran = run("assertion")
    ((kind, message),) = ran.events
    assert (ran.status, kind) == (0, "crash")
    assert message.endswith("void insist(int *): Device-side assertion `*value == 1' failed.")
    assert ran.output.startswith(message)


def test_a_spin_is_a_hang_unless_the_host_could_end_it(run):
    assert [kind for kind, _ in run("spin_on_device_memory").events] == ["hang"]
    ran = run("spin_on_host_memory")
    assert (ran.status, ran.events) == (
        0,
        [("not_modelled", "the simulator does not model a kernel that waits for the host or for another kernel")],
    )


def test_a_call_that_is_not_modelled_is_named_once(run):
    ran = run("graph")
    assert ran.events == [("not_modelled", "the simulator does not model the call hipStreamBeginCapture")]
    assert (ran.status, ran.report.processes, ran.report.launches) == (0, 1, 0)


@pytest.mark.parametrize("own_files", ["REGRESS_HIP_CACHE", "REGRESS_HIP_DUMP"])
@pytest.mark.parametrize("blocking", ["0", "1"])
def test_a_race_is_announced_once_in_the_output_of_each_test(run, tmp_path, own_files, blocking):
    """The runtime fills an empty cache or dumps its launches here, and neither is output of the program."""
    (folder := tmp_path / "own").mkdir()
    ran = run("race_in_two_tests", HIP_LAUNCH_BLOCKING=blocking, **{own_files: f"{folder}/"})
    assert any(folder.iterdir())
    lines = [found["id"] if (found := ANNOUNCEMENT.match(line)) else line for line in ran.output.splitlines()]
    first, second = ran.report.events
    assert lines == ["start first", first.id, "start second", second.id]
    assert {first.race.first.action, first.race.second.action} == {"reads", "writes"}
    assert first.race.lds_address is not None
    (use,) = ran.report.kernels
    assert (use.kernel, use.launches, use.reached) == ("_Z15lacks_a_barrierPi", 10, use.instructions)


def test_an_event_names_the_place_of_its_call_wherever_it_runs(program, simulate, tmp_path):
    endings = set()
    for seed in range(8):
        with (tmp_path / "output").open("w+") as output:
            env = simulate.environment(seed, REGRESS_HIP_OUTPUT=str((tmp_path / "output").stat().st_ino))
            command = [program("events.hip"), "race_that_a_later_test_waits_for"]
            subprocess.run(command, env=env, stdout=output, stderr=output, check=True)
        (event,) = read_report(Path(env[REPORT_FOLDER])).events
        lines = (tmp_path / "output").read_text().splitlines()
        assert lines[:2] == ["start first", f"[regress {event.submitted}] launch"]
        endings.add(lines[-1] == "start second")
    assert endings == {True, False}


def test_an_event_names_its_pytest_test(run):
    test = 'tests/test_é.py::test_it[a "b" (c)]'
    report = run("assertion", PYTEST_CURRENT_TEST=f"{test} (call)").report
    assert (report.events[0].test, report.tests) == (test, {test})


@pytest.mark.parametrize(("races", "failed"), [(False, ["stray"]), (True, ["race", "stray"])])
def test_ctest_fails_the_child_that_had_the_event(program, simulate, tmp_path, races, failed):
    tests = {"sound": "places", "race": "race_in_two_tests", "stray": "stray_write_that_nothing_waits_for"}
    lines = [f"add_test({name} {program('events.hip')} {scenario})\n" for name, scenario in tests.items()]
    (tmp_path / "CTestTestfile.cmake").write_text("".join(lines))
    ran = simulate(shutil.which("ctest"), "--test-dir", tmp_path, races=races)
    assert [line.split()[2] for line in ran.output.splitlines() if "(Failed)" in line] == failed
    assert ran.report.processes == 3


def test_time_in_a_launch_counts_while_it_runs_and_stops_with_the_process(program, simulate):
    env = simulate.environment()
    folder = Path(env[REPORT_FOLDER])
    with subprocess.Popen([program("events.hip"), "long_kernel"], env=env) as child:
        while not read_report(folder).launches:
            assert child.poll() is None
            time.sleep(0.01)
        time.sleep(0.05)
        before = seconds_simulating(folder)
        time.sleep(0.05)
        assert seconds_simulating(folder) >= before + 0.05
        child.kill()
    assert seconds_simulating(folder) == seconds_simulating(folder)


def test_a_stream_gives_each_event_once_and_leaves_an_unfinished_line(run, tmp_path):
    events = run("race_in_two_tests").report.events
    (path,) = tmp_path.glob("*/*")
    whole, stream = path.read_bytes(), EventStream(path.parent)
    path.write_bytes(whole[: whole.rindex(b'"Event"')])
    assert stream.take() == read_report(path.parent).events == events[:1]
    path.write_bytes(whole)
    assert (stream.take(), stream.take()) == (events[1:], [])
