import pytest

from regress.flaky.signatures import MAX_SIGNATURE, signature_of
from regress.model import Outcome

# Each group is one bug.
BUGS = [
    (
        "Error: Incorrect results!   out[4194400] != ref[4194400]: 59 != -38",
        "2: Error: Incorrect results! out[7] != ref[7]: -nan != 1.5e-03\r\nmax err: 4",
    ),
    ("sums[3, 4] is 0.25, expected 1", "\x1b[31msums[111, 35] is inf, expected -2.5\x1b[0m"),
    ("tiles[3, 4] is 0.25, expected 1",),
    ("out0[1] is wrong",),
    ("out1[1] is wrong",),
    ("killed by signal 11",),
    ("killed by signal 6",),
    ("exit status 1",),
    ("exit status 2",),
    (
        "Memory access fault by GPU node-2 (Agent handle: 0x55d0c8) on address 0x7f12000. Reason: Unknown.",
        "Memory access fault by GPU node-4 (Agent handle: 0x1) on address (nil). Reason: Unknown.",
    ),
    (
        "gemm: /a/build-22/src/gemm.cpp:41: void run(): Assertion `n == 4' failed.",
        "gemm: ../src/gemm.cpp:57: void run(): Assertion `n == 4' failed.",
    ),
    ("gemm: gemm.cpp:41: void run(): Assertion `n == 8' failed.",),
    ("/tmp/x1/test_gemm.cpp:10: Failure", "/home/ci/test_gemm.cpp:10: Failure"),
    ("test_gemm.cpp:20: Failure",),
    ("cannot read /tmp/tmpab_x/out.bin", "cannot read /tmp/pytest-3/k0/other"),
    ("2026-01-02T03:04:05Z no answer after 300 ms", "2026-11-12 13:14:15,123 no answer after 1.5s"),
    ("v12 is read before its load", "v[4:7] is read before its load"),
    ("found 1 wrong value", "found 1,024 wrong values"),
    ("digest 9f86d081884c7d65 differs", "digest e3b0c44298fc1c14 differs"),
]


@pytest.mark.parametrize("messages", BUGS)
def test_one_bug_has_one_name(messages):
    assert len({signature_of(Outcome.FAIL, message) for message in messages}) == 1


def test_different_bugs_keep_different_names():
    assert len({signature_of(Outcome.FAIL, messages[0]) for messages in BUGS}) == len(BUGS)


def test_the_outcome_is_part_of_the_name():
    assert signature_of(Outcome.TIMEOUT, "") == "timeout"
    assert signature_of(Outcome.CRASH, "\n at 0x10\nmore") == "crash: at N"


def test_a_runaway_line_is_cut():
    assert len(signature_of(Outcome.FAIL, "x" * 10**6)) == len("fail: ") + MAX_SIGNATURE
