"""`regress gate` through the front door: real compilers, the simulator and real processes."""

import json
import shlex
import sqlite3
import sys
from contextlib import closing
from xml.etree import ElementTree

import msgspec
import pytest

from regress.gate.summary import GateSummary
from regress.resources import shipped
from tests.conftest import ROOT

SIDES = ("--baseline", "old", "--candidate", "new")
KERNEL = """
#if defined(BREAK)
#error this no longer builds
#endif
#ifndef FACTOR
#define FACTOR 2
#endif
extern "C" __global__ void scale(const int* in, int* out) { out[threadIdx.x] = FACTOR * in[threadIdx.x]; }
"""
LAUNCH = """
[kernels.k]
source = "k.hip"
[[cases]]
name = "scale"
kernel = "k"
grid = [1]
block = [32]
deterministic = true
args = [
  { name = "x", dtype = "int32", shape = [32], init = "random" },
  { name = "y", dtype = "int32", shape = [32], output = true },
]
"""


@pytest.fixture
def project(tmp_path, llvm):
    """Writes a suite, and two toolchains that share a compiler and differ in the given settings."""

    def write(suite, old="", new=""):
        path = f'path = "{llvm(22).compiler}"'
        (tmp_path / "regress.toml").write_text(f"[toolchains.old]\n{path}\n{old}\n[toolchains.new]\n{path}\n{new}\n")
        (tmp_path / "k.hip").write_text(KERNEL)
        (tmp_path / "s.toml").write_text(suite)

    return write


def command(line, more=""):
    return f"[[cases]]\nname = \"c\"\ncommand = '''{line}'''\n{more}\n"


def test_the_real_mfma_bug_is_rejected_and_its_fix_reported(regress):
    suite = shipped("suites") / "mfma-convergence.toml"
    back = regress("gate", suite, "--baseline", "llvm@23", "--candidate", "llvm@22")
    assert back.code == 1
    assert "v_mfma_scale_f32_16x16x128_f8f6f4 can execute with some lanes off" in back.out
    assert "+\tv_mfma_scale_f32_16x16x128_f8f6f4" in back.out
    assert (back.out.count("The machine code"), len(back.out.splitlines()) < 50) == (1, True)
    follow_up = regress(*shlex.split(back.out.splitlines()[-1])[1:], "--json")
    assert (follow_up.code, follow_up.json["status"]) == (0, "found")
    bump = regress("gate", suite, "--baseline", "llvm@22", "--candidate", "llvm@23", "--json")
    assert (bump.code, bump.json["decision"]) == (0, "accept")
    assert [row["kind"] for row in bump.json["results"]] == ["fixed", "fixed", "unchanged"]


def test_a_steady_miscompile_is_judged_by_the_baselines_output(regress, project):
    project(LAUNCH, new='flags = ["-DFACTOR=3"]')
    done = regress("gate", "s.toml", *SIDES, "--json")
    (row,) = done.json["results"]
    assert (done.code, row["kind"], row["candidate"]["hits"]) == (1, "newly_failing", 2)
    assert row["isa_diff"].startswith("--- baseline")
    assert "elements differ" in regress("show", row["example"]["attempt"]).out


def test_identical_code_is_not_run_and_not_called_passing(regress, project, tmp_path):
    project(LAUNCH, new='flags = ["-DUNUSED"]')
    done = regress("gate", "s.toml", *SIDES, "--json", "--junit", "j.xml")
    (row,) = done.json["results"]
    assert (done.code, row["identical_code"]) == (0, True)
    assert (row["candidate"]["runs"], row["candidate"]["verdict"]) == (0, None)
    assert ElementTree.parse(tmp_path / "j.xml").find(".//testcase/skipped") is not None


def test_identical_code_is_run_where_the_settings_differ(regress):
    sides = ("--baseline", "products-first", "--candidate", "one-by-one")
    done = regress("gate", "wmma-accumulation.toml", *sides, "-k", "result=f32", "--json", cwd=shipped("suites"))
    assert done.code == 1  # Though the suite marks these as known failures of that toolchain.
    assert all(row["identical_code"] and row["candidate"]["runs"] for row in done.json["results"])
    (explanation,) = done.json["conditions"][0]["explanations"]
    assert explanation["conditions"] == ["products in (cancelling, overflowing)"]


@pytest.mark.parametrize(
    ("old", "new", "code", "kind"),
    [("", "-DBREAK", 1, "no_longer_builds"), ("-DBREAK", "", 0, "fixed"), ("-DBREAK", "-DBREAK", 3, "undecided")],
)
def test_a_side_that_does_not_build(regress, project, old, new, code, kind):
    project(LAUNCH, *(f'flags = ["{flag or "-O3"}"]' for flag in (old, new)))
    done = regress("gate", "s.toml", *SIDES, "--json")
    assert (done.code, done.json["results"][0]["kind"]) == (code, kind)
    assert "this no longer builds" in done.json["results"][0]["reason"]


def test_an_inconclusive_gate_resumes_and_repeats_nothing(regress, project, tmp_path):
    project(command("echo >> ran"))
    short = regress("gate", "s.toml", *SIDES, "--max-runs", 10)
    assert short.code == 3
    assert "--resume 1 --max-runs" in short.out
    assert regress("gate", "s.toml", *SIDES, "--resume", "--tolerance", "20%").code == 2
    done = regress("gate", "s.toml", *SIDES, "--resume", "--json")
    assert (done.code, done.json["run"]) == (0, 1)
    assert len((tmp_path / "ran").read_text()) == 2 * done.json["results"][0]["candidate"]["runs"]


def test_an_interrupted_gate_says_so_and_resumes(regress, project, tmp_path):
    # The command's parent is a worker, whose parent is its supervisor, whose parent is regress.
    interrupt = "parent() { cut -d' ' -f4 /proc/$1/stat; }; kill -INT $(parent $(parent $PPID)); sleep 5"
    project(command(f"echo >> ran; [ $(wc -l < ran) != 21 ] || {{ {interrupt}; }}"))
    cut = regress("gate", "s.toml", *SIDES, "--json")
    assert (cut.code, cut.json["decision"]) == (130, "inconclusive")
    done = regress("gate", "s.toml", *SIDES, "--resume", "-j", 3, "--json")
    assert (done.code, done.json["results"][0]["candidate"]["hits"]) == (0, 0)


def test_a_suspect_comes_first_with_a_command_that_settles_it(regress, project):
    rare = (
        '[ "$REGRESS_TOOLCHAIN" = old ] || { echo >> {{ n }}; [ {{ n }} = 1 -o $(($(wc -l < {{ n }}) % 40)) != 5 ]; }'
    )
    project(command(rare, "params = { n = [1, 2] }"))
    done = regress("gate", "s.toml", *SIDES, "--json")
    first = done.json["results"][0]
    assert (done.code, first["case"], first["suspect"]) == (0, "s::c[n=2]", True)
    words = shlex.split(first["settle_command"])
    settled = regress(*words[words.index("gate") :], "--json")
    assert (settled.code, list(settled.rows)) == (1, ["s::c[n=2]"])


def test_a_slowdown_is_rejected(regress, project):
    perf = command('echo "Perf: 1.5 ms, $((TFLOPS + REGRESS_SEED % 5)) TFlops, 900 GB/s, gemm"')
    project(perf, 'env = { TFLOPS = "350" }', 'env = { TFLOPS = "300" }')
    done = regress("gate", "s.toml", *SIDES, "--json")
    (row,) = done.json["results"]
    assert (done.code, row["kind"]) == (1, "metric")
    assert [metric["name"] for metric in row["metrics"] if metric["status"] == "worse"] == ["tflops"]
    assert done.json["bisect_command"] == "regress bisect toolchains old new --metric tflops --suite s.toml -k s::c"


def test_a_report_that_a_release_stored_loads_as_a_summary():
    stored = 0
    for path in (ROOT / "tests/db/released").glob("*.db"):
        with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
            for (text,) in database.execute("SELECT report FROM runs WHERE kind IN ('gate', 'compare')"):
                summary, report = msgspec.json.decode(text, type=GateSummary), json.loads(text)
                assert summary.decision == report["decision"]
                assert [row.candidate.hits for row in summary.results] == [
                    r["candidate"]["hits"] for r in report["results"]
                ]
                assert report["results"][0].keys() <= summary.as_json()["results"][0].keys()
                stored += 1
    assert stored


def test_each_test_of_a_real_pytest_run_is_judged(regress, project, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import os\nNEW = os.environ['REGRESS_TOOLCHAIN'] == 'new'\n"
        "def test_steady(): pass\ndef test_breaks(): assert not NEW\ndef test_known(): assert False\n"
        "if not NEW:\n    def test_vanishes(): pass\n"
    )
    line = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest --junit-xml=$REGRESS_RESULTS/r.xml"
    project(command(line, 'results = "$REGRESS_RESULTS/r.xml"\ndeterministic = true'))
    done = regress("gate", "s.toml", *SIDES, "--json")
    kinds = {row["test"].rpartition("test_")[2]: row["kind"] for row in done.json["results"]}
    assert kinds == {
        "steady": "unchanged",
        "breaks": "newly_failing",
        "known": "known",
        "vanishes": "newly_skipped",
    }


@pytest.mark.parametrize(
    ("line", "build", "warns"),
    [
        ("true", "", True),
        ("true", "build = 'touch shared'", True),
        ("true", "build = 'touch $REGRESS_BUILD_DIR/own'", False),
        ("test -x $REGRESS_CC", "", False),
    ],
)
def test_a_command_that_no_toolchain_builds_gets_a_warning(regress, project, line, build, warns):
    project(command(line, f"deterministic = true\n{build}"), new='flags = ["-O1"]')
    done = regress("gate", "s.toml", *SIDES)
    assert (done.code, "run the same binary" in done.out) == (0, warns)


def test_nothing_to_compare_is_no_acceptance(regress, project):
    project(command("echo no GPU", 'skip_on = ["no GPU"]'))
    for more in ((), ("-k", "absent")):
        done = regress("gate", "s.toml", *SIDES, *more, "--json")
        assert (done.code, done.json["decision"]) == (3, "inconclusive")


def test_a_race_without_a_reference_gets_a_real_rate_though_five_runs_disagree(regress, project):
    """Otherwise the baseline would count as always failing, and any rise would pass as known."""
    suite = (shipped("suites") / "lds-drain.toml").read_text().partition("\nreference")[0]
    project(suite.replace("../kernels", str(shipped("kernels"))), new='env = { UNUSED = "1" }')
    five_different_outputs = ("--seed", 2)
    done = regress("gate", "s.toml", "-k", "drain=0", *SIDES, *five_different_outputs, "--max-runs", 10, "--json")
    baseline = done.json["results"][0]["baseline"]
    assert done.code == 3
    assert 0 < baseline["hits"] < baseline["runs"] == 10
