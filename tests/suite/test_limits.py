"""Input past a limit is refused with a message, before it is read or expanded."""

import tracemalloc

import numpy as np
import pytest

from regress.errors import InputError
from regress.inputs import MAX_FILE_BYTES
from regress.model import Argument
from regress.suite.arrays import contents_of, read_array
from regress.suite.loading import load_cases
from regress.suite.selection import selected
from regress.suite.templates import filler


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("x = " + "[" * 500 + "]" * 500, "nested deeper"),
        ("x = " + "[" * 40 + "]" * 40, "nested deeper"),
        ("[" + ".".join(["a"] * 2000) + "]", "nested deeper"),
        ("repeat = " + "9" * 5000, "more than 64 bits"),
        ("repeat = 0x" + "f" * 5000, "more than 64 bits"),
        ("[[cases]]\nname = 'c'\ncommand = '" + "{{" * 5000 + "'", "more expressions than the limit"),
    ],
    ids=lambda text: text[:12],
)
def test_oversized_toml_is_refused(tmp_path, text, said):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=rf"s\.toml.*{said}"):
        load_cases([tmp_path / "s.toml"])


def test_a_huge_or_endless_file_is_refused(tmp_path):
    with (tmp_path / "s.toml").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    for path in (tmp_path / "s.toml", "/dev/zero"):
        with pytest.raises(InputError, match="larger than the limit of 32 MiB"):
            load_cases([path])


def test_the_filled_in_cases_have_a_limit_together(tmp_path, monkeypatch):
    monkeypatch.setattr("regress.suite.loading.MAX_CASES_BYTES", 1 << 20)
    command = "command = \"{{ 'a' * 90000 }}\""
    (tmp_path / "s.toml").write_text(f"[[cases]]\nname = 'c'\n{command}\nparams.n = {list(range(20))}")
    with pytest.raises(InputError, match="more than the limit of 1 MiB"):
        load_cases([tmp_path / "s.toml"])


@pytest.mark.parametrize(
    "expression",
    [
        "[[n] * 99999] * 99999",
        "n | round(-1000000000)",
        "'%0800000000d' % n",
        "'%*d' % (800000000, n)",
        "'%0800000000d' | format(n)",
        "'{:800000000}'.format(n)",
        "'{:{}d}'.format(n, 800000000)",
        "'{:{w}d}'.format_map({'w': 800000000})",
        "'a'.ljust(800000000)",
        "'a' | center(width=800000000)",
        "('a' * 99999) | replace('a', 'b' * 99999)",
        "('a' * 99999).join('b' * 99999)",
        "([n] * 3000) | map('center', 3000) | map('center', 3000) | list",
        "[n] | batch(800000000, 0) | list",
        "(2 ** 40000) * (2 ** 40000) * (2 ** 40000)",
    ],
)
def test_an_expression_cannot_build_a_huge_value(expression):
    with pytest.raises(InputError, match="longer than the limit"):
        filler("{{ " + expression + " }}")({"n": 1})


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("'%05d' % n", "3000000"),
        ("'size 4000000: {:,}'.format(n)", "size 4000000: 3,000,000"),
        ("n % 7", 3),
        ("missing | default(2 ** 40)", 2**40),
        ("[n, 5] | min", 5),
        ("'a,b'.split(',') | map('upper') | join('-')", "A-B"),
        ("(n / 7) | round(2)", 428571.43),
    ],
)
def test_ordinary_expressions_are_not_limited(expression, value):
    assert filler("{{ " + expression + " }}")({"n": 3_000_000}) == value


def test_a_deeply_nested_selection_is_refused():
    with pytest.raises(InputError, match="nested too deeply"):
        selected("(" * 5000 + "a", ["a"])


def test_a_random_buffer_takes_little_more_memory_than_its_size():
    size = 20 << 20
    contents_of(Argument("a", "float8_e4m3fn", shape=(1,)), {}, 0)  # The imports are not to be measured.
    tracemalloc.start()
    contents_of(Argument("a", "float8_e4m3fn", shape=(size,)), {}, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * size


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool", "float8_e8m0fnu"])
def test_the_size_of_a_chunk_does_not_change_the_random_values(dtype, monkeypatch):
    buffer = Argument("a", dtype, shape=(33, 31))
    whole = contents_of(buffer, {}, 5)
    monkeypatch.setattr("regress.suite.arrays._CHUNK_ELEMENTS", 64)
    assert contents_of(buffer, {}, 5).tobytes() == whole.tobytes()


def test_a_npy_header_that_promises_terabytes_is_refused(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**13,)})
    with pytest.raises(InputError, match=r"not a whole \.npy file"):
        read_array(str(tmp_path / "a.npy"), None)
