"""What a simulation does to a Python that uses neither PyTorch nor Triton. tests/triton has the rest."""

import os
import subprocess
import sys

import pytest

from regress.frameworks.environment import python_variables

STATE = "import sys; print(sys.path, sorted(sys.modules), sep='\\n')"


def run_python(*args, cwd, simulated=True, **variables):
    env = os.environ | variables
    env |= python_variables(env) if simulated else {}
    return subprocess.run([sys.executable, *args], cwd=cwd, env=env, capture_output=True, text=True)


def test_python_starts_with_its_usual_path_and_imports_nothing_heavy(tmp_path):
    plain, simulated = (run_python("-c", STATE, cwd=tmp_path, simulated=each) for each in (False, True))
    (plain_path, plain_modules), (path, modules) = (map(eval, run.stdout.splitlines()) for run in (plain, simulated))
    assert (path, simulated.stderr) == (plain_path, "")
    added = {name.partition(".")[0] for name in set(modules) - set(plain_modules)} - sys.stdlib_module_names
    assert added <= {"regress_simulated_gpu", "sitecustomize"}


def test_the_users_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('started'); mine = True")
    run = run_python("-c", "import sitecustomize; print(sitecustomize.mine)", cwd="/", PYTHONPATH=str(tmp_path))
    assert (run.stdout.split(), run.stderr) == (["started", "True"], "")


def test_a_missing_framework_and_a_folder_of_its_name_import_as_usual(tmp_path):
    (tmp_path / "triton").mkdir()
    run = run_python("-c", "import triton; print('found'); import torch", cwd=tmp_path)
    assert run.stdout == "found\n"
    assert run.stderr.endswith("ModuleNotFoundError: No module named 'torch'\n")


@pytest.mark.parametrize(
    ("option", "seed", "code", "message"),
    [
        ("--regress-simulate", "1", 1, "no kernel was launched on the simulator, so this is no pass"),
        ("--regress-simulate", "x", 4, "REGRESS_SEED must be a whole number"),
        ("--regress-races", "1", 4, "add --regress-simulate"),
    ],
)
def test_pytest_does_not_pass_if_nothing_was_simulated(tmp_path, option, seed, code, message):
    (tmp_path / "test_nothing.py").write_text("def test_nothing(): pass")
    run = run_python("-m", "pytest", option, cwd=tmp_path, simulated=False, REGRESS_SEED=seed)
    assert run.returncode == code
    assert message in run.stdout + run.stderr
