import csv
import io
import re
from xml.etree import ElementTree

from regress.history.query import read_history
from regress.reports import terminal
from regress.reports.history import history_report
from tests.history.stored import command_case, hits, kernel_case, result, toolchain

NASTY = '=cmd|`tick` \x1b[31m</script>"\x07'


def test_the_ids_of_hits_lead_on_to_show(regress):
    regress("repeat", "-n", 12, "--seed", 1, "--name", "odd", "--", "sh", "-c", "exit $((REGRESS_SEED % 2))")
    [row] = regress("history", "--json").json["results"]
    assert {"case", "toolchain", "runner", "runs", "hits", "interval", "verdict", "expected", "outcomes"} <= set(row)
    assert (row["case"], row["runs"], row["verdict"], row["expected"]) == ("repeat::odd", 12, "flaky", False)
    shown = regress("show", row["hit_attempts"][-1], "--json").json
    assert (shown["outcome"], shown["seed"] % 2) == ("fail", 1)


def test_an_empty_database_says_what_to_run_and_is_not_made(regress, tmp_path):
    done = regress("history")
    assert (done.code, "regress repeat" in done.out, list(tmp_path.iterdir())) == (0, True, [])


def test_a_selection_that_matches_nothing_is_no_answer(store):
    assert history_report(read_history(store.path, "other")).exit_code == 3
    store.run(command_case(), ".")
    assert history_report(read_history(store.path, "other")).exit_code == 3


def test_users_text_is_harmless_in_every_format(regress, store, tmp_path):
    store.run(command_case(), [[result("x", NASTY, signature="-2+3|`x`")]], toolchain("", "@SUM(A1)"))
    done = regress("history", "--csv", "h.csv", "--markdown", "h.md", "--junit", "h.xml")
    assert not re.search("[\x00-\x09\x0b-\x1f]", done.out)
    [row] = csv.DictReader(io.StringIO((tmp_path / "h.csv").read_text()))
    assert (row["test"], row["toolchain"]) == ("'=cmd|`tick` </script>\"\\x07", "'@SUM(A1)")
    assert (row["signature"], row["hits"], row["runs"]) == ("'-2+3|`x`", "1", "1")
    header, _, line = (tmp_path / "h.md").read_text().splitlines()[:3]
    assert len(re.findall(r"(?<!\\)\|", line)) == header.count("|")
    assert not re.search(r"(?<!\\)`|<", line)
    assert "=cmd|`tick` </script>" in ElementTree.parse(tmp_path / "h.xml").find(".//testcase").get("name")


def test_many_runs_of_a_command_stand_side_by_side_on_one_line(store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    for letter in "..x...x.":
        store.run(command_case(), letter)
    store.run(kernel_case(), hits(3), toolchain(22))
    text = terminal.render(history_report(read_history(store.path)))
    assert re.search(r"repeat::c .*8 runs .*\.\.x\.\.\.x\..* hit in 2 of 8 runs +3, 7\n", text, re.IGNORECASE)
    assert re.search(r"s::k .*sim \(simulated\).* 3/20", text)


def test_a_long_table_keeps_what_is_amiss_now(store):
    for version in range(51):
        store.run(kernel_case("broke"), "x" if version == 50 else ".", toolchain(version))
        store.run(kernel_case("mended"), "." if version == 50 else "x", toolchain(version))
    history = read_history(store.path)
    assert [row[:2] for row in history_report(history).blocks[0].rows] == [("s::broke", "llvm@50")]
    assert len(history_report(history, everything=True).blocks[0].rows) == 102
