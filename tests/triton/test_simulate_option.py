"""`--simulate`, on tests whose environment has no regress."""

import os
import shutil
import subprocess

import pytest
import tomli_w

pytestmark = pytest.mark.usefixtures("project")

SCRIPT = "import test_ring; test_ring.test_sum(in_flight=2)"


def by_test(run):
    return {row["test"].partition("::")[2]: row for row in run.json["results"] if "test" in row}


def test_the_environment_has_no_regress(python, project):
    script = "import importlib.util; print(importlib.util.find_spec('regress'))"
    assert subprocess.check_output([python, "-c", script], cwd=project, text=True) == "None\n"


def test_sound_pytorch_and_triton_code_passes_with_no_race(regress, python):
    run = regress("simulate", "--races", "--", python, "-m", "pytest", "pytorch_calls.py", "triton_calls.py")
    assert run.code == 0, run.out + run.err
    assert " 38 passed" in run.out


def test_each_fault_is_charged_to_its_test_and_a_loose_wait_always_races(regress, python):
    tests = python, "-m", "pytest", "faults.py", "test_ring.py"
    rows = by_test(regress("repeat", "--simulate", "--races", "--repeat", 1, "--json", "--", *tests))
    assert {test: (row["verdict"], row["hits"]) for test, row in rows.items()} == {
        "test_overrun": ("fail", 1),
        "test_overrun_that_is_caught": ("fail", 1),
        "test_sound": ("pass", 0),
        "test_unknown_instruction": ("error", 0),
        "test_graph": ("error", 0),
        "test_operator_that_the_cpu_lacks": ("error", 0),
        "test_sum[right]": ("pass", 0),
        "test_sum[loose]": ("fail", 1),
    }
    assert all(row["simulated"] for row in rows.values())


def test_two_triton_installs_are_the_sides_of_a_gate_on_a_plain_script(regress, python, packages, project):
    """The candidate lowers `async_wait` one too loosely. One pair shows that, and each costs seconds.

    Triton gives both sides' kernels one key, so they must not share its cache.
    """
    broken = shutil.copytree(packages / "triton", project / "broken/triton", copy_function=os.symlink)
    shutil.copytree(next(packages.glob("triton-*.dist-info")), project / "broken/triton.dist-info")
    lowering = broken / "experimental/gluon/language/amd/cdna5/tdm.py"
    text = lowering.read_text()
    lowering.unlink()
    lowering.write_text(
        text.replace("create_async_tdm_wait(num_outstanding", "create_async_tdm_wait(1 + num_outstanding")
    )
    sides = {"old": {}, "new": {"PYTHONPATH": str(broken.parent)}}
    (project / "regress.toml").write_text(tomli_w.dumps({"toolchains": {name: {"env": sides[name]} for name in sides}}))
    options = "--simulate", "--races", "--baseline", "old", "--candidate", "new", "--max-runs", 1, "--json"
    gate = regress("gate", *options, "--", python, "-c", SCRIPT, env={"TRITON_CACHE_DIR": str(project / "cache")})
    [row] = gate.json["results"]
    assert [(row[side]["hits"], row[side]["runs"]) for side in ("baseline", "candidate")] == [(0, 1), (1, 1)]
