"""Adds this release's database to `released/`. Run it once for each release, and never change the files afterwards.

    python -m tests.db.write_released

The compiler must be Debian's clang-22, so that the database names nobody's home folder.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[2]
TABLES = ("runs", "notes", "toolchains", "cases", "devices", "jobs", "attempts")
FLAKY = "echo 'rate: 12.5 TFlops'; test $((REGRESS_SEED % 2)) = 0"
FILES = {
    "sitecustomize.py": "import socket\nsocket.gethostname = lambda: 'host'\n",
    "regress.toml": '[toolchains.slow]\npath = "/usr/bin/clang-22"\nflags = ["-O1"]\nenv = { MODE = "slow" }\n'
    '[[xfail]]\ncase = "flaky"\nticket = "BUG-1"\nuntil = 2027-01-01\ntolerance = "30%"\n',
    "results.xml": '<testsuite name="s"><testcase classname="s" name="a"/>'
    '<testcase classname="s" name="b"><failure message="3 != 4"/></testcase></testsuite>',
    "commands.toml": f"""
        [[cases]]
        name = "flaky"
        params = {{ size = [1, 2] }}
        command = "{FLAKY}"
        metrics = {{ tflops = '([\\d.]+) TFlops' }}
        [[cases]]
        name = "crashes"
        command = "kill -SEGV $$"
        [[cases]]
        name = "skips"
        command = "echo no fp4"
        skip_on = ["no fp4"]""",
}
COMMANDS = [
    ["run", "suites/lds-drain.toml", "--toolchain", "llvm@22", "-n", "6", "--seed", "1"],
    ["run", "commands.toml", "-n", "4", "--seed", "1"],
    ["repeat", "-n", "5", "--seed", "1", "--", "sh", "-c", FLAKY],
    ["compare", "--baseline", "true", "--candidate", "false", "--seed", "1"],
    ["gate", "suites/lds-drain.toml", "-k", "static", "--baseline", "llvm@22", "--candidate", "slow", "--seed", "1"],
    ["amplify", "commands.toml", "-k", "flaky", "--max-runs", "6", "--seed", "1"],
    ["bisect", "git", "--repo", "repo", "--good", "HEAD~5", "--bad", "HEAD", "--", "test", "!", "-e", "3"],
    ["import", "results.xml", "--toolchain", "nightly", "--only-new", "--commit", "0123456789abcdef"],
    ["run", "repro.hip", "--toolchain", "llvm@22", "-n", "3", "--races", "--seed", "1"],
    ["repeat", "-n", "2", "--test", "A.b", "--", "printf", "[ RUN      ] A.b\\n[       OK ] A.b (0 ms)\\n"],
]


def furnish(folder):
    for name in ("suites", "kernels"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "examples/repro.hip", folder)
    for name, text in FILES.items():
        (folder / name).write_text(text)
    git = ["git", "-C", folder / "repo", "-c", "user.name=regress", "-c", "user.email=regress@example.invalid"]
    (folder / "repo").mkdir()
    subprocess.run([*git, "init", "--quiet"], check=True)
    for number in range(6):
        (folder / "repo" / str(number)).touch()
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "--quiet", "-m", f"Add {number}"], check=True)


def answer(folder, words):
    env = os.environ | {"PYTHONPATH": str(folder), "REGRESS_CACHE": str(folder / "cache"), "REGRESS_DB": "history.db"}
    options = 2 if words[0] == "bisect" else 1
    line = [sys.executable, "-m", "regress", *words[:options], "--json", *words[options:]]
    data = json.loads(subprocess.run(line, cwd=folder, env=env, stdout=subprocess.PIPE).stdout)
    assert "error" not in data, data
    return data


def main():
    target = Path(__file__).parent / "released" / f"{version('gpu-regress')}.db"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        furnish(folder)
        answers = {words[0]: answer(folder, words) for words in COMMANDS}
        keys = ("case", "test", "toolchain", "runner", "runs", "hits")
        history = [{key: row.get(key) for key in keys} for row in answer(folder, ["history"])["results"]]
        with closing(sqlite3.connect(folder / "history.db")) as database:
            rows = {table: database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in TABLES}
        with open(target, "xb") as file:
            file.write((folder / "history.db").read_bytes())
    facts = {"rows": rows, "culprit": answers["bisect"]["culprits"][0], "history": history}
    target.with_suffix(".json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    main()
