"""How small `regress reduce` makes three real bugs, and how long it takes.

python benchmarks/reduce_bugs.py [FOLDER]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
LARGE_MFMA = f"""
arch = "gfx950"
kernels.fused.source = {json.dumps(str(ROOT / "benchmarks/reduce_mfma.hip"))}
cases = [{{ name = "fused", kernel = "fused", check.rules = ["matrix-under-narrowed-exec"] }}]
"""


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "mfma.toml").write_text(LARGE_MFMA)
    bugs = {
        "mfma": [folder / "mfma.toml", "--toolchain", "llvm@22", "--baseline", "llvm@23"],
        "lds-drain": [ROOT / "suites/lds-drain.toml", "-k", "pipeline and drain=0", "--toolchain", "llvm@22"],
        "loop-carried-fence": [ROOT / "suites/loop-carried-fence.toml", "-k", "drain=0", "--toolchain", "llvm@23"],
    }
    for name, arguments in bugs.items():
        started, cpu = time.monotonic(), cpu_seconds()
        command = [
            sys.executable,
            "-m",
            "regress",
            "reduce",
            *arguments,
            "--out",
            folder / name,
            "--seed",
            "1",
            "--json",
        ]
        found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        rates = [
            f"{row['toolchain']} {row['with_fault']}/{row['runs']}"
            for row in found["measurements"]
            if row["kernel"] == "reduced"
        ]
        print(
            f"{name}: {found['original_instructions']} to {found['instructions']} IR instructions, "
            f"{found['candidates']} candidates, {time.monotonic() - started:.0f} s, "
            f"{cpu_seconds() - cpu:.0f} s of CPU; "
            f"{', '.join(rates)}; pass {found['pass']}; {'a' if 'test.ll' in found['files'] else 'no'} lit test",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
