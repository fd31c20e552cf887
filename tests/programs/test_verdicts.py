"""A simulated command is judged by what the simulator saw, however little the program itself checks."""

import shlex
import sys

import pytest

from regress.model import NO_TOOLCHAIN
from regress.sim.library import model_version
from regress.suite.adhoc import command_case
from tests.programs.conftest import attempt, plan


@pytest.fixture
def run(careless):
    def run(*words, races=False, timeout=None, tests=(), **keys):
        case = command_case([careless, *words], **keys)
        return attempt(plan(case, NO_TOOLCHAIN, simulate=True, races=races, timeout=timeout), tests=tests)

    return run


def run_line(line, **settings):
    return attempt(plan(command_case(line), NO_TOOLCHAIN, simulate=True, **settings))


def googletest(**steps):
    """Arguments that print a passing googletest run, with those steps inside its tests."""
    words = [f"[==========] Running {len(steps)} tests from 1 test suite."]
    for name, step in steps.items():
        words += [f"[ RUN      ] Suite.{name}", step, f"[       OK ] Suite.{name} (0 ms)"]
    return [*words, f"[==========] {len(steps)} tests from 1 test suite ran. (0 ms total)"]


def outcomes(results):
    return {test: result.outcome for test, result in results.items()}


@pytest.mark.parametrize(
    ("words", "outcome", "text"),
    [
        (["store"], "pass", ""),
        (["store", "fail"], "fail", "exit status 7"),
        (["fault"], "crash", "global_store"),
        (["fault", "fail"], "crash", "global_store"),
        (["spin"], "timeout", ""),
        (["unmodelled", "fail"], "error", "s_getreg_b32"),
        (["refused"], "error", "no kernel was launched"),
        (["store", "refused"], "error", "refused to launch store (hipErrorInvalidConfiguration)"),
        (["store", "refused", "fail"], "fail", "refused to launch store"),
        (["store", "refused", "ask"], "pass", ""),
        (["store", "refused", "ask", "refused"], "error", "refused to launch store"),
        (["store", "empty"], "pass", ""),
        ([], "error", "never called HIP"),
        (["fail"], "fail", "no kernel was launched"),
    ],
)
def test_outcome(run, words, outcome, text):
    result = run(*words)[""]
    assert (result.outcome, text in result.message) == (outcome, True), result.message
    assert result.evidence["model"] == model_version()


def test_a_command_that_needs_no_gpu_may_launch_nothing(run):
    assert outcomes(run(gpu=False)) == {"": "pass"}


def test_a_fault_in_a_child_counts_though_its_output_and_status_are_thrown_away(careless):
    assert outcomes(run_line(f"{shlex.quote(careless)} fault >/dev/null 2>&1; true")) == {"": "crash"}


def test_python_that_finds_no_gpu_is_no_hit_and_is_not_told_to_simulate():
    result = run_line("echo 'AssertionError: Torch not compiled with CUDA enabled'; exit 1")[""]
    assert (result.outcome, result.machine_fault) == ("error", True)
    assert "did not load the simulator" in result.message


def test_a_race_is_a_hit_only_where_asked(run):
    quiet, strict = run("race")[""], run("race", races=True)[""]
    assert (quiet.outcome, len(quiet.evidence["races"])) == ("pass", 1)
    assert strict.outcome == "fail"
    assert "ds_store_b32" in strict.message
    assert "ds_load_b32" in strict.message


@pytest.mark.parametrize("step", ["race", "fault"])
def test_a_hit_that_the_program_did_not_count_is_added_to_its_count(run, step):
    result = run(step, "0 of 9", races=True, count=r"(?P<k>\d+) of (?P<n>\d+)")[""]
    assert (result.hits, result.runs) == (1, 10)


def test_a_race_is_charged_to_each_googletest_that_launched_it(run):
    results = run(*googletest(A="race", B="store", C="race"), races=True)
    assert outcomes(results) == {"Suite.A": "fail", "Suite.B": "pass", "Suite.C": "fail"}


def test_a_race_that_ends_during_the_next_test_is_not_charged_to_that(careless):
    job = plan(command_case([careless, *googletest(A="unawaited", B="store")]), NO_TOOLCHAIN, simulate=True, races=True)
    for seed in range(8):
        assert outcomes(attempt(job, seed)) == {"Suite.A": "fail", "Suite.B": "pass"}


def test_the_tests_after_a_fault_in_one_process_are_not_counted(run):
    assert outcomes(run(*googletest(A="store", B="fault", C="store"))) == {"Suite.A": "pass", "Suite.B": "crash"}


def test_patterns_see_only_the_programs_own_output(run):
    assert outcomes(run("partial ", "race", "line", pass_on="^partial line$", fail_on="race|launch")) == {"": "pass"}


def test_ctest_in_parallel_charges_a_fault_to_its_own_test(careless, tmp_path, monkeypatch):
    tests = (f'add_test({step} "{careless}" {step})\n' for step in ("store", "fault", "race"))
    (tmp_path / "CTestTestfile.cmake").write_text("".join(tests))
    monkeypatch.chdir(tmp_path)
    assert outcomes(run_line(["ctest", "-j3"], races=True)) == {"store": "pass", "fault": "crash", "race": "fail"}


def test_what_is_not_modelled_before_the_tests_excuses_their_failures(run):
    failing = [word.replace("       OK ", "  FAILED  ") for word in googletest(A="store")]
    assert outcomes(run("unmodelled", *failing)) == {"Suite.A": "error", "": "error"}


def test_tests_that_launched_nothing_at_all_are_no_passes(run):
    assert outcomes(run(*googletest(A="text", B="text"))) == {"": "error"}


def test_a_race_is_charged_to_the_pytest_test_whose_child_launched_it(careless, tmp_path, monkeypatch):
    (tmp_path / "pytest.ini").touch()
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/test_a.py").write_text(
        "import subprocess, pytest\n"
        "@pytest.mark.parametrize('step', ['store', 'race'])\n"
        f"def test_it(step): subprocess.run([{careless!r}, step], capture_output=True)\n"
    )
    monkeypatch.chdir(tmp_path / "inner")  # pytest then prints other names than its node ids.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    results = run_line([sys.executable, "-m", "pytest"], races=True)
    assert outcomes(results) == {"test_a.py::test_it[store]": "pass", "test_a.py::test_it[race]": "fail"}


def test_a_pass_names_the_barrier_that_it_never_reached(run):
    unreached = run("guarded", "store")[""].evidence["coverage"]["unreached"]
    assert {(each["kind"], each["kernel"]) for each in unreached} == {("barrier", "guarded")}


def test_time_spent_simulating_is_no_hang_but_the_programs_own_time_is(run):
    assert outcomes(run("slow", timeout=0.8)) == {"": "pass"}
    assert outcomes(run("store", "pause", timeout=0.5)) == {"": "timeout"}


def test_launching_for_ever_is_an_error(run, monkeypatch):
    monkeypatch.setattr("regress.runners.command.simulation.SIMULATING_FACTOR", 1)
    result = run("forever", timeout=0.5)[""]
    assert (result.outcome, "too slow" in result.message) == ("error", True)


def test_the_commands_own_time_limit_is_no_hang_either(careless):
    assert outcomes(run_line(["timeout", "1", careless, "forever"])) == {"": "error"}
