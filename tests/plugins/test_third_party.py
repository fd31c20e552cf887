import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT

EXAMPLE = ROOT / "examples/plugin"
HEAD = "from regress.extending import *\n"


def test_the_example_plugin_installs_runs_and_keeps_the_contract(regress, tmp_path):
    install = [
        "install",
        "-q",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        tmp_path / "site",
        EXAMPLE,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    env = {"PYTHONPATH": str(tmp_path / "site")}
    line = 'echo "ok 1 - on $(nproc) core"; echo "not ok 2 - sums"; echo "ok 3 - tensors # SKIP no GPU"'
    done = regress("repeat", "-n", 3, "--runner", "one-core", "--json", "--", "sh", "-c", line, env=env)
    assert {row["test"]: (row["runner"], row["outcomes"]) for row in done.json["results"]} == {
        "on 1 core": ("one-core", {"pass": 3}),
        "sums": ("one-core", {"fail": 3}),
        "tensors": ("one-core", {"skip": 3}),
    }
    assert (done.code, done.json["readers"]) == (1, ["tap"])
    contract = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLE / "test_contract.py"]
    checked = subprocess.run(contract, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


@pytest.fixture
def plugin(tmp_path):
    """Installs a module as the plugin 'ours', and gives the environment that finds it."""

    def install(source):
        (tmp_path / "site/ours-1.dist-info").mkdir(parents=True)
        (tmp_path / "site/ours-1.dist-info/METADATA").write_text("Name: ours\nVersion: 1\n")
        (tmp_path / "site/ours-1.dist-info/entry_points.txt").write_text("[regress]\nours = our_plugin\n")
        (tmp_path / "site/our_plugin.py").write_text(HEAD + source)
        return {"PYTHONPATH": str(tmp_path / "site")}

    return install


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import no_such_module", "ModuleNotFoundError"),
        ("@hookimpl\ndef regress_runers(): return []", "unknown hook 'regress_runers'"),
        ("@hookimpl\ndef regress_runners(config): return []", "config"),
        ("@hookimpl\ndef regress_runners(): return [1 / 0]", "regress_runners: ZeroDivisionError"),
        ("@hookimpl\ndef regress_runners(): return [object()]", "no attribute 'name'"),
        ("@hookimpl\ndef regress_runners(): return [CommandRunner()]", "both offer 'command'"),
    ],
)
def test_a_broken_plugin_is_named(regress, plugin, source, said):
    done = regress("repeat", "--", "true", env=plugin(source))
    assert done.code == 4
    assert "'ours'" in done.err
    assert said in done.err


def test_a_runner_that_raises_gives_errors_and_never_hits(regress, plugin):
    source = (
        "class Faulty(CommandRunner):\n name = 'faulty'\n def run(self, request, turn): print('chatter'); 1 / 0\n"
        "@hookimpl\ndef regress_runners(): return [Faulty()]"
    )
    done = regress("repeat", "-n", 2, "--runner", "faulty", "--json", "--", "true", env=plugin(source))
    [row] = done.json["results"]
    assert (done.code, row["outcomes"]) == (4, {"error": 2})
    assert "the runner 'faulty' failed: ZeroDivisionError" in row["examples"][0]["message"]


def test_a_plugin_can_add_a_format_and_a_source_of_toolchains(regress, plugin, llvm):
    source = (
        "from pathlib import Path\n"
        "class Farm(ToolchainSource):\n name = 'farm'\n def installed(self): return []\n"
        f" def download(self, spec): return Path({llvm(22).compiler!r}) if spec == 'farm@7' else None\n"
        "@hookimpl\ndef regress_toolchain_sources(): return [Farm()]\n"
        "@hookimpl\ndef regress_reporters():\n"
        " return [Reporter('version', lambda report: report.data['toolchains'][0]['version'])]"
    )
    assert (
        regress("toolchain", "add", "farm@7", "--format", "version", env=plugin(source)).out.strip() == llvm(22).version
    )
