import subprocess

import pytest
from msgspec.structs import replace

from regress.history.query import read_history
from regress.history.toolchains import columns_of
from regress.model import Device, KnownFailure
from regress.toolchains.labels import label_toolchain
from tests.history.stored import command_case, hits, kernel_case, result, toolchain

OLD, NEW = toolchain(22), toolchain(23)
A0, B0 = Device("host", "0", "gfx1250 A0"), Device("host", "1", "gfx1250 B0")


def counts(store, select=None, **filters):
    return [(row.hits, row.runs) for row in read_history(store.path, select, **filters).rows]


def test_runs_of_one_kernel_are_pooled_with_an_anytime_interval(store):
    store.run(kernel_case(), "." * 100, OLD)
    store.run(kernel_case(), "." * 200, replace(OLD, name="another-name"))
    [row] = read_history(store.path).rows
    assert (row.hits, row.runs, row.run_ids) == (0, 300, [1, 2])
    assert row.interval == pytest.approx((0, 0.021), abs=5e-4)  # A fixed count would give 1.2%.


@pytest.mark.parametrize(
    "difference",
    [{"artifact": "b"}, {"on": NEW}, {"runner": "sim"}, {"devices": [B0]}, {"case": kernel_case(env={"A": "1"})}],
    ids=lambda difference: next(iter(difference)),
)
def test_any_difference_keeps_runs_apart(store, difference):
    alike = {"case": kernel_case(), "on": OLD, "runner": "hip", "devices": [A0]}
    store.run(attempts="x.", **alike)
    store.run(attempts="x..", **alike)
    store.run(attempts="xxx.", **(alike | difference))
    assert sorted(counts(store)) == [(2, 5), (3, 4)]


@pytest.mark.parametrize(("runner", "expected"), [("sim", (2, 4)), ("hip", (3, 6))])
def test_only_the_simulator_counts_a_seed_once(store, runner, expected):
    store.run(kernel_case(), "x.e", OLD, seeds=[1, 2, 3], runner=runner)
    store.run(kernel_case(), "x.x.", OLD, seeds=[1, 2, 3, 4], runner=runner)
    assert counts(store) == [expected]


def test_a_commands_runs_are_never_summed(store):
    store.run(command_case(), hits(3))
    store.run(command_case(), hits(5))
    assert counts(store) == [(3, 20), (5, 20)]


def test_a_case_has_its_own_row_only_for_what_no_test_accounts_for(store):
    inside = [result(".", "A"), result("x", "B")]
    store.run(command_case("whole"), [inside] * 3)
    store.run(command_case("dies"), [inside, [result(".", "A"), result("x")], inside])
    rows = {(row.case, row.test): (row.hits, row.runs) for row in read_history(store.path).rows}
    assert rows == {
        ("repeat::whole", "A"): (0, 3),
        ("repeat::whole", "B"): (3, 3),
        ("repeat::dies", ""): (1, 3),
        ("repeat::dies", "A"): (0, 3),
        ("repeat::dies", "B"): (2, 2),
    }
    assert counts(store, "whole and B") == [(3, 3)]
    assert counts(store, "repeat::whole") == [(0, 3), (3, 3)]


def test_trials_counted_inside_a_program_are_runs(store):
    store.run(command_case(), [[result("x", k_of_n=(15, 1000))], [result(".", k_of_n=(0, 1000))], "s", "e"])
    [row] = read_history(store.path).rows
    assert (row.hits, row.runs, row.outcomes) == (15, 2000, {"fail": 1, "pass": 1, "skip": 1, "error": 1})


def test_xfail_excuses_only_its_own_signature_and_toolchain(store):
    case = kernel_case(xfail=(KnownFailure("known", ("llvm@22",), "wrong"),))
    store.run(case, "x.", OLD)
    store.run(case, [[result("x", signature="crash: fault", message="fault")]], OLD, artifact="b")
    store.run(case, "." * 10, OLD, artifact="c")
    store.run(case, "x.", NEW)
    assert [row.expected for row in read_history(store.path).rows] == [True, False, False, False]


def test_a_toolchain_is_picked_by_any_of_its_names(store):
    store.run(command_case(), "x", OLD)
    store.run(command_case(), "..", replace(OLD, name="stable"))
    store.run(command_case(), "...", NEW)
    assert counts(store, toolchain="stable") == counts(store, toolchain=OLD.digest[:8]) == [(1, 1), (0, 2)]


def labels(*uses):
    return [column.label for column in columns_of(uses, {each.digest for each in uses}).values()]


def test_toolchains_go_by_version_then_by_the_numbers_in_their_names():
    nightlies = [toolchain("23.0.0", f"rocm-7.{minor}") for minor in (10, 9, 11)]
    uses = toolchain("23.1.0"), *nightlies, toolchain("9.0.1"), toolchain("22.1.10"), toolchain("22.1.8")
    assert labels(*uses) == [
        *("llvm@9.0.1", "llvm@22.1.8", "llvm@22.1.10", "rocm-7.9", "rocm-7.10", "rocm-7.11", "llvm@23.1.0")
    ]


def test_labels_that_are_commit_ids_keep_the_order_of_their_use():
    assert labels(*map(label_toolchain, ["f9c01ab", "a17e2d4", "c55b0e9"])) == ["f9c01ab", "a17e2d4", "c55b0e9"]


def test_builds_of_one_version_go_by_commit_where_a_clone_has_them(tmp_path):
    git = ["git", "-C", tmp_path, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for name in ("first", "second", "third"):
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", name], check=True)
    log = subprocess.check_output([*git, "log", "--format=%s %H"], text=True).splitlines()
    uses = [toolchain("23.0.0", name, commit=commit, root=str(tmp_path)) for name, commit in map(str.split, log)]
    assert labels(*uses) == ["first", "second", "third"]


def test_a_name_that_moved_on_no_longer_leads_to_its_old_build():
    old, new = toolchain(23, "nightly", digest="a" * 64), toolchain(23, "nightly", digest="b" * 64)
    columns = columns_of([old, new], {old.digest, new.digest}).values()
    assert [(each.label, each.spec) for each in columns] == [
        ("nightly (aaaaaa)", None),
        ("nightly (bbbbbb)", "nightly"),
    ]


def test_a_version_number_is_not_taken_for_a_digest(store):
    store.run(command_case(), "x", toolchain(23, digest="22" + "a" * 62))
    assert counts(store, toolchain="22") == []


def test_each_step_of_a_bisect_keeps_its_own_counts(store):
    for commit in "ab":
        store.run(kernel_case(), "x.", OLD, kind="bisect", side=commit * 40)
    assert [(row.step[0], row.runs) for row in read_history(store.path).rows] == [("a", 2), ("b", 2)]


def test_plain_passes_on_two_models_of_gpu_are_kept_apart(store):
    store.run(kernel_case(), ".....", OLD, runner="hip", devices=[A0, B0])
    assert counts(store) == [(0, 3), (0, 2)]


def test_runs_that_count_races_as_hits_are_not_compared_with_others(store):
    store.run(kernel_case(), hits(0), OLD)
    store.run(kernel_case(races=True), hits(20), OLD)
    history = read_history(store.path)
    assert ([(row.races, row.hits) for row in history.rows], history.summary.news("worse")) == (
        [(False, 0), (True, 20)],
        [],
    )


def test_two_models_of_the_simulator_are_neither_pooled_nor_compared(store):
    store.run(kernel_case(), hits(0), OLD)
    store.run(kernel_case(), [[result("x", evidence={"model": 2})]] * 20, OLD)
    history = read_history(store.path)
    assert [(row.simulator_model, row.hits, row.runs) for row in history.rows] == [(1, 0, 20), (2, 20, 20)]
    assert history.summary.news("worse") == []
