import pytest

CONFIG = """
import lit.formats
config.name = "Toy"
config.suffixes = [".mir"]
config.test_format = lit.formats.ShTest()
"""
TESTS = {
    "pass.mir": ("# RUN: true", "pass"),
    "gpu/fail.mir": (
        "# RUN: sh -c 'echo x.mir:3:1: error: CHECK: expected string not found; exit 1'",
        "fail",
    ),
    "gpu/crash.mir": ("# RUN: sh -c 'kill -SEGV $$'", "crash"),
    "gpu/notool.mir": ("# RUN: no-such-llc", "error"),
    "gpu/unresolved.mir": ("", "error"),
    "gpu/unsupported.mir": ("# REQUIRES: gfx1250\n# RUN: true", "skip"),
    "gpu/xfail.mir": ("# XFAIL: *\n# RUN: false", "skip"),
    "gpu/xpass.mir": ("# XFAIL: *\n# RUN: true", "fail"),
    "gpu/flaky.mir": ("# ALLOW_RETRIES: 2\n# RUN: sh -c 'test -e %t || { touch %t; exit 1; }'", "fail"),
}
WHOLE = {f"Toy :: {name}": outcome for name, (_, outcome) in TESTS.items()}


@pytest.fixture
def lit(reproducer, tmp_path):
    (tmp_path / "gpu").mkdir()
    (tmp_path / "lit.cfg").write_text(CONFIG)
    for name, (text, _) in TESTS.items():
        (tmp_path / name).write_text(text)
    return lambda flags, **keys: reproducer(f"lit -j1 {flags}", **keys)


def test_each_test_has_its_own_result(lit):
    results = lit(".")()
    assert {test: result.outcome for test, result in results.items()} == WHOLE
    assert results["Toy :: gpu/fail.mir"].message == "error: CHECK: expected string not found"
    assert results["Toy :: gpu/flaky.mir"].k_of_n == (1, 2)


def test_the_json_says_the_same(lit):
    assert lit("-o r.json . >/dev/null", results="r.json").outcomes() == WHOLE


def test_the_xml_says_the_same_of_all_but_retries_and_expected_failures(lit):
    hidden = {"Toy :: gpu/flaky.mir": "pass", "Toy :: gpu/xfail.mir": "pass"}
    assert lit("--xunit-xml-output r.xml . >/dev/null", results="r.xml").outcomes() == WHOLE | hidden


@pytest.mark.parametrize("flags", ["--filter nothing .", "absent.mir"])
def test_running_nothing_is_an_error(lit, flags):
    assert lit(flags).outcomes() == {"": "error"}


@pytest.mark.parametrize("flags", ["-sv", "-q"])
@pytest.mark.parametrize("name", ["pass.mir", "gpu/fail.mir"])
def test_where_passes_go_unnamed_the_case_has_the_only_rate(lit, flags, name):
    assert lit(f"{flags} {name}").outcomes() == {"": TESTS[name][1]}


def test_failures_alone_among_several_tests_get_no_rate_of_their_own(lit):
    assert lit("--print-result-after=failed pass.mir gpu/fail.mir").outcomes() == {"": "fail"}


def test_a_run_that_stops_at_its_first_failure_still_names_it(lit):
    outcomes = lit("--max-failures 1 --order lexical gpu/fail.mir pass.mir").outcomes()
    assert (
        outcomes.pop("Toy :: pass.mir", "pass") == "pass"
    )  # lit's worker may finish the next test before it is stopped.
    assert outcomes == {"Toy :: gpu/fail.mir": "fail"}


def test_an_unsupported_test_that_goes_unnamed_is_no_pass(lit):
    assert lit("-s gpu/unsupported.mir").outcomes() == {"": "skip"}


def test_a_run_is_narrowed_to_the_tests_of_interest(lit):
    program = lit(".")
    program()
    assert program.outcomes(tests=("Toy :: gpu/fail.mir",)) == {"Toy :: gpu/fail.mir": "fail"}
