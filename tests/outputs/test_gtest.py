import pytest

HEALTHY = {
    "Typed/0.Large": "pass",
    "Typed/1.Large": "pass",
    "Gemm.Skipped": "skip",
    "Gemm.DISABLED_Off": "skip",
    "Gemm.Middle": "pass",
    "Gemm.After": "pass",
    "Prepared.Last": "pass",
}
BEFORE_THE_MIDDLE = dict(list(HEALTHY.items())[:4])


@pytest.fixture
def gtest(reproducer, gtest_program):
    return lambda mishap, *flags, **keys: reproducer([gtest_program, *flags], env={"MISHAP": mishap}, **keys)


@pytest.mark.parametrize("flag", ["--gtest_color=no", "--gtest_color=yes", "--gtest_print_time=0"])
def test_each_test_has_its_own_result(gtest, flag):
    assert gtest("", flag).outcomes() == HEALTHY
    assert gtest("wrong", flag).outcomes() == HEALTHY | {"Typed/0.Large": "fail"}


def test_a_failure_has_its_assertion_and_its_own_part_of_the_log(gtest):
    results = gtest("wrong")()
    failed = results["Typed/0.Large"]
    assert failed.message.splitlines()[0] == 'gemm_test.cpp: Value of: mishap("wrong")'
    assert "Actual: true" in failed.log
    assert "Gemm.After" not in failed.log
    assert failed.evidence == {"readers": ["googletest"], "exit_status": 1}
    assert (results["Gemm.After"].log, results["Gemm.After"].evidence) == ("", {"readers": ["googletest"]})


@pytest.mark.parametrize(("mishap", "outcome"), [("abort", "crash"), ("exit", "crash"), ("hang", "timeout")])
def test_the_running_test_is_charged_and_later_ones_did_not_run(gtest, mishap, outcome):
    timeout = 2 if mishap == "hang" else 60
    assert gtest(mishap, timeout=timeout).outcomes() == BEFORE_THE_MIDDLE | {"Gemm.Middle": outcome}


def test_a_crash_after_the_last_test_is_the_cases_own(gtest):
    assert gtest("abort at exit").outcomes() == HEALTHY | {"": "crash"}


def test_a_failed_set_up_is_not_hidden_by_the_skips_that_it_causes(gtest):
    assert gtest("set-up").outcomes() == HEALTHY | {"Prepared.Last": "skip", "": "fail"}


def test_wrong_results_fail_a_test_that_forgot_to_check_them(gtest):
    assert gtest("unchecked").outcomes() == HEALTHY | {"Gemm.Middle": "fail"}


def test_the_failures_after_a_lost_device_are_not_counted(gtest):
    assert gtest("lost").outcomes() == BEFORE_THE_MIDDLE | {"Gemm.Middle": "error"}
    assert gtest("lost")()["Gemm.Middle"].machine_fault


def test_an_empty_filter_is_an_error(gtest):
    assert gtest("", "--gtest_filter=Nothing").outcomes() == {"": "error"}


def test_every_repeat_counts_though_the_file_holds_only_the_last(gtest):
    flags = ("--gtest_repeat=5", "--gtest_filter=*/0.*", "--gtest_output=json:out.json")
    result = gtest("second call", *flags, results="out.json").only()
    assert (result.test, result.hits, result.runs) == ("Typed/0.Large", 1, 5)


def test_a_test_named_only_when_it_fails_gets_no_rate_of_its_own(gtest):
    only = "--gtest_filter=-*DISABLED*"
    assert gtest("", "--gtest_brief=1", only).outcomes() == {"": "pass"}
    assert gtest("wrong", "--gtest_brief=1", only).only().message.startswith("Typed/0.Large: gemm_test.cpp")
    assert gtest("", "--gtest_brief=1", "--gtest_filter=*Skipped").outcomes() == {"": "skip"}


@pytest.mark.parametrize("kind", ["json", "xml"])
@pytest.mark.parametrize("mishap", ["wrong", "set-up", "lost"])
def test_the_files_say_what_the_text_says(reproducer, gtest, gtest_program, kind, mishap):
    line = f'"{gtest_program}" --gtest_output={kind}:"$REGRESS_RESULTS/out" >/dev/null'
    written = reproducer(line, env={"MISHAP": mishap}, results="$REGRESS_RESULTS/out")()
    printed = gtest(mishap)()
    assert {test: each.outcome for test, each in written.items()} == {t: r.outcome for t, r in printed.items()}
    assert [r.signature for r in written.values()] == [r.signature for r in printed.values()]
    assert written["Gemm.Skipped"].message == "needs gfx1250"
    assert [r.message.splitlines()[0] for r in written.values() if r.hits] == [
        r.message.splitlines()[0] for r in printed.values() if r.hits
    ]


@pytest.mark.parametrize("line", ["'{}'", "'{}' --gtest_filter='*.*' 2>&1", "cd . && '{}' --gtest_filter=G*"])
def test_a_run_is_narrowed_to_the_tests_of_interest(reproducer, gtest_program, line):
    program = reproducer(line.format(gtest_program))
    assert len(program()) > 2
    assert list(program(tests=("Gemm.Middle", "Gemm.After"))) == ["Gemm.Middle", "Gemm.After"]
    assert len(program()) > 2


def test_a_skip_has_its_reason(gtest):
    assert gtest("")()["Gemm.Skipped"].message == "needs gfx1250"


@pytest.mark.parametrize("in_script", [False, True])
def test_narrowing_keeps_the_tests_of_a_shard(reproducer, gtest_program, tmp_path, in_script):
    (tmp_path / "ci.sh").write_text(f"GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=1 '{gtest_program}'")
    sharded = {"GTEST_TOTAL_SHARDS": "2", "GTEST_SHARD_INDEX": "1"}
    program = reproducer("sh ci.sh") if in_script else reproducer([gtest_program], env=sharded)
    assert "Gemm.Middle" in program()
    if in_script:  # Only a narrowed run can show that a script shards.
        program(tests=("Gemm.Middle",))
    assert "Gemm.Middle" in program(tests=("Gemm.Middle",))


def test_narrowing_reaches_the_tests_behind_a_crash(gtest):
    program = gtest("abort")
    assert "Gemm.After" not in program()
    assert program.outcomes(tests=("Gemm.After",)) == {"Gemm.After": "pass"}


def test_a_loop_that_goes_on_after_a_crash_counts_every_run(reproducer, gtest_program):
    results = reproducer(f"for m in abort none none; do MISHAP=$m '{gtest_program}'; done")()
    assert (results["Gemm.Middle"].outcome, results["Gemm.Middle"].k_of_n) == ("crash", (1, 3))
    assert results["Gemm.After"].k_of_n == (0, 2)


def test_lines_may_carry_a_prefix(reproducer, gtest_program):
    results = reproducer(f"'{gtest_program}' | sed 's/^/2: /'", env={"MISHAP": "wrong"})()
    assert {test: each.outcome for test, each in results.items()} == HEALTHY | {"Typed/0.Large": "fail"}
    assert results["Typed/0.Large"].message.startswith("gemm_test.cpp: Value of")


def test_narrowing_never_leaves_out_the_line_that_pass_on_needs(gtest):
    program = gtest("", pass_on=("needs gfx1250",))
    assert program.outcomes() == program.outcomes(tests=("Gemm.After",)) == HEALTHY


def test_programs_that_print_at_once_are_no_crash(reproducer, gtest_program):
    result = reproducer(f"'{gtest_program}' | sed p").only()
    assert (result.test, result.outcome) == ("", "error")
    assert "printed at once" in result.message
