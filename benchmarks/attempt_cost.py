"""What each further attempt of `regress repeat -- true` costs, beside a bare spawn loop, ctest, lit and pytest-repeat.

Each tool runs FEW and MANY attempts; the difference leaves start-up out. The tools take turns in each round, and the
median round is reported.

python -m benchmarks.attempt_cost [ROUNDS]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FEW, MANY = 200, 4200
TARGET = 1.5
TRUE = shutil.which("true")
BIN = Path(sys.executable).parent
LOOP = f"""
import os, sys
count, workers = map(int, sys.argv[1:])
env = dict(os.environ)
for _ in range(workers):
    if os.fork() == 0:
        for _ in range(count // workers):
            os.waitpid(os.posix_spawn({TRUE!r}, ["true"], env), 0)
        os._exit(0)
for _ in range(workers):
    os.wait()
"""


def spawn_loop(folder, count, workers):
    return [sys.executable, "-c", LOOP, count, workers]


def regress(folder, count, workers):
    return [BIN / "regress", "repeat", "-n", count, "-j", workers, "--db", "h.db", "--", "true"]


def ctest(folder, count, workers):
    (folder / "CTestTestfile.cmake").write_text("".join(f"add_test(t{n} {TRUE})\n" for n in range(workers)))
    return [BIN / "ctest", "-j", workers, "--repeat", f"until-fail:{count // workers}"]


def lit(folder, count, workers):
    config = "import lit.formats\nconfig.name = 't'\nconfig.suffixes = ['.t']\n"
    (folder / "lit.cfg").write_text(config + "config.test_format = lit.formats.ShTest()")
    for number in range(count):
        (folder / f"{number}.t").write_text(f"RUN: {TRUE}\n")
    return [BIN / "lit", "-j", workers, "."]


def pytest_repeat(folder, count, workers):
    (folder / "test_t.py").write_text(f"import subprocess\ndef test():\n    subprocess.run([{TRUE!r}], check=True)")
    return [BIN / "pytest", "-q", "--count", count, *(["-n", workers] if workers > 1 else [])]


def seconds(tool, count, workers):
    with tempfile.TemporaryDirectory() as folder:
        argv = [str(word) for word in tool(Path(folder), count, workers)]
        started = time.perf_counter()
        subprocess.run(argv, cwd=folder, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return time.perf_counter() - started


def main(rounds, tools=(spawn_loop, regress, ctest, lit, pytest_repeat)):
    print(f"ms for each further attempt, on {len(os.sched_getaffinity(0))} cores (times the spawn loop's)")
    for workers in (1, 2):
        costs = {tool: [] for tool in tools}
        for _ in range(rounds):
            for tool in tools:
                costs[tool].append((seconds(tool, MANY, workers) - seconds(tool, FEW, workers)) / (MANY - FEW))
        medians = {tool: statistics.median(each) for tool, each in costs.items()}
        cells = [
            f"{tool.__name__} {1000 * cost:.2f} ({cost / medians[spawn_loop]:.2f})" for tool, cost in medians.items()
        ]
        print(f"{workers} worker(s): " + "  ".join(cells))
    print(f"Target: regress at most {TARGET} times the spawn loop, and below the other three.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
