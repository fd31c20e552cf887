"""`regress repeat`, and `regress run` on commands, through the front door."""

import json
import sqlite3

import pytest
from scipy.stats import binomtest

# Hits on every third call, whatever the seeds are.
THIRD = "echo >> calls; [ $(($(wc -l < calls) % 3)) != 0 ]"


def test_a_rate_is_printed_stored_and_shown(regress, tmp_path):
    done = regress("repeat", "-n", 12, "--json", "--", "sh", "-c", THIRD, env={"MY_TOKEN": "hunter2-secret"})
    [row] = done.json["results"]
    assert (done.code, done.json["schema"], row["case"]) == (1, 1, f"repeat::sh -c '{THIRD}'")
    assert (row["runs"], row["hits"], row["verdict"], row["expected"]) == (12, 4, "flaky", False)
    assert row["outcomes"] == {"pass": 8, "fail": 4}
    assert row["interval"] == pytest.approx(binomtest(4, 12).proportion_ci())
    database = sqlite3.connect(tmp_path / "history.db")
    assert database.execute("SELECT count(*), sum(hits), count(DISTINCT seed) FROM attempts").fetchone() == (12, 4, 12)
    assert "hunter2" not in "".join(database.iterdump())
    shown = regress("show", row["examples"][0]["attempt"], "--json").json
    assert (shown["outcome"], shown["number"]) == ("fail", 2)


def test_the_same_seed_gives_the_same_attempts_whatever_the_slots(regress, tmp_path):
    for slots in (1, 3):
        regress(
            "repeat",
            "-n",
            9,
            "--seed",
            5,
            "-j",
            slots,
            "--name",
            "c",
            "--",
            "sh",
            "-c",
            f"echo $REGRESS_SEED >> {slots}",
        )
    one, three = (sorted((tmp_path / name).read_text().split()) for name in "13")
    assert one == three
    assert len(set(one)) == 9


@pytest.mark.parametrize(
    ("options", "line", "code", "runs", "said"),
    [
        (["--until-hits", 2], THIRD, 1, 6, "2/6 = 33%"),
        (["--rule-out", "10%"], "true", 0, 29, "A hit rate of 10% is ruled out"),
        (["--rule-out", "20%"], "true", 0, 14, "0/14: the rate is below 20%"),
        (["--rule-out", "10%"], THIRD, 1, 3, "is not ruled out: it still hits"),
        (["--rule-out", "10%", "--max-runs", 5], "true", 3, 5, "that takes 29 clean runs"),
        (["--skip-on", "nothing"], "echo nothing to do", 3, 0, "Nothing was judged"),
    ],
)
def test_stopping_rules_and_exit_codes(regress, tmp_path, options, line, code, runs, said):
    done = regress("repeat", *options, "--", "sh", "-c", line)
    stored = sqlite3.connect(tmp_path / "history.db").execute("SELECT sum(runs) FROM attempts").fetchone()[0]
    assert (done.code, stored) == (code, runs)
    assert said in done.out


def test_a_budget_alone_runs_until_it_ends_and_one_that_cuts_a_count_short_is_no_answer(regress):
    alone = regress("repeat", "--budget", "4s", "--json", "--", "true")
    assert (alone.code, alone.json["results"][0]["interval_method"]) == (0, "anytime")
    assert alone.json["results"][0]["runs"] > 20
    assert regress("repeat", "-n", 1000, "--budget", "1s", "--", "sleep", "0.1").code == 3


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["repeat", "--json", "--", "no-such-program"], "no-such-program"),
        (["repeat", "--json", "--", "make && ./test"], "-- sh -c 'make && ./test'"),
        (["repeat", "--json", "-n", "0", "--", "true"], "--repeat"),
        (["repeat", "--json", "--rule-out", "1", "--", "true"], "such as 10%"),
        (["repeat", "--json", "--budget", "soon", "--", "true"], "30m"),
        (["repeat", "--json", "--runner", "smi", "--", "true"], "did you mean 'sim'?"),
        (["repeat", "--json", "--junit", "/dev/null/x.xml", "--", "true"], "cannot be written"),
        (["run", "--json", "missing.toml"], "there is no such suite"),
        (["show", "--json", "7"], "there is no attempt 7"),
        (["rnu", "--json"], "did you mean 'run'?"),
    ],
)
def test_bad_input_is_one_message_and_leaves_nothing_behind(regress, tmp_path, args, said):
    done = regress(*args)
    assert (done.code, set(done.json)) == (2, {"schema", "error"})
    assert said in done.json["error"]
    assert not list(tmp_path.iterdir())


def test_a_run_that_is_cut_short_folds_its_passes(regress, tmp_path):
    (tmp_path / "s.toml").write_text(f'[[cases]]\nname = "c"\ncommand = "true"\nparams = {{ n = {list(range(70))} }}')
    done = regress("run", "s.toml", "--max-runs", 1)
    assert (done.code, len(done.out.splitlines()) < 10) == (3, True)
    assert "70 more  pass     no hit in 1 run each" in done.out


XFAILS = """
repeat = 2
[[cases]]
name = "known"
command = "false"
xfail = "tracked"
[[cases]]
name = "mended"
command = "true"
xfail = "tracked"
[[cases]]
name = "skipped"
command = "echo no GPU"
skip_on = "no GPU"
[[cases]]
name = "other-signature"
command = "kill -SEGV $$"
xfail = [{ reason = "tracked", signature = "exit status 1" }]
[[cases]]
name = "other-toolchain"
command = "false"
xfail = [{ reason = "tracked", toolchains = ["llvm@22"] }]
"""


def test_xfail_excuses_only_what_it_names(regress, tmp_path):
    (tmp_path / "s.toml").write_text(XFAILS)
    everything = regress("run", "s.toml", "--json")
    assert everything.code == 1
    assert {name[3:] for name, row in everything.rows.items() if row["expected"]} == {"known", "skipped"}
    excused = regress("run", "s.toml", "-k", "not other")
    assert excused.code == 0
    assert "Unexpected pass: s::mended" in excused.out
    assert regress("run", "s.toml", "-k", "nothing-has-this-name").code == 3


def test_each_toolchain_of_a_matrix_reaches_the_command(regress, tmp_path, llvm):
    config = f'[toolchains.a]\npath = "{llvm(22).compiler}"\nenv.X = "1"\n[toolchains.b]\nenv.X = "2"'
    (tmp_path / "regress.toml").write_text(config)
    (tmp_path / "dé jà").mkdir()
    line = 'echo "$REGRESS_TOOLCHAIN,$REGRESS_CC,$REGRESS_TOOLCHAIN_ROOT,$X" >> seen'
    (tmp_path / "dé jà/s.toml").write_text(f'[[cases]]\nname = "c"\nrepeat = 1\ncommand = {json.dumps(line)}')
    done = regress("run", "dé jà", "--toolchain", "a", "--toolchain", "b", "--json")
    assert [row["toolchain"] for row in done.json["results"]] == ["a", "b"]
    assert (tmp_path / "dé jà/seen").read_text().split() == [f"a,{llvm(22).compiler},{llvm(22).root},1", "b,,,2"]
