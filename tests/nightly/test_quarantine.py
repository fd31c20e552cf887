import re
import tomllib
from datetime import date, timedelta

import pytest

from regress.errors import InputError
from regress.model import KnownFailure
from regress.rates.expectations import is_shown_fixed
from regress.suite.adhoc import command_case
from regress.suite.loading import load_cases
from regress.suite.quarantine import with_config_entries
from regress.suite.subsets import matches
from tests.gate.simulation import gate

ENTRY = '[[xfail]]\ncase = "lib"\ntest = "Gemm.Fl*"\nticket = "BUG-7"\nuntil = {}\n'


def test_an_entry_excuses_its_test_and_no_neighbour_until_it_expires(night, tmp_path):
    (tmp_path / "regress.toml").write_text(ENTRY.format(date.today()))
    assert night("flaky").code == 0
    rows = night("flaky neighbour", "--json").json["results"]
    assert {row["test"] for row in rows if not row["expected"]} == {"Gemm.Neighbour"}
    (tmp_path / "regress.toml").write_text(ENTRY.format(date.today() - timedelta(1)))
    for options in [], ["--only-new"]:
        done = night("flaky", *options)
        assert (done.code, bool(re.search(r"Gemm.Flaky expired after .*BUG-7", done.out))) == (1, True), done.out


def test_the_printed_entry_quarantines_the_flake(night, tmp_path):
    done = night("flaky")
    entry = re.search(r"^    \[\[xfail\]\]\n(?:    .*\n)+", done.out, re.M)[0]
    assert (done.code, tomllib.loads(entry)["xfail"][0]["test"]) == (1, "Gemm.Flaky")
    (tmp_path / "regress.toml").write_text(entry)
    assert night("flaky", seed=2).code == 0


def test_an_entry_is_ready_to_remove_only_when_the_clean_runs_exclude_its_rate(night, regress, tmp_path):
    (tmp_path / "regress.toml").write_text(ENTRY.format("2999-01-01"))
    assert "Unexpected pass" not in night("").out  # No hit is on record, so there is no rate to exclude.
    night("flaky")
    assert "Unexpected pass" not in night("", count=2).out
    assert [each["status"] for each in regress("history", "--json").json["quarantine"]] == ["in force"]
    assert "ready to remove" in night("", count=40).out
    [entry] = regress("history", "--json").json["quarantine"]
    assert (entry["test"], entry["status"], entry["ticket"]) == ("Gemm.Flaky", "ready to remove", "BUG-7")


def test_a_rate_of_5_percent_takes_90_clean_runs_to_exclude():
    assert 0.95**90 < 0.01 < 0.95**89
    history = [(0, 500), (1, 20), (1, 20)]
    assert [is_shown_fixed([*history, (0, runs)]) for runs in (20, 89, 90)] == [False, False, True]
    assert is_shown_fixed([(0, 1000)]) is None


def test_an_entry_covers_imported_results(regress, tmp_path):
    (tmp_path / "regress.toml").write_text('[[xfail]]\ntest = "A.b"\nreason = "known"\n')
    for name, code in ("b", 0), ("c", 1):
        (tmp_path / "r.xml").write_text(
            f'<testsuite><testcase classname="A" name="{name}"><failure/></testcase></testsuite>'
        )
        assert regress("import", "r.xml").code == code


def test_an_entrys_tolerance_spares_a_gate_its_pairs():
    tests = {"flaky": 0.28, "clean": 0}
    entry = KnownFailure("a race", test="flaky", tolerance=0.3)
    (_, plain), (summary, spared) = (gate([(tests, tests)], xfail=xfail) for xfail in ((), (entry,)))
    assert {row.test: row.excluded_rise for row in summary.results} == {"flaky": 0.3, "clean": 0.1}
    assert len(spared) < 200 < len(plain) / 2


def test_only_a_star_is_special_in_a_pattern():
    assert matches("test_a[1-2]", "test_a[1-2]")
    assert matches("test_a[*]", "test_a[1-2]")
    assert not matches("test_*[12]", "test_a1")
    assert not matches("A.b?*", "A.bc")


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ('reason = "r"', "no `case` or `test`"),
        ('case = "*"', "`reason`, a `ticket`"),
        ('case = "*"\nticket = 7\nuntil = "next week"', "until"),
        ('case = "*"\nticket = 7\ntolerance = "30"', "not a rate"),
        ('case = "*"\ntiket = 7', "did you mean 'ticket'"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, monkeypatch, entry, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "regress.toml").write_text(f"[[xfail]]\n{entry}\n")
    with pytest.raises(InputError, match=f"regress.toml: xfail 1.*{complaint}"):
        with_config_entries([command_case("true")])


def test_entries_of_a_suite_and_of_the_project_reach_the_cases_that_they_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "regress.toml").write_text('[[xfail]]\ncase = "s::t"\nparams = {n = 2}\nticket = 12\n')
    (tmp_path / "s.toml").write_text(
        '[[cases]]\nname = "t"\ncommand = "true"\nparams = {n = [1, 2]}\n'
        'xfail = {reason = "r", test = "A.1", until = 2030-01-02, tolerance = "30%"}\n'
    )
    first, second = with_config_entries(load_cases(["s.toml"]))
    assert first.xfail == (KnownFailure("r", test="A.1", until=date(2030, 1, 2), tolerance=0.3),)
    assert second.xfail[1] == KnownFailure("12", ticket="12")


def test_a_quarantined_crash_does_not_pass_the_tests_that_it_keeps_from_running(night, tmp_path):
    (tmp_path / "regress.toml").write_text(ENTRY.format("2999-01-01"))
    done = night("crash neighbour", count=2)
    assert (done.code, "no later test ran" in done.out) == (3, True)
