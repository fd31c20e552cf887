"""The readers that come with regress."""

from regress.outputs.base import OutputReader
from regress.outputs.ctest import CtestReader
from regress.outputs.gtest import GtestReader
from regress.outputs.junit import JunitReader
from regress.outputs.last_words import LastWordsReader
from regress.outputs.libraries import CkReader, HipblasltReader, TensileReader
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
        HipblasltReader(),
        TensileReader(),
        RuntimeReader(),
        RocjitsuReader(),
        LastWordsReader(),
    ]
