"""`pytest --regress-simulate`, in one process with regress, PyTorch and Triton."""

import os
import re
import subprocess
import sys
import sysconfig

import pytest


@pytest.fixture
def run_pytest(project, packages):
    def run(*args, seed=0):
        path = os.pathsep.join([sysconfig.get_path("platlib"), str(packages)])
        env = os.environ | {"PYTHONPATH": path, "REGRESS_DB": "history.db", "REGRESS_SEED": str(seed)}
        command = [sys.executable, "-m", "pytest", "--regress-simulate", "-v", *map(str, args)]
        return subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, timeout=300)

    return run


def test_each_fault_is_charged_to_its_test_in_an_xdist_worker(run_pytest, project):
    (project / "conftest.py").write_text("import torch\nassert torch.cuda.is_available()\n")
    run = run_pytest("faults.py", "test_ring.py", "--regress-races", "-n", 1)
    assert {test: word for word, test in re.findall(r"\] (\w+) \w+\.py::(\S+)", run.stdout)} == {
        "test_overrun": "FAILED",
        "test_overrun_that_is_caught": "FAILED",
        "test_sound": "PASSED",
        "test_unknown_instruction": "ERROR",
        "test_graph": "ERROR",
        "test_operator_that_the_cpu_lacks": "ERROR",
        "test_sum[right]": "PASSED",
        "test_sum[loose]": "FAILED",
    }, run.stdout + run.stderr
    assert run.returncode == 1
    for cause in "of out, which has 192", "s_sendmsg_rtn_b32", "torch.cuda.CUDAGraph", "cumsum", "tensor_load_to_lds":
        assert cause in run.stdout


def repeated(run_pytest, regress, *args):
    run = run_pytest("--regress-repeat", 40, *args)
    assert run.returncode == 1, run.stdout + run.stderr
    return {row["case"].rpartition("::")[2]: row for row in regress("history", "--json").json["results"]}


def test_a_loose_wait_is_flaky(run_pytest, regress):
    rows = repeated(run_pytest, regress, "test_ring.py")
    assert (rows["test_sum[right]"]["hits"], rows["test_sum[right]"]["runs"]) == (0, 40)
    assert 0 < rows["test_sum[loose]"]["hits"] < 40
    assert all(row["simulated"] for row in rows.values())


def test_a_loose_wait_always_hits_if_races_count(run_pytest, regress):
    rows = repeated(run_pytest, regress, "test_ring.py", "faults.py::test_graph", "--regress-races")
    counts = {test: (row["hits"], row["runs"]) for test, row in rows.items()}
    assert counts == {"test_sum[right]": (0, 40), "test_sum[loose]": (40, 40), "test_graph": (0, 0)}


def test_a_fault_outside_any_test_fails_the_session(run_pytest, project):
    (project / "test_import.py").write_text(
        "import faults\nfaults.test_overrun_that_is_caught()\ntest_sound = faults.test_sound\n"
    )
    run = run_pytest("test_import.py")
    assert (run.returncode, " 1 passed" in run.stdout) == (1, True)
    assert "outside any test: in fill: write outside every buffer" in run.stdout
