import hashlib
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from regress.cache import blob_path, cache_folder, read_blob
from regress.errors import InputError, MachineError
from regress.isa.code_object import read_code_object
from regress.model import Kernel
from regress.toolchains.artifacts import build_artifact
from regress.toolchains.compiling import BuildError
from regress.toolchains.digests import file_digest
from regress.toolchains.rocm import HEADERS


@pytest.fixture
def project(tmp_path, llvm, monkeypatch):
    """A kernel with a header, and a real compiler behind a script that counts its calls."""
    real = llvm(22)
    monkeypatch.setenv("REGRESS_CACHE", str(tmp_path / "cache"))
    folder = tmp_path / "my kernéls #1"
    (folder / "include").mkdir(parents=True)
    (folder / "include/value.h").write_text("#define VALUE 1\n")
    (folder / "k.hip").write_text('#include "value.h"\n__global__ void k(int* out) { *out = VALUE + EXTRA; }')
    wrapper = tmp_path / "clang"
    wrapper.write_text(f'#!/bin/sh\necho >> {tmp_path}/calls\nexec {real.compiler} "$@"\n')
    wrapper.chmod(0o755)

    class Project:
        toolchain = replace(real, compiler=str(wrapper))
        root = folder

        def build(self, *flags, extra=0):
            kernel = Kernel(str(folder / "k.hip"), ("-Iinclude", f"-DEXTRA={extra}", *flags))
            return build_artifact(kernel, "gfx1250", self.toolchain).digest

        @property
        def calls(self):
            return len((tmp_path / "calls").read_text())

    return Project()


def test_a_kernel_is_compiled_again_only_when_something_it_was_made_from_changes(project):
    first = project.build()
    assert (project.build(), project.calls) == (first, 1)
    assert project.build(extra=1) != first
    (project.root / "include/value.h").write_text("#define VALUE 5\n")
    edited = project.build()
    (project.root / "value.h").write_text("#define VALUE 6\n")  # Found before the other.
    assert len({first, edited, project.build()}) == 3


def test_save_temps_does_not_hide_an_edited_header(project):
    first = project.build("-save-temps")
    (project.root / "include/value.h").write_text("#define VALUE 5\n")
    assert project.build("-save-temps") != first


def test_a_header_saved_during_the_compile_is_not_taken_for_compiled(project, tmp_path):
    wrapper = tmp_path / "clang"
    edit = f"echo '#define VALUE 5' > '{project.root}/include/value.h'\n"
    wrapper.write_text(wrapper.read_text().replace("exec ", "") + edit)
    assert project.build() != project.build()


def test_a_borrowed_linker_is_given_no_bitcode(project):
    project.toolchain = replace(project.toolchain, borrowed=("linker",))
    with pytest.raises(InputError, match="makes no machine code"):
        project.build("-emit-llvm")


@pytest.mark.parametrize(
    "script",
    [
        "kill -9 $$",
        "kill -TERM $$",
        "echo 'LLVM ERROR: IO failure: No space left on device'; exit 1",
        "echo 'LLVM ERROR: out of memory'; exit 1",
        "echo 'clang: error while loading shared libraries: libLLVM.so'; exit 127",
    ],
)
def test_the_machines_fault_is_no_build_error(project, tmp_path, script):
    (tmp_path / "clang").write_text(f"#!/bin/sh\n{script}")
    with pytest.raises(MachineError):
        project.build()


def test_a_damaged_cache_is_mended_and_concurrent_builders_agree(project):
    with ThreadPoolExecutor(3) as pool:
        [digest] = set(pool.map(lambda _: project.build(), range(3)))
    whole = read_blob(digest)
    blob_path(digest).write_bytes(whole[:100])
    with pytest.raises(MachineError, match="is damaged"):
        read_blob(digest)
    assert read_blob(project.build()) == whole


def test_llvm_ir_and_assembly_give_the_same_code_as_their_source(tmp_path, llvm):
    toolchain = llvm(22)
    (tmp_path / "k.ll").write_text(
        'target triple = "amdgcn-amd-amdhsa"\n'
        "define amdgpu_kernel void @k(ptr addrspace(1) %out) {\n  store i32 7, ptr addrspace(1) %out\n  ret void\n}"
    )
    target = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-nogpulib", "-O3", "-Xclang", "-disable-llvm-passes"]
    subprocess.run([toolchain.compiler, *target, "-S", "k.ll"], cwd=tmp_path, check=True)
    built = [build_artifact(Kernel(str(tmp_path / name)), "gfx1250", toolchain).digest for name in ("k.ll", "k.s")]
    from_ir, from_assembly = (read_code_object(read_blob(digest), "k") for digest in built)
    assert from_ir.kernel(None).name == "k"
    assert from_ir.code_digest == from_assembly.code_digest


def test_a_target_that_the_compiler_lacks_is_a_build_error(tmp_path, llvm):
    (tmp_path / "k.hip").write_text("__global__ void k() {}")
    with pytest.raises(BuildError, match="gfx1250"):
        build_artifact(Kernel(str(tmp_path / "k.hip")), "gfx1250", llvm(20))


def test_an_artifact_record_that_holds_another_kernels_bytes_is_rebuilt(project):
    first = project.build()
    (entry,) = cache_folder("artifacts").iterdir()
    other = project.build(extra=1)
    entry.write_text(entry.read_text().replace(first, other))
    assert project.build() == first != other


@pytest.mark.parametrize("damage", [b"", b"\xd0\x00\xff", b"0" * 64, b'{"digest": "%s"}' % (b"0" * 64)])
def test_a_damaged_digest_is_computed_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("REGRESS_CACHE", str(tmp_path / "cache"))
    (tmp_path / "large").write_bytes(contents := b"x" * (2 << 20))
    file_digest(tmp_path / "large")
    (entry,) = cache_folder("digests").iterdir()
    entry.write_bytes(damage)
    assert file_digest(tmp_path / "large") == hashlib.sha256(contents).hexdigest()


@pytest.fixture
def rocm_headers(tmp_path):
    """The least that clang takes for a ROCm install."""
    root = tmp_path / "rocm"
    shutil.copytree(HEADERS, root / "include")
    (root / "share/hip").mkdir(parents=True)
    (root / "share/hip/version").write_text("HIP_VERSION_MAJOR=7\nHIP_VERSION_MINOR=1\nHIP_VERSION_PATCH=0\n")
    return root


def test_a_rocm_path_without_a_compiler_does_not_break_our_own_headers(tmp_path, llvm, rocm_headers, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(rocm_headers))
    (tmp_path / "k.hip").write_text("#include <new>\n__global__ void k(int* out) { *out = 2; }")
    assert build_artifact(Kernel(str(tmp_path / "k.hip")), "gfx1250", llvm(22)).log == ""
    monkeypatch.delenv("ROCM_PATH")
    assert build_artifact(Kernel(str(tmp_path / "k.hip"), ("-Werror",)), "gfx1250", llvm(22)).log == ""


def test_the_core_wheels_device_libraries_are_found(tmp_path, llvm, rocm_headers):
    libraries = rocm_headers / "lib/llvm/amdgcn/bitcode"
    libraries.mkdir(parents=True)
    (tmp_path / "empty.ll").write_text('target triple = "amdgcn-amd-amdhsa"')
    assemble = [llvm(22).compiler, "--target=amdgcn-amd-amdhsa", "-nogpulib", "-emit-llvm", "-c", "empty.ll"]
    subprocess.run(assemble, cwd=tmp_path, check=True)
    switches = ("daz_opt", "finite_only", "unsafe_math", "wavefrontsize64", "correctly_rounded_sqrt")
    names = ["ocml", "ockl", "opencl", "hip", "oclc_isa_version_1250", "oclc_abi_version_600"]
    for name in names + [f"oclc_{switch}_{state}" for switch in switches for state in ("on", "off")]:
        shutil.copy(tmp_path / "empty.bc", libraries / f"{name}.bc")
    (tmp_path / "k.hip").write_text("__attribute__((global)) void k(int* out) { *out = 2; }")
    kernel = Kernel(str(tmp_path / "k.hip"), ("-nohipwrapperinc",))
    artifact = build_artifact(kernel, "gfx1250", replace(llvm(22), root=str(rocm_headers)))
    assert read_code_object(read_blob(artifact.digest), "k").kernel("k")
