import subprocess

import pytest

from regress import api
from regress.resources import shipped


@pytest.fixture
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("REGRESS_DB", raising=False)
    (tmp_path / "s.toml").write_text('[[cases]]\nname = "c"\ncommand = "exit {{ n }}"\nparams.n = [0, 1]')
    return tmp_path / "s.toml"


def test_load_run_and_query(suite, capfd):
    assert [(case.id, case.params) for case in api.load(suite, "n=1")] == [("s::c[n=1]", {"n": 1})]
    answer = api.run([suite], repeat=4, jobs=2, db="mine.db")
    assert (answer.exit_code, [row["hits"] for row in answer.data["results"]]) == (1, [0, 4])
    assert "| s::c[n=1] |" in answer.render("markdown")
    [row] = api.query("n=1", db="mine.db").data["results"]
    assert (row["runs"], row["verdict"]) == (4, "fail")
    assert capfd.readouterr() == ("", "")


def test_gate_on_real_compilers(suite):
    answer = api.gate(shipped("suites") / "mfma-convergence.toml", baseline="llvm@23", candidate="llvm@22")
    assert (answer.exit_code, answer.data["decision"]) == (1, "reject")


def test_bisect(suite, monkeypatch, tmp_path):
    monkeypatch.setenv("REGRESS_CACHE", str(tmp_path / "cache"))
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", "-C", "repo"]
    subprocess.run(["git", "init", "-q", "repo"], check=True)
    for number in range(6):
        (tmp_path / "repo/n").write_text(str(number))
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", str(number)], check=True)
    answer = api.bisect("repo", good="HEAD~5", bad="HEAD", command="test $(cat n) -lt 4", seed=1)
    assert answer.data["culprits"] == subprocess.check_output([*git, "rev-parse", "HEAD~1"], text=True).split()


def test_bad_arguments_are_refused(suite):
    with pytest.raises(api.InputError, match=r"such as 0\.1 for 10%"):
        api.run(suite, rule_out=10)
    with pytest.raises(api.InputError, match="seconds above 0"):
        api.run(suite, timeout=-1)
    with pytest.raises(TypeError, match="did you mean 'jobs'"):
        api.run(suite, job=2)
    with pytest.raises(api.InputError, match="no such suite"):
        api.load("missing.toml")


def test_a_budget_of_none_is_no_budget(suite):
    assert api.run(suite, select="n=0", budget=None, max_runs=30).data["results"][0]["runs"] == 20


def test_a_flag_cannot_change_the_target_unseen(suite, llvm):
    suite.with_name("k.ll").write_text("define amdgpu_kernel void @k() {\n  ret void\n}")
    kernel = '[kernels.k]\nsource = "k.ll"\nflags = ["-mcpu=gfx950"]\n'
    suite.write_text(kernel + '[[cases]]\nname = "c"\nkernel = "k"\ncheck = {}')
    with pytest.raises(api.InputError, match="built for gfx950, not gfx1250"):
        api.run("s.toml", toolchains=[llvm(22).name])
