import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from regress.db.database import Database
from regress.errors import InputError
from regress.importing.storing import default_name, import_paths


def junit(path, *failing):
    cases = "".join(f'<testcase name="{name}">{"<failure/>" * (name in failing)}</testcase>' for name in "ab")
    path.write_text(f'<testsuite timestamp="{path.name}">{cases}</testsuite>')
    return path


def query(database, sql):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(sql).fetchall()


def totals(database):
    return query(database, "SELECT test, sum(hits), sum(runs) FROM attempts GROUP BY test")


def test_an_import_is_stored_with_the_commit_that_is_given(regress, tmp_path):
    done = regress("import", junit(tmp_path / "a.xml"), "--commit", "abc1234", "--json")
    assert done.json["commit"] == "abc1234"
    assert query(tmp_path / "history.db", "SELECT project_commit FROM runs") == [("abc1234",)]


def test_past_runs_give_each_test_a_rate_and_count_once(regress, tmp_path):
    files = [junit(tmp_path / f"nightly-{day}.xml", *"b" * (day == 2)) for day in range(3)]
    shutil.copy(files[0], tmp_path / "nightly-9.xml")
    first = regress("import", *files, "nightly-9.xml", "--toolchain", "rocm-7.13", "--json")
    assert [(r["case"], r["test"], r["toolchain"], r["hits"], r["runs"]) for r in first.json["results"]] == [
        ("import::nightly", "a", "rocm-7.13", 0, 3),
        ("import::nightly", "b", "rocm-7.13", 1, 3),
    ]
    assert (first.code, first.json["already_imported"]) == (1, ["nightly-9.xml"])
    again = regress("import", files[0], "--toolchain", "rocm-7.13")
    assert (again.code, "Counted once" in again.out) == (0, True)
    assert totals(tmp_path / "history.db") == [("a", 0, 3), ("b", 1, 3)]
    assert "nightly-2.xml" in regress("show", first.json["results"][1]["examples"][0]["attempt"], "--json").out


def test_one_refused_file_stores_nothing_and_all_are_named(regress, tmp_path):
    (tmp_path / "cut.xml").write_text('<testsuite><testcase name="a"/>')
    done = regress("import", junit(tmp_path / "good.xml"), "cut.xml", "absent.xml", ".")
    assert done.code == 2
    assert all(name in done.err for name in ("cut.xml: the XML is cut", "absent.xml: No such", ".: not a file"))
    assert not (tmp_path / "history.db").exists()


def test_a_file_without_tests_is_no_pass(regress, tmp_path):
    (tmp_path / "empty.xml").write_text('<testsuite tests="6"/>')
    assert regress("import", "empty.xml").code == 3


def test_two_toolchains_may_print_the_same_log(tmp_path):
    for label in ("old", "new", "new"):
        import_paths([junit(tmp_path / "r.xml")], tmp_path / "db", label, None)
    assert totals(tmp_path / "db") == [("a", 0, 2), ("b", 0, 2)]


@pytest.mark.parametrize(
    ("names", "name"),
    [("gemm-1.log gemm-12.log", "gemm"), ("a/fp8.xml b/fp8.xml", "fp8"), ("gemm.xml gtest.xml", "results")],
)
def test_the_default_name(names, name):
    assert default_name([Path(each) for each in names.split()]) == name


WHOLE_ROWS = """
SELECT runs.uuid, cases.record, toolchains.record, devices.record, env, number, seed, outcome, log, evidence
FROM attempts JOIN jobs ON jobs.id = job_id JOIN (SELECT id, uuid FROM runs) runs ON runs.id = run_id
JOIN cases ON cases.id = case_id JOIN toolchains ON toolchains.id = toolchain_id
JOIN devices ON devices.id = device_id WHERE runner = 'command' ORDER BY number
"""


def test_a_merge_keeps_every_attempt_whole_counts_it_once_and_follows_a_run_that_went_on(regress, tmp_path):
    ours, theirs, early = tmp_path / "history.db", tmp_path / "their host #1?.db", tmp_path / "early.db"
    import_paths([junit(tmp_path / "r.xml")], ours, "label", None)
    regress("repeat", "-n", "6", "--db", theirs, "--", "sh", "-c", "echo $REGRESS_SEED; false")
    shutil.copy(theirs, early)
    query(early, "DELETE FROM attempts WHERE number >= 4")
    query(early, "UPDATE runs SET status = 'running', finished = NULL")
    before = theirs.read_bytes()
    done = regress("import", early, theirs, ours, early, "--json")
    assert [(each["runs"], each["attempts"]) for each in done.json["merged"]] == [(1, 4), (0, 2), (0, 0)]
    assert (done.code, theirs.read_bytes()) == (0, before)
    assert query(ours, WHOLE_ROWS) == query(theirs, WHOLE_ROWS) != []
    assert query(ours, "SELECT status FROM runs") == [("finished",)] * 2


def test_a_file_that_both_databases_imported_counts_once(tmp_path):
    common, extra = junit(tmp_path / "1.xml"), junit(tmp_path / "2.xml", "a")
    import_paths([common], tmp_path / "ours", None, None)
    import_paths([common, extra], tmp_path / "theirs", None, None)
    for paths in ([tmp_path / "theirs"], [tmp_path / "theirs", extra]):
        import_paths(paths, tmp_path / "ours", None, None)
    assert totals(tmp_path / "ours") == [("a", 1, 2), ("b", 0, 2)]


def test_a_database_in_use_gives_what_is_still_in_its_write_ahead_log(tmp_path):
    with Database(tmp_path / "theirs", create=True):
        import_paths([junit(tmp_path / "r.xml")], tmp_path / "theirs", None, None)
        import_paths([tmp_path / "theirs"], tmp_path / "ours", None, None)
    assert totals(tmp_path / "ours") == [("a", 0, 1), ("b", 0, 1)]


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda path: query(path, "UPDATE alembic_version SET version_num = '9999'"), "a newer regress"),
        (lambda path: query(path, "PRAGMA application_id = 7"), "another program's"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "cut short or damaged"),
    ],
)
def test_a_database_that_cannot_be_merged_is_refused_by_name(tmp_path, damage, complaint):
    import_paths([junit(tmp_path / "r.xml")], tmp_path / "theirs.db", None, None)
    damage(tmp_path / "theirs.db")
    with pytest.raises(InputError, match=f"theirs.db.* {complaint}"):
        import_paths([tmp_path / "theirs.db"], tmp_path / "ours.db", None, None)
    assert not (tmp_path / "ours.db").exists()
