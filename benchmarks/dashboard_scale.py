"""How the dashboard's build grows with the database, and how soon its overview can be used.

    python benchmarks/dashboard_scale.py [--cases 2000] [--keep FOLDER]

The attempts are made up, from a seed, and stored through the same writer as a real run's.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from regress.db import writing
from regress.db.database import Database
from regress.model import Attempt, Case, Device, Job, Kernel, Launch, Outcome, Request, Result, Toolchain, digest_of

TOOLCHAINS = 25
ATTEMPTS_A_JOB = 20
DAY = 86_400
DEVICES = [Device("made-up-host", str(number), "made-up-gpu") for number in range(4)]
MISMATCH = {"buffer": "c", "wrong": 8, "size": 4096, "unwritten": 0, "largest_error": "3"}
ELEMENTS = [{"index": [row, 3], "actual": "1.0", "expected": "4.0"} for row in range(8)]


def case_numbered(number: int) -> Case:
    suite, name, size = f"suite{number // 100}", f"kernel{number // 10}", 16 << number % 10
    body = Launch(Kernel("kernel.hip"), (1, 1, 1), (64, 1, 1), ())
    return Case(f"{suite}::{name}[size={size}]", body, suite, name, {"size": size}, f"/suites/{suite}.toml")


def true_rate(number: int, toolchain: int) -> float:
    """One case in ten is flaky throughout, and one in twenty breaks at some toolchain."""
    if number % 20 == 1:
        return 0.6 * (toolchain > number // 20 % (TOOLCHAINS - 1))
    return (0.03, 0.1, 0.4)[number % 3] if number % 10 == 0 else 0.0


def result_of(number: int, hit: bool, draw: random.Random) -> Result:
    metrics = {"kernel_us": draw.gauss(40, 1)} if number % 4 == 0 else {}
    if not hit:
        return Result(Outcome.PASS, metrics=metrics)
    signature, log = f"fail: wrong values in c{number % 40}", "a line of a log\n" * 60
    evidence = {"mismatches": [MISMATCH | {"elements": ELEMENTS}]}
    return Result(Outcome.FAIL, "", "c: 8 elements differ", signature, None, metrics, log, evidence)


def fill(path: Path, case_count: int) -> None:
    draw, cases = random.Random(1), [case_numbered(number) for number in range(case_count)]
    with Database(path, create=True) as database:
        for index in range(TOOLCHAINS):
            toolchain = Toolchain(f"nightly-{index + 1:02}", digest_of(index), "23.0.0")
            started = time.time() - (TOOLCHAINS - index) * DAY
            blobs = {"artifact": digest_of(index)}
            jobs = [Job(Request(case, toolchain, "made-up", blobs), toolchain.name) for case in cases]
            with database.writing() as connection:
                run = writing.add_run(connection, "run", index, {}, started=started, status="finished")
                writer = writing.RunWriter(run)
                writer.add_jobs(connection, jobs)
                for step in range(ATTEMPTS_A_JOB):  # A job's attempts lie far apart, as a real run leaves them.
                    hits = (draw.random() < true_rate(number, index) for number in range(case_count))
                    results = (result_of(number, hit, draw) for number, hit in enumerate(hits))
                    attempts = [
                        Attempt(job.key, step, draw.getrandbits(31), DEVICES[step % 4], started + step, 0.1, (result,))
                        for job, result in zip(jobs, results, strict=True)
                    ]
                    writer.add_attempts(connection, attempts)


def build(database: Path, site: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes, start-up included."""
    started = time.monotonic()
    command = [sys.executable, "-m", "regress", "dashboard", "--db", str(database), "--out", str(site)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("the build failed")
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def seconds_until_usable(index: Path) -> float:
    """From asking for the page until the matrix is drawn and has answered a search. The median of three."""
    from playwright.sync_api import sync_playwright

    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(3):
            page = browser.new_page()
            started = time.monotonic()
            page.goto(index.as_uri())
            page.fill("[name=q]", "kernel7[")
            page.get_by_role("status").get_by_text("10 cases", exact=True).wait_for()
            times.append(time.monotonic() - started)
            page.close()
    return statistics.median(times)


def measure(folder: Path, cases: int) -> tuple[float, float]:
    database, site = folder / f"{cases}.db", folder / f"site-{cases}"
    if not database.exists():
        fill(database, cases)
    shutil.rmtree(site, ignore_errors=True)
    wall, cpu, megabytes = build(database, site)
    size = sum(path.stat().st_size for path in site.rglob("*")) / 1e6
    print(f"{cases * TOOLCHAINS * ATTEMPTS_A_JOB:,} attempts ({cases:,} cases on {TOOLCHAINS} toolchains)")
    print(f"  built in {wall:.1f} s ({cpu:.1f} s of CPU); the target is under 15 s")
    print(f"  peak memory {megabytes:.0f} MB; the target is under 500 MB. The site takes {size:.0f} MB")
    print(f"  overview usable in {seconds_until_usable(site / 'index.html'):.2f} s; the target is within 2 s")
    return cpu, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000, help="at least 800")
    parser.add_argument("--keep", type=Path, help="keep the databases and the sites here, and use them again")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).absolute()
        small, large = (measure(folder, cases) for cases in (arguments.cases // 10, arguments.cases))
    cpu, memory = (after / before for before, after in zip(small, large, strict=True))
    print(f"Ten times the attempts: {cpu:.1f} times the CPU, {memory:.1f} times the memory; the target is at most 10")


if __name__ == "__main__":
    main()
