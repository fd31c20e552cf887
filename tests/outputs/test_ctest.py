import subprocess

import pytest

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(toy NONE)
enable_testing()
add_test(NAME passes COMMAND sh -c "true || echo Incorrect results")
add_test(NAME "fails (fp8)" COMMAND false)
add_test(NAME aborts COMMAND sh -c "kill -ABRT $$")
add_test(NAME hangs COMMAND sleep 60)
add_test(NAME skips COMMAND sh -c "exit 77")
add_test(NAME disabled COMMAND true)
add_test(NAME unbuilt COMMAND ./test_not_built)
add_test(NAME unchecked COMMAND sh -c "sleep 0.1; echo 'max err: 191'")
add_test(NAME unmatched COMMAND true)
add_test(NAME googletest COMMAND "${GTEST}")
add_test(NAME filtered COMMAND "${GTEST}" --gtest_filter=Nothing)
set_tests_properties(hangs PROPERTIES TIMEOUT 0.3)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(disabled PROPERTIES DISABLED ON)
set_tests_properties(unmatched PROPERTIES PASS_REGULAR_EXPRESSION valid)
"""
WHOLE = {
    "passes": "pass",
    "fails (fp8)": "fail",
    "aborts": "crash",
    "hangs": "timeout",
    "skips": "skip",
    "disabled": "skip",
    "unbuilt": "error",
    "unchecked": "fail",
    "unmatched": "fail",
    "googletest": "pass",
    "filtered": "error",
}


@pytest.fixture
def ctest(reproducer, tmp_path, gtest_program):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "b", f"-DGTEST={gtest_program}"], check=True)
    return lambda flags="", **keys: reproducer(f"cd b && ctest {flags}", **keys)


@pytest.mark.parametrize("flags", ["", "-j4"])
def test_each_test_has_its_own_result(ctest, flags):
    assert ctest(flags).outcomes() == WHOLE


def test_the_xml_says_the_same(ctest):
    assert ctest("-Q --output-junit r.xml", results="b/r.xml").outcomes() == WHOLE


@pytest.mark.parametrize("flags", ["", "--output-on-failure"])
def test_a_framework_inside_a_test_gives_it_a_message_and_no_rows(ctest, flags):
    result = ctest(f"-R googletest {flags}", env={"MISHAP": "wrong"}).only()
    assert (result.test, result.outcome) == ("googletest", "fail")
    assert result.message.startswith("gemm_test.cpp: Value of")


def test_a_crash_midway_through_a_test_is_that_tests_alone(ctest):
    outcomes = ctest("-R 'googletest|passes'", env={"MISHAP": "abort"}).outcomes()
    assert outcomes == {"passes": "pass", "googletest": "crash"}


@pytest.mark.parametrize(("env", "outcome"), [({"MISHAP": "exit"}, "crash"), ({"GTEST_FILTER": "*.Skipped"}, "skip")])
def test_a_program_that_ctest_passes_for_its_status_alone_is_no_pass(ctest, env, outcome):
    assert ctest("-R googletest", env=env).outcomes() == {"googletest": outcome}


def test_an_empty_filter_is_an_error(ctest):
    assert ctest("-R nothing").outcomes() == {"": "error"}


def test_repeats_are_counted(ctest):
    assert ctest("-R passes --repeat until-fail:3").only().k_of_n == (0, 3)


def test_narrowing_leaves_the_programs_inside_the_tests_alone(ctest):
    program = ctest("-R 'pass|fail|google'")
    program()
    assert program.outcomes(tests=("fails (fp8)", "googletest")) == {
        "fails (fp8)": "fail",
        "googletest": "pass",
    }


def test_a_crash_is_not_charged_to_the_next_googletest_program(reproducer, tmp_path, gtest_program):
    (tmp_path / "CTestTestfile.cmake").write_text(
        f'add_test(dies env MISHAP=abort "{gtest_program}")\nadd_test(healthy "{gtest_program}")\n'
    )
    assert reproducer("ctest").outcomes() == {"dies": "crash", "healthy": "pass"}


PARALLEL = """Test project /b
    Start 1: a
    Start 2: b
1: [==========] Running 1 test from 1 test suite.
1: [ RUN      ] A.Slow
2: [==========] Running 1 test from 1 test suite.
2: [ RUN      ] B.Slow
1: RACE type=LDS reg=3
2: [       OK ] B.Slow (9 ms)
1: [       OK ] A.Slow (9 ms)
2: [==========] 1 test from 1 test suite ran. (9 ms total)
1: [==========] 1 test from 1 test suite ran. (9 ms total)
1/2 Test #2: b ................................   Passed    0.01 sec
2/2 Test #1: a ................................   Passed    0.01 sec
100% tests passed, 0 tests failed out of 2
"""


@pytest.mark.parametrize("prefix", ["", "0: ", "[2026-03-01T10:00:00.123Z] "])
def test_parallel_tests_whose_lines_mingle_are_read_apart(printing, prefix):
    lines = PARALLEL.splitlines(keepends=True)
    assert printing("".join(prefix + line for line in lines)).outcomes() == {"a": "fail", "b": "pass"}


def test_a_number_in_a_later_line_is_not_a_tests_label(printing):
    outcomes = printing(PARALLEL + "2: Error: Incorrect results!\n").outcomes()
    assert outcomes == {"a": "fail", "b": "pass", "": "fail"}
