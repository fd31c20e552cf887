import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from regress import patterns
from regress.errors import InputError
from regress.model import Metric, Needs, Outcome, Toolchain
from regress.outputs.base import OutputReader
from regress.runners.command import machine
from regress.runners.command.result_files import result_files

COUNT = r"(?P<k>[\d,]+) wrong in (?P<n>[\d,]+)"
PASSING_XML = '<testsuite><testcase name="a"/></testsuite>'


@pytest.mark.parametrize(
    ("line", "outcome", "named", "status"),
    [
        ("echo bad; exit 1", "fail", "exit status 1", 1),
        ("exit 125", "fail", "exit status 125", 125),
        ("exit 124", "timeout", "exit status 124", 124),
        ("timeout -s KILL 0.05 sleep 60; exit $?", "timeout", "killed by SIGKILL", 137),
        ("exit 255", "fail", "exit status 255", 255),
        ("kill -SEGV $$", "crash", "killed by SIGSEGV", 139),
        ("exit 139", "crash", "killed by SIGSEGV", 139),
        ("echo 'LLVM ERROR: Cannot select'; kill -ABRT $$", "crash", "LLVM ERROR: Cannot select", 134),
        ("echo 'KeyError: 3'; exit 1", "fail", "KeyError: 3", 1),
        ("true; no-such-program", "error", "no-such-program: not found", 127),
        ("exit 127", "error", "was not found", 127),
        ("true; /dev/null", "error", "cannot be executed", 126),
        ("true; no-such-program | cat", "error", "a program is missing", 0),
        (f"'{sys.executable}' absent.py", "error", "a program is missing", 2),
    ],
)
def test_how_a_command_ends(reproducer, line, outcome, named, status):
    result = reproducer(line).only()
    assert (result.outcome, result.evidence["exit_status"]) == (outcome, status)
    assert named in result.message.splitlines()[0]


def test_a_kill_from_outside_is_the_machines_fault(reproducer, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "VMSTAT", tmp_path / "vmstat")
    assert reproducer("kill -KILL $$").only().outcome == "crash"
    for line in ("kill -TERM $$", "echo oom_kill 1 > vmstat; kill -KILL $$"):
        result = reproducer(line).only()
        assert (result.outcome, result.machine_fault) == ("error", True)


@pytest.mark.parametrize(("hip_status", "outcome"), [(100, "error"), (0, "fail")])
def test_a_hip_program_that_fails_for_want_of_a_gpu_is_no_hit(reproducer, tmp_path, monkeypatch, hip_status, outcome):
    monkeypatch.setattr(machine, "GPU_DRIVERS", ("/absent",))
    (tmp_path / "hip.c").write_text(f"int hipGetDeviceCount(int *n) {{ return {hip_status}; }}")
    (tmp_path / "main.c").write_text("int hipGetDeviceCount(int *); int main() { hipGetDeviceCount(0); return 1; }")
    build = "cc -shared -fPIC hip.c -o libamdhip64.so && cc main.c -L. -lamdhip64 -Wl,-rpath,$PWD -o repro"
    subprocess.run(build, shell=True, cwd=tmp_path, check=True)
    result = reproducer("timeout 60 ./repro").only()
    assert (result.outcome, "there is no GPU" in result.message) == (outcome, outcome == "error")
    assert reproducer("./repro", gpu=False).only().outcome == "fail"


def test_output_that_was_cut_short_is_no_pass(reproducer, monkeypatch):
    monkeypatch.setattr("regress.outputs.capture.LINGER_SECONDS", 0.4)
    result = reproducer("echo '[ RUN      ] A.b'; yes &").only()
    assert (result.outcome, "cut short" in result.message) == ("error", True)


def test_a_pattern_runs_a_line_at_a_time_and_in_bounded_time(printing, monkeypatch):
    assert printing("all is well\n" * 20_000, fail_on=("[^:]*: FAILED",)).only().outcome == "pass"
    assert printing("a\nb\nc  d\n", fail_on=(r"a\s+b", r"^c\s+d$")).only().message == "c  d"
    monkeypatch.setattr(patterns, "MATCH_SECONDS", 0.05)
    result = printing("a" * 60 + "b\n", fail_on=("(a|aa)+$",)).only()
    assert (result.outcome, "(a|aa)+$" in result.message) == ("error", True)


def test_a_pass_keeps_no_log_and_a_hit_does(printing):
    assert (printing("KeyError: handled\n").only().log, printing("text\n", 1).only().log) == ("", "text\n")


def test_a_bisects_untestable_status_is_a_skip(printing):
    assert printing("Incorrect results", 125, env={"REGRESS_SKIP_STATUS": "125"}).only().outcome == "skip"


@pytest.mark.parametrize(
    ("text", "status", "keys", "outcome"),
    [
        ("a\nMISMATCH\n", 0, {"fail_on": ("^MISMATCH$",)}, "fail"),
        ("a\r\nMISMATCH\r\n", 0, {"fail_on": ("^MISMATCH$",)}, "fail"),
        ("no MISMATCH\n", 0, {"fail_on": ("^MISMATCH$",)}, "pass"),
        ("one\ntwo", 0, {"pass_on": ("one", "two")}, "pass"),
        ("one\n", 0, {"pass_on": ("one", "two")}, "fail"),
        ("", 0, {"pass_on": ("one",)}, "fail"),
        ("one\n", 1, {"pass_on": ("one",)}, "fail"),
        ("no fp8\n", 77, {"skip_on": ("no fp8",), "pass_on": ("one",)}, "skip"),
        ("no fp8\n", 139, {"skip_on": ("no fp8",)}, "crash"),
        ("no fp8\nMISMATCH\n", 0, {"skip_on": ("no fp8",), "fail_on": ("MISMATCH",)}, "fail"),
        ("MISMATCH\n", 127, {"fail_on": ("MISMATCH",)}, "error"),
        ("Incorrect results\n", 0, {"readers": ()}, "pass"),
    ],
)
def test_a_suites_patterns(printing, text, status, keys, outcome):
    assert printing(text, status, **keys).only().outcome == outcome


@pytest.mark.parametrize(
    ("text", "status", "outcome", "hits", "runs"),
    [
        ("1,523 wrong in 144,384", 0, "fail", 1523, 144384),
        ("1 wrong in 10\n2 wrong in 30", 1, "fail", 3, 40),
        ("0 wrong in 500", 0, "pass", 0, 500),
        ("0 wrong in 500", 134, "crash", 1, 501),
        ("0 wrong in 0", 0, "error", 0, 0),
        ("7 wrong in 5", 0, "error", 0, 0),
        ("", 0, "error", 0, 0),
    ],
)
def test_hits_counted_inside_the_program(printing, text, status, outcome, hits, runs):
    result = printing(text, status, count=COUNT).only()
    assert (result.outcome, result.hits, result.runs) == (outcome, hits, runs)


def test_a_suites_metric_takes_its_last_value_and_overrides_a_readers(printing):
    metrics = {"tflops": Metric(r"([\d.]+) TFlops"), "loss": Metric(r"loss (\S+)")}
    result = printing("Perf: 1 ms, 9.5 TFlops\nPerf: 2 ms, 4.5 TFlops\nloss nan", metrics=metrics).only()
    assert result.metrics == {"tflops": 4.5, "ms": 1.0}


def test_the_environment_and_the_launcher(reproducer, tmp_path, monkeypatch):
    monkeypatch.setenv("INHERITED", "kept")
    toolchain = Toolchain("t", "t", launcher=("env", "LAUNCHED=yes"))
    line = 'echo "$INHERITED $GIVEN $LAUNCHED $REGRESS_SEED $PWD"; false'
    program = reproducer(line, env={"GIVEN": "é"}, toolchain=toolchain)
    assert [program.only(seed=seed).log for seed in (7, 8)] == [f"kept é yes {n} {tmp_path}\n" for n in (7, 8)]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (["no-such-program"], "not found on PATH"),
        ("no-such-program --flag | cat", "not found on PATH"),
        ("'./bin/my test' 1 2", "./bin/my test was not found"),
        (["./plain"], "chmod"),
        (["plain"], "write ./plain"),
        ("echo 'unclosed", "sh cannot read"),
    ],
)
def test_a_command_that_cannot_start_is_bad_input(reproducer, tmp_path, line, complaint):
    (tmp_path / "plain").touch()
    with pytest.raises(InputError, match=complaint):
        reproducer(line)


@pytest.mark.parametrize(
    "line",
    ["cd / && true", "A=1 true", "f() { true; }; f", "(true)", "! false", "2>&1 true", "absent 2>&- || true"],
)
def test_shell_syntax_is_not_taken_for_a_missing_program(reproducer, line):
    assert reproducer(line).only().outcome == "pass"


@pytest.mark.parametrize(
    ("text", "name"),
    [("-n\u00a01", "no-break space"), ("\u2013n", "en dash"), ("\u201ca b\u201d", "left double quotation mark")],
)
def test_typeset_characters_are_refused_unless_quoted(reproducer, text, name):
    with pytest.raises(InputError, match=name):
        reproducer(f"true {text}")
    assert reproducer(f"true '{text}' \"{text}\" a\u2013b # {text}").only().outcome == "pass"


def test_a_program_is_found_on_the_cases_own_path_and_may_vanish_later(reproducer, tmp_path):
    script = tmp_path / "my tést"
    script.write_text("#!/bin/sh\n")
    script.chmod(0o755)
    program = reproducer([script.name], env={"PATH": "."})
    assert program.only().outcome == "pass"
    script.unlink()
    assert program.only().outcome == "error"


def test_a_pattern_that_could_never_match_is_refused(reproducer):
    assert reproducer("true", fail_on=(r"wrong[^\n]*", r"C:\\new")).only().outcome == "pass"
    with pytest.raises(InputError, match="a line at a time"):
        reproducer("true", fail_on=(r"Result:\nwrong",))


def test_an_unknown_reader_is_named(reproducer):
    with pytest.raises(InputError, match="did you mean 'googletest'"):
        reproducer("true", readers=("googltest",))


def test_unmet_needs_skip_and_say_what_is_needed(reproducer, tmp_path):
    needs = Needs(files=("$BUILD/gemm",), hint="build CK")
    assert reproducer("$BUILD/gemm", needs=needs).only().message == "needs $BUILD to be set: build CK"
    result = reproducer("$BUILD/gemm", needs=needs, env={"BUILD": str(tmp_path)}).only()
    assert (result.outcome, result.message) == ("skip", f"needs {tmp_path}/gemm: build CK")


def test_a_stale_result_file_is_never_read_and_never_removed(reproducer, tmp_path):
    program = reproducer(f"[ $REGRESS_SEED = 2 ] || echo '{PASSING_XML}' > r.xml", results="r.xml")
    assert [program.outcomes(seed=seed) for seed in (1, 1, 2)] == [
        {"a": "pass"},
        {"a": "pass"},
        {"": "error"},
    ]
    assert (tmp_path / "r.xml").exists()


@pytest.mark.parametrize("path", ["r.xml", "r-$REGRESS_SEED.xml", "$REGRESS_RESULTS/r.xml"])
def test_parallel_attempts_never_read_each_others_file(reproducer, path):
    line = f"""echo "<testsuite><testcase name='$REGRESS_SEED'/></testsuite>" > {path}; sleep 0.1"""
    programs = [reproducer(line, results=path) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        seen = pool.map(lambda seed: list(programs[seed](seed=seed)), range(4))
    assert list(seen) == [["0"], ["1"], ["2"], ["3"]]


def test_waiting_too_long_for_a_shared_file_is_no_hit(reproducer, tmp_path):
    with result_files("r.xml", str(tmp_path), {}, 60):
        result = reproducer("true", results="r.xml", timeout=0.1).only()
    assert (result.outcome, "$REGRESS_RESULTS" in result.message) == ("error", True)


@pytest.mark.parametrize(("ending", "outcome"), [("true", "error"), ("kill -SEGV $$", "crash")])
def test_half_a_result_file_gives_none_of_its_tests(reproducer, ending, outcome):
    assert reproducer(f"echo '{PASSING_XML[:-5]}' > r.xml; {ending}", results="r.xml").outcomes() == {"": outcome}


def test_a_failing_status_is_not_hidden_by_a_passing_file(reproducer):
    program = reproducer(f"echo '{PASSING_XML}' > r.xml; exit 1", results="r.xml")
    assert program.outcomes() == {"a": "pass", "": "fail"}


class ChecksumReader(OutputReader):
    name = "checksum"
    markers = ("checksum",)

    def read_line(self, line, reading):
        reading.report(Outcome.FAIL if "BAD" in line else Outcome.PASS, line)


def test_a_reader_takes_a_few_lines(printing):
    result = printing("x\nchecksum BAD\n", plugins=[ChecksumReader()]).only()
    assert (result.outcome, result.message, result.evidence["readers"]) == (
        "fail",
        "checksum BAD",
        ["checksum"],
    )


FLOOD = """
import sys
from regress.model import *
from regress.runners.command.runner import CommandRunner

case = Case("c", Command(sys.argv[1], "/"))
(result,) = CommandRunner().run(Request(case, NO_TOOLCHAIN, "command"), Turn(1, Device("host")))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(f'["{result.outcome}", {len(result.log)}, {peak}]')
"""


@pytest.mark.parametrize("flood", ["yes 'out[1] = 0.5'", r"tr '\0' '\377' </dev/zero"])
def test_a_failure_in_the_middle_of_a_flood_is_seen_in_bounded_memory(flood):
    line = f"{flood} | head -c 60M; printf 'Error: Incorrect results!'; {flood} | head -c 60M"
    printed = subprocess.run([sys.executable, "-c", FLOOD, line], capture_output=True)
    outcome, log_characters, peak_kib = json.loads(printed.stdout)
    assert (outcome, log_characters < 70_000, peak_kib < 60 * 1024) == ("fail", True, True)
