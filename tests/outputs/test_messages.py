import json

import pytest

from regress.errors import InputError
from regress.flaky.signatures import signature_of
from regress.model import Toolchain

PERF = "Perf: 0.61 ms, 351.5 TFlops, 154.2 GB/s, DeviceGemmMX<256, 128x128>\n"
UNSUPPORTED = "DeviceGemm<64> does not support this problem\n"
WRONG = "Error: Incorrect results!   out[4194400] != ref[4194400]: 59 != -38\n"
BENCH = "[0]:transA,transB,m,hipblaslt-Gflops,hipblaslt-GB/s,us,norm_error,atol,rtol\n"
TENSILE = "run,problem-progress,solution-progress,operation,problem-sizes,solution,validation,time-us,gflops\n"
FAULT = "Memory access fault by GPU node-{} (Agent handle: 0x55d0) on address 0x7f2a000. Reason: {}.\n"
HANG = "HW Exception by GPU node-2 (Agent handle: 0x55d0) reason :{}\n"
RACE = (
    "RACE kernel=gemm symbol=_Z4gemm dispatch=1 type=LDS access=read reg=4 wave={} lane=0 wg=0,0,0\n"
    "==> ds_load_b128 v[0:3], v4\n==> global_load_async_to_lds_b128 v1, v2, s[0:1]\nEND_RACE\n"
)
ROCBLAS = "transA,transB,M,rocblas-Gflops,us,norm_error_1,norm_error_2\n"
AITER = "[aiter] gemm m=64: 41.2 us [checkAllclose atol=0.01 rtol=0.01 {}]\n"
HIP_7_FAULT = (
    "Warning: Queue error - HSA_STATUS_ERROR_MEMORY_FAULT\n"
    ":0:rocdevice.cpp :3905: 538 us:  Memory Fault Error [host: h, GPU index: 0, faulting addr: 0x7fb0, kernel: k]\n"
)
DISPATCH = '[rocjitsu] Kernel dispatch: "gemm" grid=2\n'


@pytest.mark.parametrize("prefix", ["", "2: ", "2026-03-01T10:00:00.123Z "])
@pytest.mark.parametrize(
    ("text", "status", "outcome", "reader"),
    [
        (PERF, 0, "pass", "ck"),
        (WRONG + PERF, 0, "fail", "ck"),
        ("max err: 97, number of errors: 12, 0.01% wrong values\n", 0, "fail", "ck"),
        ("max err: 191\n", 0, "fail", "ck"),
        ("[fp16] b:2, 0.1 ms, 20.5 TFlops, 80 GB/s, valid:n\n", 0, "fail", "ck"),
        ("[fp16] b:2, 0.1 ms, 20.5 TFlops, 80 GB/s, valid:y\n", 0, "pass", "ck"),
        (UNSUPPORTED, 0, "skip", "ck"),
        (UNSUPPORTED + "Best Perf: 0 ms, 0 TFlops, 0 GB/s\n", 0, "skip", "ck"),
        (UNSUPPORTED + PERF + UNSUPPORTED, 0, "pass", "ck"),
        (UNSUPPORTED + PERF, 1, "fail", "ck"),
        (BENCH + "    N,T,128,58624.5,608.0,24.5,1e-07,1e-05,0.001\n", 0, "pass", "hipblaslt-bench"),
        (BENCH + "    N,T,128,58624.5,608.0,24.5,0.3,failed,failed\n", 0, "fail", "hipblaslt-bench"),
        ("Found 12 incorrect values in 4096 total values compared.\n", 0, "fail", "tensilelite"),
        (TENSILE + '0,0/0,0/3,Contraction,"(128,128,1,64)",Cijk,FAILED,12.5,800\n', 0, "fail", "tensilelite"),
        (TENSILE + '0,0/0,0/3,Contraction,"(128,128,1,64)",Cijk,PASSED,12.5,800\n', 0, "pass", "tensilelite"),
        (FAULT.format(2, "Page not present or supervisor privilege"), 134, "crash", "gpu-runtime"),
        (
            ":0:rocdevice.cpp:2875: Queue 0x7f aborting with error : HSA_STATUS_ERROR_EXCEPTION",
            0,
            "crash",
            "gpu-runtime",
        ),
        (HANG.format("GPU Hang"), 134, "crash", "gpu-runtime"),
        (RACE.format(1), 0, "fail", "rocjitsu"),
        ("RACE type=VGPR reg=3\nfree text", 0, "fail", "rocjitsu"),
        ("[rj warn] HAZARD checker=memory-wait pc=0x40\nv_add\nEND_HAZARD\n", 0, "fail", "rocjitsu"),
        ("rocjitsu: cannot open gfx1250.json\n", 1, "error", "rocjitsu"),
        (DISPATCH, 0, "pass", "rocjitsu"),
        (HIP_7_FAULT, 0, "crash", "gpu-runtime"),
        ("hip error: unspecified launch failure\n", 0, "crash", "gpu-runtime"),
        ("found 0 instances\nBest Perf for datatype = f16 : 0 ms, 0 TFlops, 0 GB/s, \n", 0, "skip", "ck"),
        (
            TENSILE + '0,0/0,0/0,Contraction,"(128,1)",Cijk,DID_NOT_SATISFY_ASSERTS,-nan,-nan\n',
            0,
            "skip",
            "tensilelite",
        ),
        (TENSILE + '0,0/0,0/0,Contraction,"(128,1)",Cijk,INVALID,-nan,-nan\n', 0, "fail", "tensilelite"),
        (ROCBLAS + "N,N,128, 400, 10.4, 1e-07, 0\n", 0, "pass", "rocblas-bench"),
        (ROCBLAS + "N,N,128, 400, 10.4, 1e-07, inf\n", 0, "fail", "rocblas-bench"),
        (AITER.format("\x1b[31mfailed!\x1b[0m"), 0, "fail", "aiter"),
        (AITER.format("catastrophic!"), 0, "fail", "aiter"),
        (AITER.format("warning!") + AITER.format("passed~"), 0, "pass", "aiter"),
    ],
)
def test_what_a_line_means(printing, prefix, text, status, outcome, reader):
    result = printing("".join(prefix + line for line in text.splitlines(keepends=True)), status).only()
    assert (result.outcome, result.evidence["readers"], result.machine_fault) == (outcome, [reader], False)
    assert result.runs <= 1


@pytest.mark.parametrize(
    "text",
    [
        "max err: 0",
        "all good, max err: 1e-07",
        "max err: 1e-07 (tolerance 1e-05)",
        "gemm 128x128: max err: 1e-07",
        "[INFO] max err: 1e-07",
        "Incorrect results: 0",
        "+ grep -c 'Incorrect results' log\n0",
        "./run.sh: line 2: rocm-smi: command not found\nall done",
        "Aborted transactions: 0",
        "invalid:none",
        "TRACE id=4",
        "tuning: HIP out of memory, trying a smaller tile",
        "expected hipErrorNoDevice",
    ],
)
def test_harmless_lines_that_look_alike(printing, text):
    assert printing(text).only().outcome == "pass"


@pytest.mark.parametrize(
    ("text", "blames_machine"),
    [
        (FAULT.format(2, "DRAM ECC failure"), True),
        (FAULT.format(2, "SRAM ECC failure"), True),
        (HANG.format("ECC"), True),
        ("HIP error: no ROCm-capable device is detected\n", True),
        ("HIP error: invalid device ordinal\n", True),
        ("  what():  HIP runtime error: out of memory.\n", True),
        ("Callback: Queue 0x7f Aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES: The runtime failed\n", True),
        ("RuntimeError: No HIP GPUs are available\n", True),
        ("  what():  std::bad_alloc\n", True),
        ("OSError: [Errno 28] No space left on device\n", True),
        ("  what():  HIP runtime error: invalid kernel file.\n", False),
        ("hipErrorNoBinaryForGpu: Unable to find code object\n", False),
        ("HIP error: invalid device function\n", False),
        ("no kernel image is available for execution on the device\n", False),
    ],
)
@pytest.mark.parametrize("status", [0, 1, 134])
def test_what_is_not_a_trial(printing, text, blames_machine, status):
    result = printing(text + WRONG, status).only()
    assert (result.outcome, result.machine_fault) == ("error", blames_machine)


def test_the_best_instance_gives_the_metrics_even_of_a_wrong_run(printing):
    slower = "Perf: 1.22 ms, 175.7 TFlops, 77.1 GB/s, Other\n"
    assert printing(PERF + WRONG + slower).only().metrics == {"ms": 0.61, "tflops": 351.5, "gb_per_s": 154.2}
    row = "    N,T,128,3.2733e+06,608.0,24.5,0,0,0\n"
    assert printing(BENCH + row).only().metrics == {"gflops": 3273300, "gb_per_s": 608, "us": 24.5, "norm_error": 0}
    rows = f"{ROCBLAS}N,N,128, 400, 10.4, 0.5, 0.93\n{ROCBLAS}N,N,64, 300, 12, 0, 0\n"
    assert printing(rows).only().metrics == {"gflops": 400, "us": 10.4, "norm_error": 0.93}


def test_one_bug_has_one_signature(printing):
    def signature(text):
        result = printing(text, 1).only()
        return signature_of(result.outcome, result.message)

    assert signature(WRONG) == signature("Error: Incorrect results! out[7] != ref[7]: nan != 1.5e-3\n")
    assert signature(HIP_7_FAULT + FAULT.format(2, "Unknown")) == signature(FAULT.format(2, "Unknown"))
    assert signature(RACE.format(1)) == signature(RACE.format(3)) != signature(WRONG)
    assert signature(FAULT.format(2, "Unknown")) == signature(FAULT.format(9, "Unknown"))
    assert signature(FAULT.format(2, "Unknown")) != signature(FAULT.format(2, "Write access to a read-only page"))


def test_a_race_report_names_both_instructions(printing):
    message = printing(RACE.format(1)).only().message
    assert message.startswith("rocjitsu's report: LDS race in gemm\n")
    assert message.count("==>") == 2


@pytest.fixture
def emulator(tmp_path):
    launcher = tmp_path / "rocjitsu"
    launcher.write_text('#!/bin/sh\nshift 3\nexec "$@"\n')
    launcher.chmod(0o755)

    def configured(**config):
        (tmp_path / "config.json").write_text(json.dumps(config))
        return Toolchain("emulated", "e", launcher=(str(launcher), "--config", "config.json", "--"))

    return configured


def test_a_run_is_clean_of_races_only_if_the_detector_saw_it(printing, emulator):
    assert printing("", toolchain=emulator()).only().outcome == "pass"
    assert printing("", toolchain=emulator(plugins={"race": {}})).only().outcome == "error"
    assert printing(DISPATCH, toolchain=emulator(plugins={"race": {}})).only().outcome == "pass"


def test_race_reports_that_would_go_unseen_are_refused(printing, emulator):
    with pytest.raises(InputError, match="stderr"):
        printing("", toolchain=emulator(plugins={"race": {}}, sinks={"types": ["file"], "dir": "logs"}))


@pytest.mark.parametrize(
    ("text", "status", "outcome"),
    [
        ("bash: line 1: gemm: command not found\n", 0, "error"),
        ("./run.sh: line 3: ./bin/gemm: No such file or directory\n\n", 1, "error"),
        ("./gemm: error while loading shared libraries: libx.so: cannot open shared object file\n", 0, "error"),
        ("make: ./gemm: No such file or directory\nmake: *** [Makefile:2: check] Error 127\n", 2, "error"),
        ("make: *** [Makefile:2: check] Error 1\n", 2, "fail"),
        (PERF + "Segmentation fault (core dumped)\n", 0, "crash"),
        ("./run.sh: line 3:  4242 Aborted                 ./gemm\n", 0, "crash"),
    ],
)
def test_an_ending_that_a_pipe_or_a_wrapper_hides(printing, text, status, outcome):
    assert printing(text, status).only().outcome == outcome
