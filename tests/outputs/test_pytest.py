import sys

import pytest

TESTS = """
import os, time, pytest

@pytest.mark.parametrize("shape", ["128-64-e2m1", "a::b [x] y"])
def test_dot(shape):
    print("PASSED")
    assert shape.startswith("a"), "one element differs"

@pytest.fixture
def leaky():
    yield
    raise RuntimeError("teardown")

class TestGroup:
    def test_fails_and_leaks(self, leaky):
        raise ValueError("wrong sum")

    def test_leaks(self, leaky):
        pass

def test_skip():
    pytest.skip("needs gfx1250, " * 9 + "really")

@pytest.mark.xfail
def test_known():
    assert 0

def test_middle():
    if os.environ.get("MISHAP") == "abort":
        os.abort()
    if os.environ.get("MISHAP") == "hang":
        time.sleep(600)

def test_after():
    pass
"""
BEFORE_THE_MIDDLE = {
    "test_k.py::test_dot[128-64-e2m1]": "fail",
    "test_k.py::test_dot[a::b [x] y]": "pass",
    "test_k.py::TestGroup::test_fails_and_leaks": "fail",
    "test_k.py::TestGroup::test_leaks": "error",
    "test_k.py::test_skip": "skip",
    "test_k.py::test_known": "skip",
}
WHOLE = BEFORE_THE_MIDDLE | {"test_k.py::test_middle": "pass", "test_k.py::test_after": "pass"}
XDIST = ("-p", "xdist.plugin", "-n1")


@pytest.fixture
def run_pytest(reproducer, tmp_path):
    (tmp_path / "test_k.py").write_text(TESTS)
    (tmp_path / "pytest.ini").touch()
    return lambda *flags, **keys: reproducer([sys.executable, "-m", "pytest", *flags], **keys)


@pytest.mark.parametrize("flags", [(), ("-q", "--color=yes"), ("-s", "-vv"), ("-rA",), XDIST])
def test_each_test_has_its_own_result(run_pytest, flags):
    results = run_pytest(*flags)()
    assert {test: result.outcome for test, result in results.items()} == WHOLE
    assert results["test_k.py::test_dot[128-64-e2m1]"].message == "AssertionError: one element differs"
    assert results["test_k.py::TestGroup::test_fails_and_leaks"].message == "ValueError: wrong sum"
    assert flags == XDIST or results["test_k.py::test_skip"].message == "needs gfx1250, " * 9 + "really"
    assert all(result.runs <= 1 for result in results.values())


@pytest.mark.parametrize("output", ["", ">/dev/null"])
def test_the_xml_names_the_same_tests(run_pytest, reproducer, output):
    program = reproducer(f"pytest --junitxml=$REGRESS_RESULTS/r.xml {output}", results="$REGRESS_RESULTS/*.xml")
    assert program.outcomes() == WHOLE


def test_pytorchs_verdicts_carry_a_duration(printing):
    log = (
        "=== test session starts ===\nt.py::T::a PASSED [0.0031s] [ 33%]\nt.py::T::b FAILED [1.1202s] [ 66%]\n"
        "t.py::T::c SKIPPED [0.0002s] (needs MPS) [100%]\n=== short test summary info ===\n"
        "FAILED [1.1202s] t.py::T::b - AssertionError: not close\n=== 1 failed, 1 passed, 1 skipped in 3.20s ===\n"
    )
    results = [(result.outcome, result.message) for result in printing(log, 1)().values()]
    assert results == [("pass", ""), ("fail", "AssertionError: not close"), ("skip", "needs MPS")]


def test_a_crash_is_charged_to_the_running_test(run_pytest):
    program = run_pytest("-q", "--junitxml=r.xml", results="r.xml", env={"MISHAP": "abort"})
    assert program.outcomes() == BEFORE_THE_MIDDLE | {"test_k.py::test_middle": "crash"}


def test_a_hang_is_charged_to_the_running_test(run_pytest):
    program = run_pytest("-k", "middle or after", env={"MISHAP": "hang"}, timeout=8)
    assert program.outcomes() == {"test_k.py::test_middle": "timeout"}


def test_a_test_that_kills_its_worker_crashed(run_pytest):
    program = run_pytest(*XDIST, "-k", "middle or after", env={"MISHAP": "abort"})
    assert program.outcomes() == {"test_k.py::test_middle": "crash", "test_k.py::test_after": "pass"}


@pytest.mark.parametrize("flags", [("-k", "nothing"), ("absent.py",), ("--no-such-flag",)])
def test_running_nothing_is_an_error(run_pytest, flags):
    assert run_pytest(*flags).outcomes() == {"": "error"}


def test_a_file_that_cannot_be_imported_is_an_error(run_pytest, tmp_path):
    (tmp_path / "test_k.py").write_text("import no_such_triton")
    result = run_pytest().only()
    assert result.outcome == "error"
    assert "no_such_triton" in result.message


@pytest.mark.parametrize(("wanted", "outcome"), [("dot", "fail"), ("after", "pass"), ("test_skip", "skip")])
def test_where_passes_go_unnamed_the_case_has_the_only_rate(run_pytest, reproducer, tmp_path, wanted, outcome):
    (tmp_path / "ci.sh").write_text(f"pytest -q -k {wanted}")
    assert reproducer("sh ci.sh").outcomes() == {"": outcome}


def test_a_run_is_narrowed_to_the_tests_of_interest(run_pytest):
    program = run_pytest()
    program()
    wanted = ("test_k.py::test_dot[128-64-e2m1]", "test_k.py::test_after")
    assert tuple(program(tests=wanted)) == wanted
