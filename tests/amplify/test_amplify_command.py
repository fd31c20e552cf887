import shlex
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples/amplify"
SUITE = """
[[cases]]
name = "c"
params = { percent = [0, 5, 60] }
command = "echo >> ran; test $((REGRESS_SEED % 100)) -ge {{ percent }}"
"""


def test_the_winner_is_measured_afresh_and_its_command_runs(regress, tmp_path):
    (tmp_path / "s.toml").write_text(SUITE)
    done = regress("amplify", "s.toml", "--seed", 1, "--json")
    best = done.json["best"]
    assert (done.code, best["params"]) == (0, {"percent": 60})
    assert best["interval"][0] < 0.6 < best["interval"][1]
    assert 7 < best["gate"]["to_reject"] < 20
    attempts = best["runs"] + sum(row["runs"] for row in done.json["results"])
    assert len((tmp_path / "ran").read_text()) == attempts

    assert regress("amplify", "s.toml", "--resume", "--json").json["best"] == best
    assert len((tmp_path / "ran").read_text()) == attempts
    assert list(regress(*shlex.split(best["command"])[1:], "--json").rows) == [best["case"]]


def test_the_mended_example_gives_no_reproducer(regress):
    select = "mended=1 and threads=8 and latency_us=10"
    done = regress("amplify", EXAMPLES / "threads.toml", "-k", select, "--max-runs", 3)
    assert done.code == 3
    assert "No case hit" in done.out
    assert "0/3: the rate may still be" in done.out


def test_a_static_check_is_no_reproducer(regress):
    suite = EXAMPLES.parents[1] / "suites/lds-drain.toml"
    done = regress("amplify", suite, "-k", "drain=0", "--toolchain", "llvm@22", "--max-runs", 8, "--seed", 1, "--json")
    assert list(done.rows) == ["lds-drain::pipeline[drain=0]"]


def test_an_empty_selection_is_no_answer(regress):
    done = regress("amplify", EXAMPLES / "threads.toml", "-k", "absent")
    assert (done.code, "Nothing ran" in done.out) == (3, True)
