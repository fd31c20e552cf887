"""Whole programs: their suites, flags, builds and cache."""

import json
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from regress.cache import blob_path, read_blob
from regress.errors import InputError, MachineError
from regress.hip_runtime.environment import runtime_library
from regress.isa.containers import code_objects_in
from regress.runners.hip.runner import HipRunner
from regress.suite.adhoc import program_case
from regress.suite.loading import load_cases
from regress.suite.source_flags import NO_FLAGS, SourceFlags, recorded_flags
from regress.toolchains.compiling import compile_command, working_folder
from regress.toolchains.resolve import resolve_toolchain
from regress.toolchains.rocm import HEADERS
from tests.programs.conftest import REVERSE, attempt, plan

SOUND = program_case(REVERSE, SourceFlags(("-DWAIT",)))


@pytest.fixture
def gpu(monkeypatch):
    """Planning then finds a GPU of any kind."""
    monkeypatch.setattr(HipRunner, "volunteers", lambda *_: True)


def source_case(tmp_path, text, *flags):
    (tmp_path / "a.hip").write_text(text)
    return program_case(tmp_path / "a.hip", SourceFlags(flags))


@pytest.mark.parametrize("version", [21, 22, 23])
def test_each_release_builds_a_program_that_runs(llvm, version):
    assert attempt(plan(SOUND, llvm(version), simulate=True))[""].outcome == "pass"


@pytest.mark.usefixtures("gpu")
def test_a_program_for_a_gpu_holds_its_code_and_cannot_load_the_simulator(llvm):
    job = plan(replace(SOUND, arch="gfx950"), llvm(20))
    blobs = job.request.blobs
    assert not job.simulated
    assert code_objects_in(read_blob(blobs["program"]), "program") == [read_blob(blobs["artifact"])]
    assert b"libamdhip64.so.7" in read_blob(blobs["program"])
    assert bytes(runtime_library().parent) not in read_blob(blobs["program"])


@pytest.mark.usefixtures("gpu")
def test_a_rocm_root_gives_another_compiler_its_headers_and_runtime(tmp_path, monkeypatch):
    shutil.copytree(HEADERS, tmp_path / "rocm/include")
    (tmp_path / "rocm/include/only_here.h").write_text("#define STATUS 0")
    (tmp_path / "rocm/lib").mkdir()
    shutil.copy(runtime_library(), tmp_path / "rocm/lib")
    (tmp_path / "regress.toml").write_text(
        '[toolchains.paired]\npath = "llvm@22"\nrocm = "rocm"\nflags = ["-nohipwrapperinc", "-Qunused-arguments"]\n'
        '[toolchains.wrong]\npath = "llvm@22"\nrocm = "."\n'
    )
    monkeypatch.chdir(tmp_path)
    case = source_case(tmp_path, "#include <only_here.h>\nint main() { return STATUS; }")
    job = plan(case, resolve_toolchain("paired"))
    assert job.settled is None, job.settled.log
    assert bytes(tmp_path / "rocm/lib") in read_blob(job.request.blobs["program"])
    with pytest.raises(InputError, match="has no include/hip/hip_runtime"):
        resolve_toolchain("wrong")


def test_without_a_gpu_another_target_is_skipped_and_runner_hip_is_refused(llvm):
    assert plan(replace(SOUND, arch="gfx950"), llvm(22)).settled.outcome == "skip"
    with pytest.raises(MachineError, match="asks for a GPU"):
        plan(SOUND, llvm(22), runner="hip")


def test_a_program_is_built_again_when_a_library_changes_or_the_cache_is_damaged(llvm, tmp_path, monkeypatch):
    def status_with(value=None):
        if value is not None:
            text = f"int status() {{ return {value}; }}"
            subprocess.run(["c++", "-fPIC", "-xc++", "-c", "-", "-o", "libs.a"], input=text.encode(), check=True)
        job = plan(case, toolchain, simulate=True)
        return attempt(job)[""].evidence["exit_status"], blob_path(job.request.blobs["program"])

    toolchain = llvm(22)
    monkeypatch.setenv("REGRESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    case = source_case(tmp_path, "int status();\nint main() { return status(); }", "libs.a", "-lm", "-Werror")
    assert status_with(5)[0] == 5
    status, executable = status_with(6)
    assert status == 6
    executable.write_bytes(b"damaged")
    assert status_with() == (6, executable)
    monkeypatch.setattr("regress.toolchains.programs._link", None)
    monkeypatch.setattr("regress.toolchains.programs.compile_object", None)
    assert status_with() == (6, executable)


def test_a_link_error_is_a_build_error_and_a_missing_main_is_bad_input(llvm, tmp_path):
    job = plan(source_case(tmp_path, "int absent();\nint main() { return absent(); }"), llvm(22))
    assert (job.settled.outcome, "absent()" in job.settled.message) == ("build_error", True)
    with pytest.raises(InputError, match=r"a\.hip has no main"):
        plan(source_case(tmp_path, "__global__ void k() {}"), llvm(22))


def test_a_part_of_hip_that_our_headers_lack_points_to_rocm(llvm, tmp_path):
    job = plan(source_case(tmp_path, "#include <hip/hip_gl_interop.h>\nint main() {}"), llvm(22))
    assert "set `rocm` in regress.toml" in job.settled.message


def test_the_device_compile_command_runs_by_itself(llvm, tmp_path):
    command = [*compile_command(SOUND.kernel, "gfx1250", llvm(22)), "-S", "-emit-llvm", "-o", "-"]
    ir = subprocess.run(command, cwd=working_folder(SOUND.kernel), capture_output=True, text=True).stdout
    assert "amdgpu_kernel" in ir
    assert "fence" in ir
    assert "@main" not in ir


@pytest.fixture
def database(tmp_path):
    def write(*entries):
        (tmp_path / "build/compile_commands.json").write_text(json.dumps(entries))
        return tmp_path / "build"

    for folder in ("build", "my include"):
        (tmp_path / folder).mkdir()
    (tmp_path / "a.hip").touch()
    return write


def test_a_projects_flags_are_kept_without_its_compiler_target_and_outputs(tmp_path, database):
    command = (
        'ccache /opt/rocm/bin/amdclang++ -DNAME=\\"x\\" "-I../my include" -isystem . -O2 -x hip --offload-arch=gfx942 '
        "-mllvm -amdgpu-early-inline-all=true -MD -MT a.o -MF a.d -o a.o -c ../a.hip"
    )
    other = {"directory": str(tmp_path), "file": "sub/a.hip", "arguments": ["cc", "-DOTHER"]}
    build = database({"directory": str(tmp_path / "build"), "file": "../a.hip", "command": command}, other)
    expected = ('-DNAME="x"', f"-I{tmp_path}/my include", "-isystem", str(build), "-O2", "-mllvm")
    expected += ("-amdgpu-early-inline-all=true",)
    (tmp_path / "s.toml").write_text('[[cases]]\nname = "a"\nprogram = "a.hip"\ncompile_commands = "build"\n')
    cases = load_cases([tmp_path / "a.hip", tmp_path / "s.toml"], flags=SourceFlags((), str(build)))
    assert [case.kernel.flags for case in cases] == [expected, expected]


@pytest.mark.parametrize(
    ("flags", "message"), [([], "has no entry for"), (["-DA", "-DB"], "2 different ways"), ([3], "not a compilation")]
)
def test_a_database_without_one_answer_is_refused(tmp_path, database, flags, message):
    build = database(*({"directory": str(tmp_path), "file": "a.hip", "arguments": ["cc", flag]} for flag in flags))
    with pytest.raises(InputError, match=message):
        recorded_flags(build, str(tmp_path / "a.hip"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('program = "a.hip"\ngrid = 1', "`grid` has no meaning beside `program`"),
        ('program = "a.hip"\ncommand = "true"', "`command` has no meaning beside `program`"),
        ('program = "a.hip"\nargs = "1 2"', "args: expected list"),
        ('program = "s.toml"', "run it with `command`"),
        ('program = "b.hip"', "there is no file"),
        ('command = "true"\nflags = ["-O1"]', "`flags` goes with `program`"),
    ],
)
def test_a_wrong_program_case_is_refused(tmp_path, keys, message):
    (tmp_path / "a.hip").touch()
    (tmp_path / "s.toml").write_text(f'[[cases]]\nname = "a"\n{keys}\n')
    with pytest.raises(InputError, match=message):
        load_cases([tmp_path / "s.toml"], flags=NO_FLAGS)
