"""A reproducer that floods its output, with one failure line in the middle: is it seen, and in how much memory?

python benchmarks/large_output.py [--gigabytes 5]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_MEGABYTES = 200
FLOODS = {
    "lines of text": "yes 'Kernel launch 17: block (4, 0, 0) wrote out[4194400] = 0.0126953125 after 351 cycles'",
    "no newlines": "cat /dev/zero",
    "invalid UTF-8": r"""yes "$(printf 'out = \377\376\303(\240 0.0126953125 and some more bytes \200')" """,
}


def resident_megabytes(pid: int) -> float:
    """Of the process and all below it."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0.0
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6 + sum(resident_megabytes(int(child)) for child in children)


def measure(flood: str, gigabytes: float) -> tuple[str, float, float]:
    half = f"{flood} | head -c {int(gigabytes * 1e9 / 2)}"
    # It also reads its input, ignores SIGTERM and leaves a child behind.
    line = f"trap '' TERM; cat; sleep 3600 & {half}; printf 'Error: Incorrect results!'; {half}"
    with tempfile.TemporaryDirectory() as folder:
        command = ["repeat", "-n", "1", "--timeout", "3000", "--json", "--db", f"{folder}/db", "--", "sh", "-c", line]
        started, peak = time.monotonic(), 0.0
        with open(f"{folder}/report", "w+") as report:
            regress = subprocess.Popen(
                [sys.executable, "-m", "regress", *command], stdout=report, stderr=subprocess.DEVNULL
            )
            while regress.poll() is None:
                peak = max(peak, resident_megabytes(regress.pid))
                time.sleep(0.05)
            report.seek(0)
            (row,) = json.load(report)["results"]
    return row["examples"][0]["signature"] if row["examples"] else "missed", peak, time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=5)
    gigabytes = parser.parse_args().gigabytes
    print(
        f"{gigabytes:g} GB each; memory of regress, its worker and the reproducer; target under {TARGET_MEGABYTES} MB"
    )
    for name, flood in FLOODS.items():
        seen, peak, seconds = measure(flood, gigabytes)
        print(f"{name:15} {peak:5.0f} MB  {seconds:6.1f} s  {gigabytes * 1000 / seconds:5.0f} MB/s  {seen}", flush=True)


if __name__ == "__main__":
    main()
