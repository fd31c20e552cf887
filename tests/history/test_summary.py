import random

from regress.history.changes import change_to_report
from regress.history.query import read_history
from regress.model import Device, KnownFailure
from tests.history.stored import command_case, hits, kernel_case, result, toolchain

OLD, NEW = toolchain(22), toolchain(23)


def news(store):
    summary = read_history(store.path).summary
    return {
        each.key.case.partition("::")[2]: (direction, each.before.text, each.after.text)
        for direction in ("worse", "suspect", "better")
        for each in summary.news(direction)
    }


def test_only_a_difference_beyond_chance_is_news(store):
    pairs = {"broke": (0, 11), "cured": (11, 0), "noise": (6, 11), "once": (0, 1), "clean": (0, 0), "up": (2, 12)}
    for name, (before, after) in pairs.items():
        store.run(kernel_case(name), hits(after), NEW)  # The newer toolchain was run first.
        store.run(kernel_case(name), hits(before), OLD)
    assert news(store) == {
        "broke": ("worse", "0/20", "11/20"),
        "cured": ("better", "11/20", "0/20"),
        "once": ("suspect", "0/20", "1/20"),
        "up": ("suspect", "2/20", "12/20"),
    }


def test_one_attempt_settles_a_deterministic_case(store):
    for case in kernel_case("steady", deterministic=True), kernel_case("racy"):
        store.run(case, ".", OLD)
        store.run(case, "x", NEW)
    assert news(store) == {"steady": ("worse", "0/1", "1/1"), "racy": ("suspect", "0/1", "1/1")}


def test_a_case_that_no_longer_runs_got_worse(store):
    for letter in "bse":
        store.run(kernel_case(letter), hits(0), OLD, runner="hip", devices=[Device("host", "0", "gfx1250")])
        store.run(kernel_case(letter), letter, NEW, runner="hip", artifact=None)
    assert {name: each[::2] for name, each in news(store).items()} == {
        "b": ("worse", "no build"),
        "s": ("worse", "skipped"),
        "e": ("worse", "no answer"),
    }


def test_a_simulator_or_an_emulator_is_never_compared_with_a_gpu(store):
    store.run(kernel_case(), hits(0), OLD, runner="hip")
    store.run(kernel_case(), hits(20), NEW, runner="sim")
    store.run(kernel_case(), hits(20), toolchain(24, launcher=("rocjitsu",)), runner="hip")
    assert news(store) == {}
    signatures = read_history(store.path).summary.signatures
    assert sorted((each.simulated, each.count) for each in signatures) == [(False, 20), (True, 20)]


def test_an_old_regression_is_listed_while_it_is_open(store):
    for version, count in enumerate([0, 0, 0, 12, 9, 11], 10):
        store.run(kernel_case(), hits(count), toolchain(version))
    [point] = read_history(store.path, "k").change_points
    assert news(store) == {"k": ("worse", "0/20", "12/20")}
    assert (point.change.before.toolchain, point.change.after.toolchain) == ("llvm@12", "llvm@13")
    assert point.bisects[0].endswith(f"llvm@12 llvm@13 --db {store.path}")


def test_a_test_that_is_flaky_across_single_attempt_runs_is_plain_to_see(store):
    for build, (flaky, mended) in enumerate(zip("..x....x..x.......x.", "x" * 12 + "." * 8, strict=True)):
        store.run(command_case("ci"), [[result(flaky, "Flaky"), result(mended, "Mended")]])
        store.run(command_case("labelled"), flaky, toolchain("", f"build-{build}"))
    flakes = read_history(store.path).summary.flakes
    assert {each.key.name: each.counts.text for each in flakes} == {
        "repeat::ci Flaky": "hit in 4 of 20 runs",
        "repeat::labelled": "hit in 2 of 10 runs",
    }
    assert news(store) == {"ci": ("better", "hit in 12 of 12 runs", "no hit in 8 runs")}


def test_a_bisects_steps_say_nothing_of_how_a_case_stands(store):
    store.run(command_case(), hits(0))
    store.run(command_case(), hits(20), kind="bisect", side="a" * 40)
    history = read_history(store.path)
    assert [row.step for row in history.rows] == ["", "a" * 40]
    assert (news(store), history.summary.signatures) == ({}, [])


def test_conditions_and_unexpected_passes_go_by_the_newest_toolchain(store):
    for size in 1, 2, 4, 8:
        case = kernel_case(params={"size": size}, xfail=(KnownFailure("a race"),) if size > 1 else ())
        store.run(case, hits(5 * (size >= 2)), OLD)
        store.run(case, hits(5 * (size >= 4)), NEW)
    summary = read_history(store.path).summary
    assert [each.explanations[0].conditions for each in summary.conditions] == [("size >= 4",)]
    assert [(each.key.case, each.entry.reason) for each in summary.unexpected_passes] == [("s::k[size=2]", "a race")]


def test_steady_cases_are_not_called_changed_even_when_watched_after_every_run():
    draw, alarms = random.Random(1), 0
    for _ in range(300):
        rate, before, after = draw.choice([0.05, 0.2, 0.5]), 0, 0
        for runs in range(1, 101):
            before, after = before + (draw.random() < rate), after + (draw.random() < rate)
            if change_to_report([(before, runs), (after, runs)]):
                alarms += 1
                break
    assert alarms <= 3


def test_the_range_to_bisect_holds_the_true_change():
    draw = random.Random(2)
    rates = [0.0] * 10 + [0.15] * 15
    splits = [change_to_report([(sum(draw.random() < p for _ in range(20)), 20) for p in rates]) for _ in range(200)]
    assert sum(each is not None and each.worse and each.low < 10 <= each.high for each in splits) >= 190


def test_the_latest_of_two_changes_is_named():
    split = change_to_report([(0, 20)] * 5 + [(20, 20)] * 5 + [(0, 20)] * 2)
    assert (split.start, split.at, split.worse) == (5, 10, False)


def test_one_run_on_a_later_release_does_not_hide_what_the_nightlies_do(store):
    store.run(kernel_case(), hits(0), NEW)
    store.run(kernel_case(), hits(0), toolchain(22, "nightly-1"))
    store.run(kernel_case(), hits(15), toolchain(22, "nightly-2"))
    assert news(store) == {"k": ("worse", "0/20", "15/20")}
    store.now += 30 * 86_400
    store.run(kernel_case(), hits(0), NEW)
    assert news(store)["k"][0] == "better"


def test_a_run_without_a_toolchain_hides_no_regression(store):
    store.run(command_case(), hits(0), OLD)
    store.run(command_case(), hits(15), NEW)
    store.run(command_case(), hits(0))
    assert news(store) == {"c": ("worse", "0/20", "15/20")}


def test_a_gain_on_the_previous_toolchain_hides_no_later_loss(store):
    store.run(command_case(), hits(100, 100), OLD)
    store.run(command_case(), hits(0, 100), NEW)
    store.run(command_case(), hits(30, 100), NEW)
    assert news(store) == {"c": ("worse", "0/100", "30/100")}


def test_a_gpu_that_starts_to_fail_is_not_drowned_in_its_pool(store):
    for count in 0, 0, 0, 20:
        store.run(kernel_case(), hits(count), OLD, runner="hip")
    assert news(store) == {"k": ("worse", "no hit in 3 runs", "20/20")}
    assert [(row.hits, row.runs) for row in read_history(store.path).rows] == [(20, 80)]


def test_a_case_that_stopped_running_is_still_news_the_next_day(store):
    for letter in "se":
        for attempts in hits(0), letter, letter:
            store.run(command_case(letter), attempts)
    assert news(store) == {"s": ("worse", "0/20", "skipped"), "e": ("worse", "0/20", "no answer")}


def test_a_kernel_put_back_and_run_on_the_same_seeds_is_the_latest_version(store):
    for artifact, count in ("broken", 20), ("mended", 0), ("broken", 20):
        store.run(kernel_case(), hits(count), OLD, artifact=artifact, seeds=range(20))
    assert news(store) == {"k": ("worse", "0/20", "20/20")}
