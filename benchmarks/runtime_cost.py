"""What the simulated HIP runtime costs: a small launch, and an attempt of a small program beyond its start-up.

Start-up is the same executable with an argument that makes it return at once, with no redirection of the loader.
Times are of the CPU, with the code already decoded, and the median round is reported.

python -m benchmarks.runtime_cost [ROUNDS]
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from regress.hip_runtime.environment import runtime_library
from regress.toolchains.resolve import resolve_toolchain
from tests.runtime.running import Simulator, build

LAUNCH_TARGET, ATTEMPT_TARGET = 100e-6, 30e-3
LAUNCHES, ATTEMPTS = 5000, 20
PROGRAM = """
#include <vector>
__global__ void scale(const float* in, float* out) { out[threadIdx.x] = 2 * in[threadIdx.x]; }
int main(int, char** arguments) {
  const int launches = atoi(arguments[1]);
  if (!launches) return 0;
  std::vector<float> values(128, 1);
  float *in, *out;
  hipMalloc(&in, 512), hipMalloc(&out, 512);
  hipMemcpy(in, values.data(), 512, hipMemcpyHostToDevice);
  for (int n = 0; n < launches; ++n) scale<<<1, 128>>>(in, out), hipDeviceSynchronize();
  hipMemcpy(values.data(), out, 512, hipMemcpyDeviceToHost);
  return values != std::vector<float>(128, 2);
}
"""


def seconds(program, launches, environments):
    """For each run."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for env in environments:
        subprocess.run([program, str(launches)], env=env, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / len(environments)


def main(rounds=5):
    toolchain = resolve_toolchain("llvm@22")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "small.hip").write_text(PROGRAM)
        program, simulator = build(folder / "small.hip", toolchain, folder), Simulator(toolchain.objdump, folder)
        (folder / "libamdhip64.so.7").symlink_to(runtime_library())
        plain = os.environ | {"LD_LIBRARY_PATH": f"{folder}:{runtime_library().parent}"}
        seconds(program, 1, [simulator.environment()])
        launch, attempt, start = [], [], []
        for _ in range(rounds):
            start.append(seconds(program, 0, [plain] * ATTEMPTS))
            attempt.append(seconds(program, 1, [simulator.environment(seed) for seed in range(ATTEMPTS)]))
            many = seconds(program, LAUNCHES + 1, [simulator.environment(seed) for seed in range(4)])
            launch.append((many - attempt[-1]) / LAUNCHES)
    launch, attempt, start = map(statistics.median, (launch, attempt, start))
    print(f"a launch of 128 threads, and its synchronisation: {launch * 1e6:.1f} us (target {LAUNCH_TARGET * 1e6:g})")
    print(f"an attempt: {attempt * 1e3:.1f} ms, of which start-up is {start * 1e3:.1f}")
    print(f"beyond start-up: {(attempt - start) * 1e3:.1f} ms (target {ATTEMPT_TARGET * 1e3:g})")
    return launch >= LAUNCH_TARGET or attempt - start >= ATTEMPT_TARGET


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
