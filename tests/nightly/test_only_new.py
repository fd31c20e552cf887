from xml.etree import ElementTree

from msgspec.structs import replace

from regress.history.review import news_of_runs
from regress.model import KnownFailure
from tests.history.stored import command_case, hits, kernel_case, result, toolchain


def test_only_what_history_does_not_know_is_red(night, tmp_path):
    assert night("flaky", "--only-new").code == 1
    known = night("flaky", "--only-new", seed=2)
    assert (known.code, known.out.splitlines()[0]) == (0, "Nothing new")
    done = night("flaky neighbour", "--only-new", "--json", "--markdown", "m.md", "--junit", "j.xml", seed=3)
    assert [(each["kind"], each["test"], each["now"]) for each in done.json["new"]] == [
        ("new_failure", "Gemm.Neighbour", [20, 20])
    ]
    assert (done.code, done.json["results"][0]["test"]) == (1, "Gemm.Neighbour")
    title, _, first = (tmp_path / "m.md").read_text().splitlines()[:3]
    assert ("1 new or worse" in title, "New failure" in first, "Gemm.Neighbour" in first) == (True, True, True)
    cases = list(ElementTree.parse(tmp_path / "j.xml").iter("testcase"))
    assert [case.get("name") for case in cases if case.find("failure") is not None] == [cases[0].get("name")]
    [alert] = night("always", "--only-new", "--json", seed=4).json["new"]
    assert (alert["kind"], alert["test"], '"always"' in alert["signature"]) == ("new_signature", "Gemm.Flaky", True)


def kinds(store, runs=1):
    with store.database.reading() as connection:
        last = connection.exec_driver_sql("SELECT max(id) FROM runs").scalar()
    return [(each.kind, each.toolchain) for each in news_of_runs(store.path, range(last - runs + 1, last + 1)).alerts]


def test_a_rise_is_red_once_and_a_failure_that_comes_back_is_new(store):
    seen = []
    for count in 1, 2, 1, 2, 18, 17, 0, 0, 0, 2:
        store.run(command_case(), hits(count))
        seen.append([kind for kind, _ in kinds(store)])
    assert seen == [["new_failure"], [], [], [], ["rate_rose"], [], [], [], [], ["new_failure"]]


def test_a_failure_that_is_known_on_one_toolchain_is_new_on_the_other(store):
    for new in 0, 5:
        store.run(kernel_case(), hits(5), toolchain(22))
        store.run(kernel_case(), hits(new), toolchain(23))
    assert kinds(store, runs=2) == [("new_failure", "llvm@23")]


def test_a_nightly_toolchain_inherits_what_was_known_but_not_from_a_gates_candidate(store):
    store.run(kernel_case(), hits(5), toolchain(22, "nightly-1"))
    store.run(kernel_case(), hits(6), toolchain(22, "nightly-2"))
    assert kinds(store) == []
    store.run(kernel_case("other"), hits(5), toolchain(23), kind="gate", side="candidate")
    store.run(kernel_case("other"), hits(5), toolchain(23))
    assert kinds(store) == [("new_failure", "llvm@23")]


def test_a_quarantined_test_is_red_only_when_it_gets_worse(store):
    case = replace(command_case(), xfail=(KnownFailure("a race", ticket="BUG-7"),))
    store.run(case, hits(2))
    assert kinds(store) == []
    store.run(case, hits(20))
    assert kinds(store) == [("rate_rose", "none")]


def test_a_crash_between_tests_is_counted_against_all_the_programs_runs(store):
    whole, crashed = [result(".", "A")], [result(".", "A"), result("x")]
    for count in 1, 0, 15:
        store.run(command_case(), [crashed] * count + [whole] * (20 - count))
    [alert] = news_of_runs(store.path, [3]).alerts
    assert (alert.kind, alert.now, alert.before) == ("rate_rose", (15, 20), (1, 40))


def test_a_case_that_does_not_build_is_red_on_every_night(store):
    for _ in range(2):
        store.run(kernel_case(), "b", toolchain(22))
        assert kinds(store) == [("no_build", "llvm@22")]


def test_last_nights_nightly_is_no_history_of_the_stable_toolchain_beside_it(store):
    for night, stable in enumerate([0, 0, 9]):
        store.run(kernel_case(), hits(10), toolchain(23, "nightly", digest=str(night) * 64))
        store.run(kernel_case(), hits(stable), toolchain(22, "stable"))
    assert kinds(store, runs=2) == [("new_failure", "stable")]


def test_a_quarantined_test_with_no_hit_on_record_can_still_get_worse(store):
    case = replace(command_case(), xfail=(KnownFailure("a race", ticket="BUG-7"),))
    for count in 0, 20:
        store.run(case, hits(count))
    assert kinds(store) == [("rate_rose", "none")]


def test_a_merge_reports_its_shards_errors_and_gives_the_same_answer_twice(regress, store, tmp_path):
    store.run(command_case("gone"), "eee")
    assert [regress("import", "history.db", "--only-new", "--db", "all.db").code for _ in range(2)] == [3, 3]


def test_a_failure_that_returns_in_an_identical_file_is_not_known(regress, tmp_path):
    for name, content in ("bad", "<failure/>"), ("good", ""), ("later", " "):
        (tmp_path / f"{name}.xml").write_text(f'<testsuite><testcase name="a">{content}</testcase></testsuite>')
    nights = ["bad.xml"], ["good.xml"], ["bad.xml", "later.xml"]
    assert [regress("import", *files, "--name", "n", "--only-new").code for files in nights] == [1, 0, 1]


def test_a_test_that_begins_to_skip_is_named_once(night):
    night("", "--only-new", count=1)
    done = night("skip", "--only-new", count=1)
    title, first = done.out.splitlines()[:2]
    assert (done.code, title) == (0, "1 stopped running")
    assert first.endswith("repeat::lib Conv.Clean is now skipped: no such device")
    assert night("skip", "--only-new", "--json", count=1).json["stopped"] == []


def test_a_merge_names_what_stopped_running_but_not_what_another_shard_ran(regress, store):
    store.run(command_case(), [[result(".", test) for test in "ABCD"]])
    store.run(kernel_case(), "..", toolchain(22))
    store.run(command_case("log"), [[result("x", "Fixed")]])
    regress("import", "history.db", "--db", "all.db")
    store.run(command_case(), [[result(".", "A"), result("s", "B", message="too big")]])
    store.run(command_case(), [[result(".", "C")]])
    store.run(kernel_case(), "s", toolchain(22))
    store.run(command_case("log"), ".")
    done = regress("import", "history.db", "--only-new", "--json", "--db", "all.db")
    assert [(each["case"], each["test"], each["skipped"], each["reason"]) for each in done.json["stopped"]] == [
        ("repeat::c", "B", True, "too big"),
        ("repeat::c", "D", False, ""),
        ("s::k", "", True, ""),
    ]


def test_a_known_crash_does_not_pass_the_tests_that_it_keeps_from_running(night):
    first, second = (night("crash neighbour", "--only-new", count=1) for _ in range(2))
    assert (first.code, second.code, "no later test ran" in second.out) == (1, 3, True)
