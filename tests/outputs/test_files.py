from collections import Counter

import pytest

from regress.errors import InputError
from regress.outputs import files
from regress.outputs.builtin import builtin_readers
from regress.outputs.files import read_saved_file

NOTHING_RAN = "error 1"
# From the samples' own notes. A disabled test and an expected failure are skips; a missing tool is an error.
ANSWERS = {
    "frameworks/gtest-mixed.*": "pass 7, fail 1, skip 2",
    "frameworks/gtest-crash.*": "pass 3, fail 1, skip 2, crash 1",
    "frameworks/*-zero.*": NOTHING_RAN,
    "frameworks/gtest-allskip.*": "skip 1",
    "frameworks/gtest-repeat3.json": "pass 1",
    "frameworks/gtest-repeat3.stdout.txt": "fail 1",
    "frameworks/gtest-setup.*": "fail 1, skip 1",
    "frameworks/ctest-mixed.stdout.txt": "pass 2, fail 1, crash 1, timeout 1, skip 2, error 1",
    "frameworks/ctest-mixed.xml": "pass 2, fail 3, skip 2, error 1",
    "frameworks/pytest-mixed.xml": "pass 3, fail 2, skip 2",
    "frameworks/pytest-mixed.stdout.txt": "fail 1",
    "frameworks/pytest-*crash.*": "crash 1",
    "frameworks/lit-mixed.json": "pass 1, fail 3, skip 2, error 2",
    "frameworks/lit-mixed.stdout.txt": "pass 1, fail 4, skip 2, error 1",
    "frameworks/lit-mixed.xml": "pass 3, fail 2, skip 1, error 2",
    "junit/*/junit.fail.xml": "pass 3, fail 1, skip 1",
    "junit/*/junit.gloo.standalone.xml": "pass 80, skip 17",
    "junit/*/junit.multiresult.xml": "pass 1, fail 1, error 1, skip 1",
    "junit/*/*-attributes.xml": "pass 1, fail 1, error 1, skip 1",
    "junit/*/disabled.xml": "pass 6, fail 19, error 1, skip 5",
    "junit/*/suite-logs.xml": "error 1",
    "junit/*/testsuite-*.xml": "pass 5",
    "junit/*/with-xml-entities.xml": "fail 1, error 1, skip 2",
    "junit/*/no-cases*.xml": NOTHING_RAN,
    "junit/*/normal.xml": "pass 1, fail 1, skip 1",
    "junit/*/no_suites_tag.xml": "pass 1, fail 1, skip 1",
    "junit/*/jenkins.xml": "pass 1, fail 1, skip 1",
    "junit/*/no_fails.xml": "pass 2, skip 1",
    "junit/*/pytest_error.xml": "fail 1",
    "junit/*/pytest_success.xml": "pass 1",
    "junit/*/corrupt-xml.xml": None,
    "junit/*/non-junit.xml": None,
}
XML = '<testsuite name="größe"><testcase name="a"/><testcase name="b"><failure/></testcase></testsuite>'
JSON = '{"testsuites": [{"name": "größe", "testsuite": [{"name": "a", "status": "RUN"},\n{"name": "b", "status": "RUN", "failures": [{}]}]}]}'  # noqa: E501
LOG = "[ RUN      ] größe.a\n[       OK ] größe.a (0 ms)\n[ RUN      ] größe.b\n[  FAILED  ] größe.b (0 ms)\n"
LAUGHS = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))


def read(path):
    return read_saved_file(path, builtin_readers())


@pytest.mark.parametrize(("pattern", "answer"), ANSWERS.items())
def test_the_public_samples(samples, pattern, answer):
    paths = list(samples.glob(pattern))
    assert paths
    for path in paths:
        if answer is None:
            with pytest.raises(InputError, match=path.name):
                read(path)
        else:
            counts = Counter(result.outcome.value for result in read(path))
            assert {f"{outcome} {count}" for outcome, count in counts.items()} == set(answer.split(", ")), path


def test_every_sample_has_an_answer(samples):
    answered = {path for pattern in ANSWERS for path in samples.glob(pattern)}
    assert answered == {path for path in samples.glob("*/**/*") if path.suffix in (".xml", ".json", ".txt")}


def test_the_samples_whose_answer_is_a_count(samples):
    assert read(samples / "frameworks/gtest-repeat3.stdout.txt")[0].k_of_n == (1, 3)
    counts = {"failed": 2, "passed": 2, "skipped": 1, "xfailed": 1, "xpassed": 1, "error": 1}
    assert read(samples / "frameworks/pytest-mixed.stdout.txt")[0].evidence["tests"] == counts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [XML, JSON, LOG])
def test_files_as_windows_saves_them(tmp_path, text, encoding):
    (path := tmp_path / "résultat 1").write_text(f"\n{text}\n", encoding, newline="\r\n")
    assert {result.test: result.outcome for result in read(path)} == {"größe.a": "pass", "größe.b": "fail"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (XML[:-9], "cut short"),
        (JSON[:-9], "cut short"),
        ('{"a": ' * 100_000, "damaged"),
        ('<?xml version="1.0"?><project>Incorrect results</project>', "not a result file"),
        ('{"name": "Incorrect results"}', "not a result file"),
        ('{"testsuites": 3}', "not a result file"),
        (f'<!DOCTYPE t [<!ENTITY e0 "ha">{LAUGHS}]><testsuite name="&e9;"/>', "entities"),
        ('<!DOCTYPE t [<!ENTITY e SYSTEM "other.txt">]><testsuite>&e;</testsuite>', "entities"),
        ("", "is empty"),
        ("a shopping list\n\0\1", "no reader finds"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, complaint):
    (path := tmp_path / "nightly.out").write_text(text)
    with pytest.raises(InputError, match=f"nightly.out: .*{complaint}"):
        read(path)


def test_a_result_file_past_the_limit_is_refused_and_a_log_has_none(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "FILE_BYTES", 50)
    (tmp_path / "log").write_text(LOG)
    (tmp_path / "xml").write_text(XML)
    assert len(read(tmp_path / "log")) == 2
    with pytest.raises(InputError, match="at most"):
        read(tmp_path / "xml")


@pytest.mark.parametrize(
    ("body", "outcome", "counts"),
    [
        ('<testcase name="a"><system-out>max err: 191</system-out></testcase>', "fail", None),
        ('<testcase name="a"/><system-out>Error: Incorrect results!</system-out>', "fail", None),
        ('<testcase name="a"><flakyFailure/><flakyFailure/></testcase>', "fail", (2, 3)),
        ('<testcase name="a"/><testcase name="a"><failure/></testcase>', "fail", (1, 2)),
        ('<testcase name="a"><failure>HIP error: invalid device ordinal</failure></testcase>', "error", None),
    ],
)
def test_what_junit_hides_behind_a_verdict(tmp_path, body, outcome, counts):
    (path := tmp_path / "r.xml").write_text(f"<testsuite>{body}</testsuite>")
    assert [(result.test, result.outcome, result.k_of_n) for result in read(path)] == [("a", outcome, counts)]


def test_a_log_cut_between_two_tests_is_not_green(tmp_path):
    (path := tmp_path / "log").write_text("[==========] Running 9 tests\n" + "\n".join(LOG.splitlines()[:2]))
    assert {result.test: result.outcome for result in read(path)} == {"größe.a": "pass", "": "error"}


def test_half_a_character_in_json_becomes_text_that_can_be_stored(tmp_path):
    name = r"a\udcff\ud83d\ude00\\udcff"
    (path := tmp_path / "r").write_text(f'{{"__version__": 1, "tests": [{{"name": "{name}", "code": "PASS"}}]}}')
    assert read(path)[0].test == "a?\U0001f600\\udcff"


def test_spaces_at_the_ends_of_lines_change_nothing(samples, tmp_path):
    for log in samples.glob("frameworks/*.txt"):
        (padded := tmp_path / log.name).write_text(log.read_text().replace("\n", "  \n"))
        assert [(r.test, r.outcome, r.k_of_n) for r in read(padded)] == [
            (r.test, r.outcome, r.k_of_n) for r in read(log)
        ]


def test_a_log_copied_from_a_web_page_has_no_break_spaces(tmp_path):
    (path := tmp_path / "log").write_text(LOG.replace(" ", "\xa0"))
    assert [result.outcome for result in read(path)] == ["pass", "fail"]


def test_failures_that_only_lits_totals_show_are_not_green(tmp_path):
    totals = "Total Discovered Tests: 2\n  Passed: 1 (50.00%)\n  Failed: 1 (50.00%)\n"
    (path := tmp_path / "log").write_text(f"-- Testing: 2 tests, 1 workers --\nTesting Time: 0.1s\n{totals}")
    assert [result.outcome for result in read(path)] == ["fail"]
