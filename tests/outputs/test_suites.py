"""Reproducers through the command line: `repeat`, the upstream suites and a suite's build step."""

import os
import sys
from pathlib import Path

import pytest

UPSTREAM = Path(__file__).parents[2] / "suites" / "upstream"
TOOLS = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
FOLDERS = ("CK_BUILD_DIR", "CK_SOURCE_DIR", "TRITON_SOURCE_DIR", "STINKYTOFU_BUILD_DIR", "LLVM_BUILD_DIR")

# In place of CK: a program that is wrong, and exits 0, when clang 22 compiles it.
PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(ck CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_executable(example_gemm_mx_fp8 example.cpp)
"""
EXAMPLE = """
extern "C" int puts(const char *);
int main() {
  if (__clang_major__ == 22) puts("Error: Incorrect results!   out[0] != ref[0]: 59 != -38");
  puts("Perf: 0.61 ms, 351.5 TFlops, 154.2 GB/s, DeviceGemmMX");
}
"""
LIT_CONFIG = """
import lit.formats
config.name, config.suffixes, config.test_format = "LLVM", [".mir"], lit.formats.ShTest()
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def test_repeat_gives_each_test_a_rate_and_names_the_reader(regress, gtest_program):
    done = regress("repeat", "-n", "30", "--seed", "1", "--json", "--", gtest_program, env={"MISHAP": "odd seeds"})
    verdicts = {row["test"]: (row["verdict"], row["runs"]) for row in done.json["results"]}
    assert (verdicts["Typed/0.Large"], verdicts["Typed/1.Large"]) == (("flaky", 30), ("pass", 30))
    assert (done.code, done.json["readers"]) == (1, ["googletest"])


@pytest.mark.parametrize(
    ("command", "code"),
    [(["echo", "Incorrect results"], 1), (["echo", "G does not support this problem"], 3), (["./absent"], 2)],
)
def test_what_exits_0_or_never_starts_is_not_green(regress, command, code):
    assert regress("repeat", "-n", "2", "--", *command).code == code


def test_the_upstream_suites_skip_and_say_what_they_need(regress):
    done = regress("run", UPSTREAM, "--json", env=dict.fromkeys(FOLDERS, ""))
    assert (done.code, {row["verdict"] for row in done.json["results"]}) == (3, {"skip"})
    needs = " ".join(row["examples"][0]["message"] for row in done.json["results"])
    assert all(f"needs ${name} to be set" in needs for name in FOLDERS)


def test_the_upstream_suites_run_what_is_in_the_users_folders(regress, tmp_path, gtest_program):
    root = tmp_path / "my builds é"
    for program in (
        "bin/test_gemm_mx",
        "tests/unit_tests",
        "bin/test_tile_gemm_quant_bquant_microscale_crr_1d_64",
    ):
        write(root / program, f"#!/bin/sh\nexec '{gtest_program}' --gtest_filter=Gemm.After")
    write(root / "bin/example_gemm_mx_fp8", "#!/bin/sh\necho Perf: 1 ms, $5 TFlops")
    shape = "128-64-128-True-False-False-e2m1-e4m3-4-16-1"
    test = f"import pytest\n@pytest.mark.parametrize('a', ['{shape}', 'b'])\ndef test_scaled_dot(a): pass"
    write(root / "python/test/unit/language/test_core.py", test)
    write(root / "test/lit.cfg", LIT_CONFIG)
    write(root / "test/CodeGen/AMDGPU/mfma-convergent.mir", "# RUN: true")
    for tool in ("llvm-lit", "llc", "FileCheck"):
        write(root / "bin" / tool, '#!/bin/sh\nexec lit "$@"')
    env = TOOLS | dict.fromkeys(FOLDERS, str(root)) | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = regress("run", UPSTREAM, "-n", "1", "--json", env=env)
    ran = {row["case"]: row.get("test", "").rpartition("/")[2] for row in done.json["results"] if row["runs"]}
    assert ran == {
        "ck::test-gemm-mx": "Gemm.After",
        "ck::example-gemm-mx-fp8": "",
        "ck::microscale[group=64,layout=crr]": "Gemm.After",
        "llvm::mfma-convergent": "mfma-convergent.mir",
        "stinkytofu::scheduler": "Gemm.After",
        "triton::test-scaled-dot": f"test_core.py::test_scaled_dot[{shape}]",
    }
    assert done.code == 0


def test_cmake_rebuilds_a_project_with_each_toolchain(regress, tmp_path, llvm):
    write(tmp_path / "ck" / "CMakeLists.txt", PROJECT)
    write(tmp_path / "ck" / "example.cpp", EXAMPLE)
    compilers = [word for version in (22, 23) for word in ("--toolchain", llvm(version).compiler)]
    env = TOOLS | {"CK_SOURCE_DIR": str(tmp_path / "ck"), "REGRESS_CACHE": str(tmp_path / "cache")}
    done = regress("run", UPSTREAM / "ck-rebuilt.toml", *compilers, "--json", env=env)
    assert [(row["hits"], row["runs"]) for row in done.json["results"]] == [(10, 10), (0, 10)], done.out
    assert sorted(path.name for path in (tmp_path / "ck").iterdir()) == ["CMakeLists.txt", "example.cpp"]
