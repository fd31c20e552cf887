import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from regress.errors import InputError
from regress.toolchains.conda import CondaForge
from regress.toolchains.digests import program_digest
from regress.toolchains.listing import remove_toolchain
from regress.toolchains.resolve import default_toolchain, resolve_toolchain
from regress.toolchains.sources import RocmRoots

COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_a_release_its_compiler_and_its_root_are_one_toolchain(llvm):
    release = llvm(22)
    assert release.version.startswith("22.")
    assert resolve_toolchain(release.compiler).digest == resolve_toolchain(release.root).digest == release.digest
    assert llvm(23).digest != release.digest


def test_a_download_can_disassemble_gfx1250_even_with_borrowed_tools(llvm):
    banner = subprocess.check_output([llvm(23).objdump, "--version"], text=True)
    assert int(banner.split("version ")[1].split(".")[0]) >= 22


def test_the_default_is_the_newest_that_knows_the_target(llvm):
    assert int(default_toolchain(["gfx1250"]).version.split(".")[0]) >= int(llvm(23).version.split(".")[0])
    with pytest.raises(InputError, match="no compiler on this machine knows gfx9999"):
        default_toolchain(["gfx9999"])


def test_a_therock_root_gives_its_commits_and_borrows_what_it_lacks(tmp_path, llvm):
    banner = f"AMD clang version 23.0.0git (https://github.com/ROCm/llvm-project.git {COMMIT}+PATCHED:ab)"
    script(tmp_path / "rocm/lib/llvm/bin/clang", f"echo '{banner}'")
    manifest = {
        "the_rock_commit": "f" * 40,
        "submodules": [{"submodule_name": "llvm-project", "submodule_path": "compiler/amd-llvm", "pin_sha": None}],
    }
    (tmp_path / "rocm/share/therock").mkdir(parents=True)
    (tmp_path / "rocm/share/therock/therock_manifest.json").write_text(json.dumps(manifest))
    llvm(22)
    toolchain = resolve_toolchain("rocm/lib/llvm/bin/clang")
    assert (toolchain.root, toolchain.version, toolchain.commit) == (str(tmp_path / "rocm"), "23.0.0git", COMMIT)
    assert (toolchain.manifest_commit, toolchain.pins[0].path) == ("f" * 40, "compiler/amd-llvm")
    assert {"linker", "objdump"} <= set(toolchain.borrowed)
    manifest["submodules"].append({"submodule_name": "rocm-systems", "submodule_path": "systems", "pin_sha": "a" * 40})
    (tmp_path / "rocm/share/therock/therock_manifest.json").write_text(json.dumps(manifest))
    assert resolve_toolchain("rocm").digest != toolchain.digest, "the same compiler with another runtime"


def test_the_digest_covers_the_llvm_library_behind_a_small_driver(tmp_path):
    def build_library(value):
        (tmp_path / "l.c").write_text(f"int f(void) {{ return {value}; }}")
        subprocess.run(["gcc", "-shared", "-fPIC", "l.c", "-o", "libLLVM.so"], check=True)

    build_library(1)
    (tmp_path / "m.c").write_text("int f(void); int main(void) { return f(); }")
    subprocess.run(["gcc", "m.c", "-L.", "-lLLVM", f"-Wl,-rpath,{tmp_path}", "-o", "clang"], check=True)
    before = program_digest([tmp_path / "clang"], {})
    build_library(2)
    assert program_digest([tmp_path / "clang"], {}) != before


def test_every_setting_is_part_of_the_identity(tmp_path, llvm, monkeypatch):
    emulator = script(tmp_path / "emulator", 'exec "$@"')
    settings = ["", 'flags = ["-g"]', 'env = { A = "1" }', 'launcher = ["./emulator"]', "runner_settings.sim.a = 1"]
    entries = [f'[toolchains.t{n}]\npath = "{llvm(22).compiler}"\n{each}\n' for n, each in enumerate(settings)]
    Path("regress.toml").write_text("".join(entries))
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    digests = [resolve_toolchain(f"t{n}").digest for n in range(len(settings))]
    script(emulator, 'exec "$@" # a new release')
    assert len({*digests, resolve_toolchain("t3").digest}) == len(settings) + 1
    assert digests[0] == llvm(22).digest


@pytest.mark.parametrize(
    ("config", "spec", "said"),
    [
        ('[toolchains.nightly]\nflags = ["-g"]', "nightyl", "did you mean 'nightly'?"),
        ('[toolchains.t]\npaht = "x"', "t", "unknown key 'paht'; did you mean 'path'?"),
        ('[toolchains.t]\npath = "missing"', "t", "regress.toml: toolchain 't': there is no toolchain 'missing'"),
        ('[toolchains.t]\nlauncher = ["no-such-emulator"]', "t", "the launcher 'no-such-emulator' was not found"),
        ('[toolchains.t]\npath = "a\\u0000"', "t", "holds a NUL"),
        ('[toolchains.t]\nflags = ["a\\u0000"]', "t", "holds a NUL"),
        ('[toolchains.t]\nenv = { "A=B" = 1 }', "t", "cannot be a variable"),
        pytest.param("", "x" * 5000, "there is no toolchain", id="long"),
        ("", ".", "holds no clang"),
        ("", "/bin/true", "is not a clang"),
    ],
)
def test_a_bad_toolchain_is_explained(config, spec, said):
    Path("regress.toml").write_text(config)
    with pytest.raises(InputError) as caught:
        resolve_toolchain(spec)
    assert said in str(caught.value)


def test_only_downloads_are_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRESS_CACHE", str(tmp_path))
    for version in ("22.1.0", "22.1.2"):
        (tmp_path / f"toolchains/llvm-{version}").mkdir(parents=True)
        (tmp_path / f"toolchains/llvm-{version}/.regress-whole").touch()
    for spec, said in (("llvm@22", "could mean"), (str(tmp_path), "removes nothing else")):
        with pytest.raises(InputError, match=said):
            remove_toolchain(spec)
    remove_toolchain("llvm@22.1.0")
    assert [path.name for path in tmp_path.glob("toolchains/llvm-*")] == ["llvm-22.1.2"]


def test_a_configuration_file_that_clang_reads_is_part_of_the_identity(tmp_path, llvm):
    wrapper, config = tmp_path / "clang", tmp_path / "site.cfg"
    wrapper.write_text(f'#!/bin/sh\nexec {llvm(22).compiler} --config={config} "$@"\n')
    wrapper.chmod(0o755)
    digests = set()
    for flags in ("-O1", "-O2"):
        config.write_text(flags)
        digests.add(resolve_toolchain(str(wrapper)).digest)
    assert len(digests) == 2


@pytest.mark.parametrize("damage", [None, b"", b"dlang"])
def test_a_damaged_download_does_not_count_as_installed(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("REGRESS_CACHE", str(tmp_path))
    prefix = tmp_path / "toolchains/llvm-22.1.0"
    (prefix / "conda-meta").mkdir(parents=True)
    (prefix / "clang").write_bytes(b"clang")
    file = {
        "_path": "clang",
        "path_type": "hardlink",
        "size_in_bytes": 5,
        "sha256": hashlib.sha256(b"clang").hexdigest(),
    }
    (prefix / "conda-meta/clang.json").write_text(json.dumps({"paths_data": {"paths": [file]}}))
    (prefix / ".regress-whole").touch()
    os.utime(prefix / ".regress-whole", (1, 1))
    assert CondaForge().installed() == [prefix]
    (prefix / "clang").unlink() if damage is None else (prefix / "clang").write_bytes(damage)
    assert CondaForge().installed() == []


def test_the_core_wheel_is_found_without_the_devel_wheel(tmp_path, monkeypatch):
    script(tmp_path / "_rocm_sdk_core/__init__.py", "")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(script(tmp_path / "bin/rocm-sdk", "exit 1").parent))
    assert tmp_path / "_rocm_sdk_core" in RocmRoots().installed()
