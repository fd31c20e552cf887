"""What history says to the owner of a nightly: which regressions are open, since when, and between which commits."""

import random

import pytest

from regress.history.query import read_history
from regress.model import KnownFailure
from regress.reports.history import history_report
from tests.history.stored import command_case, hits, kernel_case, result, toolchain
from tests.history.test_summary import news

DAY = 86_400


def nightlies(store, case, counts, first=1):
    for number, count in enumerate(counts, first):
        store.now += DAY
        origin = {"project_commit": f"{number:040x}", "ci_url": f"https://ci.example/{number}"}
        attempts = count if isinstance(count, str) else hits(count)
        store.run(case, attempts, toolchain(22, f"nightly-{number}"), origin=origin)


def test_a_regression_is_open_until_its_rate_falls_all_the_way(store):
    nightlies(store, kernel_case(xfail=(KnownFailure("a race", ticket="BUG-7"),)), [0, 0, 0, 0, 19])
    saturday = store.now
    nightlies(store, kernel_case(xfail=(KnownFailure("a race", ticket="BUG-7"),)), [20, 19, *[7, 8, 6] * 4], first=6)
    [change] = history_report(read_history(store.path)).data["changes"]
    assert (change["change"], change["since"], change["last_run"]) == ("worse", saturday, store.now)
    assert (change["toolchains"], change["ticket"]) == (("nightly-4", "nightly-5"), "BUG-7")
    assert (change["commits"].good, change["commits"].bad) == (f"{4:040x}", f"{5:040x}")
    assert change["ci_url"] == "https://ci.example/5"
    nightlies(store, kernel_case(), [0, 0, 0], first=20)
    assert news(store) == {}


def test_a_case_that_stopped_building_is_still_listed_some_nights_later(store):
    nightlies(store, kernel_case(), [0, "b", "b", "b"])
    assert news(store) == {"k": ("worse", "0/20", "no build")}


def test_one_run_on_a_newer_compiler_does_not_become_the_previous_toolchain(store):
    nightlies(store, kernel_case(), [0])
    store.run(kernel_case(), hits(0), toolchain(23))
    nightlies(store, kernel_case(), [0, 7], first=2)
    history = read_history(store.path)
    assert news(store) == {"k": ("worse", "0/20", "7/20")}
    assert "bisect toolchains" in history.change_points[0].bisects[0]
    assert "nightly-2 nightly-3" in history.change_points[0].bisects[0]


@pytest.mark.parametrize("name", ["llvm@23", "nightly-99"])
@pytest.mark.parametrize("days", [0, 30])
@pytest.mark.parametrize("attempts", [hits(15), "b"])
def test_a_rejected_candidate_is_no_news_and_hides_none(store, name, days, attempts):
    counts = {"clean": [0, 0, 0], "broke": [0, 0, 12], "flaky": [3, 2, 4]}
    for case in counts:
        store.run(kernel_case(case), hits(counts[case][0]), toolchain(22, "nightly-0"), kind="gate", side="baseline")
        store.run(kernel_case(case), attempts, toolchain(23, name), kind="gate", side="candidate")
    store.now += days * DAY
    for case in counts:
        nightlies(store, kernel_case(case), counts[case])
    assert news(store) == {"broke": ("worse", "0/20", "12/20")}
    assert {flake.key.case for flake in read_history(store.path).summary.flakes} == {"s::broke", "s::flaky"}


def test_a_bisect_over_toolchains_does_not_replace_a_commands_counts(store):
    nightlies(store, command_case(), [0, 12])
    store.run(command_case(), "xxx", toolchain(22, "nightly-2"), kind="bisect")
    assert news(store) == {"c": ("worse", "0/20", "12/20")}


def test_a_test_that_ran_alone_is_not_pooled_with_the_whole_program(store):
    store.run(command_case(), [[result(letter, "A")] for letter in hits(8)])
    store.run(command_case(), [[result(".", "A")]] * 100, tests=("A",))
    assert [(row.filtered, row.hits, row.runs) for row in read_history(store.path).rows] == [
        (False, 8, 20),
        (True, 0, 100),
    ]
    assert news(store) == {}


def test_the_trials_inside_one_process_are_not_independent_evidence(store):
    for count in 0, 1000, 0, 0, 1000:
        store.run(command_case(), [[result("x" if count else ".", k_of_n=(count, 1000))]])
    assert news(store) == {}


def test_a_known_flake_that_fails_in_a_new_way_is_listed_for_a_week(store):
    old, new = result("x"), result("x", signature="crash: fault")
    for attempts in [[old], "."], [[old], "."], [[old], [new]]:
        store.now += DAY
        store.run(command_case(), attempts)
    assert [(each.text, each.since) for each in read_history(store.path).summary.new_signatures] == [
        ("crash: fault", store.now)
    ]
    store.now += 8 * DAY
    store.run(command_case(), [[old], [new]])
    assert read_history(store.path).summary.new_signatures == []


def test_a_signature_that_gained_its_assertion_in_an_upgrade_is_not_new(store):
    for signature in "fail: wrong", "fail: wrong `a == b`":
        store.run(command_case(), [[result("x", signature=signature)]])
    assert read_history(store.path).summary.new_signatures == []


def test_a_metric_that_stays_worse_is_a_regression_and_noise_is_not(store):
    draw = random.Random(1)
    for night in range(20):
        level = {
            "slower": 100 if night < 15 else 80,
            "faster": 100 if night < 15 else 130,
            "dip": 100 - 20 * (night == 9),
        }
        level |= {f"noisy{number}": draw.uniform(90, 110) for number in range(10)}
        for name, value in level.items():
            attempts = [[result(".", metrics={"tflops": value + draw.uniform(-1, 1)})] for _ in range(3)]
            store.run(command_case(name), attempts, origin={"project_commit": f"{night:040x}"})
    [found] = read_history(store.path).summary.metric_regressions
    assert (found.key.case, found.name, round(found.before), round(found.after)) == (
        "repeat::slower",
        "tflops",
        100,
        80,
    )
    assert (found.onset.commits.good, found.onset.commits.bad) == (f"{14:040x}", f"{15:040x}")
