"""--test, --shard, a gate with no suite, --expect fixed, and the search for a test that must run first."""

import re
import shlex
import sys

import pytest

from regress.gate.summary import GateOptions
from regress.suite.subsets import Subset
from tests.gate.simulation import gate
from tests.history.stored import kernel_case


def test_shards_are_disjoint_and_complete_whatever_the_order_of_the_files():
    cases = [kernel_case(f"k{number}") for number in range(10)]
    shards = [Subset(shard=number, shards=3).of(cases[:: (-1) ** number]) for number in (1, 2, 3)]
    assert sorted(map(len, shards)) == [3, 3, 4]
    assert sorted(case.id for shard in shards for case in shard) == [case.id for case in cases]


def test_a_googletest_program_runs_only_the_selected_tests(night, tmp_path):
    done = night("neighbour", "--test", "Conv.*", "--test", "Gemm.Flaky", "--json", count=2)
    assert (done.code, [row["test"] for row in done.json["results"]]) == (
        0,
        ["Gemm.Flaky", "Conv.Clean", "Conv.Victim"],
    )
    assert not (tmp_path / "first.log").exists()
    done = night("", "--test", "Gem.*", count=1)
    assert (done.code, "no test matches --test Gem.*" in done.out) == (3, True)


def test_pytest_runs_its_other_tests_once_and_uncounted(regress, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "def test_other():\n    print(file=open('other.log', 'a'))\n    assert False\ndef test_chosen(): pass\n"
    )
    words = "repeat", "-n", 2, "--test", "*chosen", "--json", "--", sys.executable, "-m", "pytest"
    done = regress(*words, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert [(row["test"], row["runs"]) for row in done.json["results"]] == [("test_it.py::test_chosen", 2)]
    assert (done.code, (tmp_path / "other.log").read_text()) == (0, "\n")


def test_k_that_names_an_inner_test_says_to_use_test(regress, tmp_path):
    (tmp_path / "s.toml").write_text('[[cases]]\nname = "t"\ncommand = "true"\n')
    assert "use --test" in regress("run", "s.toml", "-k", "Gemm.Flaky").out
    assert "use --test" in regress("repeat", "-k", "Gemm.Flaky", "--", "true").err


def test_a_test_that_hits_only_after_another_is_named_with_that_test(night, regress):
    assert "regress bisect tests --test Conv.Victim" in night("pollute").out
    alone = night("pollute", "--test", "Conv.Victim")
    assert re.search(r"does not hit alone, but hit in \d+ of 20 earlier runs", alone.out)
    _, *words = shlex.split(re.search("regress bisect tests.*", alone.out)[0])
    found = regress(*words[:2], "--seed", 1, *words[2:], env={"MODE": "pollute"})
    assert (found.code, found.out.splitlines()[0]) == (
        0,
        "Conv.Victim does not hit alone, and does after Gemm.Polluter",
    )


def test_a_test_that_hits_alone_too_has_no_culprit(regress, program):
    done = regress("bisect", "tests", "--test", "Gemm.Flaky", "--seed", 1, "--", program, env={"MODE": "always"})
    assert (done.code, "hits alone too" in done.out) == (3, True)


def test_a_gate_needs_no_suite_and_prints_a_bisect_that_works(regress, tmp_path):
    (tmp_path / "regress.toml").write_text("[toolchains.old]\nenv = {CODE = 0}\n[toolchains.new]\nenv = {CODE = 1}\n")
    build = 'printf "#!/bin/sh\\nexit $CODE" > $REGRESS_BUILD_DIR/t; chmod +x $REGRESS_BUILD_DIR/t'
    command = "--", "sh", "-c", "$REGRESS_BUILD_DIR/t"
    done = regress("gate", "--build", build, "--baseline", "old", "--candidate", "new", *command)
    assert (done.code, done.out.splitlines()[0]) == (1, "Reject: new against the baseline old")
    found = regress(*shlex.split(done.out.splitlines()[-1])[1:])
    assert (found.code, found.out.splitlines()[0]) == (0, "The first bad toolchain is new")


@pytest.mark.parametrize(
    ("counts", "code"),
    [(("11/20", "0/20"), 0), (("11/20", "1/200"), 1), (("0/500", "0/500"), 3), (("1/20", "0/20"), 3)],
)
def test_expect_fixed_on_counts(regress, counts, code):
    assert regress("compare", "--counts", *counts, "--expect", "fixed").code == code


@pytest.mark.parametrize(("before", "after", "fix"), [(0.02, 0, "fixed"), (0.5, 0.1, "not_fixed"), (0, 0, "not_shown")])
def test_expect_fixed_waits_for_a_rare_baseline_and_stops_at_the_candidates_first_hit(before, after, fix):
    summary, _ = gate([(before, after)], options=GateOptions(expect_fixed=True))
    assert (summary.fix, summary.results[0].candidate.hits) == (fix, fix == "not_fixed")


def test_a_misspelt_pattern_is_no_pass_beside_one_that_matches(night, regress, program):
    patterns = "--test", "Conv.Clean", "--test", "Gemm.Neighbor"
    assert night("neighbour", *patterns, count=1).code == 3
    done = regress("compare", "--baseline", program, "--candidate", f"MODE=neighbour {program}", *patterns)
    assert (done.code, "no test matches this --test" in done.out.lower()) == (3, True)
