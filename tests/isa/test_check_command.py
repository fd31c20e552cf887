import re
import xml.etree.ElementTree as ET

import pytest

from regress.resources import shipped
from regress.runners.isa import files as isa_files
from tests.isa.assembly import kernel_source

PIPELINE = shipped("kernels") / "lds_pipeline.hip"


@pytest.fixture
def check_command(regress):
    return lambda *args: regress("check", "--toolchain", "llvm@22", *args)


def test_a_hazard_is_shown_with_its_instructions_line_and_fix(check_command):
    done = check_command(PIPELINE, "-DDRAIN=0", "--flags", "-g -fno-unroll-loops")
    assert done.code == 1
    for expected in ("lds-read-at-barrier, certain", "ds_load_b128", "lds_pipeline.hip:", "Fix: "):
        assert expected in done.out


def test_json_has_every_kernel_and_files_are_known_by_content(check_command, compile_kernel, tmp_path):
    (tmp_path / "fixed ü.hip").write_bytes(compile_kernel(PIPELINE, "-DDRAIN=1"))
    (tmp_path / "odd.s").write_bytes(kernel_source(".long 0xffffffff").replace("\n", "\r\n").encode())
    done = check_command("fixed ü.hip", "odd.s", "--count", "reads=^ds_load", "--json", "--junit", "out.xml")
    clean, unknown = done.json["kernels"]
    assert (done.code, clean["file"], clean["name"], clean["status"]) == (3, "fixed ü.hip", "pipeline", "clean")
    assert (clean["resources"]["lds_bytes"], clean["resources"]["reads"]) == (4096, 1)
    assert (unknown["status"], unknown["findings"]) == ("unknown", [])
    assert "0xFFFFFFFF" in unknown["unknown"][0]
    assert len(ET.parse(tmp_path / "out.xml").findall(".//testcase/error")) == 1


def test_a_waived_finding_is_listed_and_no_hazard(check_command):
    done = check_command(PIPELINE, "-DDRAIN=0", "--waive", "lds-read-at-barrier=a test", "--json")
    [kernel] = done.json["kernels"]
    assert (done.code, kernel["status"], kernel["findings"][0]["waived"]) == (0, "clean", "a test")


def test_a_stated_block_lets_addresses_be_proved(check_command, tmp_path):
    (tmp_path / "rows.hip").write_text("""
        __global__ void rows(int* out) {
          __shared__ int tile[2][64];
          const int item = threadIdx.y * 16 + threadIdx.x;
          tile[0][item] = out[item];
          __syncthreads();
          tile[1][item] = item;
          __builtin_amdgcn_s_barrier();
          out[item] = tile[0][item ^ 32];
          __syncthreads();
          out[item + 64] = tile[1][item ^ 32];
        }""")
    for block, certainties in (([], ["possible"]), (["--block", "16,4"], []), (["--block", "16,8"], ["certain"])):
        [kernel] = check_command("rows.hip", *block, "--json").json["kernels"]
        assert [finding["certainty"] for finding in kernel["findings"]] == certainties


def test_a_block_that_the_kernel_cannot_run_with_is_refused(check_command, tmp_path):
    required = ".reqd_workgroup_size: [128, 1, 1]\n    .sgpr_count"
    (tmp_path / "k.s").write_text(kernel_source("").replace(".sgpr_count", required))
    done = check_command("k.s", "--block", "32", "--json")
    assert (done.code, "runs only with 128,1,1" in done.json["error"]) == (2, True)


def test_each_barrier_is_listed_with_its_target_and_file(check_command, tmp_path):
    wmma = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]"
    loop = f".Ltop: s_barrier_signal -1; {wmma}; s_barrier_wait -1; s_cbranch_scc1 .Ltop"
    (tmp_path / "k.s").write_text(kernel_source(loop))
    assert re.search(r"(?ms)^Kernels in k\.s \(gfx1250\).*^1 +0x\w+ +0 +1 +0 +k$", check_command("k.s").out)


def test_a_source_that_does_not_build_is_a_finding_and_the_rest_is_checked(check_command, tmp_path):
    (tmp_path / "broken.hip").write_text("__global__ void k() { nonsense; }")
    done = check_command("broken.hip", PIPELINE, "-DDRAIN=1", "--json")
    assert (done.code, done.json["kernels"][0]["status"]) == (1, "clean")
    assert "nonsense" in done.json["build_errors"][0]["message"]


def test_a_file_without_kernels_is_no_answer(check_command, tmp_path):
    (tmp_path / "helpers.hip").write_text("__device__ int one() { return 1; }")
    done = check_command("helpers.hip")
    assert (done.code, "helpers.hip has no kernel" in done.out) == (3, True)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["missing.hip"], "missing.hip: cannot be read"),
        (["notes.txt"], "notes.txt: it is not a code object"),
        (["short.co"], "short.co: the code object is truncated"),
        (["whole.co", "--arch", "gfx950"], "it holds code for gfx1250, not gfx950"),
        (["whole.co", "--entry", "pipelin"], "did you mean 'pipeline'"),
        (["whole.co", "--block", "16,16"], "takes at most 128 work-items"),
        (["whole.co", "--count", "reads=("], "is not a regular expression"),
        (["whole.co", "--count", "reads=" + "(" * 2000], "is not a regular expression"),
        (["whole.co", "--count", r"slow=(.|..|.*)*\1\1\1\d{9}"], "for one search; simplify it"),
        (["/dev/zero"], "/dev/zero: it is not a code object"),
    ],
)
def test_bad_input_gets_a_clear_message(check_command, compile_kernel, tmp_path, args, message):
    whole = compile_kernel(PIPELINE, "-DDRAIN=1")
    for name, content in {"whole.co": whole, "short.co": whole[:2000], "notes.txt": b"hello"}.items():
        (tmp_path / name).write_bytes(content)
    done = check_command(*args, "--json")
    assert (done.code, message in done.json["error"]) == (2, True)


def test_workers_give_the_same_answers_in_the_same_order(compile_kernel, tmp_path, monkeypatch):
    monkeypatch.setattr(isa_files, "BYTES_WORTH_WORKERS", 0)
    files = [tmp_path / f"{drain}.co" for drain in (0, 1)]
    for drain, file in enumerate(files):
        file.write_bytes(compile_kernel(PIPELINE, f"-DDRAIN={drain}"))
    alone, shared = (
        isa_files.check_files(list(map(str, files)), isa_files.CheckOptions("llvm@22", slots=slots), print)
        for slots in (1, 2)
    )
    assert shared == alone
    assert [kernel.report.status for kernel in shared.kernels] == ["hazard", "clean"]
