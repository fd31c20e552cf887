"""How fast the simulator is: beside the interpreter of version 0.1, beside the host, and on a GEMM of real size.

    python -m benchmarks.sim_speed [--no-gemm]

It needs this repository's history, for the interpreter, and an x86-64 host. Times are CPU time.
"""

import argparse
import ctypes
import os
import resource
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from statistics import geometric_mean

import ml_dtypes
import numpy as np

from regress.runners.sim.attempt import launch
from regress.sim.library import vector_width
from regress.sim.program import Dispatch, Memory
from regress.suite.judging import judge
from tests.sim import everyday, harness

INTERPRETER = "8a1cbb8"
SCALE = 8
ROUNDS = 4  # The two simulators take turns, so that a change in the machine's load slows both.
HERE = Path(__file__).parent


class Timer:
    """A process that times whole attempts with the simulator of one checkout."""

    def __init__(self, checkout):
        self._process = subprocess.Popen(
            [sys.executable, "-P", HERE / "sim_attempts.py"],
            env=os.environ | {"PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def seconds(self, name, seeds):
        print(name, SCALE, seeds, file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())

    def close(self):
        self._process.communicate()


def cpu_seconds(function, times):
    started = time.thread_time()
    for number in range(times):
        function(number)
    return (time.thread_time() - started) / times


def host_library(folder):
    (folder / "hip").mkdir()
    (folder / "hip/hip_runtime.h").touch()
    flags = ["-std=c++20", "-O3", "-march=native", "-w", "-shared", "-fPIC", f"-I{folder}"]
    command = [
        "clang++-22",
        *flags,
        f'-DKERNELS="{everyday.SOURCE}"',
        HERE / "sim_on_host.cpp",
        "-o",
        folder / "host.so",
    ]
    subprocess.run(command, check=True)
    return ctypes.CDLL(folder / "host.so")


def host_seconds(library, name):
    """Of the launch alone. Its outputs are checked once."""
    work = everyday.launch(name, scale=SCALE)[1]
    buffers = [np.frombuffer(each.initial, np.uint8).copy() for each in work.buffers]
    scalars = [
        each for each in everyday.KERNELS[name](np.random.default_rng(0), SCALE)[0] if isinstance(each, np.generic)
    ]
    arguments = (ctypes.c_uint64 * 6)(*(each.ctypes.data for each in buffers), *map(int, scalars))
    call = library[name], (ctypes.c_uint * 3)(*work.grid), (ctypes.c_uint * 3)(*work.block), arguments
    library.launch(*call)
    outputs = {each.name: data.tobytes() for each, data in zip(work.buffers, buffers, strict=True)}
    assert judge(work, outputs).outcome == "pass"
    return cpu_seconds(lambda _: library.launch(*call), 200)


def race_detection_cost(name):
    program, work = everyday.launch(name, scale=SCALE)
    times = {True: 0, False: 0}
    for on in (True, False) * ROUNDS:
        times[on] += cpu_seconds(lambda seed, on=on: launch(program, work, seed, detect_races=on), 50)
    return times[True] / times[False]


def unpack_interpreter(folder):
    archive = subprocess.check_output(["git", "archive", INTERPRETER], cwd=harness.ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    # Its own entry points must hide those of the installed version.
    plugins = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"]["regress"]
    metadata = folder / "gpu_regress-0.1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: gpu-regress\nVersion: 0.1.0\n")
    (metadata / "entry_points.txt").write_text(f"[regress]\nbuiltin = {plugins['builtin']}\n")


def compare_everyday_kernels(folder):
    unpack_interpreter(folder)
    old, new, host = Timer(folder), Timer(harness.ROOT), host_library(folder)
    print(f"{'':10} {'attempt':>10} {'interpreter':>12} {'faster by':>10} {'host faster by':>15} {'races cost':>11}")
    rows = []
    for name in everyday.KERNELS:
        before, after = np.mean([(old.seconds(name, 8), new.seconds(name, 200)) for _ in range(ROUNDS)], axis=0)
        rows.append((before / after, after / host_seconds(host, name), race_detection_cost(name)))
        print(f"{name:10} {after * 1e3:7.2f} ms {before * 1e3:9.1f} ms", "{:10.0f} {:15.1f} {:11.2f}".format(*rows[-1]))
    means = map(geometric_mean, zip(*rows, strict=True))
    print(f"{'geometric mean':34}", "{:10.0f} {:15.1f} {:11.2f}".format(*means))
    print("targets: faster by 50 or more and none below 25; races cost 3 times at most")
    old.close()
    new.close()


def run_large_gemm(size=5120, depth=4096):
    """One launch of `mx-gemm` in fp8 with race detection, and one without. A sample of its rows is checked."""
    program = harness.build(harness.ROOT / "kernels/mx_gemm.hip", "-O3", "-DDRAIN=1", "-DTYPE=fp8")
    rng = np.random.default_rng(0)
    codes = np.float32([-2, -1, -0.5, 0, 0.5, 1, 1.5, 2]).astype(ml_dtypes.float8_e4m3fn)  # Their sums are exact.
    a, b = (codes[rng.integers(0, 8, (size, depth), np.uint8)] for _ in range(2))
    a_scales, b_scales = rng.integers(126, 129, (2, size, depth // 32), np.uint8)
    product = np.zeros((size, size), np.float32)
    memory = [Memory("a buffer", (4 + n) << 40, data) for n, data in enumerate((a, b, a_scales, b_scales, product))]
    kernarg = np.uint64([each.address for each in memory]).tobytes() + np.int32(depth).tobytes()
    dispatch = Dispatch("mx_gemm", kernarg, (size // 32, size // 32, 1), (128, 1, 1))
    for detect_races in (True, False):
        started = time.thread_time()
        run = program.run(dispatch, memory, seed=0, detect_races=detect_races)
        seconds, peak = time.thread_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        assert (run.message, run.races) == ("", [])
        print(
            f"mx-gemm, {size} x {size} x {depth}, {'with' if detect_races else 'without'} race detection: "
            f"{seconds:.1f} s for {run.instructions:,} instructions, peak {peak:.0f} MB (targets: 30 s, 1,000 MB)"
        )

    def sample(values, scales):
        return values[::37].astype(np.float32) * np.exp2(scales[::37] - np.float32(127)).repeat(32, axis=1)

    assert (product[::37, ::37] == sample(a, a_scales) @ sample(b, b_scales).T).all()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--no-gemm", action="store_true", help="leave out the large GEMM")
    options = parser.parse_args()
    print(f"vector width: {vector_width()}")
    with tempfile.TemporaryDirectory() as folder:
        compare_everyday_kernels(Path(folder))
    if not options.no_gemm:
        run_large_gemm()


if __name__ == "__main__":
    main()
