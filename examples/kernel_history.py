"""Makes a git history of the LDS pipeline kernel in which one commit drops the drain, to try `regress bisect` on.

python examples/kernel_history.py /tmp/kernel-history
regress bisect git --repo /tmp/kernel-history --good v1 --bad main --suite /tmp/kernel-history/pipeline.toml
"""

import argparse
import random
import subprocess
from pathlib import Path

KERNELS = Path(__file__).parent.parent / "kernels"
DRAIN = "#if DRAIN\n  wait_for_lds(0);\n#endif\n"
CULPRIT = "Leave the wait for LDS reads to the compiler"
SUITE = """\
[kernels.pipeline]
source = "pipeline.hip"

[[cases]]
name = "sums"
kernel = "pipeline"
grid = [2]
block = [128]
args = [
  { name = "tiles_in", dtype = "int32", shape = [8192], init = "random" },
  { name = "sums", dtype = "float32", shape = [1024], output = true },
  { name = "count", dtype = "int32", value = 8 },
]
reference = "reference.py:expected"
"""


def make_history(folder: Path, commits: int, culprit: int) -> None:
    """Commit 0 is tagged v1, and commit `commits` is main."""
    kernel = (KERNELS / "lds_pipeline.hip").read_text()
    if DRAIN not in kernel:
        raise SystemExit("the kernel no longer has the drain that this script removes")
    fixed = {"pipeline.toml": SUITE, "reference.py": (KERNELS / "lds_pipeline.py").read_text()}
    stream = []
    for number in range(commits + 1):
        source = kernel.replace(DRAIN, "  wait_for_lds(0);\n" if number < culprit else "")
        files = fixed | {"pipeline.hip": f"{source}\nconstexpr int REVISION = {number};\n"}
        subject = CULPRIT if number == culprit else f"Move on to revision {number}"
        stream += ["commit refs/heads/main", f"committer Example <> {1_750_000_000 + 3600 * number} +0000"]
        stream += [_data(subject), *(f"M 644 inline {name}\n{_data(text)}" for name, text in files.items())]
        stream += ["reset refs/tags/v1", "from refs/heads/main"] if number == 0 else []
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input="\n".join(stream).encode(), check=True)
    subprocess.run(["git", "checkout", "--quiet", "main"], cwd=folder, check=True)


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    parser.add_argument("--commits", type=int, default=64)
    parser.add_argument("--culprit", type=int, help="which commit drops the drain; by default a random one")
    arguments = parser.parse_args()
    if arguments.folder.exists() and any(arguments.folder.iterdir()):
        parser.error(f"{arguments.folder} is not empty")
    make_history(arguments.folder, arguments.commits, arguments.culprit or random.randint(1, arguments.commits))
    print(f"{arguments.folder}: {arguments.commits} commits after v1, of which one drops the drain")
