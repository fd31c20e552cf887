"""regress as users get it: built, installed elsewhere, and run away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

from tests.conftest import ROOT

SOURCES = ("regress", "native", "suites", "kernels", "dashboards", "examples")
SOURCES += ("pyproject.toml", "CMakeLists.txt", "README.md", "LICENSE", ".gitignore")
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def wheel_from(url, folder):
    """pip installs a git URL by building this wheel, so one build of the C++ tests both ways to install."""
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, url], check=True)
    return next(folder.glob("*.whl"))


def git_url(source):
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *words], cwd=source, check=True
        )
    return f"git+{source.as_uri()}"


def test_init_and_run_work_from_an_install(tmp_path, llvm, monkeypatch):
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "None")  # This tests the packaging, and optimising doubles the time.
    source, home, work = (tmp_path / name for name in ("source", "venv", "my prójects"))
    work.mkdir()
    source.mkdir()
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    venv.create(home)
    # The dependencies are this environment's; a plain path brings them without its link to the checkout.
    [site] = home.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run(
        [
            *PIP,
            "--python",
            home / "bin/python",
            "install",
            "--ignore-installed",
            "--no-compile",
            *OFFLINE,
            wheel_from(git_url(source), tmp_path / "dist"),
        ],
        check=True,
    )
    shutil.rmtree(source)

    def regress(*words):
        env = {name: value for name, value in os.environ.items() if name not in ("REGRESS_DB", "PYTHONPATH")}
        done = subprocess.run([home / "bin/regress", *words], cwd=work, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "regress run suites/example.toml" in regress("init")
    assert "flaky (xfail)" in regress("run", "suites/example.toml", "--toolchain", llvm(22).compiler, "--seed", "1")
    assert "0/20" in regress("run", "repro.hip", "--flags=-DDRAIN", "--races", "--toolchain", llvm(22).compiler)
    regress("dashboard", "--out", "site")
    assert (work / "site/index.html").exists()
    assert (site / "regress/py.typed").exists()


def test_init_overwrites_nothing(regress, tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/lds_pipeline.py").write_text("mine")
    done = regress("init")
    assert (done.code, (tmp_path / "kernels/lds_pipeline.py").read_text()) == (2, "mine")
    assert not (tmp_path / "suites").exists()


def test_doctor_says_how_to_get_a_missing_compiler(regress, tmp_path):
    done = regress("doctor", env={"PATH": str(tmp_path), "REGRESS_CACHE": str(tmp_path), "ROCM_PATH": ""})
    assert done.code == 0
    assert "regress toolchain add llvm@22" in done.out


def test_the_shell_completes_commands_and_options(regress):
    def completions(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        return regress(env={"_REGRESS_COMPLETE": "bash_complete", **words}).out.split()

    assert completions("regress rep") == ["plain,repeat", "plain,replay"]
    assert completions("regress gate --base") == ["plain,--baseline"]


def test_help_loads_nothing_heavy():
    listing = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "regress", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in listing.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "sqlalchemy", "rich", "pluggy", "msgspec", "jinja2"}
