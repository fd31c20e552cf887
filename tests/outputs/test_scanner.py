import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regress.outputs.builtin import builtin_readers
from regress.outputs.capture import ChildExit
from regress.outputs.conclusion import conclude
from regress.outputs.patterns import CountReader
from regress.outputs.scanner import LINE_CHARACTERS, Scanner

LOG = (
    "\ufeff\x1b[0;32m[ RUN      ] \x1b[mGemm.Größe\r\nk.cpp:3: Failure\r\nValue of: équal\r\n"
    "  Actual: 1\r\n\r\n"
    "[  FAILED  ] Gemm.Größe (1 ms)\r\n10%\r20%\r[ RUN      ] Gemm.Next\n[       OK ] Gemm.Next (0 ms)"
).encode()


def read(chunks, readers=None):
    scanner = Scanner(readers or builtin_readers())
    for chunk in chunks:
        scanner.feed(chunk)
    return conclude(scanner.finish(0), ChildExit(0))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, len(LOG)), max_size=30))
def test_where_the_stream_is_cut_makes_no_difference(cuts):
    cuts = sorted(cuts)
    results = read(LOG[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    assert [(result.test, result.outcome, result.message) for result in results] == [
        ("Gemm.Größe", "fail", "k.cpp: Value of: équal\n  Actual: 1\nk.cpp:3"),
        ("Gemm.Next", "pass", ""),
    ]


@pytest.mark.parametrize("chunk_size", [1000, 4096, 65536])
def test_each_match_in_output_without_newlines_is_read_exactly_once(chunk_size):
    counter = CountReader(r"(?P<k>\d+) of (?P<n>\d+)")
    gaps = [*range(0, 3 * LINE_CHARACTERS, 211), 100_000, *[3] * 2000]
    data = b"".join(b"<1 of 10>" + b"x" * gap for gap in gaps)
    (result,) = read((data[start : start + chunk_size] for start in range(0, len(data), chunk_size)), [counter])
    assert result.k_of_n == (len(gaps), 10 * len(gaps))


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.data())
def test_no_jumble_of_markers_breaks_a_reader(data):
    markers = [marker for reader in builtin_readers() for marker in reader.markers if isinstance(marker, str)]
    lines = ["[ RUN      ] A.b", "t.py::a FAILED", "FAIL: s :: t (1 of 1)", "Start 1: a", "1 failed in 0.10s"]
    words = data.draw(st.lists(st.sampled_from([*markers, *lines * 5, *"\n" * 40, *" ,:1="]), max_size=40))
    assert read(["".join(words).encode()])
