import shlex
import sqlite3
import subprocess

import numpy as np

from tests.conftest import ROOT

HALVE = """
#include "factor.h"
extern "C" __global__ void halve(const _Float16* in, _Float16* out) { out[threadIdx.x] = in[threadIdx.x] * FACTOR; }
"""
HALVE_SUITE = """
kernels.halve = { source = "halve.hip", flags = ["-Iinclude"] }
[[cases]]
name = "halve"
kernel = "halve"
grid = 1
block = 32
args = [
  { name = "in put", dtype = "float16", shape = [32], init = "arange" },
  { name = "out", dtype = "float16", expect = "halves.npy", rtol = 0.01 },
]
"""


def attempt_with(outcome, folder):
    with sqlite3.connect(folder / "history.db") as database:
        return database.execute("select min(id) from attempts where outcome = ?", [outcome]).fetchone()[0]


def test_an_exported_race_hits_under_simulate(regress, tmp_path):
    regress("run", ROOT / "suites/lds-drain.toml", "-k", "pipeline and drain=0", "--seed", 1, "-j", 1)
    assert regress("export", attempt_with("fail", tmp_path), "--out", "out").code == 0
    given, actual, expected = (
        np.load(tmp_path / f"out/data/{name}.npy") for name in ("tiles_in.input", "sums.actual", "sums.expected")
    )
    assert np.array_equal(expected, np.roll((given.reshape(2, 8, 128, 4) & 0xFFFF).sum(axis=1), -1, axis=1).ravel())
    assert not np.array_equal(actual, expected)
    assert "a simulator, not a GPU" in (tmp_path / "out/README.md").read_text()
    done = regress("simulate", "out/repro.hip", "--seed", 1, "--", 20)
    assert done.code == 1, done.err
    assert 0 < int(done.out.splitlines()[-1].removesuffix(" of 20 launches were wrong")) < 20


def test_tolerances_headers_and_the_ir_carry_over(regress, tmp_path, llvm):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/factor.h").write_text("#define FACTOR 0.502f")
    (tmp_path / "halve.hip").write_text(HALVE)
    (tmp_path / "suite.toml").write_text(HALVE_SUITE)
    np.save(tmp_path / "halves.npy", np.arange(32, dtype=np.float16) / 2)
    assert regress("run", "suite.toml", "-n", 1, "--toolchain", "llvm@22").code == 0
    assert regress("export", 1, "--out", "out").code == 0
    readme = (tmp_path / "out/README.md").read_text()
    assert (tmp_path / "out/source/include/factor.h").exists()
    assert "-Isource/include source/halve.hip" in readme
    (tmp_path / "out/kernel.hsaco").unlink()
    from_ir = next(line for line in readme.splitlines() if line.startswith("clang "))
    subprocess.run([llvm(22).compiler, *from_ir.split()[1:]], cwd=tmp_path / "out", check=True)
    done = regress("simulate", "out/repro.hip", "--", 2)
    assert (done.code, done.out) == (0, "0 of 2 launches were wrong\n")

    np.save(tmp_path / "out/data/out.expected.npy", np.arange(32) * 0.51)
    assert "31 of 32 elements of out are wrong" in regress("simulate", "out/repro.hip", "--", 2).out

    (tmp_path / "include/factor.h").write_text("#define FACTOR 3")
    assert "no longer compiles to the code that ran" in regress("export", 1, "--out", "out").out
    assert not (tmp_path / "out/source").exists()


def test_a_plain_command_is_refused(regress, tmp_path):
    regress("repeat", "-n", 1, "--", "false")
    done = regress("export", 1, "--out", "out")
    assert (done.code, (tmp_path / "out").exists()) == (2, False)
    assert "whose kernels regress did not build" in done.err


PROGRAM = """
#ifndef __HIP_DEVICE_COMPILE__
#include "host_only.h"
#endif
__global__ void store(int* out) { *out = VALUE; }
int main(int argc, char** argv) {
  int *out, value = 0;
  (void)hipMalloc(&out, 4);
  store<<<1, 1>>>(out);
  (void)hipMemcpy(&value, out, 4, hipMemcpyDeviceToHost);
#ifndef __HIP_DEVICE_COMPILE__
  return value + argc + OFFSET;
#endif
}
"""


def test_a_whole_program_runs_from_its_copy_with_the_printed_command(regress, tmp_path):
    project = tmp_path / "project"
    (project / "include").mkdir(parents=True)
    (project / "include/host_only.h").write_text("#define OFFSET 10")
    (project / "main.hip").write_text(PROGRAM)
    (project / "input.txt").touch()
    case = 'name = "main", program = "main.hip", flags = ["-Iinclude", "-DVALUE=30"], args = ["input.txt"]'
    (project / "suite.toml").write_text(f"cases = [{{ {case} }}]")
    regress("run", "project/suite.toml", "-n", 1, "--toolchain", "llvm@22")
    done = regress("export", 1, "--out", "out")
    assert "which were not copied: input.txt" in done.out
    assert "may have changed" not in done.out
    assert "-include hip/hip_runtime.h" in (tmp_path / "out/README.md").read_text()

    (project / "include/host_only.h").write_text("#define OFFSET 0")
    command = next(line for line in done.out.splitlines() if "regress simulate" in line)
    assert regress(*shlex.split(command)[1:]).code == 30 + 2 + 10
    assert "its host code may have changed" in regress("export", 1, "--out", "out").out
