"""How long the user waits: start-up, the pytest plugin's share of pytest's, large suites, and the shipped race.

The commands take turns, so that a slow spell of the machine falls on all alike.

python -m benchmarks.latency
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from regress.resources import shipped

BIN = Path(sys.executable).parent
CASES = 10_000
ROUNDS = 9
LAUNCH = """[[cases]]
name = "{name}"
kernel = "k"
params = {params}
grid = ["{{{{ a + 1 }}}}"]
block = [64]
args = [
  {{ name = "x", dtype = "float32", shape = ["{{{{ 64 * (a + 1) }}}}"], init = "random" }},
  {{ name = "y", dtype = "float32", shape = [64], output = true }},
]
"""


def seconds(argv, folder):
    started = time.perf_counter()
    subprocess.run(argv, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def write_suites(folder):
    (folder / "k.hip").touch()
    kernel = '[kernels.k]\nsource = "k.hip"\nflags = ["-DB={{ b }}"]\n'
    hundred = list(range(100))
    (folder / "matrix.toml").write_text(kernel + LAUNCH.format(name="c", params=f"{{ a = {hundred}, b = {hundred} }}"))
    commands = (f'[[cases]]\nname = "c{number}"\ncommand = "./test --shard {number}"\n' for number in range(CASES))
    (folder / "commands.toml").write_text("".join(commands))
    launches = (LAUNCH.format(name=f"c{number}", params="{ a = 1, b = 2 }") for number in range(CASES))
    (folder / "launches.toml").write_text(kernel + "".join(launches))


def main(folder):
    write_suites(folder)
    (folder / "test_nothing.py").write_text("def test(): pass")
    load = f"import sys; from regress import api; assert len(api.load(sys.argv[1])) == {CASES}"
    race = [BIN / "regress", "run", shipped("suites") / "lds-drain.toml", "-k", "pipeline", "--toolchain", "llvm@22"]
    commands = (
        ("python, doing nothing", [sys.executable, "-c", "pass"], ""),
        ("python, importing click", [sys.executable, "-c", "import click"], ""),
        ("regress --help", [BIN / "regress", "--help"], "0.15 s"),
        ("pytest, without the plugin", [BIN / "pytest", "-p", "no:regress"], ""),
        ("pytest, with the plugin idle", [BIN / "pytest"], "the same"),
        ("10,000 launches from params", [sys.executable, "-c", load, "matrix.toml"], "3 s"),
        ("10,000 commands written out", [sys.executable, "-c", load, "commands.toml"], "3 s"),
        ("10,000 launches written out", [sys.executable, "-c", load, "launches.toml"], "3 s"),
        ("40 attempts of lds-drain, cached", race, "5 s"),
    )
    rounds = [[seconds(argv, folder) for _, argv, _ in commands] for _ in range(ROUNDS + 1)]
    for (name, _, target), (_warming, *spans) in zip(commands, zip(*rounds, strict=True), strict=True):
        spread = f"({min(spans):.3f} to {max(spans):.3f})"
        print(f"{name:34} {statistics.median(spans):6.3f} s {spread}  {target and f'target: {target}'}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
