"""Peak memory of `regress repeat -- true`, from 100,000 attempts to a million. It should be flat.

python -m benchmarks.memory
"""

import os
import sys
import tempfile


def peak_megabytes(attempts):
    """Of the largest process: the coordinator or a worker."""
    with tempfile.TemporaryDirectory() as folder:
        argv = [sys.executable, "-m", "regress", "repeat", "-n", str(attempts), "-j", "2", "--db", f"{folder}/h.db"]
        quiet = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_WRONLY, 0) for descriptor in (1, 2)]
        _, status, usage = os.wait4(
            os.posix_spawn(sys.executable, [*argv, "--", "true"], os.environ, file_actions=quiet), 0
        )
        assert status == 0
        return usage.ru_maxrss / 1024, os.path.getsize(f"{folder}/h.db") / attempts


if __name__ == "__main__":
    for count in (100_000, 1_000_000):
        peak, stored = peak_megabytes(count)
        print(f"{count:9,} attempts: peak {peak:.1f} MB, {stored:.0f} bytes stored for each", flush=True)
