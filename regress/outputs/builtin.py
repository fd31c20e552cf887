"""The readers that come with regress."""

from regress.outputs.assertions import AssertionReader
from regress.outputs.base import OutputReader
from regress.outputs.ctest import CtestReader
from regress.outputs.fatal_errors import FatalErrorReader
from regress.outputs.gtest import GtestReader
from regress.outputs.junit import JunitReader
from regress.outputs.libraries import AiterReader, BenchReader, CkReader, TensileReader
from regress.outputs.lit import LitReader
from regress.outputs.pytest_text import PytestReader
from regress.outputs.rocjitsu import RocjitsuReader
from regress.outputs.runtime import RuntimeReader


def builtin_readers() -> list[OutputReader]:
    """The frameworks come first: one line can both start a test and hold that test's output."""
    return [
        CtestReader(),
        LitReader(),
        PytestReader(),
        GtestReader(),
        JunitReader(),
        CkReader(),
        AiterReader(),
        BenchReader("hipblaslt", "NO solution found"),
        BenchReader("rocblas"),
        TensileReader(),
        RuntimeReader(),
        RocjitsuReader(),
        FatalErrorReader(),
        AssertionReader(),
    ]
