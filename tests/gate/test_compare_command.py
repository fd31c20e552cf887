import pytest

from regress.resources import shipped

HALF = "test $((REGRESS_SEED % 2)) = 0"
DRAIN = shipped("suites") / "lds-drain.toml"


@pytest.mark.parametrize(
    ("counts", "word", "code"),
    [("11/20 0/20", "improved", 0), ("0/3 1/3", "inconclusive", 3), ("0/20 11/20", "regressed", 1)],
)
def test_bare_counts(regress, tmp_path, counts, word, code):
    done = regress("compare", "--counts", *counts.split())
    assert (done.code, word in done.out) == (code, True)
    assert not (tmp_path / "history.db").exists()


def test_two_commands_give_the_contracts_json(regress):
    done = regress("compare", "--baseline", "true", "--candidate", HALF, "--seed", 1, "--json")
    (row,) = done.json["results"]
    assert (done.code, done.json["schema"], done.json["decision"]) == (1, 1, "reject")
    assert (row["change"], row["kind"], row["suspect"]) == ("regressed", "newly_failing", False)
    assert row["baseline"]["hits"] == 0 < row["candidate"]["hits"] < row["candidate"]["runs"]


def test_a_command_is_no_worse_than_itself(regress):
    done = regress("compare", "--baseline", "false", "--candidate", "false", "--seed", 1, "-j", 2)
    assert done.code == 0
    assert "known failure" in done.out
    assert "A rise in the hit rate of 10 points or more is excluded" in done.out


def test_a_budget_ends_it_with_an_estimate(regress):
    done = regress("compare", "--baseline", "sleep 0.1", "--candidate", "sleep 0.1", "--budget", "1s", "--json")
    assert (done.code, done.json["decision"]) == (3, "inconclusive")
    assert done.json["results"][0]["runs_needed"] > 20


def test_the_mended_kernel_is_shown_to_be_fixed_in_markdown(regress):
    sides = ("--baseline", "pipeline[drain=0]", "--candidate", "pipeline[drain=1]")
    done = regress("compare", "--suite", DRAIN, *sides, "--seed", 1, "--markdown", "-")
    assert done.code == 0
    assert done.out.startswith("## Accept")
    for evidence in ("| improved (fixed) |", "+\ts_wait_dscnt 0x0", "not silicon"):
        assert evidence in done.out


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--baseline", "true"], "give both"),
        (["--counts", "3/2", "0/2"], "more hits than runs"),
        (["--counts", "1/2", "0/2", "--baseline", "true"], "runs nothing"),
        (["--counts", "1/2", "0/2", "--tolerance", "10"], "percentage"),
        (["--baseline", "true", "--candidate", "no-such-program"], "no-such-program"),
        (["--suite", DRAIN, "--baseline", "pipeline", "--candidate", "drain=1"], "pick one of"),
    ],
)
def test_bad_input(regress, args, said):
    done = regress("compare", *args, "--json")
    assert (done.code, said in done.json["error"]) == (2, True)
