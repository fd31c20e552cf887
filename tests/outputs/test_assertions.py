"""Two assertions get two signatures in every framework, and each keeps its signature when its line moves."""

import subprocess

import pytest

from regress.flaky.signatures import signed
from regress.model import KnownFailure
from regress.rates.expectations import excuses

PYTHON = """
import unittest
import numpy as np

def test_ready(): ready = 0; assert ready == 1
def test_result():
    result = 7
    assert result == 42

class TestSums(unittest.TestCase):
    def test_rows(self):
        rows = 1
        self.assertEqual(rows, 2)

    def test_columns(self):
        columns = [1.0]
        np.testing.assert_allclose(columns, [2.0])
"""
PYTHON_ASSERTIONS = [
    "def test_ready(): ready = 0; assert ready == 1",
    "assert result == 42",
    "self.assertEqual(rows, 2)",
    "np.testing.assert_allclose(columns, [2.0])",
]
EQUALITY = "k.cpp:{}: Failure\nExpected equality of these values:\n  {}\n    Which is: {}\n  42\n\n"


def asserted(result):
    return signed(result).signature.rpartition(" `")[2].removesuffix("`")


def gtest_log(*failures):
    return f"[ RUN      ] A.b\n{''.join(failures)}[  FAILED  ] A.b (0 ms)\n"


@pytest.mark.parametrize("flags", ["", "--tb=short", "--tb=native", "--junitxml=r.xml > /dev/null"])
def test_pytest(reproducer, tmp_path, flags):
    (tmp_path / "test_k.py").write_text(PYTHON)
    results = reproducer(f"pytest {flags}", results="r.xml" if "xml" in flags else None)()
    assert set(map(asserted, results.values())) == set(PYTHON_ASSERTIONS)


def test_unittest(reproducer, tmp_path):
    (tmp_path / "test_k.py").write_text(PYTHON.replace("import numpy as np", ""))
    assert asserted(reproducer("python -m unittest -k rows").only()) == "self.assertEqual(rows, 2)"


def test_googletest(printing):
    def signature(*failures):
        return printing(gtest_log(*failures), 1).only().signature

    result, ready = EQUALITY.format(12, "result", 7), EQUALITY.format(13, "ready", 0)
    assert signature(result) == "fail: k.cpp: Expected equality of these values: `result == 42`"
    assert signature(result) == signature(EQUALITY.format(99, "result", 8), result)
    assert len({signature(result), signature(ready), signature(result, ready)}) == 3
    less = "k.cpp:3: Failure\nExpected: (n) < ({0}), actual: 9 vs {0}\n"
    assert signature(less.format(4)) != signature(less.format(8))


def test_a_c_assert_under_ctest(reproducer, tmp_path):
    (tmp_path / "a.c").write_text("#include <assert.h>\nint main(int n, char **v) { assert(n != 1); assert(n != 2); }")
    subprocess.run(["cc", "a.c"], cwd=tmp_path, check=True)
    (tmp_path / "CTestTestfile.cmake").write_text("add_test(one ./a.out)\nadd_test(two ./a.out x)\n")
    assert [asserted(result) for result in reproducer("ctest")().values()] == ["n != 1", "n != 2"]


@pytest.mark.parametrize(
    ("text", "source"),
    [
        (
            "k.hip:9: void k(int *): Device-side assertion `i < 64' failed.\n"
            ":0:rocdevice.cpp:1: Queue 0x7f aborting with error : HSA_STATUS_ERROR_EXCEPTION\n",
            "i < 64",
        ),
        ("# | a.ll:2:11: error: GFX12: expected string not found in input\n# | ; GFX12: s_wait 0\n", "GFX12: s_wait 0"),
        ("k.cc:7: FAILED:\n  REQUIRE( sum == 4 )\nwith expansion:\n  3 == 4\n", "REQUIRE( sum == 4 )"),
    ],
)
def test_device_asserts_filecheck_and_catch2(printing, text, source):
    assert asserted(printing(text, 1).only()) == source


def test_xfail_takes_the_first_releases_signatures_and_tells_the_new_ones_apart(printing):
    def is_excused(signature, log, status=1):
        return excuses(KnownFailure("known", signature=signature), signed(printing(log, status).only()))

    either, ready = (gtest_log(EQUALITY.format(1, source, 0)) for source in ("a || b", "ready"))
    assert is_excused("fail: k.cpp: Expected equality of these values:", ready)
    assert is_excused(r"values:\nk\.cpp", ready)
    assert is_excused("fail: exit status 124", "", 124)
    copied = printing(either, 1).only().signature
    assert (is_excused(copied, either), is_excused(copied, ready)) == (True, False)
