"""Bisects with real compilers: a kernel's history, a compiler's history, releases and passes."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bisect.repositories import linear

ROOT = Path(__file__).parents[2]
MFMA = ("--suite", ROOT / "suites/mfma-convergence.toml")
ONE_MFMA = (*MFMA, "-k", "mfma_16x16x128")


def wrapper(toolchain, flags=""):
    return f'#!/bin/sh\nexec {toolchain.compiler} {flags} "$@"\n'


def test_the_commit_that_drops_the_drain_among_200(bisect, tmp_path):
    folder = tmp_path / "kernel history"
    make = [sys.executable, ROOT / "examples/kernel_history.py", folder, "--commits", "200", "--culprit", "137"]
    subprocess.run(make, check=True, capture_output=True)
    ends = ("--repo", folder, "--good", "v1", "--bad", "main")
    found = bisect("bisect", "git", *ends, "--suite", folder / "pipeline.toml", "--toolchain", "llvm@22", "-j", 1)
    culprit = subprocess.check_output(["git", "-C", folder, "rev-parse", "main~63"], text=True).strip()
    assert (found.code, found.culprits, found.case, found.simulated) == (0, [culprit], "pipeline::sums", True)
    assert found.levels[0]["before"]["hits"] == 0
    assert "-\ts_wait_dscnt 0x0" in found.isa["diff"]
    # Only the culprit changes the machine code, so the runs at the ends stand for every commit.
    good, *between, bad = found.levels[0]["tried"]
    assert [each["same_code_as"] for each in between] == [0 if each["point"] < 137 else 200 for each in between]
    assert found.runs == good["count"]["runs"] + bad["count"]["runs"]


def test_an_outside_suite_tests_the_commits_header_against_the_good_ends_outputs(bisect, tmp_path):
    repo = linear(tmp_path / "library", 4, {0: {"include/a.h": "#define A 1"}, 2: {"include/a.h": "#define A 2"}})
    (tmp_path / "k.hip").write_text("#include <a.h>\n__global__ void k(int* out) { out[threadIdx.x] = A; }")
    (tmp_path / "steady.toml").write_text(
        'kernels.k = { source = "k.hip", flags = ["-Ilibrary/include"] }\n'
        '[[cases]]\nname = "a"\nkernel = "k"\ngrid = [1]\nblock = [32]\ndeterministic = true\n'
        'args = [{ name = "out", dtype = "int32", shape = [32], output = true }]'
    )
    found = bisect(*repo.ends("c0"), "--suite", "steady.toml", "--toolchain", "llvm@22", "-j", 1)
    assert found.culprits == [repo.ids["c2"]]


def test_the_same_code_shares_no_evidence_where_its_inputs_differ(bisect, tmp_path):
    suite = (
        'kernels.k.source = "k.hip"\n[[cases]]\nname = "a"\nkernel = "k"\ngrid = [1]\nblock = [1]\n'
        'reference = "r.py:expected"\ndeterministic = true\nargs = [{{ name = "n", dtype = "int32", value = {} }}, '
        '{{ name = "out", dtype = "int32", shape = [1], output = true }}]'
    ).format
    source = "__global__ void k(int n, int* out) {{ *out = n / {}; }}".format
    start = {"k.hip": source(10), "k.toml": suite(1), "r.py": "def expected(**_): return {'out': [0]}"}
    repo = linear(tmp_path / "repo", 5, {0: start, 2: {"k.toml": suite(50)}, 4: {"k.hip": source(9)}})
    assert bisect(*repo.ends("c0"), "--suite", "k.toml", "--toolchain", "llvm@22", "-j", 1).culprits == [repo.ids["c2"]]


@pytest.mark.usefixtures("private_cache")
def test_kernels_are_built_by_the_compiler_that_the_build_makes(bisect, tmp_path, real_22):
    """The compiler's own file is the same at every commit, and only what it reads differs."""
    clang = wrapper(real_22, '$(cat "$(dirname "$0")/flags")')
    repo = linear(tmp_path / "llvm", 4, {0: {"cc": clang, "flags": "-mllvm -disable-machine-sink"}, 2: {"flags": ""}})
    build = ("--build", "mkdir -p out/bin && cp cc out/bin/clang && cp flags out/bin")
    assert bisect(*repo.ends("c0"), *build, *ONE_MFMA, "-j", 1).culprits == [repo.ids["c2"]]


@pytest.fixture(scope="module")
def real_22(llvm):
    return llvm(22)


def test_the_release_that_fixed_mfma_convergence(bisect):
    releases = [f"llvm@{version}" for version in (20, 21, 22, 23)]
    found = bisect("bisect", "toolchains", *MFMA, "--find", "fix", "-j", 1, *releases)
    assert (found.code, found.status, found.culprits) == (0, "found", ["llvm@23"])
    assert found.case.startswith("mfma-convergence::scaled-mfma")
    command = shlex.split(found.next_command)
    good, bad = (command[command.index(end) + 1] for end in ("--good", "--bad"))
    assert (good.partition(".")[0], bad.partition(".")[0]) == ("llvmorg-23", "llvmorg-22")


def test_only_the_toolchains_that_the_search_asks_for_are_looked_at(bisect, tmp_path):
    entries = {f"n{day}": f"env.DAY = '{day}'" for day in range(17)} | {"n1": "path = 'never unpacked'"}
    (tmp_path / "regress.toml").write_text("".join(f"toolchains.{name}.{key}\n" for name, key in entries.items()))
    (tmp_path / "s.toml").write_text("[[cases]]\nname = 'a'\ncommand = 'test $DAY -lt 11'\ndeterministic = true")
    found = bisect("bisect", "toolchains", "--suite", "s.toml", *entries)
    assert (found.culprits, found.builds) == (["n11"], 6)


def test_nightlies_give_their_pins_and_the_command_to_go_on_with(bisect, tmp_path, real_22):
    def nightly(number, flags):
        root = tmp_path / f"nightly-{number}"
        (root / "bin").mkdir(parents=True)
        (root / "bin/clang").write_text(wrapper(real_22, flags))
        (root / "bin/clang").chmod(0o755)
        (root / "share/therock").mkdir(parents=True)
        pins = [("llvm-project", "compiler/amd-llvm", f"a{number}" * 20), ("half", "base/half", "ff" * 20)]
        submodules = [{"submodule_name": name, "submodule_path": path, "pin_sha": pin} for name, path, pin in pins]
        manifest = {"the_rock_commit": str(number) * 40, "submodules": submodules}
        (root / "share/therock/therock_manifest.json").write_text(json.dumps(manifest))
        return root.name

    nightlies = [nightly(1, "-include absent.h"), nightly(2, "-mllvm -disable-machine-sink"), nightly(3, "-O3")]
    found = bisect("bisect", "toolchains", *ONE_MFMA, "-j", 1, *nightlies)
    assert found.culprits == ["nightly-3"]
    assert found.notes[0].startswith("nightly-1 was left out: build_error")
    assert [pin["name"] for pin in found.pins] == ["TheRock", "compiler/amd-llvm"]
    assert shlex.split(found.next_command)[3:9] == ["--repo", "TheRock", "--good", "2" * 40, "--bad", "3" * 40]


def test_the_pass_that_sinks_the_mfma(bisect):
    found = bisect("bisect", "passes", *ONE_MFMA, "--toolchain", "llvm@22", "-j", 1)
    assert (found.code, found.culprits) == (0, ["machine-sink"])
    assert found.levels[0]["suspects"][0]["subject"].endswith("on function scaled_product")
    before, after = found.isa["before"], found.isa["after"]
    assert before.index("v_mfma") < before.index("s_cbranch_execz")
    assert after.index("v_mfma") > after.index("s_cbranch_execz")


def test_an_older_compilers_passes_get_their_short_names(llvm):
    from regress.bisect.passes import passes_of
    from regress.suite.loading import load_cases

    (case,) = load_cases([MFMA[1]], "mfma_16x16x128")
    assert "machine-sink" in [label.name for label in passes_of(case, llvm(20))]


def test_a_static_measure(bisect, tmp_path):
    source = '__global__ void k() {{ asm volatile("" ::: "v{}"); }}'.format
    suite = 'kernels.k.source = "k.hip"\n[[cases]]\nname = "a"\nkernel = "k"\ncheck = {}'
    changes = {0: {"k.hip": source(40), "k.toml": suite}, 1: {"k.hip": source(42)}, 3: {"k.hip": source(200)}}
    repo = linear(tmp_path / "repo", 4, changes)
    found = bisect(*repo.ends("c0"), "--suite", "k.toml", "--metric", "vgprs", "--toolchain", "llvm@22", "-j", 1)
    assert (found.culprits, found.levels[0]["after"]["median"]) == ([repo.ids["c3"]], 201)
