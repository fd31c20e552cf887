KERNEL = """
#include <hip/hip_runtime.h>
extern "C" __global__ void twice(const int *in, int *out) { out[threadIdx.x] = 2 * in[threadIdx.x]; }
"""
SUITE = """
[kernels.twice]
source = "twice.hip"
flags = ["-O2"]

[[cases]]
name = "twice"
kernel = "twice"
grid = [1]
block = [32]
args = [
  { name = "values", dtype = "int32", shape = [32], init = "random" },
  { name = "doubled", dtype = "int32", shape = [32], output = true },
]
reference = "twice.py:expected"
"""


def write_suite(folder, more=""):
    """One small kernel with a reference. `more` adds keys to its case."""
    folder.mkdir(exist_ok=True)
    (folder / "twice.hip").write_text(KERNEL)
    (folder / "twice.py").write_text("def expected(values):\n    return 2 * values\n")
    (folder / "suite.toml").write_text(SUITE + more)
    return folder / "suite.toml"
