"""Histories on which a bisect could blame the wrong commit, or none."""

import pytest

from regress.errors import MachineError
from tests.bisect.repositories import FLAKY, linear

pytestmark = pytest.mark.usefixtures("private_cache")

# Prints as googletest does, and obeys its filter.
ORDER_DEPENDENT = """#!/bin/sh
rate=0; test -e bug && rate=50
count=2; test "$GTEST_FILTER" = Gemm.Victim && count=1
echo "[==========] Running $count tests from 1 test suite."
if test $count = 2; then
  echo "[ RUN      ] Gemm.Polluter"; echo "[       OK ] Gemm.Polluter (0 ms)"
  echo $REGRESS_COMMIT >> "$WHOLE_RUNS"; test -e pollutes && rate=50
fi
echo "[ RUN      ] Gemm.Victim"
if test $((REGRESS_SEED % 100)) -ge $rate; then echo "[       OK ] Gemm.Victim (0 ms)"
else echo "[  FAILED  ] Gemm.Victim (0 ms)"; status=1; fi
echo "[==========] $count tests from 1 test suite ran. (0 ms total)"
exit $status
"""


@pytest.fixture
def victim(tmp_path, monkeypatch):
    monkeypatch.setenv("WHOLE_RUNS", str(tmp_path / "whole-runs"))
    return "-j", 1, "--test", "Gemm.Victim", "--", "./t"


def test_a_test_that_fails_only_after_another_is_followed_in_its_whole_program(bisect, tmp_path, victim):
    repo = linear(tmp_path / "repo", 9, {0: {"t": ORDER_DEPENDENT}, 5: {"pollutes": ""}})
    found = bisect(*repo.ends("c0"), "--confidence", "99%", *victim)
    assert (found.culprits, found.levels[0]["before"]["hits"]) == ([repo.ids["c5"]], 0)


def test_a_test_that_fails_alone_runs_alone_between_the_ends(bisect, tmp_path, victim):
    repo = linear(tmp_path / "repo", 9, {0: {"t": ORDER_DEPENDENT}, 5: {"bug": ""}})
    assert bisect(*repo.ends("c0"), *victim).culprits == [repo.ids["c5"]]
    assert set((tmp_path / "whole-runs").read_text().split()) == {repo.ids["c0"], repo.ids["c8"]}


LOADS = """#!/bin/sh
echo "[==========] Running 2 tests from 1 test suite."
echo "[ RUN      ] A.a"; echo "[       OK ] A.a (0 ms)"; echo "[ RUN      ] A.b"
if test -e broken; then echo "hipModuleLoad failed: device kernel image is invalid"; echo "[  FAILED  ] A.b (0 ms)"
else echo "[       OK ] A.b (0 ms)"; fi
echo "[==========] 2 tests from 1 test suite ran. (0 ms total)"
test ! -e broken
"""


@pytest.mark.parametrize("options", [(), ("--deterministic",), ("--deterministic", "--test", "A.b")])
def test_a_code_object_that_stops_loading_is_followed(bisect, tmp_path, options):
    repo = linear(tmp_path / "repo", 9, {0: {"t": LOADS}, 6: {"broken": ""}})
    found = bisect(*repo.ends("c0"), "-j", 1, *options, "--", "./t")
    assert (found.status, found.test, found.culprits) == ("found", "A.b", [repo.ids["c6"]])


def test_an_error_at_both_ends_is_reported_and_is_no_change_of_its_own(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 2, {0: {"t": LOADS, "broken": ""}})
    assert "kernel image is invalid" in bisect(*repo.ends("c0"), "--deterministic", "--", "./t", as_json=False)
    assert bisect(*repo.ends("c0"), "--deterministic", "--test", "A.b", "--", "./t").status == "inconclusive"


@pytest.mark.parametrize(
    "fault",
    [
        "echo 'ld: final link failed: No space left on device'; seq 9000; exit 1",
        "echo 'c++: fatal error: Killed signal terminated program cc1plus'; exit 1",
        "kill -TERM $$",
    ],
    ids=["full disk", "no memory", "SIGTERM"],
)
def test_a_build_that_the_machine_broke_is_tried_again_on_resume(bisect, tmp_path, fault):
    repo, broken = linear(tmp_path / "repo", 3, {1: {"bug": ""}}), tmp_path / "broken"
    broken.touch()
    build = f"if test $(cat c) = 1 -a -e {broken}; then {fault}; fi"
    options = ("--build", build, "--deterministic", "--", "sh", "-c", "test ! -e bug")
    with pytest.raises(MachineError):
        bisect(*repo.ends("c0"), *options)
    broken.unlink()
    assert bisect(*repo.ends("c0"), "--resume", "latest", *options).culprits == [repo.ids["c1"]]


@pytest.mark.parametrize(
    ("rates", "options", "culprit", "other_step"),
    [((0, 20, 100), (), "c2", "c8"), ((100, 20, 0), ("--find", "fix"), "c8", "c2")],
    ids=["break", "fix"],
)
def test_a_rate_that_changes_in_two_steps_is_followed_to_zero(bisect, tmp_path, rates, options, culprit, other_step):
    repo = linear(tmp_path / "repo", 11, {at: {"rate": rate} for at, rate in zip((0, 2, 8), rates, strict=True)})
    found = bisect(*repo.ends("c0"), *options, "--", "sh", "-c", FLAKY.format("rate"))
    assert found.culprits == [repo.ids[culprit]]
    assert repo.ids[other_step][:12] in found.levels[0]["warnings"][0]


def test_a_failure_that_the_good_end_has_too_is_said_to_be_older(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 5, {0: {"rate": 50}, 3: {"rate": 100}})
    report = bisect(*repo.ends("c0"), "--", "sh", "-c", FLAKY.format("rate"), as_json=False)
    assert repo.ids["c3"] in report
    assert "The same failure also appears before" in report


def test_another_failure_before_the_culprit_does_not_take_the_blame(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 9, {0: {"rate": 0}, 2: {"rate": 15}, 6: {"bug": ""}})
    script = f"test -e bug && echo 'Error: NaN' && exit 1; {FLAKY.format('rate')}"
    assert bisect(*repo.ends("c0"), "--", "sh", "-c", script).culprits == [repo.ids["c6"]]
