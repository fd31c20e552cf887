"""What a bisect follows: one case of a suite, an inner test, a signature or a metric."""

import shlex

import pytest

from regress.bisect.git.repository import Repository
from regress.bisect.git.targets import SuiteTarget
from regress.errors import InputError, MachineError, RegressError
from tests.bisect.repositories import FLAKY, linear

pytestmark = pytest.mark.usefixtures("private_cache")

GOOGLETEST = """#!/bin/sh
one() { echo "[ RUN      ] $1"
  if $2; then echo "[       OK ] $1 (0 ms)"; else echo "[  FAILED  ] $1 (0 ms)"; s=1; fi; }
echo "[==========] Running 3 tests from 1 test suite."
one Gemm.Small true; one Gemm.Old false; one Gemm.Large "test ! -e bug"
echo "[==========] 3 tests from 1 test suite ran. (0 ms total)"
exit $s
"""


def test_the_one_case_that_differs_is_followed(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 9, {0: {"rate": 0, "steady": 40}, 5: {"rate": 90}})
    commands = {"sound": "true", "flaky": FLAKY.format("steady"), "broke": FLAKY.format("rate"), "dead": "false"}
    suite = tmp_path / "outside.toml"
    suite.write_text("".join(f"[[cases]]\nname = '{name}'\ncommand = '{line}'\n" for name, line in commands.items()))
    found = bisect(*repo.ends("c0"), "--suite", suite)
    assert (found.case, found.culprits) == ("outside::broke", [repo.ids["c5"]])
    with pytest.raises(RegressError, match="no case is selected") as refusal:
        bisect(*repo.ends("c0"), "--suite", suite, "-k", "typo")
    assert refusal.value.exit_code == 3


def test_a_suites_own_script_runs_in_its_folder(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 5, {3: {"bug": ""}})
    (tmp_path / "repro.sh").write_text('test ! -e "$REGRESS_CHECKOUT/bug"')
    (tmp_path / "own.toml").write_text("[[cases]]\nname = 'a'\ncommand = 'sh repro.sh'\ndeterministic = true")
    assert bisect(*repo.ends("c0"), "--suite", "own.toml").culprits == [repo.ids["c3"]]


def test_an_inner_test_is_followed_though_the_program_always_fails(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 9, {0: {"tests": GOOGLETEST}, 6: {"bug": ""}})
    found = bisect(*repo.ends("c0"), "--", "./tests")
    assert (found.test, found.culprits) == ("Gemm.Large", [repo.ids["c6"]])
    assert bisect(*repo.ends("c0"), "--deterministic", "--test", "Gemm.Old", "--", "./tests").status == "no_change"
    with pytest.raises(InputError, match=r"did you mean 'Gemm.Large'"):
        bisect(*repo.ends("c0"), "--test", "Gemm.Lage", "--", "./tests")


TWO_BUGS = "test -e other && { echo 'Error: bad stride'; exit 1; }; test ! -e bug || { echo 'Error: NaN'; exit 1; }"


@pytest.mark.parametrize(("culprit", "suspects"), [(9, [9]), (5, [3, 4, 5, 6, 7])])
def test_a_failure_that_hides_the_followed_one_is_no_evidence(bisect, tmp_path, culprit, suspects):
    repo = linear(tmp_path / "repo", 12, {3: {"other": ""}, 7: {"other": None}, culprit: {"bug": ""}})
    found = bisect(*repo.ends("c0"), "--signature", "NaN", "--", "sh", "-c", TWO_BUGS)
    assert found.culprits == [repo.ids[f"c{number}"] for number in suspects]


def test_a_signature_is_followed_from_a_good_end_that_fails_in_another_way(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 9, {0: {"other": ""}, 4: {"other": None, "bug": ""}})
    test = ("--deterministic", "--", "sh", "-c", TWO_BUGS)
    assert "add --signature" in bisect(*repo.ends("c0"), *test, as_json=False)
    assert bisect(*repo.ends("c0"), "--signature", "NaN", *test).culprits == [repo.ids["c4"]]


def test_a_noisy_metric_with_outliers(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 17, {0: {"speed": 350}, 4: {"speed": 352}, 11: {"speed": 320}})
    noisy = "echo $(( REGRESS_SEED % 15 ? $(cat speed) + REGRESS_SEED % 41 - 20 : 100 )) units"
    found = bisect(*repo.ends("c0"), "--metric", r"speed=(\d+) units", "--", "sh", "-c", noisy)
    assert found.culprits == [repo.ids["c11"]]
    assert not found.threshold["above"]
    assert found.headline == f"The commit that lowers speed is {repo.ids['c11'][:12]}"
    assert found.levels[0]["before"]["median"] == pytest.approx(350, abs=10)


def test_a_program_that_always_hits_some_of_its_trials_is_followed_by_their_share(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 9, {0: {"k": 10}, 3: {"k": 200}})
    (tmp_path / "trials.toml").write_text(
        "[[cases]]\nname = 'a'\ncommand = 'echo $(($(cat k) + REGRESS_SEED % 9)) of 1000'\n"
        r"count = '(?P<k>\d+) of (?P<n>\d+)'"
    )
    assert bisect(*repo.ends("c0"), "--suite", "trials.toml").culprits == [repo.ids["c3"]]


def test_a_lost_gpu_blames_no_commit(bisect, tmp_path):
    repo, lost = linear(tmp_path / "repo", 9, {6: {"bug": ""}}), tmp_path / "lost"
    lost.touch()
    script = f"grep -q [2-5] c && test -e {lost} && echo 'no ROCm-capable device is detected' && exit 1; test ! -e bug"
    with pytest.raises(MachineError, match="no ROCm-capable device"):
        bisect(*repo.ends("c0"), "--", "sh", "-c", script)
    lost.unlink()
    assert bisect(*repo.ends("c0"), "--resume", "latest", "--", "sh", "-c", script).culprits == [repo.ids["c6"]]


def test_a_rare_regression_is_not_lost_among_many_sound_cases(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 2, {0: {"rate": 0}, 1: {"rate": 40}})
    command = f"test {{{{ n }}}} != 7 || {FLAKY.format('rate')}"
    (tmp_path / "many.toml").write_text(f"[[cases]]\nname = 'a'\nparams.n = {list(range(30))}\ncommand = '{command}'")
    assert bisect(*repo.ends("c0"), "--suite", "many.toml", "--max-runs", 35).status == "inconclusive"
    assert bisect(*repo.ends("c0"), "--suite", "many.toml", "--resume", "latest").case == "many::a[n=7]"


def test_no_change_names_the_cases_that_it_does_not_cover(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 2, {1: {"gone": ""}})
    cases = "[[cases]]\nname = 'a'\ncommand = 'true'\n[[cases]]\nname = 'b'\ncommand = 'test ! -e gone || exit 125'"
    (tmp_path / "two.toml").write_text(cases + "\n[[cases]]\nname = 'c'\ncommand = 'false'")
    report = bisect(*repo.ends("c0"), "--suite", "two.toml", "--deterministic", as_json=False)
    assert "No change" in report
    assert "two::b could not be compared" in report
    assert "two::c hits at the good end: 1/1, and 1/1 at the bad" in report


CUT_SHORT = """#!/bin/sh
echo "[==========] Running 2 tests from 1 test suite."
echo "[ RUN      ] A.a"; echo "[       OK ] A.a (0 ms)"; echo "[ RUN      ] A.b"
test -e lost && { echo 'no ROCm-capable device is detected'; exit 1; }
test -e other && kill -SEGV $$
echo "[       OK ] A.b (0 ms)"; echo "[==========] 2 tests from 1 test suite ran. (0 ms total)"
test ! -e bug || { echo 'Error: NaN'; exit 1; }
"""


def test_inner_tests_that_passed_do_not_clear_a_program_that_was_cut_short(bisect, tmp_path):
    def history(name):
        return linear(tmp_path / name, 9, {0: {"t": CUT_SHORT}, 2: {"bug": ""}, 4: {name: ""}, 6: {name: None}})

    repo, test = history("other"), ("-j", 1, "--deterministic", "--", "./t")
    assert bisect(*repo.ends("c0"), "--signature", "NaN", *test).culprits == [repo.ids["c2"]]
    assert bisect(*repo.ends("c5", "c6"), "--signature", "NaN", *test).culprits == [repo.ids["c6"]]
    with pytest.raises(MachineError, match="no ROCm-capable device"):
        bisect(*history("lost").ends("c0"), *test)


def test_a_culprit_that_fails_unlike_the_bad_end_is_doubted(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 5, {1: {"other": ""}, 3: {"other": None}, 4: {"bug": ""}})
    test = ("-j", 1, "--deterministic", "--", "sh", "-c", TWO_BUGS)
    found = bisect(*repo.ends("c0"), *test)
    assert found.culprits == [repo.ids["c1"]]
    signature = shlex.split(found.levels[0]["warnings"][0].removesuffix("."))[-1]
    assert bisect(*repo.ends("c0"), "--signature", signature, *test).culprits == [repo.ids["c4"]]


def test_the_users_own_file_does_not_stand_in_for_one_that_a_build_lacks(tmp_path):
    repo = linear(tmp_path / "repo", 1, {})
    for folder in (repo.folder, tmp_path / "has"):
        folder.mkdir(exist_ok=True)
        (folder / "made.hip").touch()
    suite = tmp_path / "s.toml"
    suite.write_text('kernels.k.source = "repo/made.hip"\n[[cases]]\nname = "a"\nkernel = "k"\ncheck = {}')
    target = SuiteTarget(Repository(repo.folder), suite, None, repo.ids["c0"])
    for checkout in (tmp_path / "has", tmp_path / "lacks"):
        assert target.cases_in(checkout)[0].body.kernel.path == str(checkout / "made.hip")
