"""A HIP file with a main(), and --simulate, through the command line."""

import re
import shutil
import subprocess
import sys

import pytest

from regress.resources import shipped
from tests.programs.conftest import CARELESS, REVERSE

LLVM = ("--toolchain", "llvm@22")
REPRO = shipped("examples") / "repro.hip"


def test_the_shipped_reproducer_is_flaky_names_its_race_and_replays(regress):
    done = regress("run", REPRO, *LLVM, "--seed", 1, "--json")
    row = done.rows["repro.hip::main"]
    assert (done.code, row["verdict"], row["runs"], row["simulated"]) == (1, "flaky", 20, True)
    assert "Using the simulator, not a GPU" in done.err
    [example] = row["examples"]
    assert "ds_load_b128" in example["message"]
    assert "global_load_async_to_lds_b128" in example["message"]
    assert regress("replay", example["attempt"], "--json").json["same"]
    seed = regress("show", example["attempt"], "--json").json["seed"]
    once = regress("simulate", REPRO, *LLVM, "--seed", seed)
    assert (once.code, once.out.strip() in example["message"]) == (1, True)


def test_a_suite_builds_a_program_for_each_param(regress, tmp_path):
    (tmp_path / "s.toml").write_text(
        f'races = true\n[[cases]]\nname = "r"\nprogram = "{REVERSE}"\n'
        'params = { macro = ["WAIT", "NONE"] }\nflags = ["-D{{ macro }}"]\n'
    )
    rows = regress("run", "s.toml", *LLVM, "--json").rows
    assert {case: row["hits"] for case, row in rows.items()} == {"s::r[macro=WAIT]": 0, "s::r[macro=NONE]": 20}


def test_check_takes_a_whole_program(regress):
    assert regress("check", REVERSE, *LLVM).code == 1
    assert regress("check", REVERSE, *LLVM, "-DWAIT").code == 0


def test_a_pass_says_what_it_leaves_open_and_has_no_metrics(regress, careless):
    words = ("--simulate", "-n", 2, "--metric", r"ms=(\d+) ms", "--json", "--", careless, "race", "guarded", "5 ms")
    [row] = regress("repeat", *words).rows.values()
    races, unreached = row["warnings"]
    assert (row["verdict"], row["simulated"], row["metrics"]) == ("pass", True, {})
    assert races.startswith("2 runs passed in spite of a race")
    assert "s_barrier" in unreached


def test_a_program_that_needs_a_gpu_is_pointed_to_simulate(regress, careless):
    done = regress("repeat", "-n", 1, "--races", "--", careless, "store")
    assert done.code == 3
    assert re.search("Warning: there is no GPU.*--simulate", done.err)
    assert "only the simulator sees races" in done.err


@pytest.mark.parametrize(
    ("words", "code"),
    [(["store", "fail"], 7), (["fault"], 1), (["unmodelled", "fail"], 3), (["race"], 0), (["--races", "race"], 1)],
)
def test_simulate_passes_output_and_status_through_and_stores_nothing(regress, tmp_path, careless, words, code):
    options = [word for word in words if word.startswith("--")]
    done = regress("simulate", *options, "--", careless, "hello", *words[len(options) :])
    assert (done.code, done.out) == (code, "hello\n")
    assert not list(tmp_path.iterdir())


def test_simulate_gives_a_source_its_arguments(regress):
    assert regress("simulate", CARELESS, *LLVM, "--", "store", "-x").out == "-x\n"


@pytest.fixture
def toolchains(tmp_path):
    flags = {"sound": '"-DWAIT"', "same": '"-DWAIT", "-DUNUSED"', "racy": "", "host": '"-DWAIT", "-Xarch_host", "-O1"'}
    tables = (f'[toolchains.{name}]\npath = "llvm@22"\nflags = [{each}]\n' for name, each in flags.items())
    (tmp_path / "regress.toml").write_text("".join(tables))


@pytest.mark.usefixtures("toolchains")
def test_a_gate_on_one_file_shows_the_device_code_and_leads_to_a_bisect(regress):
    done = regress("gate", REVERSE, "--baseline", "sound", "--candidate", "racy", "--races", "--json")
    assert done.json["decision"] == "reject"
    assert re.search(r"^-.*s_wait_dscnt", done.rows["reverse.hip::main"]["isa_diff"], re.M)
    assert re.search("bisect passes .* --simulate --races", done.json["bisect_command"])
    found = regress("bisect", "toolchains", "sound", "same", "racy", "--suite", REVERSE, "--races", "--json").json
    assert (found["status"], found["culprits"]) == ("found", ["racy"])


def test_a_race_that_gives_no_wrong_value_is_named_beside_an_accepted_candidate(regress, careless):
    sides = "--baseline", f"{careless} store", "--candidate", f"{careless} race"
    done = regress("compare", "--simulate", "--tolerance", "50%", *sides)
    assert (done.code, "On the baseline" in done.out) == (0, False), done.out + done.err
    assert re.search(r"On the candidate, \d+ runs passed in spite of a race", done.out)


@pytest.mark.usefixtures("toolchains")
def test_a_gate_runs_a_program_unless_all_its_code_is_identical(regress):
    same, host = (
        regress("gate", REVERSE, "--baseline", "sound", "--candidate", name, "--json").rows["reverse.hip::main"]
        for name in ("same", "host")
    )
    assert (same["identical_code"], same["candidate"]["runs"]) == (True, 0)
    assert host["identical_code"]
    assert host["candidate"]["runs"] > 0


def test_bisect_git_builds_each_commits_own_source_and_headers(regress, tmp_path):
    def commit(header):
        (tmp_path / "repo/include/config.h").write_text(header)
        for words in (["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", header]):
            subprocess.run(["git", *words], cwd=tmp_path / "repo", check=True)
        return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=tmp_path / "repo", text=True).strip()

    (tmp_path / "repo/include").mkdir(parents=True)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path / "repo", check=True)
    shutil.copy(REVERSE, tmp_path / "repo")
    good, culprit, bad = map(commit, ["#define WAIT", "// gone", "// still gone"])
    words = ("--repo", "repo", "--good", good, "--bad", bad, "--suite", "repo/reverse.hip", *LLVM, "--races")
    found = regress("bisect", "git", *words, "--flags=-Irepo/include -include config.h", "--json").json
    assert found["culprits"] == [culprit]


def test_a_run_resumes_only_with_the_same_program_and_options(regress, tmp_path):
    source = tmp_path / "reverse.hip"
    shutil.copy(REVERSE, source)
    words = ("run", source, *LLVM, "-n", 6, "--json")
    assert regress(*words, "--max-runs", 2).rows["reverse.hip::main"]["runs"] == 2
    assert regress(*words, "--resume").rows["reverse.hip::main"]["runs"] == 6
    assert "(races)" in regress(*words, "--resume", "--races").err
    source.write_text(source.read_text().replace("PASSED", "GOOD"))
    assert "(program)" in regress(*words, "--resume").err


@pytest.mark.parametrize(("ending", "code"), [("pass", 0), ("os.abort()", 3)])
def test_a_quarantined_fault_in_the_last_test_is_excused_if_pytest_goes_on(regress, careless, tmp_path, ending, code):
    (tmp_path / "regress.toml").write_text('[[xfail]]\ncase = "*"\ntest = "*test_it"\nreason = "a bad index"\n')
    (tmp_path / "test_a.py").write_text(
        f"import os, subprocess\ndef test_it():\n    subprocess.run([{careless!r}, 'fault'])\n    {ending}\n"
    )
    command = sys.executable, "-m", "pytest"
    done = regress("repeat", "--simulate", "-n", 1, "--", *command, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert (done.code, "fail (xfail)" in done.out) == (code, True), done.out
